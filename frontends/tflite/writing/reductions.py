"""Operators over whole axes."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.tensors import Element, fixed_result
from ....kernels.rounding import INTEGERS
from ... import expansions
from ...expansions import Formula, in_float, is_quantized
from ...writer import Emitter, Expansion
from . import litert, substitutes
from .arithmetic import needed_expansion, widening
from .writer import TfliteWriter

_REDUCTIONS = {"sum": "SUM", "max": "REDUCE_MAX", "min": "REDUCE_MIN", "prod": "REDUCE_PROD"}


def _reduce(w: TfliteWriter, op: graph.MeanOp | graph.ReduceOp) -> Expansion | None:
    function = op.function if isinstance(op, graph.ReduceOp) else "mean"
    if function in ("prod", "l2") and is_quantized(op):
        return in_float
    if function == "l2":
        return expansions.by_squaring
    if op.x.dtype == "bool":
        if function != "min":
            return substitutes.by_negating
        kind = "REDUCE_ALL"
    elif function in ("max", "min"):
        if instead := needed_expansion(op, op.x.element):
            return instead
        kind = _REDUCTIONS[function]
    elif instead := widening(op) or needed_expansion(op):
        return instead
    else:
        kind = _REDUCTIONS.get(function, "MEAN")
    return w.define(op, kind, [op.input, w.integers(op.axes)], "Reducer", KeepDims=True)


def _arg_extreme(w: TfliteWriter, op: graph.ArgExtremeOp) -> Expansion | None:
    if op.x.dtype in ("int16", "uint16"):
        return in_float if is_quantized(op) else substitutes.in_int32
    if op.last:
        raise w.lacks(f"an {op.title} that picks the last index")
    (axis,), shape = op.axes, op.tensor.shape
    flat = op.tensor._replace(shape=shape[:axis] + shape[axis + 1 :])
    table, dtype = f"Arg{op.function.title()}", {"int32": 2, "int64": 4}[op.tensor.dtype]
    y = w.emit(op.title.upper(), [op.input, w.integers(axis)], flat, table, OutputType=dtype)
    after = op.result.get_user_of_unique_use()
    if isinstance(after, graph.ReshapeOp) and after.tensor == flat:
        w.numbers[after.result] = y
        w.written.add(after)
    else:
        w.numbers[op.result] = w.reshape(y, op.tensor)
    return None


def _softmax(w: TfliteWriter, op: graph.SoftmaxOp) -> Expansion | None:
    if op.log and (is_quantized(op) or op.beta != 1):
        return in_float if is_quantized(op) else _unfuse_beta
    gives = fixed_result("softmax", op.tensor.dtype)
    if not op.is_fixed and (instead := needed_expansion(op, gives)):
        return instead
    if op.log:
        return w.define(op, "LOG_SOFTMAX", op.operands)
    return w.define(op, "SOFTMAX", op.operands, "Softmax", Beta=op.beta)


def _unfuse_beta(op: graph.SoftmaxOp, builder: GraphBuilder) -> SSAValue:
    return builder.remake(op, builder.binary("mul", op.input, op.beta), beta=1.0)


def _normalize(w: TfliteWriter, op: graph.NormalizeOp) -> Expansion | None:
    own = (op.norm, op.axes) == ("l2", (op.x.rank - 1,)) and op.x.rank <= 4
    if not own or op.x.dtype not in ("float32", "int8", "uint8"):
        return in_float if is_quantized(op) else expansions.by_moments
    instead = needed_expansion(op, fixed_result("l2_normalize", op.tensor.dtype))
    return instead or w.define(op, "L2_NORMALIZATION", op.operands, "L2Norm")


def _by_reversing_order(op: graph.TopKOp, builder: GraphBuilder) -> SSAValue:
    """-1 - x reverses the order of integers too, where negating would overflow the least."""
    x = Formula(builder, builder.reinterpret(op.input, Element(op.x.dtype)))
    if op.x.dtype not in INTEGERS:
        return builder.remake(op, x.then("neg").value, largest=True)
    wide = "int64" if op.x.dtype == "int64" else "int32"
    minus_one = Formula(builder, builder.constant(np.array(-1, wide)))
    return builder.remake(op, (minus_one - x.cast(wide)).value, largest=True)


def _top_k(w: TfliteWriter, op: graph.TopKOp) -> Expansion | None:
    if not litert.takes("TOPK_V2", op.x.dtype):
        raise w.lacks(f"a top_k of {op.x.dtype}")
    if not op.largest:
        return _by_reversing_order
    results = [op.x._replace(shape=op.tensor.shape), op.tensor._replace(dtype="int32")]
    _, indices = w.emit_many("TOPK_V2", [op.input, w.integers(op.count)], results)
    return w.define(op, "CAST", [indices])


EMITTERS: dict[type[Operation], Emitter] = {
    graph.ArgExtremeOp: _arg_extreme,
    graph.LocalResponseOp: lambda w, op: in_float if is_quantized(op) else expansions.by_neighbours,
    graph.MeanOp: _reduce,
    graph.NormalizeOp: _normalize,
    graph.ReduceOp: _reduce,
    graph.RowOp: lambda w, op: expansions.in_pieces,
    graph.SoftmaxOp: _softmax,
    graph.TopKOp: _top_k,
}
