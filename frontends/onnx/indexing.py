"""Operators that read or write elements by their indices, and running sums."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...kernels.base import require
from ...support.text import dimensions
from ..reader import Unsupported, normal_axis
from .node import Converter, Node, Value


def _from_start(indices: Array, size: int) -> Array:
    """The indices, with the negative ones converted to count from the start."""
    for index in (indices.min(), indices.max()):
        require(-size <= index < size, f"the index {index} is outside an axis of {size}")
    return indices.astype(np.int64) % size


def _gather(node: Node) -> SSAValue:
    """Fixed indices at even steps are a slice, which an NPU can do."""
    axis, shape, indices = node.axis(0), node.shape(), node.known(1)
    if indices is not None and indices.size:
        flat = _from_start(indices.reshape(-1), shape[axis])
        first, steps = int(flat[0]), np.unique(np.diff(flat)).tolist() or [1]
        if len(steps) == 1 and steps[0]:
            taken = range(first, first + steps[0] * flat.size, steps[0])
            part = node.builder.take(node.data(), axis, taken)
            return node.builder.reshape(part, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))
    return node.add(graph.GatherOp, node.data(), node.input(1), axis=axis)


def _gather_nd(node: Node) -> SSAValue:
    shared = node.attribute("batch_dims", 0)
    return node.add(graph.GatherNdOp, node.data(), node.input(1), batch_axes=shared)


def _as_rows(node: Node, x: SSAValue, axis: int) -> SSAValue:
    """A matrix with one row for each line along the axis."""
    rank, size = tensor_of(x).rank, tensor_of(x).shape[axis]
    moved = node.builder.transpose(x, [*range(axis), *range(axis + 1, rank), axis])
    return node.builder.reshape(moved, (tensor_of(x).spec.size // size, size))


def _from_rows(node: Node, rows: SSAValue, shape: list[int], axis: int) -> SSAValue:
    last = len(shape) - 1
    moved = node.builder.reshape(rows, (*shape[:axis], *shape[axis + 1 :], shape[axis]))
    return node.builder.transpose(moved, [*range(axis), last, *range(axis, last)])


def _pick_in_rows(node: Node, rows: SSAValue, indices: SSAValue) -> SSAValue:
    coordinates = node.builder.reshape(indices, (*tensor_of(indices).shape, 1))
    return node.add(graph.GatherNdOp, rows, coordinates, batch_axes=1)


def _is_never_negative(value: SSAValue) -> bool:
    adding = graph.PadOp | graph.ConcatOp
    while isinstance(op := value.owner, graph.MovementOp) and not isinstance(op, adding):
        value = op.operands[0]
    return isinstance(value.owner, graph.ArgExtremeOp | graph.TopKOp)


def _gather_elements(node: Node) -> SSAValue:
    axis, shape, wanted = node.axis(0), node.shape(), list(node.shape(1))
    require(len(wanted) == len(shape), "its indices must have the rank of its input")
    taken = [range(shape[n] if n == axis else size) for n, size in enumerate(wanted)]
    rows = _as_rows(node, node.builder.slice(node.data(), taken), axis)
    indices = node.input(1)
    if not _is_never_negative(indices):  # A TFLite file could not count those from the end.
        wrapped = node.binary("add", indices, shape[axis])
        indices = node.add(graph.SelectOp, wrapped, indices, node.binary("less", indices, 0))
    y = _pick_in_rows(node, rows, _as_rows(node, indices, axis))
    return _from_rows(node, y, wanted, axis)


def _top_k(node: Node) -> list[Value]:
    axis, shape, largest = node.axis(-1), list(node.shape()), bool(node.attribute("largest", 1))
    count = node.lookup("k")  # It is an input from opset 10.
    shape[axis] = int(node.constant(1).item() if count is None else count)
    if not shape[axis]:
        return [np.zeros(shape, node.dtype()), np.zeros(shape, np.int64)]
    rows = _as_rows(node, node.data(), axis)
    indices = node.add(graph.TopKOp, rows, count=shape[axis], largest=largest)
    return [_from_rows(node, y, shape, axis) for y in (_pick_in_rows(node, rows, indices), indices)]


def _cumulative_sum(node: Node) -> Value:
    """Adds the tensor to itself shifted by 1, 2, 4 and so on, all of which an NPU can do."""
    shape = node.shape()
    axis = normal_axis(int(node.constant(1).item()), len(shape))
    size, backward = shape[axis], node.attribute("reverse", 0)

    def shifted(x: SSAValue, distance: int) -> SSAValue:
        taken = range(distance, size) if backward else range(size - distance)
        gap, none = tuple(distance * (n == axis) for n in range(len(shape))), (0,) * len(shape)
        before, after = (none, gap) if backward else (gap, none)
        return node.builder.pad(node.builder.take(x, axis, taken), before, after)

    y = node.input()
    if node.attribute("exclusive", 0):
        if size == 1:
            return np.zeros(shape, node.dtype())
        y = shifted(y, 1)
    for power in range((size - 1).bit_length()):
        y = node.binary("add", y, shifted(y, 1 << power))
    return y


def _assign_block(node: Node, x: SSAValue, block: list[range], part: SSAValue) -> SSAValue:
    """`x` with `part` in the place of a block, by joining on what lies around it, axis by axis."""
    whole = tensor_of(x).spec.whole
    for axis, span in reversed(list(enumerate(block))):
        before, after = (
            [node.builder.slice(x, (*block[:axis], side, *whole[axis + 1 :]))] if side else []
            for side in (whole[axis][: span.start], whole[axis][span.stop :])
        )
        part = node.builder.concat([*before, part, *after], axis)
    return part


def _merge_repeats(
    node: Node, function: str, places: Array, rows: SSAValue
) -> tuple[Array, SSAValue]:
    """One row for each place, in rising order. Each round halves the rows that share a place."""
    order = np.argsort(places, kind="stable")
    if function == "none":  # The last update of a place stays, as in onnxruntime.
        order = order[np.append(np.diff(places[order]) > 0, True)]
    while (repeats := np.append(np.diff(places[order]) == 0, False)).any():
        places = places[order]
        even = (np.arange(len(places)) - np.searchsorted(places, places)) % 2 == 0
        pairs, alone = np.flatnonzero(even & repeats), np.flatnonzero(even & ~repeats)
        parts = [node.binary(function, *(node.pick(rows, 0, order[pairs + n]) for n in (0, 1)))]
        parts += [node.pick(rows, 0, order[alone])] if alone.size else []
        rows, places = node.add(graph.ConcatOp, *parts, axis=0), places[np.append(pairs, alone)]
        order = np.argsort(places, kind="stable")
    in_order = np.array_equal(order, np.arange(len(places)))
    return places[order], rows if in_order else node.pick(rows, 0, order)


def _scatter(node: Node, coordinates: list[Array], function: str) -> SSAValue:
    """The coordinates address the leading axes, with one entry for each part of the updates."""
    builder, x, shape = node.builder, node.input(0), node.shape()
    if function != "none" and node.dtype() == "bool":
        raise Unsupported("npuc does not reduce booleans as it scatters")
    outer, inner = shape[: len(coordinates)], prod(shape[len(coordinates) :])
    places = np.ravel_multi_index(tuple(map(_from_start, coordinates, outer)), outer).reshape(-1)
    rows = builder.reshape(node.input(2), (len(places), inner))
    places, rows = _merge_repeats(node, function, places, rows)
    block = [range(int(at.min()), int(at.max()) + 1) for at in np.unravel_index(places, outer)]
    if prod(map(len, block)) == len(places):
        block += map(range, shape[len(outer) :])
        part = builder.reshape(rows, list(map(len, block)))
        part = part if function == "none" else node.binary(function, builder.slice(x, block), part)
        return _assign_block(node, x, block, part)
    old = builder.reshape(x, (prod(outer), inner))
    rows = rows if function == "none" else node.binary(function, node.pick(old, 0, places), rows)
    node.reserve([prod(outer)], "int64")
    sources = np.arange(prod(outer))
    sources[places] = prod(outer) + np.arange(len(places))
    both = node.add(graph.ConcatOp, old, rows, axis=0)
    return builder.reshape(node.pick(both, 0, sources), shape)


def _reduction(node: Node) -> str:
    return node.choice("reduction", "none", "add", "mul", "max", "min")


def _scatter_nd(node: Node) -> SSAValue:
    indices, function = node.constant(1), _reduction(node)
    expected = (*indices.shape[:-1], *node.shape()[indices.shape[-1] :])
    require(node.shape(2) == expected, f"its updates must have the shape {dimensions(expected)}")
    if 0 in expected:
        return node.data()
    if not indices.size:
        raise Unsupported("npuc needs its indices to address an axis")
    return _scatter(node, list(np.moveaxis(indices, -1, 0)), function)


def _scatter_elements(node: Node) -> SSAValue:
    indices, axis, function = node.constant(1), node.axis(0), _reduction(node)
    fits = indices.ndim == len(node.shape()) and indices.shape == node.shape(2)
    require(fits, "its indices must have the rank of its input and the shape of its updates")
    if not indices.size:
        return node.data()
    coordinates = list[Array](np.indices(indices.shape, sparse=True))
    coordinates[axis] = indices
    return _scatter(node, coordinates, function)


CONVERTERS: dict[str, Converter] = {
    "CumSum": _cumulative_sum,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TopK": _top_k,
}
