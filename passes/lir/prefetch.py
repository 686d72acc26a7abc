"""Start the loads of weights while earlier layers still compute."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.first_fit import first_fit, lasting_bytes
from ...analysis.liveness import working_ranges
from ...dialects import lir
from ...dialects.lir.declarations import buffer_of
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import align
from ...support.errors import NpucError
from ..context import PassContext

FAR_AHEAD = 64
"""The `distance` that the goal `latency` gives `lir-prefetch`."""
_SHARES = (0.97, 0.9, 0.75, 0.5, 0.0)
"""Of the working memory, to fill in turn. Gaps between buffers can defeat a plan that adds up."""


@dataclass(frozen=True)
class Prefetch(ModulePass):
    """Move each load of constants into working memory up the stream, as far as there is room.

    An engine's instructions keep their order.
    """

    name = "lir-prefetch"
    precedes = ("lir-allocate", "lir-insert-waits", "lir-split")

    distance: int = 1
    """The most layers of multiply-accumulates that a load passes."""
    limit: int | None = None
    """The most working bytes, of all memories together, to which it may raise the peak."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ctx, program = PassContext.of(ctx, op), container_of(op, lir.ProgramOp)
        if self.distance < 0:
            raise NpucError(f"the distance is {self.distance}; it must be zero or more")
        machine = ctx.target.machine
        parts = [part for part in ops_of(program, lir.PartOp) if part.when == "run"]
        if not parts:
            return
        block, working = parts[0].block, machine.npu.working
        stream = list(block.ops)
        if not any(_loads_constant(command, working) for command in stream):
            return
        room = machine.memories[working].size
        if self.limit is not None:
            before = first_fit(op)
            spare = self.limit - machine.working_bytes({n: x.working for n, x in before.items()})
            room = min(room, before[working].total + max(spare, 0))
        free = room - lasting_bytes(program, machine, working)
        planner = _Planner(program, machine, stream, free)
        for share in _SHARES:
            order = planner.order(share, self.distance)
            block.add_ops([block.detach_op(command) for command in order])
            area = first_fit(op)[working]
            # A limit of 0 asks only that the peak stays as it is.
            if area.worst_case <= room or (area.total <= room and ctx.fits(op, self.limit or None)):
                return


def _loads_constant(op: Operation, working: str) -> bool:
    if not isinstance(op, lir.InstructionOp) or op.unit != "transfer" or len(op.buffers) != 2:
        return False
    source, landing = map(buffer_of, op.buffers)
    near = landing.role == "working" and landing.memory == working
    return near and source.role == "resident" and source.memory != working


class _Planner:
    def __init__(
        self, program: lir.ProgramOp, machine: Machine, stream: Sequence[Operation], room: int
    ) -> None:
        """`room` is the bytes that working buffers may take."""
        self.stream, self.working, self.room = stream, machine.npu.working, room
        self.alignment = machine.memories[self.working].alignment
        self.live = np.zeros(len(stream), np.int64)
        # The steps of the load-time code and of the inputs come before the stream.
        start = 1 + len(program.commands("load"))
        for live in working_ranges(program, machine).get(self.working, {}).values():
            self.live[max(live.first - start, 0) : max(live.last + 1 - start, 0)] += live.size

    def order(self, share: float, distance: int) -> list[Operation]:
        """The stream, with each load as early as `share` of the room allows."""
        live = self.live.copy()
        goes_before = list(range(len(self.stream)))
        barriers: dict[SSAValue | str, int] = {}
        """By buffer and by engine, the earliest place for its next instruction."""
        started: set[SSAValue] = set()
        firsts: list[int] = []
        """The steps at which a layer starts its multiply-accumulates."""
        for step, command in enumerate(self.stream):
            if _loads_constant(command, self.working):
                assert isinstance(command, lir.InstructionOp)
                landing = command.buffers[1]
                passed = distance + (command.source_layer in started)
                horizon = min(firsts[-passed:], default=step) if distance else step
                earliest = max(horizon, barriers.get(command.engine, 0), barriers.get(landing, 0))
                size = align(buffer_of(landing).size, self.alignment)
                if landing in barriers:  # An earlier instruction uses it, so it is live already.
                    size = 0
                full = np.flatnonzero(live[earliest:step] + size > share * self.room)
                place = goes_before[step] = earliest + (int(full[-1]) + 1 if len(full) else 0)
                live[place:step] += size
                barriers[command.engine] = barriers[landing] = place
                continue
            for op in ops_of(command, lir.InstructionOp):
                barriers.update(dict.fromkeys([op.engine, *op.buffers], step + 1))
                if op.multiplies and op.source_layer not in started:
                    started.add(op.source_layer)
                    if firsts[-1:] != [step]:
                        firsts.append(step)
        steps = sorted(
            range(len(self.stream)), key=lambda n: (goes_before[n], goes_before[n] == n, n)
        )
        return [self.stream[step] for step in steps]
