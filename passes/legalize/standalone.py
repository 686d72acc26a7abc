"""Activations, pads, padded pools and concatenations in forms that a target has no layer for."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Quant, tensor_of
from ...kernels import Spec, evaluate
from ...kernels.convolution import Weighted
from ...kernels.elementwise import all_codes
from .builder import SpeculativeBuilder, as_image

_MOST_REGIONS = 1024


def _carried(
    op: graph.ClampOp | graph.RequantizeOp, builder: SpeculativeBuilder
) -> tuple[SSAValue, bool]:
    """On a convolution by 1. Whether that is exact is settled by trying every code."""
    rounding = "even" if op.arithmetic == "real" else "double"
    y = builder.identity(op.input, op.tensor.element, clamp=op.clamp, rounding=rounding)
    carrier = y.owner.input.owner if isinstance(y.owner, graph.ReshapeOp) else y.owner
    return y, _same_codes(op, carrier)


def carry_activation(op: graph.ClampOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    y, exact = _carried(op, builder)
    if exact or builder.inexact:
        yield y


def carry_table(op: graph.LookupOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """For a table that only changes the scale, as in TFLite's concatenation of uint8 tensors."""
    if op.x.dtype != "int8" or op.tensor.dtype != "int8":
        return
    image = builder.reshape(op.input, as_image(op.x.shape))
    channels = tensor_of(image).shape[3]
    # A large weight makes the first of two roundings fine, and lets a small bias settle ties.
    weights = builder.constant(np.full((1, 1, 1, channels), 127, np.int8), Quant.of(1 / 127))
    for nudge in (0, 1, -1):
        bias = builder.constant(np.full(channels, nudge, np.int32))
        y = builder.add(graph.DepthwiseConvOp, image, weights, bias, element=op.tensor.element)
        if _same_codes(op, y.owner):
            yield builder.reshape(y, op.tensor.shape)
            return


def _same_codes(op: graph.LayerOp, carrier: object) -> bool:
    assert isinstance(carrier, graph.DepthwiseConvOp)
    codes, results = all_codes(op.x.dtype), list[object]()
    for layer in (op, carrier):
        kernel, (_, *rest) = layer.invocation()
        arrays = [x if isinstance(x, np.ndarray) else graph.constant_array(x) for x in rest]
        operands = [x for x in arrays if x is not None]
        shape = (1, 1, len(codes), carrier.x.shape[3] if isinstance(kernel, Weighted) else 1)
        image = np.broadcast_to(codes[:, None], shape)
        (y,) = evaluate(kernel, [image, *operands], [Spec(shape, op.tensor.dtype)])
        results.append(y[..., 0].tolist())
    return results[0] == results[1]


def give_a_producer(op: graph.UnaryOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """For a function that the target only merges into the layer before."""
    image = builder.identity(builder.reshape(op.input, as_image(op.x.shape)))
    yield builder.reshape(builder.like(image), op.tensor.shape)


def carry_padding(op: graph.PadOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """Height and width before a convolution by 1, and then the channels."""
    if op.x.rank not in (3, 4) or op.before[0] or op.after[0]:
        return
    before, after = ((0, 0, *side[1:-1], 0)[-4:] for side in (op.before, op.after))
    if not any((*before, *after)):
        return
    image = builder.reshape(op.input, as_image(op.x.shape))
    y = builder.identity(builder.like(image, before=before, after=after))
    if op.before[-1] or op.after[-1]:
        y = builder.like(y, before=(0, 0, 0, op.before[-1]), after=(0, 0, 0, op.after[-1]))
    yield builder.reshape(y, op.tensor.shape)


def _bands(op: graph.AveragePoolOp, axis: int) -> list[tuple[range, int]]:
    """For each run of results with one size of window: the inputs that it reads, and that size."""
    size, stride, length = op.size[axis], op.stride[axis], op.x.shape[axis + 1]
    starts = [n * stride - op.padding[2 * axis] for n in range(op.tensor.shape[axis + 1])]
    windows = [range(max(start, 0), min(start + size, length)) for start in starts]
    bands: list[tuple[range, int]] = []
    for whole, group in groupby(windows, lambda window: len(window) == size):
        run = list(group)
        bands += (
            [(range(run[0].start, run[-1].stop), size)] if whole else [(w, len(w)) for w in run]
        )
    return bands


def pool_by_regions(
    op: graph.AveragePoolOp,
    image: SSAValue,
    builder: SpeculativeBuilder,
    pool: Callable[[SSAValue, tuple[int, int]], SSAValue],
) -> SSAValue | None:
    """Padding takes no part in a mean, so each edge is an unpadded `pool` with a smaller window."""
    rows, columns = _bands(op, 0), _bands(op, 1)
    if op.dilation != (1, 1) or len(rows) * len(columns) > _MOST_REGIONS:
        return None
    stripes: list[SSAValue] = []
    for lines, height in rows:
        stripe = builder.take(image, 1, lines)
        pooled = [pool(builder.take(stripe, 2, span), (height, width)) for span, width in columns]
        stripes.append(builder.concat(pooled, 2))
    return builder.concat(stripes, 1)


def pool_edges_apart(op: graph.AveragePoolOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    def pool(region: SSAValue, size: tuple[int, int]) -> SSAValue:
        return builder.like(region, size=size, padding=(0, 0, 0, 0))

    if any(op.padding) and (y := pool_by_regions(op, op.input, builder, pool)):
        yield y


def concatenate_in_pairs(op: graph.ConcatOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    if (half := len(op.operands) // 2) and len(op.operands) > 2:
        sides = op.operands[:half], op.operands[half:]
        yield builder.concat([builder.concat(side, op.axis) for side in sides], op.axis)


def equalise_operands(op: graph.ConcatOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """An operand of another scale gets a layer of its own that gives it the result's."""
    operands = [_relabelled(value, builder) for value in op.operands]
    if operands != list(op.operands):
        yield builder.like(*operands)


def _relabelled(value: SSAValue, builder: SpeculativeBuilder) -> SSAValue:
    source, tensor = value.owner, tensor_of(value)
    if isinstance(source, graph.RequantizeOp) and source.layer == builder.layer:
        y, exact = _carried(source, builder)
        return y if exact else builder.insert(source.remake(layer=f"{source.layer}/rescale")).result
    if not (isinstance(source, graph.ReinterpretOp) and source.x.quant and tensor.quant):
        return value
    image = builder.reshape(source.input, as_image(tensor.shape))
    old, new, channels = source.x.quant, tensor.quant, tensor_of(image).shape[3]
    # The multiplier is within 1e-7 of 1, which cannot move a sum below 512 by half a step.
    weights = builder.constant(
        np.ones((1, 1, 1, channels), tensor.dtype), Quant.of(new.scale / old.scale)
    )
    bias = builder.constant(np.full(channels, old.zero_point - new.zero_point, np.int32))
    y = builder.add(graph.DepthwiseConvOp, image, weights, bias, element=tensor.element)
    return builder.reshape(y, tensor.shape)
