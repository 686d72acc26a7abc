"""The indices of the greatest or least values."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.tensors import Element
from ....kernels.rounding import INTEGERS
from ...expansions import Formula
from ...writer import Emitter, Expansion
from . import litert
from .writer import TfliteWriter


def _by_reversing_order(op: graph.TopKOp, builder: GraphBuilder) -> SSAValue:
    """-1 - x reverses the order of integers too, where negating would overflow the least."""
    x = Formula(builder, builder.reinterpret(op.input, Element(op.x.dtype)))
    if op.x.dtype not in INTEGERS:
        return builder.remake(op, x.then("neg").value, largest=True)
    wide = "int64" if op.x.dtype == "int64" else "int32"
    x = x if op.x.dtype == wide else x.apply(graph.CastOp, element=Element(wide))
    minus_one = Formula(builder, builder.constant(np.array(-1, wide)))
    return builder.remake(op, (minus_one - x).value, largest=True)


def _top_k(w: TfliteWriter, op: graph.TopKOp) -> Expansion | None:
    if not litert.takes("TOPK_V2", op.x.dtype):
        raise w.lacks(f"a top_k of {op.x.dtype}")
    if not op.largest:
        return _by_reversing_order
    results = [op.x._replace(shape=op.tensor.shape), op.tensor._replace(dtype="int32")]
    _, indices = w.emit_many("TOPK_V2", [op.input, w.integers(op.count)], results)
    return w.define(op, "CAST", [indices])


EMITTERS: dict[type[Operation], Emitter] = {graph.TopKOp: _top_k}
