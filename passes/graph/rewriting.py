"""What the pattern passes share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriteWalker,
    RewritePattern,
)

from ...dialects import graph
from ...dialects.ops import Op
from ...dialects.structure import container_of


def apply_patterns(module: ModuleOp, patterns: Sequence[RewritePattern]) -> bool:
    """Rewrite until nothing matches, dropping dead operators. Tells whether anything changed."""
    walker = PatternRewriteWalker(GreedyRewritePatternApplier(list(patterns)))
    return walker.rewrite_region(container_of(module, graph.ModelOp).body)


def joined_layers(*ops: Op) -> str:
    """The name of an operator that does the work of several."""
    names = (name for op in ops for name in op.layer.split(";") if name)
    unique = list(dict.fromkeys(names))
    return ";".join(unique if len(unique) <= 16 else [*unique[:15], unique[-1]])
