"""Resizing images."""

from collections.abc import Sequence
from math import gcd

import numpy as np

from ....kernels import Array, Spec, resize
from ..chip import ceil_div
from ..operations import Depthwise, Pool, scale_records
from .builder import operate
from .filters import Filter
from .movement import gather, require_few
from .pools import division
from .sliding import Axis
from .values import Refused, Value, broadcast, concat, interleave, split, take

_ONE = 1 << 10
"""TFLite's positions for signed codes are multiples of its inverse."""
_LARGEST_WEIGHT = 255
_LONGEST_PERIOD = 32


def select_resize_nearest(
    kernel: resize.ResizeNearest, inputs: Sequence[Value], output: Spec
) -> Value:
    """The chip doubles an image as it reads it. Other factors are copies."""
    sources = [np.array(kernel.rows, int), np.array(kernel.columns, int)]
    require_few(output.shape[0], "its batch")
    return concat([_nearest(x, sources) for x in split(inputs[0], 0, output.shape[0])], 0)


def _nearest(x: Value, sources: Sequence[Array]) -> Value:
    (down, top), (across, left) = map(_repetition, sources)
    while down % 2 == across % 2 == 0 < min(down, across):
        shape = 1, 2 * x.shape[1], 2 * x.shape[2], x.shape[3]
        x = operate(Pool, [x], shape, x.dtype, mode="average", upscale="nearest")
        down, across = down // 2, across // 2
    rows, columns = max(down, 1), max(across, 1)
    require_few(rows * columns, "its factors")
    x = interleave([[x] * columns] * rows, (rows * x.shape[1], columns * x.shape[2]))
    for axis, (factor, start, at) in enumerate(
        zip((down, across), (top, left), sources, strict=True), 1
    ):
        if x.shape[axis] == 1:
            x = broadcast(x, (*x.shape[:axis], len(at), *x.shape[axis + 1 :]))
        else:
            x = take(x, axis, range(start, start + len(at))) if factor else gather(x, axis, at)
    return x


def _repetition(sources: Array) -> tuple[int, int]:
    """The factor and the start with which the sources are a part of each index repeated, if they
    are. Otherwise zeros."""
    indices, counts = np.unique(sources, return_counts=True)
    factor = int(counts.max())
    start = int((indices[0] + 1) * factor - counts[0])
    regular = len(indices) > 1 and ((start + np.arange(len(sources))) // factor == sources).all()
    return (factor, start) if regular else (0, 0)


def select_resize_codes(kernel: resize.ResizeCodes, inputs: Sequence[Value], output: Spec) -> Value:
    """Outputs that lie a period apart weigh their four sources alike, and so form a depthwise
    convolution. The chip pads only with zeros, so the edges are repeated first."""
    x = inputs[0]
    if x.shape[1:3] == (1, 1):
        return broadcast(x, output.shape)
    phases: list[list[tuple[Array, Axis]]] = []
    geometry = (kernel.rows, kernel.row_shares), (kernel.columns, kernel.column_shares)
    for n, (sources, shares) in enumerate(geometry, 1):
        own = _phases(np.floor(sources) + np.array(shares), x.shape[n])
        first, end = min(0, *(-axis.before for _, axis in own)), max(axis.end for _, axis in own)
        x = gather(x, n, np.arange(first, max(end, x.shape[n])).clip(0, x.shape[n] - 1))
        phases.append([(taps, axis._replace(before=axis.before + first)) for taps, axis in own])
    require_few(len(phases[0]) * len(phases[1]) * x.shape[0], "its factors")
    samples = [
        [[_blend(sample, down, across) for across in phases[1]] for down in phases[0]]
        for sample in split(x, 0, x.shape[0])
    ]
    return concat([interleave(grid, output.shape[1:3]) for grid in samples], 0)


def _phases(positions: Array, length: int) -> list[tuple[Array, Axis]]:
    """The integer weights and the windows of each phase along one axis."""
    fixed = (positions * _ONE).astype(np.int64) * (length > 1)
    step = int(fixed[1] - fixed[0]) if len(fixed) > 1 else _ONE
    period = _ONE // gcd(step, _ONE)
    even = length == 1 or ((fixed == positions * _ONE).all() and (np.diff(fixed) == step).all())
    if not even or min(period, len(fixed)) > _LONGEST_PERIOD:
        raise Refused(
            f"the weights that resize {length} pixels to {len(fixed)} "
            f"do not repeat within {_LONGEST_PERIOD}",
            "resize by a power of two",
        )
    if not step:
        return [(np.ones(1, int), Axis(outputs=len(fixed)))]
    phases: list[tuple[Array, Axis]] = []
    for position in fixed[:period].tolist():
        index, share = divmod(position, _ONE)
        taps = np.array([_ONE - share, share][: 2 if share else 1]) // gcd(share, _ONE)
        stride, outputs = step * period // _ONE, ceil_div(len(fixed), period)
        phases.append((taps, Axis(len(taps), stride, before=-index, outputs=outputs)))
    return phases


def _blend(x: Value, down: tuple[Array, Axis], across: tuple[Array, Axis]) -> Value:
    taps, depth = np.outer(down[0], across[0]), x.shape[3]
    if taps.max() > _LARGEST_WEIGHT:
        raise Refused(
            f"it needs a weight of {taps.max():,}, above the limit of {_LARGEST_WEIGHT}",
            "resize by 2, 4 or 8",
        )
    weights = np.broadcast_to(taps[..., None], (depth, *taps.shape, 1))
    records = scale_records(np.zeros(depth, int), *division(int(taps.sum()), x.dtype))
    filters = Filter(weights, records, x.dtype, {"rounding": "natural", "counted_macs": False})
    return filters.apply(x, (down[1], across[1]), Depthwise)
