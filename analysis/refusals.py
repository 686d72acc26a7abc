"""Whether a target's NPU takes an operator."""

import numpy as np
from xdsl.ir import Operation

from ..dialects import graph
from ..dialects.ops import tensors_of
from ..dialects.tensors import tensor_of
from ..isa.machine import Machine
from ..kernels import Spec, spec_of
from ..passes.target import Handover, Target
from ..simulator.limits import Refusal, unit_refusal
from .machine_checks import check_limits
from .mapping_problems import least_room


class FloatRefusal(Refusal):
    """The layer computes on floats, and the NPU does not."""


class FloatBoundary(Handover):
    """The layer converts or rearranges the floats at an end of a quantised model."""


FLOAT = FloatRefusal("it is float, and must be quantised", "quantise the model to int8")
_CODES_AT_ENDS = "let the model take and give codes, and quantise all that lies between"
_WHOLE_GROUP = "quantise its inputs, its weights and its result, each to 8 bits with a fixed scale"
_MOVE_OUT = "build it from the NPU's operators, or do this step in the application"
_MOST_MASK_STEPS = 16
_Layout = graph.ConcatOp | graph.ReshapeOp | graph.TransposeOp


def operand_specs(invocation: graph.Invocation) -> list[Spec]:
    return [
        spec_of(x) if isinstance(x, np.ndarray) else tensor_of(x).spec for x in invocation.operands
    ]


def judge(target: Target, op: graph.ComputeOp, invocation: graph.Invocation) -> Refusal | None:
    """The target's own rules come first, then the limits that the simulator will enforce."""
    if isinstance(op, graph.ForeignOp):
        reason = f"{op.why or f'npuc has no {op.title}'}, so {op.runtime} runs it"
        return Refusal(reason, _MOVE_OUT)
    if isinstance(op, graph.CustomOp):
        check_limits(target.machine, op.kernel, operand_specs(invocation), op.tensor.spec)
    if refusal := _float_refusal(target.machine, op):
        return refusal
    if isinstance(op, graph.LoopBoundaryOp):
        return _loop_refusal(target, op)
    if refusal := target.broken_rule(op):
        return refusal
    if not isinstance(op, graph.LayerOp):
        # No unit runs an LSTM. A target that has rules for one rewrites it in a pass of its own.
        refusal = Refusal(f"{target.machine.name} has no unit for {op.title}", _MOVE_OUT)
        return None if type(op) in target.rules else refusal
    if refusal := _machine_refusal(target, op, invocation):
        reason, remedy = refusal
        notes = (f" ({note})" for key, note in target.notes.items() if reason.startswith(f"{key} "))
        return Refusal(reason + "".join(notes), remedy or _MOVE_OUT)
    return None


def _loop_refusal(target: Target, op: graph.LoopBoundaryOp) -> Refusal | None:
    """The NPU holds a loop's states if it can copy them. The step's layers are judged apart."""
    machine = target.machine
    if not target.loops:
        return Refusal(f"{machine.name} has no loops", "write out its steps, as npuc export does")
    for engine, _ in machine.route(machine.npu.working, machine.npu.working):
        for spec in (tensor.spec for tensor in tensors_of(op.results)):
            unit = machine.engines[engine].units.get("transfer")
            if unit and unit.types is not None and spec.dtype not in unit.types:
                reason = f"{machine.name} cannot copy {spec.dtype} from step to step"
                return Handover(reason, "quantise the loop's states and sequences to 8 bits")
    return None


def _float_refusal(machine: Machine, op: graph.ComputeOp) -> Refusal | None:
    """No other rule is worth telling about a float layer, as quantising it changes the graph."""
    if isinstance(op, graph.QuantizeOp | graph.DequantizeOp):
        return FloatBoundary(f"{machine.name} has no unit for {op.title}", _CODES_AT_ENDS)
    # A unit that computes a whole norm or softmax has floats inside, so its constants may be too.
    operands = op.operands[:1] if isinstance(op, graph.RowOp) else op.operands
    tensors = tensors_of((*operands, *op.results))
    if not any(x.dtype.startswith("float") for x in tensors) or _computes_in_float(machine):
        return None
    if isinstance(op, graph.ReshapeOp | graph.TransposeOp | graph.CastOp):
        # Converters leave these beside the quantise and dequantise at a quantised model's ends.
        return FloatBoundary(f"a {op.title} of floats stays on the host", _CODES_AT_ENDS)
    if isinstance(op, graph.ConcatOp) and _joins_results(op):
        reason = "a concat of dequantised results stays on the host"
        return FloatBoundary(reason, "give the model an output for each part")
    if _only_feeds_rows(op):
        return FloatBoundary("the host computes masks and angles", "give them as inputs")
    neighbours = (*(x.owner for x in op.operands), *(u.operation for u in op.results[0].uses))
    if any(isinstance(other, graph.QuantizeOp | graph.DequantizeOp) for other in neighbours):
        return FLOAT._replace(remedy=_WHOLE_GROUP)
    return FLOAT


def _only_feeds_rows(op: graph.ComputeOp) -> bool:
    """Whether all that it computes ends in the float operands of a `graph.RowOp`."""
    later: list[Operation] = [op]
    for user in later:
        if isinstance(user, graph.RowOp) or not user.results or len(later) > _MOST_MASK_STEPS:
            return False
        uses = (use for result in user.results for use in result.uses)
        later += {
            x.operation for x in uses if not (isinstance(x.operation, graph.RowOp) and x.index)
        }
    return any(result.uses for result in op.results)


def _joins_results(op: graph.ConcatOp) -> bool:
    """Whether it only lays out an output, from parts that each have a scale of their own."""
    before, after = [x.owner for x in op.inputs], [x.operation for x in op.result.uses]
    for maker in before:
        if isinstance(maker, _Layout):
            before += [x.owner for x in maker.operands if x.owner not in before]
    for user in after:
        if isinstance(user, _Layout | graph.CastOp):
            after += [x.operation for x in user.result.uses if x.operation not in after]
    return (
        any(isinstance(x, graph.DequantizeOp) for x in before)
        and all(isinstance(x, _Layout | graph.DequantizeOp | graph.ConstantOp) for x in before)
        and all(isinstance(x, _Layout | graph.CastOp | graph.OutputOp) for x in after)
    )


def _computes_in_float(machine: Machine) -> bool:
    return any(
        name != "transfer" and (unit.types is None or "float32" in unit.types)
        for engine in machine.engines.values()
        if engine.device == "npu"
        for name, unit in engine.units.items()
    )


def _machine_refusal(
    target: Target, op: graph.LayerOp, invocation: graph.Invocation
) -> Refusal | None:
    machine, kernel, inputs = target.machine, invocation.kernel, operand_specs(invocation)
    workers = machine.workers("npu", machine.unit_name(kernel), kernel.name)
    if not workers:
        return Refusal(f"{machine.name} has no unit for {op.title}")
    # A unit's types bind the first input and the outputs. These have a second activation.
    checked = [
        op.tensor.spec,
        *(inputs[1:2] if isinstance(op, graph.PairOp | graph.MatMulOp) else ()),
    ]
    for worker in workers:
        unit = machine.engines[worker].units[machine.unit_name(kernel)]
        if refusal := unit_refusal(machine.name, unit, kernel, inputs, checked):
            return refusal
    if machine.npu.spill is not None or machine.engines[workers[0]].buffers:
        for name, needed in least_room(target, workers, kernel, inputs, op.tensor.spec).items():
            if needed > (size := machine.memories[name].size):
                return Refusal(
                    f"its smallest tile needs {needed:,} bytes of {name}, "
                    f"and {machine.name} has {size:,}",
                    "split the layer along the axis that it sums over",
                )
    return None
