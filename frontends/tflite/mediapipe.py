"""MediaPipe's custom operators, as its CPU kernels compute them. Their options are C structs."""

import struct
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, tensor_of
from ...kernels import Array, Shape
from ...kernels.base import require, require_rank
from ...kernels.windows import Window
from .node import ACTIVATIONS, Converter, Node

_SAME, _VALID = 1, 2
"""Of the C enumeration `TfLitePadding`, which is not the schema's."""
_INDEX_OFFSET = 0.1
"""Indices are floats, and this keeps them safe to truncate."""
_INT32 = Element("int32")


def _struct(node: Node, name: str, fields: int) -> tuple[int, ...]:
    """The first fields, which are a padding, two strides and perhaps more."""
    data = node.operator.custom_options
    require(len(data) >= 4 * fields, f"its options have {len(data)} bytes, too few for a {name}")
    values = struct.unpack_from(f"<{fields}i", data)
    require(values[0] in (_SAME, _VALID), f"its padding is {values[0]}, not SAME or VALID")
    require(min(values[1:5]) > 0, f"its strides and sizes must be positive, not {values[1:5]}")
    return values


def _image(node: Node, index: int = 0) -> Shape:
    tensor = node.tensor(index)
    require_rank(f"input {index}", tensor.spec, 4)
    floats = tensor.dtype == node.result.dtype == "float32"
    require(floats, f"it must take and give float32, not {tensor.dtype} and {node.result.dtype}")
    return tensor.shape


def _transposed_size(size: int, taps: int, stride: int, same: bool, declared: int) -> int:
    """SAME allows several sizes. The file's counts if it is one of them, as it does for XNNPACK."""
    whole = stride * (size - 1) + taps
    if not same:
        return whole
    if -(-declared // stride) == size:
        return declared
    return whole - max(0, taps - (size - 1) % stride - 1)


def _transpose_conv(node: Node) -> SSAValue:
    """Later versions of the struct have an activation, which MediaPipe does not apply."""
    padding, stride_w, stride_h = _struct(node, "TfLiteTransposeConvParams", 3)
    x, weights, stride, same = _image(node), _image(node, 1), (stride_h, stride_w), padding == _SAME
    declared = node.result.shape if len(node.result.shape) == 4 else (0,) * 4
    size = tuple(
        _transposed_size(x[axis], weights[axis], stride[axis - 1], same, declared[axis])
        for axis in (1, 2)
    )
    offset = Window((weights[1], weights[2]), stride).same_padding(size)[::2] if same else (0, 0)
    operands = map(node.input, range(3))
    return node.add(graph.ConvTransposeOp, *operands, size=size, stride=stride, offset=offset)


def _pool_params(node: Node) -> tuple[bool, Window, int]:
    padding, stride_w, stride_h, width, height, activation = _struct(node, "TfLitePoolParams", 6)
    return padding == _SAME, Window((height, width), (stride_h, stride_w)), activation


def _max_pool_with_argmax(node: Node) -> Sequence[SSAValue]:
    """An index counts the taps of the window by rows, and the first of equal maxima wins."""
    (same, window, activation), shape, builder = _pool_params(node), _image(node), node.builder
    require(activation in ACTIVATIONS, f"fused activation {activation} is not a ReLU")
    padding = window.same_padding(shape[1:3]) if same else (0, 0, 0, 0)
    geometry = window._replace(padding=padding)._asdict()
    pooled = node.add(graph.MaxPoolOp, node.input(), clamp=ACTIVATIONS[activation], **geometry)
    batch, height, width, channels = out = tensor_of(pooled).shape
    (rows, columns), taps = window.size, window.size[0] * window.size[1]
    builder.reserve(8 * height * width * taps)

    # A tap in the padding reads the nearest pixel, and stands for that pixel's tap.
    x, real_taps = node.input(), list[Array]()
    for axis, before in ((1, padding[0]), (2, padding[2])):
        starts = np.arange(out[axis])[:, None] * window.stride[axis - 1] - before
        places = (starts + np.arange(window.size[axis - 1])).clip(0, shape[axis] - 1)
        real_taps.append(places - starts)
        if not np.array_equal(places.reshape(-1), np.arange(shape[axis])):
            taken = builder.constant(places.reshape(-1).astype(np.int32))
            x = node.add(graph.GatherOp, x, taken, axis=axis)
    x = builder.reshape(x, (batch * height, rows, width, columns * channels))
    x = builder.reshape(builder.transpose(x, (0, 2, 1, 3)), (batch, height * width, taps, channels))
    first = node.add(graph.ArgExtremeOp, x, element=_INT32, function="max", axes=[2])
    indices = builder.reshape(first, out)
    if padding[0] or padding[2]:
        table = real_taps[0][:, None, :, None] * columns + real_taps[1][:, None, :]
        entries = np.arange(0, table.size, taps, dtype=np.int32).reshape(1, height, width, 1)
        entry = builder.binary("add", indices, entries)
        flat = builder.constant(table.reshape(-1).astype(np.int32))
        indices = node.add(graph.GatherOp, flat, entry, axis=0)
    return pooled, builder.binary("add", builder.cast(indices, "float32"), _INDEX_OFFSET)


def _integer_indices(node: Node) -> SSAValue:
    """The integer indices behind a pool's floats, if any. Quantising floats could change them."""
    add = node.input(1).owner
    if isinstance(add, graph.AddOp) and isinstance(cast := add.operands[0].owner, graph.CastOp):
        offset = graph.constant_array(add.operands[1])
        ours = offset is not None and offset.shape == () and offset == np.float32(_INDEX_OFFSET)
        if ours and cast.x.element == _INT32:
            return cast.input
    return node.add(graph.CastOp, node.input(1), element=_INT32)


def _max_unpool(node: Node) -> SSAValue:
    """Each value goes to the tap that its index names, in a window of zeros."""
    (_, window, _), builder = _pool_params(node), node.builder
    (rows, columns), (batch, height, width, channels) = window.size, _image(node)
    require(_image(node, 1) == _image(node), "its values and indices differ in shape")
    require(
        window.stride == window.size,
        f"its stride {list(window.stride)} must equal its window {list(window.size)}",
    )
    builder.reserve(4 * rows * columns)
    taps = builder.constant(np.arange(rows * columns, dtype=np.int32).reshape(1, 1, -1, 1))
    values, indices = (
        builder.reshape(value, (batch, height * width, 1, channels))
        for value in (node.input(), _integer_indices(node))
    )
    chosen = node.add(graph.BinaryOp, indices, taps, function="equal")
    y = node.add(graph.SelectOp, values, builder.constant(np.zeros((), np.float32)), chosen)
    y = builder.reshape(y, (batch * height, width, rows, columns * channels))
    y = builder.transpose(y, (0, 2, 1, 3))
    return builder.reshape(y, (batch, height * rows, width * columns, channels))


CONVERTERS: dict[str, Converter] = {
    "Convolution2DTransposeBias": _transpose_conv,
    "MaxPoolingWithArgmax2D": _max_pool_with_argmax,
    "MaxUnpooling2D": _max_unpool,
}
