"""Which tensors stay in a working memory that cannot hold them all."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from .offsets import LiveRange


def choose_spills(ranges: Sequence[LiveRange], budget: int) -> set[int]:
    """Ranges to evict, so that the others never hold more than `budget` together.

    The one that would hold most bytes for longest goes first.
    """

    def urgency(now: int, number: int) -> tuple[bool, int]:
        size, _, last, _ = ranges[number]
        return size > budget, size * (last - now + 1)

    spilled: set[int] = set()
    live: list[int] = []
    for number in sorted(range(len(ranges)), key=lambda n: ranges[n].first):
        now = ranges[number].first
        live = [n for n in live if ranges[n].last >= now] + [number]
        while sum(ranges[n].size for n in live) > budget:
            victim = max(live, key=partial(urgency, now))
            live.remove(victim)
            spilled.add(victim)
    return spilled


def live_bytes(ranges: Sequence[LiveRange], steps: int) -> list[int]:
    """The bytes in use at each step."""
    changes = [0] * (steps + 1)
    for size, first, last, _ in ranges:
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes))[:steps]


def choose_resident(sizes: Sequence[int], budget: float) -> set[int]:
    """The constants to keep in `budget` bytes: the smallest, as each other one pays a latency."""
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    totals = accumulate(sizes[number] for number in order)
    return {number for number, total in zip(order, totals, strict=True) if total <= budget}
