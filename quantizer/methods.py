"""How each calibration method picks a range from a histogram."""

from collections.abc import Callable
from enum import Enum
from typing import Final, Literal

import numpy as np

from ..kernels import Array
from ..passes.quantize.ranges import Range
from ..passes.quantize.scales import Coding
from ..support.errors import UsageError, unknown
from .histogram import Observer


class CalibrationMethod(Enum):
    MIN_MAX_ASYM = "min-max"
    MIN_MAX_SYM = "min-max-sym"
    ENTROPY_ASYM = "entropy"
    ENTROPY_SYM = "entropy-sym"
    PERCENTILE_ASYM = "percentile"
    PERCENTILE_SYM = "percentile-sym"
    MSE_ASYM = "mse"
    MSE_SYM = "mse-sym"
    SQNR_ASYM = "sqnr"
    SQNR_SYM = "sqnr-sym"

    @property
    def symmetric(self) -> bool:
        return self.value.endswith("-sym")


FORECAST: Final = "forecast"
"""npuc's own method, which may also widen a range past what was seen."""
Method = CalibrationMethod | Literal["forecast"]


def method_named(method: object) -> Method:
    """The method for a member, its name or its value, in any letter case."""
    if isinstance(method, CalibrationMethod):
        return method
    text = str(method).lower().replace("_", "-").replace("minmax", "min-max").removesuffix("-asym")
    known = [member.value for member in CalibrationMethod]
    if text not in (*known, FORECAST):
        raise UsageError(unknown("calibration method", str(method), [*known, FORECAST]))
    return FORECAST if text == FORECAST else CalibrationMethod(text)


_CLIPPING_WEIGHT = 3
_LEAST_FOR_ENTROPY = 2048
"""The fewest values for the entropy method. Fewer do not form a distribution."""
_FRACTIONS = np.geomspace(1, 1 / 64, 65).tolist()
_FUTURES = ((0, 0.6), (0.5, 0.25), (1.2, 0.12), (2.2, 0.03))
"""How far the extremes go, in units of their expected growth, and how likely that is."""

Cost = Callable[[Array, Array, Coding], float]


def _squared_error(centres: Array, counts: Array, coding: Coding) -> float:
    rounded = np.clip(np.rint(centres / coding.scale) * coding.scale, *coding.span)
    return float(counts @ (rounded - centres) ** 2)


def _noise(centres: Array, counts: Array, coding: Coding) -> float:
    """The quantisation noise. Clipping weighs more, as errors of one sign add up downstream."""
    clipped = centres - np.clip(centres, *coding.span)
    inside = counts[clipped == 0].sum()
    return float(_CLIPPING_WEIGHT * counts @ clipped**2 + inside * coding.scale**2 / 12)


def _divergence(centres: Array, counts: Array, coding: Coding) -> float:
    """The KL divergence between the clipped distribution and its quantised form."""
    codes = np.rint(centres / coding.scale).astype(np.int64) + coding.zero_point + 128
    inside = (codes >= 0) & (codes < 256)
    kept, codes = counts[inside], codes[inside]
    if len(kept) < 256 or not kept.any():
        return np.inf
    actual, first = kept.copy(), int(np.argmax(inside))
    actual[0] += counts[:first].sum()
    actual[-1] += counts[first + len(kept) :].sum()
    filled = actual > 0
    spread = np.bincount(codes, kept)[codes] / np.maximum(np.bincount(codes, filled)[codes], 1)
    p, q = actual[filled], np.maximum(spread[filled], 1e-4)
    return float(p @ np.log(p / p.sum() / (q / q.sum())) / p.sum())


_COSTS: dict[str, Cost] = {"entropy": _divergence, "mse": _squared_error, "sqnr": _noise}


def _search(centres: Array, counts: Array, cost: Cost, symmetric: bool) -> Range:
    """Move each end of the range inwards in turn, as long as that lowers the cost."""
    low, high = min(float(centres.min()), 0.0), max(float(centres.max()), 0.0)
    if cost is not _divergence:
        centres, counts = centres[counts > 0], counts[counts > 0]
    elif counts.sum() < _LEAST_FOR_ENTROPY:
        return low, high

    def cheapest(choices: list[Range]) -> Range:
        return min(choices, key=lambda x: cost(centres, counts, Coding.covering(*x, symmetric)))

    if symmetric or not low or not high:
        return cheapest([(low * part, high * part) for part in _FRACTIONS])
    _, high = cheapest([(low, high * part) for part in _FRACTIONS])
    return cheapest([(low * part, high) for part in _FRACTIONS])


def _foreseen(seen: Observer) -> tuple[Array, Array]:
    """The histogram, mixed with copies that are stretched as future samples may stretch it."""
    (centres, counts), (below, above) = seen.bins(), seen.growth()
    growth = np.where(centres < 0, below, above)
    stretched = [centres * (1 + growth * excess) for excess, _ in _FUTURES]
    return np.concatenate(stretched), np.concatenate([counts * odds for _, odds in _FUTURES])


def _percentile(seen: Observer, percentage: float, symmetric: bool) -> Range:
    centres, counts = seen.bins()

    def past_tail(sizes: Array, share: float) -> float:
        """The greatest that is left once that share of the tail is cut off."""
        order = np.argsort(-sizes)
        kept = np.cumsum(counts[order]) > share * (1 - percentage / 100) * counts.sum()
        return max(float(sizes[order][np.argmax(kept)]), 0.0)

    if symmetric:
        return -(reach := past_tail(np.abs(centres), 1)), reach
    return -past_tail(-centres, 0.5), past_tail(centres, 0.5)


def pick_range(seen: Observer, method: CalibrationMethod, percentage: float) -> Range:
    family, (low, high) = method.value.removesuffix("-sym"), (seen.low, seen.high)
    if low < high and family in _COSTS:
        low, high = _search(*seen.bins(), _COSTS[family], method.symmetric)
    elif low < high and family == "percentile" and percentage < 100:
        low, high = _percentile(seen, percentage, method.symmetric)
    reach = float(max(-low, high))
    return (-reach, reach) if method.symmetric else (float(low), float(high))


def forecast_range(seen: Observer, clips: bool) -> Range:
    """The range with the least expected noise on future samples. It may exceed what was seen."""
    if seen.low == seen.high:
        return seen.low, seen.high
    low, high = _search(*_foreseen(seen), _noise, False)
    return (low, high) if clips else (min(low, seen.low), max(high, seen.high))


def fit_to_grid(seen: Observer, span: Range) -> Range:
    """Pixels lie on a grid, and a range just a little wider or narrower can round them better."""
    bins, parts = seen.bins(), [1.0, *np.linspace(0.992, 1.03, 39).tolist()]
    choices = [(a * part, b * part) for a, b in (span, (seen.low, seen.high)) for part in parts]
    choices += [
        pixels for pixels in ((0.0, 1.0), (0.0, 255.0)) if 0 <= seen.low <= seen.high <= pixels[1]
    ]

    def misfit(choice: Range) -> float:
        """The rounding error, scaled so that values spread evenly between codes give about 1."""
        coding = Coding.covering(*choice)
        return 12 * _squared_error(*bins, coding) / (bins[1].sum() * coding.scale**2 + 1e-300)

    best = min(choices, key=lambda choice: misfit(choice) * (choice[1] - choice[0]) ** 2)
    return best if misfit(best) < 0.5 * misfit(span) else span
