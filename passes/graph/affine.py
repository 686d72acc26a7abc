"""Recognising a constant scale and shift by channel, which is what batch normalisation becomes."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...kernels import Array
from ...kernels.rounding import NO_CLAMP


def real_constant(value: SSAValue) -> Array | None:
    """The elements of a constant, which may be stored quantised."""
    source = value.owner
    if not isinstance(source, graph.DequantizeOp):
        return graph.constant_array(value)
    codes = graph.constant_array(source.input)
    return None if codes is None else source.evaluate([codes])[0]


def by_channel(value: SSAValue, channels: int, axis: int = -1) -> Array | None:
    """A constant with a finite number for each channel, or one for all. `axis` is from the end."""
    array = real_constant(value)
    if array is None or not np.isfinite(array).all():
        return None
    fits = array.size == 1 or (array.ndim >= -axis and array.shape[axis] == array.size == channels)
    return np.broadcast_to(array.reshape(-1), channels) if fits else None


class Affine(NamedTuple):
    """`x * gain + shift`, on a float image."""

    x: SSAValue
    gain: Array
    shift: Array
    channels_first: bool
    last: graph.AddOp
    layer: str

    def as_depthwise(self, weights: SSAValue, rewriter: PatternRewriter) -> SSAValue:
        def moved(value: SSAValue, order: tuple[int, ...]) -> SSAValue:
            if not self.channels_first:
                return value
            transpose = graph.TransposeOp.make(value, permutation=order, layer=self.layer)
            return rewriter.insert(transpose).result

        x = moved(self.x, (0, 2, 3, 1))
        bias = rewriter.insert(graph.ConstantOp.of(np.array(self.shift))).result
        y = graph.DepthwiseConvOp.make(x, weights, bias, clamp=self.last.clamp, layer=self.layer)
        return moved(rewriter.insert(y).result, (0, 3, 1, 2))


def affine_parts(add: graph.AddOp) -> Affine | None:
    mul = add.lhs.owner
    if not isinstance(mul, graph.MulOp) or not add.lhs.has_one_use() or mul.clamp != NO_CLAMP:
        return None
    if mul.x.rank != 4 or mul.x != add.tensor or mul.x.dtype != "float32":
        return None
    for axis in (-1, -3):
        gain, shift = (by_channel(op.rhs, mul.x.shape[axis], axis) for op in (mul, add))
        if gain is not None and shift is not None:
            return Affine(mul.lhs, gain, shift, axis == -3, add, joined_layers(mul, add))
    return None
