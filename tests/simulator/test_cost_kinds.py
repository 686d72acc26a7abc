"""What the built-in cost models say beside their cycles, and what is made of a model's answer."""

from dataclasses import dataclass

import pytest

from helpers.programs import view
from npuc.isa.costs.model import CostModel, Cycles, Occupancy, Workload
from npuc.isa.machine import MacArray, Processor, Stream, Unit, VectorLanes
from npuc.kernels.convolution import Conv, Dense
from npuc.kernels.movement import Copy
from npuc.kernels.pooling import MaxPool
from npuc.kernels.products import ConvTranspose
from npuc.simulator.costs import Cost, empty_lanes, estimate_cost
from npuc.support.errors import NpucError


def near(*shape, **fields):
    return view("near", 0, *shape, **fields)


@pytest.mark.parametrize(
    ("kind", "given", "positive"),
    [
        (MacArray, {}, ["slices", "row_lanes", "channel_lanes", "step_cycles"]),
        (VectorLanes, {"lanes": 1}, ["lanes"]),
        (Stream, {"width": 1}, ["width", "burst"]),
    ],
)
def test_a_parameter_that_divides_must_not_be_zero(kind, given, positive):
    for name in positive:
        with pytest.raises(NpucError, match=name):
            kind(**given | {name: 0})


def test_each_kind_describes_its_datapath():
    array = MacArray(slices=3, row_lanes=8, channel_lanes=2, step_cycles=2, lane_cycles=0.25)
    assert array.datapath() == (8, 2, 2, 0, 48, 12)
    assert VectorLanes(lanes=4).datapath() == (1, 1, 4, 0, 0, 0)
    assert Stream(width=6.5).datapath() == (1, 1, 1, 6, 0, 0)


def cycles(model, kernel, inputs, output):
    return model.cycles(Workload.of(kernel, inputs, [output]))


def convolution(shape, window=(1, 1), groups=1, stride=(1, 1), **fields):
    """From 4 channels in each group."""
    batch, height, width, channels = shape
    sizes = (
        (n - 1) * step + size for n, step, size in zip((height, width), stride, window, strict=True)
    )
    inputs = [near(batch, *sizes, 4 * groups), near(channels, *window, 4)]
    return Conv(groups=groups, stride=stride), inputs, near(*shape, **fields)


GRID = {"slices": 4, "row_lanes": 8, "channel_lanes": 2}


@pytest.mark.parametrize(
    ("call", "costs", "row", "channels", "passes"),
    [
        (convolution((2, 3, 5, 3)), {}, "width 5", "a tile of 3 channels", 12),
        (convolution((1, 3, 5, 6), groups=2), {}, "width 5", "a group of 3 channels", 12),
        (
            convolution((1, 3, 5, 1), strides=(15, 1, 3, 1)),
            {},
            "height 3",
            "a tile of 1 channel",
            5,
        ),
        (convolution((1, 3, 1, 1)), {}, "width 1", "a tile of 1 channel", 3),
        (
            convolution((2, 1, 5, 2)),
            {"packs_samples": True},
            "width times batch 10",
            "a tile of 2 channels",
            2,
        ),
        (
            (Dense(), [near(3, 20), near(5, 20)], near(3, 5)),
            {},
            "depth 20",
            "a tile of 5 channels",
            9,
        ),
    ],
)
def test_an_array_says_what_lies_along_each_of_its_dimensions(call, costs, row, channels, passes):
    fits = cycles(MacArray(**GRID, **costs), *call).occupancy
    assert ("fewer groups" in fits[1].remedy) == channels.startswith("a group")
    assert tuple(fit[:4] for fit in fits) == (
        (row, int(row.split()[-1]), 8, "lanes"),
        (channels, int(channels.split()[-2]), 2, "channel lanes"),
        (f"a total of {passes} passes", passes, 4, "slices"),
    )


def test_lanes_and_streams_say_how_each_run_fills_them():
    rows = near(1, 2, 5, 1, dtype="int16", strides=(64, 32, 2, 2))
    lanes = cycles(VectorLanes(lanes=8), MaxPool(size=(1, 1)), [rows], rows)
    assert lanes.occupancy == [Occupancy("a run of 5 elements", 5, 8, "lanes")]
    stream = cycles(Stream(width=4, burst=16), Copy(), [rows], rows)
    assert stream.occupancy == [Occupancy("a run of 10 bytes", 10, 16, "bytes of a burst")]


@pytest.mark.parametrize("model", [MacArray(**GRID), VectorLanes(lanes=2)])
def test_an_empty_output_takes_no_cycles(model):
    assert cycles(model, *convolution((0, 3, 5, 2)))[:2] == (0, 0)


def test_a_sum_of_no_terms_takes_an_array_no_cycles():
    assert cycles(MacArray(pass_cycles=5), Dense(), [near(3, 0), near(5, 0)], near(3, 5)).busy == 0


def test_rows_are_fetched_by_the_stride_and_the_window_along_the_lanes():
    model, shape = MacArray(row_lanes=8, fetch_cycles=1), (1, 8, 8, 1)
    for strides, share in (((64, 8, 1, 64), 3 / 4), ((64, 1, 8, 64), 1 / 2)):
        call = convolution(shape, (2, 4), stride=(1, 3), strides=strides)
        assert cycles(model, *call).stalls["fetch"] == 8 * 32 * share


@pytest.mark.parametrize("window", [(1, 3), (3, 1)])
def test_any_window_wider_than_a_pixel_has_a_halo(window):
    assert cycles(MacArray(halo_cycles=2), *convolution((1, 1, 1, 1), window)).stalls["halo"] == 24


def test_all_of_a_processors_cycles_are_useful():
    model = Processor(cycles_per_mac=3, cycles_per_operation=2)
    assert cycles(model, *convolution((1, 1, 1, 2)))[:2] == (24, 24)


@dataclass(frozen=True, kw_only=True)
class Fixed(CostModel):
    answer: object
    kind: str = "fixed"

    def cycles(self, workload):
        return self.answer


def ask(answer, function=estimate_cost):
    return function(Unit(cost=Fixed(answer=answer)), Copy(), [view("far", 0, 8)], [near(8)])


def test_a_models_answer_is_made_whole_cycles_and_bytes():
    answer = Cycles(2.1, 9, {"a": 1.5, "b": 0, "lanes": 4}, traffic={"far": 2.6, "near": 0})
    cost = ask(answer)
    assert cost == Cost(0, 9, 0, (("far", 3),), 3, 0, (("a", 2), ("lanes", 4)))
    assert cost.causes == {"useful": 3, "lanes": 4, "a": 2}
    assert ask(Cycles(0, 0, traffic={})) == Cost(0, 1, 0)


def test_the_worst_fit_is_the_one_that_leaves_the_largest_share_empty():
    def worst(*fits):
        return ask(
            Cycles(1, 1, occupancy=[Occupancy("it", *x, "cells") for x in fits]), empty_lanes
        )

    assert worst((90, 100), (5, 4), (3, 4)) == "it fills 5 of 8 cells"
    assert worst((8, 4), (3, 0), (0, 4), (3, 1)) == ""


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((1, 1), "cycles() must return Cycles, not tuple"),
        (Cycles(-1, 0), "cycles and bytes must be finite and zero or more, not -1"),
        (Cycles(1, 1e40), "cycles and bytes must be finite and zero or more, not 1e+40"),
        (Cycles(1, 1, {2: 1}), "the causes of `stalls` must be text"),
        (Cycles(1, 1, occupancy=[("a", 1, 2, "b")]), "`occupancy` must be a list of Occupancy"),
        (Cycles(1, 1, traffic={"fur": 1}), "it gives traffic for 'fur', where no operand lies"),
    ],
)
def test_a_wrong_answer_names_the_model_and_the_kernel(answer, message):
    with pytest.raises(NpucError, match=r"^the cost model 'fixed' fails on copy: ") as caught:
        ask(answer)
    assert str(caught.value.__cause__) == message and message in str(caught.value)


def test_a_row_is_fetched_once_for_each_step_at_most():
    model = MacArray(row_lanes=8, fetch_cycles=1)
    assert cycles(model, *convolution((1, 1, 8, 1), stride=(1, 2))).stalls["fetch"] == 4


def test_a_transposed_convolution_fetches_as_one_of_stride_1():
    kernel, inputs = ConvTranspose(size=(1, 8), stride=(1, 2)), [near(1, 1, 3, 4), near(1, 1, 4, 4)]
    found = cycles(MacArray(row_lanes=8, fetch_cycles=4), kernel, inputs, near(1, 1, 8, 1))
    assert found.stalls["fetch"] == found.busy


def test_stalls_of_one_cause_add_up():
    assert Cost(0, 9, 0, useful=3, stalls=(("useful", 2),)).causes == {"useful": 5, "lanes": 4}
