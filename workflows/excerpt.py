"""Cuts some operators out of a model, as a model of their own."""

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects import graph
from ..dialects.tensors import Tensor, tensor_of


def excerpt(model: graph.ModelOp, kept: Collection[Operation]) -> ModuleOp:
    """A model of only these operators. Values that cross its boundary become inputs and outputs."""
    builder = graph.GraphBuilder()
    values: dict[SSAValue, SSAValue] = {}

    def operand(value: SSAValue) -> SSAValue:
        if value not in values:
            if isinstance(value.owner, graph.ConstantOp):
                builder.ops.append(value.owner.clone(values))
            else:
                name = getattr(value.owner, "port", "") or getattr(value.owner, "layer", "")
                values[value] = builder.input(name, tensor_of(value))
        return values[value]

    for op in model.block.ops:
        if op in kept and not (isinstance(op, graph.UpdateOp) and op.state.owner not in kept):
            for value in op.operands:
                operand(value)
            builder.ops.append(op.clone(values))
    given = 0
    for op in model.block.ops:
        for result in op.results if op in kept else ():
            if not result.uses or any(use.operation not in kept for use in result.uses):
                builder.output(getattr(op, "layer", ""), values[result])
                given += 1
    if not given:
        builder.output("", builder.input("", Tensor((1,), "int8")))
    return builder.module()
