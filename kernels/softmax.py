"""Softmax along the last axis, in the fixed-point arithmetic of TFLite's reference kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from .base import Array, Box, Kernel, Shape, Spec, Tile, Work, ones, require, require_spec
from .fixed_point import exp_of_negative, in_float32, interpolate, knots, multiply, reciprocal
from .rounding import (
    INTEGERS,
    NO_CLAMP,
    Multiplier,
    divide_by_power_of_two,
    multiplier,
    require_32_bits,
    require_multipliers,
    rescale,
    saturate,
)

_FRACTION_BITS = 26
"""The fraction bits of the differences from the row's maximum."""
_SUM_INTEGER_BITS = 12
_ONE = (1 << 31) - 1
_EXP_SPAN = 10


class RowWise(Kernel):
    """A kernel that needs the whole of the last axis for any output in it."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require(output.shape, "it needs an axis")
        require_spec("output", output, inputs[0].shape)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=8 * output.size)  # Three sweeps, with an exponential and a division.

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        batch = output.shape[0] if len(output.shape) > 1 else 1
        return super().measures(inputs, output) | {"batch": batch}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return *ones(output.shape[:-1]), output.shape[-1]

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [box, *(spec.whole for spec in inputs[1:])]


@dataclass(frozen=True, kw_only=True)
class Softmax(RowWise):
    """From 8-bit codes to probabilities that span the whole range of the output's type."""

    name = "softmax"

    multiplier: Multiplier
    """From `softmax_multiplier`."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require(inputs[0].dtype in ("int8", "uint8"), f"it takes 8 bits, not {inputs[0].dtype}")
        require(output.dtype in ("int8", "uint8", "int16"), f"it cannot give {output.dtype}")
        require_multipliers(self.multiplier)
        require(self.multiplier[1] >= 0, "the input's scale is too small for a fixed-point softmax")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0].astype(np.int64)
        powers = exponentials(self.multiplier)[x.max(-1, keepdims=True) - x]
        total = divide_by_power_of_two(powers, _SUM_INTEGER_BITS).sum(-1, keepdims=True)
        require_32_bits("a row's sum of exponentials", total, INTEGERS["uint32"][1])
        length = np.frexp(total)[1].astype(np.int64)  # Its bit length: total = 2**(length-1)*(1+f).
        fraction = ((total << 32) >> length) - (1 << 31)
        bits = 8 * np.dtype(output.dtype).itemsize
        shift = length - 32 + _SUM_INTEGER_BITS + 31 - bits
        shares = divide_by_power_of_two(multiply(reciprocal(fraction), powers), shift)
        return saturate(shares + INTEGERS[output.dtype][0], NO_CLAMP, output.dtype)


def softmax_multiplier(scale: float) -> Multiplier:
    """For an input whose scale, times the softmax's beta, is `scale`."""
    return multiplier(min(scale * (1 << _FRACTION_BITS), _ONE))


@lru_cache(maxsize=64)
def exponentials(scale: Multiplier) -> Array:
    """exp(-d * scale) with 31 fraction bits, for each distance d below a row's maximum."""
    fraction, exponent = scale
    distance = np.arange(256, dtype=np.int64)
    in_range = distance <= (31 << _FRACTION_BITS) >> exponent
    argument = multiply((-distance * in_range) << exponent, fraction)
    return exp_of_negative(argument, 31 - _FRACTION_BITS) * in_range


@dataclass(frozen=True, kw_only=True)
class Softmax16(RowWise):
    """From int16 codes to probabilities with 15 fraction bits, through two interpolated tables."""

    name = "softmax16"

    multiplier: Multiplier
    """From `softmax16_multiplier`."""
    float32_tables: bool = False
    """Whether the tables are TFLite Micro's. Two of their knots differ from LiteRT's."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_spec("input", inputs[0], output.shape, "int16")
        require_spec("output", output, output.shape, "int16")
        require_multipliers(self.multiplier)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0].astype(np.int64)
        exp_knots, reciprocal_knots = softmax16_tables(self.float32_tables)
        below = rescale(x - x.max(-1, keepdims=True), *self.multiplier)
        powers = interpolate(exp_knots, saturate(below + 32767, NO_CLAMP, "int16"))
        total = powers.sum(-1, keepdims=True)
        length = np.frexp(total)[1].astype(np.int64)
        fraction = ((((total << 31) >> length) + (1 << 13)) >> 14) - (3 << 15)
        share = interpolate(reciprocal_knots, saturate(fraction, NO_CLAMP, "int16"))
        return np.clip((powers * share + (1 << (length - 2))) >> (length - 1), 0, 32767)


def softmax16_multiplier(scale: float) -> Multiplier:
    return multiplier(scale / (_EXP_SPAN / 65535))


@cache
def softmax16_tables(float32: bool = False) -> tuple[Array, Array]:
    """exp(x) from -10 to 0, and 1 / (1 + x) from 0 to 1."""
    real, exp = (np.float32, partial(in_float32, np.exp)) if float32 else (np.float64, np.exp)
    return (
        knots(exp, _EXP_SPAN / 65535, 32767, 2 / 65535, real),
        knots(lambda x: 1 / (1 + x), 1 / 65535, -32768, 2 / 65535, real),
    )
