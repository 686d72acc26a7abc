"""The figures of `--analyze-memory`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...planning.placement.offsets import live_sets, live_total
from ...simulator import Simulation
from ..frontier import Point
from .allocations import Allocation

ANALYSIS_VERSION = 1


@dataclass(frozen=True)
class Buffer:
    layer: str
    """The layer that writes the buffer, or that reads a constant. An input has its own name."""
    kind: str
    address: int
    bytes: int
    start: int
    end: int
    in_place: bool
    at_peak: bool


@dataclass(frozen=True)
class MemoryUse:
    capacity: int
    local: bool
    """If so, its bytes are not in `peak_activation_bytes`."""
    resident_bytes: int
    state_bytes: int
    working_bytes: int
    lower_bound_bytes: int
    """The most working bytes that are live together, below which no placement can go."""
    peak_cycle: int
    peak_layer: str
    buffers: list[Buffer]


@dataclass(frozen=True)
class Spill:
    layer: str
    memory: str
    bytes: int


@dataclass(frozen=True)
class MemoryAnalysis:
    version: int
    target: str
    clock_mhz: float
    cycles: int
    vendor_like: bool | None
    peak_activation_bytes: int
    memories: dict[str, MemoryUse]
    spills: list[Spill]
    frontier: list[Point]


def analyse(
    simulation: Simulation, allocations: Sequence[Allocation], frontier: list[Point]
) -> MemoryAnalysis:
    program, machine, cycles = simulation.program, simulation.program.machine, simulation.cycles
    memories: dict[str, MemoryUse] = {}
    for name, resident, state, working in program.footprints:
        own = [x for x in allocations if x.memory == name]
        bound, peak = _peak(own)
        buffers: list[Buffer] = []
        for x in own:
            span = (x.start, x.end) if x.role == "working" else (0, cycles)
            buffers.append(
                Buffer(x.layer, x.kind(machine), x.address, x.size, *span, x.in_place, x in peak)
            )
        cycle, layer = (peak[-1].start, peak[-1].layer) if peak else (0, "")
        memory = machine.memories[name]
        memories[name] = MemoryUse(
            memory.size, memory.local, resident, state, working, bound, cycle, layer, buffers
        )
    return MemoryAnalysis(
        version=ANALYSIS_VERSION,
        target=program.target,
        clock_mhz=machine.clock_mhz,
        cycles=cycles,
        vendor_like=program.vendor_like,
        peak_activation_bytes=program.working_bytes,
        memories=memories,
        spills=[
            Spill(x.layer, x.memory, x.size) for x in allocations if x.kind(machine) == "spill"
        ],
        frontier=frontier,
    )


def _peak(allocations: list[Allocation]) -> tuple[int, list[Allocation]]:
    """The most working bytes that are live together, and their buffers, with the youngest last."""
    working, ranges = [x for x in allocations if x.live], [x.live for x in allocations if x.live]
    totals = ((live_total([ranges[n] for n in live]), live) for live in live_sets(ranges))
    total, live = max(totals, key=lambda item: item[0], default=(0, list[int]()))
    return total, [working[number] for number in live]
