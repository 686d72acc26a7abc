"""Reductions over whole axes. The reduced axes stay, with size 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from .base import Array, Box, Kernel, Shape, Spec, Tile, ones, require_axes, require_spec
from .rounding import (
    NO_CLAMP,
    Multiplier,
    multiplier,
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

    def granule(self, inputs: Sequence[Spec], output: Spec) -> Shape:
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

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_codes("input", inputs[0], self.input_zero)
        require_codes("output", output, self.output_zero)
        require_multipliers(self.multiplier)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        total = x.sum(self.axes, np.int64, keepdims=True)
        total -= self.input_zero * prod(x.shape[axis] for axis in self.axes)
        return saturate(rescale(total, *self.multiplier) + self.output_zero, NO_CLAMP, output.dtype)


def mean_multiplier(scale: float, count: int) -> Multiplier:
    """`scale / count`, truncated as TFLite truncates it."""
    fraction, exponent = multiplier(scale)
    shift = min(count.bit_length() - 1, 32, 31 + exponent)
    return (fraction << shift) // count, exponent - shift
