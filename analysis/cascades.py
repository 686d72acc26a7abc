"""Which kernels of a `dfg` model can form cascades, and what those then keep in memory."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from xdsl.ir import SSAValue

from ..dialects import dfg
from ..isa.machine import Device, Machine
from ..isa.strides import Blocked
from ..isa.views import ITEM_BYTES
from ..planning.placement.offsets import LiveRange
from ..planning.placement.spilling import live_bytes
from ..planning.tiling.cascades import (
    Demand,
    ReceptiveField,
    StripeSchedule,
    add_demands,
    receptive_fields,
)
from .costs import has_buffers
from .liveness import Block, Liveness

_STRIPE_HEIGHTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512)


def stripe_heights(length: int, thorough: bool) -> list[int]:
    """Those that are worth trying for a result of that many rows."""
    even = {-(-length // parts) for parts in range(2, 33 if thorough else 5)}
    return sorted(rows for rows in {*_STRIPE_HEIGHTS, *even} if rows < length)


class Member(NamedTuple):
    """A kernel of a cascade."""

    step: int
    schedule: StripeSchedule
    slots: int
    """The rows of its result's rolling buffer. 0 if the result is kept whole."""
    demands: dict[SSAValue, Demand | None]
    """What it and the later members ask of each tensor. The next member changes it."""


class CascadeAnalysis:
    """The steps of a model with layouts, and the bytes of the NPU's working memory at each."""

    def __init__(
        self, model: dfg.ModelOp, machine: Machine, devices: Collection[Device] = ("npu",)
    ) -> None:
        """Only the kernels of `devices` join cascades."""
        self.machine, self.devices = machine, devices
        self.liveness = Liveness(model, machine)
        self.steps = self.liveness.steps
        blocks = [block for block in self.liveness.blocks.values() if self.is_working(block)]
        self.live = live_bytes(
            [LiveRange(b.size, b.first, b.last) for b in blocks], len(self.steps)
        )
        """At each step, with no cascade and nothing in place."""
        self.allocated = [0] * len(self.steps)
        """The bytes that become live at each step."""
        for block in blocks:
            self.allocated[block.first] += block.size
        self.receptive_fields = cache(self._receptive_fields)
        self.operand_blocks = cache(self._operand_blocks)

    def members(self, last: int, axis: int, rows: int, backwards: bool = False) -> Iterator[Member]:
        """The steps that can join a cascade that ends at `last` in such stripes, last first."""
        demands: dict[SSAValue, Demand | None] = {}
        region, aliased = self.steps[last].parent_op(), set[Block]()
        for step in range(last, -1, -1):
            op, fields = self.steps[step], self.receptive_fields(step, axis, backwards)
            if fields is None or op.parent_op() is not region:
                return
            demand, block = demands.get(op.results[0]), self.liveness.block_of(op.results[0])
            if step < last and (demand is None or block in aliased):
                return
            schedule, slots = demand.schedule if demand else StripeSchedule(rows), 0
            rolls = demand and self.sole_block(op) and block and block.last <= last
            if demand and rolls and demand.slots < self.kernel(step).tensor.shape[axis]:
                slots = demand.slots
            inputs = [dfg.definition(value) for value in op.operands]
            add_demands(demands, inputs, fields, schedule)
            for value, source in zip(inputs, self.operand_blocks(step), strict=True):
                if source and value is not source.value:
                    demands[source.value] = None
                    if isinstance(value.owner, dfg.ViewOp):
                        aliased.add(source)
            yield Member(step, schedule, slots, demands)

    def is_working(self, block: Block) -> bool:
        maker = block.makers[0]
        return maker.memory == self.machine.npu.working and not isinstance(maker, dfg.StateOp)

    def sole_block(self, op: object) -> Block | None:
        """The block of a kernel's only result, if it is in working memory and is not shared."""
        if not isinstance(op, dfg.KernelOp) or len(op.results) != 1:
            return None
        block = self.liveness.blocks.get(op.results[0])
        return block if block and len(block.makers) == 1 and self.is_working(block) else None

    def dies_within(self, block: Block, first: int, last: int) -> bool:
        """Whether the block is last read in these steps, so that a result may take its bytes."""
        ends = first <= block.last <= last and block.last < len(self.steps) - 1
        return ends and self.is_working(block) and len(block.makers) == 1

    def kernel(self, step: int) -> dfg.KernelOp:
        op = self.steps[step]
        assert isinstance(op, dfg.KernelOp)
        return op

    def _operand_blocks(self, step: int) -> list[Block | None]:
        return [self.liveness.block_of(value) for value in self.steps[step].operands]

    def _receptive_fields(
        self, step: int, axis: int, backwards: bool = False
    ) -> list[ReceptiveField | None] | None:
        op = self.steps[step]
        if not isinstance(op, dfg.KernelOp) or op.joined or len(op.results) != 1:
            return None
        if op in self.liveness.loops:
            return None  # All tensors of a loop are live throughout it.
        shape, dtype, _, strides = op.tensor
        if len(shape) != 4 or shape[axis] < 2 or not strides or op.device not in self.devices:
            return None
        if has_buffers(op, self.machine):
            return None  # A stripe has one level, and buffers need their own.
        if axis < 3 and strides[axis] == ITEM_BYTES[dtype]:
            return None  # Stripes must not cut the rows that the NPU works along.
        if isinstance(strides[axis], Blocked):
            return None  # Nor must they cut blocks.
        inputs, outputs = op.specs
        return receptive_fields(op.kernel, inputs, outputs[0], axis, backwards)
