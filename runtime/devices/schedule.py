"""When requests run, in simulated picoseconds.

An inference is a chain of phases, each on the host, on a card's link or on a device. It keeps one
worker throughout. A link or a device serves the oldest request that is ready for it, so a request's
times are known as soon as it is accepted.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import heapreplace
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...simulator import Simulation
from ...simulator.attribution import ROLES, driver_cycles, leaders, role_of
from .names import Device

HOST, NPU = "host", "npu"
PS_PER_US = 1_000_000
_MAX_INTERVALS = 2048


class Phase(NamedTuple):
    place: str
    """`host`, `npu`, or `link:` and the engine that crosses to or from the card."""
    length: int


class Piece(NamedTuple):
    """A phase, or the part of one that runs before an older request interrupts it."""

    place: str
    start: int
    length: int


class Booking(NamedTuple):
    device: Device
    worker: int
    arrival: int
    start: int
    end: int
    pieces: list[Piece]


def picoseconds(simulation: Simulation, cycles: int) -> int:
    return round(cycles * PS_PER_US / simulation.program.machine.clock_mhz)


_phases = WeakKeyDictionary[Simulation, list[Phase]]()


def phases_of(simulation: Simulation) -> list[Phase]:
    """The phases of one inference. Their lengths add up to the latency that `estimate` gives."""
    if simulation not in _phases:
        _phases[simulation] = _find_phases(simulation)
    return _phases[simulation]


def _find_phases(simulation: Simulation) -> list[Phase]:
    program, run = simulation.program, simulation.run
    roles = [role_of(program.machine, span.step) for span in run.spans]
    places = [
        f"link:{span.step.engine}" if role == "link" else ROLES[role]
        for span, role in zip(run.spans, roles, strict=True)
    ]
    inputs, call, outputs = driver_cycles(program)
    led = [(places[number], cycles) for number, cycles in leaders(roles, run)]
    intervals = (x for x in ((HOST, inputs + call), *led, (HOST, outputs)) if x[1])
    phases: list[Phase] = []
    done = 0
    for place, group in groupby(intervals, key=lambda interval: interval[0]):
        before, done = done, done + sum(cycles for _, cycles in group)
        phases.append(Phase(place, picoseconds(simulation, done) - picoseconds(simulation, before)))
    return phases


class Timeline:
    """The busy intervals of a device or link. The distant past counts as busy, to bound memory."""

    def __init__(self) -> None:
        self._starts, self._ends = [-1], [0]

    def gaps(self, ready: int, length: int) -> list[tuple[int, int]]:
        """The earliest free intervals from `ready` on that add up to `length`."""
        found: list[tuple[int, int]] = []
        number = bisect_right(self._starts, ready)
        now = max(ready, self._ends[number - 1])
        while length:
            last = number == len(self._starts)
            room = length if last else min(length, self._starts[number] - now)
            found.append((now, room))
            length -= room
            if not last:
                now, number = self._ends[number], number + 1
        return found

    def take(self, start: int, length: int) -> None:
        starts, ends, end = self._starts, self._ends, start + length
        first = last = bisect_right(starts, start)
        if last < len(starts) and starts[last] == end:
            end, last = ends[last], last + 1
        if ends[first - 1] >= start:
            start, first = starts[first - 1], first - 1
        starts[first:last], ends[first:last] = [start], [end]

    def trim(self) -> None:
        if len(self._starts) > 2 * _MAX_INTERVALS:
            del self._starts[1 : _MAX_INTERVALS + 1], self._ends[:_MAX_INTERVALS]


class Clock:
    """The simulated time of one runtime, whose models share its devices and links."""

    def __init__(self) -> None:
        self.now = 0
        """The end of the latest answer that a caller has been given."""
        self._timelines = defaultdict[object, Timeline](Timeline)

    def timeline(self, device: Device, place: str) -> Timeline:
        return self._timelines[device if place == NPU else (device.card, place)]


class Scheduler:
    """One model's workers. Each request goes to the device on which it would end first."""

    def __init__(self, clock: Clock, phases: Mapping[Device, Sequence[Phase]], workers: int):
        self._clock, self._phases = clock, phases
        self._free = [(0, worker) for worker in range(workers)]

    def book(self, arrival: int) -> Booking:
        free, worker = self._free[0]
        plans = (self._plan(x, worker, arrival, max(arrival, free)) for x in self._phases)
        booking = min(plans, key=lambda plan: plan.end)
        timelines: list[Timeline] = []
        for place, start, length in booking.pieces:
            if place != HOST:
                timelines.append(timeline := self._clock.timeline(booking.device, place))
                timeline.take(start, length)
        for timeline in timelines:
            timeline.trim()
        heapreplace(self._free, (booking.end, worker))
        return booking

    def _plan(self, device: Device, worker: int, arrival: int, start: int) -> Booking:
        pieces: list[Piece] = []
        now = start
        for place, length in self._phases[device]:
            free = place == HOST
            gaps = (
                [(now, length)] if free else self._clock.timeline(device, place).gaps(now, length)
            )
            for at, room in gaps:
                pieces.append(Piece(place, at, room))
                now = at + room
        return Booking(device, worker, arrival, start, now, pieces)
