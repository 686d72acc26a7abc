"""Compute at compile time what depends on constants alone."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import tensors_of
from ...support.errors import error_context
from .rewriting import apply_patterns

MAX_GROWTH = 1 << 20


@dataclass
class FoldConstantOperands(RewritePattern):
    max_growth: int = MAX_GROWTH
    dequantize: bool = False

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        owners = [operand.owner for operand in op.operands]
        constants = [owner for owner in owners if isinstance(owner, graph.ConstantOp)]
        kept = isinstance(op, graph.DequantizeOp) and not self.dequantize
        if kept or len(constants) < len(owners):
            return
        before = sum(tensor.spec.size for tensor in tensors_of(op.operands))
        if op.tensor.spec.size - before > self.max_growth:
            return
        with error_context(op.layer):
            (value,) = op.evaluate([constant.array for constant in constants])
        rewriter.replace(op, graph.ConstantOp.of(value, op.tensor.quant))


@dataclass(frozen=True)
class Fold(ModulePass):
    """Replace each operator whose operands are all constants by its result."""

    name = "graph-fold"

    max_growth: int = MAX_GROWTH
    """The most elements by which a folded constant may outgrow its operands."""
    dequantize: bool = True
    """Whether quantised weights become floats. That must wait until QDQ groups are fused."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [FoldConstantOperands(self.max_growth, self.dequantize)])
