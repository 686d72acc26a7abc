"""The plain functions behind layouts, orders, residency, placement and repeats."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.programs import copy, view
from npuc.isa.instructions import Repeat, unroll
from npuc.isa.views import packed_strides
from npuc.planning.layouts import reshaped_strides
from npuc.planning.ordering import Task, best_order, depth_first, greedy, peak_bytes
from npuc.planning.placement.offsets import LiveRange, height, place
from npuc.planning.placement.spilling import choose_spills, live_bytes
from npuc.planning.tiling.rerolling import roll

spans = st.tuples(st.integers(0, 40), st.integers(0, 12), st.integers(0, 5))
live_ranges = st.lists(spans.map(lambda t: LiveRange(4 * t[0], t[1], t[1] + t[2])), max_size=25)


@given(live_ranges)
def test_buffers_that_live_together_lie_apart(ranges):
    offsets = place(ranges)
    assert all(offset >= 0 and offset % 4 == 0 for offset in offsets)
    for (a, at), (b, bt) in combinations(zip(ranges, offsets, strict=True), 2):
        if a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert at + a.size <= bt or bt + b.size <= at


def test_a_chain_needs_only_its_largest_pair():
    ranges = [LiveRange(size, n, n + 1) for n, size in enumerate([8, 64, 16, 40, 40, 4])]
    assert height(ranges, place(ranges)) == 80


@given(live_ranges, st.integers(0, 400))
def test_what_is_not_spilled_fits(ranges, budget):
    spilled = choose_spills(ranges, budget)
    kept = [r for n, r in enumerate(ranges) if n not in spilled]
    assert max(live_bytes(kept, 18)) <= budget
    assert bool(spilled) == (max(live_bytes(ranges, 18)) > budget)


@given(st.data(), st.lists(st.integers(1, 50), min_size=1, max_size=12))
def test_an_order_respects_dependences_and_is_never_worse(data, sizes):
    needs = [
        data.draw(st.frozensets(st.sampled_from(range(n)), max_size=2)) if n else frozenset()
        for n in range(len(sizes))
    ]
    tasks = [Task(need, need, size) for need, size in zip(needs, sizes, strict=True)]
    order = best_order(tasks)
    for other in (order, list(range(len(tasks))), depth_first(tasks), greedy(tasks)):
        assert sorted(other) == list(range(len(tasks)))
        assert all(other.index(need) < other.index(n) for n in other for need in needs[n])
        live = (
            [n for n in other[:at] if any(n in needs[later] for later in other[at:])] + [running]
            for at, running in enumerate(other)
        )
        assert peak_bytes(tasks, other) == max(sum(sizes[n] for n in now) for now in live)
        assert peak_bytes(tasks, order) <= peak_bytes(tasks, other)


def tasks_of(*rows):
    return [Task(frozenset(needs), frozenset(needs), size) for size, *needs in rows]


@pytest.mark.parametrize(
    ("tasks", "peaks"),
    [
        (tasks_of((8,), (2, 0), (2,), (1, 2), (1, 1, 2)), (10, 12, 12)),
        (tasks_of((8,), (4, 0), (8,), (8, 0), (4, 1)), (20, 16, 20)),
        (tasks_of((2,), (2, 0), (1,), (4, 0, 1), (4, 2, 3), (1, 1, 2)), (11, 11, 9)),
    ],
    ids=["given", "depth first", "greedy"],
)
def test_each_way_of_ordering_wins_somewhere(tasks, peaks):
    orders = range(len(tasks)), depth_first(tasks), greedy(tasks)
    assert tuple(peak_bytes(tasks, order) for order in orders) == peaks
    assert peak_bytes(tasks, best_order(tasks)) == min(peaks)


def test_the_given_order_stays_unless_another_is_better():
    tasks = tasks_of((1,), (1,), (1, 0), (1, 1), (9, 2, 3))
    assert depth_first(tasks) == [0, 2, 1, 3, 4]
    assert best_order(tasks) == [0, 1, 2, 3, 4]


def test_greedy_counts_the_bytes_that_a_task_frees():
    assert greedy(tasks_of((1,), (9, 0), (8, 1), (10,), (12, 1))) == [0, 1, 2, 4, 3]
    assert greedy(tasks_of((5,), (8, 0), (6,), (7,))) == [0, 1, 2, 3]


def test_kept_bytes_and_bytes_behind_a_view_stay_live():
    chain = tasks_of((8,), (1, 0), (4, 1))
    assert peak_bytes(chain, range(3)) == 9
    assert peak_bytes([replace(chain[0], live_out=True), *chain[1:]], range(3)) == 13
    assert peak_bytes([*chain[:2], replace(chain[2], reads=frozenset([0]))], range(3)) == 12


@settings(max_examples=400)
@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=4), st.sampled_from([1, 4]))
def test_a_reshape_is_a_view_exactly_when_numpy_needs_no_copy(data, sizes, row):
    shape = tuple(sizes)
    strides = packed_strides(
        shape, "int8", tuple(data.draw(st.permutations(range(len(shape))))), row
    )
    new_shape = [1] * data.draw(st.integers(1, 4))
    for factor in (f for size in shape for f in ([2, 2] if size == 4 else [size])):
        new_shape[data.draw(st.integers(0, len(new_shape) - 1))] *= factor
    memory = np.random.default_rng(0).integers(-128, 127, 256, "int8")
    reshaped = np.ndarray(shape, "int8", memory, 0, strides).reshape(new_shape)
    found = reshaped_strides(shape, strides, tuple(new_shape), 1)
    assert (found is not None) == np.shares_memory(reshaped, memory)
    if found is not None:
        assert (np.ndarray(new_shape, "int8", memory, 0, found) == reshaped).all()


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.integers(1, 5)), max_size=8))
def test_rolled_instructions_unroll_to_the_same(runs):
    flat = [
        copy(engine, view("far", n * step, 4), view("near", 64 * (n % 2), 4))
        for engine, step, times in runs
        for n in range(2 * times)
    ]
    assert list(unroll(roll(flat))) == flat


def test_alternating_buffers_roll_into_one_repeat():
    flat = [copy("a", view("far", 4 * n, 4), view("near", 64 * (n % 2), 4)) for n in range(100)]
    (repeat,) = roll(flat)
    assert isinstance(repeat, Repeat)
    assert (repeat.times, [i.inputs[0].step for i in repeat.body]) == (50, [8, 8])


def test_a_long_run_gets_long_repeats_if_the_instruction_memory_holds_them():
    def rows(count):
        """The squares have no period shorter than a row."""
        places = ((row, n * n) for row in range(count) for n in range(50))
        return [copy("a", view("far", 4096 * row + n, 4), view("near", 0, 4)) for row, n in places]

    (repeat,) = roll(flat := rows(60))
    assert repeat.times == 60 and list(unroll([repeat])) == flat
    assert roll(flat, room=4096) == flat
    assert roll(rows(10)) == rows(10)
