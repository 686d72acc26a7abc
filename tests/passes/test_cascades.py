"""The mathematics of cascades, of the frontier and of placing tied buffers."""

import csv
from itertools import combinations, product
from statistics import geometric_mean

from hypothesis import given
from hypothesis import strategies as st

from helpers.paths import shared
from npuc.passes.lir.allocate import PATIENT
from npuc.planning.frontier import Frontier, Segment
from npuc.planning.placement.offsets import LiveRange, height, lower_bound, place
from npuc.planning.tiling.cascades import (
    ReceptiveField,
    StripeSchedule,
    add_demands,
    head_start,
    stripes,
)

windows = st.builds(ReceptiveField, st.integers(1, 3), st.integers(0, 3), st.integers(1, 6))


@given(st.lists(windows, min_size=1, max_size=4), *[st.integers(1, n) for n in (40, 5, 9, 9)])
def test_every_row_is_there_when_it_is_read(chain, length, rows, input_row, output_row):
    """Tensor 0 is the input, which the last tensor overwrites, and the others are rings."""
    lengths = [length]
    for reach in chain:
        lengths.append(-(-lengths[-1] // reach.stride))
    demands, schedules = {}, [StripeSchedule(rows)]
    for number in reversed(range(len(chain))):
        add_demands(demands, [number], [chain[number]], schedules[0])
        schedules.insert(0, demands[number].schedule)
    start = head_start(demands[0], input_row, schedules[-1], lengths[-1], output_row)
    done = [length] + [0] * len(chain)
    for member, span in stripes(schedules[1:], lengths[1:]):
        assert span.start == done[member + 1] and 0 < len(span) <= schedules[member + 1].rows
        done[member + 1] = span.stop
        stride, before, size = chain[member]
        first = max(span.start * stride - before, 0)
        assert min((span.stop - 1) * stride - before + size, lengths[member]) <= done[member]
        if member:
            assert first >= done[member] - demands[member].slots
        else:
            assert start + first * input_row >= done[-1] * output_row
    assert done == lengths


def test_a_residual_branch_keeps_rows_for_its_slower_reader():
    demands = {}
    add_demands(demands, ["skip", "deep"], [ReceptiveField(), ReceptiveField()], StripeSchedule(2))
    add_demands(demands, ["skip"], [ReceptiveField(1, 1, 3)], demands["deep"].schedule)
    assert (demands["deep"].slots, demands["skip"].slots) == (2, 4)
    add_demands(demands, ["skip"], [ReceptiveField(2, 0, 1)], StripeSchedule(2))
    assert demands["skip"] is None


@given(st.data(), st.integers(1, 5), st.integers(0, 20))
def test_the_frontier_equals_brute_force(data, steps, limit):
    figures = st.tuples(st.integers(1, 20), st.integers(0, 20))
    options = [
        Segment(first, last, *data.draw(figures), axis=1 if last > first else None)
        for first in range(steps)
        for last in range(first, steps)
        for _ in range(2)
    ]

    def plans(at):
        starts = (option for option in options if option.first == at)
        return [[x, *rest] for x in starts for rest in plans(x.last + 1)] if at < steps else [[]]

    every = [(max(x.peak for x in plan), sum(x.cycles for x in plan)) for plan in plans(0)]
    frontier = Frontier(steps, options)
    fastest, smallest = frontier.fastest(limit), frontier.smallest(3 * limit)
    assert (fastest and fastest.cycles) == min((c for p, c in every if p <= limit), default=None)
    assert (smallest and smallest.peak) == min(
        (p for p, c in every if c <= 3 * limit), default=None
    )


ties = st.none() | st.tuples(st.integers(0, 2), st.integers(0, 9))


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9), st.integers(0, 4), ties)))
def test_tied_buffers_keep_their_shifts_and_all_others_lie_apart(rows):
    ranges = [LiveRange(size, first, first + more, tie) for size, first, more, tie in rows]
    offsets = place(ranges, 20)
    assert lower_bound(ranges) <= height(ranges, offsets) <= height(ranges, place(ranges))
    for (a, at), (b, other) in combinations(zip(ranges, offsets, strict=True), 2):
        if a.tie and b.tie and a.tie[0] == b.tie[0]:
            assert at - a.tie[1] == other - b.tie[1]
        elif a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert at + a.size <= other or other + b.size <= at


def test_the_search_comes_within_a_tenth_of_capacity_on_hard_problems():
    ratios = []
    for path in sorted(shared("allocation").glob("*.csv")):
        rows = csv.DictReader(path.read_text().splitlines())
        ranges = [LiveRange(int(x["size"]), int(x["lower"]), int(x["upper"]) - 1) for x in rows]
        offsets = place(ranges, PATIENT)
        for (a, at), (b, other) in product(zip(ranges, offsets, strict=True), repeat=2):
            together = a is not b and a.first <= b.last and b.first <= a.last
            assert not together or at + a.size <= other or other + b.size <= at
        ratios.append(height(ranges, offsets) / 2**20)
    assert len(ratios) == 6 and geometric_mean(ratios) < 1.1
