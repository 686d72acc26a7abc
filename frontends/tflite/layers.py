"""Operators with weights or windows: convolutions, matrix products, pools and resizing."""

from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Quant, Tensor, tensor_of
from ...isa.tflite.schema import member
from ...kernels.base import require, require_rank
from ...kernels.windows import Padding, Window
from .node import ALL_CODES, FLOAT, SAME, VALID, Converter, Node, expect
from .tensors import has_zero_scale


def _is_same(node: Node) -> bool:
    padding = node.option("Padding")
    require(padding in (SAME, VALID), f"npuc does not know its Padding, {padding}")
    return padding == SAME


def _padding(node: Node, window: Window) -> Padding:
    require_rank("input", node.tensor().spec, 4)
    if _is_same(node):
        return window.same_padding(node.tensor().shape[1:3])
    return 0, 0, 0, 0


def _bias(node: Node, channels: int, index: int = 2) -> SSAValue:
    """The bias. The sums have its type, which decides how they are rounded."""
    dtype = {"float32": "float32", "int16": "int64"}.get(node.element.dtype, "int32")
    if (code := node.option("QuantizedBiasType")) and node.element.dtype == "int16":
        dtype = member("TensorType", code).lower()
        allowed = (node.tensor(index).dtype,) if node.has(index) else ("int32", "int64")
        require(
            dtype in allowed,
            f"its QuantizedBiasType must be {' or '.join(allowed)}, not {dtype or code}",
        )
    if not node.has(index):
        return node.builder.constant(np.zeros(channels, dtype))
    bias, weights = node.builder.reshape(node.input(index), (channels,)), node.record(1)
    if node.element.quant and has_zero_scale(weights):
        # The scale of a channel's weights is a factor of its bias too.
        kept = np.resize(weights.scales != 0, channels)
        return node.builder.constant(node.constant(index).reshape(-1) * kept)
    return bias


def _expect_centred_filter(node: Node) -> None:
    weights = node.tensor(1)
    offset = weights.dtype == "int8" and weights.quant and any(weights.quant.zero_points)
    expect(not offset, "its int8 filter has a zero point, which TFLite's specification forbids")


def _take_filter(node: Node, rank: int) -> Tensor:
    expect(not node.record(1).blocks, "its filter is quantised by blocks")
    node.take_as_weights(1)
    require_rank("filter", node.tensor(1).spec, rank)
    return node.tensor(1)


def _is_hybrid(node: Node, index: int = 0) -> bool:
    """Whether the input is float and the filter is not."""
    node.accept(*FLOAT, *ALL_CODES, index=index)
    x, weights = node.tensor(index), node.tensor(1)
    expect(weights.dtype in ("float32", "int8", "uint8"), f"its filter is {weights.dtype}")
    if x.quant or weights.dtype == "float32":
        return False
    centred = weights.quant and weights.dtype == "int8" and not any(weights.quant.zero_points)
    expect(centred, f"its input is float, and its filter {weights.element}")
    return True


def _rounding(bias: SSAValue) -> str:
    return "short" if tensor_of(bias).dtype == "int64" else "double"


def _convolve(node: Node, kind: type[graph.SlidingOp], **params: Any) -> SSAValue:
    weights = _take_filter(node, 4)
    _expect_centred_filter(node)
    stride = node.option("StrideH"), node.option("StrideW")
    dilation = node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)
    if _is_hybrid(node):
        by_channel = kind is graph.DepthwiseConvOp or len(set(node.record(1).scales)) > 1
        params["ranging"] = "asymmetric" if by_channel else "symmetric"
    bias = _bias(node, weights.shape[kind.CHANNEL_AXIS])
    return node.add(
        kind,
        node.input(0),
        node.input(1),
        bias,
        element=node.element,
        stride=stride,
        dilation=dilation,
        padding=_padding(node, Window((weights.shape[1], weights.shape[2]), stride, dilation)),
        rounding=_rounding(bias),
        clamp=node.activation(),
        **params,
    )


def _conv(node: Node) -> SSAValue:
    groups = prod(node.tensor(0).shape[3:]) // prod(_take_filter(node, 4).shape[3:])
    return _convolve(node, graph.ConvOp, groups=max(groups, 1))


def _depthwise_conv(node: Node) -> SSAValue:
    y, multiplier = _convolve(node, graph.DepthwiseConvOp), node.option("DepthMultiplier")
    # LiteRT's other kernels go by the shapes.
    if node.element.dtype == "int16" or _is_hybrid(node):
        actual = node.tensor(1).shape[3] // node.tensor(0).shape[3]
        require(
            multiplier == actual, f"its DepthMultiplier is {multiplier}, and its filter's {actual}"
        )
    return y


def _transpose_conv(node: Node) -> SSAValue:
    weights = _take_filter(node, 4)
    _expect_centred_filter(node)
    expect(not _is_hybrid(node, 2), "it has dynamic-range weights")
    shape = node.integers(0)
    require(len(shape) == 4, f"the result must have rank 4, not {len(shape)}")
    stride = node.option("StrideH"), node.option("StrideW")
    window = Window((weights.shape[1], weights.shape[2]), stride)
    same = _is_same(node)
    bias = _bias(node, weights.shape[0], 3)
    return node.add(
        graph.ConvTransposeOp,
        node.input(2),
        node.input(1),
        bias,
        element=node.element,
        size=shape[1:3],
        stride=stride,
        offset=window.same_padding(tuple(shape[1:3]))[::2] if same else (0, 0),
        rounding=_rounding(bias),
        clamp=node.activation(),
    )


def _rounded_to_8_bits(node: Node, rows: SSAValue) -> SSAValue:
    """Each row in its own range, as a dynamic-range layer with weights of one gives it."""
    count, depth = tensor_of(rows).shape
    ones = node.builder.constant(np.ones((1, 1, 1, depth), np.int8), Quant.of(np.ones(depth), 0, 3))
    pixels = node.builder.reshape(rows, (count, 1, 1, depth))
    zeros = node.builder.constant(np.zeros(depth, np.float32))
    rounded = node.add(graph.DepthwiseConvOp, pixels, ones, zeros, ranging="asymmetric")
    return node.builder.reshape(rounded, (count, depth))


def _fully_connected(node: Node) -> SSAValue:
    blocks = node.record(1).blocks
    if blocks and not blocks.shape:  # Only LiteRT's default kernels have this form.
        require(node.tensor().dtype == "float32", "a filter in blocks needs a float32 input")
        node.take_as_weights(1)
        require_rank("filter", node.tensor(1).spec, 2)
    else:
        _take_filter(node, 2)
    if len(node.record(1).scales) > 1:
        _expect_centred_filter(node)
    x, weights = node.tensor(0), node.tensor(1)
    expect(node.option("WeightsFormat") == 0, "its weights are shuffled")
    ranging = "asymmetric" if node.option("AsymmetricQuantizeInputs") else "symmetric"
    outputs, depth = weights.shape
    rows = node.builder.reshape(node.input(0), (max(prod(x.shape) // depth, 1), depth))
    y = node.add(
        graph.DenseOp,
        _rounded_to_8_bits(node, rows) if blocks else rows,
        node.input(1),
        _bias(node, outputs),
        element=node.element,
        rounding="away",
        ranging=ranging if _is_hybrid(node) else None,
        clamp=node.activation(),
    )
    return node.builder.reshape(y, (*x.shape[:-1], outputs)) if node.option("KeepNumDims") else y


def _batch_matmul(node: Node) -> SSAValue:
    for index in (0, 1):
        node.accept(*FLOAT, "quantised int8", "quantised int16", index=index)
    expect(len(node.record(1).scales) <= 1, "it has a scale for each channel")
    operands: list[SSAValue] = []
    for index, option in enumerate(("AdjX", "AdjY")):
        order = list(range(node.tensor(index).rank))
        order[-2:] = order[-2:][::-1] if node.option(option) else order[-2:]
        operands.append(node.builder.transpose(node.input(index), order))
    rounding = "short" if node.element.dtype == "int16" else "double"
    return node.add(graph.MatMulOp, *operands, element=node.element, rounding=rounding)


def _pool(kind: type[graph.PoolOp], node: Node) -> SSAValue:
    size = node.option("FilterHeight"), node.option("FilterWidth")
    stride = node.option("StrideH"), node.option("StrideW")
    padding = _padding(node, Window(size, stride))
    clamp = node.activation()
    return node.add(kind, node.input(), size=size, stride=stride, padding=padding, clamp=clamp)


def _resize(kind: type[graph.ResizeOp], node: Node) -> SSAValue:
    x, size = node.tensor(), node.integers(1)
    require_rank("input", x.spec, 4)
    corners, centres = node.option("AlignCorners"), node.option("HalfPixelCenters")
    expect(not (corners and centres), "it aligns both corners and centres")
    params: dict[str, Any] = {
        "coordinates": "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    }
    if kind is graph.ResizeNearestOp:
        params["nearest"] = "round_prefer_ceil" if corners or centres else "floor"
    else:
        node.accept(*FLOAT, *ALL_CODES)
    shape = x.shape[0], *size, x.shape[3]
    return node.add(kind, node.input(), shape=shape, stepped=True, **params)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": partial(_pool, graph.AveragePoolOp),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise_conv,
    "FULLY_CONNECTED": _fully_connected,
    "MAX_POOL_2D": partial(_pool, graph.MaxPoolOp),
    "RESIZE_BILINEAR": partial(_resize, graph.ResizeLinearOp),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, graph.ResizeNearestOp),
    "TRANSPOSE_CONV": _transpose_conv,
}
