"""A pass that pools before an activation, which then has fewer values to work on."""

from dataclasses import dataclass

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from npuc import plugins
from npuc.dialects import graph
from npuc.kernels.rounding import NO_CLAMP


@dataclass
class MovePoolBeforeActivation(RewritePattern):
    functions: tuple[str, ...]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, pool: graph.MaxPoolOp, rewriter):
        activation = pool.input.owner
        if not isinstance(activation, graph.UnaryOp) or activation.function not in self.functions:
            return
        if pool.input.has_one_use() and pool.clamp == NO_CLAMP:
            early = graph.MaxPoolOp.make(activation.input, **pool.params)
            late = graph.UnaryOp.make(early.result, element=pool.x.element, **activation.params)
            rewriter.replace(pool, [early, late])
            rewriter.erase(activation)


@plugins.add_pass
@dataclass(frozen=True)
class PoolFirst(ModulePass):
    """Move each max pool before the activation that feeds it."""

    name = "pool-first"

    functions: tuple[str, ...] = ("sigmoid", "tanh")
    """The activations that never decrease."""

    def apply(self, ctx, op):
        PatternRewriteWalker(MovePoolBeforeActivation(self.functions)).rewrite_module(op)
