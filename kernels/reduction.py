"""Reductions over whole axes. The reduced axes stay, with size 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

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
from .real import Real
from .rounding import (
    NO_CLAMP,
    Clamp,
    Multiplier,
    multiplier,
    require_clamp,
    require_codes,
    require_multipliers,
    rescale,
    saturate,
)


@dataclass(frozen=True, kw_only=True)
class Reduction(Kernel):
    axes: tuple[int, ...]

    def output_shape(self, x: Spec) -> Shape:
        require_axes(self.axes, len(x.shape))
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, self.output_shape(inputs[0]))

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return ones(output.shape)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        whole = inputs[0].whole
        return self, [tuple(whole[i] if i in self.axes else span for i, span in enumerate(box))]


@dataclass(frozen=True, kw_only=True)
class Sum(Reduction):
    """A sum of codes, rescaled. With the count folded into the multiplier, it is a mean."""

    name = "sum"

    input_zero: int = 0
    multiplier: Multiplier
    output_zero: int = 0
    clamp: Clamp = NO_CLAMP
    round_once: bool = False
    """With ties up. TFLite rounds twice."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_codes("input", inputs[0], self.input_zero)
        require_codes("output", output, self.output_zero)
        require_multipliers(self.multiplier)
        require_clamp(self.clamp, output.dtype)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        total = x.sum(self.axes, np.int64, keepdims=True)
        total -= self.input_zero * prod(x.shape[axis] for axis in self.axes)
        fraction, exponent = self.multiplier
        if self.round_once:
            scaled = ((2 * total * fraction >> 31 - exponent) + 1) >> 1
        else:
            scaled = rescale(total, fraction, exponent)
        return saturate(scaled + self.output_zero, self.clamp, output.dtype)


Function = Literal["sum", "mean", "max", "min", "prod", "l2"]


@dataclass(frozen=True, kw_only=True)
class Reduce(Real, Reduction):
    """Of booleans, `max` is any and `min` is all. A mean of integers is cut towards zero."""

    name = "reduce"

    function: Function

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, self.output_shape(inputs[0]), inputs[0].dtype)
        fits = output.dtype != "bool" or self.function in ("max", "min")
        require(fits, f"{self.function} cannot take bool")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, function = inputs[0], self.function
        if function in ("max", "min"):
            return (np.max if function == "max" else np.min)(x, self.axes, keepdims=True)
        wide = x.astype(np.float64 if x.dtype.kind == "f" or function == "l2" else np.int64)
        if function == "l2":
            return np.sqrt((wide * wide).sum(self.axes, keepdims=True))
        if function == "mean" and x.dtype.kind != "f":  # A float would round sums above 2 ** 53.
            total = wide.sum(self.axes, keepdims=True)
            return np.sign(total) * (np.abs(total) // (x.size // total.size))
        return getattr(wide, function)(self.axes, keepdims=True)


@dataclass(frozen=True, kw_only=True)
class ArgExtreme(Reduction):
    """The index of the greatest or least value along one axis.

    The runtimes keep the first value until one beats it, so a NaN wins only where it comes first.
    """

    name = "arg_extreme"
    unit = "host"

    function: Literal["max", "min"]
    last: bool = False
    """Whether the last of equal values wins, rather than the first."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require(len(self.axes) == 1, "it takes one axis")
        require(output.dtype in ("int32", "int64"), f"an index cannot be {output.dtype}")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        (axis,), x = self.axes, inputs[0]
        best = (np.fmax if self.function == "max" else np.fmin).reduce(x, axis, keepdims=True)
        wins = x == best
        index = np.argmax(np.flip(wins, axis) if self.last else wins, axis, keepdims=True)
        index = x.shape[axis] - 1 - index if self.last else index
        return np.where(np.isnan(x.take([0], axis)), 0, index)


@dataclass(frozen=True, kw_only=True)
class TopK(Kernel):
    """The indices of the greatest or least values along the last axis. The first of equals wins."""

    name = "top_k"
    unit = "host"

    count: int
    largest: bool = True

    def output_shape(self, x: Spec) -> Shape:
        size = x.shape[-1] if x.shape else 0
        require(0 < self.count <= size, f"it cannot pick {self.count} of {size} values")
        return *x.shape[:-1], self.count

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, self.output_shape(inputs[0]), "int64")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        if not self.largest:
            return np.argsort(x, kind="stable")[..., : self.count]
        # Negating would overflow the least integer, so the row is sorted backwards.
        rising = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")
        return rising[..., ::-1][..., : self.count]

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        """Each element goes through a heap of `count`."""
        return Work(operations=inputs[0].size * self.count.bit_length())

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return *ones(output.shape[:-1]), self.count

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [(*box[:-1], inputs[0].whole[-1])]


def mean_multiplier(scale: float, count: int) -> Multiplier:
    """`scale / count`, truncated as TFLite truncates it."""
    fraction, exponent = multiplier(scale)
    shift = min(count.bit_length() - 1, 32, 31 + exponent)
    return (fraction << shift) // count, exponent - shift
