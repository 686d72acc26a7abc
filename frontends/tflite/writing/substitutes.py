"""Operators that TFLite Micro lacks, as others that it has and that give the same values."""

import numpy as np
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ....dialects import graph
from ....dialects.graph import GraphBuilder
from ....dialects.structure import ops_of
from ....dialects.tensors import Element, shifted
from ....kernels.elementwise import all_codes
from ....kernels.functions import COMPARISONS
from ....kernels.rounding import NO_CLAMP
from ...expansions import Formula
from ..tensors import stored_clamp
from .micro import MOST_JOINED

_MOST_FACTORS = 16
"""The largest whole exponent that is expanded into multiplications."""


def by_adding_zero(op: graph.ClampOp | graph.RequantizeOp, builder: GraphBuilder) -> SSAValue:
    """A clamp to [-1, 1] is an activation that ADD can have, and NPUs take that, unlike MINIMUM."""
    element, y = op.tensor.element, op.input
    assert element.quant is not None
    unit = stored_clamp((-1, 1), element)
    if op.bounds[0] > unit[0]:
        y = builder.add(graph.ClampOp, y, element=element, clamp=stored_clamp((0, np.inf), element))
    elif op.x != op.tensor:
        y = builder.add(graph.RequantizeOp, y, element=element)
    zero = builder.constant(np.array(element.quant.zero_point, element.dtype), element.quant)
    return builder.add(graph.AddOp, y, zero, clamp=unit)


def by_table(op: graph.UnaryOp, builder: GraphBuilder) -> SSAValue:
    """A lookup table of what TFLite's own operator gives for each code."""
    codes = builder.constant(all_codes(op.x.dtype), op.x.quant)
    table = builder.reinterpret(builder.remake(op, codes, shape=None), Element(op.tensor.dtype))
    return builder.add(graph.LookupOp, op.input, table, element=op.tensor.element)


def by_real_table(op: graph.LookupOp, builder: GraphBuilder) -> SSAValue:
    """Micro gathers no wider integers, but float32 holds small ones exactly."""
    table = builder.cast(op.table, "float32")
    reals = builder.add(graph.LookupOp, op.input, table, element=Element("float32"))
    return builder.add(graph.CastOp, reals, element=op.tensor.element)


def by_comparing(op: graph.UnaryOp, builder: GraphBuilder) -> SSAValue:
    """The sign function, from two comparisons."""
    x = Formula(builder, op.input)
    above, below = (x.binary(side, 0).cast(op.tensor.dtype) for side in ("greater", "less"))
    return (above - below).value


def by_subtracting(op: graph.UnaryOp, builder: GraphBuilder) -> SSAValue:
    """The negative or the magnitude of integers."""
    negative = builder.binary("mul", op.input, -1)
    return negative if op.function == "neg" else builder.binary("max", op.input, negative)


def in_int32(op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    """TFLite takes 8-bit and 16-bit integers for codes, even where they have no scale."""
    operands = (builder.cast(x, "int32") for x in op.operands)
    if op.tensor.dtype != op.x.dtype or op.title in COMPARISONS:
        return builder.remake(op, *operands)
    return builder.cast(builder.remake(op, *operands, element=Element("int32")), op.tensor.dtype)


def by_way_of_int8(op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    unclamped = {"clamp": NO_CLAMP} if isinstance(op, graph.ClampingOp) else {}
    signed = builder.remake(op, element=shifted(op.tensor.element), **unclamped)
    return builder.add(graph.RequantizeOp, signed, element=op.tensor.element)


def transpose_before_uint8(model: graph.ModelOp) -> None:
    """Micro converts to uint8 for an output, but cannot transpose that."""
    for op in list(ops_of(model, graph.TransposeOp)):
        source = op.input.owner
        converts = isinstance(source, graph.QuantizeOp | graph.RequantizeOp)
        if converts and op.x.dtype == "uint8" != source.x.dtype and op.input.has_one_use():
            moved = op.make(source.input, **op.params)
            codes = source.make(moved.result, element=op.tensor.element, **source.params)
            Rewriter.replace_op(op, [moved, codes])
            Rewriter.erase_op(source)


def fixed_exponent(op: graph.BinaryOp) -> float | None:
    """The constant exponent, if `by_multiplying` can write this power."""
    array = graph.constant_array(op.rhs)
    if array is None or op.x != op.tensor or op.x.dtype != "float32" or np.ptp(array) != 0:
        return None
    exponent = float(array.flat[0])
    return exponent if 0 < abs(exponent) <= _MOST_FACTORS else None


def by_multiplying(op: graph.BinaryOp, builder: GraphBuilder) -> SSAValue:
    """Expand a power. A fractional one uses the logarithm, as both are undefined below zero."""
    x, exponent = Formula(builder, op.lhs), fixed_exponent(op)
    assert exponent is not None
    if abs(exponent) == 0.5:
        return x.then("sqrt" if exponent > 0 else "rsqrt").value
    if not exponent.is_integer():
        return (x.then("log") * exponent).then("exp").value
    y = x
    for bit in f"{abs(int(exponent)):b}"[1:]:
        y = y * y * x if bit == "1" else y * y
    one = Formula(builder, builder.constant(np.array(1, np.float32)))
    return (y if exponent > 0 else one / y).value


def by_negating(op: graph.ReduceOp, builder: GraphBuilder) -> SSAValue:
    """`any(x)` as `not all(not x)`."""
    none = builder.remake(op, builder.unary("not", op.input), function="min")
    return builder.unary("not", none)


def in_groups(op: graph.ConcatOp, builder: GraphBuilder) -> SSAValue:
    groups = (op.operands[n : n + MOST_JOINED] for n in range(0, len(op.operands), MOST_JOINED))
    parts = (builder.remake(op, *x, shape=None) if len(x) > 1 else x[0] for x in groups)
    return builder.remake(op, *parts)
