"""Operators that rearrange elements."""

import numpy as np
from xdsl.ir import Operation

from ....dialects import graph
from ....kernels.real import to_reals
from ... import expansions
from ...writer import Emitter, Expansion
from ..loading import type_code
from .arithmetic import common_order
from .writer import CHANNELS_FIRST, OnnxWriter, Stored, arranged, in_order, integers, long_axes


def _relabel(w: OnnxWriter, op: graph.TransposeOp | graph.ReinterpretOp) -> None:
    order = w.stored_order(op.input)
    name = w.plain(op.input, order)
    if isinstance(op, graph.TransposeOp):
        order = tuple(map(op.permutation.index, order))
    w.stored[op.result] = Stored(name, order)


def _reshape(w: OnnxWriter, op: graph.ReshapeOp) -> None:
    """One that only adds or drops axes of size 1 keeps the order of the others."""
    old, new = op.x.shape, op.tensor.shape
    order, result = w.stored_order(op.input), in_order(op.result)
    before, after = long_axes(old, in_order(op.input)), long_axes(new, result)
    if arranged(old, tuple(before)) == arranged(new, tuple(after)):
        wanted = [after[before.index(axis)] for axis in long_axes(old, order)]
        units = [axis for axis in result if axis not in wanted]
        choices = [CHANNELS_FIRST] * (len(new) == 4) + [result, (*units, *wanted)]
        result = next(choice for choice in choices if long_axes(new, choice) == wanted)
    elif long_axes(old, order) != before:
        order = in_order(op.input)
    w.define(op, result, "Reshape", w.real(op.input, order), integers(arranged(new, result)))


def _slice(w: OnnxWriter, op: graph.SliceOp) -> None:
    order = w.stored_order(op.input)
    x = w.real(op.input, order)
    if (split := op.split()) and not w.written.intersection(split[1]):
        axis, parts = split
        sizes = integers([part.tensor.shape[axis] for part in parts])
        names = w.nodes_of("Split", [x, sizes], len(parts), axis=order.index(axis))
        for part, name in zip(parts, names, strict=True):
            w.finish(part, name, order)
        w.written.update(parts)
        return
    cut = [a for a in order if op.tensor.shape[a] != op.x.shape[a] or op.step[a] != 1] or [order[0]]
    starts, counts, steps = (
        integers(arranged(v, tuple(cut))) for v in (op.start, op.tensor.shape, op.step)
    )
    ends = starts + (counts - 1) * steps + np.sign(steps)
    ends[ends < 0] = np.iinfo(np.int64).min
    w.define(op, order, "Slice", x, starts, ends, integers(list(map(order.index, cut))), steps)


def _pad(w: OnnxWriter, op: graph.PadOp) -> None:
    order, quant = w.stored_order(op.input), op.x.quant
    value = np.array(op.value, op.x.dtype)
    value = np.asarray(to_reals(value, quant.scale, quant.zero_point)) if quant else value
    amounts = integers(arranged(op.before, order) + arranged(op.after, order))
    w.define(op, order, "Pad", w.real(op.input, order), amounts, value)


def _concat(w: OnnxWriter, op: graph.ConcatOp) -> None:
    order = common_order(w, op.operands, op.result)
    inputs = (w.real(x, order) for x in op.operands)
    w.define(op, order, "Concat", *inputs, axis=order.index(op.axis))


def _blocks(w: OnnxWriter, op: graph.BlocksOp) -> Expansion | None:
    gathers = op.direction == "space_to_depth"
    if "depth" not in op.direction or op.block[0] != op.block[1] or (gathers and op.channels_major):
        return expansions.by_transposing
    mode = {"mode": "CRD"} if op.channels_major else {}
    kind, x = op.direction.title().replace("_", ""), w.real(op.input, CHANNELS_FIRST)
    return w.define(op, CHANNELS_FIRST, kind, x, blocksize=op.block[0], **mode)


def _broadcast(w: OnnxWriter, op: graph.BroadcastOp) -> None:
    x = w.real(op.input, in_order(op.input))
    w.define(op, in_order(op.result), "Expand", x, integers(op.tensor.shape))


def _gather(w: OnnxWriter, op: graph.GatherOp | graph.GatherNdOp) -> None:
    x, indices = (w.real(value, in_order(value)) for value in op.operands)
    if isinstance(op, graph.GatherOp):
        y = w.node("Gather", x, indices, axis=op.axis)
    else:
        wide = w.node("Cast", indices, role="indices", to=type_code("int64"))
        y = w.node("GatherND", x, wide, batch_dims=op.batch_axes)
    w.finish(op, y, in_order(op.result))


EMITTERS: dict[type[Operation], Emitter] = {
    graph.BlocksOp: _blocks,
    graph.BroadcastOp: _broadcast,
    graph.ConcatOp: _concat,
    graph.GatherNdOp: _gather,
    graph.GatherOp: _gather,
    graph.PadOp: _pad,
    graph.ReinterpretOp: _relabel,
    graph.ReshapeOp: _reshape,
    graph.SliceOp: _slice,
    graph.TransposeOp: _relabel,
}
