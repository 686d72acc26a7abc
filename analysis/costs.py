"""What kernels cost by the simulator's own prices, before they are tiled or placed."""

from collections.abc import Sequence

from ..dialects import dfg
from ..isa.machine import Machine, Unit
from ..isa.views import View
from ..kernels import Box
from ..simulator.costs import estimate_cost
from .liveness import view_of


def workers_for(op: dfg.KernelOp, machine: Machine) -> list[str]:
    if op.device == "host":
        return machine.workers("host", "host")[:1]
    workers, model = machine.workers("npu", op.kernel.unit, op.kernel.name), _model_of(op)
    if model is None or (model.dp, model.tp) == (1, 0):
        return workers
    return workers[: sample_groups(op) * (model.tp or max(len(workers) // model.dp, 1))]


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
    return next((x.units["host" if op.device == "host" else op.kernel.unit] for x in engines), None)


def kernel_cycles(
    op: dfg.KernelOp, machine: Machine, box: Box | None = None, outputs: Sequence[View] = ()
) -> float:
    """For `box` of the output or all of it, shared evenly among the engines that can run it.

    `outputs` stand in for the results' own layouts.
    """
    unit = unit_for(op, machine)
    if unit is None:
        return 0
    kernel, inputs = op.kernel, [view_of(value) for value in op.operands]
    outputs = outputs or [view_of(value) for value in op.results]
    if box is not None:
        kernel, boxes = kernel.tile(box, op.specs[0], op.specs[1][0])
        inputs = [view.window(part) for view, part in zip(inputs, boxes, strict=True)]
        outputs = [outputs[0].window(box)]
    cost = estimate_cost(unit, kernel, inputs, outputs)
    return cost.fill + cost.drain + cost.busy / len(workers_for(op, machine))
