"""A linear layer on a sequence is a dense layer, a reshape, and then its bias or its scale."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ....dialects import graph
from ..affine import by_channel
from ..rewriting import builder_for
from .pieces import commuted, is_float


class HoistAffinePastReshape(RewritePattern):
    """It then folds into the layer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        for value, other in commuted(op):
            reshape = value.owner
            if (
                not isinstance(reshape, graph.ReshapeOp)
                or not value.has_one_use()
                or not is_float(op)
            ):
                continue
            dense = reshape.input.owner
            if not isinstance(dense, graph.DenseOp) or not dense.result.has_one_use():
                continue
            if reshape.tensor != op.tensor or op.tensor.shape[-1:] != dense.tensor.shape[-1:]:
                continue
            if (amounts := by_channel(other, dense.tensor.shape[-1])) is not None:
                builder = builder_for(rewriter, op.layer)
                y = builder.remake(op, dense.result, builder.constant(amounts.copy()), shape=None)
                rewriter.replace(op, reshape.remake(y))
                return
