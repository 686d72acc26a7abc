"""Quantisation mathematics: scales, zero points, and the codes of weights."""

from typing import Literal, NamedTuple

import numpy as np

from ...kernels import Array
from ...kernels.rounding import INTEGERS

LEAST_SCALE = 1e-9
"""The scale of a tensor that was always zero."""
_BIAS_CODES = 2.0**30
_LEAST_DENOMINATOR = 201
_FINEST_MULTIPLIERS = {"int8": 2.0**-20, "int16": 2.0**-28}
"""By the type of the layer's input."""

CodeType = Literal["int8", "int16"]


class Coding(NamedTuple):
    """The scale and zero point of an activation."""

    scale: float
    zero_point: int
    dtype: CodeType = "int8"

    @staticmethod
    def covering(
        low: float, high: float, symmetric: bool = False, dtype: CodeType = "int8"
    ) -> "Coding":
        """The finest quantisation that covers the range and represents zero exactly."""
        low, high = min(low, 0.0), max(high, 0.0)
        if symmetric or dtype == "int16":
            scale = max(max(-low, high) / INTEGERS[dtype][1], LEAST_SCALE)
            return Coding(float(np.float32(scale)), 0, dtype)
        scale = float(np.float32(max((high - low) / 255, LEAST_SCALE)))
        return Coding(scale, int(np.clip(round(-low / scale), 0, 255)) - 128)

    @property
    def span(self) -> tuple[float, float]:
        low, high = INTEGERS[self.dtype]
        return (low - self.zero_point) * self.scale, (high - self.zero_point) * self.scale

    def codes(self, reals: Array) -> Array:
        steps = np.rint(reals / np.float32(self.scale))
        return np.clip(steps + self.zero_point, *INTEGERS[self.dtype]).astype(self.dtype)

    def rounded(self, reals: Array) -> Array:
        return (self.codes(reals).astype(np.float32) - self.zero_point) * np.float32(self.scale)


class RoundedFilters(NamedTuple):
    """Codes that were chosen ahead for a layer's filter, with the output channels first."""

    codes: Array
    scales: Array


class Weights(NamedTuple):
    """A layer's quantised weights, with the output channels first."""

    codes: Array
    scales: Array
    bias: Array

    def reals(self, input_scale: float) -> tuple[Array, Array]:
        filters, bias = (self.codes.T * self.scales).T, self.bias * self.scales * input_scale
        return filters.astype(np.float32), bias.astype(np.float32)


def weight_scales(filters: Array, per_channel: bool, greatest: int) -> Array:
    peaks = np.abs(filters).reshape(len(filters), -1).max(1).astype(np.float64)
    return (peaks if per_channel else peaks.max(keepdims=True)) / greatest


def _clear_of_ties(multipliers: Array) -> Array:
    """Each, raised by under 1% to a fraction `p / q` with `q` odd.

    No sum then comes within `1 / 2q` of a rounding boundary. So runtimes that scale in float, in
    integers or in another order give the same codes, where one stray step would spread.
    """
    p = np.ceil(multipliers * _LEAST_DENOMINATOR)
    return p / (np.floor((p / multipliers - 1) / 2) * 2 + 1)


def quantize_weights(
    filters: Array,
    bias: Array,
    x: Coding,
    y: float,
    per_channel: bool,
    means: Array | None,
    greatest: int = 127,
    rounded: RoundedFilters | None = None,
) -> Weights:
    """`x` and `y` are the scales around the layer, and `means` what each weight meets on average.

    Without `rounded`, each weight takes the nearest code. A channel with little or no weight gets a
    scale at which its bias still fits 32 bits.
    """
    least = np.maximum(np.abs(bias) / _BIAS_CODES, y * _FINEST_MULTIPLIERS[x.dtype]) / x.scale
    least = least if per_channel else least.max()
    if rounded:
        scales, wanted = np.maximum(rounded.scales, least), rounded.codes.T * rounded.scales
    else:
        scales, wanted = np.maximum(weight_scales(filters, per_channel, greatest), least), filters.T
        scales = _clear_of_ties(scales * x.scale / y) * y / x.scale
    scales = scales.astype(np.float32).astype(np.float64)
    codes = np.clip(np.rint(wanted / scales), -greatest, greatest).T
    if means is not None:
        errors = (codes.T * scales).T - filters
        bias = bias - (errors * means).reshape(len(filters), -1).sum(1)
    steps = np.clip(np.rint(bias / (x.scale * scales)), -(2**31) + 1, 2**31 - 1)
    return Weights(codes.astype(np.int8), scales, steps.astype(np.int32))
