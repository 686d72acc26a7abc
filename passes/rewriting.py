"""Drivers for rewrite patterns, and common subexpression elimination, for every dialect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern
from xdsl.transforms.common_subexpression_elimination import cse

from ..dialects.ops import Op, ParamsAttr
from ..dialects.structure import ContainerOp, ops_of


@dataclass
class _InSequence(RewritePattern):
    patterns: Sequence[RewritePattern]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for pattern in self.patterns:
            if op.parent:
                pattern.match_and_rewrite(op, rewriter)


def apply_once(model: ContainerOp, *patterns: RewritePattern, reverse: bool = False) -> None:
    """Visit each operation once, in order, and apply each pattern until one replaces it."""
    walker = PatternRewriteWalker(_InSequence(patterns), False, False, walk_reverse=reverse)
    walker.rewrite_region(model.body)


def canonicalize(
    model: ContainerOp, patterns: Sequence[RewritePattern], mergeable: Callable[[Op], bool]
) -> None:
    """Apply the patterns, operations' own canonicalisations, DCE and CSE until nothing changes."""
    applier = GreedyRewritePatternApplier([*patterns, CanonicalizationRewritePattern()])
    walker = PatternRewriteWalker(applier, walk_reverse=True)  # A dead chain goes in one walk.
    walker.rewrite_region(model.body)
    while merge_duplicates(model, mergeable) and walker.rewrite_region(model.body):
        pass


def merge_duplicates(model: ContainerOp, mergeable: Callable[[Op], bool]) -> bool:
    """Run xDSL's CSE within each block, whatever the layer names. Tells whether it removed any."""
    ops = [op for op in ops_of(model, Op) if op.results]
    chosen = set(filter(mergeable, ops))
    keys = {(op.name, op.parent, op.params.get("data"), *op.operands) for op in chosen}
    if len(keys) == len(chosen):  # Nothing can be equal, and CSE would hash every type.
        return False
    # CSE compares all parameters. While it runs, `layer` says which operations may be merged.
    saved = {op: op.params_attr for op in ops}
    for op, params in saved.items():
        op.params_attr = ParamsAttr(params.data.set("layer", op.parent if op in chosen else op))
    cse(model)
    for op, params in saved.items():
        op.params_attr = params
    return any(op.parent is None for op in ops)
