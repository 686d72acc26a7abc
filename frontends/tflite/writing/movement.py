"""Operators that rearrange elements."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.tensors import tensor_of
from ... import expansions
from ...writer import Emitter, Expansion
from ..shaping import concat_table
from . import litert, micro, substitutes
from .writer import TfliteWriter


def _reshape(w: TfliteWriter, op: graph.ReshapeOp | graph.ReinterpretOp) -> None:
    w.numbers[op.result] = w.reshape(op.input, op.tensor)


def _slice(w: TfliteWriter, op: graph.SliceOp) -> Expansion | None:
    splittable = op.x.dtype != "bool" and litert.takes("SPLIT_V", op.x.dtype)
    split = splittable and op.x.rank <= micro.most_axes("SPLIT_V", []) and op.split()
    # In a planned arena, a later part has no room before its own turn.
    if split and not w.appends and not w.written.intersection(split[1]):
        axis, parts = split
        inputs = [op.input, w.integers([x.tensor.shape[axis] for x in parts]), w.integers(axis)]
        results = w.emit_many(
            "SPLIT_V", inputs, [x.tensor for x in parts], "SplitV", NumSplits=len(parts)
        )
        w.numbers.update(zip((part.result for part in parts), results, strict=True))
        w.written.update(parts)
        return None
    if op.x.rank > micro.most_axes("STRIDED_SLICE", []) and set(op.step) == {1}:
        return w.define(op, "SLICE", [op.input, w.integers(op.start), w.integers(op.tensor.shape)])
    ends = op.start + (np.array(op.tensor.shape) - 1) * op.step + np.sign(op.step)
    to_the_first = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    inputs = [op.input, *map(w.integers, (op.start, ends, op.step))]
    return w.define(op, "STRIDED_SLICE", inputs, "StridedSlice", EndMask=to_the_first)


def _is_part_of_blocks(op: object) -> bool:
    """SPACE_TO_BATCH_ND pads by itself, and Axon has no other place for that padding."""
    if not isinstance(op, graph.PadOp) or op.x.rank != 4 or any(op.before[::3] + op.after[::3]):
        return False
    titles = {getattr(use.operation, "title", "") for use in op.result.uses}
    return op.value == op.x.zero and titles == {"space_to_batch"}


def _pad(w: TfliteWriter, op: graph.PadOp) -> Expansion | None:
    if _is_part_of_blocks(op):
        return None
    inputs = [op.input, w.integers(np.transpose([op.before, op.after]))]
    if op.value != op.x.zero:
        inputs.append(w.constant(np.array(op.value, op.x.dtype), op.x.quant))
    return w.define(op, "PAD" if len(inputs) == 2 else "PADV2", inputs)


def _blocks(w: TfliteWriter, op: graph.BlocksOp) -> Expansion | None:
    if "depth" in op.direction:
        taken = op.x.dtype != "int16" and litert.takes(op.direction.upper(), op.x.dtype)
        if op.channels_major or op.block[0] != op.block[1] or not taken:
            return expansions.by_transposing
        table = op.direction.title().replace("_", "")
        return w.define(op, op.direction.upper(), op.operands, table, BlockSize=op.block[0])
    x, last, edges = op.input, op, np.zeros((4, 2))
    pad, crop = op.input.owner, op.result.get_user_of_unique_use()
    if isinstance(pad, graph.PadOp) and _is_part_of_blocks(pad):
        x, edges = pad.input, np.transpose([pad.before, pad.after])
    elif op.direction == "batch_to_space" and isinstance(crop, graph.SliceOp):
        rest = np.subtract(op.tensor.shape, crop.tensor.shape) - crop.start
        if set(crop.step) == {1} and op.tensor.shape[::3] == crop.tensor.shape[::3]:
            last, edges = crop, np.stack([np.array(crop.start), rest], 1)
            w.written.add(crop)
    return w.define(
        last, f"{op.direction.upper()}_ND", [x, w.integers(op.block), w.integers(edges[1:3])]
    )


def _is_part_of_concat(op: object) -> bool:
    """CONCATENATION rescales uint8 by itself."""
    if not isinstance(op, graph.LookupOp) or not (op.x.quant and op.tensor.quant):
        return False
    joined = all(isinstance(use.operation, graph.ConcatOp) for use in op.result.uses)
    table = graph.constant_array(op.table)
    if not joined or table is None or {op.x.dtype, op.tensor.dtype} != {"uint8"}:
        return False
    return np.array_equal(table, concat_table(op.x.quant, op.tensor.quant))


def _lookup(w: TfliteWriter, op: graph.LookupOp) -> Expansion | None:
    if _is_part_of_concat(op):
        return None
    table = graph.constant_array(op.table)
    small = table is not None and np.array_equal(table.astype(np.float32), table)
    by_reals = small and op.tensor.element == ("int32", None)
    return substitutes.by_real_table if by_reals else expansions.by_gathering


def _concat(w: TfliteWriter, op: graph.ConcatOp) -> Expansion | None:
    if len(op.operands) > micro.MOST_JOINED and micro.takes("CONCATENATION", op.x.dtype):
        return substitutes.in_groups
    owners = (value.owner for value in op.operands)
    inputs = [
        owner.input if isinstance(owner, graph.LookupOp) and _is_part_of_concat(owner) else value
        for owner, value in zip(owners, op.operands, strict=True)
    ]
    return w.define(op, "CONCATENATION", inputs, "Concatenation", Axis=op.axis)


def _indices(w: TfliteWriter, value: SSAValue, sizes: object) -> SSAValue | int:
    """TFLite counts no index from the end."""
    array = graph.constant_array(value)
    return value if array is None else w.integers(np.mod(array, np.array(sizes)))


def _gather(w: TfliteWriter, op: graph.GatherOp) -> None:
    indices = _indices(w, op.indices, op.x.shape[op.axis])
    w.define(op, "GATHER", [op.input, indices], "Gather", Axis=op.axis)


def _gather_nd(w: TfliteWriter, op: graph.GatherNdOp) -> None:
    indices, shared = tensor_of(op.indices), op.batch_axes
    picks = _indices(w, op.indices, op.x.shape[shared : shared + indices.shape[-1]])
    if not shared:
        w.define(op, "GATHER_ND", [op.input, picks])
    elif indices.shape[-1] == 1:
        dtype = "int32" if isinstance(picks, int) else indices.dtype
        flat = w.reshape(picks, indices._replace(shape=indices.shape[:-1], dtype=dtype))
        w.define(op, "GATHER", [op.input, flat], "Gather", Axis=shared, BatchDims=shared)
    else:
        raise w.lacks("a gather_nd over several axes after shared ones")


EMITTERS: dict[type[Operation], Emitter] = {
    graph.BlocksOp: _blocks,
    graph.BroadcastOp: lambda w, op: w.define(
        op, "BROADCAST_TO", [op.input, w.integers(op.tensor.shape)]
    ),
    graph.ConcatOp: _concat,
    graph.GatherNdOp: _gather_nd,
    graph.GatherOp: _gather,
    graph.LookupOp: _lookup,
    graph.PadOp: _pad,
    graph.ReinterpretOp: _reshape,
    graph.ReshapeOp: _reshape,
    graph.SliceOp: _slice,
    graph.TransposeOp: lambda w, op: w.define(
        op, "TRANSPOSE", [op.input, w.integers(op.permutation)]
    ),
}
