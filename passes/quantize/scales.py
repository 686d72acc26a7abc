"""Quantisation mathematics: scales, zero points, and the codes of weights."""

from typing import NamedTuple

import numpy as np

from ...kernels import Array

LEAST_SCALE = 1e-9
"""The scale of a tensor that was always zero."""
_BIAS_CODES = 2.0**30
_LEAST_DENOMINATOR = 201
_FINEST_MULTIPLIER = 2.0**-20


class Coding(NamedTuple):
    """The scale and zero point of an int8 tensor."""

    scale: float
    zero_point: int

    @staticmethod
    def covering(low: float, high: float, symmetric: bool = False) -> "Coding":
        """The finest quantisation that covers the range and represents zero exactly."""
        low, high = min(low, 0.0), max(high, 0.0)
        if symmetric:
            return Coding(float(np.float32(max(max(-low, high) / 127, LEAST_SCALE))), 0)
        scale = float(np.float32(max((high - low) / 255, LEAST_SCALE)))
        return Coding(scale, int(np.clip(round(-low / scale), 0, 255)) - 128)

    @property
    def span(self) -> tuple[float, float]:
        return (-128 - self.zero_point) * self.scale, (127 - self.zero_point) * self.scale

    def codes(self, reals: Array) -> Array:
        steps = np.rint(reals / np.float32(self.scale))
        return np.clip(steps + self.zero_point, -128, 127).astype(np.int8)

    def rounded(self, reals: Array) -> Array:
        return (self.codes(reals).astype(np.float32) - self.zero_point) * np.float32(self.scale)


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
    x: float,
    y: float,
    per_channel: bool,
    means: Array | None,
    greatest: int = 127,
) -> Weights:
    """`x` and `y` are the scales around the layer, and `means` what each weight meets on average.

    A channel with little or no weight gets a scale at which its bias still fits 32 bits.
    """
    least = np.maximum(np.abs(bias) / (x * _BIAS_CODES), y / x * _FINEST_MULTIPLIER)
    scales = np.maximum(
        weight_scales(filters, per_channel, greatest), least if per_channel else least.max()
    )
    scales = (_clear_of_ties(scales * x / y) * y / x).astype(np.float32).astype(np.float64)
    codes = np.clip(np.rint(filters.T / scales), -greatest, greatest).T
    if means is not None:
        errors = (codes.T * scales).T - filters
        bias = bias - (errors * means).reshape(len(filters), -1).sum(1)
    steps = np.clip(np.rint(bias / (x * scales)), -(2**31) + 1, 2**31 - 1)
    return Weights(codes.astype(np.int8), scales, steps.astype(np.int32))
