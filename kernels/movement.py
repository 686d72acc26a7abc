"""Kernels that move elements without changing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..support.text import dimensions
from .base import (
    Array,
    Box,
    Kernel,
    Shape,
    Spec,
    Tile,
    Work,
    ones,
    require,
    require_axes,
    require_spec,
)
from .rounding import INTEGERS


class Movement(Kernel):
    unit = "transfer"

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        raise NotImplementedError

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, self.output_shape(inputs), inputs[0].dtype)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return ones(output.shape)


class Copy(Movement):
    """The same elements in the same order. The views may differ in shape as well as in layout."""

    name = "copy"

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        return inputs[0].shape

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x = inputs[0]
        require((x.size, x.dtype) == (output.size, output.dtype), f"{x} does not fill {output}")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return inputs[0].reshape(output.shape)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return ones(output.shape) if inputs[0].shape == output.shape else output.shape

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [box if inputs[0].shape == output.shape else inputs[0].whole]


@dataclass(frozen=True, kw_only=True)
class Transpose(Movement):
    """Axis `i` of the output is axis `permutation[i]` of the input."""

    name = "transpose"

    permutation: tuple[int, ...]

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        shape = inputs[0].shape
        valid = sorted(self.permutation) == list(range(len(shape)))
        require(valid, f"{list(self.permutation)} is no permutation of {len(shape)} axes")
        return tuple(shape[axis] for axis in self.permutation)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return inputs[0].transpose(self.permutation)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [tuple(box[self.permutation.index(axis)] for axis in range(len(box)))]


def _overlap(span: range, start: int, size: int) -> range:
    """The indices of a block of `size`, placed at `start`, that fall in `span`."""
    first = min(max(span.start - start, 0), size)
    return range(first, max(min(span.stop - start, size), first))


@dataclass(frozen=True, kw_only=True)
class Pad(Movement):
    """Adds `value` before and after each axis."""

    name = "pad"

    before: tuple[int, ...]
    after: tuple[int, ...]
    value: float = 0.0

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        shape, dtype = inputs[0]
        valid = len(self.before) == len(self.after) == len(shape)
        require(valid, f"it needs padding for each of {len(shape)} axes")
        require(min(self.before + self.after, default=0) >= 0, "the padding is negative")
        if dtype in INTEGERS:
            low, high = INTEGERS[dtype]
            valid = low <= self.value <= high and self.value == int(self.value)
            require(valid, f"the value {self.value:g} is outside {dtype}")
        return tuple(map(sum, zip(self.before, shape, self.after, strict=True)))

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        result = np.full(output.shape, self.value, output.dtype)
        result[tuple(slice(b, b + n) for b, n in zip(self.before, x.shape, strict=True))] = x
        return result

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        inside = tuple(map(_overlap, box, self.before, inputs[0].shape))
        before = tuple(len(_overlap(span, 0, b)) for span, b in zip(box, self.before, strict=True))
        after = tuple(len(s) - len(i) - b for s, i, b in zip(box, inside, before, strict=True))
        return replace(self, before=before, after=after), [inside]


@dataclass(frozen=True, kw_only=True)
class Concat(Movement):
    """Joins its inputs along `axis`."""

    name = "concat"
    arity = None

    axis: int

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        require(inputs, "it needs an input")
        first, axis = inputs[0], self.axis
        require_axes([axis], len(first.shape))
        head, tail = first.shape[:axis], first.shape[axis + 1 :]
        for shape, dtype in inputs:
            fits = len(shape) > axis and (shape[:axis], shape[axis + 1 :]) == (head, tail)
            shapes = f"{dimensions(first.shape)} and {dimensions(shape)}"
            require(fits, f"the shapes {shapes} differ outside axis {axis}")
            require(dtype == first.dtype, f"it cannot join {first.dtype} and {dtype}")
        return *head, sum(spec.shape[axis] for spec in inputs), *tail

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return np.concatenate(inputs, self.axis)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        axis, start = self.axis, 0
        boxes: list[Box] = []
        for spec in inputs:
            span = _overlap(box[axis], start, spec.shape[axis])
            boxes.append((*box[:axis], span, *box[axis + 1 :]))
            start += spec.shape[axis]
        return self, boxes


@dataclass(frozen=True, kw_only=True)
class Slice(Movement):
    """Along each axis, as many elements as the output has, from `start` in steps of `step`."""

    name = "slice"

    start: tuple[int, ...]
    step: tuple[int, ...]

    def indices(self, box: Box) -> list[range]:
        return [
            range(start + span.start * step, start + span.stop * step, step)
            for start, step, span in zip(self.start, self.step, box, strict=True)
        ]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x = inputs[0]
        ranks = {len(self.start), len(self.step), len(output.shape), len(x.shape)}
        require(len(ranks) == 1, f"it needs a start, a step and a size for {len(x.shape)} axes")
        require(all(self.step), "a step is zero")
        require_spec("output", output, output.shape, x.dtype)
        for axis, (taken, size) in enumerate(zip(self.indices(output.whole), x.shape, strict=True)):
            inside = taken and 0 <= taken[0] < size and 0 <= taken[-1] < size
            require(inside, f"it reads outside axis {axis}, which has size {size}")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        taken = self.indices(output.whole)
        return inputs[0][tuple(slice(r[0], r.stop if r.stop >= 0 else None, r.step) for r in taken)]

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=output.size, picked=output.size)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        return super().measures(inputs, output) | {"stride": max(map(abs, self.step), default=1)}

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        taken = self.indices(box)
        spans = tuple(range(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in taken)
        start = tuple(r[0] - span.start for r, span in zip(taken, spans, strict=True))
        return replace(self, start=start), [spans]
