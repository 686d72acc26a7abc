"""The buffers of a compiled program, which has only addresses. They follow from its dataflow.

A buffer lives from its first write to its last read. Two writes belong to one buffer if a single
read takes bytes of both, as of the pieces of a concatenation. They also do if one layer makes them
side by side, or over each other, in one layout, as it does stripes, slices and rolling buffers.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from ...isa.instructions import Instruction
from ...isa.program import Footprint, Program
from ...isa.strides import pitch
from ...isa.views import ITEM_BYTES, View, align, unblocked
from ...planning.placement.offsets import LiveRange, live_sets
from ...simulator import Simulation
from ...simulator.values import Window
from .allocations import Allocation, executions

_NUMBER_BYTES = ITEM_BYTES["int32"]


def recovered_buffers(simulation: Simulation) -> list[Allocation]:
    program, cycles = simulation.program, simulation.cycles
    tracker = _Tracker(program)
    for port in program.inputs:
        tracker.write(port.view, port.name, 0, None).port = "input"
    for instruction, start, end in executions(simulation):
        tracker.step += 1
        tracker.execute(instruction, start, end)
    tracker.step += 1
    for port in program.outputs:
        buffer = tracker.read(port.view, port.name, 0)
        buffer.port, buffer.end = "output", cycles
    for (instruction, *_), _, _ in simulation.load.spans:
        for view in (*instruction.inputs, *instruction.outputs):
            tracker.lasting_buffer(view, program.layers[instruction.layer].name)
    return [x for footprint in program.footprints for x in tracker.buffers_in(footprint)]


class _Writers:
    """For each byte of a memory, the number of the write that it comes from, or 0."""

    def __init__(self, size: int) -> None:
        self._numbers = np.zeros(size, np.int32)

    def _windows(self, view: View) -> Iterator[Window]:
        for part in unblocked(view) if view.bytes else ():
            shape = *part.shape, ITEM_BYTES[part.dtype]
            strides = tuple(x * _NUMBER_BYTES for x in (*part.strides, 1) if isinstance(x, int))
            address = part.address * _NUMBER_BYTES
            yield Window(self._numbers, View("", address, "int32", shape, strides, 0, part.ring))

    def of(self, view: View) -> set[int]:
        found = set[int]()
        for window in self._windows(view):
            numbers = window.read().ravel()
            # They come in long runs, so this is much faster than sorting them all.
            found.update([int(numbers[0]), *numbers[1:][numbers[1:] != numbers[:-1]].tolist()])
        return found - {0}

    def mark(self, view: View, number: int) -> None:
        for window in self._windows(view):
            window.write(np.array(number))


class _Tracker:
    def __init__(self, program: Program) -> None:
        self.program, self.step = program, 0
        self.footprints = {x.memory: x for x in program.footprints}
        self.writers = {x.memory: _Writers(x.size) for x in program.footprints}
        self.lasting: dict[tuple[str, int, int], Allocation] = {}
        self.working: dict[int, Allocation] = {}
        """By the number of its first write."""
        self.parents = [0]
        """For each write, an earlier one of the same buffer, or itself."""
        self.series: dict[Hashable, list[int]] = {}
        """The buffers that a layer writes in one layout."""

    def execute(self, instruction: Instruction, start: int, end: int) -> None:
        layer, copies = self.program.layers[instruction.layer].name, instruction.call[0] == "copy"
        sources: list[Allocation] = []
        for view in instruction.inputs:
            sources.append(self.read(view, layer, start))
            sources[-1].note_use(instruction, view, start, end)
        # Slices of weights may share a layer and a layout, but each has a life of its own.
        alone = copies and sources[0].role == "resident"
        for number, view in enumerate(instruction.outputs):
            key = instruction.layer, instruction.call[0], number, view.memory, view.strides
            sink = self.write(view, layer, start, None if alone else key)
            sink.note_use(instruction, view, start, end)
            if copies:
                sink.note_copy_from(sources[0])

    def lasting_buffer(self, view: View, layer: str) -> Allocation | None:
        """A constant or state, if the view lies in their part of the memory."""
        footprint, (low, high) = self.footprints[view.memory], view.bounds
        if low >= footprint.resident + footprint.state:
            return None
        role = "resident" if low < footprint.resident else "state"
        new = Allocation(view.memory, low, high - low, role, layer, 0, 0)
        return self.lasting.setdefault((view.memory, low, high), new)

    def read(self, view: View, layer: str, cycle: int) -> Allocation:
        if lasting := self.lasting_buffer(view, layer):
            return lasting
        first, *others = self._owners(view) or [self._new(view, layer, cycle)]
        for other in others:
            self._merge(first, other)
        return self._touch(first, view)

    def write(self, view: View, layer: str, cycle: int, key: Hashable | None) -> Allocation:
        """Writes with the same `key` continue a buffer that they adjoin."""
        if lasting := self.lasting_buffer(view, layer):
            return lasting
        series = self.series.setdefault(key, []) if key else []
        owners = self._owners(view) if series else []
        # A buffer has ended if a younger one has taken these bytes since.
        earlier = (x for x in map(self._root, reversed(series)) if x >= max(owners, default=0))
        if number := next((x for x in earlier if _adjoins(self.working[x], view)), 0):
            self.working[number].rolls |= number in owners and not self._is_read(number)
        else:
            series.append(number := self._new(view, layer, cycle))
        self.writers[view.memory].mark(view, number)
        return self._touch(number, view)

    def _is_read(self, number: int) -> bool:
        """Whether the present step uses the buffer already, as one that accumulates does."""
        return _live(self.working[number]).last == self.step

    def _owners(self, view: View) -> list[int]:
        return sorted(set(map(self._root, self.writers[view.memory].of(view))))

    def _root(self, number: int) -> int:
        while self.parents[number] != number:
            number = self.parents[number]
        return number

    def _new(self, view: View, layer: str, cycle: int) -> int:
        self.parents.append(number := len(self.parents))
        live = LiveRange(0, self.step, self.step)
        place = view.memory, view.start, 0, "working"
        self.working[number] = Allocation(*place, layer, cycle, cycle, live)
        return number

    def _touch(self, number: int, view: View) -> Allocation:
        buffer = self.working[number]
        _extend(buffer, *view.bounds)
        buffer.live = _live(buffer)._replace(last=self.step)
        return buffer

    def _merge(self, first: int, later: int) -> None:
        self.parents[later] = first
        buffer, other = self.working[first], self.working.pop(later)
        _extend(buffer, other.address, other.address + other.size)
        buffer.start, buffer.end = min(buffer.start, other.start), max(buffer.end, other.end)
        buffer.port = buffer.port or other.port
        buffer.rolls |= other.rolls
        buffer.hosted |= other.hosted
        buffer.copies_constant &= other.copies_constant
        buffer.partners |= other.partners

    def buffers_in(self, footprint: Footprint) -> list[Allocation]:
        alignment = self.program.machine.memories[footprint.memory].alignment
        working = [x for x in self.working.values() if x.memory == footprint.memory]
        for buffer in working:
            end = min(align(buffer.address + buffer.size, alignment), footprint.size)
            # As a tie, its address makes the bytes that buffers share count once.
            buffer.live = _live(buffer)._replace(size=end - buffer.address, tie=(0, buffer.address))
        for *others, youngest in live_sets([_live(x) for x in working]):
            for a, b in ((working[youngest], working[other]) for other in others):
                if a.address < b.address + b.size and b.address < a.address + a.size:
                    a.in_place = b.in_place = True
        lasting = [x for (memory, *_), x in self.lasting.items() if memory == footprint.memory]
        return [*working, *_joined(lasting, alignment)]


def _live(buffer: Allocation) -> LiveRange:
    assert buffer.live, "every working buffer has a live range"
    return buffer.live


def _extend(buffer: Allocation, low: int, high: int) -> None:
    end = max(buffer.address + buffer.size, high)
    buffer.address = min(buffer.address, low)
    buffer.size = end - buffer.address


def _adjoins(buffer: Allocation, view: View) -> bool:
    """Whether less than a row lies between them, which is the most that padding can take."""
    gap = max(view.start - buffer.address - buffer.size, buffer.address - view.end)
    row = max((pitch(x) for x in view.strides if pitch(x) <= view.end - view.start), default=1)
    return gap < max(row, 1)


def _joined(lasting: list[Allocation], alignment: int) -> list[Allocation]:
    """Constants and state: views that overlap are one buffer, and so are a layer's neighbours."""
    found: list[Allocation] = []
    for buffer in sorted(lasting, key=lambda x: x.address):
        last = found[-1] if found and found[-1].role == buffer.role else None
        slack = alignment if last and last.layer == buffer.layer else 0
        if last and buffer.address < last.address + last.size + slack:
            _extend(last, buffer.address, buffer.address + buffer.size)
            last.port = last.port or buffer.port
        else:
            found.append(replace(buffer))
    return found
