"""Placement mathematics: offsets for buffers, such that those live together do not overlap."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class LiveRange(NamedTuple):
    size: int
    first: int
    last: int
    """Inclusive."""
    tie: tuple[int, int] | None = None
    """A group and a shift. A group moves as one, each member at its shift, and may overlap."""


def height(ranges: Sequence[LiveRange], offsets: Sequence[int]) -> int:
    return max((offset + r.size for r, offset in zip(ranges, offsets, strict=True)), default=0)


def lower_bound(ranges: Sequence[LiveRange]) -> int:
    """The most bytes that are ever live. No placement is lower."""
    return max((live_total([ranges[n] for n in live]) for live in live_sets(ranges)), default=0)


def live_sets(ranges: Sequence[LiveRange]) -> Iterator[list[int]]:
    """At the start of each range, the numbers of those that are live, with its own last."""
    live: list[int] = []
    for number in sorted(range(len(ranges)), key=lambda n: ranges[n].first):
        live = [*(other for other in live if ranges[other].last >= ranges[number].first), number]
        yield live


def live_total(live: Sequence[LiveRange]) -> int:
    """The bytes of ranges that are live together. Where tied ones overlap, they count once."""
    total, reached = sum(r.size for r in live if not r.tie), dict[int, int]()
    for (group, shift), size in sorted((r.tie, r.size) for r in live if r.tie):
        start = max(shift, reached.get(group, 0))
        reached[group] = max(start, shift + size)
        total += reached[group] - start
    return total


def place(ranges: Sequence[LiveRange], rounds: int = 0, enough: int = 0) -> list[int]:
    """The lowest of a few first-fit placements and of `rounds` stackings.

    The search stops at the lower bound, or at a height of `enough`. Offsets are sums and
    differences of sizes and shifts, so alignment carries.
    """
    problem = _Problem(ranges)
    enough = max(enough, problem.bound)
    best: list[int] = []
    for priority in _PRIORITIES:
        bases = problem.first_fit(priority)
        best = min(best or bases, bases, key=problem.height)
        if problem.height(best) <= enough:
            break
    else:
        best = problem.search(best, rounds, enough)
    return [best[item] + shift for item, shift in zip(problem.items, problem.shifts, strict=True)]


_PRIORITIES: tuple[Callable[[LiveRange], int], ...] = (
    lambda r: -r.size,
    lambda r: r.first,
    lambda r: -r.last,
    lambda r: r.first - r.last,
    lambda r: (r.first - r.last - 1) * r.size,
)
_ROUNDS_A_START = 150
_SWAYS = (0.01, 0.05, 1e-7, 0.02)
"""By what share of the bound an urgency of 1 lets an item go before one that could lie lower."""
_LARGEST_SEARCH = 500
"""With more items than this, a round costs as much as several, and counts so."""


class _Problem:
    """An item is a buffer or a group of tied ones."""

    def __init__(self, ranges: Sequence[LiveRange]) -> None:
        numbers: dict[object, int] = {}
        keys = ((r.tie[0],) if r.tie else number for number, r in enumerate(ranges))
        self.items = [numbers.setdefault(key, len(numbers)) for key in keys]
        self.shifts = [r.tie[1] if r.tie else 0 for r in ranges]
        hulls: dict[int, LiveRange] = {}
        for item, shift, (size, first, last, _) in zip(
            self.items, self.shifts, ranges, strict=True
        ):
            old = hulls.get(item, LiveRange(0, first, last))
            hulls[item] = LiveRange(
                max(old.size, shift + size), min(old.first, first), max(old.last, last)
            )
        self.hulls = list(hulls.values())
        self.clashes: list[list[tuple[int, int, int]]] = [[] for _ in self.hulls]
        """For each item: another, and the open interval of bases, less the other's, to avoid."""
        self.pressure = [0] * len(self.hulls)
        self.bound = 0
        for live in live_sets(ranges):
            mine = self.items[a := live[-1]]
            for b in live:
                if (other := self.items[b]) != mine and ranges[a].size and ranges[b].size:
                    apart = self.shifts[b] - self.shifts[a]
                    low, high = apart - ranges[a].size, apart + ranges[b].size
                    self.clashes[mine].append((other, low, high))
                    self.clashes[other].append((mine, -high, -low))
            total = live_total([ranges[b] for b in live])
            self.bound = max(self.bound, total)
            for b in live:
                self.pressure[self.items[b]] = max(self.pressure[self.items[b]], total)

    def height(self, bases: Sequence[int]) -> int:
        return height(self.hulls, bases)

    def first_fit(self, priority: Callable[[LiveRange], int]) -> list[int]:
        bases = [-1] * len(self.hulls)
        for item in sorted(range(len(bases)), key=lambda n: priority(self.hulls[n])):
            base = 0
            placed = (x for x in self.clashes[item] if bases[x[0]] >= 0)
            for low, high in sorted((bases[n] + low, bases[n] + high) for n, low, high in placed):
                if low >= base:
                    break
                base = max(base, high)
            bases[item] = base
        return bases

    def search(self, best: list[int], rounds: int, enough: int) -> list[int]:
        """Stack the items from the bottom, each time taking the one that can lie lowest, or a more
        urgent one. Those that end up too high grow more urgent for the next round."""
        count = len(self.hulls)
        rounds = int(rounds / max(1, count / _LARGEST_SEARCH) ** 2)
        if not rounds:
            return best
        lifts: list[dict[int, int]] = [{} for _ in range(count)]
        for item, clashes in enumerate(self.clashes):
            for other, _, high in clashes:
                lifts[other][item] = max(high, lifts[other].get(item, high))
        above = [(np.array([*x], int), np.array([*x.values()], float)) for x in lifts]
        sizes = np.array([hull.size for hull in self.hulls])
        times = {t: n for n, t in enumerate(sorted({t for x in self.hulls for t in x[1:3]}))}
        lengths = np.array([(times[x.last] - times[x.first] + 1) / len(times) for x in self.hulls])
        urgency = start = np.array(self.pressure) / self.bound + lengths
        chance, lowest = random.Random(0), self.height(best)
        for number in range(rounds):
            starts, age = divmod(number, _ROUNDS_A_START)
            urgency = urgency if age else start
            bias = -_SWAYS[starts % len(_SWAYS)] * self.bound * urgency
            floors, bases = np.zeros(count), np.zeros(count, int)
            for _ in range(count):
                item = (floors + bias).argmin()
                others, lift = above[item]
                bases[item], bias[item] = floors[item], np.inf
                floors[others] = np.maximum(floors[others], floors[item] + lift)
            tops = bases + sizes
            if tops.max() < lowest:
                best, lowest = bases.tolist(), int(tops.max())
            if lowest <= enough:
                break
            high = np.flatnonzero(tops > (self.bound + tops.max()) / 2)
            urgency = urgency.copy()
            urgency[high] += [0.1 * chance.random() for _ in high]
        return best
