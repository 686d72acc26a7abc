"""Frontier mathematics: ways to run stretches of a sequence, and the best ways to run it all."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

_FREE, _SHARED, _RELAID = range(3)
"""How the result of the stretch before lies: freely, over its input, or row by row."""
_FINEST_STEP = 0.98
"""Points of the frontier are at least this far apart in memory."""


class Option(NamedTuple):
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
    reads_last: bool = False
    """Whether that operand is the result of the step before."""

    @property
    def leaves(self) -> int:
        return _FREE if self.overwrites is None else _SHARED if self.axis is None else _RELAID

    def follows(self, state: int) -> bool:
        """A cascade lays out anew both what it overwrites and its result."""
        return not self.reads_last or state == _FREE or state == self.leaves == _SHARED


class Plan(NamedTuple):
    peak: int
    cycles: float
    options: list[Option]


class Frontier:
    def __init__(self, steps: int, options: Sequence[Option]) -> None:
        """Each step needs an option of its own that overwrites nothing."""
        self.steps = steps
        kept: dict[tuple[int, int, int], list[Option]] = {}
        for option in sorted(options, key=lambda x: (x.first, x.peak, x.cycles)):
            rivals = kept.setdefault((option.first, option.last, option.leaves), [])
            if not rivals or option.cycles < rivals[-1].cycles:
                rivals.append(option)
        self.options = sorted((x for xs in kept.values() for x in xs), key=lambda x: x.first)
        self.peaks = sorted({0, *(option.peak for option in self.options)})

    def fastest(self, limit: float = inf) -> Plan | None:
        """Of the plans that fit. Among equals, the one that is lowest along the way."""
        best: list[dict[int, tuple[float, int, Option | None, int]]]
        best = [{_FREE: (0, 0, None, _FREE)}, *({} for _ in range(self.steps))]
        for option in self.options:
            if option.peak > limit:
                continue
            ends, leaves = best[option.last + 1], option.leaves
            for state, (cycles, area, _, _) in best[option.first].items():
                total = cycles + option.cycles, area + option.peak
                if option.follows(state) and total < ends.get(leaves, (inf, 0))[:2]:
                    ends[leaves] = *total, option, state
        if not best[-1]:
            return None
        state = min(best[-1], key=lambda state: best[-1][state][:2])
        cycles, chosen, at = best[-1][state][0], list[Option](), self.steps
        while option := best[at][state][2]:
            chosen.append(option)
            at, state = option.first, best[at][state][3]
        return Plan(max((option.peak for option in chosen), default=0), cycles, chosen[::-1])

    def smallest(self, cycles: float = inf) -> Plan | None:
        """Of the plans that take no more than `cycles`."""
        low, high, found = 0, len(self.peaks), None
        while low < high:
            middle = (low + high) // 2
            plan = self.fastest(self.peaks[middle])
            if plan and plan.cycles <= cycles:
                high, found = middle, plan
            else:
                low = middle + 1
        return found

    def plans(self, limit: float = inf) -> list[Plan]:
        """From the fastest that fits to the smallest."""
        found: list[Plan] = []
        while plan := self.fastest(limit):
            found.append(plan)
            limit = plan.peak * _FINEST_STEP - 1
        smallest = self.smallest()
        return (
            [*found, smallest] if found and smallest and smallest.peak < found[-1].peak else found
        )
