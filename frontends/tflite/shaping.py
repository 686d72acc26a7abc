"""Operators that rearrange elements, or that work with shapes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, Quant, Tensor, tensor_of
from ...kernels import Array, Shape
from ...kernels.base import require
from ...kernels.elementwise import all_codes, broadcast_shape
from ...kernels.rounding import round_away
from ..reader import normal_axis, resolve_shape
from .node import NUMBERS, Converter, Node, expect
from .tensors import stored_array


def _reshape(node: Node) -> SSAValue:
    listed = node.option("NewShape", None)
    operand = node.has(1) and node.record(1).dtype == "int32"
    if operand and (node.record(1).shape == (0,) or node.tensor(1).rank == 1):
        shape = node.integers(1)
    elif listed is not None:
        shape = np.atleast_1d(listed).tolist()
        shape = () if shape == [0] else shape  # How old files write a scalar.
    else:
        shape = node.result.shape
    return node.builder.reshape(node.input(), resolve_shape(node.tensor().spec.size, shape))


def _expand(node: Node, value: SSAValue, axis: int) -> SSAValue:
    shape = tensor_of(value).shape
    axis = normal_axis(axis, len(shape) + 1)
    return node.builder.reshape(value, (*shape[:axis], 1, *shape[axis:]))


def _squeeze(node: Node) -> SSAValue:
    x, listed = node.tensor(), node.option("SqueezeDims")
    axes = [] if isinstance(listed, int) else [normal_axis(axis, x.rank) for axis in listed]
    return node.builder.squeeze(node.input(), axes or [i for i, n in enumerate(x.shape) if n == 1])


def _transpose(node: Node) -> SSAValue:
    return node.add(graph.TransposeOp, node.input(), permutation=node.axes(1))


def _pad(node: Node) -> SSAValue:
    amounts = node.integers(1)
    value = node.constant(2).flat[0].item() if node.has(2) else Tensor((), *node.element).zero
    before, after = amounts[::2], amounts[1::2]
    return node.add(graph.PadOp, node.input(), before=before, after=after, value=float(value))


def concat_table(old: Quant, new: Quant) -> Array:
    """TFLite joins uint8 tensors of unequal scales by rescaling in float32."""
    with np.errstate(all="ignore"):
        scale = np.float32(old.scale) * (np.float32(1) / np.float32(new.scale))
        steps = all_codes("uint8").astype(np.float32) * scale + -old.zero_point * scale
        return np.clip(round_away(steps) + new.zero_point, 0, 255).astype(np.uint8)


def _rescaled_for_concat(node: Node, value: SSAValue, element: Element) -> SSAValue:
    old, new = tensor_of(value).quant, element.quant
    if old is None or new is None or old == new:
        return node.builder.reinterpret(value, element)
    if element.dtype != "uint8":  # LiteRT refuses this. It can only mean the same real values.
        return node.add(graph.RequantizeOp, value, element=element)
    return node.builder.lookup(value, concat_table(old, new), element)


def _concatenate(node: Node) -> SSAValue:
    expect(not node.option("FusedActivationFunction"), "it has a fused activation")
    values = [_rescaled_for_concat(node, value, node.element) for value in node.inputs()]
    axis = normal_axis(node.option("Axis"), node.tensor().rank)
    return node.add(graph.ConcatOp, *values, axis=axis)


def _pack(node: Node) -> SSAValue:
    axis = normal_axis(node.option("Axis"), node.tensor().rank + 1)
    values = [node.builder.reinterpret(value, node.element) for value in node.inputs()]
    return node.add(graph.ConcatOp, *(_expand(node, value, axis) for value in values), axis=axis)


def _depth_blocks(direction: str, node: Node) -> SSAValue:
    block = [node.option("BlockSize")] * 2
    return node.add(graph.BlocksOp, node.input(), direction=direction, block=block)


def _batch_blocks(direction: str, node: Node) -> SSAValue:
    """Sequences, of rank 3, are images of height 1."""
    block, amounts, rank = node.integers(1), node.integers(2), node.tensor().rank
    fits = rank in (3, 4) and len(amounts) == 2 * len(block) == 2 * (rank - 2)
    require(fits, "it needs a block size and two amounts for each of 1 or 2 spatial axes")
    x = node.input() if rank == 4 else _expand(node, node.input(), 1)
    block = [1, *block][-2:]
    before, after = ([0, 0, *amounts[side::2], 0][-4:] for side in (0, 1))
    if direction == "space_to_batch" and any(amounts):
        x = node.add(
            graph.PadOp, x, before=before, after=after, value=Tensor((), *node.element).zero
        )
    y = node.add(graph.BlocksOp, x, direction=direction, block=block)
    if direction == "batch_to_space":
        edges = zip(before, tensor_of(y).shape, after, strict=True)
        y = node.builder.slice(y, [range(first, size - last) for first, size, last in edges])
    return y if rank == 4 else node.builder.squeeze(y, [1])


def _broadcast(data: int, sizes: int, node: Node) -> SSAValue:
    shape = node.integers(sizes)
    expect(all(shape), "its result is empty")
    return node.add(graph.BroadcastOp, node.input(data), shape=shape)


def _zeros_like(node: Node) -> SSAValue:
    zero = node.builder.constant(np.zeros((), node.element.dtype))
    return node.add(graph.BroadcastOp, zero, shape=node.tensor().shape)


def _sizes(node: Node, sizes: Shape) -> SSAValue:
    expect(sizes, "its result is empty")
    require(node.element.dtype in ("int32", "int64"), f"a size cannot be {node.element}")
    return node.builder.constant(np.array(sizes, node.element.dtype))


def _shape(node: Node) -> SSAValue:
    node.require_result_type("OutType")
    return _sizes(node, node.tensor().shape)


def _densify(node: Node) -> Sequence[SSAValue]:
    """Its result counts as a constant of the file, so all that holds for weights holds for it."""
    array, tensors = stored_array(node.record(0)), node.scope.subgraph.tensors
    require(array.dtype.name == node.result.dtype, f"it makes {node.result.dtype} of {array.dtype}")
    node.builder.reserve(array.nbytes)
    dense = replace(node.result, shape=array.shape, data=memoryview(array.tobytes()), sparsity=None)
    tensors[node.operator.outputs[0]] = dense
    return []


def _broadcast_args(node: Node) -> SSAValue:
    return _sizes(node, broadcast_shape(tuple(node.integers(0)), tuple(node.integers(1))))


def _range(node: Node) -> SSAValue:
    node.accept(*NUMBERS)
    first, limit, step = (node.constant(index).flat[0] for index in range(3))
    with np.errstate(all="ignore"):
        length = np.ceil((limit - first) / step)
    require(0 <= length < np.inf, f"steps of {step} do not lead from {first} to {limit}")
    expect(length, "its result is empty")
    node.builder.reserve(int(length) * step.itemsize)
    steps = np.full(int(length), step)
    steps[0] = first
    return node.builder.constant(np.cumsum(steps, dtype=steps.dtype))


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": partial(_batch_blocks, "batch_to_space"),
    "BROADCAST_ARGS": _broadcast_args,
    "BROADCAST_TO": partial(_broadcast, 0, 1),
    "CONCATENATION": _concatenate,
    "DENSIFY": _densify,
    "DEPTH_TO_SPACE": partial(_depth_blocks, "depth_to_space"),
    "EXPAND_DIMS": lambda node: _expand(node, node.input(), node.integer(1)),
    "FILL": partial(_broadcast, 1, 0),
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "RANK": lambda node: node.builder.constant(np.array(node.tensor().rank, np.int32)),
    "RESHAPE": _reshape,
    "SHAPE": _shape,
    "SPACE_TO_BATCH_ND": partial(_batch_blocks, "space_to_batch"),
    "SPACE_TO_DEPTH": partial(_depth_blocks, "space_to_depth"),
    "SQUEEZE": _squeeze,
    "TRANSPOSE": _transpose,
    "ZEROS_LIKE": _zeros_like,
}
