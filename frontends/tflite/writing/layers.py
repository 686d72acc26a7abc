"""Operators with weights or windows."""

from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.tensors import Quant, tensor_of
from ....kernels.rounding import INTEGERS
from ....kernels.windows import Window
from ... import expansions
from ...expansions import in_float, is_quantized, unfuse_clamp
from ...writer import Emitter, Expansion
from ..node import SAME, VALID
from . import litert
from .arithmetic import needed_expansion, on_one_type
from .unsigned import by_way_of_uint8
from .writer import TfliteWriter, activation, is_unclamped

_INT32 = 2
_COORDINATES = ("half_pixel", "asymmetric", "align_corners")


def _obstacle(op: graph.WeightedOp) -> Expansion | None:
    weights = tensor_of(op.filter)
    if op.x.quant and weights.quant:
        if op.x.dtype == "uint8":
            fits = weights.dtype == "uint8" and weights.quant.axis is None
        else:
            centred = not any(weights.quant.zero_points) or op.rounding == "away"
            fits = weights.dtype == "int8" and centred
        offset = op.x.dtype == weights.dtype == op.tensor.dtype == "int8" and not fits
        if offset and weights.quant.axis is None and op.rounding == "double":
            return by_way_of_uint8
        if not fits or op.x.dtype != op.tensor.dtype:
            return in_float
    return unfuse_clamp if activation(op) is None else None


def _bias(w: TfliteWriter, op: graph.WeightedOp) -> SSAValue | int:
    array = graph.constant_array(op.bias)
    if array is None or not op.x.quant:
        return op.bias
    if op.x.dtype == "int16" and isinstance(op, graph.DepthwiseConvOp):
        array = array.astype(np.int64)  # LiteRT has no other kernel for it.
    units = np.maximum(expansions.bias_units(op), np.finfo(np.float32).tiny)
    return w.constant(array, Quant.of(units, 0, 0))


def _sum_options(op: graph.WeightedOp) -> dict[str, Any]:
    """LiteRT sums 16-bit codes in 64 bits, unless it is told that the bias has 32."""
    narrow = (op.x.dtype, tensor_of(op.bias).dtype) == ("int16", "int32")
    bias_type = _INT32 if narrow and not isinstance(op, graph.DepthwiseConvOp) else None
    options = {"FusedActivationFunction": activation(op), "QuantizedBiasType": bias_type}
    return {name: value for name, value in options.items() if value is not None}


def _padding(op: graph.SlidingOp | graph.PoolOp, window: Window) -> int | None:
    if not any(op.padding):
        return VALID
    return SAME if window.same_padding(op.x.shape[1:3]) == op.padding else None


def _pad_apart(op: graph.SlidingOp | graph.MaxPoolOp, builder: GraphBuilder) -> SSAValue:
    fill = INTEGERS[op.x.dtype][0] if isinstance(op, graph.MaxPoolOp) else op.x.zero
    before, after = (0, *op.padding[::2], 0), (0, *op.padding[1::2], 0)
    x = builder.add(graph.PadOp, op.input, before=before, after=after, value=fill)
    return builder.remake(op, x, *op.operands[1:], padding=(0, 0, 0, 0))


def _convolution(w: TfliteWriter, op: graph.SlidingOp) -> Expansion | None:
    _, height, width, _ = tensor_of(op.filter).shape
    padding = _padding(op, Window((height, width), op.stride, op.dilation))
    if instead := _obstacle(op) or (padding is None and _pad_apart):
        return instead
    options: dict[str, Any] = {"Padding": padding, **_sum_options(op)}
    options |= {"StrideH": op.stride[0], "StrideW": op.stride[1]}
    options |= {"DilationHFactor": op.dilation[0], "DilationWFactor": op.dilation[1]}
    inputs = [op.input, op.filter, _bias(w, op)]
    if isinstance(op, graph.ConvOp):
        return w.define(op, "CONV_2D", inputs, "Conv2D", **options)
    options["DepthMultiplier"] = op.tensor.shape[3] // op.x.shape[3]
    return w.define(op, "DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2D", **options)


def _dense(w: TfliteWriter, op: graph.DenseOp) -> Expansion | None:
    if instead := _obstacle(op):
        return instead
    x, rows = op.input, op.x._replace(shape=(op.x.shape[0], tensor_of(op.filter).shape[1]))
    if op.x != rows:
        layer, w.layer = w.layer, f"{w.layer.partition(';')[0]}/flatten"
        x, w.layer = w.reshape(x, rows), layer
    options = _sum_options(op)
    options["AsymmetricQuantizeInputs"] = op.ranging == "asymmetric"
    return w.define(
        op, "FULLY_CONNECTED", [x, op.filter, _bias(w, op)], "FullyConnected", **options
    )


def _with_whole_filter(op: graph.ConvTransposeOp, builder: GraphBuilder) -> SSAValue:
    """Expand the filter with zeros between dilated taps, and between the groups."""
    source, quant = op.filter.owner, tensor_of(op.filter).quant
    assert isinstance(source, graph.ConstantOp)
    outputs, height, width, depth = source.tensor.shape
    reach = Window((height, width), op.stride, op.dilation).reach
    whole = np.empty((outputs, reach(0), reach(1), depth * op.groups), source.array.dtype)
    whole[:] = np.reshape(quant.zero_points if quant else 0, (-1, 1, 1, 1))
    taps = whole[:, :: op.dilation[0], :: op.dilation[1]]
    for output, weights in enumerate(source.array):
        first = output // (outputs // op.groups) * depth
        taps[output, ..., first : first + depth] = weights
    filters = builder.constant(whole, quant)
    return builder.remake(op, op.input, filters, op.bias, groups=1, dilation=(1, 1))


def _crop_apart(op: graph.ConvTransposeOp, builder: GraphBuilder) -> SSAValue:
    window = tensor_of(op.filter).shape[1:3]
    full = [(n - 1) * s + k for n, s, k in zip(op.x.shape[1:3], op.stride, window, strict=True)]
    size = [max(n, a + b) for n, a, b in zip(full, op.offset, op.size, strict=True)]
    y = builder.remake(op, size=size, offset=(0, 0), shape=None)
    batch, *_, channels = op.tensor.spec.whole
    spans = (range(a, a + b) for a, b in zip(op.offset, op.size, strict=True))
    return builder.slice(y, (batch, *spans, channels))


def _conv_transpose(w: TfliteWriter, op: graph.ConvTransposeOp) -> Expansion | None:
    if instead := _obstacle(op):
        return instead
    if op.groups > 1 or op.dilation != (1, 1):
        if graph.constant_array(op.filter) is None:
            raise w.lacks("a grouped or dilated conv_transpose with a computed filter")
        return _with_whole_filter
    _, height, width, _ = tensor_of(op.filter).shape
    same = Window((height, width), op.stride).same_padding(op.size)[::2] == op.offset
    # TFLite checks that a convolution of the result would have the input's size.
    size, stride, source = map(np.array, (op.size, op.stride, op.x.shape[1:3]))
    same = same and (-(-size // stride) == source).all()
    excess = (size + op.offset - (height, width)) // stride + 1 - source
    if not same and (excess > 0).any():
        raise w.lacks("a conv_transpose that pads its result by a whole stride")
    if not same and (any(op.offset) or excess.any()):
        return _crop_apart
    options = {"Padding": SAME if same else VALID, **_sum_options(op)}
    options |= {"StrideH": op.stride[0], "StrideW": op.stride[1]}
    inputs = [w.integers(op.tensor.shape), op.filter, op.input, _bias(w, op)]
    return w.define(op, "TRANSPOSE_CONV", inputs, "TransposeConv", **options)


def _matmul(w: TfliteWriter, op: graph.MatMulOp) -> Expansion | None:
    if not on_one_type(op) or (op.x.quant and op.x.dtype == "uint8"):
        return in_float
    if not is_quantized(op) and op.x.dtype != "float32":
        raise w.lacks(f"a matmul of {op.x.dtype}")
    if not is_unclamped(op):
        return unfuse_clamp
    return w.define(op, "BATCH_MATMUL", op.operands, "BatchMatMul")


def _unfuse_stride(op: graph.AveragePoolOp, builder: GraphBuilder) -> SSAValue:
    """Pool with a stride of 1, and then slice out the windows of the real stride."""
    same = Window(op.size).same_padding(op.x.shape[1:3])
    y = builder.remake(op, stride=(1, 1), padding=same, shape=None)
    batch, *_, channels = op.tensor.spec.whole
    return builder.slice(y, (batch, *_picked(op), channels))


def _picked(op: graph.PoolOp) -> list[range]:
    firsts = np.subtract(Window(op.size).same_padding(op.x.shape[1:3]), op.padding)[::2].tolist()
    counts = op.tensor.shape[1:3]
    return [range(a, a + n * s, s) for a, n, s in zip(firsts, counts, op.stride, strict=True)]


def _pool(w: TfliteWriter, op: graph.PoolOp) -> Expansion | None:
    if not is_quantized(op) and op.x.dtype in ("int8", "uint8"):
        return _as_codes
    if instead := needed_expansion(op, op.x.element, fuses=True):
        return instead
    padding, greatest = _padding(op, Window(op.size, op.stride)), isinstance(op, graph.MaxPoolOp)
    if op.dilation == (1, 1) and padding is None:
        spans = zip(_picked(op), op.x.shape[1:3], strict=True)
        if greatest and op.x.quant:
            return _pad_apart
        if not greatest and all(span[0] >= 0 and span[-1] < size for span, size in spans):
            return _unfuse_stride
    if op.dilation != (1, 1) or padding is None:
        return in_float if is_quantized(op) else expansions.by_taps
    options = {"Padding": padding, "FusedActivationFunction": activation(op)}
    options |= {"StrideH": op.stride[0], "StrideW": op.stride[1]}
    options |= {"FilterHeight": op.size[0], "FilterWidth": op.size[1]}
    return w.define(op, f"{op.title.upper()}_2D", op.operands, "Pool2D", **options)


def _as_codes(op: graph.PoolOp, builder: GraphBuilder) -> SSAValue:
    element = op.x.element._replace(quant=Quant.of(1.0))
    y = builder.remake(op, builder.reinterpret(op.input, element), element=element)
    return builder.reinterpret(y, op.tensor.element)


def _resize(w: TfliteWriter, op: graph.ResizeOp) -> Expansion | None:
    nearest = isinstance(op, graph.ResizeNearestOp)
    if isinstance(op, graph.ResizeLinearOp) and (instead := needed_expansion(op, op.x.element)):
        return instead
    if nearest and not litert.takes("RESIZE_NEAREST_NEIGHBOR", op.x.dtype):
        return expansions.by_picking_pixels
    for coordinates in dict.fromkeys((op.coordinates, *_COORDINATES)):
        if coordinates not in _COORDINATES or op.params.get("truncate"):
            continue
        mode: dict[str, Any] = {"coordinates": coordinates, "stepped": True}
        if nearest:
            mode["nearest"] = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
        if op.samples_as(**mode):
            kind = "RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR"
            options = {"AlignCorners": coordinates == "align_corners"}
            options["HalfPixelCenters"] = coordinates == "half_pixel"
            inputs = [op.input, w.integers(op.tensor.shape[1:3])]
            return w.define(op, kind, inputs, kind.title().replace("_", ""), **options)
    return in_float if is_quantized(op) and not nearest else expansions.by_picking_pixels


EMITTERS: dict[type[Operation], Emitter] = {
    graph.ConvTransposeOp: _conv_transpose,
    graph.DenseOp: _dense,
    graph.MatMulOp: _matmul,
    graph.PoolOp: _pool,
    graph.ResizeOp: _resize,
    graph.SlidingOp: _convolution,
}
