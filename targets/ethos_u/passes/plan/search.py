"""The best plan within a budget of bytes, by dynamic programming over the segments."""

from math import inf
from typing import NamedTuple

from .segments import Segment, Segments

_LABELS = 4
"""The partial plans that are kept for each step."""


class Plan(NamedTuple):
    score: float
    segments: tuple[Segment, ...]

    @property
    def peak(self) -> int:
        return max((segment.peak for segment in self.segments), default=0)


class _Label(NamedTuple):
    """A plan for the steps so far.

    A result that overwrites its input lies at a fixed distance from it, so a chain of them wanders
    through the arena. The label holds the addresses at which its last result could still start.
    """

    score: float
    lowest: float = 0
    highest: float = inf
    segment: Segment | None = None
    before: "_Label | None" = None


def best_plan(segments: Segments, budget: float) -> Plan | None:
    labels = [[_Label(0)]]
    for last in range(len(segments.steps)):
        found: list[_Label] = []
        for segment in segments.ending_at(last, budget):
            for label in labels[segment.shape.first]:
                found += _extend(segments, label, segment, budget)
        labels.append(_undominated(found))
    if not labels[-1]:
        return None
    chosen, label = list[Segment](), labels[-1][0]
    while label.segment and label.before:
        chosen.append(label.segment)
        label = label.before
    return Plan(labels[-1][0].score, tuple(reversed(chosen)))


def _extend(segments: Segments, label: _Label, segment: Segment, budget: float) -> list[_Label]:
    """The segment's other buffers lie all below its input and result, or all above."""
    score, overwrite = label.score + segment.score, segment.shape.overwrite
    if overwrite is None or budget == inf:
        return [_Label(score, 0, inf, segment, label)]
    span, chained = overwrite.span, overwrite.source.first == segment.shape.first - 1
    others, labels = segment.peak - len(span), list[_Label]()
    for below in {0, others}:
        lowest, highest = below - span.start, budget - (others - below) - span.stop
        if chained:
            lowest, highest = max(lowest, label.lowest), min(highest, label.highest)
        if lowest <= highest:
            moved = lowest - overwrite.distance, highest - overwrite.distance
            labels.append(_Label(score, *moved, segment, label))
    return labels


def _undominated(labels: list[_Label]) -> list[_Label]:
    """The best few, and the best whose result may lie anywhere."""
    kept: list[_Label] = []
    for label in sorted(labels, key=lambda x: (x.score, x.lowest - x.highest)):
        free = label.highest == inf
        covered = any(x.lowest <= label.lowest and label.highest <= x.highest for x in kept)
        if free or (len(kept) < _LABELS and not covered):
            kept.append(label)
        if free:
            break
    return kept


def smallest_plan(segments: Segments, score: float, roomy: Plan) -> tuple[int, Plan]:
    """The least budget, to half a percent, whose plan has at most that score. `roomy` has."""
    low, high, best = 0, max(roomy.peak, *segments.need), roomy
    while high - low > max(high // 200, 16):
        middle = (low + high) // 2
        if (plan := best_plan(segments, middle)) and plan.score <= score:
            high, best = middle, plan
        else:
            low = middle
    return high, best
