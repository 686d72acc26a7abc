"""From wide accumulators back to quantised codes, exactly as the reference runtimes do it."""

import math
from typing import Literal

import numpy as np

from ..support.errors import NpucError
from .base import Array, Spec, require

Rounding = Literal["double", "away", "even", "short", "up"]
"""How an accumulator is scaled.

- `double`: by a 31-bit multiplier, ties up, then by a power of two, ties away from zero. Most
  TFLite operators.
- `away`: once, in float64, ties away from zero. TFLite's FULLY_CONNECTED.
- `even`: once, in float32, ties to even. ONNX.
- `short`: once, by the multiplier cut to 15 bits, ties up. TFLite's 64-bit accumulators.
- `up`: once, exactly, by ONNX's float32 scale, ties up. The nearest to `even` in integers.
"""

Multiplier = tuple[int, int]
"""`fraction * 2**(exponent - 31)`, with the fraction in [2**30, 2**31) or zero."""

Clamp = tuple[float, float]
"""The least and greatest result, as stored: codes if the tensor is quantised."""
NO_CLAMP: Clamp = (-math.inf, math.inf)

INTEGERS = {
    name: (int(np.iinfo(name).min), int(np.iinfo(name).max))
    for name in ("int8", "uint8", "int16", "int32", "int64", "uint16", "uint32", "uint64")
}
"""The range of each integer type."""
CODES = ("int8", "uint8", "int16")
"""The types of quantised activations."""


def fixed_point(reals: Array) -> Array:
    """Each real scale as a row of (fraction, exponent)."""
    mantissa, exponent = np.frexp(np.asarray(reals, np.float64).reshape(-1))
    fraction = np.floor(mantissa * 2.0**31 + 0.5).astype(np.int64)
    overflowed = fraction == 1 << 31
    fraction, exponent = fraction >> overflowed, exponent + overflowed
    fraction = np.where(exponent > 30, (1 << 31) - 1, fraction)
    table = np.stack([fraction, np.minimum(exponent, 30)], axis=1)
    table[exponent < -31] = 0
    return table.astype(np.int32)


def multiplier(real: float) -> Multiplier:
    """The `fixed_point` of one number."""
    fraction, exponent = fixed_point(np.array(real))[0]
    return int(fraction), int(exponent)


def float32_ratio(numerator: float, denominator: float) -> float:
    """A ratio of scales, where TFLite forms it in float32."""
    with np.errstate(all="ignore"):
        ratio = np.float32(numerator) / np.float32(denominator)
    return float(np.clip(ratio, -(2.0**31), 2.0**31))


def wrap32(values: Array) -> Array:
    """Whole numbers as TFLite's 32-bit registers hold them, but as int64."""
    return np.asarray(values, np.int64).astype(np.int32).astype(np.int64)


def require_32_bits(what: str, values: Array, most: int = INTEGERS["int32"][1]) -> None:
    """Refuse an overflow that C leaves undefined, where wrapping would not match LiteRT."""
    if values.size and not (-most - 1 <= values.min() and values.max() <= most):
        worst = max(values.min(), values.max(), key=abs)
        raise NpucError(f"{what}, {worst:,.0f}, overflows the 32 bits that TFLite has for it")


def rescale(values: Array, fraction: Array | int, exponent: Array | int) -> Array:
    """`values * fraction * 2**(exponent - 31)` by double rounding, as int64."""
    wide = wrap32(values.astype(np.int64) << np.maximum(exponent, 0))
    return divide_by_power_of_two((wide * fraction + (1 << 30)) >> 31, np.maximum(-exponent, 0))


def divide_by_power_of_two(values: Array, exponent: Array | int) -> Array:
    """Ties go away from zero."""
    half = (np.int64(1) << exponent) >> 1
    return (values + half - ((values < 0) & (half > 0))) >> exponent


def round_away(values: Array) -> Array:
    """To the nearest integer, ties away from zero. Adding a half first would itself round."""
    whole = np.trunc(values)
    return whole + np.trunc((values - whole) * 2)


def scale_table(x: float, weights: Array, y: float, rounding: Rounding) -> Array:
    """The operand that holds `x * weights / y` for each channel, as `rounding` computes it."""
    if rounding in ("even", "up"):
        with np.errstate(all="ignore"):
            return np.float32(x) * weights.astype(np.float32) / np.float32(y)
    reals = x * weights.astype(np.float64) / y
    return fixed_point(reals) if rounding in ("double", "short") else reals


def scale_table_spec(length: int, rounding: Rounding) -> Spec:
    if rounding in ("double", "short"):
        return Spec((length, 2), "int32")
    return Spec((length,), "float64" if rounding == "away" else "float32")


def bounds(clamp: Clamp, dtype: str) -> Clamp:
    """`clamp`, narrowed to what `dtype` can hold."""
    if dtype not in INTEGERS:
        return clamp
    low, high = INTEGERS[dtype]
    return int(min(max(clamp[0], low), high)), int(max(min(clamp[1], high), low))


def saturate(values: Array, clamp: Clamp, dtype: str) -> Array:
    limits = bounds(clamp, dtype)
    return values if limits == NO_CLAMP else np.clip(values, *limits)


def require_clamp(clamp: Clamp, dtype: str) -> None:
    require(clamp[0] <= clamp[1], f"the clamp [{clamp[0]:g}, {clamp[1]:g}] is empty")
    whole = dtype not in INTEGERS or all(math.isinf(x) or x == int(x) for x in clamp)
    require(whole, f"the clamp [{clamp[0]:g}, {clamp[1]:g}] lies between values of {dtype}")


def require_codes(role: str, spec: Spec, *zero_points: int) -> None:
    require(spec.dtype in CODES, f"the {role} must hold quantised codes, not {spec.dtype}")
    low, high = INTEGERS[spec.dtype]
    for zero in zero_points:
        require(low <= zero <= high, f"the {role}'s zero point {zero} is outside {spec.dtype}")


def require_multipliers(*multipliers: Multiplier) -> None:
    for fraction, exponent in multipliers:
        valid = 0 <= fraction < 1 << 31 and -62 <= exponent <= 31
        require(valid, f"the multiplier [{fraction}, {exponent}] is out of range")


_BLOCK = 1 << 15
"""Elements that are requantised at a time: few enough for the temporaries to stay in cache."""


def requantize(
    sums: Array, bias: Array, scales: Array, rounding: Rounding, zero: int, clamp: Clamp, dtype: str
) -> Array:
    """Codes from whole-number `sums` of shape (positions, channels).

    TFLite's accumulator is as wide as the bias, and wraps. ONNX's sums are exact.
    """
    low, high = bounds(clamp, dtype)
    if rounding == "double":
        return _requantize_double(sums, bias, scales, zero, (low, high), dtype)
    totals = sums.astype(np.int64) + bias
    if rounding == "away":
        scaled = round_away((wrap32(totals) if bias.dtype == np.int32 else totals) * scales)
        require_32_bits("a scaled sum", scaled + zero)
    elif rounding == "short":
        fraction, exponent = scales.astype(np.int64).T
        fraction = np.minimum((fraction + (1 << 15)) >> 16, (1 << 15) - 1)
        shift = np.maximum(15 - exponent, 1)
        scaled = wrap32(((totals * fraction + (1 << (shift - 1))) >> shift) + zero) - zero
    elif rounding == "up":
        fraction, exponent = fixed_point(scales).astype(np.int64).T
        shift = np.maximum(24 - exponent, 0)  # A float32 has 24 bits, so 40-bit sums still fit.
        scaled = (totals * (fraction >> 7) + (1 << shift >> 1)) >> shift
    else:
        scaled = np.rint(totals.astype(np.float32) * scales)
    return np.clip(scaled + zero, low, high)


def _requantize_double(
    sums: Array, bias: Array, scales: Array, zero: int, clamp: Clamp, dtype: str
) -> Array:
    """`rescale`, with both roundings merged into one shift. Simulations spend their time here."""
    positions, channels = sums.shape
    fraction, exponent = np.broadcast_to(scales, (channels, 2)).astype(np.int64).T
    # Sums come as float32 only while they are exact, which they are up to 2**24.
    reach = 1 << 24 if sums.dtype == np.float32 else np.abs(sums).max(initial=0)
    may_wrap = reach + np.abs(bias.astype(np.int64)).max() >= 1 << 31
    if may_wrap or exponent.max() >= 0 or exponent.min() < -31:
        scaled = rescale(sums.astype(np.int64) + bias, fraction, exponent)
        return np.clip(wrap32(scaled + zero), *clamp)

    # NumPy is slow along short rows, so several positions are laid side by side.
    fold = math.gcd(positions, 1 << max(0, (1024 // channels).bit_length() - 1))
    shift = 31 - exponent
    half = np.int64(1) << (shift - 1)
    offset = bias * fraction + (1 << 30) + half
    fraction, shift, half, offset = (np.tile(x, fold) for x in (fraction, shift, half, offset))
    rows = sums.reshape(-1, channels * fold)
    codes = np.empty(rows.shape, dtype)
    low, high = np.array(clamp, np.int32)
    block = max(1, _BLOCK // rows.shape[1])
    for start in range(0, len(rows), block):
        wide = rows[start : start + block].astype(np.int64)
        wide *= fraction
        wide += offset
        if low < zero:  # Otherwise the clamp hides which way negative ties went.
            wide -= (wide < half) * np.int64(1 << 31)
        wide >>= shift
        narrow = wide.astype(np.int32)
        narrow += zero
        codes[start : start + block] = narrow.clip(low, high, out=narrow)
    return codes.reshape(positions, channels)
