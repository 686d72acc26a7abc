"""Layers that change the order of elements.

One copy walks three axes, of which the last must be adjacent in memory. A copy that moves the last
axis has only two left, and takes one element at a time.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ....kernels import Spec, indexing, movement
from .filters import shuffle
from .movement import require_few
from .values import Refused, Value, concat, crop, reshape, split, transpose

_DEEPEST_SHUFFLE = 512
"""Up to this depth, a convolution reorders channels faster than a copy of single elements."""


def permute(x: Value, permutation: Sequence[int]) -> Value:
    """A transpose, as transposes that one copy can each do."""
    shape = [x.shape[axis] for axis in permutation]
    sizes, order = _merged(x.shape, permutation)
    last_moves = order[-1:] != [len(order) - 1]
    if len(order) + last_moves <= 3 or x.array is not None:
        return transpose(x, permutation)
    if order[0] == 0 and x.dtype != "int32" and (depth := prod(sizes[1:])) <= _DEEPEST_SHUFFLE:
        channels = np.arange(depth).reshape(1, *sizes[1:]).transpose(order).ravel()
        return reshape(shuffle(reshape(x, (sizes[0], depth)), channels), shape)
    require_few(prod(sorted(sizes)[: len(order) + last_moves - 3]), "its transposition")
    axis = int(np.argmin(sizes))
    parts = [permute(part, order) for part in split(reshape(x, sizes), axis, sizes[axis])]
    return reshape(concat(parts, order.index(axis)), shape)


def _merged(shape: Sequence[int], permutation: Sequence[int]) -> tuple[list[int], list[int]]:
    """The same transpose on the fewest axes: those that stay neighbours become one."""
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    runs: list[list[int]] = []
    for axis in (kept.index(axis) for axis in permutation if axis in kept):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    sizes = [prod(shape[kept[axis]] for axis in run) for run in sorted(runs)]
    return sizes, [sorted(runs).index(run) for run in runs]


def select_transpose(kernel: movement.Transpose, inputs: Sequence[Value], output: Spec) -> Value:
    return permute(inputs[0], kernel.permutation)


def select_blocks(kernel: indexing.Blocks, inputs: Sequence[Value], output: Spec) -> Value:
    if "batch" in kernel.direction:  # `graph-legalize` then folds it into a dilation.
        raise Refused(
            f"the chip has no {kernel.direction}", "give the convolution a dilation instead"
        )
    shape, order = kernel.as_transpose(inputs[0].shape, output.shape)
    return reshape(permute(reshape(inputs[0], shape), order), output.shape)


def select_slice(kernel: movement.Slice, inputs: Sequence[Value], output: Spec) -> Value:
    x, box = inputs[0], kernel.indices(output.whole)
    if not box or box[-1].step == 1 or x.dtype == "int32" or x.shape[-1] > _DEEPEST_SHUFFLE:
        return crop(x, box)
    return shuffle(crop(x, [*box[:-1], x.spec.whole[-1]]), np.array(box[-1]))
