"""Functions of one 16-bit code.

The chip has no table of 65,536 entries. Each form here is fitted to the entries, and is taken only
if it gives every one of them.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ....kernels import Array
from ....kernels.elementwise import all_codes
from ....kernels.tables import interpolate_sigmoid, sigmoid_knots
from .builder import clamp_of, elementwise, pointwise
from .scales import fit_scale
from .values import Refused, Value, compute

Form = Callable[[Value], Value]
SEGMENT = 128
"""The codes that share a base and a slope in the chip's 16-bit table."""
_ZERO = 1 << 15
"""The entry for the code 0."""


def look_up16(x: Value, table: Array) -> Value:
    """`table` has an entry for each int16 code, from the least up."""
    if table.dtype != np.int16:
        raise Refused(f"the chip has no table from int16 to {table.dtype}")
    if form := _exact_form(table.tobytes()):
        return form(x)
    raise Refused(
        "the chip's interpolated table of 512 entries does not give all of its 65,536 results",
        "quantise this layer to int8, or leave it on the CPU",
    )


def sign(x: Value) -> Value:
    return elementwise("max", x, -1, clamp=(-1, 1))


@lru_cache(maxsize=64)
def _exact_form(entries: bytes) -> Form | None:
    table, x = np.frombuffer(entries, np.int16).astype(np.int64), Value((1 << 16,), "int16")
    exact = (
        form
        for form in _forms(table)
        if np.array_equal(compute(form(x), {x: all_codes("int16")}), table)
    )
    return next(exact, None)


def _forms(table: Array) -> Iterator[Form]:
    """The cheapest first."""
    clamp = clamp_of((table.min(), table.max()), "int16")
    negative, positive = _fit_ray(table, -1), _fit_ray(table, 1)
    yield lambda x: elementwise("abs", x, scale=negative["scale"], clamp=clamp)
    yield lambda x: elementwise("lrelu", x, scale=negative["scale"], clamp=clamp)
    yield partial(pointwise, table=_fit_segments(table))
    yield lambda x: elementwise(
        "add", elementwise("mul", x, **negative), elementwise("mul", x, **positive)
    )
    function = "sigmoid" if table[_ZERO] else "tanh"
    yield partial(_sigmoidal, function, *_fit_argument(function, table), clamp)


def _fit_ray(table: Array, side: int) -> dict[str, Any]:
    """The product that follows the table on one side of 0, and is clamped to 0 on the other."""
    codes = all_codes("int16").astype(np.int64)
    codes, results = (x[side * codes >= 0] for x in (codes, table))
    low, high = min(int(results.min()), 0), max(int(results.max()), 0)
    factor = side if high else -side
    fit = fit_scale(factor * codes, results, low, high, "double")
    return {"b": factor, "scale": (int(fit.multiplier), int(fit.shift)), "clamp": (low, high)}


def _fit_segments(table: Array) -> Array:
    """Each segment's first entry, and the least slope that reaches all its others."""
    segments = table.reshape(-1, SEGMENT)
    rises = SEGMENT * (segments[:, 1:] - segments[:, :1]) - SEGMENT // 2
    slopes = np.ceil(rises / np.arange(1, SEGMENT)).max(1).clip(-_ZERO, _ZERO - 1)
    return np.stack([segments[:, 0], slopes], 1).astype(np.int16)


def _fit_argument(function: str, table: Array) -> tuple[int, int]:
    """TFLite's factor and shift for the input: the least with which no result is too near 0."""
    codes = all_codes("int16").astype(np.int64)
    inside = np.flatnonzero(np.diff(table))
    span = slice(inside.min(initial=_ZERO), inside.max(initial=_ZERO) + 2)
    codes, results = codes[span], table[span]

    def scale(number: int) -> tuple[int, int]:
        exponent, fraction = divmod(number, 1 << 14)
        return (1 << 14) + fraction, 31 - exponent

    def is_steep_enough(number: int) -> bool:
        factor, shift = scale(number)
        actual = interpolate_sigmoid(function, (codes * factor + (1 << shift >> 1)) >> shift)
        return bool((np.sign(codes) * (actual.clip(-_ZERO, _ZERO - 1) - results) >= 0).all())

    return scale(bisect_left(range((32 << 14) - 1), True, key=is_steep_enough))


def _sigmoidal(
    function: str, factor: int, shift: int, clamp: tuple[int, int] | None, x: Value
) -> Value:
    """TFLite's sigmoid and tanh interpolate more finely than the chip's 16-bit table. So two
    32-bit tables give the line of each segment, on the positive half of an odd function."""
    bits, fraction_bits, centre = (9, 10, 1 << 14) if function == "sigmoid" else (8, 8, 0)
    knots = sigmoid_knots() - (1 << 15)
    slopes = np.diff(knots, append=knots[-1])
    intercepts = (knots - np.arange(256) * slopes) << bits
    intercepts[-1] = (32767 - centre) << fraction_bits

    argument = elementwise("mul", x, factor, "int32", scale=(1, shift))
    magnitude = elementwise("abs", argument)
    # Half a segment makes the rounding a floor, and 128 segments make the index an int8.
    index = elementwise("sub", magnitude, 257 << bits - 1, "int8", scale=(1, bits))

    def entry(table: Array) -> Value:
        return elementwise("add", index, 0, "int32", table.astype(np.int32), clip="int8")

    rise = elementwise("mul", magnitude, entry(slopes))
    half = elementwise("add", rise, entry(intercepts), "int16", scale=(1, fraction_bits))
    return elementwise("mul", half, sign(x), ofm_zero=centre, clamp=clamp)
