"""Each operator's device, and why. The partitioner and the scanner both ask here."""

from typing import Literal, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..dialects import dfg, graph, lir
from ..dialects.structure import container_of, ops_of
from ..isa.machine import Device
from ..kernels.movement import Copy
from ..passes.target import Target
from ..simulator.limits import Refusal
from ..support.errors import error_context
from .islands import CostlyIsland, MinorIsland, costly_islands, layers_before, minor_islands
from .refusals import FloatBoundary, FloatRefusal, judge
from .stages import target_for

Cause = Literal["", "rule", "float", "float_boundary", "costly_island", "minor_island"]
"""The kind of reason for which a layer runs on the host. Empty if there is none."""
_CAUSES: dict[type[Refusal], Cause] = {
    FloatRefusal: "float",
    FloatBoundary: "float_boundary",
    CostlyIsland: "costly_island",
    MinorIsland: "minor_island",
}


class Legality(NamedTuple):
    """Where a layer runs, and why."""

    device: Device
    reason: str = ""
    """Why it runs on the host."""
    remedy: str = ""
    """What would let the NPU take it. Only a graph's operators have one."""


def legality(module: ModuleOp, target_npu: str | Target | None = None) -> dict[Operation, Legality]:
    """Where each graph operator, `dfg.kernel` or `lir.layer` runs, and why not on the NPU.

    A graph needs `target_npu`, and is judged as it stands, before any fusing or legalising.
    """
    target, model = target_for(module, target_npu, "legality"), container_of(module)
    if isinstance(model, graph.ModelOp):
        choices = choose_devices(model, target).items()
        return {op: Legality(x.device, *x.refusal or ()) for op, x in choices}
    decided = (op for op in model.walk() if isinstance(op, dfg.KernelOp | lir.LayerOp))
    return {op: Legality(op.device, op.reason) for op in decided}


class Choice(NamedTuple):
    invocation: graph.Invocation
    device: Device
    refusal: Refusal | None
    """None on the host too, for a reshape that only follows its neighbours there."""

    @property
    def cause(self) -> Cause:
        return _CAUSES.get(type(self.refusal), "rule") if self.refusal else ""


def choose_devices(
    model: graph.ModelOp, target: Target, keep_islands: bool = False, threshold: float = 0
) -> dict[graph.ComputeOp, Choice]:
    invocations: dict[graph.ComputeOp, graph.Invocation] = {}
    refusals: dict[graph.ComputeOp, Refusal] = {}
    devices: dict[graph.ComputeOp, Device] = {}
    undecided: list[graph.ComputeOp] = []
    for op in ops_of(model, graph.ComputeOp):
        with error_context(op.layer):
            invocation = invocations[op] = op.invocation()
        if refusal := judge(target, op, invocation):
            devices[op], refusals[op] = "host", refusal
        elif not isinstance(invocation.kernel, Copy):
            devices[op] = "npu"
        elif isinstance(op, graph.LoopOp):
            undecided.append(op)  # Its results change in every step, and its operands do not.
        elif (before := layers_before(op)) and before[0] in devices:
            devices[op] = devices[before[0]]  # A reshape is mostly free where its input is.
        else:
            undecided.append(op)
    for op in reversed(undecided):
        users = [use.operation for result in op.results for use in result.uses]
        after = {devices[user] for user in users if isinstance(user, graph.ComputeOp)}
        devices[op] = "npu" if "npu" in after else "host"
    on_npu = {op: call for op, call in invocations.items() if devices[op] == "npu"}
    handed = {} if keep_islands else costly_islands(on_npu, target)
    handed |= minor_islands(on_npu, invocations, threshold) if threshold else {}
    for op, refusal in handed.items():
        devices[op], refusals[op] = "host", refusal
    return {op: Choice(call, devices[op], refusals.get(op)) for op, call in invocations.items()}
