"""A tensor as Axon's applications see it, in planes of rows, and how a view in memory matches."""

from math import prod
from typing import NamedTuple, Self

import numpy as np

from ...isa.strides import pitch
from ...isa.views import ITEM_BYTES, View, align
from ...kernels import Array, Shape


class Rows(NamedTuple):
    """Runs of `length` bytes, which start `stride` bytes apart."""

    rows: int
    length: int
    stride: int


class Planes(NamedTuple):
    sizes: tuple[int, int, int]
    """Height, width and channels, in the source model."""
    transposed: bool

    @classmethod
    def of(cls, shape: Shape, transposed: bool) -> Self:
        """Ranks 3 and 4 end in width and channels, as for the vendor's compiler. Other ranks have
        one channel. The leading axes make the height."""
        if len(shape) in (3, 4):
            return cls((prod(shape[:-2]), shape[-2], shape[-1]), transposed)
        return cls((prod(shape[:-1]), prod(shape[-1:]), 1), transposed and len(shape) > 2)

    @property
    def dimensions(self) -> tuple[int, int, int]:
        """Height, width and channels, for the application."""
        height, width, channels = self.sizes
        return (width, height, channels) if self.transposed else self.sizes

    def arrange(self, array: Array) -> Array:
        """With the axes channel, height and width."""
        return array.reshape(self.sizes).transpose((2, 1, 0) if self.transposed else (2, 0, 1))

    def packed_strides(self, item: int) -> Shape:
        """Of the axes batch, height, width and channel of the source model."""
        height, width, channels = self.sizes
        down, across = (item, height * item) if self.transposed else (width * item, item)
        return height * width * channels * item, down, across, height * width * item

    def stride_in(self, view: View) -> int | None:
        """The bytes from each row to the next, if one number describes the view."""
        item, width = ITEM_BYTES[view.dtype], self.dimensions[1]
        rows = _as_rows(self._offsets(view), width, item)
        return rows and (rows.stride if rows.rows > 1 else align(width * item, 4))

    def rows_in(self, view: View) -> Rows | None:
        """The view as the fewest evenly spaced runs that have the elements in packed order."""
        offsets, item = self._offsets(view), ITEM_BYTES[view.dtype]
        (gaps,) = np.nonzero(np.diff(offsets) != item)
        return _as_rows(offsets, int(gaps[0]) + 1 if len(gaps) else len(offsets), item)

    def _offsets(self, view: View) -> Array:
        offsets = np.zeros((), np.int64)
        for size, stride in zip(view.shape, view.strides, strict=True):
            offsets = np.add.outer(offsets, np.arange(size) * pitch(stride))
        return self.arrange(offsets).reshape(-1)


def _as_rows(offsets: Array, width: int, item: int) -> Rows | None:
    if not len(offsets) or len(offsets) % width:
        return None
    rows, length = len(offsets) // width, width * item
    stride = int(offsets[width]) if rows > 1 else length
    regular = np.add.outer(np.arange(rows) * stride, np.arange(width) * item).reshape(-1)
    is_regular = stride >= length and np.array_equal(offsets, regular)
    return Rows(rows, length, stride) if is_regular else None
