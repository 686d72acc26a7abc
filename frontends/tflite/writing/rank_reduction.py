"""Operators on more axes than TFLite Micro's kernels take, as the same work on fewer."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import groupby
from math import prod

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.ops import tensors_of
from ....dialects.tensors import tensor_of
from ....kernels import Shape
from ...writer import Expansion
from .micro import most_axes


def _runs(shape: Shape, key: Callable[[int], Hashable]) -> list[list[int]]:
    """The axes above size 1, with neighbours of one key together."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    return [list(run) for _, run in groupby(long, key)] or [[0]]


def _merged(shape: Shape, runs: Sequence[Sequence[int]]) -> list[int]:
    return [prod(shape[axis] for axis in run) for run in runs]


def _around(shape: Sequence[int], axis: int) -> list[int]:
    return [prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])]


def _transpose(most: int, op: graph.TransposeOp, builder: GraphBuilder) -> SSAValue:
    """Axes that stay neighbours move as one. If too many are left, one goes last at a time."""
    shape, y = op.x.shape, op.input
    wanted = [axis for axis in op.permutation if shape[axis] > 1]
    present = sorted(wanted)
    runs = _runs(shape, lambda axis: wanted.index(axis) - present.index(axis))
    order = sorted(range(len(runs)), key=lambda n: op.permutation.index(runs[n][0]))
    sizes = _merged(shape, runs)
    if len(runs) <= most:
        y = builder.transpose(builder.reshape(y, sizes), order)
    else:
        present = list(range(len(runs)))
        for axis in order:
            outer, size, inner = _around([sizes[n] for n in present], present.index(axis))
            if inner > 1:
                y = builder.transpose(builder.reshape(y, (outer, size, inner)), (0, 2, 1))
            present.append(present.pop(present.index(axis)))
    return builder.reshape(y, op.tensor.shape)


def _axis_by_axis(op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    """A slice, a pad or a broadcast, on three axes with the one that changes in the middle."""
    y, rank = op.operands[0], op.tensor.rank
    shape = [1] * (rank - op.x.rank) + list(op.x.shape)
    for axis, size in enumerate(op.tensor.shape):
        if size == shape[axis] and not (isinstance(op, graph.SliceOp) and op.step[axis] != 1):
            continue
        y, shape[axis] = builder.reshape(y, _around(shape, axis)), size
        idle = {"start": 0, "step": 1, "before": 0, "after": 0}
        changes = {k: (n, op.params[k][axis], n) for k, n in idle.items() if hasattr(op, k)}
        y = builder.remake(op, y, shape=_around(shape, axis), **changes)
    return builder.reshape(y, op.tensor.shape)


def _along_one_axis(op: graph.ConcatOp, builder: GraphBuilder) -> SSAValue:
    parts = (builder.reshape(x, _around(tensor_of(x).shape, op.axis)) for x in op.operands)
    return builder.reshape(builder.remake(op, *parts, axis=1, shape=None), op.tensor.shape)


def _broadcasting(most: int, op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    """Neighbouring axes that broadcast alike become one. A matrix product keeps its last two."""
    kept = 2 * isinstance(op, graph.MatMulOp)
    rank, operands = op.tensor.rank, list(op.operands)
    outer = op.tensor.shape[: rank - kept]
    shapes = [(1,) * (rank - x.rank) + x.shape for x in tensors_of(operands)]
    runs = _runs(outer, lambda axis: tuple(shape[axis] > 1 for shape in shapes))
    if len(runs) + kept > most:
        runs = [list(range(len(outer)))]
        for n, shape in enumerate(shapes):
            if prod(shape[: len(outer)]) > 1 and shape[: len(outer)] != outer:
                shapes[n] = (*outer, *shape[len(outer) :])
                operands[n] = builder.add(graph.BroadcastOp, operands[n], shape=shapes[n])
    parts = (
        builder.reshape(x, (*_merged(shape, runs), *shape[len(outer) :]))
        for x, shape in zip(operands, shapes, strict=True)
    )
    return builder.reshape(builder.remake(op, *parts, shape=None), op.tensor.shape)


def _reduction(op: graph.MeanOp | graph.ReduceOp, builder: GraphBuilder) -> SSAValue:
    """The reduced axes go last, and become one."""
    order = sorted(range(op.x.rank), key=lambda axis: axis in op.axes)
    count = op.tensor.spec.size
    rows = builder.reshape(builder.transpose(op.input, order), (count, op.x.spec.size // count))
    return builder.reshape(builder.remake(op, rows, axes=(1,), shape=None), op.tensor.shape)


def _by_rows(op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    *outer, last = op.x.shape
    rows = builder.reshape(op.operands[0], (prod(outer), last))
    return builder.reshape(builder.remake(op, rows, shape=None), op.tensor.shape)


def on_fewer_axes(op: graph.LayerOp, kind: str) -> Expansion | None:
    """What to write instead, if Micro's operator of this kind cannot take the tensors' rank."""
    tensors = tensors_of((*op.operands, op.result))
    most = most_axes(kind, [tensor.shape for tensor in tensors[:-1]])
    if max(tensor.rank for tensor in tensors) <= most:
        return None
    match op:
        case graph.TransposeOp():
            return partial(_transpose, most)
        case graph.SliceOp() | graph.PadOp() | graph.BroadcastOp():
            return _axis_by_axis
        case graph.ConcatOp():
            return _along_one_axis
        case graph.ElementwiseOp() | graph.MatMulOp() if len(op.operands) > 1:
            return partial(_broadcasting, most)
        case graph.MeanOp() | graph.ReduceOp():
            return _reduction
        case graph.ElementwiseOp() | graph.SoftmaxOp():
            return _by_rows
        case _:
            return None
