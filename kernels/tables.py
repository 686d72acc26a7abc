"""TFLite's quantised functions of one value, each as a table over every input code."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from .base import Array, Spec, require
from .elementwise import all_codes
from .fixed_point import in_float32, interpolate, inverse_root, knots, multiply, shift_left
from .functions import Unary, sigmoid
from .rounding import (
    CODES,
    INTEGERS,
    NO_CLAMP,
    divide_by_power_of_two,
    float32_ratio,
    multiplier,
    rescale,
    round_away,
    saturate,
)


class Coding(NamedTuple):
    dtype: str
    scale: float
    zero_point: int


def _real(function: str, y: Coding, x: Array) -> Array:
    """Compute in float32, in TFLite's order of steps, as the last bit can change a code."""
    if function == "sigmoid":
        return 1 / (1 + in_float32(np.exp, -x))
    if function == "gelu":
        return x / 2 * in_float32(np.vectorize(math.erfc), x * -math.sqrt(0.5))
    if function == "gelu_tanh":
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return x / 2 * (1 + in_float32(np.tanh, inner))
    kernel = Unary(function=function, alpha=1.0)
    result = in_float32(lambda wide: kernel.run([wide], Spec(x.shape, "float64")), x)
    if function == "log":
        least = np.float32(y.scale) * np.float32(INTEGERS[y.dtype][0] - y.zero_point)
        return np.where(x > 0, result, least)
    return result


def _sampled(function: str, steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    if x.dtype == "int16":
        table = knots(partial(_real, function, y), x.scale, x.zero_point, y.scale, np.float32)
        return interpolate(table, steps + x.zero_point)
    reals = _real(function, y, steps.astype(np.float32) * np.float32(x.scale))
    scaled = np.nan_to_num(reals * (1 / np.float32(y.scale)))
    return round_away(scaled.clip(-(2**20), 2**20))


_SIGMOID_NUDGES = (
    "0110101011111111111111111111221112121111111211111111111111111111"
    "1011101011111111111110111100011001111101000110111011101100010011"
    "0101001100011010111110111100110010000001010001000110101001110000"
    "0111001101101010101001011011001100110001100001110000011111000001"
)
"""By how much each knot of LiteRT's 16-bit sigmoid lies above the floor of the true value. No
formula gives them: they are measured from its results."""


def sigmoid_knots() -> Array:
    """The upper half of the sigmoid with 16 fraction bits, at 256 points 1/24 apart."""
    floors = (65536 * sigmoid(np.arange(256) / 24)).astype(np.int64)
    return floors + list(map(int, _SIGMOID_NUDGES))


def interpolate_sigmoid(function: str, argument: Array) -> Array:
    """The 16-bit `sigmoid` or `tanh`, of an argument in which 1 is 3 * 4096."""
    bits, table = 9 if function == "sigmoid" else 8, sigmoid_knots()
    index, share = np.divmod(np.abs(argument), 1 << bits)
    low, high = table.take(index, mode="clip"), table.take(index + 1, mode="clip")
    upper = (low << bits) + share * (high - low)
    if function == "tanh":
        return np.sign(argument) * ((upper - (1 << 23) + (1 << 7)) >> 8)
    upper = (np.where(index < 255, upper, 32767 << 10) + (1 << 9)) >> 10
    return np.where(argument < 0, 32768 - upper, upper)


def _sigmoidal(function: str, steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    if x.dtype != "int16":
        return _sampled(function, steps, alpha, x, y)
    unit = abs(y.scale * 32768 - 1) < 1e-3 and x.zero_point == y.zero_point == 0
    require(unit, "with 16 bits, the result's scale must be 1/32768 and both zero points 0")
    factor, shift = x.scale * 3 * 4096, 0
    require(factor < 1 << 15, f"the input's scale, {x.scale:g}, is too large")
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = 2 * factor, shift + 1
    return interpolate_sigmoid(function, (steps * int(factor) + (1 << shift >> 1)) >> shift)


def _leaky_relu(steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    above = rescale(steps, *multiplier(x.scale / y.scale))
    below = rescale(steps, *multiplier(x.scale * alpha / y.scale))
    return np.where(steps >= 0, above, below)


def _abs(steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    return rescale(np.abs(steps), *multiplier(x.scale / y.scale))


def _rsqrt(steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    """LiteRT stops at a negative input. Here that gives the greatest code, as zero does."""
    fractions, exponents = np.array([inverse_root(int(step)) for step in steps]).T
    roots = rescale(np.ones_like(steps), fractions, exponents + 20)
    fraction, exponent = multiplier(1 / float(np.sqrt(np.float32(x.scale)) * np.float32(y.scale)))
    return np.where(steps > 0, rescale(roots, fraction, exponent - 20), 1 << 20)


def _hard_swish(steps: Array, alpha: float, x: Coding, y: Coding) -> Array:
    def narrow(divisor: float) -> tuple[int, int]:
        fraction, exponent = multiplier(float32_ratio(x.scale / 128, divisor))
        return min((fraction + (1 << 15)) >> 16, (1 << 15) - 1), exponent

    fine = steps << 7
    fraction, exponent = narrow(3 / 32768)
    gate = multiply(shift_left(fine, max(exponent - 1, 0), 15), fraction, 15)
    gate = shift_left(gate, 1, 15) if exponent > 0 else divide_by_power_of_two(gate, -exponent)
    fraction, exponent = narrow(y.scale)
    require(exponent <= 0, f"the result's scale, {y.scale:g}, is too small for hard_swish")
    product = ((gate + (1 << 15)) >> 1) * multiply(fine, fraction, 15)
    return divide_by_power_of_two(np.sign(product) * (np.abs(product) >> 15), -exponent)


Rule = Callable[[Array, float, Coding, Coding], Array]
"""From the input's codes less its zero point to the result's, given `alpha`."""

_BYTES = ("int8", "uint8")
_SIGNED = ("int8", "int16")
_RULES: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "abs": (_abs, _SIGNED),
    "elu": (partial(_sampled, "elu"), ("int8",)),
    "exp": (partial(_sampled, "exp"), _SIGNED),
    "gelu": (partial(_sampled, "gelu"), _BYTES),
    "gelu_tanh": (partial(_sampled, "gelu_tanh"), _BYTES),
    "hard_swish": (_hard_swish, _BYTES),
    "leaky_relu": (_leaky_relu, CODES),
    "log": (partial(_sampled, "log"), _SIGNED),
    "rsqrt": (_rsqrt, ("int8",)),
    "sigmoid": (partial(_sigmoidal, "sigmoid"), CODES),
    "tanh": (partial(_sigmoidal, "tanh"), CODES),
}


def has_table(function: str, dtype: str) -> bool:
    return function in _RULES and dtype in _RULES[function][1]


@lru_cache(maxsize=256)
def function_table(function: str, alpha: float, x: Coding, y: Coding) -> Array:
    known = has_table(function, x.dtype) and (function != "elu" or alpha == 1)
    require(known, f'{function} has no fixed-point form; give it arithmetic = "real"')
    require(x.dtype == y.dtype, f"it cannot mix {x.dtype} and {y.dtype}")
    steps = all_codes(x.dtype).astype(np.int64) - x.zero_point
    with np.errstate(all="ignore"):
        codes = _RULES[function][0](steps, alpha, x, y) + y.zero_point
    table = saturate(codes, NO_CLAMP, y.dtype).astype(y.dtype)
    table.flags.writeable = False
    return table
