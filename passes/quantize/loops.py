"""Quantising loops.

The layers of a step are quantised as any others are. What is left to do is to make an LSTM a loop
first, to give a tensor one range on both sides of a loop's start or end, and to carry codes there.
"""

from collections.abc import Iterator
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...dialects import graph
from ...dialects.graph.cells import lstm_loop
from ...dialects.loops import loops_of
from ...dialects.ops import joined_layers
from ...dialects.structure import container_of
from ...dialects.tensors import tensor_of
from ...kernels.rounding import NO_CLAMP
from ..graph.canonicalize import RemoveIdentity, simplify
from ..graph.fold import FoldConstantOperands
from ..graph.fuse_qdq import FuseDequantizeQuantize, HoistQuantize, SinkDequantize
from ..graph.rewriting import apply_patterns, builder_for
from .ranges import REARRANGING, Ranges, tensor_names


class TurnLstmIntoLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LstmOp, rewriter: PatternRewriter, /) -> None:
        if tensor_of(op.input).quant is None:
            rewriter.replace(op, [], lstm_loop(op, graph.GraphBuilder(rewriter, op.layer)))


class HoistInputProduct(RewritePattern):
    """A dense layer on a step's input needs no state, so it can take all steps at once."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DenseOp, rewriter: PatternRewriter, /) -> None:
        start = op.input.owner
        weights = [x.owner for x in op.operands[1:] if isinstance(x.owner, graph.ConstantOp)]
        if not isinstance(start, graph.LoopOp) or len(weights) < 2:
            return
        if (number := start.results.index(op.input)) < start.states:
            return
        rewriter.insertion_point = InsertPoint.before(start)
        builder, (batch, outputs) = builder_for(rewriter, op.layer), op.tensor.shape
        shape = batch * start.steps, op.x.spec.size // batch
        # The weights are copied, as they may be defined only after the loop's start.
        constants = [builder.insert(x.clone()).result for x in weights]
        fed = builder.remake(
            op, builder.reshape(start.operands[number], shape), *constants, shape=None
        )
        sequences = (
            *start.operands[start.states :],
            builder.reshape(fed, (batch, start.steps, outputs)),
        )
        wider = graph.LoopOp.make(
            start.operands[: start.states], sequences, start.steps, start.layer
        )
        rewriter.replace(start, wider, wider.results[:-1])
        rewriter.replace(op, [], wider.results[-1:])


class FoldBiasIntoSummand(RewritePattern):
    """Keras adds a step's bias after both of its products, which would cost a rounding."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.AddOp, rewriter: PatternRewriter, /) -> None:
        total, bias = op.lhs.owner, graph.constant_array(op.rhs)
        if not isinstance(total, graph.AddOp) or bias is None or not _only_feeds(total):
            return
        for own, other in (total.operands, total.operands[::-1]):
            dense = own.owner
            if not isinstance(dense, graph.DenseOp) or not isinstance(
                dense.input.owner, graph.LoopOp
            ):
                continue
            if _only_feeds(dense) and bias.shape == dense.tensor.shape[1:]:
                builder = builder_for(rewriter, dense.layer)
                y = builder.remake(
                    dense, *dense.operands[:2], builder.binary("add", dense.bias, bias)
                )
                rewriter.replace(op, op.remake(y, other, layer=joined_layers(total, op)))
                return


def _only_feeds(op: graph.ClampingOp) -> bool:
    return op.clamp == NO_CLAMP and op.result.has_one_use()


def prepare_loops(module: ModuleOp) -> None:
    """Make each float LSTM a loop, and leave in each step only what needs the states."""
    if any(isinstance(op, graph.LstmOp | graph.LoopOp) for op in module.walk()):
        simplify(module, TurnLstmIntoLoop(), FoldBiasIntoSummand())
        simplify(module, HoistInputProduct())


def _rearranged(value: SSAValue) -> Iterator[SSAValue]:
    yield value
    for use in value.uses:
        if isinstance(use.operation, REARRANGING):
            yield from _rearranged(use.operation.result)


def _twins(model: graph.ModelOp) -> Iterator[list[SSAValue]]:
    """The tensors that hold the same codes, on the two sides of a start or an end."""
    for loop in loops_of(model):
        start, end, count = loop.start, loop.end, loop.start.states
        yield from map(list, zip(start.operands[count:], start.results[count:], strict=True))
        for number, (value, result) in enumerate(zip(end.operands, end.results, strict=True)):
            yield [value, *_rearranged(result), *start.results[number:count][:1]]


def with_tied_ranges(model: graph.ModelOp, ranges: Ranges) -> Ranges:
    """A state whose scale changed from step to step would be rounded twice in each."""
    if not (twins := list(_twins(model))):
        return ranges
    names, tied = tensor_names(model), Ranges(ranges)
    groups: dict[str, set[str]] = {}
    for values in twins:
        known = (name for x in values if (name := names.get(x, "")) in ranges)
        group = set[str]().union(*(groups.get(name, {name}) for name in known))
        groups |= dict.fromkeys(group, group)
    for name, group in groups.items():
        tied[name] = min(ranges[x][0] for x in group), max(ranges[x][1] for x in group)
    return tied


class CarryCodes(RewritePattern):
    """Move a dequantise past a loop's start or end. A state's first value is then quantised."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.LoopBoundaryOp, rewriter: PatternRewriter, /) -> None:
        for number, value in enumerate(op.operands):
            reals, is_state = value.owner, number < op.states
            if not isinstance(reals, graph.DequantizeOp):
                continue
            restore = partial(graph.DequantizeOp.make, layer=reals.layer)
            if is_state and isinstance(op, graph.EndLoopOp):
                start, element, layer = op.start, reals.x.element, f"{op.layer}/quantize"
                first = graph.QuantizeOp.make(
                    start.operands[number], element=element, ties="even", layer=layer
                )
                rewriter.insert(first, InsertPoint.before(start))
                start.recode(number, first.result, restore, rewriter)
            elif is_state:
                continue  # The step decides what it carries.
            op.recode(number, reals.input, restore, rewriter)


def carry_codes(module: ModuleOp) -> None:
    """After the layers are quantised, remove the floats that are left around each loop."""
    if loops_of(container_of(module, graph.ModelOp)):
        moves = SinkDequantize(), HoistQuantize(), FuseDequantizeQuantize()
        apply_patterns(module, [CarryCodes(), RemoveIdentity(), FoldConstantOperands(), *moves])
