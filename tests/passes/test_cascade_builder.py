"""The segments that the memory planner chooses from, against peaks worked out by hand."""

from dataclasses import replace

import pytest
from xdsl.context import Context

from helpers.kernel_text import AXON, IMAGE, MUL, POOL, kernel, model, port, region, tensor
from npuc.analysis.costs import kernel_cycles
from npuc.dialects import dfg
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.tensors import tensor_of
from npuc.isa.views import blocked_strides
from npuc.passes.dfg.plan_memory import PlanMemory
from npuc.passes.dfg.plan_memory.cascade_builder import CascadeBuilder


def builder(module, target=AXON, **options):
    return CascadeBuilder(container_of(module, dfg.ModelOp), target, **options)


def chain(*lines, before=(), after=(), outputs="y", device="npu", **fields):
    """The input `x` is step 0. The last line's result becomes `y`."""
    last = lines[-1].split()[0].removeprefix("%")
    body = region(*lines, device=device, y=last)
    return model(port("x", **fields), *before, body, *after, outputs=outputs)


def pools(count=2, **fields):
    names = "xabcd"
    return [kernel(names[n + 1], POOL, names[n], **fields) for n in range(count)]


def in_place(module, **options):
    found = [x for x in builder(module, **options).singles() if x.overwrites is not None]
    return [(x.first, x.peak, x.overwrites, x.reads_previous) for x in found]


def peaks(module, rows=1, axis=1, longest=14, **options):
    """By the first step, the last, and whether the result overwrites the input."""
    found = builder(module, **options).cascades(longest, False)
    chosen = (x for x in found if (x.rows, x.axis) == (rows, axis))
    return {(x.first, x.last, x.overwrites == 0): x.peak for x in chosen}


def test_each_step_alone_costs_its_kernel_and_all_that_is_live():
    module = chain(*pools(1), kernel("b", MUL, "x", "a"))
    first, second = (kernel_cycles(op, AXON.machine) for op in ops_of(module, dfg.KernelOp))
    assert [tuple(x) for x in builder(module).singles()] == [
        (0, 0, 64, 0, None, 0, None, False),
        (1, 1, 128, first, None, 0, None, False),
        (2, 2, 192, second, None, 0, None, False),
        (2, 2, 128, second, None, 0, 0, False),
        (3, 3, 64, 0, None, 0, None, False),
    ]


def test_a_kernel_overwrites_the_first_operand_that_dies_and_that_it_may():
    product = *pools(1), kernel("b", MUL, "x", "a")
    assert in_place(chain(*product, outputs="yx")) == [(2, 128, 1, True)]
    assert in_place(chain(*product, memory="persistent")) == [(2, 64, 1, True)]
    assert in_place(chain(kernel("a", MUL, "x", "x"), kernel("b", MUL, "a", "x"))) == [
        (2, 128, 0, True)
    ]
    assert in_place(chain(kernel("a", MUL, "x", "x", memory="persistent"))) == []


def test_the_host_works_in_place_and_in_cascades_only_if_allowed():
    square = kernel("a", MUL, "x", "x")
    later = region(kernel("b", MUL, "y", "y"), z="b")
    module = chain(square, device="host", after=[later], outputs="z")
    assert in_place(module) == [(1, 64, 0, True), (2, 64, 0, True)]
    assert in_place(module, host=False) == [(2, 64, 0, True)]
    hosted = chain(*pools(), device="host")
    assert peaks(hosted) == peaks(chain(*pools()), host=False) != {}
    assert peaks(hosted, host=False) == {}


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_cascade_keeps_a_ring_of_its_inner_tensor_and_may_follow_its_input(rows):
    ring, stripe = 8 * (rows + 2), 8 * rows
    assert peaks(chain(*pools()), rows) == {
        (1, 2, False): 64 + ring + 64,
        (1, 2, True): stripe + 64 + ring,
        (1, 1, True): stripe + 8 + 64,
        (2, 2, True): stripe + 8 + 64,
    }


def test_each_kernel_of_a_longer_cascade_adds_its_ring():
    assert peaks(chain(*pools(4)))[1, 4, False] == 64 + 3 * 24 + 64
    assert max(last - first + 1 for first, last, _ in peaks(chain(*pools(4)), longest=3)) == 3
    assert peaks(chain(*pools()), longest=0) == {}


def test_a_cascade_is_listed_only_if_it_saves_memory():
    assert peaks(chain(*pools()), rows=6) == {
        (1, 2, True): 176,
        (1, 1, True): 112,
        (2, 2, True): 112,
    }
    two_rows = tensor(1, 2, 8, 1)
    assert peaks(chain(*pools(type=two_rows), type=two_rows)) == {(1, 2, True): 8 + 16 + 16}


def test_stripe_heights_are_round_numbers_or_even_parts():
    tall = tensor(1, 40, 8, 1)
    found = builder(chain(*pools(type=tall), type=tall))
    usual, thorough = ({x.rows for x in found.cascades(14, flag)} for flag in (False, True))
    assert usual == {1, 2, 3, 4, 6, 8, 12, 16, 24, 32} | {10, 14, 20}
    assert thorough - usual == {5, 7}


def test_stripes_lie_along_any_axis_but_the_rows_and_blocks():
    def axes(*shape, strides=None):
        type = tensor(*shape, strides=strides)
        lines = kernel("a", MUL, "x", "x", type=type), kernel("b", MUL, "a", "a", type=type)
        found = builder(chain(*lines, type=type)).cascades(14, False)
        return {(x.axis, x.overwrites) for x in found}

    assert axes(1, 8, 8, 2) == {(1, None), (1, 0), (3, None)}
    assert axes(1, 8, 8, 1, strides=(64, 1, 8, 64)) == {(2, None)}
    assert {axis for axis, _ in axes(1, 8, 8, 4, strides=(256, 32, 4, 1))} == {1, 2, 3}
    blocked = blocked_strides((1, 8, 8, 8), "int8", 4)
    assert {axis for axis, _ in axes(1, 8, 8, 8, strides=blocked)} == {1, 2}
    assert axes(8, 8, 8) == set()


def test_a_tensor_that_is_needed_after_the_cascade_stays_whole():
    lines = *pools(3), kernel("d", MUL, "a", "c")
    found = peaks(chain(*lines))
    assert (1, 2, False) not in found
    assert found[1, 3, False] == 64 + 64 + 24 + 64
    assert found[1, 4, False] == 64 + 24 + 24 + 8 + 64


def test_a_tensor_in_another_memory_has_no_ring():
    lines = kernel("a", POOL, "x", memory="persistent"), kernel("b", POOL, "a")
    assert peaks(chain(*lines)) == {(1, 2, True): 72}


def test_a_cascade_stops_at_a_regions_start_and_at_a_kernel_that_it_does_not_read():
    second = region(kernel("b", POOL, "y"), z="b")
    assert set(peaks(chain(*pools(1), after=[second], outputs="z"))) == {(1, 1, True), (2, 2, True)}
    aside = region(*pools(1), kernel("b", POOL, "x"), kernel("c", POOL, "a"), y="c", z="b")
    assert peaks(model(port("x"), aside, outputs="yz")) == {}


def test_a_tensor_that_is_also_read_through_a_view_stays_whole_and_in_place():
    same = f"%v = dfg.view %a : {IMAGE}"
    assert peaks(chain(*pools(1), same, kernel("b", MUL, "a", "v"))) == {}
    assert in_place(chain(*pools(1), same, kernel("b", MUL, "a", "v"))) == []


def test_a_cascade_overwrites_only_an_input_that_dies_for_a_result_that_is_read_next():
    def tied(module):
        return {(first, last) for first, last, overwrites in peaks(module) if overwrites}

    assert tied(chain(*pools(), outputs="yx")) == {(2, 2)}
    late = *pools(), kernel("c", MUL, "a", "b")
    assert tied(chain(*late)) == {(1, 2), (1, 3), (2, 3)}
    kept = region(*pools(3), y="c", z="a")
    assert tied(model(port("x"), kept, outputs="yz")) == {(1, 1), (1, 2), (1, 3), (3, 3)}


def test_a_result_with_longer_rows_starts_further_ahead():
    wide = tensor(1, 8, 12, 1)
    padded = kernel("a", "max_pool<size = [1, 5], padding = [0, 0, 4, 4]>", "x", type=wide)
    narrow = kernel("b", "max_pool<size = [1, 9]>", "a", type=tensor(1, 8, 4, 1))
    found = peaks(chain(padded, narrow))
    assert found[1, 1, True] == (8 * 12 - 7 * 8) + 64
    assert found[2, 2, True] == 4 + 96


@pytest.mark.parametrize(("rows", "stripes"), [(1, (8, 8)), (2, (5, 4)), (4, (3, 2))])
def test_a_cascade_costs_the_whole_kernels_and_the_issue_of_each_further_stripe(rows, stripes):
    found = builder(chain(*pools()))
    whole = sum(x.cycles for x in found.singles())
    cost = AXON.machine.engines["npu"].units["vector"].cost
    issue = cost.fill + cost.row_cycles
    cycles = {x.cycles for x in found.cascades(14, False) if (x[:2], x.rows) == ((1, 2), rows)}
    assert list(cycles) == [pytest.approx(whole + (sum(stripes) - 2) * issue)]


def apply(module, *keys, rows=2, target=AXON):
    found = builder(module, target)
    segments = found.cascades(14, False)
    wanted = [(*key, 1, rows) for key in keys]
    found.apply(sorted(x for x in segments if (*x[:2], x.overwrites, x.axis, x.rows) in wanted))
    return [
        (op.overwrites, op.cascade, op.slots, op.mapping.levels[0].tile[1:3], op.tensor.strides)
        for op in ops_of(module, dfg.KernelOp)
    ]


def test_a_plan_is_written_into_the_kernels_with_the_layouts_that_it_needs():
    planes = tensor(1, 8, 8, 2)
    module = chain(*pools(4, type=planes), type=planes)
    assert not PlanMemory.has_run(module)
    ring, whole, by_row = (64, 8, 1, 32), (128, 8, 1, 64), (16, 16, 1, 8)
    assert apply(module, (1, 2, 0), (3, 4, None)) == [
        (0, (0, 1), 4, (2, 8), ring),
        (None, (0, 1), 0, (2, 8), by_row),
        (None, (1, 1), 4, (2, 8), ring),
        (None, (1, 1), 0, (2, 8), whole),
    ]
    (x,) = ops_of(module, dfg.InputOp)
    assert tensor_of(x.result).strides == by_row and PlanMemory.has_run(module)


def test_a_plan_has_run_if_any_kernel_is_in_place_or_in_a_cascade():
    assert PlanMemory.has_run(chain(kernel("a", MUL, "x", "x"))) is None
    assert PlanMemory.has_run(chain(kernel("a", MUL, "x", "x", overwrites=0)))
    apply(module := chain(*pools()), (1, 2, None))
    assert PlanMemory.has_run(module)


@pytest.mark.parametrize("order", [None, (3, 0, 1, 2)])
def test_a_row_of_a_blocked_layout_takes_whole_blocks(order):
    def layout(shape, dtype):
        return blocked_strides(shape, dtype, 4, order)

    blocked = tensor(1, 8, 2, 6, strides=layout((1, 8, 2, 6), "int8"))
    module = chain(*pools(1, type=blocked), type=blocked)
    assert apply(module, (1, 1, 0), target=replace(AXON, layout=layout))[0][-1][1] == 2 * 8


@pytest.mark.parametrize(
    ("steps", "overlap"),
    [
        (["npu a x", "host b a", "npu c b"], False),
        (["npu a x", "npu b x", "host c a b"], False),
        (["host a x", "host b x", "npu c a b"], False),
        (["npu a x", "host b x", "npu c a b"], True),
        (["host a x", "npu b x", "host c a b"], True),
        (["npu a x", "npu b x", "host c b"], True),
    ],
)
def test_devices_overlap_if_a_kernel_of_each_needs_nothing_of_the_other(steps, overlap):
    regions = [
        region(
            kernel(f"{name}0", MUL, operands[0], operands[-1]), device=device, **{name: f"{name}0"}
        )
        for device, name, *operands in map(str.split, steps)
    ]
    assert builder(model(port("x"), *regions, outputs="abc")).devices_can_overlap() == overlap


def test_a_kernel_that_one_stripe_covers_costs_as_much_as_alone():
    small = tensor(1, 2, 8, 1)
    shrink = kernel("b", "max_pool<size = [1, 1], stride = [7, 1]>", "a", type=small)
    found = builder(chain(kernel("a", POOL, "x"), shrink))
    _, first, _, _ = (x.cycles for x in found.singles())
    assert found.stripe_cycles(1, 1, 8) == (first, 0)
    each, per_row = found.stripe_cycles(1, 1, 6)
    assert (each + 8 * per_row, per_row) == (first, 8 * 9)


def test_a_cascade_in_place_reads_the_step_before_it():
    tied = [x for x in builder(chain(*pools())).cascades(14, False) if x.overwrites == 0]
    assert tied and all(x.reads_previous for x in tied)


def test_every_input_is_live_from_the_first_step():
    lines = kernel("a", MUL, "x", "w"), kernel("b", MUL, "a", "a")
    assert peaks(chain(*lines, before=[port("w")]))[2, 3, False] == 64 + 64 + 8 + 64


def test_a_joined_concatenation_costs_nothing_and_joins_no_cascade():
    strides = 128, 8, 1, 64
    plane, both = tensor(1, 8, 8, 1, strides=strides), tensor(1, 8, 8, 2, strides=strides)
    join = kernel("b", "concat<axis = 3>", "a", "x", type=both, joined="[0]")
    module = chain(kernel("a", POOL, "x", type=plane), join, kernel("c", POOL, "b", type=both))
    assert list(builder(module).singles())[2].cycles == 0 and peaks(module) == {}


def test_a_tensor_of_one_row_is_not_cut():
    row = tensor(1, 1, 8, 1)
    first = kernel("a", "max_pool<size = [8, 1]>", "x", type=row)
    second = kernel(
        "b", "max_pool<size = [4, 1], padding = [3, 3, 0, 0]>", "a", type=tensor(1, 4, 8, 1)
    )
    assert all(first == 2 for first, _, _ in peaks(chain(first, second)))


def test_a_result_that_outgrows_its_input_sets_the_size_of_both():
    tall = tensor(1, 12, 8, 1)
    grown = kernel("a", "max_pool<size = [5, 1], padding = [4, 4, 0, 0]>", "x", type=tall)
    assert peaks(chain(grown))[1, 1, True] == 5 * 8 + 64


def test_the_pass_needs_no_pipeline():
    PlanMemory().apply(Context(), module := chain(kernel("a", MUL, "x", "x")))
    assert [op.overwrites for op in ops_of(module, dfg.KernelOp)] == [0]


def test_a_result_over_an_input_of_another_size_counts_as_a_little_slower():
    types = (
        tensor(1, 1, 1, 2),
        "tensor<1xi32, #dfg.strides<[4]>>",
        "tensor<1x2xi32, #dfg.strides<[8, 4]>>",
    )
    constants = [
        port(name, memory="persistent", type=x) for name, x in zip("wbs", types, strict=True)
    ]
    conv = kernel("a", "conv", *"xwbs", type=tensor(1, 1, 8, 1))
    module = chain(conv, before=constants, type=tensor(1, 1, 8, 2))
    alone, tied = (x for x in builder(module).singles() if x.first == 4)
    assert (alone.peak, tied.peak) == (24, 16) and 0 < tied.cycles - alone.cycles < 1


def test_an_input_that_neither_device_reads_makes_no_overlap():
    first, second = (
        region(kernel("a", POOL, "x"), u="a"),
        region(kernel("b", POOL, "u"), device="host", y="b"),
    )
    assert not builder(model(port("unread"), port("x"), first, second)).devices_can_overlap()


def test_a_tensor_whose_ring_would_hold_it_all_has_none():
    assert [slots for _, _, slots, *_ in apply(chain(*pools()), (1, 2, 0), rows=6)] == [0, 0]


@pytest.mark.parametrize(("operand", "joins"), [("a", True), ("v", False)])
def test_a_joined_piece_that_is_read_through_a_view_joins_no_cascade(operand, joins):
    strides = 128, 8, 1, 64
    plane, both = tensor(1, 8, 8, 1, strides=strides), tensor(1, 8, 8, 2, strides=strides)
    lines = [
        kernel("a", POOL, "x", type=plane),
        f"%v = dfg.view %a : {plane}",
        kernel("b", MUL, "a", operand),
        kernel("c", "concat<axis = 3>", "a", "b", type=both, joined="[0]"),
    ]
    assert ((1, 2, True) in peaks(chain(*lines))) == joins
