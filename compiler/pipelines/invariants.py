"""Checks on what a plugin's pass leaves behind, beyond those of the dialects' verifiers.

Without them, a wrong tiling, order or placement would be blamed on a later pass, or found only
when the program runs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.liveness import Liveness, check_addresses, describe_buffer, pressure
from ...dialects import dfg, lir
from ...dialects.structure import container_of, ops_of
from ...isa.views import View
from ...passes.context import PassContext
from ...passes.dfg.assign_layouts import has_layouts
from ...passes.dfg.lower import lower_model
from ...passes.lir.emit import emit
from ...passes.target import target_of
from ...simulator import Simulation
from ...simulator.values import Window
from ...support.errors import NpucError
from ...support.limits import MAX_INSTRUCTIONS
from .interpreter.buffers import check_instructions
from .order import is_builtin

_Accesses = tuple[tuple[SSAValue, View], ...]


class _Violation(NamedTuple):
    message: str
    fixed_by: str = ""
    """The pass that would decide it afresh."""


class _Step(NamedTuple):
    layer: str
    reads: _Accesses
    writes: _Accesses


class _Trace(NamedTuple):
    """What a program reads and writes, in the order of its stream."""

    steps: list[_Step]
    homes: dict[SSAValue, tuple[object, int, int]]
    """For each buffer: its memory or else its tie's group, its offset there, and its size."""


class Invariants:
    """A violation may last while plugins' passes follow, as one of them may fix it."""

    def __init__(self, passes: Sequence[ModulePass], context: PassContext) -> None:
        self.passes, self.context = passes, context
        self.was_sound, self.old = True, _Trace([], {})
        self.first_violator: int | None = None

    def before(self, module: ModuleOp) -> None:
        self.was_sound = not self.context.analysis(_violation, module)
        self.old = self.context.analysis(_trace, module)

    def after(self, module: ModuleOp, at: int) -> tuple[int, str] | None:
        """The place of the guilty pass, and what it did."""
        later, new = self.passes[at + 1 :], self.context.analysis(_trace, module)
        found = self.context.analysis(_violation, module)
        if message := _misread(self.old, new) or (not found and _misplaced(module, self.old, new)):
            return at, message
        if self.was_sound or not found:
            self.first_violator = at if found else None
        if not found or self.first_violator is None or (later and not is_builtin(later[0])):
            return None
        fixed = any(step.name == found.fixed_by for step in later)
        return None if fixed else (self.first_violator, found.message)


def _violation(module: ModuleOp) -> _Violation | None:
    model, fixed_by = container_of(module), ""
    try:
        if isinstance(model, dfg.ModelOp) and has_layouts(model):
            _check_plan(model)
            if model.tiled:
                fixed_by, model = "dfg-tile", lower_model(model, target_of(model))
                module = ModuleOp([model])
        if isinstance(model, lir.ProgramOp):
            check_instructions(model)
            if all(buffer.address is None for buffer in ops_of(model, lir.BufferOp)):
                _check_pressure(module, model)
                return None
            fixed_by = "lir-allocate" * any(x.address is None for x in ops_of(model, lir.BufferOp))
            _check_bounds(model)
            elided = any(x.data and x.data.payload is None for x in ops_of(model, lir.BufferOp))
            if model.synchronised and not elided:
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


def _check_pressure(module: ModuleOp, program: lir.ProgramOp) -> None:
    """Only where tensors can spill. Elsewhere a model may be too large for any pass."""
    machine = target_of(program).machine
    name, memory = machine.npu.working, machine.memories[machine.npu.working]
    if machine.npu.spill and not memory.elastic and (live := pressure(module).get(name)):
        peak = max(live, key=live.__getitem__)
        fixed = (x for x in ops_of(program, lir.BufferOp) if x.role != "working")
        size = live[peak] + sum(buffer.size for buffer in fixed if buffer.memory == name)
        if size > memory.size:
            layer = next((_layer(op) for op in ops_of(peak, lir.InstructionOp)), "a port")
            raise NpucError(
                f"{layer}: {size:,} bytes are live in {name}, which has {memory.size:,}"
            )


def _check_bounds(program: lir.ProgramOp) -> None:
    memories = target_of(program).machine.memories
    for buffer in ops_of(program, lir.BufferOp):
        if buffer.address is None:
            raise NpucError(f"{describe_buffer(buffer)} has no address in {buffer.memory}")
        memory, end = memories.get(buffer.memory), buffer.address + buffer.size
        if memory and not memory.elastic and end > memory.size:
            where = f"{end:,}, and {buffer.memory} has {memory.size:,} bytes"
            raise NpucError(f"{describe_buffer(buffer)} ends at {where}")


def _misplaced(module: ModuleOp, old: _Trace, new: _Trace) -> str | None:
    """Live ranges judge only new addresses, as a later order may rightly interleave the ranges."""
    placed = {value for value, home in new.homes.items() if isinstance(home[0], str)}
    if any(new.homes[value] != old.homes.get(value) for value in placed):
        try:
            check_addresses(module)
        except NpucError as error:
            return str(error)
    return None


def _trace(module: ModuleOp) -> _Trace:
    trace, model = _Trace([], {}), container_of(module)
    if not isinstance(model, lir.ProgramOp):
        return trace
    if sum(op.times for op in ops_of(model, lir.RepeatOp)) > MAX_INSTRUCTIONS:
        raise NpucError(f"the program issues more than {MAX_INSTRUCTIONS:,} instructions")
    for op in ops_of(model, lir.BufferOp):
        group, shift = op.tie or (op, 0)
        home, at = ((op.memory, group), shift) if op.address is None else (op.memory, op.address)
        trace.homes[op.result] = home, at, op.size
    trace.steps.extend(_steps(model, "load"))
    trace.steps.extend(_Step(x.port, (), ((x.buffer, x.view),)) for x in ops_of(model, lir.InputOp))
    trace.steps.extend(_steps(model, "run"))
    for port in ops_of(model, lir.OutputOp):
        trace.steps.append(_Step(f"output {port.port!r}", ((port.buffer, port.view),), ()))
    return trace


def _steps(program: lir.ProgramOp, when: str) -> Iterator[_Step]:
    parts = (part for part in ops_of(program, lir.PartOp) if part.when == when)
    for command in (op for part in parts for op in part.block.ops):
        body = [(_layer(op), op.accesses()) for op in ops_of(command, lir.InstructionOp)]
        for n in range(command.times if isinstance(command, lir.RepeatOp) else 1):
            for layer, sides in body:
                reads, writes = (tuple((b, v.at_iteration(n)) for b, v in side) for side in sides)
                yield _Step(layer, reads, writes)


def _misread(old: _Trace, new: _Trace) -> str | None:
    """If a pass only reordered the instructions, each must still read what it did."""
    if old.steps == new.steps or Counter(old.steps) != Counter(new.steps):
        return None
    known = set(_value_numbers(old))
    for step, number in _value_numbers(new):
        if (step, number) not in known:
            return f"{step.layer}: in the new order, its input is not written yet or is overwritten"
    return None


def _value_numbers(trace: _Trace) -> Iterator[tuple[_Step, int]]:
    """Run the steps with noise for results, seeded by what each reads. That costs no arithmetic."""
    sizes = Counter[object]()
    for home, offset, size in trace.homes.values():
        sizes[home] = max(sizes[home], offset + size)
    stores = {home: np.zeros(size, np.uint8) for home, size in sizes.items()}
    memory = {value: stores[home][offset:] for value, (home, offset, _) in trace.homes.items()}
    for step in trace.steps:
        read = (crc32(Window(memory[x], view).read().tobytes()) for x, view in step.reads)
        yield step, (number := abs(hash((step, *read))))
        for buffer, view in step.writes:
            noise = np.frombuffer(np.random.default_rng(number).bytes(view.bytes), view.dtype)
            Window(memory[buffer], view).write(noise.reshape(view.shape))


def _layer(op: lir.InstructionOp) -> str:
    return getattr(op.source_layer.owner, "layer", "") or op.name
