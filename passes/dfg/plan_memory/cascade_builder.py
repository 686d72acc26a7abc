"""The ways to run each stretch of a model's steps: alone, in place, or as a cascade."""

from collections.abc import Iterator, Sequence
from functools import cache

from xdsl.ir import SSAValue

from ....analysis.costs import kernel_cycles, unit_for
from ....analysis.liveness import Block, Liveness, users, view_of
from ....dialects import dfg
from ....dialects.tensors import tensor_of
from ....isa.strides import Blocked, Strides, offset, pitch
from ....isa.views import ITEM_BYTES, align, extent
from ....kernels import Shape
from ....planning.cascades import (
    Demand,
    ReceptiveField,
    StripeSchedule,
    add_demands,
    head_start,
    receptive_fields,
)
from ....planning.frontier import Option
from ....planning.in_place import may_overwrite
from ....planning.placement import LiveRange
from ....planning.spilling import live_bytes
from ...target import Target
from ..assign_layouts import lay_out

_TOKEN_CYCLES = 2**-16
"""Tied buffers of different sizes are awkward to place. This price keeps them for real need."""
_FEW_STRIPES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512)


class CascadeBuilder:
    """Figures cover the NPU's working memory. Applying a plan leaves this object out of date."""

    def __init__(self, model: dfg.ModelOp, target: Target, host: bool = True) -> None:
        self.target, self.machine = target, target.machine
        self.devices = ("npu", "host") if host else ("npu",)
        self.alignment = self.machine.memories[self.machine.npu.working].alignment
        self.liveness = Liveness(model, self.machine)
        self.steps = self.liveness.steps
        blocks = [block for block in self.liveness.blocks.values() if self._counts(block)]
        self.live = live_bytes(
            [LiveRange(b.size, b.first, b.last) for b in blocks], len(self.steps)
        )
        self.born = [0] * len(self.steps)
        for block in blocks:
            self.born[block.first] += block.size
        self.receptive_fields, self.stripe_cycles = (
            cache(self._receptive_fields),
            cache(self._stripe_cycles),
        )
        self.blocks, self.ring_bytes = cache(self._blocks), cache(self._ring_bytes)
        self.cycles = [
            kernel_cycles(op, self.machine) if isinstance(op, dfg.KernelOp) and not op.joined else 0
            for op in self.steps
        ]

    def single(self) -> Iterator[Option]:
        for step, op in enumerate(self.steps):
            yield Option(step, step, self.live[step], self.cycles[step])
            if not isinstance(op, dfg.KernelOp) or not (result := self._own_block(op)):
                continue
            if op.device not in self.devices:
                continue
            unit, views = unit_for(op, self.machine), [view_of(value) for value in op.operands]
            for number, block in enumerate(self.blocks(step)):
                if not (unit and block and self._may_give_up(block, step, step)):
                    continue
                readers = [n for n, other in enumerate(self.blocks(step)) if other is block]
                if all(
                    dfg.definition(op.operands[n]) is block.value
                    and may_overwrite(unit, op.kernel, views, n, view_of(result.value))
                    for n in readers
                ):
                    peak = self.live[step] - min(block.size, result.size)
                    reads_last = block.first == step - 1
                    cycles = self.cycles[step] + _TOKEN_CYCLES * (block.size != result.size)
                    yield Option(step, step, peak, cycles, None, 0, number, reads_last)
                    break

    def devices_can_overlap(self) -> bool:
        """Whether some kernel of the host and some of the NPU need nothing of each other."""
        ancestors: dict[object, int] = {}  # Sets of steps, as bits.
        earlier = {"host": 0, "npu": 0}
        for step, op in enumerate(self.steps):
            ancestors[op] = 1 << step
            for value in op.operands:
                ancestors[op] |= ancestors.get(dfg.storage(value).owner, 0)
            if isinstance(op, dfg.KernelOp):
                if earlier["host" if op.device == "npu" else "npu"] & ~ancestors[op]:
                    return True
                earlier[op.device] |= 1 << step
        return False

    def cascades(self, longest: int, thorough: bool) -> Iterator[Option]:
        for last, op in enumerate(self.steps):
            for axis in (1, 2, 3):
                if isinstance(op, dfg.KernelOp) and self.receptive_fields(last, axis) is not None:
                    length = op.tensor.shape[axis]
                    even = {-(-length // parts) for parts in range(2, 33 if thorough else 5)}
                    for rows in sorted(n for n in {*_FEW_STRIPES, *even} if n < length):
                        yield from self._ending_at(last, axis, rows, longest)

    def apply(self, options: Sequence[Option]) -> None:
        """Write the options into the model."""
        cascades = [(x, self._members(x)) for x in options if x.axis is not None]
        for option in options:
            if option.overwrites is not None:
                self._kernel(option.first).overwrites = option.overwrites
        for number, (option, members) in enumerate(cascades):
            axis = option.axis or 0
            for op, rows, slots in members:
                shape = op.tensor.shape
                op.cascade, op.slots = (number, axis), slots
                stripe = _resized(shape, axis, min(rows, shape[axis]))
                op.mapping = dfg.Mapping((dfg.Level(stripe),))
                if slots:
                    lay_out(
                        op.results[0],
                        self.target.layout(_resized(shape, axis, slots), op.tensor.dtype),
                    )
            if option.overwrites is not None:
                for value in (members[0][0].operands[option.overwrites], members[-1][0].results[0]):
                    lay_out(dfg.definition(value), self._row_by_row(value, axis))

    def _members(self, option: Option) -> list[tuple[dfg.KernelOp, int, int]]:
        """Each kernel, the rows of its stripes, and the slots of any rolling buffer."""
        found: list[tuple[dfg.KernelOp, int, int]] = []
        for step, schedule, slots, _ in self._backwards(option.last, option.axis or 0, option.rows):
            found.append((self._kernel(step), schedule.rows, slots))
            if step == option.first:
                break
        return found[::-1]

    def _ending_at(self, last: int, axis: int, rows: int, longest: int) -> Iterator[Option]:
        cycles, saved, born = 0.0, 0, 0
        for step, schedule, slots, demands in self._backwards(last, axis, rows):
            if last - step >= longest:
                return
            op = self._kernel(step)
            length = op.tensor.shape[axis]
            each, per_row = self.stripe_cycles(step, axis, min(schedule.rows, length))
            cycles += len(schedule.rounds(length)) * each + length * per_row
            if slots:
                saved += self.liveness.blocks[op.results[0]].size - self.ring_bytes(
                    step, axis, slots
                )
            peak = self.live[step] + born - saved
            born += self.born[step]
            option = Option(step, last, peak, cycles, axis, rows)
            if saved:
                yield option
            if overlaid := self._overlaid(option, demands):
                yield overlaid

    def _backwards(
        self, last: int, axis: int, rows: int
    ) -> Iterator[tuple[int, StripeSchedule, int, dict[SSAValue, Demand | None]]]:
        """Each step that can join, its pace and its slots, and what is then asked of each value."""
        demands: dict[SSAValue, Demand | None] = {}
        region, aliased = self.steps[last].parent_op(), set[Block]()
        for step in range(last, -1, -1):
            op, found = self.steps[step], self.receptive_fields(step, axis)
            if found is None or op.parent_op() is not region:
                return
            asked, block = demands.get(op.results[0]), self.liveness.block_of(op.results[0])
            if step < last and (asked is None or block in aliased):
                return
            schedule, slots = asked.schedule if asked else StripeSchedule(rows), 0
            rolls = asked and self._own_block(op) and block and block.last <= last
            if asked and rolls and asked.slots < self._kernel(step).tensor.shape[axis]:
                slots = asked.slots
            inputs = [dfg.definition(value) for value in op.operands]
            add_demands(demands, inputs, found, schedule)
            for value, source in zip(inputs, self.blocks(step), strict=True):
                if source and value is not source.value:
                    aliased.update([source] * isinstance(value.owner, dfg.ViewOp))
                    demands[source.value] = None
            yield step, schedule, slots, demands

    def _overlaid(self, option: Option, demands: dict[SSAValue, Demand | None]) -> Option | None:
        """The same cascade, with its result over the rows of input that it has finished with."""
        first, last, axis = option.first, option.last, option.axis or 0
        source, result = self.blocks(first)[0], self._own_block(self.steps[last])
        if not (source and result and (read := demands.get(source.value))) or axis == 3:
            return None
        fresh = source.first == first - 1 and self._may_give_up(source, first, last)
        # Only the next step knows of the result's new layout, so no later one may overwrite it.
        if not fresh or result.last not in (last + 1, len(self.steps) - 1):
            return None
        readers = (user for block in (source, result) for user in users(block.value))
        if not all(isinstance(user, dfg.KernelOp | dfg.OutputOp) for user in readers):
            return None
        rows_in, rows_out = (pitch(self._row_by_row(x.value, axis)[axis]) for x in (source, result))
        length_in, length_out = (tensor_of(x.value).shape[axis] for x in (source, result))
        start = align(
            head_start(read, rows_in, StripeSchedule(option.rows), length_out, rows_out),
            self.alignment,
        )
        both = align(max(start + rows_in * length_in, rows_out * length_out), self.alignment)
        saved = source.size + result.size - both
        return (
            option._replace(peak=option.peak - saved, overwrites=0, reads_last=True)
            if saved > 0
            else None
        )

    def _counts(self, block: Block) -> bool:
        maker = block.makers[0]
        return maker.memory == self.machine.npu.working and not isinstance(maker, dfg.StateOp)

    def _own_block(self, op: object) -> Block | None:
        """If the kernel has one result, with working bytes that it shares with no other."""
        if not isinstance(op, dfg.KernelOp) or len(op.results) != 1:
            return None
        block = self.liveness.blocks.get(op.results[0])
        return block if block and len(block.makers) == 1 and self._counts(block) else None

    def _may_give_up(self, block: Block, first: int, last: int) -> bool:
        ends = first <= block.last <= last and block.last < len(self.steps) - 1
        return ends and self._counts(block) and len(block.makers) == 1

    def _kernel(self, step: int) -> dfg.KernelOp:
        op = self.steps[step]
        assert isinstance(op, dfg.KernelOp)
        return op

    def _blocks(self, step: int) -> list[Block | None]:
        return [self.liveness.block_of(value) for value in self.steps[step].operands]

    def _receptive_fields(self, step: int, axis: int) -> list[ReceptiveField | None] | None:
        op = self.steps[step]
        if not isinstance(op, dfg.KernelOp) or op.joined or len(op.results) != 1:
            return None
        shape, dtype, _, strides = op.tensor
        if len(shape) != 4 or shape[axis] < 2 or not strides or op.device not in self.devices:
            return None
        if axis < 3 and strides[axis] == ITEM_BYTES[dtype]:
            return None  # Stripes must not cut the rows that the NPU works along.
        if isinstance(strides[axis], Blocked):
            return None  # Nor must they cut blocks.
        inputs, outputs = op.specs
        return receptive_fields(op.kernel, inputs, outputs[0], axis)

    def _stripe_cycles(self, step: int, axis: int, rows: int) -> tuple[float, float]:
        """For each stripe and for each row, on the line through one stripe and the whole."""
        op = self._kernel(step)
        whole, length = op.tensor.spec.whole, op.tensor.shape[axis]
        if rows == length:
            return self.cycles[step], 0
        start = min(rows, length - rows)
        box = *whole[:axis], range(start, start + rows), *whole[axis + 1 :]
        part = kernel_cycles(op, self.machine, box)
        per_row = min(max(self.cycles[step] - part, 0) / (length - rows), part / rows)
        return part - rows * per_row, per_row

    def _ring_bytes(self, step: int, axis: int, slots: int) -> int:
        tensor = self._kernel(step).tensor
        shape = _resized(tensor.shape, axis, slots)
        return align(
            extent(shape, self.target.layout(shape, tensor.dtype), tensor.dtype), self.alignment
        )

    def _row_by_row(self, value: SSAValue, axis: int) -> Strides:
        """Strides with the axis outermost, and the target's layout within each of its rows."""
        tensor = tensor_of(value)
        row = _resized(tensor.shape, axis, 1)
        strides = self.target.layout(row, tensor.dtype)
        sizes = (
            offset(stride, align(n, stride.size) if isinstance(stride, Blocked) else n)
            for n, stride in zip(row, strides, strict=True)
        )
        return *strides[:axis], max(sizes), *strides[axis + 1 :]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return *shape[:axis], size, *shape[axis + 1 :]
