"""Fold batch normalisation, and any other scale or shift by channel, into the layer before it."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...dialects.tensors import Quant
from ...kernels import Array
from ...kernels.rounding import NO_CLAMP
from .affine import by_channel, real_constant
from .canonicalize import simplify
from .fuse_qdq import RearrangeQuantizedWeights


def _scaled_filter(layer: graph.WeightedOp, factors: Array) -> list[Operation] | None:
    """The operations that compute the scaled filter. Quantised weights stay quantised."""
    axis, source = layer.CHANNEL_AXIS, layer.filter.owner
    if isinstance(source, graph.ConstantOp):
        along = np.expand_dims(factors, [a for a in range(source.tensor.rank) if a != axis])
        return [graph.ConstantOp.of(source.array * along)]
    codes = source.input.owner if isinstance(source, graph.DequantizeOp) else None
    if not isinstance(codes, graph.ConstantOp) or not (quant := codes.tensor.quant):
        return None
    scales = (
        (quant.scales * np.abs(factors)).astype(np.float32) if quant.axis in (None, axis) else None
    )
    if scales is None or not (np.isfinite(scales) & (scales > 0)).all():
        return None
    signs = np.expand_dims(np.sign(factors), [a for a in range(codes.tensor.rank) if a != axis])
    flipped = codes.array * signs
    if (factors < 0).any() and (
        any(quant.zero_points) or (flipped.astype(codes.tensor.dtype) != flipped).any()
    ):
        return None
    scaled = Quant.of(scales, np.array(quant.zero_points), axis)
    constant = graph.ConstantOp.of(flipped.astype(codes.tensor.dtype), scaled)
    return [constant, graph.DequantizeOp.make(constant.result)]


class FoldAffineIntoLayer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PairOp, rewriter: PatternRewriter, /) -> None:
        if op.title not in ("add", "sub", "mul", "div"):
            return
        swapped = not isinstance(op.lhs.owner, graph.WeightedOp) and op.title in ("add", "mul")
        value, other = (op.rhs, op.lhs) if swapped else (op.lhs, op.rhs)
        layer = value.owner
        if not isinstance(layer, graph.WeightedOp) or not value.has_one_use():
            return
        if layer.tensor != op.tensor or op.tensor.dtype != "float32" or layer.clamp != NO_CLAMP:
            return
        amounts, bias = by_channel(other, op.tensor.shape[-1]), real_constant(layer.bias)
        if amounts is None or bias is None:
            return
        made: list[Operation] | None = []
        if op.title in ("mul", "div"):
            amounts = amounts if op.title == "mul" else 1 / amounts
            if layer.ranging or not np.isfinite(amounts).all():
                return
            made, bias = _scaled_filter(layer, amounts), bias * amounts
        else:
            bias = bias - amounts if isinstance(op, graph.SubOp) else bias + amounts
        if made is None:
            return
        weights, shifted = made[-1].results[0] if made else layer.filter, graph.ConstantOp.of(bias)
        names = joined_layers(layer, op)
        folded = layer.remake(layer.input, weights, shifted.result, clamp=op.clamp, layer=names)
        rewriter.replace(op, [*made, shifted, folded])


@dataclass(frozen=True)
class FoldAffine(ModulePass):
    """Fold a constant scale or shift into the float layer before it. The last bits may change."""

    name = "graph-fold-affine"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with np.errstate(all="ignore"):
            simplify(op, FoldAffineIntoLayer(), RearrangeQuantizedWeights())
