"""How much of a quantised model has each type."""

from typing import NamedTuple

from ..analysis.islands import macs_of
from ..dialects import graph
from ..dialects.ops import tensors_of
from ..dialects.structure import ops_of
from ..dialects.tensors import tensor_of
from ..kernels.packing import fits_int4
from ..passes.graph.rewriting import CONVERTING
from ..passes.quantize.plan import Plan


class TypeCounts(NamedTuple):
    int8_layers: int
    int16_layers: int
    int4_layers: int
    integer_mac_share: float


def count_types(plan: Plan) -> TypeCounts:
    """The plan's model has been quantised by now."""
    layers = list(ops_of(plan.model, graph.LayerOp))
    wide = sum(
        any(x.dtype == "int16" and x.quant for x in tensors_of([*op.operands, op.result]))
        for op in layers
        if not isinstance(op, CONVERTING)
    )
    filters = (graph.constant_array(op.filter) for op in layers if isinstance(op, graph.WeightedOp))
    narrow = sum(x is not None and x.any() and fits_int4(x) for x in filters)
    macs = {
        op: macs_of(op, op.invocation())
        for op in ops_of(plan.model, graph.ComputeOp)
        if isinstance(op, graph.LayerOp | graph.LstmOp)
    }
    in_integers = sum(n for op, n in macs.items() if tensor_of(op.results[0]).quant)
    share = in_integers / total if (total := sum(macs.values())) else 1.0
    return TypeCounts(max(len(plan.layers) - wide, 0), wide, int(narrow), share)
