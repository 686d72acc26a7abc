"""Program formats: the kinds of file that `compile` writes and the simulator runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar

from ..support.errors import NpucError
from ..support.plugins import plugin_errors
from .disassembler import disassemble
from .program import Program

if TYPE_CHECKING:  # Running a program must not import xDSL.
    from xdsl.dialects.builtin import ModuleOp


class ProgramFormat(ABC):
    """One kind of program file. Each method raises `NpucError` for a file that it cannot take."""

    name: ClassVar[str]
    """What `Target.emitters` calls it."""
    suffix: ClassVar[str]
    """Of its files, with the dot. It chooses what to write, and never how to read."""

    @abstractmethod
    def recognises(self, data: bytes) -> bool:
        """Whether the file is of this format, even if damaged. Every model is offered here too."""

    @abstractmethod
    def emit(self, program: Program, module: "ModuleOp") -> bytes:
        """The file for a `lir` module. `program` is that module as common instructions."""

    @abstractmethod
    def decode(self, data: bytes) -> Program:
        """The file as common instructions, which the simulator checks, times and executes."""

    def decode_for(self, data: bytes, changes: Mapping[str, object]) -> Program:
        """As `decode`, on a machine that `--set` or `--machine` has changed. By default an error.

        It suits files that do not describe their machine. `changes` are for `with_overrides`.
        """
        raise NpucError("it is compiled already, so machine cannot apply; give the model")

    def check(self, data: bytes) -> None:  # noqa: B027
        """Enforce the chip's rules that the common instructions cannot express.

        It runs on each file that is emitted, and before each is simulated.
        """

    def extra_working_bytes(self, module: "ModuleOp") -> int:
        """What the file for a placed `lir` module needs beyond the module's working buffers.

        Searches and `--memory-limit` count it for a target's first format. By default 0.
        """
        return 0

    def disassemble(self, data: bytes) -> str:
        """The file as text. It need not pass `check`."""
        return disassemble(self.decode(data))

    def error_context(self) -> AbstractContextManager[None]:
        """Turns any other exception into an `NpucError` that names the format."""
        return plugin_errors(f"the program format {self.name!r} fails")
