"""Bring a graph to one simplest form. Every rewrite here is exact."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

from ...dialects import graph
from ...dialects.structure import container_of
from ..rewriting import merge_duplicates
from .fold import FoldConstantOperands
from .lookups import RecogniseLookup
from .rewriting import apply_patterns
from .sink_transposes import SinkReshape, SinkTranspose, SinkTransposePastReshape


class RemoveIdentity(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        if same := op.fold():
            rewriter.replace(op, [], same)


def _mergeable(op: Operation) -> bool:
    return isinstance(op, graph.LayerOp | graph.ConstantOp)


def simplify(module: ModuleOp, *first: RewritePattern) -> None:
    """Apply some patterns together with the canonical ones, until nothing changes."""
    patterns = [
        RemoveIdentity(),
        FoldConstantOperands(),
        *first,
        CanonicalizationRewritePattern(),
        SinkTranspose(),
        SinkTransposePastReshape(),
        SinkReshape(),
    ]
    model = container_of(module, graph.ModelOp)
    apply_patterns(module, patterns)
    while merge_duplicates(model, _mergeable) and apply_patterns(module, patterns):
        pass


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Fold constants, cancel transposes, merge chains and duplicates, and drop identities."""

    name = "graph-canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        simplify(op, RecogniseLookup())
