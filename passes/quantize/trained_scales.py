"""The 8-bit scales that a partly quantised model has already, from training or from another tool.

Its quantise and dequantise operators stay in the graph, so calibration sees the model's own values.
The layers between them take their scales, and each conversion then cancels with its neighbour.
"""

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import Tensor, tensor_of
from ..graph.rewriting import builder_for
from .ranges import Range
from .scales import Coding, Weights

_OFFSETS = {"int8": 0, "uint8": 128}
"""How far each type's codes lie above those of int8."""


def has_float_layer(model: graph.ModelOp) -> bool:
    """Whether a quantised model with its QDQ groups fused still has layers to quantise.

    Converters leave float steps before and after the network, and those that int8 lacks.
    """
    after_codes, after_island = set[SSAValue](), set[SSAValue]()
    for op in ops_of(model, graph.LayerOp):
        real = op.tensor.dtype == "float32"
        if isinstance(op, graph.WeightedOp | graph.MatMulOp):
            if real or not after_island.isdisjoint(op.operands):
                return True
            after_codes.add(op.result)
        elif not after_codes.isdisjoint(op.operands):
            after_codes.add(op.result)
            lacking = isinstance(op, graph.ElementwiseOp) and not op.is_quantizable("fixed")
            island = real and isinstance(op, graph.RealOp) and not lacking
            if island or not after_island.isdisjoint(op.operands):
                after_island.add(op.result)
    return False


def _coding(tensor: Tensor) -> Coding | None:
    if tensor.quant is None or tensor.quant.axis is not None or tensor.dtype not in _OFFSETS:
        return None
    return Coding(tensor.quant.scale, tensor.quant.zero_point - _OFFSETS[tensor.dtype])


def trained_coding(value: SSAValue, wanted: Range) -> Coding | None:
    """The quantisation that the model gives a float tensor, unless it clips for another reader."""
    if isinstance(value.owner, graph.DequantizeOp):
        return _coding(value.owner.x)
    users = [use.operation for use in value.uses]
    codings = [_coding(op.tensor) if isinstance(op, graph.QuantizeOp) else None for op in users]
    for coding in filter(None, codings):
        low, high = coding.span
        if set(codings) == {coding} or (low <= wanted[0] and wanted[1] <= high):
            return coding
    return None


def _is_symmetric_filter(op: graph.WeightedOp) -> bool:
    stored = graph.stored_value(op.filter)
    dtype, quant = tensor_of(stored).element
    if quant is None or graph.constant_array(stored) is None:
        return False
    return quant.zero_points == (_OFFSETS.get(dtype),) and quant.axis in (None, op.CHANNEL_AXIS)


def trained_weights(
    op: graph.WeightedOp, input_scale: float, per_channel: bool, greatest: int
) -> Weights | None:
    """The layer's own codes and scales, if it has them and the options allow them."""
    stored = graph.stored_value(op.filter)
    (dtype, quant), bias = tensor_of(stored).element, graph.constant_array(op.bias)
    if quant is None or bias is None or not _is_symmetric_filter(op):
        return None
    codes = np.asarray(graph.constant_array(stored), np.int16) - _OFFSETS[dtype]
    steps = np.rint(bias / (input_scale * quant.scales))
    fits = -greatest - 1 <= codes.min() and codes.max() <= greatest and abs(steps).max() < 2**30
    if not fits or (quant.axis is not None and not per_channel):
        return None
    filters = np.moveaxis(codes, op.CHANNEL_AXIS, 0).astype(np.int8)
    return Weights(filters, quant.scales, steps.astype(np.int32))


class FoldUntrainedConstant(RewritePattern):
    """Dequantise each constant but the filters that an int8 layer can take as they are."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DequantizeOp, rewriter: PatternRewriter, /) -> None:
        kept = all(
            isinstance(layer := use.operation, graph.WeightedOp)
            and use.index == 1
            and _is_symmetric_filter(layer)
            for use in op.result.uses
        )
        if not kept and (reals := graph.real_constant(op.result)) is not None:
            rewriter.replace(op, graph.ConstantOp.of(reals))


class CancelConversions(RewritePattern):
    """Codes that are dequantised and quantised again are the same, or only change their scale."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter, /) -> None:
        codes, element = graph.stored_value(op.input), op.tensor.element
        if codes is op.input or graph.constant_array(codes) is not None:
            return
        if tensor_of(codes).element != element:
            builder = builder_for(rewriter, op.layer)
            codes = builder.add(graph.RequantizeOp, codes, element=element, arithmetic="real")
        rewriter.replace(op, [], [codes])
