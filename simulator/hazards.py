"""The hazard check.

No address depends on a value, so a program that passes once is safe for every input. Conflicts
are judged by the waits and the engines' ordering alone: accesses that only the present costs keep
apart are still reported.
"""

from collections.abc import Sequence

import numpy as np

from ..isa.disassembler import describe_view
from ..isa.program import Program
from ..isa.views import ITEM_BYTES, View
from ..support.errors import error_context
from .conflicts import HappensBefore, overlap, overlaps_itself
from .faults import Fault
from .overwrites import OverwriteChecker, overwritten
from .steps import Step
from .values import Window


class _Written:
    """One flag for each byte of memory."""

    def __init__(self, program: Program) -> None:
        self.flags = {f.memory: np.zeros(f.size, np.uint8) for f in program.footprints}
        self._complete: set[View] = set()
        """Views that are known to be wholly written. Most reads repeat an earlier view."""
        for memory, address, data in program.segments:
            self.flags[memory][address : address + len(data)] = 1

    def _bytes(self, view: View) -> Window:
        shape, strides = (*view.shape, ITEM_BYTES[view.dtype]), (*view.strides, 1)
        by_byte = View(view.memory, view.address, "bool", shape, strides, 0, view.ring)
        return Window(self.flags[view.memory], by_byte)

    def mark(self, view: View) -> None:
        self._complete.add(view)
        self._bytes(view).write(np.array(True))

    def unmark(self, view: View) -> None:
        self._complete.clear()
        self._bytes(view).write(np.array(False))

    def padding(self, step: Step, granule: int) -> int:
        """The unwritten end, under a granule long, of the run of bytes that a step copies."""
        views = *step.instruction.inputs, *step.instruction.outputs
        if granule == 1 or step.kernel.name != "copy":
            return 0
        if any((view.dtype, view.strides) != ("uint8", (1,)) for view in views):
            return 0
        last = self.flags[views[0].memory][views[0].start : views[0].end][::-1][:granule]
        return int(last.argmax()) if len(last) else 0

    def forget(self, memory: str, start: int) -> None:
        self._complete.clear()
        flags = self.flags[memory][start:]
        if flags.any():  # Writing would make the system allocate all of a large memory.
            flags[:] = 0

    def require(self, reader: str, view: View) -> None:
        if view in self._complete:
            return
        if not self._bytes(view).read().all():
            message = f"{reader} reads {describe_view(view)}, not all of which has been written"
            raise Fault("unwritten read", message)
        self._complete.add(view)


def check_hazards(program: Program, load: Sequence[Step], run: Sequence[Step]) -> None:
    """Raise the first `Fault`. Each step must come after all that it waits for."""
    written = _Written(program)
    _check_part(program, load, written, resident={})
    for footprint in program.footprints:  # The last inference may have left anything here.
        written.forget(footprint.memory, footprint.resident + footprint.state)
    resident = {footprint.memory: footprint.resident for footprint in program.footprints}
    for number, port in enumerate(program.inputs):
        others = [other.view for other in program.inputs[:number]]
        _check_write(f"input {port.name}", port.view, others, resident)
        written.mark(port.view)
    _check_part(program, run, written, resident)
    for port in program.outputs:
        written.require(f"output {port.name}", port.view)


def _check_part(
    program: Program, steps: Sequence[Step], written: _Written, resident: dict[str, int]
) -> None:
    order, overwrites = HappensBefore(program.machine), OverwriteChecker(program.machine)
    for step in steps:
        inputs, outputs = step.instruction.inputs, step.instruction.outputs
        name = f"{step.engine} #{step.position}"
        with error_context(program.layers[step.instruction.layer].name):
            if conflict := order.add(step):
                view, other, other_writes = conflict
                raise Fault(
                    "conflict",
                    f"{name} {'writes' if view in outputs else 'reads'} {describe_view(view)} "
                    f"with no wait for {other.engine} #{other.position}, "
                    f"which {'writes' if other_writes else 'reads'} those bytes",
                )
            padding = written.padding(step, step.unit_in(program.machine).granule)
            for view in inputs:
                needed = view.window((range(view.bytes - padding),)) if padding else view
                written.require(name, needed)
            for number, view in enumerate(outputs):
                _check_write(name, view, outputs[:number], resident)
                written.mark(view)
                if padding:
                    written.unmark(view.window((range(view.bytes - padding, view.bytes),)))
            if problem := overwrites.problem(step):
                source = describe_view(inputs[overwritten(step.instruction)[0]])
                raise Fault(
                    "conflict",
                    f"{name} writes over {source}, which is in use at the same time: {problem}",
                )


def _check_write(writer: str, view: View, others: Sequence[View], resident: dict[str, int]) -> None:
    if view.bytes and view.start < resident.get(view.memory, 0):
        kind, victim = "out of bounds", "constants that later runs need"
    elif overlaps_itself(view):
        kind, victim = "conflict", "its own elements"
    elif clash := next((other for other in others if overlap(view, other)), None):
        kind, victim = "conflict", f"{describe_view(clash)}, which is in use at the same time"
    else:
        return
    raise Fault(kind, f"{writer} writes {describe_view(view)} over {victim}")
