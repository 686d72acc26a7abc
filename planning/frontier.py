"""The Pareto frontier of memory against cycles, by dynamic programming over segments of steps."""

from bisect import bisect_left
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

_FREE, _IN_PLACE, _ROW_BY_ROW = range(3)
"""How a segment's result is placed: freely, over its input, or over it row by row."""
_FINEST_STEP = 0.98
"""Points of the frontier are at least this far apart in memory."""


class Segment(NamedTuple):
    """One way to run the steps from `first` to `last`."""

    first: int
    last: int
    peak: int
    cycles: float
    axis: int | None = None
    """Of a cascade."""
    rows: int = 0
    """Of the last kernel's stripes."""
    overwrites: int | None = None
    """The operand of the first kernel over which the result lies."""
    reads_previous: bool = False
    """Whether that operand is the result of the step before."""

    @property
    def result_placement(self) -> int:
        return _FREE if self.overwrites is None else _IN_PLACE if self.axis is None else _ROW_BY_ROW

    def can_follow(self, state: int) -> bool:
        """A cascade changes the layouts of its result and of the input that it overwrites."""
        return (
            not self.reads_previous or state == _FREE or state == self.result_placement == _IN_PLACE
        )


class Plan(NamedTuple):
    peak: int
    cycles: float
    segments: list[Segment]


class Frontier:
    def __init__(self, steps: int, segments: Sequence[Segment]) -> None:
        """Each step needs a segment of its own that overwrites nothing."""
        self.steps = steps
        undominated: dict[tuple[int, int, int], list[Segment]] = {}
        for segment in sorted(segments, key=lambda x: (x.first, x.peak, x.cycles)):
            rivals = undominated.setdefault(
                (segment.first, segment.last, segment.result_placement), []
            )
            if not rivals or segment.cycles < rivals[-1].cycles:
                rivals.append(segment)
        self.segments = [x for rivals in undominated.values() for x in rivals]
        """In the order of their first steps."""
        self.peaks = sorted({0, *(segment.peak for segment in self.segments)})

    def fastest(self, limit: float = inf) -> Plan | None:
        """Of the plans that fit. Among equals, the one with the least sum of peaks."""
        best: list[dict[int, tuple[float, int, Segment | None, int]]]
        best = [{_FREE: (0, 0, None, _FREE)}, *({} for _ in range(self.steps))]
        for segment in self.segments:
            if segment.peak > limit:
                continue
            ends, result_placement = best[segment.last + 1], segment.result_placement
            for state, (cycles, area, _, _) in best[segment.first].items():
                total = cycles + segment.cycles, area + segment.peak
                if segment.can_follow(state) and total < ends.get(result_placement, (inf, 0))[:2]:
                    ends[result_placement] = *total, segment, state
        if not best[-1]:
            return None
        state = min(best[-1], key=lambda state: best[-1][state][:2])
        cycles, chosen, at = best[-1][state][0], list[Segment](), self.steps
        while segment := best[at][state][2]:
            chosen.append(segment)
            at, state = segment.first, best[at][state][3]
        return Plan(max((segment.peak for segment in chosen), default=0), cycles, chosen[::-1])

    def smallest(self, cycles: float = inf) -> Plan | None:
        """Of the plans that take no more than `cycles`."""

        def fast_enough(peak: int) -> bool:
            plan = self.fastest(peak)
            return plan is not None and plan.cycles <= cycles

        first = bisect_left(self.peaks, True, key=fast_enough)
        return self.fastest(self.peaks[first]) if first < len(self.peaks) else None

    def plans(self, limit: float = inf) -> list[Plan]:
        """From the fastest that fits to the smallest."""
        found: list[Plan] = []
        while limit >= 0 and (plan := self.fastest(limit)):
            found.append(plan)
            limit = plan.peak * _FINEST_STEP - 1
        smallest = self.smallest()
        return (
            [*found, smallest] if found and smallest and smallest.peak < found[-1].peak else found
        )
