"""Brick's `lir` dialect, and the pass that gives each convolution its fastest block."""

from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.ir import Dialect, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition
from xdsl.parser import AttrParser
from xdsl.passes import ModulePass
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter

from npuc.dialects import lir
from npuc.passes.context import PassContext
from npuc.plugins import CostModel, Workload

from .convolution import BrickConv
from .machine import ACCUMULATORS, DEPTH


@irdl_attr_definition
class BlockAttr(ParametrizedAttribute):
    """`#brick.block<ROWS x COLUMNS>`"""

    name = "brick.block"

    rows: IntAttr
    columns: IntAttr

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.rows.data} x {self.columns.data}>")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[IntAttr]:
        with parser.in_angle_brackets():
            rows = parser.parse_integer()
            parser.parse_keyword("x")
            return [IntAttr(rows), IntAttr(parser.parse_integer())]


@irdl_op_definition
class ConvOp(lir.InstructionOp):
    """A convolution on the array, in blocks. The base class has its engine and its views."""

    name = "brick.conv"
    UNIT: ClassVar[str] = "array"

    conv: BrickConv = lir.param()
    block: BlockAttr = lir.param()

    @property
    def kernel(self) -> BrickConv:
        return replace(self.conv, block=(self.block.rows.data, self.block.columns.data))


DIALECT = Dialect("brick", [ConvOp], [BlockAttr])


@dataclass(frozen=True)
class ChooseBlocks(ModulePass):
    """Give each convolution the fastest block that fits the accumulators."""

    name = "brick-choose-blocks"
    needs = ("dfg-lower",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        cost = PassContext.of(ctx, op).target.machine.engines["npu"].units["array"].cost
        # The common lowering writes a `lir.call` for work on a target's own unit.
        for call in [x for x in op.walk() if isinstance(x, lir.CallOp)]:
            rows, columns = min(_BLOCKS, key=lambda block: _cycles(cost, call, block))
            conv = ConvOp.assemble(
                call.operands,
                engine=call.engine,
                reads=call.reads,
                writes=call.writes,
                conv=call.kernel,
                block=BlockAttr(IntAttr(rows), IntAttr(columns)),
            )
            Rewriter.replace_op(call, conv)


_SIDES = (1, 2, 3, 4, 6, 8, 16, 32)
_BLOCKS = [(r, c) for r in _SIDES for c in _SIDES if r * c * DEPTH <= ACCUMULATORS]


def _cycles(cost: CostModel, call: lir.CallOp, block: tuple[int, int]) -> float:
    kernel = replace(call.kernel, block=block)
    cycles = cost.cycles(Workload.of(kernel, call.reads, call.writes))
    return cycles.busy + sum(cycles.stalls.values())
