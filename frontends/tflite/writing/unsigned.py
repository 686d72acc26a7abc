"""Layers that TFLite has only in uint8."""

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.tensors import shifted, shifted_codes, tensor_of


def _unsigned(value: SSAValue, builder: GraphBuilder) -> SSAValue:
    element = shifted(tensor_of(value).element)
    if (codes := graph.constant_array(value)) is None:
        return builder.add(graph.RequantizeOp, value, element=element)
    return builder.constant(shifted_codes(codes), element.quant)


def by_way_of_uint8(op: graph.WeightedOp, builder: GraphBuilder) -> SSAValue:
    """For an int8 filter with a zero point. The results are the same."""
    x, weights = (_unsigned(value, builder) for value in (op.input, op.filter))
    clamp = [bound + 128 for bound in op.clamp]
    y = builder.remake(op, x, weights, op.bias, element=shifted(op.tensor.element), clamp=clamp)
    return builder.add(graph.RequantizeOp, y, element=op.tensor.element)
