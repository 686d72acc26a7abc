"""Images with more channels than a target takes.

Such a tensor lives on as equal parts. Each rewritten operator joins its parts by way of reshapes,
and the next takes them from before that join, which then mostly dies.
"""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from .builder import SpeculativeBuilder, divisors, runs

_BY_CHANNEL = (
    graph.DepthwiseConvOp
    | graph.PoolOp
    | graph.PointwiseOp
    | graph.ArithmeticOp
    | graph.ResizeOp
    | graph.MeanOp
    | graph.PadOp
    | graph.SliceOp
)


def _spans(channels: int, builder: SpeculativeBuilder) -> list[range]:
    most = builder.limit("conv", "channels") or channels
    return runs(channels, max(size for size in divisors(channels) if size <= most))


def _parts(value: SSAValue, builder: SpeculativeBuilder) -> list[SSAValue]:
    shape = tensor_of(value).shape
    spans = _spans(shape[-1], builder)
    if len(spans) == 1 or graph.constant_array(value) is not None:
        return [builder.take(value, len(shape) - 1, span) for span in spans]
    if value in builder.joins:
        return builder.joins[value]
    rows = builder.reshape(value, (1, int(np.prod(shape[:-1])), len(spans), len(spans[0])))
    cuts = (builder.take(rows, 2, range(n, n + 1)) for n in range(len(spans)))
    return [builder.reshape(cut, (*shape[:-1], len(spans[0]))) for cut in cuts]


def _join(parts: list[SSAValue], builder: SpeculativeBuilder) -> SSAValue:
    if len(parts) == 1:
        return parts[0]
    *outer, size = tensor_of(parts[0]).shape
    rows = [builder.reshape(part, (1, int(np.prod(outer)), 1, size)) for part in parts]
    whole = builder.reshape(builder.concat(rows, 2), (*outer, size * len(parts)))
    builder.joins[whole] = parts
    return whole


def _is_wide(op: graph.LayerOp, builder: SpeculativeBuilder) -> bool:
    most = builder.limit("conv", "channels")
    images = op.x.rank == op.tensor.rank == 4
    return bool(images and most and max(op.x.shape[3], op.tensor.shape[3]) > most)


def split_by_channel(op: graph.LayerOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """For the operators in which each channel of the result comes from that of the input."""
    channels = op.tensor.shape[-1:]
    if not (isinstance(op, _BY_CHANNEL) and _is_wide(op, builder)):
        return
    if op.x.shape[-1:] != channels and not isinstance(op, graph.ArithmeticOp):
        return
    if isinstance(op, graph.SliceOp) and op.step[3] != 1:
        return
    spans = _spans(channels[0], builder)
    columns = [
        _parts(value, builder) if tensor_of(value).shape[-1:] == channels else [value] * len(spans)
        for value in op.operands
    ]
    shape = *op.tensor.shape[:3], len(spans[0])
    yield _join([builder.like(*row, shape=shape) for row in zip(*columns, strict=True)], builder)


def split_convolution(op: graph.ConvOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """Too many inputs move into the height, row by row, so that each sum stays whole."""
    weights = graph.constant_array(op.filter)
    if not _is_wide(op, builder) or weights is None or op.groups > 1:
        return
    x, filters, changes = op.input, op.filter, dict[str, object]()
    if (count := len(_spans(op.x.shape[3], builder))) > 1:
        if op.dilation[0] > 1:
            return
        (batch, height, width, _), (outputs, rows, columns, _) = op.x.shape, weights.shape
        side_by_side = builder.concat(_parts(x, builder), 2)
        x = builder.reshape(side_by_side, (batch, height * count, width, op.x.shape[3] // count))
        moved = weights.reshape(outputs, rows, columns, count, -1).transpose(0, 1, 3, 2, 4)
        quant = tensor_of(op.filter).quant
        filters = builder.constant(moved.reshape(outputs, rows * count, columns, -1), quant)
        changes["stride"] = op.stride[0] * count, op.stride[1]
        changes["padding"] = op.padding[0] * count, op.padding[1] * count, *op.padding[2:]
    parts = [
        builder.like(x, builder.take(filters, 0, span), builder.take(op.bias, 0, span), **changes)
        for span in _spans(op.tensor.shape[3], builder)
    ]
    yield _join(parts, builder)


def split_concatenation(op: graph.ConcatOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    if not _is_wide(op, builder):
        return
    columns = [_parts(value, builder) for value in op.operands]
    if op.axis != 3:
        yield _join([builder.concat(row, op.axis) for row in zip(*columns, strict=True)], builder)
        return
    pieces = [piece for column in columns for piece in column]
    edges = [0, *accumulate(tensor_of(piece).shape[3] for piece in pieces)]
    parts: list[SSAValue] = []
    for span in _spans(op.tensor.shape[3], builder):
        shares = [
            builder.take(piece, 3, range(max(span.start, low) - low, min(span.stop, high) - low))
            for piece, low, high in zip(pieces, edges, edges[1:], strict=False)
            if low < span.stop and high > span.start
        ]
        parts.append(builder.concat(shares, 3))
    yield _join(parts, builder)
