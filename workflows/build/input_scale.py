"""Whether test data holds the input's codes or real values, and whether it is on their scale."""

from typing import NamedTuple

import numpy as np

from ...dialects.tensors import Tensor
from ...kernels import Array
from ...support.errors import NpucError

_MARGIN = 0.1
"""A share of the input's range. Test data may exceed the calibrated range by this much."""
_MANY_CLIPPED, _SOME_CLIPPED = 0.2, 0.01
"""Shares of the non-zero values that lie beyond the margin."""
_NARROW = 0.1
"""The share of the input's range below which the data's span is suspect."""
_MOST = 0.9
"""The share of a range that data spans if it fills it."""
_SAME_READING = 3
"""Steps by which reading data as codes and as real values may differ before it matters."""


class Interpretation(NamedTuple):
    as_codes: bool
    warning: str = ""
    refused: bool = False
    """Whether an accuracy on this data would mean nothing."""


def read_scale(data: Array, port: Tensor) -> Interpretation:
    """`data` is the whole file, as a few chosen samples may well be quiet or extreme ones."""
    if not np.isfinite(data).all():
        raise NpucError("test_data holds NaN or infinity")
    least, most = data.min().item(), data.max().item()
    holds = f"test_data holds {data.dtype.name} from {least:.4g} to {most:.4g}"
    if data.dtype.name == port.dtype:
        return _own_type(most - least, port, holds)
    codes = _code_range(port)
    whole = data.dtype.kind != "f" or bool((data == np.rint(data)).all())
    could_be_codes = whole and codes[0] <= least and most <= codes[1]
    if port.quant is None:
        if not could_be_codes:
            raise NpucError(f"{holds}, which the model's input of {port.dtype} cannot hold")
        return Interpretation(as_codes=True)
    scale, zero = port.quant.scale, port.quant.zero_point
    low, high = ((code - zero) * scale for code in codes)
    facts = f"{holds}, and the model takes real values from {low:.4g} to {high:.4g}"
    fault, severe = _scale_problem(data, low, high, scale)
    # Pixels and counts are whole too, but are never negative, or span few of the codes.
    like_codes = could_be_codes and (least < 0 or codes[0] == 0)
    like_codes &= most - least > (codes[1] - codes[0]) / 4
    if like_codes and severe:
        return Interpretation(True, f"{facts}, so they are taken as {port.dtype} codes")
    if like_codes and any(abs(x / scale + zero - x) > _SAME_READING for x in (least, most)):
        # A sensor's readings are whole as well. They fill the real range, and not that of codes.
        as_codes, as_reals = (_overlap((least, most), x) for x in (codes, (low, high)))
        advice = f"save codes as {port.dtype}, and real values as float32"
        if data.dtype.kind != "f" and as_codes > _MOST > as_reals:
            return Interpretation(
                False, f"{facts}: they may be codes or real values; {advice}", True
            )
        return Interpretation(
            False, f"{facts}: they are taken as real values, but may be codes; {advice}"
        )
    if fault:
        advice = f"scale the data as for training, or give the model's codes as {port.dtype}"
        if whole and port.dtype == "int8" and least >= 0 and 127 < most <= 255:
            advice += ", which for uint8 codes are 128 less"
        return Interpretation(False, f"{facts}: {fault}; {advice}", severe)
    return Interpretation(as_codes=False)


def _code_range(port: Tensor) -> tuple[int, int]:
    if port.dtype == "bool":
        return 0, 1
    limits = np.iinfo(port.dtype)
    return int(limits.min), int(limits.max)


def _overlap(a: tuple[float, float], b: tuple[float, float]) -> float:
    """Of two ranges, as a share of what they cover together."""
    return (min(a[1], b[1]) - max(a[0], b[0])) / (max(a[1], b[1]) - min(a[0], b[0]))


def _own_type(span: float, port: Tensor, holds: str) -> Interpretation:
    """These are codes, though real values that were cast to the type leave only a few."""
    cast = port.quant is not None and port.quant.scale < 0.5 and 0 < span <= 2
    return Interpretation(True, f"{holds}, which are taken as codes, not as real values" * cast)


def _scale_problem(data: Array, low: float, high: float, scale: float) -> tuple[str, bool]:
    """What is wrong with the data as real values, and whether that rules them out."""
    width, rows = high - low, data.reshape(len(data), -1)
    bounds = np.float64(low - _MARGIN * width), np.float64(high + _MARGIN * width)
    # Zeros fit any scale, and are most of sparse data.
    clipped = ((rows < bounds[0]) | (rows > bounds[1])).sum() / max(np.count_nonzero(rows), 1)
    lows, highs = rows.min(axis=1).astype(np.float64), rows.max(axis=1).astype(np.float64)
    # As from one feature that was not scaled. Rarer peaks are what calibration clips on purpose.
    far = float(((lows < low - width) | (highs > high + width)).mean()) > 0.5
    if far or clipped > _SOME_CLIPPED:
        severe = bool(clipped > (_SOME_CLIPPED if far else _MANY_CLIPPED))
        return f"{100 * clipped:.3g}% of those that are not 0 lie well outside", severe
    span = float(highs.max() - lows.min())
    if 0 < span < _NARROW * width:
        fault = f"they span {span / scale:.3g} of its {width / scale:.0f} steps"
        return fault, span <= 2.5 * scale
    return "", False
