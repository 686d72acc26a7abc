"""Operators that make or rearrange tensors, and the shape arithmetic around them."""

from functools import partial
from math import ceil, prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...kernels.base import require
from ...kernels.elementwise import broadcast_shape
from ...support.errors import NpucError
from ..reader import Unsupported, normal_axis, resolve_shape
from .images import on_image
from .node import EXACT_IN_FLOAT, Converter, Node, Value


def _constant(node: Node) -> Array:
    require(len(node.attributes) == 1, f"it needs one value, not {len(node.attributes)}")
    types = {
        "value": None,
        "value_float": "f",
        "value_floats": "f",
        "value_int": "i8",
        "value_ints": "i8",
    }
    for name, value in {name: node.lookup(name) for name in types}.items():
        if value is not None:
            require(types[name] or isinstance(value, np.ndarray), "its value is not a tensor")
            return np.asarray(value, types[name])
    raise Unsupported("npuc lacks the type of its value")


def _constant_of_shape(node: Node) -> Array:
    shape, given = node.required("shape", 0), node.lookup("value")
    value = np.asarray(np.float32(0) if given is None else given).reshape(())
    node.reserve(shape, value.dtype.name)
    return np.broadcast_to(value, shape)


def _range(node: Node) -> Array:
    start, limit, step = (node.constant(index).reshape(()) for index in range(3))
    span, stride = limit.item() - start.item(), step.item()
    count = max(ceil(span / stride) if start.dtype.kind == "f" else -(-span // stride), 0)
    node.reserve([count], start.dtype.name)
    return start + np.arange(count, dtype=start.dtype) * step


def _shape(node: Node) -> Array:
    shape = node.shape()
    return np.array(shape[node.attribute("start", 0) : node.attribute("end", len(shape))], np.int64)


def _dropout(node: Node) -> list[Value]:
    if node.has(2) and node.constant(2).any():
        raise Unsupported("npuc does not drop out for training")
    # What the mask holds outside training is defined from opset 12.
    return [node.data(), np.broadcast_to(True, node.shape())][: 1 + (node.opset >= 12)]


def _reshape(node: Node) -> SSAValue:
    old, new = node.shape(), node.required("shape", 1)
    if not node.attribute("allowzero", 0):
        new = [size or old[axis] for axis, size in enumerate(new)]
    return node.builder.reshape(node.data(), resolve_shape(prod(old), new))


def _flatten(node: Node) -> SSAValue:
    shape, axis = node.shape(), node.attribute("axis", 1)
    require(abs(axis) <= len(shape), f"a tensor of rank {len(shape)} has no axis {axis}")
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
        # onnxruntime reads the largest integer as "to the end", also of a backward slice.
        end = None if end in (2**31 - 1, 2**63 - 1) else end
        # Python leaves a backward slice empty if it starts before the axis; ONNX starts it at 0.
        taken[axis] = range(size)[max(start, -size) : end : step]
    return _cut(node, taken)


def _split(node: Node) -> list[Value]:
    axis, taken = node.axis(0), list(map(range, node.shape()))
    whole = taken[axis]
    node.confirm("num_outputs", node.outputs)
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


def _expand(node: Node) -> Value:
    x, shape = node.data(), broadcast_shape(node.shape(), tuple(node.required("shape", 1)))
    if 0 in shape:
        return np.zeros(shape, node.dtype())
    if prod(shape) == prod(node.shape()):
        return node.builder.reshape(x, shape)
    return node.add(graph.BroadcastOp, x, shape=shape)


def _tile(node: Node) -> Value:
    x, repeats = node.data(), node.required("repeats", 1)
    shape = [size * times for size, times in zip(node.shape(), repeats, strict=True)]
    if 0 in shape:
        return np.zeros(shape, node.dtype())
    for axis, size in enumerate(node.shape()):
        if shape[axis] != size:
            node.reserve([shape[axis]], "int64")
            x = node.pick(x, axis, np.arange(shape[axis]) % size)
    return x


def _filled(node: Node, shape: list[int], value: float) -> Array:
    node.reserve(shape, node.dtype())
    return np.broadcast_to(np.array(value, node.dtype()), shape)


def _pad_with(node: Node, before: list[int], after: list[int], value: float) -> Value:
    if 0 in node.shape():
        return _filled(node, np.sum([before, node.shape(), after], 0).tolist(), value)
    if isinstance(value, float) or abs(value) <= EXACT_IN_FLOAT:
        return node.add(graph.PadOp, node.data(), before=before, after=after, value=float(value))
    x = node.data()
    for axis, amounts in enumerate(zip(before, after, strict=True)):
        shape = tensor_of(x).shape
        first, last = (
            _filled(node, [*shape[:axis], n, *shape[axis + 1 :]], value) for n in amounts
        )
        x = _concat(node.on(first, x, last, axis=axis)) if any(amounts) else x
    return x


def _pad(node: Node) -> Value:
    rank, amounts = len(node.shape()), node.required("pads", 1)
    axes = [normal_axis(axis, rank) for axis in node.integers("axes", 3) or range(rank)]
    require(len(amounts) == 2 * len(axes), f"it has {len(amounts)} pads for {len(axes)} axes")
    before, after = [0] * rank, [0] * rank
    for axis, first, last in zip(axes, amounts, amounts[len(axes) :], strict=False):
        before[axis], after[axis] = first, last
    sides = list(zip(before, node.shape(), after, strict=True))
    if any(max(-a, 0) + max(-b, 0) > n for a, n, b in sides):
        raise Unsupported("it crops more than an axis holds")
    kept = node.on(_cut(node, [range(max(-a, 0), n + min(b, 0)) for a, n, b in sides]))
    before, after = [max(n, 0) for n in before], [max(n, 0) for n in after]
    mode, value = node.attribute("mode", "constant"), node.attribute("value", 0.0)
    has_value = node.has(2) and prod(node.shape(2))
    if mode == "constant":
        return _pad_with(kept, before, after, node.constant(2).item(0) if has_value else value)
    if mode != "reflect" and mode != "edge" and mode != "wrap":
        raise NpucError(f"it has the unknown mode {mode!r}")
    x = kept.data()
    for axis, size in enumerate(kept.shape()):
        if before[axis] or after[axis]:
            node.reserve([before[axis] + size + after[axis]], "int64")
            x = node.pick(x, axis, np.pad(np.arange(size), (before[axis], after[axis]), mode))
    return x


def _blocks(direction: str, node: Node) -> SSAValue:
    params = {"direction": direction, "block": (node.attribute("blocksize", 0),) * 2}
    major = node.choice("mode", "DCR", "CRD") == "CRD"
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
