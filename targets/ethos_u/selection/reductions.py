"""Sums, means and extremes over whole axes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ....kernels import Spec, reduction
from ....kernels.rounding import INTEGERS
from ..chip import LONGEST_AXIS, TALLEST_POOL
from ..operations import Bitcast, Depthwise, Pool, scale_records
from ..operations.windowed import MOST_TAPS
from .builder import as_image, clamp_of, elementwise, factor_pairs, operate, scale_of
from .filters import Filter, fully_connected, largest_step
from .pools import pool
from .scales import require_codes_only
from .sliding import Axis
from .transposes import permute
from .values import Refused, Value, call, concat, reshape, take

_DEEPEST_ARG_MAX = 128


def row_max(x: Value) -> Value:
    """Over the last axis, which stays with size 1."""
    return _reduce(x, [len(x.shape) - 1], mode="max")


def row_sum(x: Value, dtype: str, **fields: Any) -> Value:
    """Over the last axis, which stays with size 1."""
    image = as_image(x, x.shape[-1])
    fields = {"mode": "reduce_sum", "accumulator_bits": 40 if x.dtype == "int16" else 32} | fields
    y = operate(Pool, [image], (*image.shape[:3], 1), dtype, **fields)
    return reshape(y, (*x.shape[:-1], 1))


def _reduce(x: Value, axes: Sequence[int], **fields: Any) -> Value:
    """By a pool whose window spans the axes."""
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    axes = sorted(axis for axis in axes if x.shape[axis] > 1) or [len(shape) - 1][: len(shape)]
    count, first = x.size // prod(shape), min(axes, default=0)
    is_window = len(shape) == 4 and set(axes) <= {1, 2} and count <= MOST_TAPS
    if is_window and x.shape[1] // shape[1] <= TALLEST_POOL:
        down, across = (Axis(x.shape[n] // shape[n], outputs=shape[n]) for n in (1, 2))
        return pool(x, (down, across), **fields)
    later = [axis for axis in range(first, len(shape)) if axis not in axes]
    together = permute(x, [*range(first), *axes, *later])
    rows = prod(shape[:first])
    image = reshape(together, (1, rows, count, prod(shape) // rows))
    if count > MOST_TAPS:
        return reshape(_in_two_steps(image, **fields), shape)
    bands = [range(rows)[start : start + LONGEST_AXIS] for start in range(0, rows, LONGEST_AXIS)]
    parts = [
        pool(take(image, 1, band), (Axis(outputs=len(band)), Axis(count)), **fields)
        for band in bands
    ]
    return reshape(concat(parts, 1), shape)


def _in_two_steps(x: Value, mode: str, ifm_zero: int = 0, **fields: Any) -> Value:
    """Over a width that is too long for one window. Partial sums need 32 bits, which only a
    convolution gives and only a sum over the depth takes."""
    _, rows, count, depth = x.shape
    parts, length = factor_pairs(count)[-1]
    image, axes = (
        reshape(x, (1, rows * parts, length, depth)),
        (Axis(outputs=rows * parts), Axis(length)),
    )
    if mode == "max":
        greatest = reshape(pool(image, axes, mode=mode), (1, rows, parts, depth))
        return _reduce(greatest, [2], mode=mode, **fields)
    ones, records = np.ones((depth, 1, length, 1), np.int8), scale_records(np.zeros(depth), 1, 0)
    adder = Filter(ones, records, "int32", {"ifm_zero": ifm_zero, "counted_macs": False})
    sums = reshape(adder.apply(image, axes, Depthwise), (1, rows, parts, depth))
    return row_sum(permute(sums, (0, 1, 3, 2)), x.dtype, **fields)


def select_sum(kernel: reduction.Sum, inputs: Sequence[Value], output: Spec) -> Value:
    """A pool subtracts the zero point and scales as TFLite does, and needs no weights."""
    x = inputs[0]
    count, most = x.size // output.size, (1 << 31) // largest_step(x.dtype, kernel.input_zero)
    if count > most:
        raise Refused(f"it sums {count:,} values, above the limit of {most:,}", "sum in two layers")
    fields = {
        "ifm_zero": kernel.input_zero,
        "ofm_zero": kernel.output_zero,
        "scale": scale_of(kernel.multiplier),
        "rounding": "natural" if kernel.round_once else "double",
        "clamp": clamp_of(kernel.clamp, output.dtype),
    }
    if x.shape[-1:] == (count,) and output.shape[-1] == 1 and count <= LONGEST_AXIS:
        return row_sum(x, output.dtype, **fields)
    return _reduce(x, kernel.axes, mode="average", **fields)


def _mirrored(x: Value, **fields: Any) -> Value:
    """The codes in the opposite order, within their type."""
    return elementwise("sub", sum(INTEGERS[x.dtype]), x, **fields)


def select_reduce(kernel: reduction.Reduce, inputs: Sequence[Value], output: Spec) -> Value:
    x, clamp = inputs[0], clamp_of(kernel.clamp, output.dtype)
    if kernel.function in ("max", "min") or (kernel.scales and kernel.function in ("sum", "mean")):
        require_codes_only(kernel, picks=kernel.function in ("max", "min"))
    else:
        raise Refused(f"the chip has no {kernel.function} over an axis of such values")
    if kernel.function == "max":
        return _reduce(x, kernel.axes, mode="max", clamp=clamp)
    return _mirrored(_reduce(_mirrored(x), kernel.axes, mode="max"), clamp=clamp)


def select_arg_extreme(
    kernel: reduction.ArgExtreme, inputs: Sequence[Value], output: Spec
) -> Value:
    """Each code gets its index in seven further bits, so that the greatest carries it along."""
    x, (axis,) = inputs[0], kernel.axes
    depth = x.shape[axis]
    if x.dtype not in ("int8", "uint8") or depth > _DEEPEST_ARG_MAX:
        raise Refused(
            f"it chooses among {depth:,} values of {x.dtype}; "
            f"the limit is {_DEEPEST_ARG_MAX} of 8 bits"
        )
    rows = permute(x, [*(n for n in range(len(x.shape)) if n != axis), axis])
    image = as_image(rows, depth)
    sign, order = (1 if kernel.function == "max" else -1), np.arange(depth)
    marks = order - 64 if kernel.last else 63 - order
    weights = np.full((depth, 1, 1, 1), sign * 128, np.int16)
    fields = {"counted_macs": False, "ifm_zero": INTEGERS[x.dtype][0] + 128}
    keys = Filter(weights, scale_records(marks, 1, 0), "int16", fields).apply(
        image, (Axis(outputs=image.shape[1]), Axis(outputs=image.shape[2])), Depthwise
    )
    best = row_max(keys)
    code = elementwise("mul", best, 1, scale=(1, 7), rounding="natural")
    mark = elementwise("sub", best, code, b_scale=128)
    if output.dtype == "int64":  # TFLite Micro has neither such an arg max nor such a cast.
        step, first = (1, 64) if kernel.last else (-1, 63)
        words = np.array([[step], [0]], np.int8), scale_records(np.array([first, 0]), 1, 0)
        pairs = fully_connected(mark, *words, "int32", counted_macs=False)
        return call(Bitcast(), [reshape(pairs, (*output.shape, 2))], *output)
    terms = ("add", mark, 64) if kernel.last else ("sub", 63, mark)
    return reshape(elementwise(*terms, "int32"), output.shape)
