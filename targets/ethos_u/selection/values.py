"""Expressions over the chip's operations, and the movements of data between them.

A selection function builds an expression and changes no IR, so it also serves as a dry run.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from math import isqrt, prod
from typing import Any

import numpy as np

from ....kernels import Array, Kernel, Shape, Spec, evaluate, movement
from ....passes.target import Refusal
from ....support.errors import NpucError

ON_THE_CPU = "build it from the NPU's operators, or leave it on the CPU"
_LONGEST_REVERSAL = 16


class Refused(NpucError):
    """The chip cannot compute a layer exactly."""

    def __init__(self, reason: str, remedy: str = ON_THE_CPU) -> None:
        super().__init__(reason)
        self.refusal = Refusal(reason, remedy)


@dataclass(frozen=True, eq=False)
class Value:
    """A constant, the result of a kernel, or with neither an input of the expression."""

    shape: Shape
    dtype: str
    array: Array | None = field(default=None, repr=False)
    kernel: Kernel | None = None
    inputs: tuple["Value", ...] = field(default=(), repr=False)
    number: int = field(default_factory=count().__next__, init=False, repr=False)

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def uniform(self) -> Any:
        """The number in all its elements, if it is such a constant. Otherwise None."""
        if self.array is None or (self.array != self.array.flat[0]).any():
            return None
        return self.array.flat[0].item()

    @property
    def unshaped(self) -> "Value":
        """What it is a reshape of, or else itself."""
        return self.inputs[0] if isinstance(self.kernel, movement.Copy) else self


def constant(array: Array) -> Value:
    return Value(array.shape, array.dtype.name, array)


def array_of(role: str, value: Value) -> Array:
    """The elements of an operand that must be known at compile time."""
    if value.array is None:
        raise Refused(f"its {role} is computed, and must be constant", f"freeze the {role}")
    return value.array


def call(kernel: Kernel, inputs: Sequence[Value], shape: Sequence[int], dtype: str) -> Value:
    """One kernel. It is refused if it breaks a limit of the chip's registers."""
    result = Value(tuple(shape), dtype, None, kernel, tuple(inputs))
    try:
        kernel.verify([x.spec for x in inputs], [result.spec])
    except NpucError as error:
        raise Refused(f"it needs an {kernel.name} that the chip cannot run: {error}") from None
    return result


def in_order(results: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """The values that the results need, in the order in which they were built.

    It does not look behind those that are `known`.
    """
    found, stack = set[Value](), list(results)
    while stack:
        if (value := stack.pop()) not in found and value not in known:
            found.add(value)
            stack += value.inputs
    return sorted(found, key=lambda value: value.number)


def compute(result: Value, inputs: Mapping[Value, Array]) -> Array:
    """Run an expression."""
    arrays = dict(inputs)
    for value in in_order([result], inputs):
        if value.kernel:
            operands = [arrays[x] for x in value.inputs]
            (arrays[value],) = evaluate(value.kernel, operands, [value.spec])
        else:
            arrays[value] = array_of("input", value)
    return arrays[result]


def _move(kernel: movement.Movement, inputs: Sequence[Value], shape: Sequence[int]) -> Value:
    result = call(kernel, inputs, shape, inputs[0].dtype)
    arrays = [x.array for x in inputs if x.array is not None]
    return constant(kernel.run(arrays, result.spec)) if len(arrays) == len(inputs) else result


def reshape(x: Value, shape: Sequence[int]) -> Value:
    same = (value for value in (x, x.unshaped) if value.shape == tuple(shape))
    return next(same, None) or _move(movement.Copy(), [x.unshaped], shape)


def take(x: Value, axis: int, indices: range) -> Value:
    """A slice along one axis."""
    return crop(x, [indices if n == axis else range(size) for n, size in enumerate(x.shape)])


def crop(x: Value, box: Sequence[range]) -> Value:
    """A slice, with a range of any step for each axis."""
    if tuple(box) == x.spec.whole:
        return x
    if isinstance(x.kernel, movement.Slice):
        pairs = zip(x.kernel.indices(x.spec.whole), box, strict=True)
        box, x = [outer[r[0] :: r.step][: len(r)] for outer, r in pairs], x.inputs[0]
    for axis, span in enumerate(box):
        if span[0] > span[-1]:
            return _reverse(crop(x, [*box[:axis], span[::-1], *box[axis + 1 :]]), axis)
    start, step = tuple(r[0] for r in box), tuple(r.step if len(r) > 1 else 1 for r in box)
    return _move(movement.Slice(start=start, step=step), [x], [len(r) for r in box])


def _reverse(x: Value, axis: int) -> Value:
    """A copy for each index, as strides are positive. A long axis is first folded into two."""
    size = x.shape[axis]
    if size <= _LONGEST_REVERSAL:
        return concat(split(x, axis, size)[::-1], axis)
    rows, rest = divmod(size, columns := isqrt(size))
    head = take(x, axis, range(size - rest))
    grid = reshape(head, (*x.shape[:axis], rows, columns, *x.shape[axis + 1 :]))
    tail = [take(x, axis, range(size)[::-1][:rest])] if rest else []
    return concat([*tail, reshape(_reverse(_reverse(grid, axis), axis + 1), head.shape)], axis)


def split(x: Value, axis: int, parts: int) -> list[Value]:
    """Into equal slices."""
    edges = range(0, x.shape[axis] + 1, x.shape[axis] // parts)
    return [take(x, axis, range(*pair)) for pair in pairwise(edges)]


def transpose(x: Value, permutation: Sequence[int]) -> Value:
    shape, moved = [x.shape[n] for n in permutation], [n for n in permutation if x.shape[n] > 1]
    if moved == sorted(moved):
        return reshape(x, shape)
    return _move(movement.Transpose(permutation=tuple(permutation)), [x], shape)


def concat(parts: Sequence[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    kernel = movement.Concat(axis=axis)
    return _move(kernel, parts, kernel.output_shape([x.spec for x in parts]))


def broadcast(x: Value, shape: Shape) -> Value:
    """Repeats `x` along its axes of size 1, by doubling."""
    x = reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
    if x.array is not None:
        return constant(np.broadcast_to(x.array, shape))
    for axis, size in reversed(list(enumerate(shape))):
        while (have := x.shape[axis]) < size:
            x = concat([x, take(x, axis, range(min(have, size - have)))], axis)
    return x


def interleave(phases: Sequence[Sequence[Value]], size: Sequence[int]) -> Value:
    """The image of height and width `size` whose pixels come from a grid of images in turn.

    Columns alternate when images are joined along the depth, and rows when they are joined along
    the width. So each phase can be computed straight into its place.
    """
    _, height, width, depth = phases[0][0].shape
    joined = concat([concat(row, 3) for row in phases], 2)
    image = reshape(joined, (1, height * len(phases), width * len(phases[0]), depth))
    return crop(image, [range(1), range(size[0]), range(size[1]), range(depth)])
