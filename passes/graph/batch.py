"""Make a graph compute several samples in one run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.refusals import operand_specs
from ...dialects import graph
from ...dialects.graph.movement import MOVEMENT_OPERATORS
from ...dialects.ops import Op
from ...dialects.structure import container_of
from ...dialects.tensors import Tensor
from ...kernels.movement import Movement
from ..batching import Batcher
from ..widening import keeps_samples_apart


@dataclass(frozen=True)
class Batch(ModulePass):
    """Multiply the first dimension of each input, output and state, so that samples never mix."""

    name = "graph-batch"
    changes_values = True

    size: int = 1
    """The number of samples."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        if self.size != 1:
            _GraphBatcher(self.size).run(model)


class _GraphBatcher(Batcher):
    def computes(self, op: Op) -> bool:
        return isinstance(op, graph.ComputeOp)

    def can_widen(self, op: Op, batched: set[SSAValue]) -> bool:
        if not isinstance(op, graph.LayerOp):
            return False
        call = op.invocation()
        wide = [not isinstance(x, np.ndarray) and x in batched for x in call.operands]
        inputs = operand_specs(call)
        return keeps_samples_apart(call.kernel, inputs, wide, op.tensor.spec, self.size)

    def move(
        self, kernel: Movement, operands: Sequence[SSAValue], result: Tensor, user: Op
    ) -> SSAValue:
        builder = graph.GraphBuilder(user, user.layer, eager=False)
        kind, params = MOVEMENT_OPERATORS[type(kernel)], dict(kernel.parameters())
        return builder.add(kind, *operands, element=result.element, shape=result.shape, **params)
