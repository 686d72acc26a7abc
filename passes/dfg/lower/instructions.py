"""The instructions of kernels: alone and tile by tile, or together as a cascade."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ....analysis.liveness import pieces
from ....dialects import dfg
from ....isa.instructions import Call, Instruction, UnitName
from ....isa.strides import Blocked, pitch
from ....isa.views import View, align
from ....kernels import Box
from ....planning.cascades import (
    Demand,
    StripeSchedule,
    add_demands,
    head_start,
    receptive_fields,
    stripes,
)
from ....planning.tiling import Tiling
from ....support.errors import NpucError, error_context, unknown
from .buffers import Buffers


@dataclass
class _Stage:
    """The buffers through which one operand's tiles take turns."""

    slots: list[str] = field(default_factory=list[str])
    turns: int = 0
    holds: tuple[Box, View] | None = None


class _Writer:
    """Writes one kernel's tiles out, with transfers for the operands that it cannot reach."""

    def __init__(self, op: dfg.KernelOp, buffers: Buffers) -> None:
        self.op, self.buffers, machine = op, buffers, buffers.machine
        self.kernel, self.engines = op.kernel, op.engines
        self.unit: UnitName = machine.unit_name(op.kernel, op.device)
        for name in op.engines:
            if name not in machine.engines:
                raise NpucError(unknown("engine", name, machine.engines))
            if name not in machine.workers(op.device, self.unit):
                raise NpucError(
                    f"{name} cannot run {op.kernel.name} in a region of the {op.device}"
                )
        self.layer = buffers.layer(op.layer, op.operator or op.kernel.name, op.device, op.reason)
        self.homes = [buffers.view(operand, self.layer) for operand in op.operands]
        self.homes += [buffers.define(result) for result in op.results]
        self.inputs, self.outputs = op.specs
        reads, writes = machine.reach(op.engines)
        reach = [reads] * len(self.inputs) + [writes] * len(self.outputs)
        self.stages = [
            None if buffers.memory(home) in memories else _Stage()
            for home, memories in zip(self.homes, reach, strict=True)
        ]
        # Even one tile may read just a part.
        self.partial = bool(op.tile) or (any(self.stages) and len(self.outputs) == 1)
        self.working = machine.storage(op.device).working
        self.issued = 0

    def write(self, box: Box) -> list[Instruction]:
        kernel, boxes = self.kernel, [spec.whole for spec in (*self.inputs, *self.outputs)]
        if self.partial:
            kernel, boxes = kernel.tile(box, self.inputs, self.outputs[0])
            boxes = [*boxes, box]
        split, copy = len(self.inputs), self.buffers.copy
        views, loads, stores = list[View](), list[Instruction](), list[Instruction]()
        for position, (home, part, stage) in enumerate(
            zip(self.homes, boxes, self.stages, strict=True)
        ):
            view = far = _window(home, part)
            if stage and stage.holds and stage.holds[0] == part:
                view = stage.holds[1]
            elif stage:
                view = self._take_turn(stage, far)
                stage.holds = part, view
                if position >= split:
                    stores += copy(view, far, self.layer)
                elif far.bytes:
                    loads += copy(far, view, self.layer)
            views.append(view)
        worker = self.engines[self.issued % len(self.engines)]
        self.issued += 1
        call, operands = (
            Call(kernel.name, kernel.parameters()),
            (tuple(views[:split]), tuple(views[split:])),
        )
        instruction = Instruction(self.unit, worker, call, *operands, self.layer)
        whole = (view.shape == home.shape for view, home in zip(views, self.homes, strict=True))
        if self.op.source and kernel == self.kernel and all(whole):
            self.buffers.sources[instruction] = self.op.source
        return [*loads, instruction, *stores]

    def _take_turn(self, stage: _Stage, part: View) -> View:
        buffers, slots = self.buffers, self.op.buffers * len(self.engines)
        if len(stage.slots) < slots:
            stage.slots.append(buffers.new(self.working, 0, "working"))
        slot = stage.slots[stage.turns % slots]
        stage.turns += 1
        view = View(slot, 0, part.dtype, part.shape, buffers.target.layout(part.shape, part.dtype))
        if view.end > buffers.ops[slot].size:
            alignment = buffers.machine.memories[self.working].alignment
            buffers.ops[slot].size = align(view.end, alignment)
        return view


def _window(home: View, part: Box) -> View:
    """Stripes of channels never overlap, so each starts at the first slot and needs no ring."""
    view = home.window(part)
    return (
        view._replace(ring=None)
        if view.ring and view.ring.axis == 3 and not view.ring.start
        else view
    )


def write_kernel(op: dfg.KernelOp, buffers: Buffers) -> list[Instruction]:
    writer = _Writer(op, buffers)
    if op.joined:
        return _write_unjoined(op, writer)
    if op.overwrites is not None:
        if op.tile and not op.kernel.in_place:
            raise NpucError(f"a {op.kernel.name} in tiles cannot overwrite its input")
        buffers.overlay(writer.homes[-1], writer.homes[op.overwrites])
    shape = op.tensor.shape
    boxes = Tiling(op.tile or shape, op.channels_outer).boxes(shape)
    return [instruction for box in boxes for instruction in writer.write(box)]


def _write_unjoined(op: dfg.KernelOp, writer: _Writer) -> list[Instruction]:
    whole, axis = op.tensor.spec.whole, getattr(op.kernel, "axis", 0)
    copies: list[Instruction] = []
    for number, (_, span) in enumerate(pieces(op)):
        if number not in op.joined:
            place = writer.homes[-1].window((*whole[:axis], span, *whole[axis + 1 :]))
            copies += writer.buffers.copy(writer.homes[number], place, writer.layer)
    return copies


def write_cascade(
    members: Sequence[dfg.KernelOp], axis: int, buffers: Buffers
) -> list[Instruction]:
    schedules, demands = _schedules(members, axis)
    writers: list[_Writer] = []
    for op in members:
        with error_context(op.layer):
            writers.append(_Writer(op, buffers))
    lengths = [op.tensor.shape[axis] for op in members]
    if (number := members[0].overwrites) is not None:
        source, result = writers[0].homes[number], writers[-1].homes[-1]
        read = demands.get(dfg.definition(members[0].operands[number]))
        if not read or any(_interleaves(view, axis) for view in (source, result)):
            raise NpucError("a cascade can overwrite only an input that it reads row by row")
        read_row, written_row = pitch(source.strides[axis]), pitch(result.strides[axis])
        start = head_start(read, read_row, schedules[-1], lengths[-1], written_row)
        alignment = buffers.machine.memories[buffers.memory(result)].alignment
        buffers.overlay(result, source, align(start, alignment))
    code: list[Instruction] = []
    for member, rows in stripes(schedules, lengths):
        writer = writers[member]
        whole, step = writer.outputs[0].whole, -(-len(rows) // len(writer.engines))
        for start in range(0, len(rows), step):
            code += writer.write((*whole[:axis], rows[start : start + step], *whole[axis + 1 :]))
    return code


def _interleaves(view: View, axis: int) -> bool:
    """Whether a row reaches beyond the start of the next."""
    first_row = view._replace(address=0, shape=(*view.shape[:axis], 1, *view.shape[axis + 1 :]))
    stride = view.strides[axis]
    return isinstance(stride, Blocked) or first_row.end > stride


def _schedules(
    members: Sequence[dfg.KernelOp], axis: int
) -> tuple[list[StripeSchedule], dict[SSAValue, Demand | None]]:
    """The last kernel's tile sets the pace of all. The IR's tiles and slots must agree with it."""
    demands: dict[SSAValue, Demand | None] = {}
    schedules: list[StripeSchedule] = []
    for op in reversed(members):
        (inputs, outputs), asked = op.specs, demands.get(op.results[0])
        found = receptive_fields(op.kernel, inputs, outputs[0], axis)
        if found is None or (schedules and not asked):
            raise NpucError(f"{op.layer}: it cannot go stripe by stripe in its cascade")
        schedule = asked.schedule if asked else StripeSchedule(op.tile[axis])
        rows, slots = min(schedule.rows, outputs[0].shape[axis]), asked.slots if asked else 0
        if op.tile[axis] != rows or 0 < op.slots < slots:
            raise NpucError(f"{op.layer}: its cascade needs stripes of {rows} in {slots} slots")
        add_demands(demands, map(dfg.definition, op.operands), found, schedule)
        schedules.append(schedule)
    return schedules[::-1], demands
