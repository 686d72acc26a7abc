"""Which instructions touch the same bytes, and which of those the waits so far have ordered."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..isa.machine import Machine
from ..isa.strides import offset
from ..isa.views import View, contiguous_run, unblocked
from ..kernels import Array

Clock = dict[str, int]
"""For each engine, how many of its steps are known to have ended."""


def runs(view: View) -> tuple[Array, int]:
    """The sorted addresses at which the view's contiguous runs start, and the length of each."""
    length, outer = contiguous_run(view)
    starts = np.array([view.address], np.int64)
    for axis in reversed(outer):
        indices = np.arange(view.shape[axis])
        if view.ring and view.ring.axis == axis:
            indices = (indices + view.ring.start) % view.ring.slots
        starts = (starts[:, None] + offset(view.strides[axis], indices)).reshape(-1)
    return np.sort(starts, kind="stable"), length


def overlap(a: View, b: View) -> bool:
    """Whether the views share a byte. Tiles that interleave do not."""
    if a.memory != b.memory or not a.bytes or not b.bytes:
        return False
    if a.address == b.address and a.ring is None and b.ring is None:
        return True
    return any(_runs_meet(x, y) for x in unblocked(a) for y in unblocked(b))


def _runs_meet(a: View, b: View) -> bool:
    (start, end), (low, high) = a.bounds, b.bounds
    if start >= high or low >= end:
        return False
    (starts, length), (others, other_length) = runs(a), runs(b)
    first_after = np.searchsorted(others, starts - other_length, "right")
    return bool((first_after < np.searchsorted(others, starts + length, "left")).any())


class Access(NamedTuple):
    engine: str
    position: int
    writes: bool
    view: View
    start: int
    end: int


class History:
    """The accesses of the steps so far, and what each step knew to have ended when it started."""

    def __init__(self, machine: Machine) -> None:
        self._orderings = {name: engine.ordering for name, engine in machine.engines.items()}
        self._accesses: dict[str, dict[tuple[str, bool], list[Access]]] = {}
        self._clocks: dict[str, list[Clock]] = {}
        """By engine, what each step knew when it started."""

    def clock(self, engine: str) -> Clock:
        """What the engine's next step knows before any wait of its own."""
        earlier = self._clocks.get(engine, [])
        clock = dict(earlier[-1]) if earlier else {}
        still_running = self._orderings[engine].in_flight - 1
        clock[engine] = max(clock.get(engine, 0), len(earlier) - still_running)
        return clock

    def learn(self, clock: Clock, engine: str, count: int) -> None:
        """Add to `clock` all that follows from `engine` having ended `count` steps."""
        for name, known in (*self._clocks[engine][count - 1].items(), (engine, count)):
            if known > clock.get(name, 0):
                clock[name] = known

    def unordered(
        self, own: str, clock: Clock, inputs: Sequence[View], outputs: Sequence[View]
    ) -> Iterator[tuple[View, Access]]:
        """For each view and engine, the latest access that conflicts and may not have ended.

        `own` is the engine that is about to access the views.
        """
        ordered_writes = self._orderings[own].ordered_writes
        for views, writes in ((inputs, False), (outputs, True)):
            for view in views:
                start, end = view.bounds
                for (engine, wrote), accesses in self._accesses.get(view.memory, {}).items():
                    if writes and ordered_writes and engine == own:
                        continue
                    ended = clock.get(engine, 0)
                    for access in reversed(accesses) if writes or wrote else ():
                        if access.position < ended:
                            break
                        near = access.start < end and start < access.end
                        if near and overlap(view, access.view):
                            yield view, access
                            break

    def record(
        self, engine: str, clock: Clock, inputs: Sequence[View], outputs: Sequence[View]
    ) -> None:
        clocks = self._clocks.setdefault(engine, [])
        position = len(clocks)
        clocks.append(dict(clock))
        for views, writes in ((inputs, False), (outputs, True)):
            for view in views:
                log = self._accesses.setdefault(view.memory, {}).setdefault((engine, writes), [])
                log.append(Access(engine, position, writes, view, *view.bounds))
