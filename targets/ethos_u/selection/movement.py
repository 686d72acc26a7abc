"""Layers that only move or repeat elements, and padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....kernels import Array, Spec, indexing, movement
from .builder import pointwise
from .values import (
    Refused,
    Value,
    array_of,
    broadcast,
    concat,
    constant,
    reshape,
    take,
)

MOST_PIECES = 1024
"""The most operations or copies that one layer is cut into."""


def require_few(pieces: int, what: str) -> None:
    if pieces > MOST_PIECES:
        raise Refused(f"it needs {pieces:,} operations for {what}; the limit is {MOST_PIECES:,}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Padded(Value):
    """The result of a pad. A pool may read its source instead, and pad that by itself."""

    source: Value
    pad: movement.Pad


def pad(x: Value, axis: int, before: int, after: int, value: int) -> Value:
    """The border is a part of `x` that is clamped to the value, so it needs no constant."""
    size = x.shape[axis]
    if x.array is not None:
        widths = [(before, after) if n == axis else (0, 0) for n in range(len(x.shape))]
        return constant(np.pad(x.array, widths, constant_values=value))

    def border(length: int, at_end: bool) -> list[Value]:
        if not length:
            return []
        span = range(size)[-length:] if at_end else range(size)[:length]
        filled = pointwise(take(x, axis, span), clamp=(value, value))
        while (have := filled.shape[axis]) < length:
            filled = concat([filled, take(filled, axis, range(min(have, length - have)))], axis)
        return [filled]

    return concat([*border(before, False), x, *border(after, True)], axis)


def gather(x: Value, axis: int, indices: Array) -> Value:
    """Joins a slice for each run of indices with a constant step."""
    runs: list[range] = []
    for index in map(int, indices):
        last = runs[-1] if runs else range(0)
        step = index - last[-1] if last else 0
        if step and (len(last) == 1 or step == last.step):
            runs[-1] = range(last[0], index + step, step)
        else:
            runs.append(range(index, index + 1))
    require_few(len(runs), "its indices")
    return concat([take(x, axis, run) for run in runs], axis)


def select_pad(kernel: movement.Pad, inputs: Sequence[Value], output: Spec) -> Value:
    y = inputs[0]
    for axis in reversed(range(len(y.shape))):
        y = pad(y, axis, kernel.before[axis], kernel.after[axis], int(kernel.value))
    if y is inputs[0]:
        return y
    return Padded(y.shape, y.dtype, y.array, y.kernel, y.inputs, source=inputs[0], pad=kernel)


def select_copy(kernel: movement.Copy, inputs: Sequence[Value], output: Spec) -> Value:
    return reshape(inputs[0], output.shape)


def select_concat(kernel: movement.Concat, inputs: Sequence[Value], output: Spec) -> Value:
    return concat(inputs, kernel.axis)


def select_broadcast(kernel: indexing.Broadcast, inputs: Sequence[Value], output: Spec) -> Value:
    return broadcast(inputs[0], output.shape)


def select_gather(kernel: indexing.Gather, inputs: Sequence[Value], output: Spec) -> Value:
    x, indices = inputs[0], array_of("list of indices", inputs[1]).reshape(-1)
    size = x.shape[kernel.axis]
    if not -size <= indices.min() <= indices.max() < size:
        raise Refused(f"an index lies outside the {size} of its axis")
    return reshape(gather(x, kernel.axis, indices % size), output.shape)
