"""Operators over whole axes."""

from xdsl.ir import Operation

from ....dialects import graph
from ....kernels import reduction
from ... import expansions
from ...writer import Expansion
from ..program import Node
from .arithmetic import in_float
from .builder import DOUBLE, SINGLE
from .softmax import write_softmax
from .writer import Emitter, TosaWriter, lacks, shift_of


def _reduce(w: TosaWriter, op: graph.MeanOp | graph.ReduceOp) -> Node | Expansion:
    function = op.function if isinstance(op, graph.ReduceOp) else "mean"
    if isinstance(kernel := op.invocation().kernel, reduction.Sum):
        total, (fraction, exponent) = (
            w.reduce("sum", w.centred(op.input), op.axes),
            kernel.multiplier,
        )
        return w.codes(
            op, total, fraction, shift_of(exponent), SINGLE if kernel.round_once else DOUBLE
        )
    picks = function in ("max", "min")
    if picks and op.x.element == op.tensor.element:
        function = {"max": "any", "min": "all"}[function] if op.x.dtype == "bool" else function
        return w.clamped(op, w.reduce(function, w.read(op.input), op.axes))
    if expansions.is_quantized(op):
        return in_float(w, op, exact=picks)
    x = w.widened(op.input)
    if function in ("l2", "prod") and not x.is_float:
        raise lacks(f"{op.title} of {op.x.dtype}")
    if function == "l2":
        return expansions.by_squaring
    total = w.reduce("product" if function == "prod" else "sum", x, op.axes)
    if function == "mean":
        count = x.size // total.size
        total = w.mul(total, 1 / count) if x.is_float else w.binary("intdiv", total, count)
    return w.plain(op, total)


def _arg_extreme(w: TosaWriter, op: graph.ArgExtremeOp) -> Node:
    x, (axis,) = w.read(op.input), op.axes
    if x.scalar in ("i1", "i32"):  # tosa.argmax takes neither, so it gets where the best ones lie.
        best = w.reduce(op.function, x := w.cast(x, "i32"), [axis])
        x = w.cast(w.binary("equal", x, best), "i8")
    elif op.function == "min":
        x = w.negate(x) if x.is_float else w.add("bitwise_not", x)
    index = w.add(
        "argmax", w.add("reverse", x, axis=axis) if op.last else x, scalar="i32", axis=axis
    )
    index = w.reshape(index, op.tensor.shape)
    return w.binary("sub", x.shape[axis] - 1, index) if op.last else index


def _in_parts(expansion: Expansion) -> Emitter:
    return lambda w, op: in_float(w, op) if expansions.is_quantized(op) else expansion


EMITTERS: dict[type[Operation], Emitter] = {
    graph.MeanOp: _reduce,
    graph.ReduceOp: _reduce,
    graph.ArgExtremeOp: _arg_extreme,
    graph.SoftmaxOp: write_softmax,
    graph.NormalizeOp: _in_parts(expansions.by_moments),
    graph.RowOp: _in_parts(expansions.in_pieces),
    graph.LocalResponseOp: _in_parts(expansions.by_neighbours),
}
