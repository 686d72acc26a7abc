"""The figures that a timed program yields. docs/simulator.md defines each."""

from collections import Counter
from dataclasses import dataclass

from ..isa.enf import command_bytes
from ..isa.program import Program
from .timing import Timeline


@dataclass(frozen=True)
class LayerFigures:
    name: str
    operator: str
    device: str
    reason: str
    cycles: int
    """By how much the layer's steps move the end of the run on. They add up to the run's cycles."""
    macs: int
    instructions: int


@dataclass(frozen=True)
class MemoryFigures:
    capacity: int
    resident_bytes: int
    state_bytes: int
    working_bytes: int
    traffic_bytes: int


@dataclass(frozen=True)
class Estimate:
    target: str
    cycles: int
    latency_us: float
    cold_cycles: int
    cold_latency_us: float
    macs: int
    npu_mac_share: float
    host_ops: int
    foreign_ops: int
    instructions: int
    peak_activation_bytes: int
    command_bytes: int
    constant_bytes: int
    memories: dict[str, MemoryFigures]
    engines: dict[str, dict[str, int]]
    layers: list[LayerFigures]


def summarise(program: Program, load: Timeline, run: Timeline) -> Estimate:
    machine = program.machine
    cycles, macs, instructions = Counter[int](), Counter[int](), Counter[int]()
    traffic, device_macs = Counter[str](), Counter[str]()
    on_host: set[int] = set()
    foreign: set[int] = set()
    frontier = 0
    for step, _, end in sorted(run.spans, key=lambda span: span.end):
        layer, device = step.instruction.layer, machine.engines[step.engine].device
        cycles[layer] += end - frontier
        frontier = end
        macs[layer] += step.cost.macs
        device_macs[device] += step.cost.macs
        instructions[layer] += 1
        traffic.update(dict(step.cost.traffic))
        if device == "host":
            on_host.add(layer)
        if step.kernel.name == "foreign":
            foreign.add(layer)
    total_macs = macs.total()
    cold = load.cycles + run.cycles
    return Estimate(
        target=program.target,
        cycles=run.cycles,
        latency_us=run.cycles / machine.clock_mhz,
        cold_cycles=cold,
        cold_latency_us=cold / machine.clock_mhz,
        macs=total_macs,
        npu_mac_share=device_macs["npu"] / total_macs if total_macs else float(not on_host),
        host_ops=len(on_host),
        foreign_ops=len(foreign),
        instructions=len(run.spans),
        peak_activation_bytes=sum(footprint.working for footprint in program.footprints),
        command_bytes=command_bytes(program),
        constant_bytes=sum(len(segment.data) for segment in program.segments),
        memories={
            name: MemoryFigures(machine.memories[name].size, resident, state, work, traffic[name])
            for name, resident, state, work in program.footprints
        },
        engines={name: dict(account.most_common()) for name, account in run.accounts.items()},
        layers=[
            LayerFigures(*layer, cycles[number], macs[number], instructions[number])
            for number, layer in enumerate(program.layers)
        ],
    )
