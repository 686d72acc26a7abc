"""Views: how an instruction sees a tensor in byte-addressed memory."""

from functools import lru_cache
from math import prod
from typing import Literal, NamedTuple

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
ITEM_BYTES: dict[str, int] = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "float32": 4,
    "float64": 8,
    "float16": 2,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
}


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
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    step: int = 0
    """Added to `address` by each iteration of an enclosing repeat."""
    ring: Ring | None = None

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
    def end(self) -> int:
        """One past the last byte that the view can reach."""
        return self.address + extent(self.stored_shape, self.strides, self.dtype)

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
        address, ring = self.address, self.ring
        for axis, (span, stride) in enumerate(zip(box, self.strides, strict=True)):
            if ring and ring.axis == axis:
                ring = ring._replace(start=(ring.start + span.start) % ring.slots)
            elif span:
                address += span.start * stride
        shape = tuple(map(len, box))
        return View(self.memory, address, self.dtype, shape, self.strides, self.step, ring)

    def fault(self) -> str | None:
        """What makes the view malformed, if anything does."""
        if len(self.shape) != len(self.strides):
            return f"a view of rank {len(self.shape)} has {len(self.strides)} strides"
        if min((*self.shape, *self.strides), default=0) < 0:
            return "a view has a negative size or stride"
        ring = self.ring
        if ring and not (0 <= ring.axis < len(self.shape) and 0 <= ring.start < ring.slots):
            return f"a ring starts at slot {ring.start} of {ring.slots} on axis {ring.axis}"
        if ring and self.shape[ring.axis] > ring.slots:
            return f"a view of {self.shape[ring.axis]} rows lies in a ring of {ring.slots}"
        return None


@lru_cache(maxsize=4096)
def extent(shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> int:
    """The bytes from a tensor's first element to the end of its last."""
    if 0 in shape:
        return 0
    return ITEM_BYTES[dtype] + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))


def align(size: int, alignment: int) -> int:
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


def contiguous_run(view: View) -> tuple[int, list[int]]:
    """The bytes in each of the view's unbroken runs, and the axes that lie outside a run."""
    run = ITEM_BYTES[view.dtype]
    outer: list[int] = []
    for axis in sorted(range(len(view.shape)), key=view.strides.__getitem__):
        wraps = view.ring is not None and view.ring.axis == axis
        if view.strides[axis] == run and not wraps:
            run *= view.shape[axis]
        elif view.shape[axis] != 1 or wraps:
            outer.append(axis)
    return run, outer
