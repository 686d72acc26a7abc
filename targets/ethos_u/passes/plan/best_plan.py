"""The best plan within a budget of bytes, by dynamic programming over the segments.

Sizes that add up may still not fit: a result must lie wholly below or above its input, or overlap
it from the right side. So the search follows where the latest result can lie in the arena.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .....analysis.liveness import Block
from ...chip import ALIGNMENT
from .segments import Segment, Segments

_LABELS = 6
"""The most partial plans that are kept for each step."""
_FAR = sys.maxsize


class Plan(NamedTuple):
    score: float
    segments: tuple[Segment, ...]
    margins: tuple[int, ...]
    """For each segment, how much further than necessary its result lies from its input."""

    @property
    def peak(self) -> int:
        return max((segment.peak for segment in self.segments), default=0)


class _Interval(NamedTuple):
    """With both ends."""

    low: int
    high: int

    def within(self, low: int, high: int) -> "_Interval":
        return _Interval(max(self.low, low), min(self.high, high))

    def nearest(self, value: int) -> int:
        return min(max(value, self.low), self.high)

    def covers(self, other: "_Interval") -> bool:
        return self.low <= other.low and other.high <= self.high


class _Label(NamedTuple):
    """A plan for the steps so far, and where its last result can start."""

    score: float
    starts: _Interval
    segment: Segment | None = None
    before: "_Label | None" = None
    input_starts: _Interval = _Interval(0, 0)
    distance: int = 0
    """By which the result starts before the input, if they lie as close as they can."""
    chained: bool = False
    """Whether that input is the last result of `before`."""


def best_plan(segments: Segments, budget: int) -> Plan | None:
    budget -= budget % ALIGNMENT
    results = [None, *segments.tilings.results]  # Like the labels, for before each step.
    labels = [[_Label(0, _Interval(0, budget))]]
    for last, result in enumerate(results[1:]):
        firsts = [step for step in segments.window(last) if labels[step]]
        if not firsts:
            return None
        options = [
            (label, segment)
            for segment in segments.between(firsts, last, budget)
            for label in labels[segment.tiling.first]
        ]
        options.sort(key=lambda option: option[0].score + option[1].score)
        extended = (
            longer
            for label, segment in options
            for longer in _extend(label, segment, results[segment.tiling.first], result, budget)
        )
        labels.append(_best_labels(extended, _anywhere(result, budget)))
    return _trace_back(labels[-1][0]) if labels[-1] else None


def _anywhere(block: Block | None, budget: int) -> _Interval:
    return _Interval(0, budget - (block.size if block else 0))


def _extend(
    label: _Label, segment: Segment, latest: Block | None, result: Block | None, budget: int
) -> Iterator[_Label]:
    """A label for each way in which the segment's result can lie beside its input.

    The input is the one that it overwrites, or else `latest`, the label's result.
    """
    score, tiling = label.score + segment.score, segment.tiling
    source = tiling.overwrite.source if tiling.overwrite else latest
    if result is None or source is None or source.last < tiling.first:
        yield _Label(score, _anywhere(result, budget), segment, label)
        return
    chained = source is latest
    given = label.starts if chained else _Interval(0, budget)
    for (bottom, top), distances in _arrangements(segment, source, result, budget):
        inputs = given.within(bottom, top - source.size)
        starts = _Interval(inputs.low - distances.high, inputs.high - distances.low)
        starts = starts.within(bottom, top - result.size)
        if inputs.low <= inputs.high and starts.low <= starts.high:
            closest = distances.high if distances.low == -_FAR else distances.low
            yield _Label(score, starts, segment, label, inputs, closest, chained)


def _arrangements(
    segment: Segment, source: Block, result: Block, budget: int
) -> list[tuple[_Interval, _Interval]]:
    """Each is the room that the input and the result have, and the distances by which the result
    may start before the input. All other buffers lie together: above both, below or between."""
    tiling, overwrite = segment.tiling, segment.tiling.overwrite
    both = source.size + result.size - (overwrite.saved if overwrite else 0)
    others = max(segment.peak - both, 0)
    rooms = _Interval(0, budget - others), _Interval(others, budget)
    if overwrite:  # Only a cascade can leave a margin.
        low = -_FAR if tiling.backwards else overwrite.distance
        high = _FAR if tiling.stripes and not tiling.backwards else overwrite.distance
        return [(room, _Interval(low, high)) for room in rooms]
    gaps = *((room, 0) for room in rooms), (_Interval(0, budget), others)
    below = [(room, _Interval(result.size + gap, _FAR)) for room, gap in gaps]
    above = [(room, _Interval(-_FAR, -source.size - gap)) for room, gap in gaps]
    return list(dict.fromkeys(below + above))


def _best_labels(labels: Iterable[_Label], anywhere: _Interval) -> list[_Label]:
    """From the best on, until the result can lie at either end of the arena, which leaves the most
    room in one piece."""
    kept: list[_Label] = []
    for label in labels:
        if kept and label.score > kept[-1].score:
            ends = min(x.starts.low for x in kept), max(x.starts.high for x in kept)
            if ends == anywhere or len(kept) >= _LABELS:
                break
        if not any(x.starts.covers(label.starts) for x in kept):
            kept.append(label)
            if label.starts == anywhere:
                break
    return kept


def _trace_back(label: _Label) -> Plan:
    """Chooses the addresses, last first, with each input as close to its result as it can be."""
    score, segments, margins = label.score, list[Segment](), list[int]()
    start: int | None = None  # Of the label's result, if a later segment has fixed it.
    while label.segment and label.before:
        if start is None:
            start = label.starts.nearest(label.input_starts.low - label.distance)
        source = label.input_starts.nearest(closest := start + label.distance)
        segments.append(label.segment)
        margins.append(abs(source - closest) if label.segment.tiling.overwrite else 0)
        label, start = label.before, source if label.chained else None
    return Plan(score, tuple(reversed(segments)), tuple(reversed(margins)))
