"""Load weights and tables while earlier operations run, into bytes that would be idle."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from .....dialects import lir
from .....dialects.structure import container_of
from .....isa.machine import Machine
from .....kernels.base import require
from .....passes.context import PassContext
from .....passes.lir.emit import extra_working_bytes
from .....passes.lir.prefetch import Prefetch
from ...chip import TABLE_SLOT
from ...cost import passes
from ...machine import TABLES
from ...operations import Weighted
from ..durations import Durations
from ..transfers import is_load, new_buffer, transfer, weights_in_flash
from .arena import Arena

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
        require(self.distance >= 0, f"the distance is {self.distance}; it must be zero or more")
        if not self.distance:
            return
        program, machine = container_of(op, lir.ProgramOp), PassContext.of(ctx, op).target.machine
        stream = [x for x in program.commands("run") if isinstance(x, lir.KernelOp)]
        arena = Arena(program, machine, stream)
        if self.limit:
            allowed = arena.bottom + self.limit - extra_working_bytes(op)
            arena.top = max(arena.top, min(allowed, machine.memories[arena.memory].size))
        for on_host, section in groupby(stream, lambda x: x.unit == "host"):
            if not on_host:
                _Scheduler(program, machine, arena, self.distance).schedule(list(section))


@dataclass(eq=False)
class _Load:
    source: SSAValue
    op: lir.KernelOp | None = None
    """None while the readers take their weights straight from flash."""
    earliest: int = 0
    """The first step at which it may have room, as far as is known."""
    readers: list[lir.KernelOp] = field(default_factory=list[lir.KernelOp])


class _Scheduler:
    """Follows one section in estimated time. After each operation is issued, it issues loads until
    the flash is busy up to that operation's end. Any further load would hold up the next operation,
    as only one transfer is in flight."""

    def __init__(
        self, program: lir.ProgramOp, machine: Machine, arena: Arena, distance: int
    ) -> None:
        self.program, self.machine, self.arena, self.distance = program, machine, arena, distance
        self.bandwidth = machine.memories[machine.npu.constants].bandwidth
        self.start = self.end = self.flash_free = 0.0
        """Of the latest operation, and when the flash has given all that was asked of it."""
        self.ready: dict[lir.KernelOp, float] = {}
        """When the loads that an operation needs have ended."""
        self._gain = cache(self._cycles_saved)

    def schedule(self, section: Sequence[lir.KernelOp]) -> None:
        queue = self._loads(section)
        for op in (x for x in section if not is_load(x)):
            while queue and queue[0].readers[0] is op:
                if (load := queue.popleft()).op:
                    self._issue(load, InsertPoint.before(op), self.end)
            self._run(op)
            latest, step = op, self.arena.steps[op]
            while self.flash_free < self.end and (load := self._next_load(queue, step)):
                queue.remove(load)
                latest = self._issue(load, InsertPoint.after(latest), self.start)

    def _loads(self, section: Sequence[lir.KernelOp]) -> deque[_Load]:
        """In the order of their first readers. A table waits for the readers of those it evicts."""
        queue, filling = deque[_Load](), dict[tuple[SSAValue, int], _Load]()
        last_reads: dict[int, int] = {}  # The step for each slot of the tables.
        for op in section:
            if is_load(op):
                load = filling[op.buffers[1], op.writes[0].address] = _Load(op.buffers[0], op)
                load.earliest = max((last_reads.get(x, -1) + 1 for x in _slots(op)), default=0)
                continue
            inputs, _ = op.accesses()
            weights = weights_in_flash(op) if self.distance > 1 else None
            if weights and weights.size > _LEAST_GAIN * self.bandwidth:
                filling.setdefault((weights.result, 0), _Load(weights.result))
            # One input starts where a load does: the table, the scales, or else the weights.
            for load in filter(None, (filling.get((x, view.address)) for x, view in inputs)):
                if not load.readers:
                    queue.append(load)
                load.readers.append(op)
            last_reads |= dict.fromkeys(_slots(op), self.arena.steps[op])
        return queue

    def _next_load(self, queue: deque[_Load], step: int) -> _Load | None:
        """The first that has room from this step on. It is given that room."""
        for load in islice(queue, _LOOKAHEAD):
            following = self.arena.instructions[step + 1]
            if self.distance == 1 and load.readers[0] is not following:
                break
            if load.op is None and not self._pays(load, following):
                continue
            if self._make_room(load, step):
                return load
            if load.op:
                break
        return None

    def _make_room(self, load: _Load, step: int) -> bool:
        if step < load.earliest:
            return False
        if load.op and _slots(load.op):
            return True
        first, last = (self.arena.steps[load.readers[n]] for n in (0, -1))
        buffer = load.op.buffers[1] if load.op else load.source
        if (address := self.arena.gap(buffer, step, last)) is None:
            load.earliest = self.arena.first_room(buffer, range(step + 1, first), last)
            return False
        buffer = buffer if load.op else self._buffer_weights(load)
        lir.buffer_of(buffer).address = address
        self.arena.occupy(buffer, step, last)
        return True

    def _buffer_weights(self, load: _Load) -> SSAValue:
        size = lir.buffer_of(load.source).size
        buffer = new_buffer(self.program, self.arena.memory, size)
        load.op = transfer(load.readers[0], load.source, buffer, size)
        for reader in load.readers:
            reader.operands = [buffer if x is load.source else x for x in reader.operands]
        return buffer

    def _pays(self, load: _Load, following: lir.KernelOp) -> bool:
        """Whether weights gain more in the arena than their load delays the following operation,
        which may need them, or the flash."""
        loading = lir.buffer_of(load.source).size / self.bandwidth
        overrun = max(self.flash_free, self.start) + loading - self.end
        if following is load.readers[0]:
            return self._gain(load) > max(overrun, 0) + _LEAST_GAIN
        return overrun <= 0 or not weights_in_flash(following) or overrun <= self._gain(load)

    def _cycles_saved(self, load: _Load) -> float:
        return sum(x.direct - x.buffered for x in map(self._durations, load.readers))

    def _issue(self, load: _Load, point: InsertPoint, time: float) -> lir.KernelOp:
        assert load.op
        if point.insert_before is not load.op:
            if load.op.parent:
                load.op.detach()
            Rewriter.insert_op(load.op, point)
        self.flash_free = max(self.flash_free, time) + load.op.writes[0].bytes / self.bandwidth
        self.ready[load.readers[0]] = self.flash_free
        return load.op

    def _run(self, op: lir.KernelOp) -> None:
        self.start = max(self.end, self.ready.get(op, 0))
        self.end = self.start + self._durations(op).direct
        if isinstance(op.kernel, Weighted) and (weights := weights_in_flash(op)):
            reading = passes(op.kernel, op.writes[0]) * weights.size / self.bandwidth
            self.flash_free = max(self.flash_free, self.start) + reading
            self.end = max(self.end, self.flash_free)

    def _durations(self, op: lir.KernelOp) -> Durations:
        reads, writes = op.accesses()
        *inputs, output = (lir.placed_view(*access) for access in (*reads, *writes))
        return Durations.of(self.machine, op.kernel, inputs, output)


def _slots(op: lir.KernelOp) -> list[int]:
    """The addresses of the tables' slots that it reads or writes."""
    reads, writes = op.accesses()
    tables = (view for x, view in (*reads, *writes) if lir.buffer_of(x).memory == TABLES)
    return [slot for view in tables for slot in range(view.start, view.end, TABLE_SLOT)]
