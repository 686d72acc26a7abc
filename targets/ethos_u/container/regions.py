"""From a program's addresses to the two regions of a container: constants, and the arena."""

from bisect import bisect_right
from collections.abc import Iterable

from ....isa.disassembler import describe_view
from ....isa.program import Footprint, Program
from ....isa.views import View, align
from ....kernels.base import require
from ..chip import ALIGNMENT

CONSTANT_REGION, ARENA_REGION = 0, 1


class Regions:
    """Region 0 holds only the constants in `reads`, which are what the NPU reads."""

    def __init__(self, program: Program, reads: Iterable[View]) -> None:
        footprints = {footprint.memory: footprint for footprint in program.footprints}
        self.arena = footprints.get(name := program.machine.npu.working, Footprint(name, 0, 0, 0))
        self.arena_bytes = self.arena.state + self.arena.working
        self._images = {name: bytearray(x.resident) for name, x in footprints.items()}
        for memory, address, data in program.segments:
            self._images[memory][address : address + len(data)] = data
        self._starts: list[tuple[str, int]] = []
        """Where each run of region 0 lies in the program."""
        self._offsets: list[int] = []
        self.constants = bytearray()
        reached = "", 0
        spans = {(view.memory, *view.bounds) for view in reads if self.is_constant(view)}
        for memory, start, end in sorted(spans):
            start, end = start - start % ALIGNMENT, align(end, ALIGNMENT)
            if (memory, start) > reached:
                self._starts.append(reached := (memory, start))
                self._offsets.append(len(self.constants))
            self.constants += self._images[memory][reached[1] : end]
            reached = max(reached, (memory, end))

    def is_constant(self, view: View) -> bool:
        return view.start < len(self._images.get(view.memory, b""))

    def content(self, view: View) -> bytes:
        return bytes(self._images[view.memory][view.start : view.end])

    def arena_offset(self, view: View) -> int:
        inside = view.memory == self.arena.memory and not self.is_constant(view)
        require(inside, f"{describe_view(view)} is neither a constant nor in the arena")
        return view.address - self.arena.resident

    def locate(self, view: View) -> tuple[int, int]:
        if not self.is_constant(view):
            return ARENA_REGION, self.arena_offset(view)
        run = bisect_right(self._starts, (view.memory, view.start)) - 1
        return CONSTANT_REGION, self._offsets[run] + view.address - self._starts[run][1]
