"""What the readers of loops share: time on any axis, and giving up on a loop half-way."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ..dialects import graph
from ..dialects.graph import GraphBuilder
from ..dialects.loops import TIME, start_of
from ..dialects.ops import tensors_of
from ..dialects.tensors import tensor_of
from .reader import Unsupported


def _order(rank: int, axis: int) -> list[int]:
    others = [n for n in range(rank) if n != axis]
    return [*others[:TIME], axis, *others[TIME:]]


def flipped(builder: GraphBuilder, sequence: SSAValue) -> SSAValue:
    return builder.take(sequence, TIME, range(tensor_of(sequence).shape[TIME])[::-1])


def as_sequence(builder: GraphBuilder, value: SSAValue, axis: int) -> SSAValue:
    """With its steps moved from `axis` to where a loop has them."""
    if (rank := tensor_of(value).rank) <= TIME:
        raise Unsupported("npuc has no loop over a sequence of single numbers")
    return builder.transpose(value, _order(rank, axis))


def with_time_at(builder: GraphBuilder, sequence: SSAValue, axis: int) -> SSAValue:
    """The inverse of `as_sequence`."""
    order = _order(rank := tensor_of(sequence).rank, axis)
    return builder.transpose(sequence, list(map(order.index, range(rank))))


def end_loop(
    builder: GraphBuilder,
    start: graph.LoopOp,
    states: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
) -> Sequence[SSAValue]:
    """The last states and the sequences, if what has been built since `start` is a step."""
    firsts = tensors_of(start.results[: start.states])
    if [x.spec for x in tensors_of(states)] != [x.spec for x in firsts]:
        raise Unsupported("its states change their shape or type from step to step")
    if any(x.rank < TIME for x in tensors_of(outputs)):
        raise Unsupported("npuc has no loop that gives a sequence of single numbers")
    for op in builder.ops[builder.ops.index(start) + 1 :]:
        if isinstance(op, graph.ComputeOp) and not isinstance(op, graph.LayerOp):
            raise Unsupported(f"npuc has no {op.title} inside a loop")
    if start_of([*states, *outputs]) is not start:
        raise Unsupported("its results do not depend on its steps")
    states = [builder.reinterpret(x, y.element) for x, y in zip(states, firsts, strict=True)]
    return builder.insert(graph.EndLoopOp.make(states, outputs, start.steps, start.layer)).results


def discard(ops: list[Operation], count: int) -> None:
    """Erase all but the first `count` of a builder's operators."""
    while len(ops) > count:
        ops.pop().erase()
