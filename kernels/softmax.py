"""Softmax along the last axis, in the fixed-point arithmetic of TFLite's reference kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .base import Array, Box, Kernel, Shape, Spec, Tile, Work, ones, require, require_spec
from .rounding import (
    INTEGERS,
    NO_CLAMP,
    Multiplier,
    divide_by_power_of_two,
    multiplier,
    require_multipliers,
    saturate,
)

_FRACTION_BITS = 26
"""Of the differences from the row's maximum."""
_SUM_INTEGER_BITS = 12
_ONE = (1 << 31) - 1


@dataclass(frozen=True, kw_only=True)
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

    def granule(self, inputs: Sequence[Spec], output: Spec) -> Shape:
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
        powers = _exponentials(self.multiplier)[x.max(-1, keepdims=True) - x]
        total = divide_by_power_of_two(powers, _SUM_INTEGER_BITS).sum(-1, keepdims=True)
        length = np.frexp(total)[1].astype(np.int64)  # Its bit length: total = 2**(length-1)*(1+f).
        fraction = ((total << 32) >> length) - (1 << 31)
        bits = 8 * np.dtype(output.dtype).itemsize
        shift = length - 32 + _SUM_INTEGER_BITS + 31 - bits
        shares = divide_by_power_of_two(_multiply(_reciprocal(fraction), powers), shift)
        return saturate(shares + INTEGERS[output.dtype][0], NO_CLAMP, output.dtype)


def softmax_multiplier(scale: float) -> Multiplier:
    """For an input whose scale, times the softmax's beta, is `scale`."""
    return multiplier(min(scale * (1 << _FRACTION_BITS), _ONE))


def _fixed(real: float, fraction_bits: int = 31) -> int:
    return round(real * (1 << fraction_bits))


def _multiply(a: Array, b: Array | int) -> Array:
    return (a * b + (1 << 30)) >> 31


def _shift_left(values: Array, bits: int) -> Array:
    return np.clip(values << bits, *INTEGERS["int32"])


@lru_cache(maxsize=64)
def _exponentials(scale: Multiplier) -> Array:
    """exp(-d * scale) with 31 fraction bits, for each distance d below a row's maximum."""
    fraction, exponent = scale
    distance = np.arange(256, dtype=np.int64)
    in_range = distance <= (31 << _FRACTION_BITS) >> exponent
    argument = _multiply((-distance * in_range) << exponent, fraction)

    # A quartic around -1/8 covers [-1/4, 0), and each higher bit multiplies in a constant.
    quarter = 1 << (_FRACTION_BITS - 2)
    near = (argument & (quarter - 1)) - quarter
    x = _shift_left(near, 31 - _FRACTION_BITS) + (1 << 28)
    square = _multiply(x, x)
    high_terms = divide_by_power_of_two(_multiply(square, square), 2) + _multiply(square, x)
    series = x + divide_by_power_of_two(_multiply(high_terms, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    result = centre + _multiply(series, centre)
    for power in range(-2, 5):
        has_bit = (near - argument) & (1 << (_FRACTION_BITS + power))
        result = np.where(has_bit, _multiply(result, _fixed(math.exp(-(2.0**power)))), result)
    return np.where(argument == 0, _ONE, result) * in_range


def _reciprocal(fraction: Array) -> Array:
    """1 / (1 + fraction), by three Newton steps with 29 fraction bits."""
    half = (fraction + _ONE + 1) >> 1
    estimate = _fixed(48 / 17, 29) + _multiply(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        residue = (1 << 29) - _multiply(half, estimate)
        estimate = estimate + _shift_left(_multiply(estimate, residue), 2)
    return _shift_left(estimate, 1)
