"""TensorFlow writes a dilated convolution as a plain one between two moves of pixels."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from .rewriting import joined_layers


class FoldBlocksIntoDilation(RewritePattern):
    """space_to_batch, a convolution of stride 1, and batch_to_space."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.BlocksOp, rewriter: PatternRewriter, /) -> None:
        conv = op.input.owner
        if op.direction != "batch_to_space" or not isinstance(conv, graph.SlidingOp):
            return
        spread = conv.input.owner
        if not isinstance(spread, graph.BlocksOp) or spread.direction != "space_to_batch":
            return
        # Ranging measures each sample, and the move changes what a sample is.
        if spread.block != op.block or conv.stride != (1, 1) or conv.ranging:
            return
        if not op.input.has_one_use():
            return
        params = {
            **conv.params,
            "dilation": [own * block for own, block in zip(conv.dilation, op.block, strict=True)],
            "padding": [own * op.block[side // 2] for side, own in enumerate(conv.padding)],
            "layer": joined_layers(spread, conv, op),
        }
        operands = spread.input, conv.filter, conv.bias
        rewriter.replace(op, conv.assemble(operands, op.result_types, **params))


class FoldCropIntoConv(RewritePattern):
    """Rows and columns that only padding brought about need not be computed and then cut off."""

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
