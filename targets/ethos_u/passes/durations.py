"""The compiler's estimate of how long an instruction takes."""

from collections.abc import Sequence

from ....isa.machine import Machine
from ....isa.views import View
from ....kernels import Kernel
from ....simulator.costs import estimate_cost
from ..machine import NPU


def duration(machine: Machine, kernel: Kernel, inputs: Sequence[View], output: View) -> float:
    """With each memory to itself."""
    cost = estimate_cost(machine.engines[NPU].units[kernel.unit], kernel, inputs, [output])
    moving = (size / machine.memories[name].bandwidth for name, size in cost.traffic)
    return cost.fill + max(cost.busy, *moving) + cost.drain
