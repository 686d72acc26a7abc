"""From a model or an ENF file to a checked, timed program."""

import os
from math import gcd
from typing import Any

from ..isa.enf import is_enf, read_enf
from ..isa.program import Program
from ..simulator import Simulation
from ..support.errors import NpucError, UsageError, error_context
from ..support.files import Source, read_source


def load_program(source: Source, /, **options: Any) -> Program:
    """Anything but an ENF is compiled first, with `options`."""
    return program_from(*read_source(source), **options)


def program_from(name: str, data: bytes, /, **options: Any) -> Program:
    """As `load_program`, for a source that has been read."""
    if data and not is_enf(data):
        from ..compiler import Options, compile

        if Options.checked(options).target_ir != "enf":
            raise UsageError("only an ENF can run, so target_ir cannot be set")
        # External data and a SavedModel's variables lie beside the file. A pipe reads only once.
        if os.path.isfile(name) or os.path.isdir(name):
            return read_enf(compile(name, **options))
        with error_context(name):
            return read_enf(compile(data, **options))
    with error_context(name):
        program = read_enf(data)
        target = options.pop("target_npu", None)
        if target not in (None, program.target):
            raise NpucError(f"it was compiled for {program.target}, not {target}")
        options.pop("no_cache", None)
        if (size := options.pop("batch_size", None)) is not None and not _has_batch(program, size):
            own = f"for a batch of {program.batch}, " if program.batch else ""
            raise NpucError(
                f"it is compiled already, {own}and not for a batch of {size}; give the model"
            )
        if given := [key for key, value in options.items() if value or type(value) is int]:
            raise NpucError(f"it is compiled already, so {given[0]} cannot apply; give the model")
        return program


def _has_batch(program: Program, size: object) -> bool:
    """The recorded batch, or a multiple of it that the model's own first axis supplies."""
    if type(size) is not int or size < 1 or size % (program.batch or 1):
        return False
    return size == program.batch or common_first_axis(program) % size == 0


def common_first_axis(program: Program) -> int:
    """The largest batch that the inputs' shapes allow."""
    return gcd(*(port.shape[0] if port.shape else 1 for port in program.inputs))


def load_simulation(source: Source, hazards: bool = True, /, **options: Any) -> Simulation:
    program = load_program(source, **options)
    with error_context("" if isinstance(source, bytes | bytearray | memoryview) else str(source)):
        return Simulation(program, hazards)
