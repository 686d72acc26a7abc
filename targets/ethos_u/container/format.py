"""The program format `ethos-u`. Every model is offered to it, so this file imports little."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ....isa.program import Program
from ....isa.program_format import ProgramFormat
from ....support.errors import NpucError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from .file import Container

OPERATOR = "ethos-u"
"""The custom operator that holds a command stream."""
DESCRIPTION = "npuc.ethos-u"
"""The metadata entry of the files that npuc writes."""


class EthosUFile(ProgramFormat):
    name = "ethos-u"
    suffix = ".tflite"

    def __init__(self) -> None:
        self._last: Container | None = None

    def recognises(self, data: bytes) -> bool:
        """npuc's file for a model that runs wholly on the CPU has only its description."""
        if data[4:8] != b"TFL3" or OPERATOR.encode() not in data:
            return False
        from ....isa.tflite.schema import custom_operators, read_metadata

        try:
            return OPERATOR in custom_operators(data) or DESCRIPTION in read_metadata(data)
        except NpucError:  # The reader of models says what is wrong with it.
            return False

    def emit(self, program: Program, module: "ModuleOp") -> bytes:
        """A file may go to a board without ever being simulated, so its hazards are checked now."""
        from ....simulator import Simulation
        from .writing import write_container

        Simulation(self.decode(data := write_container(program, module)))
        return data

    def extra_working_bytes(self, module: "ModuleOp") -> int:
        from .writing import extra_arena_bytes

        return extra_arena_bytes(module)

    def decode(self, data: bytes) -> Program:
        return self.decode_for(data, {})

    def decode_for(self, data: bytes, changes: Mapping[str, object]) -> Program:
        from .reading import read_container

        return read_container(self._open(data), changes)

    def check(self, data: bytes) -> None:
        from .checks import check_container

        check_container(self._open(data))

    def disassemble(self, data: bytes) -> str:
        from .listing import list_container

        return list_container(self._open(data))

    def _open(self, data: bytes) -> "Container":
        """Checking and decoding one file share its decoded streams."""
        from .file import Container

        last = self._last  # Another thread may replace it.
        if last is None or last.data is not data:
            last = self._last = Container(data)
        return last
