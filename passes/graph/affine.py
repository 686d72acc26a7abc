"""Recognising a constant scale and shift by channel, which is what batch normalisation becomes."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.ops import joined_layers
from ...kernels import Array
from ...kernels.rounding import NO_CLAMP


def by_channel(value: SSAValue, channels: int, axis: int = -1) -> Array | None:
    """A constant with a finite number for each channel, or one for all. `axis` is from the end."""
    array = graph.real_constant(value)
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

    def as_depthwise(self, weights: SSAValue, builder: graph.GraphBuilder) -> SSAValue:
        x = builder.transpose(self.x, (0, 2, 3, 1)) if self.channels_first else self.x
        bias = builder.constant(np.array(self.shift))
        y = builder.add(graph.DepthwiseConvOp, x, weights, bias, clamp=self.last.clamp)
        return builder.transpose(y, (0, 3, 1, 2)) if self.channels_first else y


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
