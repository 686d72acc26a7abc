"""The sigmoid and tanh of LiteRT's LSTM, bit for bit, in 16-bit element-wise operations.

The chip's own sigmoid and tanh have unpublished values. These follow `kernels.fixed_point`, whose
rounding errors are too irregular for a table that fits the chip. Where they merge its steps, the
results are still equal for all 65,536 inputs.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from ....kernels import Array
from ....kernels.lstm import GATE_INTEGER_BITS
from ....kernels.rounding import multiplier
from .builder import elementwise, scale_of
from .functions16 import SEGMENT, sign
from .values import Value, concat, take

_ONE = 1 << 15
_QUARTER = 1 << 13
"""It is also 1 with two integer bits."""
_COARSEST_POINT = 12
"""The fewest fraction bits of the exponential's argument."""
_OFFSET = 1 << 14
"""Taken from that argument, so that int16 holds it up to 12, where the exponential is 0."""
_FACTORS = 5
_SEGMENTS_PER_FACTOR = 64


def tanh(x: Value, integer_bits: int) -> Value:
    """With 15 fraction bits."""
    return _tanh([(x, integer_bits)], sign(x))


def activate_gates(gates: Value, sigmoids: int) -> tuple[Value, Value]:
    """The sigmoid of the first columns, and the tanh of the others, in one sequence.

    `sigmoid(x)` is `(1 + tanh(x / 2)) / 2`, and TFLite rounds that down by the sign of `x`.
    """
    first, rest = range(sigmoids), range(sigmoids, gates.shape[1])
    halved = take(gates, 1, first), GATE_INTEGER_BITS - 1
    signs = sign(gates)
    y = _tanh([halved, (take(gates, 1, rest), GATE_INTEGER_BITS)], signs)
    terms = take(y, 1, first), take(signs, 1, first)
    sigmoid = elementwise("add", *terms, ifm2_zero=1, scale=(1, 1), ofm_zero=_ONE // 2)
    return sigmoid, take(y, 1, rest)


def multiply_away(a: Value, b: Value, shift: int = 15, **fields: Any) -> Value:
    """`a * b >> shift`. A multiplier just above 1 rounds ties away from zero, and moves no more."""
    return elementwise("mul", a, b, scale=((1 << 30) + 1, 30 + shift), rounding="natural", **fields)


def _multiply(a: Value, b: Value | int, shift: int = 15, **fields: Any) -> Value:
    """`a * b >> shift`, with ties up."""
    return elementwise("mul", a, b, scale=(1, shift), rounding="natural", **fields)


def _combine(a: Value, a_weight: float, b: Value, b_weight: float, **fields: Any) -> Value:
    """A weighted sum, with ties up. The chip shifts `a` left by 14, and scales `b`, the lighter."""
    return elementwise(
        "add" if b_weight > 0 else "sub",
        a,
        b,
        rescaled="b",
        a_scale=scale_of(multiplier(abs(b_weight) / a_weight * 2**14)),
        scale=scale_of(multiplier(a_weight / 2**14)),
        rounding="natural",
        **fields,
    )


def _tanh(parts: list[tuple[Value, int]], signs: Value) -> Value:
    """`2 / (1 + exp(-2|x|)) - 1` times `signs`, for blocks of columns and their integer bits."""
    point = max(_COARSEST_POINT, *(14 - bits for _, bits in parts))
    zero = -_OFFSET - (1 << point - 3) - 1
    magnitudes = [
        elementwise("abs", x, scale=(1 << bits + point - 14, 0), ofm_zero=zero) for x, bits in parts
    ]
    twice = _twice_reciprocal(_minus_exp(concat(magnitudes, 1), point))
    limits = 1 - _ONE, _ONE - 1
    return elementwise("mul", twice, signs, ifm_zero=_QUARTER, scale=(4, 0), clamp=limits)


def _minus_exp(argument: Value, point: int) -> Value:
    """`-exp(-a)`, for an `a` with `point` fraction bits.

    `argument` is `a` less `_OFFSET`, 1/8 and one step, so that rounding it counts the quarters
    below `a`. A polynomial covers the remainder, and each bit of the count selects a factor.
    """
    step, count = 1 << 15 - point, min(_FACTORS, 17 - point)
    quarters = _multiply(argument, 1, point - 2)
    x = _combine(quarters, _QUARTER, argument, -step, ofm_zero=-step)
    # Each factor is negative, so the first term has the sign that leaves the last one negative.
    centre = round(math.exp(-1 / 8) * _ONE) * (-1) ** (count + 1)
    result = _multiply(_exp_minus_one(x), centre, ofm_zero=centre)
    first = SEGMENT * (_OFFSET >> point - 2) - _ONE
    zeros = (first + SEGMENT * _SEGMENTS_PER_FACTOR * bit for bit in range(count))
    factors = [_multiply(quarters, SEGMENT, 0, table=_factors(), ofm_zero=n) for n in zeros]
    for factor in factors:
        result = multiply_away(result, factor)
    return result


def _exp_minus_one(x: Value) -> Value:
    """`x + (3 x^2 + x^3 + x^4 / 4) / 6`, for an `x` within 1/8 of 0.

    The last term is 0, 1 or 2 steps, and so is `(x^2 - 119) * 5 / 1024` when it is rounded.
    """
    square = _multiply(x, x)
    cube = _multiply(square, x)
    higher = _combine(square, 3 + 5 / 1024, cube, 1, ifm_zero=119, ofm_zero=3 * 119 + 1)
    return _combine(x, 1, higher, 1 / 6)


@cache
def _factors() -> Array:
    """A table of `-exp(-w)`, for each bit and each count of quarters, where `w` is that bit's part
    of the count. The last stands for all higher bits too. It is negative, as int16 has no 1."""
    quarters = np.arange(_SEGMENTS_PER_FACTOR)
    masks = [*(1 << bit for bit in range(_FACTORS - 1)), -1 << _FACTORS - 1]
    bases = np.rint(-_ONE * np.exp(-np.concatenate([quarters & mask for mask in masks]) / 4))
    table = np.zeros((512, 2), np.int16)
    table[: len(bases), 0] = bases
    return table


def _twice_reciprocal(minus_fraction: Value) -> Value:
    """`2 / (1 + fraction)` with two integer bits, by three Newton steps."""
    minus_half = _multiply(minus_fraction, 1, 1, ofm_zero=-_ONE // 2)
    slope, intercept = (round(n / 17 * _QUARTER) for n in (32, 48))
    estimate = _multiply(minus_half, slope, ofm_zero=intercept)
    for _ in range(3):
        residue = multiply_away(minus_half, estimate, ofm_zero=_QUARTER)
        estimate = _combine(_multiply(estimate, residue), 4, estimate, 1)
    return estimate
