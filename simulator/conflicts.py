"""Which views share bytes, and which steps may run at the same time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.exceptions import TooHardError
from numpy.lib.stride_tricks import as_strided

from ..isa.views import ITEM_BYTES, View
from ..kernels import Array
from .steps import Step

_ORIGIN = as_strided(np.zeros(1, np.uint8), (1 << 48,), (1,), writeable=False)
"""An address space on which NumPy can compare views. It must never be read."""
_SOLVER_WORK = 10_000


def addresses(view: View) -> Array:
    """Of each byte, with the view's shape and a last axis for the bytes of an element."""
    indices = list(np.indices((*view.shape, ITEM_BYTES[view.dtype]), np.int64, sparse=True))
    if ring := view.ring:
        indices[ring.axis] = (indices[ring.axis] + ring.start) % ring.slots
    offsets = (index * stride for index, stride in zip(indices, (*view.strides, 1), strict=True))
    return sum(offsets, np.array(view.address))


def _unwrapped(view: View) -> Iterator[Array]:
    """The view, or the parts of it before and after its ring wraps."""
    shape, strides = [*view.shape, ITEM_BYTES[view.dtype]], (*view.strides, 1)
    axis, slots, start, _ = view.ring or (-1, shape[-1], 0, 0)
    length = shape[axis]
    for first, shape[axis] in ((start, min(length, slots - start)), (0, start + length - slots)):
        if shape[axis] > 0:
            yield as_strided(_ORIGIN[view.address + first * strides[axis] :], shape, strides)


def overlap(a: View, b: View) -> bool:
    """Whether the views share a byte. Tiles that interleave do not."""
    if a.memory != b.memory or a.address >= b.end or b.address >= a.end:
        return False
    try:
        pairs = ((x, y) for x in _unwrapped(a) for y in _unwrapped(b))
        return any(np.shares_memory(x, y, _SOLVER_WORK) for x, y in pairs)  # pyright: ignore[reportArgumentType]
    except TooHardError:
        return bool(np.isin(addresses(a), addresses(b)).any())


def overlaps_itself(view: View) -> bool:
    reach = ITEM_BYTES[view.dtype]
    for stride, size in sorted(zip(view.strides, view.stored_shape, strict=True)):
        if size > 1 and stride < reach:
            crowded = view.bytes > view.end - view.address
            return crowded or len(np.unique(addresses(view))) < view.bytes
        reach += stride * (size - 1)
    return False


class Conflict(NamedTuple):
    view: View
    other: Step
    other_writes: bool


class Timeline:
    """The steps so far. Each has a vector clock: how many of each engine's ended before it did."""

    def __init__(self) -> None:
        self._clocks: dict[tuple[str, int], dict[str, int]] = {}
        self._touched: dict[str, dict[tuple[str, bool], list[tuple[int, int, View, Step]]]] = {}
        """By memory, then by engine and by whether it writes: each view, behind its bounds."""

    def add(self, step: Step) -> Conflict | None:
        """A conflict with an earlier step that no chain of waits puts before this one."""
        ended = dict(self._clocks.get((step.engine, step.position), {}))
        for wait in step.waits:
            ended |= {e: n for e, n in self._clocks[wait].items() if n > ended.get(e, 0)}
        sides = (False, step.instruction.inputs), (True, step.instruction.outputs)
        ended[step.engine] = step.position + 1
        self._clocks[step.engine, step.position + 1] = ended
        for writes, view in ((writes, view) for writes, views in sides for view in views):
            logs = self._touched.setdefault(view.memory, {})
            start, end = view.address, view.end
            for (engine, wrote), log in logs.items():
                for low, high, theirs, other in reversed(log) if wrote or writes else ():
                    if other.position < ended.get(engine, 0):
                        break
                    if low < end and start < high and overlap(view, theirs):
                        return Conflict(view, other, wrote)
            logs.setdefault((step.engine, writes), []).append((start, end, view, step))
        return None
