"""A buffer's place and its uses in a run, as both IR and compiled programs give them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from ...isa.instructions import Instruction, unroll
from ...isa.machine import Machine
from ...isa.views import View
from ...planning.placement.offsets import LiveRange
from ...simulator import Simulation
from ...simulator.attribution import driver_cycles


@dataclass(eq=False)
class Allocation:
    memory: str
    address: int
    size: int
    role: Literal["resident", "state", "working"]
    layer: str
    start: int
    end: int
    """In cycles, as `start` is."""
    live: LiveRange | None = None
    """Of a working buffer, in the order of the instructions."""
    in_place: bool = False
    port: Literal["input", "output"] | None = None
    rolls: bool = False
    hosted: bool = False
    copies_constant: bool = False
    partners: set[str] = field(default_factory=set[str])
    """The other memories that it is copied from or to."""

    def note_use(self, instruction: Instruction, view: View, start: int, end: int) -> None:
        self.start, self.end = min(self.start, start), max(self.end, end)
        self.hosted |= instruction.unit == "host"
        self.rolls |= view.ring is not None

    def note_copy_from(self, source: "Allocation") -> None:
        if source.memory != self.memory:
            self.copies_constant |= source.role == "resident"
            self.partners.add(source.memory)
            source.partners.add(self.memory)

    def kind(self, machine: Machine) -> str:
        if self.port:
            return self.port
        if self.role != "working":
            return "constant" if self.role == "resident" else "state"
        if self.copies_constant:
            return "weights"
        if self.memory == machine.npu.spill and not self.hosted:
            return "transit" if machine.host.working in self.partners else "spill"
        return "rolling" if self.rolls else "activation"


def executions(simulation: Simulation) -> Iterator[tuple[Instruction, int, int]]:
    """The run's instructions in the order of the stream, each with its first and last cycle."""
    begin, spans = sum(driver_cycles(simulation.program)[:2]), simulation.run.spans
    queues = {
        name: iter([x for x in spans if x.step.engine == name]) for name in simulation.run.accounts
    }
    for command in unroll(chain(*simulation.program.run)):
        if isinstance(command, Instruction):
            _, start, end = next(queues[command.engine])
            yield command, begin + start, begin + end
