"""The chip's operations that work element by element, on tensors of any shape."""

from collections.abc import Sequence
from itertools import groupby
from math import isqrt, prod
from typing import Any

import numpy as np

from ....isa.views import align
from ....kernels import Array, Shape
from ....kernels.elementwise import broadcast_shape
from ....kernels.rounding import INTEGERS, Clamp, Multiplier, bounds
from ..chip import LONGEST_AXIS
from ..operations import Elementwise, Operation, Pool, Scale
from ..operations.base import is_feature_map
from ..operations.elementwise import Mode
from .values import Value, broadcast, call, concat, constant, reshape, split


def scale_of(multiplier: Multiplier) -> Scale:
    """With `double` rounding it equals TFLite's multiplier."""
    fraction, exponent = multiplier
    return fraction, 31 - exponent


def clamp_of(clamp: Clamp, dtype: str) -> tuple[int, int] | None:
    low, high = map(int, bounds(clamp, dtype))
    return None if (low, high) == INTEGERS[dtype] else (low, high)


def operate(
    kind: type[Operation],
    inputs: list[Value],
    shape: Shape,
    dtype: str,
    table: Array | None = None,
    **fields: Any,
) -> Value:
    if table is not None:
        inputs, fields = [*inputs, constant(table)], fields | {"activation": "table"}
    return call(kind(**fields), inputs, shape, dtype)


def factor_pairs(size: int) -> list[tuple[int, int]]:
    """The last pair is the nearest to a square."""
    return [(n, size // n) for n in range(1, isqrt(size) + 1) if size % n == 0]


def as_image(x: Value, depth: int | None = None) -> Value:
    """`x` as 1 x H x W x C, if possible in the shape in which it was computed.

    Otherwise its rows are laid out in the height and width that fill micro-blocks best.
    """
    for value in (x, x.unshaped):
        if is_feature_map(value.shape) and depth in (None, value.shape[3]):
            return value
    if depth is None:
        depth = next((size for size in reversed(x.shape) if size > 1), 1)
        depth = depth if depth <= LONGEST_AXIS else factor_pairs(depth)[-1][1]
    height, width = min(
        factor_pairs(x.size // depth),
        key=lambda pair: (pair[1] > LONGEST_AXIS, prod(align(n, 2) for n in pair), pair[1]),
    )
    return reshape(x, (1, height, width, depth))


def pointwise(
    x: Value, dtype: str | None = None, table: Array | None = None, **fields: Any
) -> Value:
    """Only the output stage, on an average over one pixel. It takes and gives 8 or 16 bits."""
    image = as_image(x)
    y = operate(Pool, [image], image.shape, dtype or x.dtype, table, mode="average", **fields)
    return reshape(y, x.shape)


def needs_swap(operands: Sequence[Value]) -> bool:
    """Whether the first must be IFM2, as only that can broadcast or be a scalar."""
    return max(operands, key=lambda x: (x.size, x.array is None)) is not operands[0]


def elementwise(
    mode: Mode,
    a: Value | int,
    b: Value | int | None = None,
    dtype: str | None = None,
    table: Array | None = None,
    **fields: Any,
) -> Value:
    """`a` and `b` broadcast as in NumPy. `ifm_zero` is that of `a`, and `ifm2_zero` that of `b`."""
    operand_type = next(x.dtype for x in (a, b) if isinstance(x, Value))
    given = [x for x in (a, b) if x is not None]
    operands = [x if isinstance(x, Value) else constant(np.array(x, operand_type)) for x in given]
    shape = broadcast_shape(*(x.shape for x in operands))
    if needs_swap(operands):
        zeros = {"ifm_zero": fields.get("ifm2_zero", 0), "ifm2_zero": fields.get("ifm_zero", 0)}
        operands, fields = operands[::-1], fields | zeros | {"swapped": True}
    ifm, *others = operands
    if others and (number := others[0].uniform) is not None:
        if operand_type == "int32":  # The register has 16 bits.
            others = [constant(np.array(number, operand_type))]
        else:
            fields, others = fields | {"scalar": number}, []
    results = [
        operate(Elementwise, maps, maps[0].shape, dtype or operand_type, table, mode=mode, **fields)
        for maps in _feature_maps(broadcast(ifm, shape), *others)
    ]
    return reshape(concat(results, 1), shape)


def _feature_maps(a: Value, b: Value | None = None) -> list[list[Value]]:
    """The operands as images. Neighbouring axes merge if `b` has both or neither. If more than
    three remain, the first is cut up."""
    if b is None:
        return [[as_image(a)]]
    sizes = (1,) * (len(a.shape) - len(b.shape)) + b.shape
    if is_feature_map(a.shape):
        return [[a, reshape(b, sizes)]]
    axes = [(size, own > 1) for size, own in zip(a.shape, sizes, strict=True) if size > 1]
    runs = [(prod(n for n, _ in run), has) for has, run in groupby(axes, lambda axis: axis[1])]
    whole, part = [n for n, _ in runs], [n if has else 1 for n, has in runs]
    if len(runs) > 3:
        firsts = split(reshape(a, whole), 0, whole[0])
        seconds = split(reshape(b, part), 0, part[0]) * (whole[0] // part[0])
        return [maps for pair in zip(firsts, seconds, strict=True) for maps in _feature_maps(*pair)]
    if len(runs) == 3:
        return [[reshape(a, (1, *whole)), reshape(b, (1, *part))]]
    image = as_image(a, whole[1] if len(runs) == 2 else None)
    pixels = image.shape[1:3] if part[:1] == whole[:1] else (1, 1)
    return [[image, reshape(b, (1, *pixels, b.size // prod(pixels)))]]


def rescale_wide(x: Value, multiplier: Multiplier, dtype: str, **fields: Any) -> Value:
    """TFLite's rescaling of int32 values. Beside those the chip's scale can only shift."""
    fraction, shift = scale_of(multiplier)
    return elementwise("mul", x, fraction, dtype, scale=(1, shift), **fields)
