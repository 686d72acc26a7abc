"""Attention's softmax, with its scale, its mask and its guard against NaN.

A mask of -1e4 or less would take all of a tensor's codes, so it is added inside the softmax.
"""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ....dialects import graph
from ....dialects.ops import joined_layers
from ....dialects.tensors import tensor_of
from ....kernels.rounding import NO_CLAMP
from ..rewriting import builder_for
from .pieces import commuted, is_float, number_in

_Rearranging = graph.ReshapeOp | graph.TransposeOp | graph.BroadcastOp
_Softmax = graph.SoftmaxOp | graph.MaskedSoftmaxOp
_MOST_MASK_STEPS = 64
_HIDES = 1e3
"""The exponential of minus this is 0, even beside the least score."""
_SWALLOWS = -1e30
"""Added to this, a score is lost in float32, as if it had been replaced."""


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """All that it is made of, if that is constants and inputs, in a few steps without products."""
    known = [value]
    for x in known:
        if isinstance(x.owner, graph.WeightedOp | graph.MatMulOp) or len(known) > _MOST_MASK_STEPS:
            return None
        known += [y for y in getattr(x.owner, "operands", ()) if y not in known]
    return known


def is_product(value: SSAValue) -> bool:
    """Whether it is a matrix product, perhaps scaled."""
    while isinstance(op := value.owner, graph.LayerOp) and op.title in ("mul", "div", "reshape"):
        value = op.operands[0]
    return isinstance(op, graph.MatMulOp)


def _masking(value: SSAValue) -> tuple[graph.LayerOp, int] | None:
    """The operator that masks scores to give `value`, and which operand the scores are."""
    op = value.owner
    if not isinstance(op, graph.AddOp | graph.SubOp | graph.SelectOp) or not value.has_one_use():
        return None
    if op.tensor.dtype != "float32" or op.params.get("clamp", NO_CLAMP) != NO_CLAMP:
        return None
    for side in (0,) if isinstance(op, graph.SubOp) else (0, 1):
        scores, other = op.operands[side], op.operands[1 - side]
        if tensor_of(scores) != op.tensor or _sources(scores) or not (sources := _sources(other)):
            continue
        if isinstance(op, graph.SelectOp):
            hides = (number_in(other) or 0) <= -_HIDES
        else:
            arrays = [graph.constant_array(x) for x in sources if tensor_of(x).dtype[0] == "f"]
            large = any(x is not None and np.abs(x).max() >= _HIDES for x in arrays)
            # The caller's own mask has no constant to know it by. A small bias is none.
            given = is_product(scores) and any(isinstance(x.owner, graph.InputOp) for x in sources)
            hides = large or given or _masking(scores)
        if hides:
            return op, side
    return None


def _added(op: graph.LayerOp, side: int, builder: graph.GraphBuilder) -> SSAValue:
    """What the masking adds to the scores in effect."""
    other = op.operands[1 - side]
    if not isinstance(op, graph.SelectOp):
        return builder.unary("neg", other) if isinstance(op, graph.SubOp) else other
    fill = min(number_in(other) or 0, _SWALLOWS)
    choices = [builder.constant(np.array(x, np.float32)) for x in (0, fill)]
    return builder.add(graph.SelectOp, *choices[:: -1 if side else 1], op.condition)


class FuseMask(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: _Softmax, rewriter: PatternRewriter, /) -> None:
        plain = isinstance(op, graph.SoftmaxOp)
        if not is_float(op) or op.beta != 1 or op.params.get("log"):
            return
        if found := _masking(op.input):
            (masking, side), builder = (
                found,
                builder_for(rewriter, f"{op.layer.rpartition(';')[2]}/mask"),
            )
            scores, mask = masking.operands[side], _added(masking, side, builder)
            mask = mask if plain else builder.binary("add", mask, op.operands[1])
            terms: dict[str, Any] = {"clamp": op.clamp, "guard": op.params.get("guard", False)}
            layer = joined_layers(op, masking)
            rewriter.replace(op, graph.MaskedSoftmaxOp.make(scores, mask, layer=layer, **terms))


class NarrowMask(RewritePattern):
    """Exporters repeat a mask of padding for each query, but the softmax broadcasts it anyway."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.MaskedSoftmaxOp, rewriter: PatternRewriter, /) -> None:
        select = op.mask.owner
        if not isinstance(select, graph.SelectOp):
            return
        repeat = select.condition.owner
        if not isinstance(repeat, graph.LayerOp) or repeat.title not in ("and", "broadcast"):
            return
        arrays = {x: graph.constant_array(x) for x in repeat.operands}
        needed = [x for x, array in arrays.items() if array is None or not array.all()]
        if len(needed) == 1:
            builder = builder_for(rewriter, select.layer)
            mask = builder.add(graph.SelectOp, select.chosen, select.other, needed[0])
            rewriter.replace(op, op.remake(op.input, mask))


def _scaling(value: SSAValue) -> tuple[graph.PairOp, SSAValue, float] | None:
    """The product with a positive number that `value` alone is rearranged from, if there is one."""
    while isinstance(op := value.owner, _Rearranging) and value.has_one_use():
        value = op.input
    if not isinstance(op, graph.PairOp) or op.title not in ("mul", "div") or op.clamp != NO_CLAMP:
        return None
    for x, other in commuted(op) or [(op.lhs, op.rhs)]:
        number = number_in(other) or 0
        if value.has_one_use() and 0 < number < np.inf and tensor_of(x) == op.tensor:
            return op, x, number if op.title == "mul" else 1 / number
    return None


class FuseMaskedScale(RewritePattern):
    """The scale may be on the scores, or shared out between the queries and the keys."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.MaskedSoftmaxOp, rewriter: PatternRewriter, /) -> None:
        product = op.input.owner
        factors = product.operands if isinstance(product, graph.MatMulOp) else [op.input]
        if not is_float(op) or not op.input.has_one_use():
            return
        if isinstance(product, graph.MatMulOp) and product.clamp != NO_CLAMP:
            return
        if found := next(filter(None, map(_scaling, factors)), None):
            scaling, x, factor = found
            rewriter.replace(scaling, [], [x])
            rewriter.replace(op, op.remake(beta=op.beta * factor, layer=joined_layers(op, scaling)))


def guarded_softmax(op: graph.SelectOp) -> _Softmax | None:
    """The softmax in `where(isnan(softmax), 0, softmax)`, however the test is spelt."""
    test, for_nan, for_number = op.condition.owner, op.chosen, op.other
    if isinstance(test, graph.UnaryOp) and test.function == "not" and test.result.has_one_use():
        test, for_nan, for_number = test.input.owner, for_number, for_nan
    if not isinstance(test, graph.BinaryOp) or test.function not in ("equal", "not_equal"):
        return None
    if test.function == "equal":
        for_nan, for_number = for_number, for_nan
    softmax = for_number.owner
    if not isinstance(softmax, _Softmax) or not is_float(softmax) or softmax.tensor != op.tensor:
        return None
    alone = {use.operation for use in for_number.uses} == {op, test}
    tests_nan = test.lhs is test.rhs is for_number
    return softmax if tests_nan and alone and number_in(for_nan) == 0 else None


class FuseGuard(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.SelectOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(softmax := guarded_softmax(op), graph.MaskedSoftmaxOp):
            rewriter.replace(op, softmax.remake(guard=True, layer=joined_layers(softmax, op)))
