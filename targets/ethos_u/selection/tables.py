"""Functions of one 8-bit code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....kernels import Array, Spec
from ....kernels import elementwise as kernels
from ....kernels.rounding import INTEGERS
from .builder import clamp_of, elementwise, pointwise
from .functions16 import look_up16
from .scales import fit_scale
from .values import Value, array_of

BYTES = ("int8", "uint8")


def select_lookup(kernel: kernels.Lookup, inputs: Sequence[Value], output: Spec) -> Value:
    x, table = inputs[0], array_of("table", inputs[1])
    return look_up(x, table) if x.dtype in BYTES else look_up16(x, table)


def look_up(x: Value, table: Array) -> Value:
    """`table` has an entry for each 8-bit code, from the least up."""
    dtype, least = table.dtype.name, INTEGERS[x.dtype][0]
    if dtype != "int32" and (fields := _as_output_stage(table, x.dtype)) is not None:
        idle = dtype == x.dtype and (table == kernels.all_codes(dtype)).all()
        return x if idle else pointwise(x, dtype, **fields)
    if dtype in BYTES:  # The index has the output's type.
        zeros = {} if dtype == x.dtype else {"ifm_zero": least, "ofm_zero": INTEGERS[dtype][0]}
        return pointwise(x, dtype, table, **zeros)
    words = table.astype(np.int32)
    y = elementwise("add", x, 0, "int32", words, ifm_zero=least + 128, clip="int8")
    return y if dtype == "int32" else elementwise("add", y, 0, dtype)


def offset_of(table: Array, dtype: str) -> int | None:
    """What the table adds to each code of `dtype` before it clamps, if that is all it does."""
    codes, entries = kernels.all_codes(dtype).astype(np.int64), table.astype(np.int64)
    rising = int(np.argmax(np.diff(entries)))
    offset = int(entries[rising] - codes[rising])
    return offset if ((codes + offset).clip(entries[0], entries[-1]) == entries).all() else None


def _as_output_stage(table: Array, dtype: str) -> dict[str, Any] | None:
    """The zero points, scale and clamp that give the same codes, if there are any."""
    codes, entries = kernels.all_codes(dtype).astype(np.int64), table.astype(np.int64)
    low, high = int(entries[0]), int(entries[-1])
    if (np.diff(entries) < 0).any():
        return None
    clamp = clamp_of((low, high), table.dtype.name)
    if offset_of(table, dtype) is not None:
        at = int(np.argmax(np.diff(entries)))
        return {"ifm_zero": int(codes[at]), "ofm_zero": int(entries[at]), "clamp": clamp}
    inside: Array = entries[(low < entries) & (entries < high)]
    if (
        len(inside)
        and np.abs(inside - np.linspace(int(inside[0]), int(inside[-1]), len(inside))).max() > 1
    ):
        return None
    # Each code in turn is tried as the input's zero point.
    values, zeros = codes - codes[:, None], entries[:, None]
    for rounding in ("natural", "double"):
        fit = fit_scale(values, entries - zeros, low - zeros, high - zeros, rounding)
        for at in np.flatnonzero(fit.exact)[:1]:
            return {
                "ifm_zero": int(codes[at]),
                "ofm_zero": int(entries[at]),
                "scale": (int(fit.multiplier[at]), int(fit.shift[at])),
                "rounding": rounding,
                "clamp": clamp,
            }
    return None
