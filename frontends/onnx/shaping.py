"""Operators that make or rearrange tensors, and the shape arithmetic around them."""

from functools import partial
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Tensor, as_dtype, tensor_of
from ...kernels import Array
from ...kernels.base import require
from ...kernels.elementwise import broadcast_shape
from ...support.errors import NpucError
from ..builder import Unsupported, normal_axis, resolve_shape
from .images import on_image
from .node import Converter, Node, Value


def _constant(node: Node) -> Array:
    for name, value in node.attributes.items():
        if name == "value" and isinstance(value, np.ndarray):
            return node.attributes[name]
        if name.startswith(("value_float", "value_int")):
            return np.array(node.attributes[name], np.float32 if "float" in name else np.int64)
    raise Unsupported("npuc lacks the type of its value")


def _reserve(node: Node, shape: list[int], dtype: str) -> None:
    tensor = Tensor(tuple(size or 1 for size in shape), as_dtype(dtype))
    tensor.check()
    node.builder.reserve(tensor.bytes)


def _constant_of_shape(node: Node) -> Array:
    shape = node.required("shape", 0)
    value = np.asarray(node.attributes.get("value", np.float32(0))).reshape(())
    _reserve(node, shape, value.dtype.name)
    return np.broadcast_to(value, shape)


def _range(node: Node) -> Array:
    start, limit, step = (node.constant(index).reshape(()) for index in range(3))
    count = max(int(np.ceil((float(limit) - float(start)) / float(step))), 0)
    _reserve(node, [count], start.dtype.name)
    return start + np.arange(count, dtype=start.dtype) * step


def _shape(node: Node) -> Array:
    shape = node.shape()
    return np.array(shape[node.attribute("start", 0) : node.attribute("end", len(shape))], np.int64)


def _dropout(node: Node) -> list[Value]:
    if node.has(2) and node.constant(2).any():
        raise Unsupported("npuc does not drop out for training")
    return [node.data(), np.broadcast_to(True, node.shape())]


def _reshape(node: Node) -> SSAValue:
    old, new = node.shape(), node.required("shape", 1)
    if not node.attribute("allowzero", 0):
        new = [size or old[axis] for axis, size in enumerate(new)]
    return node.builder.reshape(node.data(), resolve_shape(prod(old), new))


def _flatten(node: Node) -> SSAValue:
    shape, axis = node.shape(), node.attribute("axis", 1)
    return node.builder.reshape(node.data(), (prod(shape[:axis]), prod(shape[axis:])))


def _squeeze(node: Node) -> SSAValue:
    shape, axes = node.shape(), node.integers("axes", 1)
    units = [axis for axis, size in enumerate(shape) if size == 1]
    return node.builder.squeeze(node.data(), [normal_axis(a, len(shape)) for a in axes or units])


def _unsqueeze(node: Node) -> SSAValue:
    shape, axes = list(node.shape()), node.required("axes", 1)
    rank = len(shape) + len(axes)
    for axis in sorted(normal_axis(axis, rank) for axis in axes):
        shape.insert(axis, 1)
    return node.builder.reshape(node.data(), shape)


def _transpose(node: Node) -> SSAValue:
    reverse = range(len(node.shape()))[::-1]
    return node.builder.transpose(node.data(), node.integers("perm") or reverse)


def _concat(node: Node) -> SSAValue:
    filled = [index for index in range(len(node.operands)) if prod(node.shape(index))] or [0]
    values = list(map(node.data, filled))
    if len({tensor_of(value).element for value in values}) > 1:
        values = list(map(node.input, filled))
    axis = normal_axis(node.attribute("axis", 0), tensor_of(values[0]).rank)
    return node.add(graph.ConcatOp, *values, axis=axis)


def _cut(node: Node, taken: list[range]) -> Value:
    if all(taken):
        return node.builder.slice(node.data(), taken)
    return np.zeros(list(map(len, taken)), node.dtype())


def _slice(node: Node) -> Value:
    shape, starts, ends = node.shape(), node.required("starts", 1), node.required("ends", 2)
    axes = node.integers("axes", 3) or range(len(starts))
    steps = node.integers("steps", 4) or [1] * len(starts)
    taken = list(map(range, shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = shape[normal_axis(axis, len(shape))]
        # Python leaves a backward slice empty if it starts before the axis; ONNX starts it at 0.
        taken[axis] = range(size)[max(start, -size) : end : step]
    return _cut(node, taken)


def _split(node: Node) -> list[Value]:
    axis, taken = node.axis(0), list(map(range, node.shape()))
    whole = taken[axis]
    each = -(-len(whole) // node.outputs)
    sizes = node.integers("split", 1) or [
        len(whole[n * each :][:each]) for n in range(node.outputs)
    ]
    valid = sum(sizes) == len(whole) and min(sizes) >= 0
    require(valid, f"the parts {sizes} do not fill an axis of {len(whole)}")
    parts: list[Value] = []
    for size in sizes:
        taken[axis], whole = whole[:size], whole[size:]
        parts.append(_cut(node, taken))
    return parts


def _pick(node: Node, x: SSAValue, axis: int, indices: Array) -> SSAValue:
    return node.add(graph.GatherOp, x, node.builder.constant(indices.astype(np.int64)), axis=axis)


def _gather(node: Node) -> SSAValue:
    """Fixed indices at even steps are a slice, which an NPU can do."""
    axis, shape, indices = node.axis(0), node.shape(), node.known(1)
    if indices is not None and indices.size:
        flat, size = indices.reshape(-1).astype(np.int64), shape[axis]
        for index in (flat.min(), flat.max()):
            require(-size <= index < size, f"the index {index} is outside an axis of {size}")
        first, steps = int(flat[0]) % size, np.unique(np.diff(flat % size)).tolist() or [1]
        if len(steps) == 1 and steps[0]:
            taken = list(map(range, shape))
            taken[axis] = range(first, first + steps[0] * flat.size, steps[0])
            part = node.builder.slice(node.data(), taken)
            return node.builder.reshape(part, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))
    return node.add(graph.GatherOp, node.data(), node.input(1), axis=axis)


def _gather_nd(node: Node) -> SSAValue:
    shared = node.attribute("batch_dims", 0)
    return node.add(graph.GatherNdOp, node.data(), node.input(1), batch_axes=shared)


def _expand(node: Node) -> SSAValue:
    x, shape = node.data(), broadcast_shape(node.shape(), tuple(node.required("shape", 1)))
    if 0 in shape:
        raise Unsupported("npuc has no empty tensors")
    if prod(shape) == prod(node.shape()):
        return node.builder.reshape(x, shape)
    return node.add(graph.BroadcastOp, x, shape=shape)


def _tile(node: Node) -> SSAValue:
    x, repeats = node.data(), node.required("repeats", 1)
    for axis, (size, times) in enumerate(zip(node.shape(), repeats, strict=True)):
        if times != 1:
            _reserve(node, [size * times], "int64")
            x = _pick(node, x, axis, node.on(np.arange(size * times) % size).constant(0))
    return x


def _pad(node: Node) -> SSAValue:
    rank, amounts = len(node.shape()), node.required("pads", 1)
    axes = [normal_axis(axis, rank) for axis in node.integers("axes", 3) or range(rank)]
    require(len(amounts) == 2 * len(axes), f"it has {len(amounts)} pads for {len(axes)} axes")
    before, after = [0] * rank, [0] * rank
    for axis, first, last in zip(axes, amounts, amounts[len(axes) :], strict=False):
        before[axis], after[axis] = first, last
    sides = zip(before, node.shape(), after, strict=True)
    x = node.on(_cut(node, [range(max(-a, 0), n + min(b, 0)) for a, n, b in sides])).data()
    before, after = [max(n, 0) for n in before], [max(n, 0) for n in after]
    mode = node.attribute("mode", "constant")
    if mode == "constant":
        given = node.constant(2).reshape(-1) if node.has(2) else np.zeros(0)
        value = float(given[0]) if len(given) else node.attribute("value", 0.0)
        return node.add(graph.PadOp, x, before=before, after=after, value=value)
    if mode != "reflect" and mode != "edge" and mode != "wrap":
        raise NpucError(f"it has the unknown mode {mode!r}")
    for axis, size in enumerate(tensor_of(x).shape):
        if before[axis] or after[axis]:
            _reserve(node, [before[axis] + size + after[axis]], "int64")
            x = _pick(node, x, axis, np.pad(np.arange(size), (before[axis], after[axis]), mode))
    return x


def _blocks(direction: str, node: Node) -> SSAValue:
    params = {"direction": direction, "block": (node.attribute("blocksize", 0),) * 2}
    major = node.attribute("mode", "DCR") == "CRD"
    move = partial(node.add, graph.BlocksOp, channels_major=major, **params)
    return on_image(node, node.data(), move)


CONVERTERS: dict[str, Converter] = {
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": partial(_blocks, "depth_to_space"),
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Identity": lambda node: node.data(),
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda node: np.array(prod(node.shape()), np.int64),
    "Slice": _slice,
    "SpaceToDepth": partial(_blocks, "space_to_depth"),
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
