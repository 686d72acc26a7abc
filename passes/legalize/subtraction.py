"""Subtraction of a constant, as in a Keras Normalization layer."""

from collections.abc import Iterator

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Quant, tensor_of
from ...kernels.elementwise import all_codes
from .builder import SpeculativeBuilder


def add_negated_constant(op: graph.SubOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """Ties round up, not symmetrically, so whether it is exact is settled by trying every code."""
    codes, quant = graph.constant_array(op.rhs), tensor_of(op.rhs).quant
    if codes is None or quant is None or codes.dtype != np.int8:
        return
    # Mirroring the codes and the zero point about -1/2 negates each value, even that of -128.
    negated = builder.constant(~codes, Quant.of(quant.scale, ~quant.zero_point))
    y = builder.add(graph.AddOp, op.lhs, negated, element=op.tensor.element, **op.params)
    assert isinstance(y.owner, graph.AddOp)
    x, used = np.broadcast_arrays(all_codes(op.x.dtype)[:, None], np.unique(codes))
    if builder.inexact or np.array_equal(op.evaluate([x, used]), y.owner.evaluate([x, ~used])):
        yield y
