"""Element-wise operators, and those over whole axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.tensors import tensor_of
from ....kernels.elementwise import all_codes
from ....kernels.real import to_reals
from ....kernels.rounding import INTEGERS, NO_CLAMP
from ... import expansions
from ...expansions import in_float, is_quantized
from ...writer import Emitter, Expansion
from ..elementwise import ELEMENTWISE
from ..loading import onnx, type_code
from .writer import CHANNELS_FIRST, OPSET, OnnxWriter, Order, Stored, in_order, integers

_KINDS = {operator.title: kind for kind, operator in ELEMENTWISE.items()}
_REDUCTIONS = {"mean": "Mean", "sum": "Sum", "max": "Max", "min": "Min", "prod": "Prod", "l2": "L2"}


def common_order(w: OnnxWriter, values: Sequence[SSAValue], result: SSAValue) -> Order:
    """The axis order of the largest computed operand, unless one of lower rank must broadcast."""
    computed = [value for value in values if w.order(value) is not None]
    if not computed or any(tensor_of(x).rank != tensor_of(result).rank for x in computed):
        return in_order(result)
    return w.order(max(computed, key=lambda x: tensor_of(x).spec.size)) or ()


def _apply(
    w: OnnxWriter, op: graph.LayerOp, kind: str, *values: SSAValue, **attributes: Any
) -> Stored:
    order = common_order(w, values, op.result)
    inputs = [
        w.real(x, order if w.order(x) is None or tensor_of(x).rank == len(order) else in_order(x))
        for x in values
    ]
    return Stored(w.node(kind, *inputs, **attributes) if kind else inputs[0], order)


def _listed(w: OnnxWriter, op: graph.ElementwiseOp) -> Expansion | None:
    """For an operator that needs no more than its row of the table."""
    if (kind := _KINDS.get(op.title)) is None:
        raise w.lacks(op.title)
    names = dict(zip(("alpha", "beta"), dict(ELEMENTWISE[kind].coefficients), strict=False))
    if fault := ELEMENTWISE[kind].mismatch(op, *names):
        raise w.lacks(fault)
    is_late = not onnx.defs.has(kind, OPSET)
    if is_late and isinstance(op, graph.ClampingOp) and op.clamp != NO_CLAMP:
        return expansions.unfuse_clamp
    attributes = {name: float(getattr(op, key)) for key, name in names.items()}
    result = _apply(w, op, kind, *op.operands, **attributes)
    if is_late:
        w.defer_last_node()
    return w.finish(op, *result)


def _unary(w: OnnxWriter, op: graph.UnaryOp) -> Expansion | None:
    # Warboy lists the parts of a hard sigmoid, but not the whole.
    split = op.function == "hard_sigmoid" and is_quantized(op)
    if split or (expansions.has_formula(op) and not onnx.defs.has(_KINDS.get(op.title, ""), OPSET)):
        return in_float if is_quantized(op) else expansions.by_formula
    return _listed(w, op)


def _by_flooring(op: graph.BinaryOp, builder: GraphBuilder) -> SSAValue:
    a, b = (expansions.Formula(builder, x) for x in op.operands)
    if op.x.dtype in INTEGERS:
        return ((a - a.binary("mod", b)) / b).value
    quotient = (a / b).then("floor")
    return (quotient if op.function == "floor_div" else a - quotient * b).value


def _binary(w: OnnxWriter, op: graph.BinaryOp) -> Expansion | None:
    if op.function == "not_equal":
        equal, order = _apply(w, op, "Equal", *op.operands)
        return w.define(op, order, "Not", equal)
    if op.function == "fmod":
        return w.finish(op, *_apply(w, op, "Mod", *op.operands, fmod=1))
    if op.function == "mod" and op.x.dtype in INTEGERS and not is_quantized(op):
        return w.finish(op, *_apply(w, op, "Mod", *op.operands))
    if op.function in ("mod", "floor_div", "squared_difference"):
        expand = expansions.by_squaring if op.function == "squared_difference" else _by_flooring
        return in_float if is_quantized(op) else expand
    return _listed(w, op)


def _lookup(w: OnnxWriter, op: graph.LookupOp) -> Expansion | None:
    """A table that only changes the scale is written as that, since Warboy has no Gather."""
    table, old, new = graph.constant_array(op.table), op.x.quant, op.tensor.quant
    if table is not None and old and new:
        steps = to_reals(all_codes(op.x.dtype), old.scale, old.zero_point) / new.scale
        if np.abs(np.clip(steps + new.zero_point, *INTEGERS[op.tensor.dtype]) - table).max() < 0.51:
            return w.finish(op, *_apply(w, op, "", op.input))
    return expansions.by_gathering


def _reduce(w: OnnxWriter, op: graph.MeanOp | graph.ReduceOp) -> None:
    function, order = (
        op.function if isinstance(op, graph.ReduceOp) else "mean",
        w.stored_order(op.input),
    )
    x, axes = w.real(op.input, order), sorted(map(order.index, op.axes))
    logical = op.x.dtype == "bool"
    x = w.node("Cast", x, to=type_code("int32")) if logical else x
    if not axes:
        y = w.node("Abs" if function == "l2" else "Identity", x)
    elif function == "mean" and (order, axes) == (CHANNELS_FIRST, [2, 3]):
        y = w.node("GlobalAveragePool", x)
    elif function == "sum":
        y = w.node("ReduceSum", x, integers(axes))
    else:
        y = w.node(f"Reduce{_REDUCTIONS[function]}", x, axes=axes)
    w.finish(op, w.node("Cast", y, to=type_code("bool")) if logical else y, order)


def _arg_extreme(w: OnnxWriter, op: graph.ArgExtremeOp) -> None:
    order = w.stored_order(op.input)
    x, axis = w.real(op.input, order), order.index(op.axes[0])
    y = w.node(f"Arg{op.function.title()}", x, axis=axis, select_last_index=int(op.last))
    dtype = op.tensor.dtype
    w.finish(op, y if dtype == "int64" else w.node("Cast", y, to=type_code(dtype)), order)


def _top_k(w: OnnxWriter, op: graph.TopKOp) -> None:
    order = w.stored_order(op.input)
    inputs = w.real(op.input, order), integers([op.count])
    _, indices = w.nodes_of(
        "TopK", inputs, 2, axis=order.index(op.x.rank - 1), largest=int(op.largest)
    )
    w.finish(op, indices, order)


def _softmax(w: OnnxWriter, op: graph.SoftmaxOp) -> None:
    order = w.stored_order(op.input)
    x = w.real(op.input, order)
    x = x if op.beta == 1 else w.node("Mul", x, np.array(op.beta, np.float32), role="beta")
    w.define(op, order, "LogSoftmax" if op.log else "Softmax", x, axis=order.index(op.x.rank - 1))


def _normalize(w: OnnxWriter, op: graph.NormalizeOp) -> Expansion | None:
    if op.norm not in ("l1", "l2") or len(op.axes) != 1:
        return in_float if is_quantized(op) else expansions.by_moments
    order = w.stored_order(op.input)
    x, axis = w.real(op.input, order), order.index(op.axes[0])
    return w.define(op, order, "LpNormalization", x, axis=axis, p=int(op.norm[1]))


def _local_response(w: OnnxWriter, op: graph.LocalResponseOp) -> Expansion | None:
    if op.x.rank != 4 or op.before != op.after:
        return in_float if is_quantized(op) else expansions.by_neighbours
    x, size = w.real(op.input, CHANNELS_FIRST), 2 * op.before + 1
    terms = {"alpha": float(op.alpha * size), "beta": float(op.beta), "bias": float(op.bias)}
    return w.define(op, CHANNELS_FIRST, "LRN", x, size=size, **terms)


def _cast(w: OnnxWriter, op: graph.CastOp) -> None:
    """An output takes its order of axes first, so that an NPU can do that on the codes."""
    is_output = any(isinstance(use.operation, graph.OutputOp) for use in op.result.uses)
    order = in_order(op.input) if is_output else w.stored_order(op.input)
    w.define(op, order, "Cast", w.real(op.input, order), to=type_code(op.tensor.dtype))


def _rescale(w: OnnxWriter, op: graph.LayerOp) -> None:
    w.finish(op, *_apply(w, op, "", *op.operands))


def _row_operator(w: OnnxWriter, op: graph.RowOp) -> Expansion:
    """Its pieces are found again only if the rows lie along the last axis."""
    for value in map(graph.stored_value, op.operands):
        if value in w.stored:
            w.stored[value] = Stored(w.plain(value, in_order(value)), in_order(value))
    return expansions.in_pieces


EMITTERS: dict[type[Operation], Emitter] = {
    graph.ArgExtremeOp: _arg_extreme,
    graph.BinaryOp: _binary,
    graph.CastOp: _cast,
    graph.ClampOp: _rescale,
    graph.DequantizeOp: lambda w, op: None,  # Its readers write it, in the order that each needs.
    graph.ElementwiseOp: _listed,
    graph.LocalResponseOp: _local_response,
    graph.LookupOp: _lookup,
    graph.MeanOp: _reduce,
    graph.NormalizeOp: _normalize,
    graph.QuantizeOp: _rescale,
    graph.ReduceOp: _reduce,
    graph.RequantizeOp: _rescale,
    graph.RowOp: _row_operator,
    graph.SelectOp: lambda w, op: w.finish(
        op, *_apply(w, op, "Where", op.condition, op.chosen, op.other)
    ),
    graph.SoftmaxOp: _softmax,
    graph.TopKOp: _top_k,
    graph.UnaryOp: _unary,
}
