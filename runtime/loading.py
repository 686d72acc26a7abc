"""From a model or an ENF file to a checked, timed program."""

import os
from typing import Any

from ..isa.enf import is_enf, read_enf
from ..isa.program import Program
from ..simulator import Simulation
from ..support.errors import NpucError, blame
from ..support.files import Source, read_source


def load_program(source: Source, **options: Any) -> Program:
    """Anything but an ENF is compiled first, with `options`."""
    name, data = read_source(source)
    if data and not is_enf(data):
        from ..compiler import compile

        # External data and a SavedModel's variables lie beside the file. A pipe reads only once.
        if os.path.isfile(name) or os.path.isdir(name):
            return read_enf(compile(name, **options))
        with blame(name):
            return read_enf(compile(data, **options))
    with blame(name):
        program = read_enf(data)
        target = options.pop("target_npu", None)
        if target not in (None, program.target):
            raise NpucError(f"it was compiled for {program.target}, not {target}")
        if given := [key for key, value in options.items() if value and key != "no_cache"]:
            raise NpucError(f"it is compiled already, so {given[0]} cannot apply; give the model")
        return program


def load_simulation(source: Source, **options: Any) -> Simulation:
    program = load_program(source, **options)
    with blame("" if isinstance(source, bytes | bytearray | memoryview) else str(source)):
        return Simulation(program)
