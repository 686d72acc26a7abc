"""Whether a target's NPU takes an operator."""

import numpy as np

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import spec_of
from ...simulator.limits import Refusal, unit_refusal
from ..target import Target
from .tiling import least_staging


def judge(target: Target, op: graph.ComputeOp, invocation: graph.Invocation) -> Refusal | None:
    """The target's own rules come first, then the limits that the simulator will enforce."""
    if isinstance(op, graph.ForeignOp):
        return Refusal(f"{op.why or f'npuc has no {op.title}'}, so {op.runtime} runs it")
    if not isinstance(op, graph.LayerOp):
        return Refusal(f"{target.machine.name} has no unit for {op.title}")
    if refusal := target.broken_rule(op):
        return refusal
    machine, kernel = target.machine, invocation.kernel
    workers = machine.workers("npu", kernel.unit)
    if not workers:
        return Refusal(f"{machine.name} has no unit for {op.title}")
    inputs = [
        spec_of(x) if isinstance(x, np.ndarray) else tensor_of(x).spec for x in invocation.operands
    ]
    for worker in workers:
        unit = machine.engines[worker].units[kernel.unit]
        if refusal := unit_refusal(machine.name, unit, kernel, inputs, [op.tensor.spec]):
            return refusal
    name = machine.npu.working
    memory = machine.memories[name]
    if machine.npu.spill is not None:
        needed = least_staging(kernel, inputs, op.tensor.spec, target.layout, memory.alignment)
        if needed > memory.size:
            return Refusal(
                f"its smallest tile needs {needed:,} bytes of {name}, "
                f"and {machine.name} has {memory.size:,}",
                "split the layer along the axis that it sums over",
            )
    return None
