"""What a uint8 model needs beyond int8 codes: centred weights, and its pools' rounding."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Quant, shifted, tensor_of
from ...kernels import Array
from .builder import SpeculativeBuilder
from .signed import signed_clamp, to_signed
from .standalone import pool_by_regions

_GREATEST = 127
"""TFLite's specification leaves -128 out."""
_POOL_WEIGHT = 64
_MOST_POOLED = 4096
"""Up to here, a multiplier's error of 2**-24 moves a mean by less than a quarter of its spacing."""


def _terms(weights: Array) -> list[Array]:
    """As few int8 arrays as add up to these weights."""
    terms: list[Array] = []
    while not terms or weights.any():
        terms.append(weights.clip(-_GREATEST, _GREATEST).astype(np.int8))
        weights = weights - terms[-1]
    return terms


def centre_weights(op: graph.WeightedOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """Subtract the weights' zero point. A weight that then outgrows int8 is split into terms.

    Each term meets its own copy of the input within one layer, so every sum stays the same.
    """
    codes, quant = graph.constant_array(op.filter), tensor_of(op.filter).quant
    if codes is None or quant is None or op.x.dtype != "int8":
        return
    if codes.dtype == np.int8 and not any(quant.zero_points):
        return
    along = [-1 if axis == quant.axis else 1 for axis in range(codes.ndim)]
    terms = _terms(codes.astype(np.int16) - np.reshape(quant.zero_points, along))

    def layer(x: SSAValue, filters: Array, **changes: Any) -> SSAValue:
        centred = builder.constant(filters, Quant.exact(quant.scales, 0, quant.axis))
        return builder.like(x, centred, op.bias, **changes)

    if len(terms) == 1:
        yield layer(op.input, terms[0])
    elif isinstance(op, graph.DenseOp):
        shape = op.x.shape if op.x.rank == 4 else (op.x.shape[0], 1, codes.shape[1], 1)
        rows = builder.reshape(op.input, shape)
        yield layer(builder.concat([rows] * len(terms), 1), np.concatenate(terms, 1))
    elif isinstance(op, graph.SlidingOp):
        most = builder.limit("conv", "channels")
        if isinstance(op, graph.ConvOp) and op.groups == 1:
            picks = [_needed_channels(term) for term in terms[1:]]
            if not most or op.x.shape[3] + sum(map(len, picks)) <= most:
                x = builder.concat([op.input, *(_channels(op, n, builder) for n in picks)], 3)
                rest = (term[..., n] for term, n in zip(terms[1:], picks, strict=True))
                yield layer(x, np.concatenate([terms[0], *rest], 3))
        if op.dilation[0] == 1:
            count, (top, bottom, left, right) = len(terms), op.padding
            yield layer(
                _repeated_rows(op.input, count, builder),
                np.stack(terms, 2).reshape(len(codes), -1, *codes.shape[2:]),
                stride=(op.stride[0] * count, op.stride[1]),
                padding=(top * count, bottom * count, left, right),
            )


def _needed_channels(term: Array) -> Array:
    """The input channels that have a weight, or all if picking those out would cost more MACs."""
    used, depth = np.flatnonzero(term.any((0, 1, 2))), term.shape[3]
    saved = (depth - len(used)) * prod(term.shape[:3])
    return used if len(used) * depth < saved else np.array(range(depth))


def _channels(op: graph.ConvOp, picked: Array, builder: SpeculativeBuilder) -> SSAValue:
    depth = op.x.shape[3]
    if picked[-1] - picked[0] + 1 == len(picked):
        return builder.take(op.input, 3, range(picked[0], picked[-1] + 1))
    ones = np.eye(depth, dtype=np.int8)[picked].reshape(-1, 1, 1, depth)
    weights, bias = builder.constant(ones, Quant.of(1.0)), np.zeros(len(picked), np.int32)
    return builder.add(
        graph.ConvOp, op.input, weights, builder.constant(bias), rounding=op.rounding
    )


def _repeated_rows(image: SSAValue, count: int, builder: SpeculativeBuilder) -> SSAValue:
    """By a concatenation and a reshape, which more NPUs have than a resize."""
    batch, height, width, channels = tensor_of(image).shape
    wide = builder.concat([image] * count, 2)
    return builder.reshape(wide, (batch, height * count, width, channels))


def pool_as_convolution(op: graph.AveragePoolOp, builder: SpeculativeBuilder) -> Iterator[SSAValue]:
    """TFLite's uint8 pool rounds ties up. A bias of a quarter step does so in a convolution."""
    if not op.is_fixed or prod(op.size) > _MOST_POOLED:
        return
    x, clamp = to_signed(op.input, builder), signed_clamp(op)
    element, channels = shifted(op.tensor.element), op.x.shape[3]

    def pool(region: SSAValue, size: tuple[int, int]) -> SSAValue:
        if prod(size) % 2:  # There are no ties.
            return builder.like(region, element=element, size=size, padding=(0,) * 4, clamp=clamp)
        ones = np.full((1, *size, channels), _POOL_WEIGHT, np.int8)
        weights = builder.constant(ones, Quant.of(1 / (_POOL_WEIGHT * prod(size))))
        bias = builder.constant(np.full(channels, _POOL_WEIGHT // 4, np.int32))
        stride = (1, 1) if tensor_of(region).shape[1:3] == size else op.stride
        return builder.add(graph.DepthwiseConvOp, region, weights, bias, stride=stride, clamp=clamp)

    if y := pool_by_regions(op, x, builder, pool):
        yield builder.add(graph.RequantizeOp, y, element=op.tensor.element)
