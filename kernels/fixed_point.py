"""Transcendental functions in fixed point, bit for bit as TFLite's integer kernels compute them.

Values are held in int64. `bits` is the width that they stand for, less the sign: 31 or 15.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Array
from .rounding import Multiplier, divide_by_power_of_two, round_away


def _fixed(real: float, fraction_bits: int) -> int:
    return round(real * (1 << fraction_bits))


def multiply(a: Array, b: Array | int, bits: int = 31) -> Array:
    """The high half of the doubled product, ties up."""
    return (a * b + (1 << (bits - 1))) >> bits


def shift_left(values: Array, distance: int, bits: int = 31) -> Array:
    return np.clip(values << distance, -(1 << bits), (1 << bits) - 1)


def exp_of_negative(argument: Array, integer_bits: int, bits: int = 31) -> Array:
    """A quartic around -1/8 covers [-1/4, 0), and each higher bit multiplies in a constant."""
    point, one = bits - integer_bits, (1 << bits) - 1
    quarter = 1 << (point - 2)
    near = (argument & (quarter - 1)) - quarter
    x = shift_left(near, integer_bits, bits) + (1 << (bits - 3))
    square = multiply(x, x, bits)
    high = divide_by_power_of_two(multiply(square, square, bits), 2) + multiply(square, x, bits)
    series = x + divide_by_power_of_two(multiply(high, _fixed(1 / 3, bits), bits) + square, 1)
    centre = _fixed(math.exp(-1 / 8), bits)
    result = np.minimum(centre + multiply(series, centre, bits), one)
    for power in range(-2, min(integer_bits, 5)):
        scaled = multiply(result, _fixed(math.exp(-(2.0**power)), bits), bits)
        result = np.where((near - argument) & (1 << (point + power)), scaled, result)
    return np.where(argument == 0, one, result) * (argument >= -(32 << point))


def _twice_reciprocal(fraction: Array, bits: int) -> Array:
    """2 / (1 + fraction) with two integer bits, by three Newton steps."""
    half, point = (fraction + (1 << bits)) >> 1, bits - 2
    estimate = _fixed(48 / 17, point) + multiply(half, _fixed(-32 / 17, point), bits)
    for _ in range(3):
        residue = (1 << point) - multiply(half, estimate, bits)
        estimate = estimate + shift_left(multiply(estimate, residue, bits), 2, bits)
    return estimate


def reciprocal(fraction: Array, bits: int = 31) -> Array:
    """1 / (1 + fraction)."""
    return shift_left(_twice_reciprocal(fraction, bits), 1, bits)


def sigmoid16(x: Array, integer_bits: int) -> Array:
    upper = reciprocal(exp_of_negative(-np.abs(x), integer_bits, 15), 15)
    return np.where(x == 0, 1 << 14, np.where(x > 0, upper, (1 << 15) - 1 - upper))


def tanh16(x: Array, integer_bits: int) -> Array:
    power = exp_of_negative(-np.abs(x), integer_bits + 1, 15)
    return np.sign(x) * shift_left(_twice_reciprocal(power, 15) - (1 << 13), 2, 15)


def inverse_root(value: int) -> Multiplier:
    """1 / sqrt(value), by five Newton steps with three integer bits."""
    if value <= 1:
        return (1 << 31) - 1, 0
    pairs = (31 - value.bit_length()) // 2 - 1
    normal = value << 2 * pairs if pairs >= 0 else value >> -2 * pairs
    half, x = divide_by_power_of_two(np.array(normal >> 1), 1), np.array(1 << 28)
    for _ in range(5):
        cube = shift_left(multiply(multiply(x, x), x), 6)
        x = shift_left(multiply(x, 3 << 27) - multiply(half, cube), 3)
    fraction = int(multiply(x, _fixed(math.sqrt(0.5), 31)))
    return fraction << max(pairs - 11, 0), min(pairs - 11, 0)


def in_float32(function: Callable[[Array], Array], x: Array) -> Array:
    """The correctly rounded float32 result, which libm nearly always gives and NumPy does not."""
    return function(x.astype(np.float64)).astype(np.float32)


def knots(
    function: Callable[[Array], Array],
    x_scale: float,
    x_zero: int,
    y_scale: float,
    real: type[np.floating[Any]],
) -> Array:
    """513 int16 results over all int16 codes, each moved to halve the error midway to the next."""
    ends = np.array([-32768, 32767], real)
    low, high = x_scale * (ends - x_zero)
    inverse = 65536 / np.diff(y_scale * ends)[0]
    step = (high - low) / 512
    starts = low + np.arange(513, dtype=real) * step
    values = function(starts) * inverse
    samples = round_away(values[:-1])
    middles = round_away(function(starts[:-1] + step / 2) * inverse)
    errors = round_away((values[1:] + samples) / 2) - middles
    last = round_away(function(np.array([high])) * inverse)
    table = np.concatenate([samples - round_away(errors / 2), last])
    return np.nan_to_num(table, nan=32767).clip(*ends).astype(np.int64)


def interpolate(table: Array, codes: Array) -> Array:
    """Between the `knots` on either side of each int16 code."""
    index = 256 + (codes >> 7)
    return table[index] + (((table[index + 1] - table[index]) * (codes & 127) + 64) >> 7)
