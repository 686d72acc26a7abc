"""The frontier of memory plans, and the receptive fields that cascades are built from."""

from itertools import product

import pytest

from npuc.kernels import Spec
from npuc.kernels.convolution import Conv, DepthwiseConv
from npuc.kernels.elementwise import Mul
from npuc.kernels.movement import Concat, Slice, Transpose
from npuc.kernels.pooling import MaxPool
from npuc.kernels.resize import ResizeNearest
from npuc.planning.frontier import Frontier, Plan, Segment
from npuc.planning.tiling.cascades import (
    Demand,
    ReceptiveField,
    StripeSchedule,
    add_demands,
    head_start,
    receptive_fields,
)

KINDS = {
    "free": {},
    "in place": {"overwrites": 0},
    "row by row": {"overwrites": 0, "axis": 1},
}


@pytest.mark.parametrize("reads_previous", [False, True])
@pytest.mark.parametrize("second", ["in place", "row by row"])
@pytest.mark.parametrize("first", KINDS)
def test_a_cascade_overwrites_no_result_that_shares_bytes_and_none_overwrites_its_result(
    first, second, reads_previous
):
    cheap = [
        Segment(0, 0, 5, 1, **KINDS[first]),
        Segment(1, 1, 5, 2, reads_previous=reads_previous, **KINDS[second]),
    ]
    plain = [Segment(0, 0, 9, 10), Segment(1, 1, 9, 10)]
    allowed = not reads_previous or first == "free" or first == second == "in place"
    expected = Plan(5, 3, cheap) if allowed else Plan(9, 11, [cheap[0], plain[1]])
    assert Frontier(2, [*plain, *cheap]).fastest() == expected


def test_among_equally_fast_plans_the_one_with_less_memory_wins():
    lean = [Segment(0, 0, 3, 1, overwrites=0), Segment(1, 1, 4, 1, overwrites=0)]
    others = [Segment(0, 0, 6, 1), Segment(1, 1, 5, 1), Segment(0, 1, 8, 2, axis=1)]
    for segments in ([*lean, *others], [*others, *lean]):
        assert Frontier(2, segments).fastest() == Plan(4, 2, lean)


def one_step(*points):
    return Frontier(1, [Segment(0, 0, peak, cycles) for peak, cycles in points])


def test_a_segment_that_is_larger_and_no_faster_is_dropped():
    frontier = one_step((30, 2), (10, 9), (20, 2), (10, 5), (40, 1), (25, 3))
    assert [x[2:4] for x in frontier.segments] == [(10, 5), (20, 2), (40, 1)]
    assert [frontier.smallest(cycles).peak for cycles in (1, 2, 4, 5)] == [40, 20, 20, 10]
    assert frontier.smallest(0) is None


def test_the_plans_are_two_percent_apart_and_end_with_the_smallest():
    frontier = one_step((1000, 1), (980, 2), (979, 3), (500, 4), (499, 5))
    assert [plan.peak for plan in frontier.plans()] == [1000, 979, 500, 499]
    assert [plan.peak for plan in frontier.plans(499)] == [499]
    assert frontier.plans(498) == []


def test_no_steps_take_no_bytes():
    assert Frontier(0, []).smallest() == Plan(0, 0, [])
    assert Frontier(0, []).plans() == [Plan(0, 0, [])]


def test_the_first_of_equal_segments_is_kept():
    equals = [Segment(0, 0, 5, 1, axis=2), Segment(0, 0, 5, 1), Segment(0, 0, 5, 1, axis=1)]
    assert Frontier(1, equals).plans() == [Plan(5, 1, equals[:1])]


def test_of_equal_plans_the_first_that_is_found_stays():
    whole, halves = Segment(0, 1, 8, 2, axis=1), [Segment(0, 0, 4, 1), Segment(1, 1, 4, 1)]
    assert Frontier(2, [*halves, whole]).fastest().segments == [whole]
    tied = Segment(0, 0, 5, 1, overwrites=0)
    assert Frontier(1, [tied, Segment(0, 0, 5, 1)]).fastest().segments == [tied]


def test_the_frontier_reaches_down_to_no_bytes():
    assert [plan.peak for plan in one_step((2, 1), (1, 2), (0, 3)).plans()] == [2, 0]
    assert [plan.peak for plan in one_step((1, 2), (0, 3)).plans(0)] == [0]


def codes(*shape):
    return Spec(shape, "int8")


X, ROW = codes(1, 8, 6, 4), ReceptiveField()
CONV = Conv(stride=(2, 3), padding=(1, 0, 2, 1), dilation=(1, 2))
OPERANDS = X, codes(4, 3, 2, 4), Spec((4,), "int32"), Spec((1, 2), "int32")
MUL = Mul(input_zeros=(0, 0), multiplier=(1 << 30, 1))
POOL = MaxPool(size=(2, 3), stride=(2, 1), padding=(0, 0, 1, 1))


def resize(*rows):
    return ResizeNearest(rows=rows, columns=tuple(range(6)))


@pytest.mark.parametrize(
    ("kernel", "inputs", "output", "axis", "fields"),
    [
        (CONV, OPERANDS, codes(1, 4, 3, 4), 1, [(2, 1, 3), None, None, None]),
        (CONV, OPERANDS, codes(1, 4, 3, 4), 2, [(3, 2, 3), None, None, None]),
        (CONV, OPERANDS, codes(1, 4, 3, 4), 3, [None] * 4),
        (POOL, [X], codes(1, 4, 6, 4), 1, [(2, 0, 2)]),
        (POOL, [X], codes(1, 4, 6, 4), 2, [(1, 1, 3)]),
        (POOL, [X], codes(1, 4, 6, 4), 3, [ROW]),
        (MUL, [X, codes(1, 1, 6, 4)], X, 1, [ROW, None]),
        (MUL, [X, codes(1, 1, 6, 4)], X, 2, [ROW, ROW]),
        (MUL, [codes(1, 1, 6, 4)] * 2, codes(1, 1, 6, 4), 1, [ROW, ROW]),
        (MUL, [codes(8, 6, 4)] * 2, codes(8, 6, 4), 1, None),
        (MUL, [codes(1, 8, 0, 4)] * 2, codes(1, 8, 0, 4), 1, None),
        (Concat(axis=3), [X, X], codes(1, 8, 6, 8), 1, [ROW, ROW]),
        (Transpose(permutation=(0, 2, 1, 3)), [codes(1, 6, 6, 4)], codes(1, 6, 6, 4), 1, [None]),
        (Slice(start=(0, 0, 0, 0), step=(1, 1, 1, 1)), [X], codes(1, 5, 6, 4), 1, [None]),
        (resize(0, 1, 2, 3, 4, 5, 6, 7), [X], X, 1, [ROW]),
        (resize(0, 1, 2, 3, 4, 5, 6, 7), [X], X, 2, [ROW]),
        (DepthwiseConv(), (X, codes(1, 1, 1, 8), *OPERANDS[2:]), codes(1, 8, 6, 8), 3, None),
        (resize(0, 1, 2, 4, 3, 5, 6, 7), [X], X, 1, [None]),
        (resize(1, 1, 2, 3, 4, 5, 6, 7), [X], X, 1, [None]),
        (resize(0, 0, 2, 3, 4, 5, 6, 7), [X], X, 1, [None]),
        (resize(0, 1, 2, 3, 3, 5, 6, 7), [X], X, 1, [None]),
        (resize(0, 1, 2, 3, 4, 5, 6, 6), [X], X, 1, [None]),
    ],
)
def test_an_input_has_a_receptive_field_only_if_it_is_read_row_by_row(
    kernel, inputs, output, axis, fields
):
    assert receptive_fields(kernel, inputs, output, axis) == fields


def test_a_tensor_that_one_reader_needs_whole_stays_whole():
    for fields in ([None, ROW], [ROW, None]):
        demands = {}
        add_demands(demands, ["x", "x"], fields, StripeSchedule(1))
        assert demands == {"x": None}


@pytest.mark.parametrize(("field", "slots"), [((1, 1, 3), 4), ((2, 1, 3), 5), ((3, 0, 1), 6)])
def test_a_ring_holds_a_stripe_and_the_rows_that_windows_share(field, slots):
    demands = {}
    add_demands(demands, ["x"], [ReceptiveField(*field)], StripeSchedule(2, 1))
    assert demands["x"].slots == slots


def test_the_head_start_is_the_least_that_keeps_each_stripe_off_unread_rows():
    for read_rows, oldest, rows, length, input_row, output_row in product(
        (1, 3), (-7, -2, 0, 2, 4), (1, 2), (1, 4, 9), (1, 2, 5), (1, 3, 7, 9)
    ):
        written = StripeSchedule(rows)
        gaps = (
            written.done(turn, length) * output_row - max(read_rows * turn + oldest, 0) * input_row
            for turn in written.rounds(length)
        )
        read = Demand(StripeSchedule(read_rows), oldest)
        assert head_start(read, input_row, written, length, output_row) == max(0, *gaps)
