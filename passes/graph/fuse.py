"""Merge operators into the neighbours whose kernels do their work for free."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.graph.movement import MergePads, MergeReshapes
from ...dialects.ops import joined_layers
from .rewriting import apply_patterns, builder_for
from .sink_transposes import unpermuted


class FoldClampIntoProducer(RewritePattern):
    """It applies only if the clamp keeps the scale, as rescaling would round a second time."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ClampOp, rewriter: PatternRewriter, /) -> None:
        producer = op.input.owner
        if not isinstance(producer, graph.ClampingOp) or isinstance(producer, graph.SoftmaxOp):
            return
        if isinstance(producer, graph.NormalizeOp | graph.ResizeLinearOp) and producer.is_fixed:
            return  # Their fixed-point kernels have no clamp.
        if op.input.has_one_use() and op.x == op.tensor:
            low, high = op.bounds
            clamp = [min(max(bound, low), high) for bound in producer.bounds]
            rewriter.replace(op, producer.remake(clamp=clamp, layer=joined_layers(producer, op)))


class FoldPadIntoConv(RewritePattern):
    """A convolution pads height and width with real zeros by itself."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.SlidingOp, rewriter: PatternRewriter, /) -> None:
        pad = op.input.owner
        if not isinstance(pad, graph.PadOp):
            return
        if pad.value != op.x.zero or any(pad.before[axis] or pad.after[axis] for axis in (0, 3)):
            return
        added = pad.before[1], pad.after[1], pad.before[2], pad.after[2]
        padding = [own + more for own, more in zip(op.padding, added, strict=True)]
        layer = joined_layers(pad, op)
        rewriter.replace(op, op.remake(pad.input, op.filter, op.bias, padding=padding, layer=layer))


class MovePadIntoImage(RewritePattern):
    """Converters pad a sequence before they give it a height of 1 for its convolution."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ReshapeOp, rewriter: PatternRewriter, /) -> None:
        pad, shape = op.input.owner, op.tensor.shape
        if not isinstance(pad, graph.PadOp) or (op.x.rank, len(shape)) != (3, 4):
            return
        axis = next((n for n in (1, 2) if shape == (*op.x.shape[:n], 1, *op.x.shape[n:])), None)
        takers = graph.SlidingOp | graph.PadOp | graph.BlocksOp
        if axis and all(isinstance(use.operation, takers) for use in op.result.uses):
            builder = builder_for(rewriter, op.layer)
            image = builder.reshape(pad.input, (*pad.x.shape[:axis], 1, *pad.x.shape[axis:]))
            before, after = ((*side[:axis], 0, *side[axis:]) for side in (pad.before, pad.after))
            params: dict[str, Any] = {**pad.params, "before": before, "after": after}
            rewriter.replace(op, graph.PadOp.make(image, **params))


class MovePadPastTranspose(RewritePattern):
    """A channels-first model that pads its input has the pad before the first transpose."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.TransposeOp, rewriter: PatternRewriter, /) -> None:
        pad = op.input.owner
        takers = graph.SlidingOp | graph.BlocksOp
        taken = all(isinstance(use.operation, takers) for use in op.result.uses)
        if isinstance(pad, graph.PadOp) and op.input.has_one_use() and taken:
            early = graph.TransposeOp.make(pad.input, **op.params)
            before, after = ([side[a] for a in op.permutation] for side in (pad.before, pad.after))
            params: dict[str, Any] = {**pad.params, "before": before, "after": after}
            rewriter.replace(op, [early, graph.PadOp.make(early.result, **params)])


class FoldCropIntoConv(RewritePattern):
    """Cropping the rows and columns that padding added is the same as padding less."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.SliceOp, rewriter: PatternRewriter, /) -> None:
        conv = op.input.owner
        if not isinstance(conv, graph.SlidingOp) or not op.input.has_one_use():
            return
        if conv.stride != (1, 1) or set(op.step) != {1} or op.x.shape[::3] != op.tensor.shape[::3]:
            return
        crops: list[int] = []
        for axis in (1, 2):
            crops += [op.start[axis], op.x.shape[axis] - op.tensor.shape[axis] - op.start[axis]]
        padding = [own - crop for own, crop in zip(conv.padding, crops, strict=True)]
        if min(padding) >= 0:
            params = {**conv.params, "padding": padding, "layer": joined_layers(conv, op)}
            rewriter.replace(op, conv.assemble(conv.operands, op.result_types, **params))


class FoldFlattenIntoDense(RewritePattern):
    """A dense layer reads each sample in whatever shape and layout it has."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DenseOp, rewriter: PatternRewriter, /) -> None:
        flatten = op.input.owner
        if not isinstance(flatten, graph.ReshapeOp):
            return
        if flatten.x.rank >= 2 and flatten.x.shape[0] == op.x.shape[0]:
            layer = joined_layers(flatten, op)
            rewriter.replace(op, op.remake(flatten.input, op.filter, op.bias, layer=layer))


class FoldTransposeIntoDense(RewritePattern):
    """The weights are reordered at compile time, so that the input needs no transpose."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DenseOp, rewriter: PatternRewriter, /) -> None:
        first, weights = op.input.owner, op.filter.owner
        if not isinstance(first, graph.TransposeOp) or not isinstance(weights, graph.ConstantOp):
            return
        if first.permutation[0] == 0:
            inverse = unpermuted(range(op.x.rank), first.permutation)
            moved = weights.array.reshape(-1, *op.x.shape[1:]).transpose(inverse)
            reordered = graph.ConstantOp.of(moved.reshape(len(moved), -1), weights.tensor.quant)
            rewriter.replace(op, [reordered, op.remake(first.input, reordered.result, op.bias)])


FUSIONS = (
    FoldClampIntoProducer(),
    FoldCropIntoConv(),
    MovePadPastTranspose(),
    MovePadIntoImage(),
    MergePads(),
    MergeReshapes(),
    FoldPadIntoConv(),
    FoldFlattenIntoDense(),
    FoldTransposeIntoDense(),
)


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Fold activations, padding, cropping and flattening into the layers beside them."""

    name = "graph-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, FUSIONS)
