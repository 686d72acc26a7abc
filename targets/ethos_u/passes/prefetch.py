"""Load weights and tables while earlier operations run, into bytes that would be idle."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.structure import container_of, ops_of
from ....isa.machine import Machine
from ....passes.context import PassContext
from ....passes.lir.prefetch import Prefetch
from ..chip import ALIGNMENT, round_up
from ..cost import passes
from ..machine import DMA, TABLES
from ..operations import Operation, Weighted
from .durations import duration
from .transfers import new_buffer, transfer

_LEAST_GAIN = 200
"""In cycles. Less does not pay for a transfer's commands."""
_LOOKAHEAD = 8
"""How many loads that find no room may be passed over, if their weights can stay in flash."""


@dataclass(frozen=True)
class PrefetchConstants(Prefetch):
    """Start each load as early as the flash is idle and the arena has a gap for it.

    It runs on placed buffers, so a load moves only where it is known to fit. The arena grows only
    up to `limit`. With a `distance` of 1, only the next operation's constants are loaded. With
    more, weights that were to be read from flash are loaded too.
    """

    name = "ethos-u-prefetch"
    needs = ("lir-allocate",)
    precedes = ("lir-insert-waits",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program, machine = container_of(op, lir.ProgramOp), PassContext.of(ctx, op).target.machine
        stream = [x for x in program.commands("run") if isinstance(x, lir.KernelOp)]
        if self.distance < 1:
            return
        arena = _Arena(program, machine, stream, self.limit)
        for on_host, section in groupby(stream, lambda x: x.unit == "host"):
            if not on_host:
                _Scheduler(program, machine, arena, self.distance).schedule(list(section))


def _is_load(op: lir.InstructionOp) -> bool:
    return op.engine == DMA and lir.buffer_of(op.buffers[0]).role == "resident"


class _Arena:
    """Which bytes of the arena and the tables are in use in each step. Loads are no steps."""

    def __init__(
        self,
        program: lir.ProgramOp,
        machine: Machine,
        stream: Sequence[lir.KernelOp],
        limit: int | None,
    ) -> None:
        self.memory = machine.npu.working
        self.steps = {op: n for n, op in enumerate(x for x in stream if not _is_load(x))}
        spans = {port.buffer: [0, 0] for port in ops_of(program, lir.InputOp)}
        step = 0
        for op in stream:
            for buffer in op.buffers:
                spans.setdefault(buffer, [step, step])[1] = step
            step += op in self.steps
        for port in ops_of(program, lir.OutputOp):
            spans.setdefault(port.buffer, [step, step])[1] = step
        buffers = list(ops_of(program, lir.BufferOp))
        self.rows: dict[SSAValue, int] = {
            x.result: n
            for n, x in enumerate(x for x in buffers if x.role == "working" and x.result in spans)
        }
        self.uses = np.array(
            [
                (*self._bytes(lir.buffer_of(x)), *spans[x], lir.buffer_of(x).memory == TABLES)
                for x in self.rows
            ],
            int,
        ).reshape(-1, 5)
        """For each working buffer: its first byte and its end, its first and last step, and whether
        it is a table."""
        here = [x for x in buffers if x.memory == self.memory]
        self.bottom = max((self._bytes(x)[1] for x in here if x.role != "working"), default=0)
        top = max((self._bytes(x)[1] for x in here), default=0)
        wanted = self.bottom + (limit or 0)
        self.top = max(top, min(wanted, machine.memories[self.memory].size))

    @staticmethod
    def _bytes(buffer: lir.BufferOp) -> tuple[int, int]:
        start = buffer.address or 0
        return start, start + round_up(buffer.size, ALIGNMENT)

    def gap(self, buffer: SSAValue, first: int, last: int) -> int | None:
        """The lowest address at which a buffer would be alone during those steps. A table stays."""
        op, (_, _, firsts, lasts, tables) = lir.buffer_of(buffer), self.uses.T
        others = (firsts <= last) & (lasts >= first) & (tables == (op.memory == TABLES))
        others[self.rows.get(buffer, slice(0))] = False
        address, top = self._bytes(op) if op.memory == TABLES else (self.bottom, self.top)
        for start, end in sorted(self.uses[others, :2].tolist()):
            if start >= address + op.size:
                break
            address = max(address, end)
        return address if address + op.size <= top else None

    def first_room(self, buffer: SSAValue, steps: range, last: int) -> int:
        """The first of the steps from which there is a gap until `last`, or else their end."""
        fits = bisect_left(steps, True, key=lambda step: self.gap(buffer, step, last) is not None)
        return steps.start + fits

    def occupy(self, buffer: SSAValue, address: int, first: int, last: int) -> None:
        op = lir.buffer_of(buffer)
        if op.memory != TABLES:
            op.address, op.tie = address, None
        if buffer not in self.rows:
            self.rows[buffer], self.uses = len(self.uses), np.vstack([self.uses, np.zeros(5, int)])
        self.uses[self.rows[buffer]] = *self._bytes(op), first, last, op.memory == TABLES


@dataclass(eq=False)
class _Load:
    source: SSAValue
    readers: list[lir.KernelOp]
    op: lir.KernelOp | None = None
    """None while the readers take their weights straight from flash."""
    earliest: int = 0
    """The first step at which it may have room, as far as is known."""


class _Scheduler:
    """Follows one section in estimated time. After each operation is issued, it issues loads until
    the flash is busy up to that operation's end. Any further load would hold up the next operation,
    as only one transfer is in flight."""

    def __init__(
        self, program: lir.ProgramOp, machine: Machine, arena: _Arena, distance: int
    ) -> None:
        self.program, self.machine, self.arena, self.distance = program, machine, arena, distance
        self.flash = machine.npu.constants
        self.bandwidth = machine.memories[self.flash].bandwidth
        self.flash_free, self.end = 0.0, 0.0
        self.ready: dict[lir.KernelOp, float] = {}
        """When the loads that an operation needs have ended."""

    def schedule(self, section: Sequence[lir.KernelOp]) -> None:
        queue = self._loads(section)
        for op in (x for x in section if not _is_load(x)):
            while queue and queue[0].readers[0] is op:
                if (load := queue.pop(0)).op:
                    load.op.detach()
                    Rewriter.insert_op(load.op, InsertPoint.before(op))
                    self._issue(load, self.end)
            start = max(self.end, self.ready.get(op, 0))
            self._run(op, start)
            after: lir.KernelOp = op
            while self.flash_free < self.end and (load := self._next_load(queue, op, start)):
                assert load.op
                Rewriter.insert_op(load.op, InsertPoint.after(after))
                after = load.op
                self._issue(load, start)

    def _loads(self, section: Sequence[lir.KernelOp]) -> list[_Load]:
        """In the order of their first readers."""
        transfers = {op.buffers[1]: op for op in section if _is_load(op)}
        loads: dict[SSAValue, _Load] = {}
        for op in (x for x in section if isinstance(x.kernel, Operation)):
            for buffer in dict.fromkeys(op.buffers):
                if load := transfers.get(buffer):
                    loads.setdefault(buffer, _Load(load.buffers[0], [], load)).readers.append(op)
            if self.distance > 1 and isinstance(op.kernel, Weighted):
                weights = lir.buffer_of(op.buffers[1])
                if (
                    weights.memory != self.arena.memory
                    and weights.size > _LEAST_GAIN * self.bandwidth
                ):
                    loads.setdefault(weights.result, _Load(weights.result, [])).readers.append(op)
        return list(loads.values())

    def _duration(self, op: lir.KernelOp, moved: SSAValue | None = None) -> float:
        """With the buffer `moved` in the arena."""
        inputs, (output,) = (
            [
                view._replace(memory=self.arena.memory if x is moved else lir.buffer_of(x).memory)
                for x, view in side
            ]
            for side in op.accesses()
        )
        return duration(self.machine, op.kernel, inputs, output)

    def _run(self, op: lir.KernelOp, start: float) -> None:
        self.end = start + self._duration(op)
        if (
            isinstance(op.kernel, Weighted)
            and (weights := lir.buffer_of(op.buffers[1])).memory == self.flash != self.arena.memory
        ):
            self.flash_free = (
                max(self.flash_free, start)
                + passes(op.kernel, op.writes[0]) * weights.size / self.bandwidth
            )
            self.end = max(self.end, self.flash_free)

    def _issue(self, load: _Load, earliest: float) -> None:
        assert load.op
        self.flash_free = max(self.flash_free, earliest) + load.op.writes[0].bytes / self.bandwidth
        self.ready[load.readers[0]] = self.flash_free

    def _next_load(self, queue: list[_Load], running: lir.KernelOp, start: float) -> _Load | None:
        """Takes the first load that has room from this operation on, and gives it that room."""
        step = self.arena.steps[running]
        for load in queue[:_LOOKAHEAD]:
            first, last = (self.arena.steps[load.readers[n]] for n in (0, -1))
            if self.distance == 1 and first > step + 1:
                break
            buffer = load.op.buffers[1] if load.op else load.source
            if load.op is None and first == step + 1 and not self._pays(load, start):
                continue
            if step >= load.earliest and self.arena.gap(buffer, step, last) is None:
                load.earliest = self.arena.first_room(buffer, range(step + 1, first), last)
            if step < load.earliest or (address := self.arena.gap(buffer, step, last)) is None:
                if load.op:
                    break
                continue
            if load.op:
                load.op.detach()
            else:
                buffer = new_buffer(self.program, self.arena.memory, lir.buffer_of(buffer).size)
                load.op = transfer(load.readers[0], load.source, buffer)
                for reader in load.readers:
                    reader.operands[2] = reader.operands[3] = buffer
            self.arena.occupy(buffer, address, step, last)
            queue.remove(load)
            return load
        return None

    def _pays(self, load: _Load, start: float) -> bool:
        """Whether the next operation ends sooner with its weights loaded than from flash."""
        loaded = max(self.flash_free, start) + lir.buffer_of(load.source).size / self.bandwidth
        direct, buffered = (
            sum(self._duration(op, moved) for op in load.readers) for moved in (None, load.source)
        )
        return max(loaded, self.end) + buffered + _LEAST_GAIN < self.end + direct
