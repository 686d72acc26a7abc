"""Placement mathematics: offsets for buffers, such that those live together do not overlap."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class LiveRange(NamedTuple):
    """A buffer's size in bytes, and the first and last step at which it is used."""

    size: int
    first: int
    last: int
    """Inclusive."""
    tie: tuple[int, int] | None = None
    """A group and a shift. Members of a group may overlap if each lies at its own shift from a
    common base, which is how a result overwrites its input."""

    def meets(self, other: "LiveRange") -> bool:
        """Whether the two are live at the same step."""
        return self.first <= other.last and other.first <= self.last


class AllocationProblem(NamedTuple):
    """The working buffers of one memory."""

    ranges: Sequence[LiveRange]
    """Their sizes are multiples of `alignment`."""
    alignment: int = 1
    """Each offset must be a multiple of it."""
    capacity: int = 0
    """The bytes that the memory has beside its constants and state."""
    rounds: int = 0
    """How long a search may go on. With 0, a quick answer is wanted."""
    enough: int = 0
    """A height at which a search may stop."""


Allocator = Callable[[AllocationProblem], Sequence[int]]
"""Gives an offset for each live range."""


def default_allocator(problem: AllocationProblem) -> list[int]:
    return place(problem.ranges, problem.rounds, problem.enough)


def placement_fault(
    ranges: Sequence[LiveRange], offsets: Sequence[int], alignment: int, names: Sequence[str] = ()
) -> str | None:
    """What is wrong with a placement, if anything is."""

    def described(n: int) -> str:
        size, first, last, _ = ranges[n]
        name = names[n] if names else f"buffer {n}"
        return f"{name} ({size:,} bytes at {offsets[n]:,}, steps {first} to {last})"

    def base(n: int) -> object:
        return (tie[0], offsets[n] - tie[1]) if (tie := ranges[n].tie) else n

    if len(offsets) != len(ranges):
        return f"there are {len(offsets)} offsets for {len(ranges)} buffers"
    for *others, a in live_sets(ranges):
        if offsets[a] < 0 or offsets[a] % alignment:
            return f"{described(a)} must start at 0 or a higher multiple of {alignment}"
        for b in others:
            end = min(offsets[a] + ranges[a].size, offsets[b] + ranges[b].size)
            if max(offsets[a], offsets[b]) < end and base(a) != base(b):
                return f"{described(a)} overlaps {described(b)}"
    return None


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
    """The lowest of a few first-fit placements and of `rounds` rounds of a skyline search.

    The search stops at the lower bound, or at a height of `enough`. Offsets are sums and
    differences of sizes and shifts, so alignment carries.
    """
    graph = _ConflictGraph(ranges)
    enough = max(enough, graph.bound)
    best: list[int] = []
    for priority in _PRIORITIES:
        bases = graph.first_fit(priority)
        best = min(best or bases, bases, key=graph.height)
        if graph.height(best) <= enough:
            break
    else:
        best = graph.search(best, rounds, enough)
    return [best[item] + shift for item, shift in zip(graph.items, graph.shifts, strict=True)]


_PRIORITIES: tuple[Callable[[LiveRange], int], ...] = (
    lambda r: -r.size,
    lambda r: r.first,
    lambda r: -r.last,
    lambda r: r.first - r.last,
    lambda r: (r.first - r.last - 1) * r.size,
)
_ROUNDS_PER_RESTART = 150
_URGENCY_WEIGHTS = (0.01, 0.05, 1e-7, 0.02)
"""By what share of the bound an urgency of 1 lets an item go before one that could lie lower."""
_LARGEST_SEARCH = 500
"""With more items than this, a round costs as much as several, and counts so."""


class _ConflictGraph:
    """Which items may not overlap. An item is a buffer, or a group of tied buffers."""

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
        self.conflicts: list[list[tuple[int, int, int]]] = [[] for _ in self.hulls]
        """For each item: another, and the open interval of bases, less the other's, to avoid."""
        self.pressure = [0] * len(self.hulls)
        self.bound = 0
        for live in live_sets(ranges):
            mine = self.items[a := live[-1]]
            for b in live:
                if (other := self.items[b]) != mine and ranges[a].size and ranges[b].size:
                    apart = self.shifts[b] - self.shifts[a]
                    low, high = apart - ranges[a].size, apart + ranges[b].size
                    self.conflicts[mine].append((other, low, high))
                    self.conflicts[other].append((mine, -high, -low))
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
            placed = (x for x in self.conflicts[item] if bases[x[0]] >= 0)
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
        for item, conflicts in enumerate(self.conflicts):
            for other, _, high in conflicts:
                lifts[other][item] = max(high, lifts[other].get(item, high))
        above = [(np.array([*x], int), np.array([*x.values()], float)) for x in lifts]
        sizes = np.array([hull.size for hull in self.hulls])
        times = {t: n for n, t in enumerate(sorted({t for x in self.hulls for t in x[1:3]}))}
        lengths = np.array([(times[x.last] - times[x.first] + 1) / len(times) for x in self.hulls])
        urgency = start = np.array(self.pressure) / self.bound + lengths
        generator, lowest = random.Random(0), self.height(best)
        for number in range(rounds):
            restarts, age = divmod(number, _ROUNDS_PER_RESTART)
            urgency = urgency if age else start
            bias = -_URGENCY_WEIGHTS[restarts % len(_URGENCY_WEIGHTS)] * self.bound * urgency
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
            urgency[high] += [0.1 * generator.random() for _ in high]
        return best
