"""The best plan within a budget of bytes, by dynamic programming over the segments.

Sizes that add up may still not fit: a result must lie wholly below or above its input, or overlap
it from the right side. So the search follows where the latest result can lie in the arena.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .....analysis.liveness import Block
from ...chip import ALIGNMENT
from .segments import Segment, Segments

_LABELS = 6
"""The most partial plans that are kept for each step."""


class Plan(NamedTuple):
    score: float
    segments: tuple[Segment, ...]
    margins: tuple[int, ...]
    """For each segment, how much further than necessary its result lies from its input."""

    @property
    def peak(self) -> int:
        return max((segment.peak for segment in self.segments), default=0)


class _Interval(NamedTuple):
    """Of addresses, with both ends."""

    low: int
    high: int

    def nearest(self, address: int) -> int:
        return min(max(address, self.low), self.high)


class _Label(NamedTuple):
    """A plan for the steps so far, and where its last result can start."""

    score: float
    result: Block | None
    starts: _Interval
    segment: Segment | None = None
    before: "_Label | None" = None
    input_starts: _Interval = _Interval(0, 0)
    distance: int = 0
    """By which the result starts before the input, if they lie as close as they can."""


def best_plan(segments: Segments, budget: int) -> Plan | None:
    budget -= budget % ALIGNMENT
    labels = [[_Label(0, None, _Interval(0, budget))]]
    for last in range(len(segments.steps)):
        options = [
            (label.score + segment.score, segment, label)
            for segment in segments.ending_at(last, budget)
            for label in labels[segment.shape.first]
        ]
        options.sort(key=lambda option: option[0])
        result = segments.sole_block(segments.steps[last])
        labels.append(
            _best_labels((x for o in options for x in _extend(*o, result, budget)), budget)
        )
    return _trace_back(labels[-1][0]) if labels[-1] else None


def _extend(
    score: float, segment: Segment, label: _Label, result: Block | None, budget: int
) -> Iterator[_Label]:
    """The segment's other buffers lie together: below its input and result, above or between."""
    shape, overwrite = segment.shape, segment.shape.overwrite
    source = overwrite.source if overwrite else label.result
    if result is None or source is None or source.last < shape.first:
        yield _Label(
            score, result, _Interval(0, budget - (result.size if result else 0)), segment, label
        )
        return
    given = label.starts if source is label.result else _Interval(0, budget)
    others = max(
        segment.peak - (len(overwrite.span) if overwrite else source.size + result.size), 0
    )
    ways = (
        [(shape.backwards, overwrite.distance)]
        if overwrite
        else [(False, result.size), (True, -source.size)]
    )
    places = [
        (0, budget - others, 0),
        (others, budget, 0),
        *[(0, budget, others)] * (not overwrite),
    ]
    for backwards, least in ways:
        for bottom, top, between in places:
            distance = least - between if backwards else least + between
            inputs = _Interval(max(given.low, bottom), min(given.high, top - source.size))
            low, high = bottom, top - result.size
            if backwards or (overwrite and not shape.stripes):
                low = max(low, inputs.low - distance)
            if not backwards:
                high = min(high, inputs.high - distance)
            if inputs.low <= inputs.high and low <= high:
                yield _Label(score, result, _Interval(low, high), segment, label, inputs, distance)


def _best_labels(labels: Iterator[_Label], budget: int) -> list[_Label]:
    """From the best on, until the result can lie at either end of the arena, which leaves the most
    room in one piece."""
    kept: list[_Label] = []
    for label in labels:
        low, high = label.starts
        if kept and label.score > kept[-1].score:
            top = budget - (label.result.size if label.result else 0)
            ends = min(x.starts.low for x in kept), max(x.starts.high for x in kept)
            if ends == (0, top) or len(kept) >= _LABELS:
                break
        if not any(x.starts.low <= low and high <= x.starts.high for x in kept):
            kept.append(label)
    return kept


def _trace_back(label: _Label) -> Plan:
    """Chooses the addresses, last first, with each input as close to its result as it can be."""
    score, chosen, start = label.score, list[tuple[Segment, int]](), None
    while (segment := label.segment) and (before := label.before):
        overwrite = segment.shape.overwrite
        if start is None:
            start = label.starts.nearest(label.input_starts.low - label.distance)
        source = label.input_starts.nearest(start + label.distance)
        chosen.append((segment, abs(source - start - label.distance) if overwrite else 0))
        linked = overwrite.source is before.result if overwrite else label.distance
        label, start = before, source if linked else None
    return Plan(score, tuple(x for x, _ in reversed(chosen)), tuple(x for _, x in reversed(chosen)))
