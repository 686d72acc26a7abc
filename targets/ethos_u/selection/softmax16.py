"""Softmax of 16-bit codes, bit for bit as TFLite computes it."""

from collections.abc import Sequence

import numpy as np

from ....kernels import Array, Spec, softmax
from .builder import as_image, elementwise, scale_of
from .reductions import row_max, row_sum
from .values import Refused, Value, reshape

_LONGEST_ROW = 1 << 15
"""Twice the sum of so many exponentials fits 32 bits."""


def select_softmax16(kernel: softmax.Softmax16, inputs: Sequence[Value], output: Spec) -> Value:
    """The sum is scaled into [1, 2) for the table of reciprocals, and the results by the same."""
    length = output.shape[-1]
    if length > _LONGEST_ROW:
        raise Refused(f"a row of {length:,} is above the limit of {_LONGEST_ROW:,} for int16")
    if kernel.multiplier[1] > 15:
        raise Refused("its input's scale is so large that TFLite's differences overflow")
    x, scale = as_image(inputs[0], length), scale_of(kernel.multiplier)
    knots = softmax.softmax16_tables(kernel.float32_tables)
    exponentials, reciprocals = map(_bases_and_slopes, knots)
    powers = elementwise("sub", x, row_max(x), table=exponentials, scale=scale, ofm_zero=32767)

    # The doubled sum has one leading zero less, so that the factor stops short of the sign bit.
    doubled = row_sum(powers, "int32", scale=(2, 0))
    factor = elementwise("shl", 1, elementwise("clz", doubled))
    normal = elementwise("mul", doubled, factor, scale=(1, 15))
    inverse = elementwise("sub", normal, 3 << 15, "int16", reciprocals)

    shares = elementwise("mul", powers, inverse, "int32")
    return reshape(elementwise("mul", shares, factor, "int16", scale=(1, 30)), output.shape)


def _bases_and_slopes(knots: Array) -> Array:
    return np.stack([knots[:-1], np.diff(knots)], 1).astype(np.int16)
