"""Convolutions and dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ....kernels import Array, Shape, Spec, convolution, products
from ....kernels.rounding import INTEGERS, Rounding, bounds, fixed_point
from ..chip import MOST_DILATION, MOST_STRIDE, TALLEST_FILTER, ceil_div
from ..operations import Conv, Depthwise, Weighted, scale_records
from .builder import as_image, clamp_of, operate
from .movement import pad, require_few
from .scales import single_rounding
from .sliding import SWAP_HEIGHT_AND_WIDTH, Axes, Axis, Slider, axes_of, replaced
from .values import (
    Refused,
    Value,
    array_of,
    concat,
    constant,
    interleave,
    reshape,
    split,
    take,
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
        return Slider(operation, fill, TALLEST_FILTER, MOST_DILATION).slide(x, axes)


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


def _by_pixel(x: Value, filters: Filter) -> Value:
    image = as_image(x, filters.weights.shape[3])
    return filters.apply(image, (Axis(outputs=image.shape[1]), Axis(outputs=image.shape[2])))


def select_dense(kernel: convolution.Weighted, inputs: Sequence[Value], output: Spec) -> Value:
    weights = array_of("filter", inputs[1])[:, None, None]
    y = _by_pixel(inputs[0], Filter.of(kernel, weights, inputs, output.dtype))
    return reshape(y, output.shape)


def select_conv(kernel: convolution.Conv, inputs: Sequence[Value], output: Spec) -> Value:
    filters = Filter.of(kernel, array_of("filter", inputs[1]), inputs, output.dtype)
    axes = axes_of(kernel.window(inputs[1].shape), output.shape)
    return _convolve(inputs[0], filters, axes, kernel.groups)


def select_depthwise(
    kernel: convolution.DepthwiseConv, inputs: Sequence[Value], output: Spec
) -> Value:
    weights = array_of("filter", inputs[1]).transpose(3, 1, 2, 0)
    axes = axes_of(kernel.window(inputs[1].shape), output.shape)
    filters = Filter.of(kernel, weights, inputs, output.dtype)
    return _convolve(inputs[0], filters, axes, inputs[0].shape[3])


def _convolve(x: Value, filters: Filter, axes: Axes, groups: int) -> Value:
    outputs, _, _, depth = filters.weights.shape
    if groups == 1:
        return _space_to_depth(x, filters, axes)
    if depth == 1:
        if outputs > groups:  # The chip has no depth multiplier, so the channels are repeated.
            picks = np.eye(groups, dtype=np.int8).repeat(outputs // groups, 0)
            records = scale_records(np.zeros(len(picks), np.int64), 1, 0)
            x = fully_connected(x, picks, records, x.dtype, counted_macs=False)
        return filters.apply(x, axes, Depthwise)
    require_few(groups, "its groups")
    size = outputs // groups
    parts = [
        _space_to_depth(part, filters.part(slice(n * size, (n + 1) * size)), axes)
        for n, part in enumerate(split(x, 3, groups))
    ]
    return concat(parts, 3)


def _space_to_depth(x: Value, filters: Filter, axes: Axes) -> Value:
    """A convolution. The pixels of a long stride first move into the depth, which leaves a stride
    of 1."""
    weights, factors = filters.weights, [1, 1]
    for n, axis in enumerate(axes):
        if axis.stride <= MOST_STRIDE or axis.outputs == 1 or axis.size == 1:
            continue
        factors[n], size = axis.stride, ceil_div(axis.reach, axis.stride)
        weights = _spread(weights, n + 1, axis.dilation, size * axis.stride)
        length, start = (axis.outputs - 1 + size) * axis.stride, max(-axis.before, 0)
        after = max(length - axis.before - x.shape[n + 1], 0)
        x = pad(x, n + 1, max(axis.before, 0), after, filters.fields["ifm_zero"])
        x = take(x, n + 1, range(start, start + length))
        axes = replaced(axes, n, size=size, stride=1, dilation=1, before=0)
    if factors == [1, 1]:
        return filters.apply(x, axes)

    def folded(value: Value) -> Value:
        count, height, width, depth = value.shape
        rows, columns = height // factors[0], width // factors[1]
        blocks = reshape(value, (count * rows, factors[0], columns, factors[1] * depth))
        shape = count, rows, columns, factors[0] * factors[1] * depth
        return reshape(transpose(blocks, (0, 2, 1, 3)), shape)

    return replace(filters, weights=folded(constant(weights)).array).apply(folded(x), axes)


def _spread(weights: Array, axis: int, dilation: int, length: int) -> Array:
    """With zeros between the taps, and after them up to `length`."""
    taps = np.moveaxis(weights, axis, 0)
    spread = np.zeros((length, *taps.shape[1:]), weights.dtype)
    spread[: len(taps) * dilation : dilation] = taps
    return np.moveaxis(spread, 0, axis)


def select_conv_transpose(
    kernel: products.ConvTranspose, inputs: Sequence[Value], output: Spec
) -> Value:
    """The outputs that lie a stride apart use the same taps, and so form a plain convolution. That
    multiplies by none of the zeros that the chip's upscaling would insert."""
    filters = Filter.of(kernel, array_of("filter", inputs[1]), inputs, output.dtype)
    weights, phases = filters.weights, list[list[tuple[Array, Axis]]]()
    for n, (size, stride, offset) in enumerate(
        zip(kernel.size, kernel.stride, kernel.offset, strict=True)
    ):
        reach = (weights.shape[n + 1] - 1) * kernel.dilation[n] + 1
        weights = _spread(weights, n + 1, kernel.dilation[n], max(reach, stride))
        phases.append([])
        for phase in range(min(stride, size)):
            last, first_tap = divmod(phase + offset, stride)
            taps = np.array(range(first_tap, max(reach, stride), stride)[::-1])
            axis = Axis(len(taps), before=len(taps) - 1 - last, outputs=ceil_div(size, stride))
            phases[n].append((taps, axis))
    require_few(len(phases[0]) * len(phases[1]) * output.shape[0], "its stride")
    samples: list[Value] = []
    for x in split(inputs[0], 0, output.shape[0]):
        grid = [
            [
                _convolve(
                    x,
                    replace(filters, weights=weights[:, rows][:, :, columns]),
                    (down, across),
                    kernel.groups,
                )
                for columns, across in phases[1]
            ]
            for rows, down in phases[0]
        ]
        samples.append(interleave(grid, kernel.size))
    return concat(samples, 0)
