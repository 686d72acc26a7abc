"""Stores the second factor of each 8-bit product as uint8, so that onnxruntime sums it exactly.

On x86 without VNNI it multiplies uint8 by int8 with an instruction that clips each pair of products
to 16 bits, and it turns int8 activations into uint8 to get there. With a uint8 second factor it has
no such kernel. `graph-fuse-qdq` restores the signed codes.
"""

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import graph
from ....dialects.structure import ops_of
from ....dialects.tensors import shifted, shifted_codes, tensor_of

_SAFE_WEIGHT = 64
"""Two products of this and 255 fit 16 bits."""


def _codes(value: SSAValue) -> SSAValue:
    return value.owner.input if isinstance(value.owner, graph.DequantizeOp) else value


def _can_saturate(op: graph.LayerOp) -> bool:
    first, second = map(_codes, op.operands[:2])
    if not (tensor_of(first).quant and tensor_of(second).quant):
        return False
    weights = graph.constant_array(second)
    small = weights is not None and np.abs(weights.astype(np.int16)).max() <= _SAFE_WEIGHT
    return tensor_of(second).dtype == "int8" and not small


def _unsigned(value: SSAValue, user: graph.LayerOp) -> SSAValue:
    codes = _codes(value)
    element, ops = shifted(tensor_of(codes).element), list[Operation]()
    if (array := graph.constant_array(codes)) is not None:
        ops.append(graph.ConstantOp.of(shifted_codes(array), element.quant))
    else:
        layer = f"{user.layer.rpartition(';')[2] or user.title}/unsigned"
        ops.append(graph.RequantizeOp.make(codes, element=element, arithmetic="real", layer=layer))
    if codes is not value:
        ops.append(graph.DequantizeOp.make(ops[0].results[0]))
    Rewriter.insert_op(ops, InsertPoint.before(user))
    return ops[-1].results[0]


def use_unsigned_factors(model: graph.ModelOp) -> None:
    twins: dict[SSAValue, SSAValue] = {}
    for op in list(ops_of(model, graph.LayerOp)):
        if isinstance(op, graph.WeightedOp | graph.MatMulOp) and _can_saturate(op):
            if (factor := op.operands[1]) not in twins:
                twins[factor] = _unsigned(factor, op)
            op.operands[1] = twins[factor]
