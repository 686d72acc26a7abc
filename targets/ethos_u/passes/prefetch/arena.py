"""Which bytes of the arena are in use at each step of a program whose buffers are placed."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from .....dialects import lir
from .....dialects.structure import ops_of
from .....isa.machine import Machine
from .....isa.views import align
from ...chip import ALIGNMENT
from ..transfers import is_load


class Arena:
    """Each instruction is a step, but for loads, which count with the step after them."""

    def __init__(
        self, program: lir.ProgramOp, machine: Machine, stream: Sequence[lir.KernelOp]
    ) -> None:
        self.memory = machine.npu.working
        self.instructions = [op for op in stream if not is_load(op)]
        self.steps = {op: step for step, op in enumerate(self.instructions)}
        buffers = [x for x in ops_of(program, lir.BufferOp) if x.memory == self.memory]
        self.bottom = max((_bytes(x).stop for x in buffers if x.role != "working"), default=0)
        self.top = max((_bytes(x).stop for x in buffers), default=0)
        self._rows: dict[SSAValue, int] = {}
        self._uses = np.zeros((len(buffers) + len(stream), 4), int)
        """For each working buffer: its first byte and its end, and its first and last step."""
        for buffer, (first, last) in _live_steps(program, stream).items():
            if (op := lir.buffer_of(buffer)).memory == self.memory and op.role == "working":
                self.occupy(buffer, first, last)

    def occupy(self, buffer: SSAValue, first: int, last: int) -> None:
        row, span = self._rows.setdefault(buffer, len(self._rows)), _bytes(lir.buffer_of(buffer))
        self._uses[row] = span.start, span.stop, first, last

    def gap(self, buffer: SSAValue, first: int, last: int) -> int | None:
        """The lowest address at which a buffer would be alone during those steps."""
        uses = self._uses[: len(self._rows)]
        others = (uses[:, 2] <= last) & (uses[:, 3] >= first)
        if buffer in self._rows:
            others[self._rows[buffer]] = False
        address, size = self.bottom, align(lir.buffer_of(buffer).size, ALIGNMENT)
        for start, end in sorted(uses[others, :2].tolist()):
            if address + size <= start:
                break
            address = max(address, end)
        return address if address + size <= self.top else None

    def first_room(self, buffer: SSAValue, steps: range, last: int) -> int:
        """The first of the steps from which there is a gap until `last`, or else their end."""
        full = bisect_left(steps, True, key=lambda step: self.gap(buffer, step, last) is not None)
        return steps.start + full


def _bytes(buffer: lir.BufferOp) -> range:
    start = buffer.address or 0
    return range(start, start + align(buffer.size, ALIGNMENT))


def _live_steps(
    program: lir.ProgramOp, stream: Sequence[lir.KernelOp]
) -> dict[SSAValue, list[int]]:
    """The first and the last of each buffer."""
    spans, step = {port.buffer: [0, 0] for port in ops_of(program, lir.InputOp)}, 0
    for op in stream:
        for buffer in op.buffers:
            spans.setdefault(buffer, [step, step])[1] = step
        step += not is_load(op)
    for port in ops_of(program, lir.OutputOp):
        spans.setdefault(port.buffer, [step, step])[1] = step
    return spans
