"""Operators that take parts of a tensor."""

from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels.base import require
from ..reader import normal_axis
from .node import Converter, Node, expect


def _take(node: Node, taken: Sequence[range]) -> SSAValue:
    expect(all(taken), "its result is empty")
    return node.builder.slice(node.input(), taken)


def _slice(node: Node) -> SSAValue:
    starts, sizes, shape = node.integers(1), node.integers(2), node.tensor().shape
    fits = len(starts) == len(sizes) == len(shape) and min(sizes, default=0) >= -1
    require(fits, f"it needs a start and a size for {len(shape)} axes")
    spans = zip(starts, sizes, shape, strict=True)
    return _take(node, [range(at, n if size == -1 else at + size) for at, size, n in spans])


def _strided_slice(node: Node) -> SSAValue:
    begins, ends, steps = (node.integers(index) for index in (1, 2, 3))
    require(len(begins) == len(ends) == len(steps), "its starts, ends and steps differ in number")
    require(all(steps), "a step is zero")
    expect(not node.option("Offset"), "its ends are offsets")

    kinds = "Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis"
    masks = {kind: node.option(f"{kind}Mask") for kind in kinds}

    def marked(mask: str, entry: int) -> bool:
        return bool(masks[mask] >> entry & 1)

    sizes = list(node.tensor().shape)
    entries = range(len(begins))
    named = sum(not marked("Ellipsis", i) and not marked("NewAxis", i) for i in entries)
    require(named <= len(sizes), f"it slices {named} axes of {len(sizes)}")
    unnamed = len(sizes) - named
    taken: list[range] = []
    shape: list[int] = []
    for i in entries:
        if marked("Ellipsis", i):
            whole, unnamed = sizes[len(taken) : len(taken) + unnamed], 0
            taken, shape = [*taken, *map(range, whole)], shape + whole
        elif marked("NewAxis", i):
            shape.append(1)
        else:
            begin = None if marked("Begin", i) else begins[i]
            end = None if marked("End", i) or marked("ShrinkAxis", i) else ends[i]
            span = range(sizes[len(taken)])[begin : end : steps[i]]
            taken.append(span[:1] if marked("ShrinkAxis", i) else span)
            shape += [] if marked("ShrinkAxis", i) else [len(span)]
    rest = sizes[len(taken) :]
    return node.builder.reshape(_take(node, [*taken, *map(range, rest)]), shape + rest)


def _split(node: Node) -> Sequence[SSAValue]:
    x, parts = node.tensor(1), max(len(node.operator.outputs), 1)
    axis = normal_axis(node.integer(0), x.rank)
    return node.builder.split(node.input(1), axis, [x.shape[axis] // parts] * parts)


def _split_sizes(node: Node) -> Sequence[SSAValue | None]:
    sizes, axis = node.integers(1), normal_axis(node.integer(2), node.tensor().rank)
    rest = node.tensor().shape[axis] - sum(size for size in sizes if size != -1)
    sizes = [rest if size == -1 else size for size in sizes]
    # The GRU of Keras 2 splits off an empty part, and never reads it.
    subgraph, outputs = node.scope.subgraph, node.operator.outputs
    if empty := {number for number, size in zip(outputs, sizes, strict=False) if not size}:
        readers = subgraph.outputs, *(op.inputs for op in subgraph.operators)
        expect(all(map(empty.isdisjoint, readers)), "a part is empty")
    parts = iter(node.builder.split(node.input(), axis, list(filter(None, sizes))))
    return [next(parts) if size else None for size in sizes]


def _unpack(node: Node) -> Sequence[SSAValue]:
    axis = normal_axis(node.option("Axis"), node.tensor().rank)
    size, parts = node.tensor().shape[axis], len(node.operator.outputs)
    require(size == parts, f"it has {parts} outputs, but axis {axis} has size {size}")
    slices = node.builder.split(node.input(), axis, [1] * size)
    return [node.builder.squeeze(part, [axis]) for part in slices]


def _reverse(node: Node) -> SSAValue:
    axes, whole = node.axes(1), node.tensor().spec.whole
    return _take(node, [span[::-1] if axis in axes else span for axis, span in enumerate(whole)])


def _indices(node: Node, index: int = 1) -> SSAValue:
    dtype = node.tensor(index).dtype
    expect(dtype != "int16", f"its indices are {dtype}")
    return node.input(index)


def _gather(node: Node) -> SSAValue:
    x, indices, shared = node.tensor(), node.tensor(1), node.option("BatchDims")
    axis = normal_axis(node.option("Axis"), x.rank)
    shared += indices.rank * (shared < 0)
    if not shared:
        return node.add(graph.GatherOp, node.input(), _indices(node), axis=axis)
    expect(shared == axis, "it has axes between the batch and the gathered one")
    coordinates = node.builder.reshape(_indices(node), (*indices.shape, 1))
    return node.add(graph.GatherNdOp, node.input(), coordinates, batch_axes=shared)


def _embedding_lookup(node: Node) -> SSAValue:
    if node.record(1).blocks:
        node.take_as_weights(1)
        rows = node.add(graph.GatherOp, node.input(1), _indices(node, 0), axis=0)
        return node.builder.cast(rows, "float16") if node.element.dtype == "float16" else rows
    expect(node.tensor(1).dtype == node.element.dtype, "it dequantises its table")
    return node.add(graph.GatherOp, node.input(1), _indices(node, 0), axis=0)


def _mirror_pad(node: Node) -> SSAValue:
    value, amounts = node.input(), node.integers(1)
    require(len(amounts) == 2 * node.tensor().rank, "it needs two amounts for each axis")
    require(node.option("Mode") in (0, 1), f"npuc does not know its Mode, {node.option('Mode')}")
    skip = 0 if node.option("Mode") else 1  # Whether the edge itself is left out.
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        whole = range(size := tensor_of(value).shape[axis])
        fits = min(before, after) >= 0 and max(before, after) <= size - skip
        require(fits, f"axis {axis}, of size {size}, cannot mirror {before} and {after}")
        spans = whole[skip:][:before][::-1], whole, whole[::-1][skip:][:after]
        parts = [node.builder.take(value, axis, span) for span in spans if span]
        value = node.builder.concat(parts, axis)
    return value


def _tile(node: Node) -> SSAValue:
    value, counts = node.input(), node.integers(1)
    require(len(counts) == node.tensor().rank, "it needs a count for each axis")
    expect(all(counts), "its result is empty")
    for axis, count in enumerate(counts):
        if count != 1:
            shape = tensor_of(value).shape
            outer, inner = prod(shape[:axis]), prod(shape[axis:])
            rows = node.builder.reshape(value, (outer, 1, inner))
            value = node.add(graph.BroadcastOp, rows, shape=(outer, count, inner))
            value = node.builder.reshape(
                value, (*shape[:axis], shape[axis] * count, *shape[axis + 1 :])
            )
    return value


def _one_hot(node: Node) -> SSAValue:
    x, depth = node.tensor(), node.integer(1)
    axis = normal_axis(node.option("Axis"), x.rank + 1)
    node.builder.reserve(8 * depth)
    expect(depth > 0, "its result is empty")
    classes = np.arange(depth, dtype=x.dtype).reshape(depth, *[1] * (x.rank - axis))
    indices = node.builder.reshape(node.input(), (*x.shape[:axis], 1, *x.shape[axis:]))
    hot = node.builder.binary("equal", indices, classes)
    codes = (node.builder.reinterpret(node.input(index), node.element) for index in (2, 3))
    return node.add(graph.SelectOp, *codes, hot)


CONVERTERS: dict[str, Converter] = {
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": lambda node: node.add(graph.GatherNdOp, node.input(), _indices(node)),
    "MIRROR_PAD": _mirror_pad,
    "ONE_HOT": _one_hot,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPLIT": _split,
    "SPLIT_V": _split_sizes,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "UNPACK": _unpack,
}
