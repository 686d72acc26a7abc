"""Instructions, waits and repeats."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...isa.instructions import UnitName
from ...isa.views import View
from ...kernels import Kernel, Spec
from ...kernels.base import require
from ...support.errors import error_context
from ..ops import Op, param, parse_operand
from ..structure import BodyOp
from ..syntax import format_value, parse_text, parse_value, quote
from .declarations import BufferType, LayerType, PartOp, check_view
from .views import parse_view, print_view


@irdl_op_definition
class RepeatOp(BodyOp):
    """Issues its body several times, each view moving on by its step."""

    name = "lir.repeat"
    LEADING: ClassVar[tuple[str, ...]] = ("times",)

    times: int = param()

    def check(self) -> None:
        require(isinstance(self.parent_op(), PartOp), "a repeat must lie directly in a lir.part")
        require(self.times > 0, f"it cannot repeat {self.times} times")


def _require_in_code(op: Op) -> None:
    require(isinstance(op.parent_op(), PartOp | RepeatOp), "it must lie in a lir.part")


@irdl_op_definition
class WaitOp(Op):
    """Holds `engine` until `on` has ended its instructions so far, but for the last `lag`."""

    name = "lir.wait"
    LEADING: ClassVar[tuple[str, ...]] = ("engine",)

    engine: str = param()
    on: str = param()
    lag: int = param(0)

    def check(self) -> None:
        _require_in_code(self)


class InstructionOp(Op):
    """`"engine" KERNEL (INPUT-VIEWS) -> (OUTPUT-VIEWS) for %layer`"""

    UNIT: ClassVar[UnitName]

    source_layer = operand_def(LayerType)
    buffers = var_operand_def(BufferType)
    """One for each view, inputs first. A view's address is its offset in its buffer."""

    engine: str = param()
    kernel: Kernel = param()
    reads: tuple[View, ...] = param()
    writes: tuple[View, ...] = param()

    def accesses(self) -> tuple[list[tuple[SSAValue, View]], list[tuple[SSAValue, View]]]:
        """The inputs and the outputs, each a buffer and a view."""
        pairs = list(zip(self.operands[1:], self.reads + self.writes, strict=True))
        return pairs[: len(self.reads)], pairs[len(self.reads) :]

    def check(self) -> None:
        _require_in_code(self)
        views = self.reads + self.writes
        require(len(views) == len(self.operands) - 1, "it needs one buffer for each view")
        kernel = self.kernel
        require(self.UNIT in (kernel.unit, "host"), f"{kernel.name} needs a lir.{kernel.unit}")
        repeat = self.parent_op()
        for buffer, view in zip(self.operands[1:], views, strict=True):
            check_view(buffer, view, repeat.times if isinstance(repeat, RepeatOp) else 1)
        with error_context(kernel.name):
            kernel.verify(_specs(self.reads), _specs(self.writes))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {quote(self.engine)} {format_value(self.kernel, printer)}")
        for opening, accesses in zip((" (", " -> ("), self.accesses(), strict=True):
            printer.print_string(opening)
            printer.print_list(accesses, lambda access: print_view(printer, *access))
            printer.print_string(")")
        printer.print_string(" for ")
        printer.print_operand(self.source_layer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def accesses() -> list[tuple[SSAValue, View]]:
            paren = parser.Delimiter.PAREN
            return parser.parse_comma_separated_list(paren, lambda: parse_view(parser))

        engine, kernel, reads = parse_text(parser), parse_value(parser), accesses()
        parser.parse_punctuation("->")
        writes = accesses()
        parser.parse_keyword("for")
        return cls.assemble(
            [parse_operand(parser), *(buffer for buffer, _ in reads + writes)],
            engine=engine,
            kernel=kernel,
            reads=[view for _, view in reads],
            writes=[view for _, view in writes],
        )


def _specs(views: Sequence[View]) -> list[Spec]:
    return [Spec(view.shape, view.dtype) for view in views]


@irdl_op_definition
class TransferOp(InstructionOp):
    """Moves elements, within a memory or between two."""

    name = "lir.transfer"
    UNIT: ClassVar[UnitName] = "transfer"


@irdl_op_definition
class MacOp(InstructionOp):
    """Work for a multiply-accumulate array."""

    name = "lir.mac"
    UNIT: ClassVar[UnitName] = "mac"


@irdl_op_definition
class VectorOp(InstructionOp):
    """Element-wise work, pooling and reductions."""

    name = "lir.vector"
    UNIT: ClassVar[UnitName] = "vector"


@irdl_op_definition
class TableOp(InstructionOp):
    """A table lookup."""

    name = "lir.table"
    UNIT: ClassVar[UnitName] = "table"


@irdl_op_definition
class HostOp(InstructionOp):
    """A call to the host, which can run any kernel."""

    name = "lir.host"
    UNIT: ClassVar[UnitName] = "host"


INSTRUCTION_OPS = {op.UNIT: op for op in (TransferOp, MacOp, VectorOp, TableOp, HostOp)}
