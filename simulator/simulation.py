"""A program, checked and timed."""

from itertools import chain, pairwise
from math import prod

from ..isa.program import Program
from ..isa.views import View
from .alignment import check_alignment
from .attribution import driver_cycles
from .faults import Fault
from .figures import Estimate, summarise
from .hazards import check_hazards
from .limits import check_footprints, check_parts, check_view
from .steps import check_bounds, expand
from .timing import simulate_timing
from .values import Memories


class Simulation:
    """A program's timing and checks. Creating one raises `Fault` if the program is wrong.

    Neither timing nor hazards depend on values, so both are worked out here, once, and hold for
    every run. With `hazards=False`, the checks for hazards and alignment are skipped.
    """

    def __init__(self, program: Program, hazards: bool = True) -> None:
        self.program, self._checked = program, hazards
        check_footprints(program)
        _check_segments_and_ports(program)
        self.load = simulate_timing(program.machine, expand(program, program.load))
        self.run = simulate_timing(program.machine, expand(program, program.run))
        self._order = [[span.step for span in part.spans] for part in (self.load, self.run)]
        if hazards:
            check_parts(program)
            check_hazards(program, *self._order)
            check_alignment(program, [*chain(*self._order)])

    @property
    def cycles(self) -> int:
        """The cycles of one warm inference, including the driver's."""
        return self.run.cycles + sum(driver_cycles(self.program))

    def estimate(self) -> Estimate:
        return summarise(self.program, self.load, self.run)

    def memories(self) -> Memories:
        """A machine with the program loaded, which runs steps in the order that they start."""
        load, run = self._order
        return Memories(self.program, load, run, self._checked)


def _check_segments_and_ports(program: Program) -> None:
    sizes = program.memory_sizes
    for memory, address, data in program.segments:
        check_bounds(View(memory, address, "uint8", (len(data),), (1,)), sizes)
    for port in (*program.inputs, *program.outputs):
        check_view(port.view)
        check_bounds(port.view, sizes)
        if min(port.shape, default=0) < 0 or prod(port.shape) != prod(port.view.shape):
            raise Fault("malformed", f"the view of {port.name} does not match its shape")
    flags = [True, *(port.sizes for port in program.outputs)]
    if any(map(all, pairwise(flags))):
        raise Fault("malformed", "sizes do not follow an output")
