"""Weights with their scale records, and the dense layers that apply them to each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ....kernels import Array, Shape, Spec, convolution, products
from ....kernels.rounding import INTEGERS, Rounding, bounds, fixed_point
from ..chip import MOST_DILATION, TALLEST_FILTER
from ..operations import Conv, Weighted, scale_records
from .builder import as_image, clamp_of, operate
from .scales import single_rounding
from .sliding import SWAP_HEIGHT_AND_WIDTH, Axes, Axis, WindowLegalizer
from .values import (
    Refused,
    Value,
    array_of,
    constant,
    reshape,
    transpose,
)

MOST_WEIGHT_SUM = 127 << 16
"""Of one output's magnitudes. It keeps the accumulator from overflowing."""
_BIAS_BITS = 40


@dataclass(frozen=True)
class Filter:
    """All of a weighted operation but its input and its geometry."""

    weights: Array
    """Outputs x height x width x inputs, without a zero point."""
    records: Array
    dtype: str
    """Of the output."""
    fields: dict[str, Any] = field(default_factory=dict[str, Any])

    @classmethod
    def of(
        cls, kernel: convolution.Weighted, weights: Array, inputs: Sequence[Value], dtype: str
    ) -> Self:
        """`weights` are the layer's own, with the outputs first."""
        zeros = np.array(kernel.weight_zero, np.int16).reshape(-1, 1, 1, 1)
        weights, bias = weights - zeros, array_of("bias", inputs[2]).astype(np.int64)
        sums = np.abs(weights).reshape(len(weights), -1).sum(1, np.int64)
        if sums.max() > MOST_WEIGHT_SUM:
            raise Refused(
                f"the magnitudes of an output's weights sum to {sums.max():,}, "
                f"above the limit of {MOST_WEIGHT_SUM:,}",
                "split the layer along its inputs",
            )
        if (largest := int(np.abs(bias).max())) >> _BIAS_BITS - 1:
            raise Refused(f"a bias of {largest:,} needs more than {_BIAS_BITS} bits")
        reach = sums * largest_step(inputs[0].dtype, kernel.input_zero) + np.abs(bias)
        scales = array_of("table of scales", inputs[3])
        multipliers, shifts, fields = output_stage(kernel, scales, reach, dtype)
        fields["ifm_zero"] = kernel.input_zero
        return cls(weights, scale_records(bias, multipliers, shifts), dtype, fields)

    def part(self, outputs: slice) -> Self:
        return replace(self, weights=self.weights[outputs], records=self.records[outputs])

    def apply(self, x: Value, axes: Axes, kind: type[Weighted] = Conv) -> Value:
        narrow = self.weights.min() >= -128 and self.weights.max() <= 127
        weights = constant(self.weights.astype(np.int8 if narrow else np.int16))
        fields = {"accumulator_bits": 40 if x.dtype == "int16" else 32} | self.fields

        def operation(x: Value, size: Shape, geometry: dict[str, Any], transposed: bool) -> Value:
            taps = transpose(weights, SWAP_HEIGHT_AND_WIDTH) if transposed else weights
            operands, shape = [x, taps, constant(self.records)], (1, *size, len(self.weights))
            return operate(kind, operands, shape, self.dtype, **fields, **geometry)

        fill = self.fields.get("ifm_zero", 0)
        return WindowLegalizer(operation, fill, TALLEST_FILTER, MOST_DILATION).apply(x, axes)


def largest_step(dtype: str, zero: int) -> int:
    """The greatest distance of a code from the zero point."""
    return max(abs(code - zero) for code in INTEGERS[dtype])


def output_stage(
    kernel: convolution.Weighted | products.MatMul, scales: Array, reach: Array, dtype: str
) -> tuple[Array, Array, dict[str, Any]]:
    """The multipliers, the shifts and the other fields that requantise as the kernel does.

    `reach` bounds the magnitude of each channel's accumulator.
    """
    rounding: Rounding = kernel.rounding
    fields = {
        "ofm_zero": kernel.output_zero,
        "clamp": clamp_of(kernel.clamp, dtype),
        "rounding": "double" if rounding == "double" else "natural",
    }
    if rounding in ("away", "even"):
        low, high = (int(code) - kernel.output_zero for code in bounds(kernel.clamp, dtype))
        return *single_rounding(scales, reach, low, high), fields
    fraction, exponent = (fixed_point(scales) if rounding == "up" else scales).astype(np.int64).T
    if rounding in ("double", "up"):
        return fraction, 31 - exponent, fields
    short = np.minimum((fraction + (1 << 15)) >> 16, (1 << 15) - 1)
    return short, np.maximum(15 - exponent, 1), fields


def fully_connected(x: Value, weights: Array, records: Array, dtype: str, **fields: Any) -> Value:
    """The last axis of `x` times `weights`, which are outputs x inputs and have no zero point."""
    y = _by_pixel(x, Filter(weights[:, None, None], records, dtype, fields))
    return reshape(y, (*x.shape[:-1], len(weights)))


def shuffle(x: Value, order: Array) -> Value:
    """Channel `n` of the result is channel `order[n]` of `x`."""
    picks = np.eye(x.shape[-1], dtype=np.int8)[order]
    records = scale_records(np.zeros(len(order), np.int64), 1, 0)
    return fully_connected(x, picks, records, x.dtype, counted_macs=False)


def _by_pixel(x: Value, filters: Filter) -> Value:
    image = as_image(x, filters.weights.shape[3])
    return filters.apply(image, (Axis(outputs=image.shape[1]), Axis(outputs=image.shape[2])))


def select_dense(kernel: convolution.Weighted, inputs: Sequence[Value], output: Spec) -> Value:
    weights = array_of("filter", inputs[1])[:, None, None]
    y = _by_pixel(inputs[0], Filter.of(kernel, weights, inputs, output.dtype))
    return reshape(y, output.shape)
