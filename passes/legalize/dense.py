"""Dense layers with too many inputs or outputs."""

from collections.abc import Iterator

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Shape
from .builder import SpeculativeBuilder, divisors, runs

_ATTEMPTS = 24


def split_outputs(op: graph.DenseOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """The parts are joined as rows, since a vector of all outputs would be too wide itself."""
    (batch, outputs), most = op.tensor.shape, builder.limit("dense", "output count")
    if not most or outputs <= most:
        return
    for row in [size for size in divisors(outputs) if size <= most][::-1][:_ATTEMPTS]:
        parts: list[SSAValue] = []
        for own in runs(outputs, most // row * row):
            y = builder.like(op.input, *(builder.take(x, 0, own) for x in (op.filter, op.bias)))
            parts.append(builder.reshape(y, (batch, len(own) // row, row, 1)))
        yield builder.reshape(builder.concat(parts, 1), (batch, outputs))


def turn_into_convolution(op: graph.DenseOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """One window that covers its whole input. TFLite rounds that twice, and a dense layer once."""
    weights, most = graph.constant_array(op.filter), builder.limit("dense", "input count")
    if weights is None or not most or weights.shape[1] <= most:
        return
    if op.rounding == "away" and not builder.inexact:
        return
    params = {**op.params, "rounding": "double" if op.rounding == "away" else op.rounding}
    (batch, outputs), depth, quant = op.tensor.shape, weights.shape[1], tensor_of(op.filter).quant
    assert quant is not None
    for window in _windows(op.x.shape, depth, builder):
        image = builder.reshape(op.input, (batch, *window))
        kernel = builder.constant(weights.reshape(outputs, *window), quant)
        y = builder.add(graph.ConvOp, image, kernel, op.bias, element=op.tensor.element, **params)
        yield builder.reshape(y, (batch, outputs))
    # No window fits a size with a large prime factor, until each row of it is padded.
    for rows in divisors(depth)[:_ATTEMPTS]:
        length = depth // rows
        for spare in [n for n in range(1, 16) if _windows((), rows * (length + n), builder)][:1]:
            x = builder.pad(
                builder.reshape(op.input, (batch, rows, length)), (0, 0, 0), (0, 0, spare)
            )
            padded = np.empty((outputs, rows, length + spare), weights.dtype)
            padded[:] = np.reshape(quant.zero_points, (-1, 1, 1))
            padded[:, :, :length] = weights.reshape(outputs, rows, length)
            yield builder.like(x, builder.constant(padded.reshape(outputs, -1), quant), op.bias)


def _windows(shape: Shape, depth: int, builder: SpeculativeBuilder) -> list[Shape]:
    """Shapes for the input within the limits: its own first, and then the widest."""
    height, width, channels = (
        builder.limit("conv", measure) or depth
        for measure in ("filter height", "filter width", "channels")
    )
    found: list[Shape] = [
        (h, w, depth // (h * w))
        for w in divisors(depth)
        for h in divisors(depth // w)
        if h <= height and w <= width and depth // (h * w) <= channels
    ]
    return sorted(found, key=lambda window: (window != shape[1:], -window[1], window[0]))[:2]


def flatten_explicitly(op: graph.DenseOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """A layer that works on each pixel of an image gets a reshape of its own before it."""
    if isinstance(rows := op.input.owner, graph.ReshapeOp):
        own = graph.ReshapeOp.make(rows.input, shape=op.x.shape, layer=f"{op.layer}/rows")
        yield builder.like(builder.insert(own).result, op.filter, op.bias)
