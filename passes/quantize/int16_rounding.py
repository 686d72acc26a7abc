"""Takes the rounding to int16 out of a model, which leaves float layers that clip as it did."""

from math import inf

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.ops import tensors_of
from ...dialects.tensors import Element, Tensor, tensor_of
from ...kernels.rounding import INTEGERS, NO_CLAMP, Clamp
from ..graph.rewriting import PICKING, builder_for

_HasFloatForm = graph.WeightedOp | graph.MatMulOp | graph.RealOp | PICKING
_ACTIVATION_BOUNDS = {-inf, -1, 0, 1, 6, inf}
_SLACK = 2.0**-14
"""Ranges that differ by this share of their width, a few steps of 16 bits, count as the same."""


def _real(code: float, tensor: Tensor) -> float:
    return (code - tensor.quant.zero_point) * tensor.quant.scale if tensor.quant else code


class DequantizeInt16Layer(RewritePattern):
    """An operator on int16 codes becomes a QDQ group."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        wide = any(x.quant and x.dtype == "int16" for x in (*tensors_of(op.operands), op.tensor))
        if not wide or not isinstance(op, _HasFloatForm) or isinstance(op, graph.ReinterpretOp):
            return
        builder, params = builder_for(rewriter, op.layer), dict(op.params)
        operands = [
            builder.add(graph.DequantizeOp, x) if tensor_of(x).quant else x for x in op.operands
        ]
        if isinstance(op, graph.WeightedOp) and op.x.quant and (w := tensor_of(op.filter).quant):
            units = (op.x.quant.scale * w.scales).astype(np.float32)
            operands[2] = builder.binary("mul", builder.cast(op.bias, "float32"), units)
        if isinstance(op, graph.ClampingOp):
            params["clamp"] = [_real(bound, op.tensor) for bound in op.clamp]
        if isinstance(op, graph.PadOp):
            params["value"] = _real(op.value, op.tensor)
        kind = graph.ClampOp if isinstance(op, graph.RequantizeOp) else type(op)
        element = Element("float32") if op.tensor.quant else op.tensor.element
        y = builder.add(kind, *operands, element=element, shape=op.tensor.shape, **params)
        if op.tensor.quant:
            y = builder.add(graph.QuantizeOp, y, element=op.tensor.element)
        rewriter.replace(op, [], [y])


class RemoveInt16Rounding(RewritePattern):
    """The clamp stays, as quantisers drop a ReLU where the range of the codes does its work."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DequantizeOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(source := op.input.owner, graph.QuantizeOp) and op.x.dtype == "int16":
            span = [_real(code, op.x) for code in INTEGERS["int16"]]
            rewriter.replace(op, graph.ClampOp.make(source.input, clamp=span, layer=source.layer))


def within_clamp(value: SSAValue, span: Clamp) -> Clamp:
    """A range for the tensor's codes that does the work of a clamp which is no activation.

    Most targets could not fuse what a wider range would leave of such a clamp.
    """
    op = value.owner
    if not isinstance(op, graph.ClampingOp) or set(op.clamp) <= _ACTIVATION_BOUNDS:
        return span
    low, high = np.clip(span, *op.clamp).tolist()
    return low, high


def _known_span(value: SSAValue) -> Clamp:
    op = value.owner
    if isinstance(op, graph.SoftmaxOp) and not op.log:
        return 0, 1
    if isinstance(op, graph.ClampingOp) and op.clamp != NO_CLAMP:
        return op.clamp
    if isinstance(op, graph.ReshapeOp | graph.TransposeOp | graph.SliceOp | graph.MaxPoolOp):
        return _known_span(op.input)
    return -inf, inf


class DropIdleClamp(RewritePattern):
    """A clamp that cannot be fused would be a layer of its own, and cost a rounding."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ClampOp, rewriter: PatternRewriter, /) -> None:
        (low, high), (least, most) = op.clamp, _known_span(op.input)
        slack = (high - low) * _SLACK
        if op.x.dtype == "float32" and slack < inf and low - slack <= least <= most <= high + slack:
            rewriter.replace(op, [], [op.input])
