"""The instructions of a cascade, whose kernels alternate, a stripe at a time."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects import dfg
from ....isa.instructions import Instruction
from ....isa.strides import Blocked, pitch
from ....isa.views import View
from ....planning.tiling.cascades import (
    Demand,
    StripeSchedule,
    add_demands,
    head_start,
    receptive_fields,
    stripes,
    tie_distance,
)
from ....support.errors import NpucError, error_context
from .buffers import Buffers
from .kernels import LoopNest


def lower_cascade(
    members: Sequence[dfg.KernelOp], axis: int, buffers: Buffers
) -> list[Instruction]:
    schedules, demands = _schedules(members, axis)
    nests: list[LoopNest] = []
    for op in members:
        with error_context(op.layer):
            nests.append(LoopNest(op, buffers))
    lengths, backwards = [op.tensor.shape[axis] for op in members], members[0].backwards
    if (number := members[0].overwrites) is not None:
        source, result = nests[0].operands[number].view, nests[-1].operands[-1].view
        read = demands.get(dfg.definition(members[0].operands[number]))
        if not read or any(_interleaves(view, axis) for view in (source, result)):
            raise NpucError("a cascade can overwrite only an input that it reads row by row")
        read_row, written_row = pitch(source.strides[axis]), pitch(result.strides[axis])
        start = head_start(read, read_row, schedules[-1], lengths[-1], written_row)
        start += members[0].margin
        alignment = buffers.machine.memories[buffers.memory(result)].alignment
        sizes = read_row * source.shape[axis], written_row * lengths[-1]
        buffers.overlay(result, source, tie_distance(start, *sizes, alignment, backwards))
    code: list[Instruction] = []
    for member, rows in stripes(schedules, lengths):
        if backwards:
            rows = range(lengths[member] - rows.stop, lengths[member] - rows.start)
        nest = nests[member]  # Its engines share each stripe.
        whole, step = nest.space.whole, -(-len(rows) // len(nest.engines))
        for start in range(0, len(rows), step):
            code += nest.lower((*whole[:axis], rows[start : start + step], *whole[axis + 1 :]))
    return code


def _interleaves(view: View, axis: int) -> bool:
    """Whether a row reaches beyond the start of the next."""
    first_row = view._replace(address=0, shape=(*view.shape[:axis], 1, *view.shape[axis + 1 :]))
    stride = view.strides[axis]
    return isinstance(stride, Blocked) or first_row.end > stride


def _schedules(
    members: Sequence[dfg.KernelOp], axis: int
) -> tuple[list[StripeSchedule], dict[SSAValue, Demand | None]]:
    """Each kernel's schedule, which follows from the last one's tile, and what it reads.

    Raises `NpucError` if the tiles and slots in the IR disagree with the schedules.
    """
    demands: dict[SSAValue, Demand | None] = {}
    schedules: list[StripeSchedule] = []
    for op in reversed(members):
        (inputs, outputs), asked = op.specs, demands.get(op.results[0])
        found = receptive_fields(op.kernel, inputs, outputs[0], axis, op.backwards)
        if found is None or (schedules and not asked) or op.backwards != members[0].backwards:
            raise NpucError(f"{op.layer}: it cannot go stripe by stripe in its cascade")
        tile = op.mapping.levels[0].tile
        schedule = asked.schedule if asked else StripeSchedule(tile[axis])
        rows, slots = min(schedule.rows, outputs[0].shape[axis]), asked.slots if asked else 0
        if tile[axis] != rows or 0 < op.slots < slots:
            raise NpucError(f"{op.layer}: its cascade needs stripes of {rows} in {slots} slots")
        add_demands(demands, map(dfg.definition, op.operands), found, schedule)
        schedules.append(schedule)
    return schedules[::-1], demands
