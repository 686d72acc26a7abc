"""What lies where in each memory, and when: the figures of `--analyze-memory`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ..analysis.liveness import working_ranges
from ..dialects import lir
from ..dialects.structure import ops_of
from ..isa.machine import Machine
from ..planning.placement.offsets import LiveRange, live_sets, live_total
from ..simulator import Simulation
from ..simulator.attribution import driver_cycles
from .frontier import Point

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
    vendor_like: bool
    peak_activation_bytes: int
    memories: dict[str, MemoryUse]
    spills: list[Spill]
    frontier: list[Point]


@dataclass
class _History:
    """The uses of one buffer during a run."""

    start: int
    end: int
    layer: str = ""
    rolls: bool = False
    hosted: bool = False
    sources: list[lir.BufferOp] = field(default_factory=list[lir.BufferOp])
    """The buffers in other memories from which it is copied."""
    sinks: list[lir.BufferOp] = field(default_factory=list[lir.BufferOp])


def analyse(
    program: lir.ProgramOp, simulation: Simulation, frontier: list[Point]
) -> MemoryAnalysis:
    machine, cycles = simulation.program.machine, simulation.cycles
    histories, ranges = _histories(program, simulation), working_ranges(program, machine)
    kinds = {op: _kind(op, history, machine) for op, history in histories.items()}
    for port in ops_of(program, lir.InputOp):
        history = histories.setdefault(op := lir.buffer_of(port.buffer), _History(0, cycles))
        kinds[op], history.layer, history.start = "input", port.port, 0
    for port in ops_of(program, lir.OutputOp):
        history = histories.setdefault(op := lir.buffer_of(port.buffer), _History(0, cycles))
        kinds[op], history.layer, history.end = "output", history.layer or port.port, cycles
    memories: dict[str, MemoryUse] = {}
    for name, resident, state, working in simulation.program.footprints:
        ops = [op for op in histories if op.memory == name]
        bound, peak = _peak([op for op in ops if op.role == "working"], ranges.get(name, {}))
        buffers: list[Buffer] = []
        for op in ops:
            history, place = histories[op], (op.address or 0, op.size)
            span = (history.start, history.end) if op.role == "working" else (0, cycles)
            buffers.append(
                Buffer(history.layer, kinds[op], *place, *span, op.tie is not None, op in peak)
            )
        last = histories[peak[-1]] if peak else _History(0, 0)
        size = machine.memories[name].size
        memories[name] = MemoryUse(
            size, resident, state, working, bound, last.start, last.layer, buffers
        )
    spilled = (op for op in histories if kinds[op] == "spill")
    return MemoryAnalysis(
        version=ANALYSIS_VERSION,
        target=program.target,
        clock_mhz=machine.clock_mhz,
        cycles=cycles,
        vendor_like=program.vendor_like,
        peak_activation_bytes=sum(use.working_bytes for use in memories.values()),
        memories=memories,
        spills=[Spill(histories[op].layer, op.memory, op.size) for op in spilled],
        frontier=frontier,
    )


def _executions(program: lir.ProgramOp, when: str) -> Iterator[lir.InstructionOp]:
    for command in program.commands(when):
        yield from list(ops_of(command, lir.InstructionOp)) * lir.times_of(command)


def _histories(program: lir.ProgramOp, simulation: Simulation) -> dict[lir.BufferOp, _History]:
    begin = sum(driver_cycles(simulation.program)[:2])
    queues = {
        name: iter([x for x in simulation.run.spans if x.step.engine == name])
        for name in simulation.run.accounts
    }
    histories: dict[lir.BufferOp, _History] = {}
    for op in _executions(program, "run"):
        _, start, end = next(queues[op.engine])
        reads, writes = ([(lir.buffer_of(x), view) for x, view in side] for side in op.accesses())
        for buffer, view in (*writes, *reads):
            history = histories.setdefault(buffer, _History(begin + start, 0, _layer(op)))
            history.start = min(history.start, begin + start)
            history.end = max(history.end, begin + end)
            history.hosted |= op.unit == "host"
            history.rolls |= view.ring is not None
        if op.kernel.name == "copy":
            (source, _), (sink, _) = reads[0], writes[0]
            if source.memory != sink.memory:
                histories[sink].sources.append(source)
                histories[source].sinks.append(sink)
    for op in _executions(program, "load"):
        for buffer in map(lir.buffer_of, op.buffers):
            if buffer.role != "working":
                histories.setdefault(buffer, _History(0, simulation.cycles, _layer(op)))
    return histories


def _layer(op: lir.InstructionOp) -> str:
    return getattr(op.source_layer.owner, "layer", "")


def _kind(op: lir.BufferOp, history: _History, machine: Machine) -> str:
    if op.role != "working":
        return "constant" if op.role == "resident" else "state"
    if any(source.role == "resident" for source in history.sources):
        return "weights"
    if op.memory == machine.npu.spill and not history.hosted:
        passes_through = any(
            x.memory == machine.host.working for x in (*history.sources, *history.sinks)
        )
        return "transit" if passes_through and op.memory != machine.host.working else "spill"
    return "rolling" if history.rolls else "activation"


def _peak(
    ops: list[lir.BufferOp], live_ranges: dict[SSAValue, LiveRange]
) -> tuple[int, list[lir.BufferOp]]:
    """The most bytes that are live together, and their buffers, with the youngest last."""
    ranges = [live_ranges[op.result] for op in ops]
    totals = ((live_total([ranges[n] for n in live]), live) for live in live_sets(ranges))
    total, live = max(totals, key=lambda item: item[0], default=(0, list[int]()))
    return total, [ops[number] for number in live]
