"""Convolutions, with their groups, long strides and transposes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....kernels import Array, Spec, convolution, products
from ..chip import MOST_STRIDE, ceil_div
from ..operations import Depthwise
from .filters import Filter, shuffle
from .movement import pad, require_few
from .sliding import Axes, Axis, axes_of, replaced
from .values import (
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
            x = shuffle(x, np.arange(groups).repeat(outputs // groups))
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
