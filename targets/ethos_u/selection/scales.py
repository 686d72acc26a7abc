"""Scales with which the chip's rounding gives the same codes as another arithmetic."""

from typing import NamedTuple

import numpy as np

from ....kernels import Array
from ....kernels.real import Real
from ....kernels.rounding import requantize
from ..operations import Rounding, apply_scale
from .values import Refused

_CHECKED_AT_ONCE = 1 << 12
"""Boundaries between codes. It is few, so that a layer which cannot be exact fails early."""


def _inexact(arithmetic: str) -> Refused:
    """For a layer that the chip has, but rounds differently."""
    return Refused(f"no mode of the chip equals its {arithmetic}", "quantise it as TFLite does")


def require_codes_only(kernel: Real, picks: bool = False) -> None:
    """Refuse a kernel that computes on real numbers, unless it `picks` one of its inputs and all
    share one quantisation."""
    if kernel.scales and not (picks and len({*zip(kernel.scales, kernel.zeros, strict=True)}) == 1):
        raise _inexact("arithmetic in float32")


class Fit(NamedTuple):
    """Each member has an entry for each row of the values."""

    multiplier: Array
    shift: Array
    exact: Array


def fit_scale(
    values: Array, results: Array, low: Array | int, high: Array | int, rounding: Rounding
) -> Fit:
    """For each row, the scale that turns `values` into `results`, which are clamped.

    Each pair bounds the scale from both sides. The middle of what remains is then tried on all.
    """
    multiplier, shift = _middle(values, results, low, high, 0.0)
    if rounding == "double":
        nudge = np.sign(values) * np.where(shift > 31, 2.0 ** (30 - shift), 0)
        multiplier, shift = _middle(values, results, low, high, nudge)
    actual = apply_scale(values, multiplier, shift, rounding).clip(low, high)
    return Fit(multiplier[..., 0], shift[..., 0], (actual == results).all(-1))


def _middle(
    values: Array, results: Array, low: Array | int, high: Array | int, nudge: Array | float
) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        below = np.where(results > low, results - 0.5 - nudge, -np.inf) / values
        above = np.where(results < high, results + 0.5 - nudge, np.inf) / values
    least = np.minimum(below, above).max(-1, keepdims=True, where=values != 0, initial=0)
    most = np.maximum(below, above).min(-1, keepdims=True, where=values != 0, initial=2.0**20)
    scale = np.abs(least + most) / 2
    shift = (31 - np.frexp(scale)[1].astype(np.int64)).clip(0, 62)
    return np.minimum(np.rint(np.ldexp(scale, shift)), (1 << 31) - 1).astype(np.int64), shift


def single_rounding(scales: Array, reach: Array, low: int, high: int) -> tuple[Array, Array]:
    """The multipliers and shifts with which `natural` rounding equals one rounding of a float.

    `scales` are float64 for ties away from zero, and float32 for ties to even. No accumulator of a
    channel exceeds its `reach` in magnitude. Both functions never fall, so they are equal if they
    agree on both sides of every step, from the code `low` to `high`.
    """
    rounding = "even" if scales.dtype == np.float32 else "away"
    unique, which = np.unique(np.broadcast_to(scales, reach.shape), return_inverse=True)
    furthest = np.zeros(len(unique), np.int64)
    np.maximum.at(furthest, which, reach)
    codes, fits = np.arange(low + 1, max(high, low + 1) + 1), list[Fit]()
    step = max(1, _CHECKED_AT_ONCE // len(codes))
    for start in range(0, len(unique), step):
        scale, limit = unique[start : start + step], furthest[start : start + step]
        with np.errstate(all="ignore"):
            ties = np.floor((codes[:, None] - 0.5) / scale.astype(np.float64))
        sums = (ties + np.array([-1, 0, 1, 2])[:, None, None]).clip(-limit, limit).astype(np.int64)
        rows = sums.reshape(-1, len(scale))
        results = requantize(rows, np.zeros(1, np.int64), scale, rounding, 0, (low, high), "int32")
        first, *_, last = results.reshape(sums.shape)
        after = (first < codes[:, None]) | (np.abs(sums[0]) == limit)
        before = (last >= codes[:, None]) | (np.abs(sums[-1]) == limit)
        fits.append(fit_scale(rows.T, results.T.astype(np.int64), low, high, "natural"))
        if not (fits[-1].exact.all() and (low == high or (after & before).all())):
            raise _inexact(f"single rounding in {scales.dtype}")
    multipliers, shifts, _ = map(np.concatenate, zip(*fits, strict=True))
    return multipliers[which], shifts[which]
