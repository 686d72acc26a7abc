"""Writes out the steps of loops, for a target or a format that has none."""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...kernels.base import require
from ...support.errors import error_context
from ...support.limits import MAX_OPERATORS
from ..loops import TIME, Loop, loops_of, sequence_of
from ..tensors import tensor_of
from .builder import GraphBuilder


def unroll_loops(model: Operation) -> bool:
    """Tells whether the model had any."""
    loops = loops_of(model)
    for loop in loops:
        with error_context(loop.start.layer):
            _unroll(loop)
    return bool(loops)


def _unroll(loop: Loop) -> None:
    start, end, count = loop.start, loop.end, loop.start.states
    size = start.steps * (len(loop.body) + 2 * len(start.results) + len(end.results))
    limit = f"its steps unroll to {size:,} operators; the limit is {MAX_OPERATORS:,}"
    require(size <= MAX_OPERATORS, limit)
    builder = GraphBuilder(end, start.layer, eager=False)
    states, outputs = list(start.operands[:count]), list[list[SSAValue]]()
    for time in range(start.steps):
        values = dict[SSAValue, SSAValue](zip(start.results, states, strict=False))
        for sequence, value in zip(start.operands[count:], start.results[count:], strict=True):
            step = builder.take(sequence, TIME, range(time, time + 1))
            values[value] = builder.reshape(step, tensor_of(value).shape)
        for op in loop.body:
            builder.insert(op.clone(values))
        ends = [values.get(x, x) for x in end.operands]
        states = ends[:count]
        outputs.append(
            [builder.reshape(x, sequence_of(tensor_of(x), 1).shape) for x in ends[count:]]
        )
    sequences = [builder.concat(steps, TIME) for steps in zip(*outputs, strict=True)]
    Rewriter.replace_op(end, [], [*states, *sequences])
    for op in reversed([start, *loop.body]):
        Rewriter.erase_op(op)
