"""Stores the second factor of each 8-bit product as uint8, so that onnxruntime sums it exactly.

On x86 without VNNI it multiplies uint8 by int8 with an instruction that clips each pair of products
to 16 bits, and it turns int8 activations into uint8 to get there. With a uint8 second factor it has
no such kernel. `graph-fuse-qdq` restores the signed codes.
"""

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.structure import ops_of
from ....dialects.tensors import shifted, shifted_codes, tensor_of

_SAFE_WEIGHT = 64
"""Two products of this and 255 fit 16 bits."""


def _can_saturate(op: graph.LayerOp) -> bool:
    first, second = map(graph.stored_value, op.operands[:2])
    if (
        not (tensor_of(first).quant and tensor_of(second).quant)
        or tensor_of(first).dtype == "int16"
    ):
        return False
    weights = graph.constant_array(second)
    small = weights is not None and np.abs(weights.astype(np.int16)).max() <= _SAFE_WEIGHT
    return tensor_of(second).dtype == "int8" and not small


def _unsigned(value: SSAValue, user: graph.LayerOp) -> SSAValue:
    codes, builder = graph.stored_value(value), graph.GraphBuilder(user, eager=False)
    element = shifted(tensor_of(codes).element)
    if (array := graph.constant_array(codes)) is not None:
        twin = builder.constant(shifted_codes(array), element.quant)
    else:
        builder.layer = f"{user.layer.rpartition(';')[2] or user.title}/unsigned"
        twin = builder.add(graph.RequantizeOp, codes, element=element, arithmetic="real")
    return twin if codes is value else builder.add(graph.DequantizeOp, twin, layer="")


def use_unsigned_factors(model: graph.ModelOp) -> None:
    twins: dict[SSAValue, SSAValue] = {}
    for op in list(ops_of(model, graph.LayerOp)):
        if isinstance(op, graph.WeightedOp | graph.MatMulOp) and _can_saturate(op):
            if (factor := op.operands[1]) not in twins:
                twins[factor] = _unsigned(factor, op)
            op.operands[1] = twins[factor]
