"""What a wider type adds to each layer's cycles, by a target's own cost models."""

from collections import Counter
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..analysis.costs import cost
from ..dialects import graph
from ..dialects.tensors import tensor_of
from ..dialects.text import new_context
from ..passes.graph.fuse import Fuse
from ..passes.legalize.legalize import Legalize
from ..passes.quantize.plan import Plan
from ..passes.quantize.quantize import quantize_module
from ..passes.quantize.ranges import Ranges
from ..passes.target import load_target


class _Costs(NamedTuple):
    cycles: Counter[str]
    on_host: set[str]


def _key(op: graph.ComputeOp) -> str:
    """The part of a layer's name that stays the same when others are fused into it."""
    return op.layer.partition(";")[0] + "/move" * isinstance(op, graph.MovementOp)


class RaiseCosts:
    """The model is costed three times: as planned, all in int16, and all in float."""

    def __init__(self, module: ModuleOp, plan: Plan, wide: Ranges, target_npu: str) -> None:
        self._module, self._plan, self._target = module, plan, target_npu
        self._machine = load_target(target_npu).machine
        in_float = Ranges(plan.ranges)
        in_float.floats = set(plan.names.values())
        self._narrow, self._wide, self._float = map(self._costs, (plan.ranges, wide, in_float))
        self._layers = set(plan.layers)
        self.base = self._narrow.cycles.total()
        """The model's cycles before any raise."""

    def _costs(self, ranges: Ranges) -> _Costs:
        quantize_module(module := self._module.clone(), ranges, self._plan.scheme)
        for step in (Fuse(), Legalize(self._target)):
            step.apply(new_context(), module)
        found = _Costs(Counter(), set())
        for op, own in cost(module, self._target).items():
            assert isinstance(op, graph.ComputeOp)
            found.cycles[_key(op)] += own.cycles
            if any(self._machine.engines[name].device == "host" for name in own.engines):
                found.on_host.add(_key(op))
        return found

    def _added(self, costs: _Costs, op: graph.ComputeOp) -> dict[str, float]:
        return {_key(op): costs.cycles[_key(op)] - self._narrow.cycles[_key(op)]}

    def in_int16(self, value: SSAValue) -> dict[str, float]:
        """All its readers pay. An array's sums are wide anyway, so it may write them for free."""
        added, carriers = dict[str, float](), [value]
        for carrier in carriers:
            for op in {use.operation for use in carrier.uses} & self._layers:
                assert isinstance(op, graph.LayerOp)
                added |= self._added(self._wide, op)
                carriers += [op.result] * (op in self._plan.reads and op.result not in carriers)
        if isinstance(op := value.owner, graph.LayerOp) and op in self._layers:
            sums = isinstance(op, graph.WeightedOp | graph.MatMulOp)
            if not sums or _key(op) in self._wide.on_host or self._plan.scheme.format == "tflite":
                added |= self._added(self._wide, op)
        return added

    def in_float(self, op: graph.LayerOp) -> dict[str, float]:
        return self._added(self._float, op)

    def in_int8(self, op: graph.LayerOp) -> dict[str, float]:
        """Weights of 8 bits in place of 4 take longer to load."""
        memory = self._machine.memories[self._machine.npu.constants]
        return {f"{_key(op)}/weights": tensor_of(op.operands[1]).spec.size / 2 / memory.bandwidth}
