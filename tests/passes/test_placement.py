"""Placing buffers, and choosing which to spill."""

import random

import pytest

from npuc.planning.placement import offsets as placement
from npuc.planning.placement.offsets import (
    AllocationProblem,
    LiveRange,
    default_allocator,
    height,
    live_total,
    lower_bound,
    place,
    placement_fault,
)
from npuc.planning.placement.spilling import choose_resident, choose_spills, live_bytes


def ranges(*rows):
    return [LiveRange(*row) for row in rows]


def test_ranges_meet_if_they_share_a_step():
    middle = LiveRange(1, 2, 3)
    assert [middle.meets(LiveRange(1, n, n)) for n in (1, 2, 3, 4)] == [False, True, True, False]


PAIR = ranges((8, 0, 1), (4, 1, 2))
TIED = ranges((8, 0, 1, (0, 2)), (4, 1, 2, (0, 6)))
A, B = "buffer 0 (8 bytes at {}, steps 0 to 1)", "buffer 1 (4 bytes at {}, steps 1 to 2)"


@pytest.mark.parametrize(
    ("live", "offsets", "fault"),
    [
        (PAIR, [0, 8], None),
        (PAIR, [4, 0], None),
        (PAIR, [0], "there are 1 offsets for 2 buffers"),
        (PAIR, [0, 6], f"{B.format(6)} overlaps {A.format(0)}"),
        (PAIR, [2, 0], f"{B.format(0)} overlaps {A.format(2)}"),
        (PAIR, [0, 9], f"{B.format(9)} must start at 0 or a higher multiple of 2"),
        (PAIR, [-8, 0], f"{A.format(-8)} must start at 0 or a higher multiple of 2"),
        (ranges((8, 0, 0), (4, 1, 2), (0, 0, 2)), [0, 0, 2], None),
        (TIED, [2, 6], None),
        (TIED, [0, 8], None),
        (TIED, [4, 0], None),
        (TIED, [6, 4], f"{B.format(4)} overlaps {A.format(6)}"),
        (
            [TIED[0], TIED[1]._replace(tie=(1, 6))],
            [2, 6],
            f"{B.format(6)} overlaps {A.format(2)}",
        ),
    ],
)
def test_only_buffers_at_their_shifts_in_one_group_may_share_bytes(live, offsets, fault):
    assert placement_fault(live, offsets, 2) == fault


def test_a_fault_uses_the_given_names():
    assert placement_fault(PAIR, [0, 0], 1, ["x", "y"]).startswith("y (4 bytes at 0,")


def test_tied_bytes_count_once_and_the_gaps_between_them_not_at_all():
    shifted = [(8, (0, 0)), (2, (0, 1)), (6, (0, 4)), (3, (0, 20)), (5, (1, 0)), (100, None)]
    assert live_total([LiveRange(size, 0, 0, tie) for size, tie in shifted]) == 10 + 3 + 5 + 100


def test_no_buffers_take_no_bytes():
    assert (place([]), height([], []), lower_bound([])) == ([], 0, 0)
    assert place(ranges((0, 0, 1), (1, 0, 1), (0, 0, 1)), 5) == [0, 0, 0]


def random_ranges(seed, count, steps, tied=0):
    rng = random.Random(seed)
    starts = [rng.randrange(steps) for _ in range(count)]
    ties = [(rng.randrange(3), rng.randrange(9)) for _ in range(tied)] + [None] * (count - tied)
    return [
        LiveRange(rng.randint(1, 30), first, first + rng.randrange(steps // 2), tie)
        for first, tie in zip(starts, ties, strict=True)
    ]


def first_fit_by_byte(live, key):
    offsets = {}
    for n in sorted(range(len(live)), key=lambda n: key(live[n])):
        others = [(at, at + live[m].size) for m, at in offsets.items() if live[m].meets(live[n])]
        offsets[n] = next(
            at
            for at in sorted({0, *(end for _, end in others)})
            if all(end <= at or at + live[n].size <= start for start, end in others)
        )
    return height(live, [offsets[n] for n in range(len(live))])


def test_without_a_search_the_best_order_of_first_fit_wins():
    orders = (
        lambda x: -x.size,
        lambda x: x.first,
        lambda x: -x.last,
        lambda x: x.first - x.last,
        lambda x: -(x.last - x.first + 1) * x.size,
    )
    for live in (random_ranges(seed, 14, 8) for seed in range(12)):
        assert height(live, place(live)) == min(first_fit_by_byte(live, x) for x in orders)
        assert height(live, place(live, enough=1000)) == first_fit_by_byte(live, orders[0])


HARD = [random_ranges(seed, 24, 12, tied) for seed in range(6) for tied in (0, 5)]


def test_the_search_closes_most_of_the_gap_that_first_fit_leaves():
    quick = searched = 0
    for live in HARD:
        offsets = default_allocator(AllocationProblem(live, rounds=20))
        assert placement_fault(live, offsets, 1) is None
        quick += height(live, place(live)) - lower_bound(live)
        searched += height(live, offsets) - lower_bound(live)
    assert searched < quick / 2


def test_the_search_stops_at_a_height_that_is_enough_and_is_repeatable():
    live = random_ranges(10, 30, 12)
    quick, bound = height(live, place(live)), lower_bound(live)
    assert place(live, 8) == place(live, 8)
    for enough, expected in ((quick, quick), (0, bound)):
        problem = AllocationProblem(live, rounds=10**9, enough=enough)
        assert height(live, default_allocator(problem)) == expected
    assert quick > bound


@pytest.mark.parametrize(
    ("live", "spilled"),
    [
        (ranges((6, 0, 1), (4, 1, 2), (6, 2, 3)), set()),
        (ranges((6, 0, 1), (5, 1, 1)), {0}),
        (ranges((6, 0, 1), (5, 1, 2)), {1}),  # 5 bytes for two steps outweigh 6 for one.
        (ranges((8, 0, 2), (3, 1, 5)), {0}),  # 16 against 15.
        (ranges((7, 0, 2), (4, 1, 4)), {1}),  # 14 against 16.
        (ranges((5, 1, 9), (11, 1, 1)), {1}),  # One that can never fit goes first.
        (ranges((5, 1, 9), (10, 1, 1)), {0}),
        (ranges((6, 4, 4), (4, 0, 9), (4, 0, 8), (4, 0, 7)), {1, 2}),
        (ranges((6, 2, 2), (6, 0, 1)), set()),
    ],
)
def test_the_tensor_that_holds_most_bytes_for_longest_is_spilled(live, spilled):
    assert choose_spills(live, 10) == spilled


def test_live_bytes_add_up_at_each_step():
    assert live_bytes(ranges((1, 0, 1), (10, 0, 1), (100, 1, 3)), 4) == [11, 111, 100, 100]


@pytest.mark.parametrize(("budget", "kept"), [(0, set()), (5, {2}), (6, {0, 2}), (15, {0, 1, 2})])
def test_the_smallest_constants_stay_resident(budget, kept):
    assert choose_resident([4, 9, 2], budget) == kept


def test_a_group_reaches_as_high_as_its_highest_member():
    live = ranges((9, 0, 0, (0, 0)), (1, 1, 1, (0, 0)), (5, 0, 0), (4, 0, 0))
    assert place(live) == [0, 0, 9, 14]


def test_a_buffer_of_no_bytes_is_in_nobodys_way():
    assert place(ranges((8, 0, 0), (0, 0, 0, (0, 4)))) == [0, 4]
    assert place(ranges((0, 0, 0, (0, 9)), (8, 0, 0, (1, 0)), (3, 0, 0))) == [9, 0, 8]


def tiling_of_a_square(seed, pieces):
    """Ranges that fill 64 steps of 1,024 bytes without a gap, so that few placements are lowest."""
    rng, live = random.Random(seed), [LiveRange(1024, 0, 63)]
    while len(live) < pieces:
        live.sort(key=lambda x: x.size * (x.last - x.first + 1) * rng.random())
        size, first, last, _ = live.pop()
        if last > first and rng.random() < 0.5:
            cut = rng.randrange(first, last)
            live += LiveRange(size, first, cut), LiveRange(size, cut + 1, last)
        else:
            cut = rng.randint(0, size)
            live += LiveRange(cut, first, last), LiveRange(size - cut, first, last)
    return live


def test_each_round_of_the_search_learns_from_those_before():
    problems = [tiling_of_a_square(seed, 40) for seed in range(8)]
    placements = [[place(live, rounds) for live in problems] for rounds in (1, 25)]
    once, often = (sum(map(height, problems, x)) - 8 * 1024 for x in placements)
    assert {type(offset) for offsets in placements[1] for offset in offsets} == {int}
    assert often < once / 4


def test_a_round_counts_as_several_on_a_large_problem(monkeypatch):
    live = random_ranges(10, 30, 12)
    needed = next(n for n in range(1, 5) if place(live, n) != place(live))
    assert place(live, needed - 1) == place(live)
    monkeypatch.setattr(placement, "_LARGEST_SEARCH", 10)
    assert place(live, 9 * needed - 1) == place(live) != place(live, 9 * needed)
