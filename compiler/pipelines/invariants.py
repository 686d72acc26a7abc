"""Checks on what a plugin's pass leaves behind, beyond those of the dialects' verifiers.

Without them, a wrong tiling, order or placement would be blamed on a later pass, or found only
when the program runs.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.first_fit import check_pressure
from ...analysis.liveness import Liveness, alignment_of, layer_name, live_ranges, steps
from ...analysis.value_numbering import Trace, first_misread, trace
from ...dialects import dfg, lir
from ...dialects.structure import container_of, ops_of
from ...passes.context import PassContext
from ...passes.dfg.assign_layouts import has_layouts
from ...passes.dfg.lower import lower_model
from ...passes.lir.emit import emit
from ...passes.target import target_of
from ...planning.placement.offsets import LiveRange, placement_fault
from ...support.errors import NpucError
from ...support.text import short_name
from .order import is_builtin


class BrokenInvariant(NpucError):
    def __init__(self, message: str, guilty: int) -> None:
        super().__init__(message)
        self.guilty = guilty
        """The place in the pipeline of the pass that broke it."""


class _Violation(NamedTuple):
    message: str
    fixed_by: str
    """The pass that would decide it afresh, if any."""


class Invariants:
    """A violation may last while plugins' passes follow, as one of them may fix it."""

    def __init__(self, passes: Sequence[ModulePass], context: PassContext) -> None:
        self.passes, self.context = passes, context
        self.was_sound, self.old = True, Trace([], {})
        self.first_violator: int | None = None

    def before(self, module: ModuleOp) -> None:
        self.was_sound = not self.context.analysis(_violation, module)
        self.old = self.context.analysis(trace, module)

    def after(self, module: ModuleOp, at: int) -> None:
        """Raise `BrokenInvariant` for what `passes[at]`, or a pass just before it, did wrong."""
        new, found = self.context.analysis(trace, module), self.context.analysis(_violation, module)
        if step := first_misread(self.old, new):
            fault = "in the new order, its input is not written yet or is overwritten"
            raise BrokenInvariant(f"{step.layer}: {fault}", at)
        if not found:
            self.first_violator = None
            # Live ranges judge only new addresses, as a later order may rightly interleave them.
            moved = not new.places.items() <= self.old.places.items()
            if moved and (fault := _overlap(module)):
                raise BrokenInvariant(fault, at)
            return
        if self.was_sound:
            self.first_violator = at
        later = self.passes[at + 1 :]
        plugin_follows = later and not is_builtin(later[0])
        may_be_fixed = plugin_follows or any(x.name == found.fixed_by for x in later)
        if self.first_violator is not None and not may_be_fixed:
            raise BrokenInvariant(found.message, self.first_violator)


def _violation(module: ModuleOp) -> _Violation | None:
    # Only a plugin's pass is checked, so most compilations need neither.
    from ...simulator import Simulation
    from .interpreter.buffers import check_instructions

    model, fixed_by = container_of(module), ""
    try:
        if isinstance(model, dfg.ModelOp) and has_layouts(model):
            _check_plan(model)
            if model.tiled:
                fixed_by, model = "dfg-tile", lower_model(model, target_of(model))
                module = ModuleOp([model])
        if isinstance(model, lir.ProgramOp):
            check_instructions(model)
            buffers = list(ops_of(model, lir.BufferOp))
            if all(x.address is None for x in buffers):
                check_pressure(module)
                return None
            fixed_by = "lir-allocate" if any(x.address is None for x in buffers) else ""
            _check_bounds(model)
            if model.synchronised and not any(x.data and x.data.payload is None for x in buffers):
                fixed_by = "lir-insert-waits"
                Simulation(emit(model))
    except NpucError as error:
        return _Violation(str(error), fixed_by)
    return None


def _check_plan(model: dfg.ModelOp) -> None:
    """A new order of kernels must keep the decisions of the memory planner valid."""
    liveness, seen = Liveness(model, target_of(model).machine), set[object]()
    for key, run in groupby(enumerate(liveness.steps), lambda x: getattr(x[1], "cascade", x[0])):
        members = list(run)
        if key and key in seen:
            raise NpucError(f"{getattr(members[0][1], 'layer', '')}: it is parted from its cascade")
        seen.add(key)
        for step, op in members:
            if isinstance(op, dfg.KernelOp) and op.overwrites is not None:
                block = liveness.block_of(op.operands[op.overwrites])
                if block and block.last > (members[-1][0] if op.cascade else step):
                    raise NpucError(f"{op.layer}: it overwrites an operand that is read later")


def _check_bounds(program: lir.ProgramOp) -> None:
    memories = target_of(program).machine.memories
    for buffer in ops_of(program, lir.BufferOp):
        if buffer.address is None:
            raise NpucError(f"{_describe(buffer)} has no address in {buffer.memory}")
        memory, end = memories.get(buffer.memory), buffer.address + buffer.size
        if memory and not memory.elastic and end > memory.size:
            where = f"{end:,}, and {buffer.memory} has {memory.size:,} bytes"
            raise NpucError(f"{_describe(buffer)} ends at {where}")


def _overlap(module: ModuleOp) -> str | None:
    """Of buffers that are live together and share bytes, or of one that is misaligned."""
    placed = [op for op in ops_of(module, lir.BufferOp) if op.address is not None]
    if not placed:
        return None
    machine, working = target_of(container_of(module, lir.ProgramOp)).machine, live_ranges(module)
    last = max(steps(module).values(), default=0)
    for name in dict.fromkeys(op.memory for op in placed):
        buffers = [op for op in placed if op.memory == name]
        ranges = [working.get(op.result, LiveRange(op.size, 0, last)) for op in buffers]
        addresses, names = [op.address or 0 for op in buffers], list(map(_describe, buffers))
        if fault := placement_fault(ranges, addresses, alignment_of(machine, name), names):
            return f"in {name}, {fault}"
    return None


def _describe(buffer: lir.BufferOp) -> str:
    """By one of the layers that use it."""
    users = (use.operation for use in buffer.result.uses)
    first = min((layer_name(op) for op in users if isinstance(op, lir.InstructionOp)), default="")
    return f"a buffer of {short_name(first, 60)}" if first else "a buffer"
