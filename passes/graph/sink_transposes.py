"""Patterns that push transposes and reshapes later, until they meet their inverses and cancel.

A reader of channels-first models wraps each convolution in two transposes. These patterns remove
all but those at the model's edges. They only ever move a transpose forward, so they end.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeVar

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.graph.movement import moves_elements
from ...dialects.tensors import tensor_of
from ...kernels import Shape
from .rewriting import builder_for

T = TypeVar("T")
_CHANNELS_FIRST = (0, 3, 1, 2)


def _is_elementwise(op: graph.LayerOp) -> bool:
    """A dequantise is left out, as another pattern moves it after the data movements."""
    lets_through = isinstance(op, graph.ElementwiseOp | graph.ReinterpretOp)
    return lets_through and not isinstance(op, graph.DequantizeOp)


def unpermuted(values: Sequence[T], permutation: Sequence[int]) -> tuple[T, ...]:
    """From one value for each axis of a transpose's result to one for each axis of its input."""
    return tuple(values[permutation.index(axis)] for axis in range(len(permutation)))


def _changes(op: graph.LayerOp, permutation: Sequence[int]) -> dict[str, Any] | None:
    """The parameters with which `op` does its work before the transpose, if it can."""
    match op:
        case graph.ConcatOp():
            return {"axis": permutation[op.axis]}
        case graph.GatherOp() if tensor_of(op.indices).rank == 1:
            return {"axis": permutation[op.axis]}
        case graph.AxesOp():
            return {"axes": sorted(permutation[axis] for axis in op.axes)}
        case graph.PadOp():
            return {key: unpermuted(op.params[key], permutation) for key in ("before", "after")}
        case graph.SliceOp():
            return {key: unpermuted(op.params[key], permutation) for key in ("start", "step")}
        case graph.SoftmaxOp() | graph.LocalResponseOp():
            return {} if permutation[-1] == len(permutation) - 1 else None
        case _:
            return {} if _is_elementwise(op) or isinstance(op, graph.LookupOp) else None


def _data(op: graph.LayerOp) -> Sequence[SSAValue]:
    if isinstance(op, graph.LookupOp):
        return [op.input]
    return op.data if isinstance(op, graph.MovementOp) else op.operands


def _undo(value: SSAValue, permutation: Shape) -> tuple[SSAValue, Shape, Shape] | None:
    """The source, shape and transpose that give `value` untransposed at no cost, if any do."""
    rank, shape = len(permutation), tensor_of(value).shape
    inverse = unpermuted(range(rank), permutation)
    shape = (1,) * (rank - len(shape)) + shape
    owner = value.owner
    if isinstance(owner, graph.TransposeOp) and owner.x.rank == rank:
        value, shape = owner.input, owner.x.shape
        inverse = unpermuted(owner.permutation, permutation)
    if isinstance(owner, graph.ConstantOp) or not moves_elements(shape, inverse):
        return value, shape, inverse
    # A skip connection from a model's input can share the first convolution's transpose. Only one
    # direction may do so, or an operator would swing between the two orders.
    for user in (use.operation for use in value.uses) if permutation == _CHANNELS_FIRST else ():
        if isinstance(user, graph.TransposeOp) and user.permutation == inverse:
            return value, shape, inverse
    return None


class SinkTranspose(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        for first in (value.owner for value in _data(op)):
            if isinstance(first, graph.TransposeOp) and first.x.rank == op.tensor.rank:
                break
        else:
            return
        permutation = first.permutation
        changes = _changes(op, permutation)
        if changes is None or not moves_elements(first.x.shape, permutation):
            return
        plans = [plan for value in _data(op) if (plan := _undo(value, permutation))]
        if len(plans) < len(_data(op)):
            return
        builder, operands = builder_for(rewriter, op.layer), list(op.operands)
        for n, (source, shape, order) in enumerate(plans):
            if moves_elements(shape, order):
                operands[n] = builder.transpose(builder.reshape(source, shape), order)
            else:
                operands[n] = builder.reshape(source, [shape[axis] for axis in order])
        shape = unpermuted(op.tensor.shape, permutation)
        early = builder.remake(op, *operands, shape=shape, **changes)
        rewriter.replace(op, [], [builder.transpose(early, permutation)])


def reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements in both shapes. It skips size 1."""
    sides = [[axis for axis, size in enumerate(shape) if size > 1] for shape in (old, new)]
    groups: list[tuple[list[int], list[int]]] = []
    while sides[0]:
        group = [sides[0].pop(0)], [sides[1].pop(0)]
        while (left := prod(old[a] for a in group[0])) != (right := prod(new[a] for a in group[1])):
            group[left > right].append(sides[left > right].pop(0))
        groups.append(group)
    return groups


class SinkTransposePastReshape(RewritePattern):
    """Where the reshape only splits axes, or joins those that were neighbours before as well.

    If the transpose reordered such neighbours, as a channel shuffle does, that part stays behind.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ReshapeOp, rewriter: PatternRewriter, /) -> None:
        first, shape = op.input.owner, op.tensor.shape
        if not isinstance(first, graph.TransposeOp):
            return
        stored = [axis for axis, size in enumerate(first.x.shape) if size > 1]
        groups: list[tuple[list[int], list[int]]] = []
        for old, new in reshape_groups(op.x.shape, shape):
            sources = [first.permutation[axis] for axis in old]
            if stored.index(max(sources)) - stored.index(min(sources)) >= len(sources):
                return
            groups.append((sources, new))
        if groups == sorted(groups):
            return
        inner, outer = (
            [axis for axis, size in enumerate(sizes) if size == 1]
            + [axis for group in sorted(groups) for axis in group[side]]
            for side, sizes in enumerate((first.x.shape, shape))
        )
        stays = graph.TransposeOp.make(first.input, permutation=inner, layer=first.layer)
        early = graph.ReshapeOp.make(stays.result, shape=[shape[a] for a in outer], layer=op.layer)
        back = unpermuted(range(len(outer)), outer)
        late = graph.TransposeOp.make(early.result, permutation=back, layer=first.layer)
        rewriter.replace(op, [stays, early, late])


class SinkReshape(RewritePattern):
    """Move a reshape after an element-wise operator, which can then fuse into its producer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LayerOp, rewriter: PatternRewriter, /) -> None:
        first = op.operands[0].owner
        if not _is_elementwise(op) or not isinstance(first, graph.ReshapeOp):
            return
        # A reshape of an input is free where it is, as the runtime's copy does it.
        if op.x.shape != op.tensor.shape or not isinstance(first.input.owner, graph.ComputeOp):
            return
        old = first.x.shape
        sources: list[tuple[SSAValue, Shape]] = []
        for value in op.operands:
            owner, spec = value.owner, tensor_of(value).spec
            by_channel = spec.shape[-1:] == old[-1:] == (spec.size,)
            same_shape = spec.shape == op.x.shape
            if isinstance(owner, graph.ReshapeOp) and owner.x.shape == old and same_shape:
                sources.append((owner.input, old))
            elif isinstance(owner, graph.ConstantOp) and (spec.size == 1 or by_channel):
                sources.append((value, () if spec.size == 1 else (spec.size,)))
            else:
                return
        builder = builder_for(rewriter, op.layer)
        early = builder.remake(op, *(builder.reshape(*source) for source in sources), shape=old)
        rewriter.replace(op, graph.ReshapeOp.make(early, shape=op.tensor.shape, layer=first.layer))
