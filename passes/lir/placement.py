"""Placement mathematics: offsets for buffers, such that those live together do not overlap."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class LiveRange(NamedTuple):
    size: int
    first: int
    last: int
    """Inclusive."""


def _neighbours(ranges: Sequence[LiveRange]) -> tuple[list[list[int]], int]:
    """The ranges that overlap each in time, and the most bytes that are ever live."""
    neighbours: list[list[int]] = [[] for _ in ranges]
    live: list[int] = []
    peak = 0
    for number in sorted(range(len(ranges)), key=lambda n: ranges[n].first):
        live = [other for other in live if ranges[other].last >= ranges[number].first]
        for other in live:
            neighbours[other].append(number)
        neighbours[number] += live
        live.append(number)
        peak = max(peak, sum(ranges[other].size for other in live))
    return neighbours, peak


_PRIORITIES: tuple[Callable[[LiveRange], int], ...] = (
    lambda r: -r.size,
    lambda r: r.first,
    lambda r: -r.last,
    lambda r: r.first - r.last,
    lambda r: (r.first - r.last - 1) * r.size,
)


def height(ranges: Sequence[LiveRange], offsets: Sequence[int]) -> int:
    return max((offset + r.size for r, offset in zip(ranges, offsets, strict=True)), default=0)


def place(ranges: Sequence[LiveRange]) -> list[int]:
    """The lowest of a few first-fit placements. Offsets are sums of sizes, so alignment carries."""
    neighbours, peak = _neighbours(ranges)
    attempts: list[list[int]] = []
    for priority in _PRIORITIES:
        offsets = [-1] * len(ranges)
        for number in sorted(range(len(ranges)), key=lambda n: priority(ranges[n])):
            offset = 0
            for start, size in sorted((offsets[n], ranges[n].size) for n in neighbours[number]):
                if start >= offset + ranges[number].size:
                    break
                if start >= 0:
                    offset = max(offset, start + size)
            offsets[number] = offset
        attempts.append(offsets)
        if height(ranges, offsets) == peak:
            break
    return min(attempts, key=lambda offsets: height(ranges, offsets))
