"""From a model, or a program file of any format, to a checked and timed program."""

import os
from math import gcd
from typing import Any

from ..isa.formats import detect_format, read_program, require_format
from ..isa.program import Program
from ..simulator import Simulation
from ..support.errors import NpucError, UsageError, error_context
from ..support.files import Source, read_source


def program_from(name: str, data: bytes, /, **options: Any) -> Program:
    """A model or IR is compiled first, with `options`, to its target's first format."""
    with error_context(name):
        if detect_format(data):
            changes = _machine_changes(options)
            return _with_options(read_program(data, changes), options)
    return read_program(_compile(name, data, options))


def disassembly(source: Source, /, **options: Any) -> str:
    """A program in the text of its own format. A model or IR is compiled first."""
    name, data = read_source(source)
    if not detect_format(data):
        data, options = _compile(name, data, options), {}
    form = require_format(data)
    with error_context(name), form.error_context():
        if options:
            changes = _machine_changes(options)
            _with_options(form.decode_for(data, changes) if changes else form.decode(data), options)
        return form.disassemble(data)


def _compile(name: str, data: bytes, options: dict[str, Any]) -> bytes:
    from ..compiler import Options, compile

    if Options.checked(options).target_ir != "enf":
        raise UsageError("only a whole program can run, so target_ir cannot be set")
    # External data and a SavedModel's variables lie beside the file. A pipe reads only once.
    if os.path.isfile(name) or os.path.isdir(name):
        return compile(name, **options)
    with error_context(name):
        return compile(data, **options)


def _machine_changes(options: dict[str, Any]) -> dict[str, object]:
    """Take the machine's options out of `options`. A machine file also sets the target."""
    changes: dict[str, object] = options.pop("machine", None) or {}
    if (file := options.pop("machine_file", None)) is not None:
        from ..compiler.options.machine_file import resolve_machine

        options["target_npu"], changes = resolve_machine(options.get("target_npu"), file, changes)
    return changes


def _with_options(program: Program, options: dict[str, Any]) -> Program:
    """Options of the compiler must agree with a compiled program."""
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
    program = program_from(*read_source(source), **options)
    with error_context(str(source) if isinstance(source, str | os.PathLike) else ""):
        return Simulation(program, hazards)
