"""Recovers the float layers behind quantisation that ONNX's reader writes out as arithmetic.

DynamicQuantizeLinear and a uint16 QuantizeLinear have no element type in `graph`. Each is
`cast(clamp(round(x / scale) + zero))`, and a product with the scale ends it, perhaps after a
MatMulInteger or a ConvInteger.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.tensors import Element, Quant, tensor_of
from ...kernels.rounding import INTEGERS, NO_CLAMP
from ..graph.rewriting import builder_for
from .ranges import REARRANGING

_Build = Callable[[GraphBuilder], SSAValue]
"""Nothing may be built until the whole pattern has matched."""
_Moving = REARRANGING | graph.SliceOp
_FLOAT = Element("float32")


@dataclass(frozen=True)
class _Steps:
    """Integers that are, but for rounding, some reals divided by all of these scales."""

    reals: _Build
    scales: tuple[SSAValue, ...]


def _number(value: SSAValue) -> float | None:
    array = graph.constant_array(value)
    return float(array.flat[0]) if array is not None and array.size == 1 else None


def _origin(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, graph.CastOp | REARRANGING):
        value = op.input
    return value


def _same(a: SSAValue | None, b: SSAValue | None) -> bool:
    """Whether two scales or zero points are the same single number. None stands for 0."""
    numbers = [0.0 if x is None else _number(_origin(x)) for x in (a, b)]
    if None not in numbers:
        return numbers[0] == numbers[1]
    return a is not None and b is not None and _origin(a) is _origin(b)


def _is(value: SSAValue, title: str) -> bool:
    op = value.owner
    return isinstance(op, graph.ClampingOp) and op.title == title and op.clamp == NO_CLAMP


def _operands(value: SSAValue) -> tuple[SSAValue, ...]:
    assert isinstance(value.owner, graph.LayerOp)
    return tuple(value.owner.operands)


def _again(op: graph.LayerOp, *operands: _Build) -> _Build:
    return lambda b: b.remake(op, *(x(b) for x in operands), element=_FLOAT, layer=op.layer)


def _rounded(codes: graph.CastOp, zero: SSAValue | None) -> _Steps | None:
    """The codes less `zero`, if they come from a quantisation with that zero point."""
    clamp, limits = codes.input.owner, INTEGERS[codes.tensor.dtype]
    if not isinstance(clamp, graph.ClampOp) or tuple(clamp.clamp) != limits:
        return None
    steps, added = _operands(clamp.input) if _is(clamp.input, "add") else (clamp.input, None)
    if not (_same(zero, added) and _is(steps, "round") and _is(_operands(steps)[0], "div")):
        return None
    x, scale = _operands(_operands(steps)[0])
    if tensor_of(scale).spec.size > 1 or tensor_of(x).spec != (codes.tensor.shape, "float32"):
        return None
    if isinstance(_origin(scale).owner, graph.SelectOp):
        return _Steps(lambda _: x, (scale,))  # A dynamic scale covers every value.
    size, offset = _number(scale), 0.0 if zero is None else _number(zero)
    if size is None or offset is None or size <= 0:
        return None
    # Quantisers drop a ReLU or a Clip where the range of the codes does its work.
    span = [(limit - offset) * size for limit in limits]
    return _Steps(lambda b: b.add(graph.ClampOp, x, clamp=span, layer=codes.layer), (scale,))


def _stored(codes: SSAValue, zero: SSAValue | None) -> _Steps | None:
    """Codes with a fixed zero point, such as an embedding's. Their scale is part of a constant."""
    offset, dtype = 0.0 if zero is None else _number(zero), tensor_of(codes).dtype
    if offset is None or offset % 1 or not INTEGERS[dtype][0] <= offset <= INTEGERS[dtype][1]:
        return None
    element = Element(dtype, Quant.of(1.0, int(offset)))
    return _Steps(lambda b: b.add(graph.DequantizeOp, b.reinterpret(codes, element)), ())


def _steps(value: SSAValue, zero: SSAValue | None = None) -> _Steps | None:
    """`value - zero`, if it is linear in codes."""
    op = value.owner
    if isinstance(op, graph.CastOp):
        if op.tensor.dtype in ("uint8", "uint16") and (steps := _rounded(op, zero)):
            return steps
        if op.tensor.dtype in ("int32", "float32"):
            return _steps(op.input, zero)
    if isinstance(op, _Moving) and not op.tensor.quant and (inner := _steps(op.input, zero)):
        return _Steps(_again(op, inner.reals), inner.scales)
    if tensor_of(value).dtype in ("int8", "uint8"):
        return _stored(value, zero)
    if zero is not None or not isinstance(op, graph.ClampingOp) or op.clamp != NO_CLAMP:
        return None
    if isinstance(op, graph.SubOp):
        return _steps(op.lhs, op.rhs) if op.x.shape == op.tensor.shape else None
    if isinstance(op, graph.AddOp):
        return _joined_halves(op)
    return _product(op) if isinstance(op, graph.MatMulOp | graph.SlidingOp | graph.MulOp) else None


def _product(op: graph.LayerOp) -> _Steps | None:
    if isinstance(op, graph.WeightedOp):
        bias = graph.constant_array(op.bias)
        if bias is None or bias.any():
            return None
    factors: list[_Steps] = []
    for value in op.operands:
        if (array := graph.constant_array(value)) is not None:
            factors.append(_Steps(lambda b, x=array: b.constant(x.astype(np.float32)), ()))
        elif not factors or isinstance(op, graph.MatMulOp):
            if (steps := _steps(value)) is None:
                return None
            factors.append(steps)
        else:
            return None
    scales = tuple(scale for factor in factors for scale in factor.scales)
    arrays = (x for x in map(graph.constant_array, op.operands) if x is not None)
    if not scales and any((x % 1).any() for x in arrays):
        return None  # A cast to integers would cut these products.
    return _Steps(_again(op, *(factor.reals for factor in factors)), scales)


def _joined_halves(op: graph.AddOp) -> _Steps | None:
    """The reader splits a large ConvInteger into `16 * conv(high) + conv(x - 16 * high)`."""
    low = op.rhs.owner
    conv = low.input.owner if isinstance(low, graph.CastOp) else None
    if not isinstance(conv, graph.SlidingOp) or not _is(op.lhs, "mul"):
        return None
    moves, rest = list[graph.LayerOp](), conv.input
    while isinstance(move := rest.owner, _Moving):
        moves.append(move)
        rest = move.input
    if not _is(rest, "sub") or not _is(high := _operands(rest)[1], "mul"):
        return None
    steps = _steps(_operands(rest)[0]) if _is(_operands(high)[0], "floor") else None
    if steps is None:
        return None
    reals = steps.reals
    for move in reversed(moves):
        reals = _again(move, reals)
    return _Steps(_again(conv, reals, lambda _: conv.filter, lambda _: conv.bias), steps.scales)


def _cancelled(value: SSAValue, scales: list[SSAValue]) -> _Build:
    """A product with 1 for each factor that is among the `scales`, which lose it."""
    op = value.owner
    for scale in scales:
        if _same(value, scale):
            scales.remove(scale)
            return lambda b: b.constant(np.ones(tensor_of(value).shape, np.float32))
    if isinstance(op, graph.LayerOp) and (isinstance(op, REARRANGING) or _is(value, "mul")):
        before, operands = len(scales), [_cancelled(x, scales) for x in op.operands]
        if len(scales) < before:
            return _again(op, *operands)
    return lambda _: value


def _is_integer_product(value: SSAValue) -> bool:
    while isinstance(op := value.owner, graph.CastOp | REARRANGING):
        if tensor_of(value := op.input).dtype == "int32":
            return isinstance(_origin(value).owner, graph.MatMulOp | graph.SlidingOp)
    return False


class RemoveWrittenOutRounding(RewritePattern):
    """At the product with the scales, which cancel against those that the codes were divided by."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.MulOp, rewriter: PatternRewriter, /) -> None:
        for codes, units in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            if op.tensor.dtype != "float32" or (steps := _steps(codes)) is None:
                continue
            left = list(steps.scales)
            factor = _cancelled(units, left)
            if not left and (steps.scales or _is_integer_product(codes)):
                builder = builder_for(rewriter, op.layer)
                rewriter.replace(op, op.remake(steps.reals(builder), factor(builder)))
                return
