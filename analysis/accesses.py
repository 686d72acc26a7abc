"""Which instructions touch the same bytes, and which of those the waits so far have ordered."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..isa.views import View, contiguous_run
from ..kernels import Array

Clock = dict[str, int]
"""For each engine, how many of its steps are known to have ended."""


def runs(view: View) -> tuple[Array, int]:
    """The sorted addresses at which the view's unbroken runs start, and the length of each."""
    length, outer = contiguous_run(view)
    starts = np.array([view.address], np.int64)
    for axis in reversed(outer):
        indices = np.arange(view.shape[axis])
        if view.ring and view.ring.axis == axis:
            indices = (indices + view.ring.start) % view.ring.slots
        starts = (starts[:, None] + indices * view.strides[axis]).reshape(-1)
    return np.sort(starts, kind="stable"), length


def overlap(a: View, b: View) -> bool:
    """Whether the views share a byte. Tiles that interleave do not."""
    if a.memory != b.memory or a.address >= b.end or b.address >= a.end:
        return False
    if not a.bytes or not b.bytes:
        return False
    if a.address == b.address and a.ring is None and b.ring is None:
        return True
    (starts, length), (others, other_length) = runs(a), runs(b)
    first_after = np.searchsorted(others, starts - other_length, "right")
    return bool((first_after < np.searchsorted(others, starts + length, "left")).any())


class Access(NamedTuple):
    engine: str
    position: int
    writes: bool
    view: View
    end: int


class History:
    """The accesses of the steps so far, and what each step knew to have ended when it started."""

    def __init__(self) -> None:
        self._accesses: dict[str, dict[tuple[str, bool], list[Access]]] = {}
        self._clocks: dict[str, list[Clock]] = {}

    def issued(self) -> Counter[str]:
        return Counter({engine: len(clocks) for engine, clocks in self._clocks.items()})

    def clock(self, engine: str) -> Clock:
        """What the engine's next step knows before any wait of its own."""
        earlier = self._clocks.get(engine)
        return dict(earlier[-1]) if earlier else {}

    def learn(self, clock: Clock, engine: str, count: int) -> None:
        """Add to `clock` all that follows from `engine` having ended `count` steps."""
        for name, known in self._clocks[engine][count - 1].items():
            if known > clock.get(name, 0):
                clock[name] = known

    def unordered(
        self, clock: Mapping[str, int], inputs: Sequence[View], outputs: Sequence[View]
    ) -> Iterator[tuple[View, Access]]:
        """For each view and engine, the latest access that conflicts and may not have ended."""
        for views, writes in ((inputs, False), (outputs, True)):
            for view in views:
                start, end = view.address, view.end
                for (engine, wrote), accesses in self._accesses.get(view.memory, {}).items():
                    ended = clock.get(engine, 0)
                    for access in reversed(accesses) if writes or wrote else ():
                        if access.position < ended:
                            break
                        near = access.view.address < end and start < access.end
                        if near and overlap(view, access.view):
                            yield view, access
                            break

    def record(
        self, engine: str, clock: Clock, inputs: Sequence[View], outputs: Sequence[View]
    ) -> None:
        position = clock.get(engine, 0)
        self._clocks.setdefault(engine, []).append(clock | {engine: position + 1})
        for views, writes in ((inputs, False), (outputs, True)):
            for view in views:
                log = self._accesses.setdefault(view.memory, {}).setdefault((engine, writes), [])
                log.append(Access(engine, position, writes, view, view.end))
