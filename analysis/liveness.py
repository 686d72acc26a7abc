"""Live ranges, and the memory pressure that they add up to."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import dfg, lir
from ..dialects.loops import enclosing_loops
from ..dialects.structure import ops_of
from ..dialects.tensors import tensor_of
from ..isa.machine import Machine
from ..isa.strides import cuts_block, offset
from ..isa.views import View, align, extent
from ..passes.target import target_of
from ..planning.placement.offsets import LiveRange, live_total
from ..support.errors import NpucError, unknown
from .stages import with_memories


def steps(module: ModuleOp) -> dict[Operation, int]:
    """The step at which each operation runs, in order. Live ranges count in these steps.

    On `lir`, the load-time commands come first, then all inputs as one step, the run's commands,
    and all outputs as one step. A whole repeat is one step.
    """
    model = with_memories(module, "steps")
    return {op: step for step, ops in enumerate(_schedule(model)) for op in ops}


def live_ranges(module: ModuleOp, memory: str | None = None) -> dict[SSAValue, LiveRange]:
    """Of each working buffer, or of each tensor with bytes of its own, in `memory` or in any.

    Sizes are rounded up to the memory's alignment. Constants and state are always live, and are
    left out.
    """
    model = with_memories(module, "live_ranges")
    machine = target_of(model).machine
    if memory is not None:
        alignment_of(machine, memory)  # Refuses an unknown name.
    by_memory = working_ranges(model, machine)
    chosen = (ranges for name, ranges in by_memory.items() if memory in (None, name))
    return {value: live for ranges in chosen for value, live in ranges.items()}


def pressure(module: ModuleOp) -> dict[str, dict[Operation, int]]:
    """For each memory, the working bytes that are live while each operation runs."""
    model = with_memories(module, "pressure")
    schedule = _schedule(model)
    found: dict[str, dict[Operation, int]] = {}
    for memory, ranges in working_ranges(model, target_of(model).machine).items():
        waiting, live = sorted(ranges.values(), key=lambda x: -x.first), list[LiveRange]()
        for step, ops in enumerate(schedule):
            live = [x for x in live if x.last >= step]
            while waiting and waiting[-1].first <= step:
                live.append(waiting.pop())
            found.setdefault(memory, {}).update(dict.fromkeys(ops, live_total(live)))
    return found


def working_ranges(
    model: dfg.ModelOp | lir.ProgramOp, machine: Machine
) -> dict[str, dict[SSAValue, LiveRange]]:
    """By memory, in the order of the values' definitions."""
    found: dict[str, dict[SSAValue, LiveRange]] = {}
    if isinstance(model, dfg.ModelOp):
        liveness = Liveness(model, machine)
        ties = liveness.ties()
        for value, block in liveness.blocks.items():
            if not isinstance(maker := block.makers[0], dfg.StateOp):
                live = LiveRange(block.size, block.first, block.last, ties.get(block))
                found.setdefault(maker.memory, {})[value] = live
        return found
    spans: dict[SSAValue, tuple[int, int]] = {}
    for step, ops in enumerate(_schedule(model)):
        for value in (x for op in ops for inner in op.walk() for x in inner.operands):
            spans[value] = spans.get(value, (step,))[0], step
    for buffer in ops_of(model, lir.BufferOp):
        size = align(buffer.size, alignment_of(machine, buffer.memory))
        if buffer.role == "working":
            live = LiveRange(size, *spans.get(buffer.result, (0, 0)), buffer.tie)
            found.setdefault(buffer.memory, {})[buffer.result] = live
    return found


def _schedule(model: dfg.ModelOp | lir.ProgramOp) -> list[list[Operation]]:
    """The operations of each step."""
    if isinstance(model, dfg.ModelOp):
        passive = dfg.ViewOp | dfg.YieldOp | dfg.ConstantOp | dfg.RegionOp | dfg.ModelOp
        return [[op] for op in model.walk() if not isinstance(op, passive)]
    load, run = ([[command] for command in model.commands(when)] for when in ("load", "run"))
    inputs: list[Operation] = [op for op in model.block.ops if isinstance(op, lir.InputOp)]
    outputs: list[Operation] = [op for op in model.block.ops if isinstance(op, lir.OutputOp)]
    return [*load, inputs, *run, outputs]


def layer_name(op: lir.InstructionOp) -> str:
    return getattr(op.source_layer.owner, "layer", "") or op.name


def alignment_of(machine: Machine, memory: str) -> int:
    if memory not in machine.memories:
        raise NpucError(unknown("memory", memory, machine.memories))
    return machine.memories[memory].alignment


def users(value: SSAValue) -> Iterator[Operation]:
    """The operations that use the value, in its own region or in another."""
    for use in value.uses:
        if isinstance(use.operation, dfg.YieldOp) and (region := use.operation.parent_op()):
            yield from users(region.results[use.index])
        else:
            yield use.operation


def view_of(value: SSAValue, memory: str = "") -> View:
    """The value in a buffer of its own. For a cascade's rolling buffer, all that it holds."""
    tensor, op = tensor_of(value), value.owner
    shape = op.stored_shape(tensor.shape) if isinstance(op, dfg.KernelOp) else tensor.shape
    return View(memory, 0, tensor.dtype, shape, tensor.strides or ())


def stored_bytes(value: SSAValue, machine: Machine, memory: str) -> int:
    _, _, dtype, shape, strides, *_ = view_of(value)
    return align(extent(shape, strides, dtype), alignment_of(machine, memory))


def pieces(op: dfg.KernelOp) -> Iterator[tuple[SSAValue, range]]:
    """A concatenation's operands, each with its span of the result's axis."""
    axis, start = getattr(op.kernel, "axis", 0), 0
    for value in op.operands:
        size = tensor_of(value).shape[axis]
        yield value, range(start, start + size)
        start += size


def joined_pieces(model: dfg.ModelOp) -> dict[SSAValue, tuple[SSAValue, int]]:
    """Each result that is computed into a concatenation's, with that and its offset there."""
    found: dict[SSAValue, tuple[SSAValue, int]] = {}
    for op in model.walk():
        if isinstance(op, dfg.KernelOp) and op.joined:
            stride = (op.tensor.strides or ())[getattr(op.kernel, "axis", 0)]
            for number, (value, span) in enumerate(pieces(op)):
                if number in op.joined:
                    if cuts_block(stride, span.start):
                        raise NpucError(
                            f"{op.layer}: joined operand {number} starts inside a block"
                        )
                    found[dfg.storage(value)] = op.results[0], offset(stride, span.start)
    return found


@dataclass(eq=False)
class Block:
    """The bytes of one value, or of a concatenation with the pieces that are computed into it."""

    value: SSAValue
    size: int
    first: int
    last: int
    makers: list[dfg.StoredOp] = field(default_factory=list[dfg.StoredOp])


class Liveness:
    """The storage of a `dfg` model's tensors. That of a cascade or a loop is live throughout it."""

    def __init__(self, model: dfg.ModelOp, machine: Machine) -> None:
        self.steps = [op for (op,) in _schedule(model)]
        self.joined = joined_pieces(model)
        self.blocks: dict[SSAValue, Block] = {}
        spans: dict[object, tuple[int, int]] = {}
        self.loops = enclosing_loops(model)
        groups = [self.loops.get(op) or getattr(op, "cascade", None) for op in self.steps]
        for step, group in enumerate(groups):
            if group:
                spans[group] = spans.get(group, (step,))[0], step
        for step, op in enumerate(self.steps):
            first, last = spans.get(groups[step], (step, step))
            for value in op.results if isinstance(op, dfg.StoredOp) else ():
                assert isinstance(op, dfg.StoredOp)
                home = self._home(value)
                size = stored_bytes(home, machine, op.memory)
                born = 0 if isinstance(op, dfg.InputOp) else first
                self.blocks.setdefault(home, Block(home, size, born, last)).makers.append(op)
            for block in filter(None, map(self.block_of, (*op.operands, *op.results))):
                ends = isinstance(op, dfg.OutputOp | dfg.UpdateOp)
                block.last = max(block.last, len(self.steps) - 1 if ends else last)

    def block_of(self, value: SSAValue) -> Block | None:
        return self.blocks.get(self._home(dfg.storage(value)))

    def ties(self) -> dict[Block, tuple[int, int]]:
        """The blocks that kernels overwrite, each in a group with the result that takes it over."""
        kernels = [op for op in self.steps if isinstance(op, dfg.KernelOp)]
        last_of = {op.cascade: op for op in kernels if op.cascade}
        ties: dict[Block, tuple[int, int]] = {}
        for op in kernels:
            if op.overwrites is not None:
                result = (last_of[op.cascade] if op.cascade else op).results[0]
                old, new = self.block_of(op.operands[op.overwrites]), self.block_of(result)
                if old and new and old.makers[0].memory == new.makers[0].memory:
                    ties[new] = ties.setdefault(old, (len(ties), 0))
        return ties

    def _home(self, value: SSAValue) -> SSAValue:
        while value in self.joined:
            value = self.joined[value][0]
        return value
