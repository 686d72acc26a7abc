"""Fold batch normalisation, and any other scale or shift by channel, into the layer before it."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...dialects.tensors import Quant, tensor_of
from ...kernels import Array
from ...kernels.rounding import NO_CLAMP
from .affine import by_channel
from .canonicalize import simplify
from .fuse_qdq import RearrangeQuantizedWeights
from .rewriting import builder_for


def _scaled_filter(
    layer: graph.WeightedOp, factors: Array, builder: graph.GraphBuilder
) -> SSAValue | None:
    """The filter times a factor for each output channel. Quantised weights stay quantised."""
    axis, stored = layer.CHANNEL_AXIS, graph.stored_value(layer.filter)
    weights, quant = graph.constant_array(stored), tensor_of(stored).quant
    if weights is None or (quant and quant.axis not in (None, axis)):
        return None
    along = np.expand_dims(factors, [a for a in range(weights.ndim) if a != axis])
    if quant is None:
        return builder.constant(weights * along)
    scales = (quant.scales * np.abs(factors)).astype(np.float32)
    flipped = weights * np.sign(along)
    codes = flipped.astype(weights.dtype)
    can_flip = not any(quant.zero_points) and (codes == flipped).all()
    if not (np.isfinite(scales) & (scales > 0)).all() or ((factors < 0).any() and not can_flip):
        return None
    scaled = Quant.of(scales, np.array(quant.zero_points), axis)
    return builder.add(graph.DequantizeOp, builder.constant(codes, scaled))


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
        amounts, bias = by_channel(other, op.tensor.shape[-1]), graph.real_constant(layer.bias)
        if amounts is None or bias is None:
            return
        builder, weights = builder_for(rewriter), layer.filter
        if op.title in ("mul", "div"):
            amounts = amounts if op.title == "mul" else 1 / amounts
            if layer.ranging or not np.isfinite(amounts).all():
                return
            weights, bias = _scaled_filter(layer, amounts, builder), bias * amounts
        else:
            bias = bias - amounts if isinstance(op, graph.SubOp) else bias + amounts
        if weights is not None:
            operands = layer.input, weights, builder.constant(bias)
            names = joined_layers(layer, op)
            rewriter.replace(op, layer.remake(*operands, clamp=op.clamp, layer=names))


@dataclass(frozen=True)
class FoldAffine(ModulePass):
    """Fold a constant scale or shift into the float layer before it. The last bits may change."""

    name = "graph-fold-affine"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with np.errstate(all="ignore"):
            simplify(op, FoldAffineIntoLayer(), RearrangeQuantizedWeights())
