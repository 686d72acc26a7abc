"""The plain functions behind layouts, orders, residency, placement and repeats."""

from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.programs import copy, view
from npuc.isa.instructions import Repeat, unroll
from npuc.isa.views import packed_strides
from npuc.passes.dfg.layouts import reshaped_strides
from npuc.passes.dfg.ordering import Task, best_order, peak_bytes
from npuc.passes.dfg.residency import choose_spills, live_bytes
from npuc.passes.dfg.rolling import roll
from npuc.passes.lir.placement import LiveRange, height, place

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
    assert sorted(order) == list(range(len(tasks)))
    assert all(order.index(need) < order.index(n) for n in order for need in needs[n])
    assert peak_bytes(tasks, order) <= peak_bytes(tasks, range(len(tasks)))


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
