"""The compiler's estimate of how long an instruction takes."""

from collections.abc import Sequence
from typing import NamedTuple

from ....isa.machine import Machine
from ....isa.views import View
from ....kernels import Kernel
from ....simulator.costs import estimate_cost
from ..machine import NPU


class Durations(NamedTuple):
    """In cycles, with each memory to itself."""

    direct: float
    """With the operands where they are."""
    buffered: float
    """With those that are in flash moved to the arena."""

    @staticmethod
    def of(machine: Machine, kernel: Kernel, inputs: Sequence[View], output: View) -> "Durations":
        cost = estimate_cost(machine.engines[NPU].units[kernel.unit], kernel, inputs, [output])

        def cycles(traffic: dict[str, int]) -> float:
            moving = (size / machine.memories[name].bandwidth for name, size in traffic.items())
            return cost.fill + max(cost.busy, *moving) + cost.drain

        direct, buffered = dict(cost.traffic), dict(cost.traffic)
        from_flash = buffered.pop(machine.npu.constants, 0)
        buffered[output.memory] = buffered.get(output.memory, 0) + from_flash
        return Durations(cycles(direct), cycles(buffered))
