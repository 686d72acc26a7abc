"""Views: how an instruction sees a tensor in byte-addressed memory."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..kernels import Spec
from .strides import Blocked, Strides, offset, pitch, strides_fault

DType = Literal[
    "bool",
    "int8",
    "uint8",
    "int16",
    "int32",
    "int64",
    "float32",
    "float64",
    "float16",
    "uint16",
    "uint32",
    "uint64",
]
"""The types of elements, by NumPy's names."""
ITEM_BYTES: dict[str, int] = {name: np.dtype(name).itemsize for name in get_args(DType)}
"""The size of an element of each type."""


class Ring(NamedTuple):
    """Makes one axis wrap: index `i` lies in slot `(start + i) % slots` of a rolling buffer."""

    axis: int
    slots: int
    start: int = 0
    step: int = 0
    """Added to `start` by each iteration of an enclosing repeat."""


class View(NamedTuple):
    """A strided window on a memory.

    Axes are always in the canonical order (batch, height, width, channels). A target's layout is
    nothing but its strides, so every kernel serves every layout, and views may alias freely.
    """

    memory: str
    address: int
    """Where the first element lies. With a negative stride, others lie below it."""
    dtype: DType
    shape: tuple[int, ...]
    strides: Strides
    """In bytes. One axis may be blocked."""
    step: int = 0
    """Added to `address` by each iteration of an enclosing repeat."""
    ring: Ring | None = None

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def bytes(self) -> int:
        """The size of the elements, without the gaps between them."""
        return prod(self.shape) * ITEM_BYTES[self.dtype]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape, with all slots of a ring."""
        if self.ring is None:
            return self.shape
        return (*self.shape[: self.ring.axis], self.ring.slots, *self.shape[self.ring.axis + 1 :])

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest byte that the view can reach, and one past the highest."""
        shape = self.stored_shape if self.ring else self.shape
        low, high = _bounds(shape, self.strides, self.dtype)
        return self.address + low, self.address + high

    @property
    def start(self) -> int:
        return self.address + _bounds(self.stored_shape, self.strides, self.dtype)[0]

    @property
    def end(self) -> int:
        return self.address + _bounds(self.stored_shape, self.strides, self.dtype)[1]

    def moved(self, memory: str, address: int) -> "View":
        """The same view in another memory, or at another address."""
        return View(memory, address, *self[2:])  # Twice as fast as `_replace`.

    def at_iteration(self, iteration: int) -> "View":
        ring = self.ring
        if not self.step and not (ring and ring.step):
            return self
        if ring:
            ring = Ring(ring.axis, ring.slots, (ring.start + iteration * ring.step) % ring.slots)
        address = self.address + iteration * self.step
        return View(self.memory, address, self.dtype, self.shape, self.strides, 0, ring)

    def window(self, box: tuple[range, ...]) -> "View":
        """The part of the view that `box` selects, one range for each axis."""
        address, strides, ring = self.address, self.strides, self.ring
        for axis, (span, stride) in enumerate(zip(box, self.strides, strict=True)):
            if ring and ring.axis == axis:
                ring = ring._replace(start=(ring.start + span.start) % ring.slots)
            elif not isinstance(stride, Blocked):
                address += stride * span.start if span else 0
            elif span:
                address += offset(stride, span.start)
                cut = stride._replace(start=(stride.start + span.start) % stride.size)
                strides = *strides[:axis], cut, *strides[axis + 1 :]
        shape = tuple(map(len, box))
        return View(self.memory, address, self.dtype, shape, strides, self.step, ring)

    def fault(self) -> str | None:
        """What makes the view malformed, if anything does."""
        if fault := strides_fault(self.strides, len(self.shape)):
            return fault
        if min(self.shape, default=0) < 0:
            return "a view has a negative size"
        ring = self.ring
        if ring and not (0 <= ring.axis < len(self.shape) and 0 <= ring.start < ring.slots):
            return f"a ring starts at slot {ring.start} of {ring.slots} on axis {ring.axis}"
        if ring and self.shape[ring.axis] > ring.slots:
            return f"a view of {self.shape[ring.axis]} rows lies in a ring of {ring.slots}"
        return None


def specs(views: Iterable[View]) -> list[Spec]:
    """The shape and type of each view."""
    return [view.spec for view in views]


@lru_cache(maxsize=4096)
def _bounds(shape: tuple[int, ...], strides: Strides, dtype: str) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    lasts = [offset(stride, size - 1) for size, stride in zip(shape, strides, strict=True)]
    return sum(x for x in lasts if x < 0), sum(x for x in lasts if x > 0) + ITEM_BYTES[dtype]


def extent(shape: tuple[int, ...], strides: Strides, dtype: str) -> int:
    """The bytes from a tensor's first element to the end of the highest one."""
    return _bounds(shape, strides, dtype)[1]


def align(size: int, alignment: int) -> int:
    """Round up to a multiple of `alignment`."""
    return -(-size // alignment) * alignment


@lru_cache(maxsize=4096)
def packed_strides(
    shape: tuple[int, ...], dtype: str, order: tuple[int, ...] | None = None, row_alignment: int = 1
) -> tuple[int, ...]:
    """Strides for axes stored in `order`, outermost first, with each row aligned."""
    strides = [0] * len(shape)
    size = ITEM_BYTES[dtype]
    for depth, axis in enumerate(reversed(order or range(len(shape)))):
        strides[axis] = size
        size = align(size * shape[axis], row_alignment if depth == 0 else 1)
    return tuple(strides)


def blocked_strides(
    shape: tuple[int, ...], dtype: str, size: int, order: tuple[int, ...] | None = None
) -> Strides:
    """Strides with the last axis in blocks of `size` elements, which are stored innermost.

    `order` gives the axes, outermost first, and there the last axis stands for its blocks. By
    default they lie just outside the axis before, which for images and a size of 16 is NHCWB16.
    """
    last, item = len(shape) - 1, ITEM_BYTES[dtype]
    if last < 1:
        return packed_strides(shape, dtype)
    blocks, order = -(-shape[last] // size), order or (*range(last - 1), last, last - 1)
    *outer, step, _ = packed_strides((*shape[:last], blocks, size), dtype, (*order, last + 1))
    unbroken = blocks == 1 or step == size * item
    return *outer, item if unbroken else Blocked(size, item, step)


def unblocked(view: View) -> list[View]:
    """Views without a blocked axis that together hold the same bytes, each byte as often.

    A blocked axis gives up to three: a partial block at each end, and the whole blocks between.
    Each gains a last axis, which counts its blocks.
    """
    if Blocked not in map(type, view.strides):
        return [view]
    axis, blocked = next((n, x) for n, x in enumerate(view.strides) if isinstance(x, Blocked))
    ring, length = view.ring, view.shape[axis]
    spans = [(0, length)]
    if ring and ring.axis == axis:
        stop = ring.start + length
        spans, ring = [(ring.start, min(stop, ring.slots)), (0, stop - ring.slots)], None
    strides = *view.strides[:axis], blocked.stride, *view.strides[axis + 1 :], blocked.block_stride
    parts: list[View] = []
    for first, stop in spans:
        while first < stop:
            count = min(blocked.size - (blocked.start + first) % blocked.size, stop - first)
            blocks = (stop - first) // count if count == blocked.size else 1
            shape = *view.shape[:axis], count, *view.shape[axis + 1 :], blocks
            address = view.address + offset(blocked, first)
            parts.append(view._replace(address=address, shape=shape, strides=strides, ring=ring))
            first += count * blocks
    return parts


def contiguous_run(view: View) -> tuple[int, list[int]]:
    """The bytes in each of the view's contiguous runs, and the axes that lie outside a run.

    A reversed or blocked axis lies outside. The parts that `unblocked` gives have longer runs.
    """
    run, pitches = ITEM_BYTES[view.dtype], list(map(pitch, view.strides))
    outer: list[int] = []
    for axis in sorted(range(len(view.shape)), key=pitches.__getitem__):
        wraps = view.ring is not None and view.ring.axis == axis
        if view.strides[axis] == run and not wraps:
            run *= view.shape[axis]
        elif view.shape[axis] != 1 or wraps:
            outer.append(axis)
    return run, outer


def run_lengths(view: View) -> list[tuple[int, int]]:
    """The bytes in each of the view's contiguous runs, and how many runs have that length."""
    parts = [(contiguous_run(part)[0], part.bytes) for part in unblocked(view)]
    return [(run, size // run) for run, size in parts if size]
