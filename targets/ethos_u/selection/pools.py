"""Maximum and average pooling."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from ....kernels import Shape, Spec, pooling
from ....kernels.rounding import INTEGERS
from ..chip import TALLEST_POOL
from ..operations import Depthwise, Pool, Scale, scale_records
from .builder import clamp_of, operate
from .filters import Filter
from .movement import Padded, require_few
from .scales import require_codes_only
from .sliding import Axes, Axis, WindowLegalizer, axes_of, replaced
from .values import Refused, Value, concat


def pool(x: Value, axes: Axes, **fields: Any) -> Value:
    """The greatest value or the scaled sum of each window. Only a maximum may be padded."""

    def operation(x: Value, size: Shape, geometry: dict[str, Any], transposed: bool) -> Value:
        return operate(Pool, [x], (1, *size, x.shape[3]), x.dtype, **fields, **geometry)

    return WindowLegalizer(operation, INTEGERS[x.dtype][0], TALLEST_POOL).apply(x, axes)


def division(count: int, dtype: str) -> Scale:
    """A little above `1 / count`, so that natural rounding takes ties away from zero."""
    if count * max(map(abs, INTEGERS[dtype])) > 1 << 29:
        raise Refused(f"an average over {count:,} values of {dtype} is too large to divide exactly")
    shift = 30 + (count - 1).bit_length()
    return (1 << shift) // count + 1, shift


def _without_pad(x: Value, axes: Axes) -> tuple[Value, Axes, int] | None:
    """The source of a pad of height and width, the windows over that, and the pad's value."""
    if not isinstance(x, Padded) or x.source.shape[::3] != x.shape[::3]:
        return None
    for n, axis in enumerate(axes):
        axes = replaced(axes, n, before=axis.before + x.pad.before[n + 1])
    return x.source, axes, int(x.pad.value)


def select_max_pool(kernel: pooling.MaxPool, inputs: Sequence[Value], output: Spec) -> Value:
    require_codes_only(kernel, picks=True)
    x, axes = inputs[0], axes_of(kernel.window, output.shape)
    if (unpadded := _without_pad(x, axes)) and unpadded[2] == INTEGERS[x.dtype][0]:
        x, axes, _ = unpadded
    return pool(x, axes, mode="max", clamp=clamp_of(kernel.clamp, x.dtype))


def select_average_pool(
    kernel: pooling.AveragePool, inputs: Sequence[Value], output: Spec
) -> Value:
    """Arm does not say how the chip rounds a padded average. So each region whose windows have one
    size inside the image is an unpadded pool."""
    require_codes_only(kernel)
    if kernel.dilation != (1, 1):
        raise Refused(f"an average cannot have the dilation {list(kernel.dilation)}")
    x, axes, count = inputs[0], axes_of(kernel.window, output.shape), prod(kernel.size)
    fields = {"rounding": "natural", "clamp": clamp_of(kernel.clamp, x.dtype)}
    if (unpadded := _without_pad(x, axes)) and not any(kernel.padding):
        # A pad counts in the average, as the padding of a convolution with that zero point does.
        source, axes, value = unpadded
        ones = np.ones((x.shape[3], *kernel.size, 1), np.int8)
        records = scale_records(np.full(len(ones), value * count), *division(count, x.dtype))
        fields |= {"ifm_zero": value, "counted_macs": False}
        return Filter(ones, records, x.dtype, fields).apply(source, axes, Depthwise)
    rows, columns = map(_regions, axes, x.shape[1:3])
    require_few(len(rows) * len(columns), "its edges")

    def region(*axes: Axis) -> Value:
        scale = division(axes[0].size * axes[1].size, x.dtype)
        return pool(x, (axes[0], axes[1]), mode="average", scale=scale, **fields)

    return concat([concat([region(down, across) for across in columns], 2) for down in rows], 1)


def _regions(axis: Axis, length: int) -> list[Axis]:
    """The whole windows together, and each window that an edge cuts by itself."""
    starts = range(-axis.before, axis.outputs * axis.stride - axis.before, axis.stride)
    windows = [range(max(start, 0), min(start + axis.size, length)) for start in starts]
    regions: list[Axis] = []
    for whole, group in groupby(windows, lambda window: len(window) == axis.size):
        run = list(group)
        if whole:
            regions.append(axis._replace(before=-run[0].start, outputs=len(run)))
        else:
            regions += [Axis(len(window), before=-window.start) for window in run]
    return regions
