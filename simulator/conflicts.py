"""Which views share bytes, and which steps may run at the same time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import TooHardError
from numpy.lib.stride_tricks import as_strided

from ..isa.machine import Machine
from ..isa.strides import nests, offset
from ..isa.views import ITEM_BYTES, View, unblocked
from ..kernels import Array
from .steps import Step

_ORIGIN = as_strided(np.zeros(1, np.uint8), (1 << 48,), (1,), writeable=False)
"""An address space on which NumPy can compare views. It must never be read."""
_SOLVER_WORK = 10_000


def addresses(view: View) -> Array:
    """The address of each byte, with the view's shape and a last axis for an element's bytes."""
    indices = list(np.indices((*view.shape, ITEM_BYTES[view.dtype]), np.int64, sparse=True))
    if ring := view.ring:
        indices[ring.axis] = (indices[ring.axis] + ring.start) % ring.slots
    return sum(map(offset, (*view.strides, 1), indices), np.array(view.address))


def _as_arrays(whole: View) -> Iterator[Array]:
    """Strided arrays that cover the view: its unblocked parts, before and after a ring wraps."""
    for view in unblocked(whole):
        shape, strides = [*view.shape, ITEM_BYTES[view.dtype]], list[Any]((*view.strides, 1))
        axis, slots, start, _ = view.ring or (-1, shape[-1], 0, 0)
        length = shape[axis]
        for first, size in ((start, min(length, slots - start)), (0, start + length - slots)):
            if size > 0:
                shape[axis] = size
                yield as_strided(_ORIGIN[view.address + first * strides[axis] :], shape, strides)


def overlap(a: View, b: View) -> bool:
    """Whether the views share a byte. Tiles that interleave do not."""
    if a.memory != b.memory:
        return False
    (start, end), (low, high) = a.bounds, b.bounds
    if start >= high or low >= end:
        return False
    try:
        pairs = ((x, y) for x in _as_arrays(a) for y in _as_arrays(b))
        return any(np.shares_memory(x, y, _SOLVER_WORK) for x, y in pairs)  # pyright: ignore[reportArgumentType]
    except TooHardError:
        return bool(np.isin(addresses(a), addresses(b)).any())


def overlaps_itself(view: View) -> bool:
    if nests(view.stored_shape, view.strides, ITEM_BYTES[view.dtype]):
        return False
    return view.bytes > view.end - view.start or len(np.unique(addresses(view))) < view.bytes


class Conflict(NamedTuple):
    view: View
    other: Step
    other_writes: bool


class HappensBefore:
    """The steps so far. Each has a vector clock: how many of each engine's ended before it did."""

    def __init__(self, machine: Machine) -> None:
        self._engines = machine.engines
        self._clocks: dict[tuple[str, int], dict[str, int]] = {}
        self._started: dict[str, dict[str, int]] = {}
        """For each engine, how many steps of each had ended when its latest step started."""
        self._touched: dict[str, dict[tuple[str, bool], list[tuple[int, int, View, Step]]]] = {}
        """By memory, then by engine and by whether it writes: each view, with its bounds."""

    def add(self, step: Step) -> Conflict | None:
        """A conflict with an earlier step that no chain of waits puts before this one."""
        own, ordering = step.engine, self._engines[step.engine].ordering
        ended = self._started.setdefault(own, {})
        ended[own] = max(ended.get(own, 0), step.position + 1 - ordering.in_flight)
        for wait in step.waits:
            ended |= {e: n for e, n in self._clocks[wait].items() if n > ended.get(e, 0)}
        self._clocks[own, step.position + 1] = ended | {own: step.position + 1}
        before_writes = ended | {own: step.position} if ordering.ordered_writes else ended
        sides = (False, step.instruction.inputs), (True, step.instruction.outputs)
        for writes, view in ((writes, view) for writes, views in sides for view in views):
            logs = self._touched.setdefault(view.memory, {})
            (start, end), safe = view.bounds, before_writes if writes else ended
            for (engine, wrote), log in logs.items():
                for low, high, theirs, other in reversed(log) if wrote or writes else ():
                    if other.position < safe.get(engine, 0):
                        break
                    if low < end and start < high and other is not step and overlap(view, theirs):
                        return Conflict(view, other, wrote)
            logs.setdefault((own, writes), []).append((start, end, view, step))
        return None
