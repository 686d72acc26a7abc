"""Instructions, waits and repeats."""

from typing import Any, ClassVar, Self

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect

from ...isa.engines import suits
from ...isa.views import View, specs
from ...kernels import Kernel
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ..graph import OperatorAttr
from ..ops import Op, param, parse_operand
from ..structure import BodyOp
from ..syntax import format_entries, format_value, parse_entries, parse_text, parse_value, quote
from .declarations import BufferType, LayerType, PartOp, check_view
from .views import parse_view, print_view


@irdl_op_definition
class RepeatOp(BodyOp):
    """Issues its body several times, each view moving on by its step."""

    name = "lir.repeat"
    traits = traits_def(RecursiveMemoryEffect())
    LEADING: ClassVar[tuple[str, ...]] = ("times",)

    times: int = param()

    def check(self) -> None:
        require(isinstance(self.parent_op(), PartOp), "a repeat must lie directly in a lir.part")
        require(self.times > 0, f"it cannot repeat {self.times} times")


def times_of(op: Operation | None) -> int:
    """How often a repeat issues its body, and 1 for anything else."""
    return op.times if isinstance(op, RepeatOp) else 1


def _require_in_code(op: Op) -> None:
    require(isinstance(op.parent_op(), PartOp | RepeatOp), "it must lie in a lir.part")


@irdl_op_definition
class WaitOp(Op):
    """Holds `engine` until `on` has ended its instructions so far, except the last `lag`."""

    name = "lir.wait"
    LEADING: ClassVar[tuple[str, ...]] = ("engine",)

    engine: str = param()
    on: str = param()
    lag: int = param(0)

    def check(self) -> None:
        _require_in_code(self)


class InstructionOp(Op):
    """`"engine" KERNEL (INPUT-VIEWS) -> (OUTPUT-VIEWS) {SETTINGS} for %layer`

    The interface of every instruction. Passes and analyses use `engine`, `unit`, `kernel`,
    `accesses` and `at_iteration`, and never ask for the class, so a target can add subclasses.

    A subclass sets `UNIT`, declares its settings with `param`, and makes its `kernel` from them.
    The simulator executes that kernel, and the unit's cost model receives it.
    """

    UNIT: ClassVar[str]

    source_layer = operand_def(LayerType)
    buffers = var_operand_def(BufferType)
    """One for each view, inputs first. A view's address is its offset in its buffer."""

    engine: str = param()
    reads: tuple[View, ...] = param()
    writes: tuple[View, ...] = param()

    @property
    def unit(self) -> str:
        """The unit of the engine that does the work."""
        return self.UNIT

    @property
    def kernel(self) -> Kernel:
        """What the instruction computes."""
        raise NpucError(f"the plugin operation {self.name} defines no `kernel`")

    @property
    def multiplies(self) -> bool:
        """Whether the NPU does multiply-accumulates for it."""
        if self.unit == "host":
            return False
        return self.kernel.count_macs(specs(self.reads), self.writes[0].spec) > 0

    def accesses(self) -> tuple[list[tuple[SSAValue, View]], list[tuple[SSAValue, View]]]:
        """The inputs and the outputs, each a buffer and a view."""
        (_, *buffers), reads = self.operands, self.reads
        pairs = list(zip(buffers, reads + self.writes, strict=True))
        return pairs[: len(reads)], pairs[len(reads) :]

    def at_iteration(self, iteration: int) -> Self:
        """A new operation that does what this one does in that iteration of its repeat."""
        moved = {
            "reads": [view.at_iteration(iteration) for view in self.reads],
            "writes": [view.at_iteration(iteration) for view in self.writes],
        }
        return self.assemble(self.operands, **{**self.params, **moved})

    def check(self) -> None:
        _require_in_code(self)
        views = self.reads + self.writes
        require(len(views) == len(self.operands) - 1, "it needs one buffer for each view")
        kernel = self.kernel
        # The host runs any kernel, and the machine lists those that a target's own unit runs.
        require(suits(self.unit, kernel), f"{kernel.name} needs a lir.{kernel.unit}")
        for buffer, view in zip(self.operands[1:], views, strict=True):
            check_view(buffer, view, times_of(self.parent_op()))
        with error_context(kernel.name):
            kernel.verify(specs(self.reads), specs(self.writes))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {quote(self.engine)}")
        if isinstance(self, KernelOp):
            printer.print_string(f" {format_value(self.kernel, printer)}")
        for opening, accesses in zip((" (", " -> ("), self.accesses(), strict=True):
            printer.print_string(opening)
            printer.print_list(accesses, lambda access: print_view(printer, *access))
            printer.print_string(")")
        if settings := [item for item in self.params.items() if item[0] not in _POSITIONAL]:
            printer.print_string(f" {{{format_entries(settings, printer)}}}")
        printer.print_string(" for ")
        printer.print_operand(self.source_layer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def accesses() -> list[tuple[SSAValue, View]]:
            paren = parser.Delimiter.PAREN
            return parser.parse_comma_separated_list(paren, lambda: parse_view(parser))

        params: dict[str, Any] = {"engine": parse_text(parser)}
        if issubclass(cls, KernelOp):
            params["kernel"] = parse_value(parser)
        reads = accesses()
        parser.parse_punctuation("->")
        writes = accesses()
        params |= {"reads": [view for _, view in reads], "writes": [view for _, view in writes]}
        params = parse_entries(parser, parser.Delimiter.BRACES) | params
        parser.parse_keyword("for")
        buffers = [buffer for buffer, _ in reads + writes]
        return cls.assemble([parse_operand(parser), *buffers], **params)


_POSITIONAL = ("engine", "kernel", "reads", "writes")


class KernelOp(InstructionOp):
    """An instruction that holds its kernel as a parameter."""

    kernel: Kernel = param()  # pyright: ignore[reportIncompatibleMethodOverride]


@irdl_op_definition
class CallOp(KernelOp):
    """Work for a unit that a target has added to its machine."""

    name = "lir.call"

    unit: str = param()  # pyright: ignore[reportIncompatibleMethodOverride]


@irdl_op_definition
class TransferOp(KernelOp):
    """Moves elements, within a memory or between two."""

    name = "lir.transfer"
    UNIT: ClassVar[str] = "transfer"


@irdl_op_definition
class MacOp(KernelOp):
    """Work for a multiply-accumulate array."""

    name = "lir.mac"
    UNIT: ClassVar[str] = "mac"


@irdl_op_definition
class VectorOp(KernelOp):
    """Element-wise work, pooling and reductions."""

    name = "lir.vector"
    UNIT: ClassVar[str] = "vector"


@irdl_op_definition
class TableOp(KernelOp):
    """A table lookup."""

    name = "lir.table"
    UNIT: ClassVar[str] = "table"


@irdl_op_definition
class HostOp(KernelOp):
    """A call to the host, which can run any kernel."""

    name = "lir.host"
    UNIT: ClassVar[str] = "host"

    source: OperatorAttr | None = param(None)
    """As in `dfg.kernel`. An instruction for one tile of a kernel has none."""


BUILTIN_OPS = {op.UNIT: op for op in (TransferOp, MacOp, VectorOp, TableOp, HostOp)}
"""The operation for each of the built-in units."""
