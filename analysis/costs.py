"""What operations cost by the simulator's cost models, without running a simulation."""

from collections import Counter
from math import ceil
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..dialects import dfg, graph, lir
from ..dialects.structure import container_of, ops_of
from ..isa.machine import Machine, Unit
from ..isa.views import View, align
from ..kernels import Box
from ..passes.target import Target
from ..simulator.costs import Cost, estimate_cost
from ..support.errors import NpucError
from .devices import choose_devices
from .islands import compute_cycles, macs_of
from .liveness import steps, view_of
from .stages import target_for, with_memories


class OperationCost(NamedTuple):
    """The estimated cost of one operation."""

    engines: dict[str, int]
    """The cycles for which it occupies each engine, if memory keeps up."""
    macs: int

    @property
    def cycles(self) -> int:
        """On its busiest engine."""
        return max(self.engines.values(), default=0)


def cost(
    module: ModuleOp, target_npu: str | Target | None = None
) -> dict[Operation, OperationCost]:
    """Of each graph operator, `dfg.kernel`, or `lir` instruction or repeat, each by itself.

    Waits and shared bandwidth are left out; `runtime.estimate` has them. A graph needs
    `target_npu`, and its operators count as running on one engine. A kernel counts as one tile.
    Inside a loop of `graph` or `dfg`, the cost is that of one step.
    """
    target = target_for(module, target_npu, "cost")
    if isinstance(model := container_of(module), graph.ModelOp):
        return _operator_costs(model, target)
    if isinstance(model := with_memories(module, "cost"), dfg.ModelOp):
        return {op: _kernel_cost(op, target.machine) for op in ops_of(model, dfg.KernelOp)}
    commands = (op for op in steps(module) if isinstance(op, lir.InstructionOp | lir.RepeatOp))
    return {op: _command_cost(op, target.machine) for op in commands}


def _operator_costs(model: graph.ModelOp, target: Target) -> dict[Operation, OperationCost]:
    costs: dict[Operation, OperationCost] = {}
    for op, (call, device, _) in choose_devices(model, target).items():
        unit = target.machine.unit_name(call.kernel, device)
        engines = target.machine.workers(device, unit, call.kernel.name)[:1]
        cycles = compute_cycles([op], {op: call}, target, device, {})
        costs[op] = OperationCost(dict.fromkeys(engines, cycles), macs_of(op, call))
    return costs


def _kernel_cost(op: dfg.KernelOp, machine: Machine) -> OperationCost:
    inputs, (output, *_) = op.specs
    engines = dict.fromkeys(workers_for(op, machine), ceil(kernel_cycles(op, machine)))
    return OperationCost(engines, op.kernel.count_macs(inputs, output))


def _command_cost(command: Operation, machine: Machine) -> OperationCost:
    times = lir.times_of(command)
    engines, macs = Counter[str](), 0
    for op in ops_of(command, lir.InstructionOp):
        engine = machine.engines.get(op.engine)
        if engine is None or op.unit not in engine.units:
            raise NpucError(f"{machine.name} has no engine {op.engine!r} with a {op.unit} unit")
        reads, writes = (
            [view._replace(memory=lir.buffer_of(buffer).memory) for buffer, view in side]
            for side in op.accesses()
        )
        once = estimate_cost(engine.units[op.unit], op.kernel, reads, writes)
        engines[op.engine] += times * once.cycles
        macs += times * once.macs
    return OperationCost(dict(engines), macs)


def workers_for(op: dfg.KernelOp, machine: Machine) -> list[str]:
    if op.device == "host":
        return machine.workers("host", "host")[:1]
    workers = machine.workers("npu", machine.unit_name(op.kernel), op.kernel.name)
    model = _model_of(op)
    if model is None or (model.dp, model.tp) == (1, 0):
        return workers
    return workers[: sample_groups(op) * (model.tp or max(len(workers) // model.dp, 1))]


def has_buffers(op: dfg.KernelOp, machine: Machine) -> bool:
    """Whether the kernel's engines take their operands through buffers."""
    return any(machine.engines[name].buffers for name in workers_for(op, machine)[:1])


def _model_of(op: dfg.KernelOp) -> dfg.ModelOp | None:
    model = (region := op.parent_op()) and region.parent_op()
    return model if isinstance(model, dfg.ModelOp) else None


def sample_groups(op: dfg.KernelOp) -> int:
    """Among how many groups of engines the model wants the kernel's samples divided."""
    if (model := _model_of(op)) is None or model.dp == 1 or not op.tensor.shape:
        return 1
    inputs, outputs = op.specs
    return max(
        min(model.dp, op.tensor.shape[0] // op.kernel.tile_alignment(inputs, outputs[0])[0]), 1
    )


def unit_for(op: dfg.KernelOp, machine: Machine) -> Unit | None:
    engines = (machine.engines[name] for name in workers_for(op, machine))
    return next((x.units[machine.unit_name(op.kernel, op.device)] for x in engines), None)


def kernel_cycles(op: dfg.KernelOp, machine: Machine, box: Box | None = None) -> float:
    """For `box` of the output or all of it, shared evenly among the engines that can run it."""
    cost = _tile_cost(op, machine, box, [view_of(value) for value in op.results])
    return cost.fill + cost.drain + cost.busy / max(1, len(workers_for(op, machine)))


def split_cycles(op: dfg.KernelOp, machine: Machine, output: View) -> int:
    """With one tile for each engine, cut along the best axis. `output` stands in for the result.

    It counts what each engine must repeat, which an even share leaves out.
    """
    engines, whole = len(workers_for(op, machine)), tuple(map(range, output.shape))
    boxes: list[Box | None] = [None]
    for axis, least in enumerate(op.kernel.tile_alignment(op.specs[0], op.specs[1][0])):
        size = output.shape[axis]
        if (part := align(ceil(size / max(1, engines)), least)) < size:
            boxes.append((*whole[:axis], range(part), *whole[axis + 1 :]))
    return min(_tile_cost(op, machine, box, [output]).cycles for box in boxes)


def _tile_cost(op: dfg.KernelOp, machine: Machine, box: Box | None, outputs: list[View]) -> Cost:
    unit = unit_for(op, machine)
    if unit is None:
        return Cost(0, 0, 0)
    kernel, inputs = op.kernel, [view_of(value) for value in op.operands]
    if box is not None:
        kernel, boxes = kernel.tile(box, op.specs[0], op.specs[1][0])
        inputs = [view.window(part) for view, part in zip(inputs, boxes, strict=True)]
        outputs = [outputs[0].window(box)]
    return estimate_cost(unit, kernel, inputs, outputs)
