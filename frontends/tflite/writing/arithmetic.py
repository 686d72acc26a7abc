"""Element-wise operators."""

from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.ops import tensors_of
from ....dialects.tensors import Element, Quant, fixed_result, tensor_of
from ....kernels.rounding import NO_CLAMP, Clamp, bounds
from ....kernels.tables import has_table
from ... import expansions
from ...expansions import in_float, is_quantized, unfuse_clamp
from ...writer import Emitter, Expansion
from ..elementwise import ELEMENTWISE
from ..node import form_of
from . import micro, substitutes
from .writer import TfliteWriter, activation, clamps_to, is_unclamped

_KINDS = {builtin.title: kind for kind, builtin in ELEMENTWISE.items()}
_KINDS.update({"gelu_tanh": "GELU", "xor": "NOT_EQUAL"})
_ONLY_FOR = {
    "prelu": ("float32",),
    **dict.fromkeys(("div", "floor_div", "pow", "squared_difference"), ("float32", "int32")),
}
"""The only unquantised types that these functions take."""
_RELUS: dict[str, Clamp] = {"RELU": (0, np.inf), "RELU6": (0, 6)}


def on_one_type(op: graph.LayerOp) -> bool:
    """Whether its operands and its result are all codes of one width, or none are codes."""
    tensors = tensors_of((*op.operands, op.result))
    return not is_quantized(op) or (
        all(x.quant for x in tensors) and len({x.dtype for x in tensors}) == 1
    )


def _unfuse_rescale(element: Element, op: graph.RealOp, builder: GraphBuilder) -> SSAValue:
    y = builder.remake(op, element=element, clamp=NO_CLAMP)
    return builder.add(graph.RequantizeOp, y, element=op.tensor.element, clamp=op.clamp)


def _quantize_constants(op: graph.RealOp, builder: GraphBuilder) -> SSAValue:
    operands = list(op.operands)
    for position, value in enumerate(operands):
        if (array := graph.constant_array(value)) is not None and not tensor_of(value).quant:
            scale = float(np.abs(array).max()) / 127 or 1.0
            codes = np.asarray(np.rint(array / scale), np.int8)
            operands[position] = builder.constant(codes, Quant.of(scale))
    return builder.remake(op, *operands)


def needed_expansion(
    op: graph.RealOp, gives: Element | None = None, fuses: bool = False
) -> Expansion | None:
    """What to write instead, if TFLite's operator cannot take these types or give this result.

    `gives` is the one quantisation that it can give, if there is such a rule.
    """
    if not on_one_type(op):
        floats = [graph.constant_array(x) for x in op.operands if not tensor_of(x).quant]
        finite = floats and all(x is not None and np.isfinite(x).all() for x in floats)
        to_int8 = form_of(op.tensor.element) == "quantised int8"
        return _quantize_constants if finite and to_int8 else in_float
    if gives and op.tensor.quant and op.arithmetic == "real" and op.tensor.element != gives:
        return partial(_unfuse_rescale, gives)
    return None if (activation(op) is not None if fuses else is_unclamped(op)) else unfuse_clamp


def widening(op: graph.LayerOp) -> Expansion | None:
    """What to write instead, if the operator takes plain integers of under 32 bits."""
    if is_quantized(op) or op.x.dtype not in ("int8", "uint8", "int16", "uint16"):
        return None
    clamped = isinstance(op, graph.ClampingOp) and op.clamp != NO_CLAMP
    return unfuse_clamp if clamped else substitutes.in_int32


def _arithmetic(w: TfliteWriter, op: graph.ArithmeticOp) -> Expansion | None:
    if instead := widening(op) or needed_expansion(op, fuses=True):
        return instead
    options = {"FusedActivationFunction": activation(op)}
    options |= {} if isinstance(op, graph.MulOp) else {"PotScaleInt16": False}
    return w.define(op, op.title.upper(), op.operands, op.title.title(), **options)


def _listed(w: TfliteWriter, op: graph.ElementwiseOp) -> Expansion | None:
    """For an operator that needs no more than its row of the table."""
    if (kind := _KINDS.get(op.title)) is None:
        raise w.lacks(op.title)
    if fault := ELEMENTWISE[kind].mismatch(op):
        raise w.lacks(fault)
    if form_of(op.x.element) not in ELEMENTWISE[kind].forms:
        if not is_quantized(op):
            raise w.lacks(f"{op.title} of {op.x.dtype}")
        return in_float
    instead = isinstance(op, graph.RealOp) and needed_expansion(op)
    return instead or w.define(op, kind, op.operands)


def _binary(w: TfliteWriter, op: graph.BinaryOp) -> Expansion | None:
    picks = op.function in ("max", "min") and op.x.element == tensor_of(op.rhs).element
    forms = ELEMENTWISE[_KINDS[op.function]].forms if op.function in _KINDS else ()
    rescales = f"quantised {op.x.dtype}" in forms
    if is_quantized(op) and not (picks or rescales):
        return in_float
    if op.function not in _KINDS:
        raise w.lacks(op.function)
    if not picks and (instead := widening(op)):
        return instead
    if op.x.dtype == "bool" and op.function.startswith(("greater", "less")):
        return substitutes.in_int32
    if not is_quantized(op) and op.x.dtype not in _ONLY_FOR.get(op.function, op.x.dtype):
        raise w.lacks(f"{op.function} of {op.x.dtype}")
    gives = op.x.element if picks else None
    if op.tensor.dtype != "bool" and (instead := needed_expansion(op, gives)):
        return instead
    if op.function == "pow" and substitutes.fixed_exponent(op):
        return substitutes.by_multiplying
    return w.define(op, _KINDS[op.function], op.operands, "Div" * (op.function == "div"))


def _substitute(op: graph.UnaryOp) -> Expansion | None:
    if is_quantized(op):
        return substitutes.by_table if op.x.dtype == "int8" else None
    if op.x.dtype not in ("float32", "int32", "int64"):
        return None
    if expansions.has_formula(op):
        return expansions.by_formula
    return substitutes.by_comparing if op.function == "sign" else substitutes.by_subtracting


def _unary(w: TfliteWriter, op: graph.UnaryOp) -> Expansion | None:
    plain = op.function in _KINDS and (op.function != "elu" or op.alpha == 1)
    if is_quantized(op) and not (plain and has_table(op.function, op.x.dtype)):
        return in_float
    if not plain:
        if not expansions.has_formula(op):
            raise w.lacks(op.function)
        return expansions.by_formula
    if instead := widening(op) or needed_expansion(op, fixed_result(op.function, op.tensor.dtype)):
        return instead
    if not micro.takes(kind := _KINDS[op.function], op.x.dtype) and (other := _substitute(op)):
        return other
    if kind == "LEAKY_RELU":
        return w.define(op, kind, op.operands, "LeakyRelu", Alpha=op.alpha)
    if kind == "GELU":
        return w.define(op, kind, op.operands, "Gelu", Approximate=op.function == "gelu_tanh")
    return w.define(op, kind, op.operands)


def _by_extremes(op: graph.ClampOp | graph.RequantizeOp, builder: GraphBuilder) -> SSAValue:
    y, (dtype, quant) = op.input, op.tensor.element
    if op.x != op.tensor:
        y = builder.add(graph.RequantizeOp, y, element=op.tensor.element)
    whole = bounds(NO_CLAMP, dtype)
    for function, bound, idle in zip(("max", "min"), op.bounds, whole, strict=True):
        if bound != idle:
            y = builder.binary(function, y, builder.constant(np.array(bound, dtype), quant))
    return y


def _rescale_first(op: graph.ClampOp | graph.RequantizeOp, builder: GraphBuilder) -> SSAValue:
    return builder.remake(op, builder.add(graph.RequantizeOp, op.input, element=op.tensor.element))


def _clamp(w: TfliteWriter, op: graph.ClampOp | graph.RequantizeOp) -> Expansion | None:
    if op.x.quant and op.tensor.quant and is_unclamped(op):
        if (op.x.dtype, op.tensor.dtype) == ("int16", "uint8"):
            return substitutes.by_way_of_int8
        return w.define(op, "QUANTIZE", op.operands)
    if is_quantized(op) and not (op.x.quant and op.tensor.quant):
        return in_float
    has_relu = op.x.dtype == op.tensor.dtype and (op.x.quant or op.x.dtype == "float32")
    for kind, real in _RELUS.items() if has_relu else ():
        if clamps_to(op, real):
            # Micro's RELU6 keeps its input's scale, whatever the file says.
            rescales = kind == "RELU6" and op.x != op.tensor
            return _rescale_first if rescales else w.define(op, kind, op.operands)
    if has_relu and op.x.quant and (clamps_to(op, (-1, 1)) or clamps_to(op, (0, 1))):
        return substitutes.by_adding_zero
    return _by_extremes


def _quantize(w: TfliteWriter, op: graph.QuantizeOp) -> Expansion | None:
    """Micro computes nothing in uint8, but it can give a uint8 output."""
    only_output = all(isinstance(use.operation, graph.OutputOp) for use in op.result.uses)
    if op.tensor.dtype == "uint8" and only_output:
        return substitutes.by_way_of_int8
    return w.define(op, "QUANTIZE", op.operands)


def _dequantize(w: TfliteWriter, op: graph.DequantizeOp) -> Expansion | None:
    if (codes := graph.constant_array(op.input)) is not None:
        return lambda op, builder: builder.constant(op.evaluate([codes])[0])
    return w.define(op, "DEQUANTIZE", op.operands)


EMITTERS: dict[type[Operation], Emitter] = {
    graph.ArithmeticOp: _arithmetic,
    graph.BinaryOp: _binary,
    graph.CastOp: lambda w, op: w.define(op, "CAST", op.operands),
    graph.ClampOp: _clamp,
    graph.DequantizeOp: _dequantize,
    graph.ElementwiseOp: _listed,
    graph.QuantizeOp: _quantize,
    graph.RequantizeOp: _clamp,
    graph.SelectOp: lambda w, op: w.define(op, "SELECT_V2", [op.condition, op.chosen, op.other]),
    graph.UnaryOp: _unary,
}
