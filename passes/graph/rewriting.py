"""What the pattern passes share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)

from ...dialects import graph
from ...dialects.structure import container_of

CONVERTING = graph.QuantizeOp | graph.DequantizeOp | graph.RequantizeOp
PICKING = graph.MovementOp | graph.SelectOp | graph.ResizeNearestOp | graph.ArgExtremeOp
"""They pick among their operands' elements, and compute no new value."""


def apply_patterns(module: ModuleOp, patterns: Sequence[RewritePattern]) -> bool:
    """Rewrite until nothing matches, dropping dead operators. Tells whether anything changed."""
    walker = PatternRewriteWalker(GreedyRewritePatternApplier(list(patterns)))
    return walker.rewrite_region(container_of(module, graph.ModelOp).body)


def builder_for(rewriter: PatternRewriter, layer: str = "") -> graph.GraphBuilder:
    """A builder that inserts before the matched operator, and leaves folding to other patterns."""
    return graph.GraphBuilder(rewriter, layer, eager=False)
