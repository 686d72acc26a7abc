"""The geometry of a window that slides over height and width."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..support.limits import MAX_TENSOR_BYTES
from .base import Array, Shape, require

Pair = tuple[int, int]
"""Height, then width."""
Padding = tuple[int, int, int, int]
"""Top, bottom, left, right."""


class Window(NamedTuple):
    """The geometry of a filter or a pool."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def output_size(self, input_size: Shape) -> Pair:
        require(min(*self.size, *self.stride, *self.dilation) > 0, _NOT_POSITIVE)
        require(min(self.padding) >= 0, f"the padding {list(self.padding)} is negative")
        sizes: list[int] = []
        for axis, name in enumerate(("height", "width")):
            padded = input_size[axis] + sum(self.padding[2 * axis : 2 * axis + 2])
            reach = self.reach(axis)
            require(reach <= padded, f"the window spans {reach}, but the padded {name} is {padded}")
            sizes.append((padded - reach) // self.stride[axis] + 1)
        area = prod(n + sum(self.padding[2 * a : 2 * a + 2]) for a, n in enumerate(input_size))
        require(
            area <= MAX_TENSOR_BYTES, f"the padded image has {area:,} pixels, which is too many"
        )
        return sizes[0], sizes[1]

    def same_padding(self, input_size: Shape) -> Padding:
        """The padding that gives one output for each stride, any odd cell going to the end."""
        require(min(self.stride) > 0, _NOT_POSITIVE)
        rows, columns = (
            max(0, (n - 1) // s * s + self.reach(axis) - n)
            for axis, (n, s) in enumerate(zip(input_size, self.stride, strict=True))
        )
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2

    def footprint(
        self, rows: range, columns: range, input_size: Shape
    ) -> tuple[range, range, Padding]:
        """The input rows and columns that some outputs read, and the padding around those."""
        spans: list[range] = []
        padding: list[int] = []
        for axis, outputs in enumerate((rows, columns)):
            start = outputs.start * self.stride[axis] - self.padding[2 * axis]
            length = (len(outputs) - 1) * self.stride[axis] + self.reach(axis)
            inside = range(max(start, 0), min(start + length, input_size[axis]))
            before = min(max(-start, 0), length)
            spans.append(inside)
            padding += [before, length - before - len(inside)]
        return spans[0], spans[1], (padding[0], padding[1], padding[2], padding[3])

    def pad(self, x: Array, dtype: str, fill: float = 0, zero_point: int = 0) -> Array:
        """`x - zero_point` as a packed `dtype` array, with `fill` around it."""
        top, bottom, left, right = self.padding
        batch, height, width, channels = x.shape
        padded = np.empty((batch, top + height + bottom, left + width + right, channels), dtype)
        padded[:, :top] = padded[:, top + height :] = fill
        padded[:, :, :left] = padded[:, :, left + width :] = fill
        inside = padded[:, top : top + height, left : left + width]
        inside[...] = x
        if zero_point:
            inside -= zero_point
        return padded

    def patches(self, padded: Array, output_size: Shape) -> Array:
        """A view with the axes (batch, row, column, window row, window column, channel)."""
        batch, row, column, channel = padded.strides
        outer = (row * self.stride[0], column * self.stride[1])
        inner = (row * self.dilation[0], column * self.dilation[1])
        shape = (len(padded), *output_size, *self.size, padded.shape[3])
        return as_strided(padded, shape, (batch, *outer, *inner, channel), writeable=False)

    def measures(self) -> dict[str, int]:
        height, width = self.size
        return {
            "filter height": height,
            "1-D filter width" if height == 1 else "filter width": width,
            "stride": max(self.stride),
            "dilation": max(self.dilation),
        }


_NOT_POSITIVE = "the window's size, stride and dilation must be positive"
