"""Bring a graph to one simplest form. Every rewrite here is exact."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.structure import container_of
from ...kernels.rounding import NO_CLAMP, bounds
from ..rewriting import merge_duplicates
from .fold import FoldConstantOperands
from .lookups import RecogniseLookup
from .rewriting import apply_patterns, joined_layers
from .sinking import SinkReshape, SinkTranspose, SinkTransposePastReshape, moves_elements


def _is_identity(op: graph.LayerOp) -> bool:
    if len(op.operands) != 1 or op.x != op.tensor:
        return False
    match op:
        case graph.ReshapeOp() | graph.ReinterpretOp() | graph.PadOp() | graph.ConcatOp():
            return True
        case graph.SliceOp():
            return all(step == 1 for step in op.step)
        case graph.ClampOp() | graph.RequantizeOp():
            return op.clamp == NO_CLAMP
        case _:
            return False


class RemoveIdentity(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        if _is_identity(op):
            rewriter.replace(op, [], [op.operands[0]])


class DropIdleClamp(RewritePattern):
    """A clamp to the whole range of the type is no clamp."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ClampingOp, rewriter: PatternRewriter, /) -> None:
        if op.clamp != NO_CLAMP and op.bounds == bounds(NO_CLAMP, op.tensor.dtype):
            rewriter.replace(op, op.remake(clamp=NO_CLAMP))


class MergeReshapes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ReshapeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, graph.ReshapeOp):
            rewriter.replace(op, op.remake(first.input, layer=joined_layers(first, op)))


class MergeTransposes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.TransposeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, graph.TransposeOp):
            both = [first.permutation[axis] for axis in op.permutation]
            layer = joined_layers(first, op)
            rewriter.replace(op, op.remake(first.input, permutation=both, layer=layer))


class MergeReinterprets(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ReinterpretOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, graph.ReinterpretOp):
            rewriter.replace(op, op.remake(first.input))


class GiveInputItsQuantisation(RewritePattern):
    """An ONNX input of plain integers learns its scale from its one reader."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ReinterpretOp, rewriter: PatternRewriter, /) -> None:
        port = op.input.owner
        if isinstance(port, graph.InputOp) and not op.x.quant and op.input.has_one_use():
            coded = rewriter.replace_value_with_new_type(op.input, op.result.type)
            rewriter.replace(op, [], [coded])


class TurnTransposeIntoReshape(RewritePattern):
    """Moving axes of size 1 moves no element."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.TransposeOp, rewriter: PatternRewriter, /) -> None:
        if not moves_elements(op.x.shape, op.permutation):
            reshape = graph.ReshapeOp.make(op.input, shape=op.tensor.shape, layer=op.layer)
            rewriter.replace(op, reshape)


class MergePads(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PadOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.input.owner, graph.PadOp) and first.value == op.value:
            before = [a + b for a, b in zip(first.before, op.before, strict=True)]
            after = [a + b for a, b in zip(first.after, op.after, strict=True)]
            layer = joined_layers(first, op)
            rewriter.replace(op, op.remake(first.input, before=before, after=after, layer=layer))


def _mergeable(op: Operation) -> bool:
    return isinstance(op, graph.LayerOp | graph.ConstantOp)


def simplify(module: ModuleOp, *first: RewritePattern) -> None:
    """Apply some patterns together with the canonical ones, until nothing changes."""
    patterns = [
        RemoveIdentity(),
        FoldConstantOperands(),
        *first,
        DropIdleClamp(),
        MergeReshapes(),
        MergeTransposes(),
        MergeReinterprets(),
        GiveInputItsQuantisation(),
        TurnTransposeIntoReshape(),
        MergePads(),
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
