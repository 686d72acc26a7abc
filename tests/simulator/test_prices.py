"""Each kind of unit's price for one instruction, against figures worked out by hand."""

import pytest

from helpers.programs import conv, view
from npuc.isa.machine import MacArray, Processor, Stream, Unit, VectorLanes
from npuc.kernels import build_kernel
from npuc.kernels.convolution import Conv, Dense
from npuc.kernels.foreign import Foreign
from npuc.kernels.indexing import Gather, GatherNd
from npuc.kernels.movement import Concat, Copy, Slice
from npuc.kernels.pooling import MaxPool
from npuc.kernels.resize import ResizeNearest
from npuc.simulator.costs import estimate_cost

CPU = Unit(cost=Processor(cycles_per_mac=3, cycles_per_operation=2))


def far(*shape, **fields):
    return view("far", 0, *shape, **fields)


def near(*shape, **fields):
    return view("near", 0, *shape, **fields)


@pytest.mark.parametrize(
    ("source", "destination", "busy"),
    [
        (far(3, 10), near(3, 10), 8),  # One run of 30 bytes is two bursts.
        (far(2, 16), near(2, 16), 8),
        (far(33), near(33), 12),
        (far(3, 10, strides=(64, 1)), near(3, 10), 12),  # Each of three runs is a burst.
        (far(3, 10), near(3, 10, strides=(64, 1)), 12),
        (far(3, 17, strides=(64, 1)), near(3, 17), 24),
        (far(5, dtype="int32", strides=(8,)), near(5, dtype="int32"), 20),
    ],
)
def test_a_stream_pays_whole_bursts_for_each_run_of_its_slower_side(source, destination, busy):
    unit = Unit(cost=Stream(width=4, burst=16, fill=7, drain=2))
    cost = estimate_cost(unit, Copy(), [source], [destination], fetch=("far", 5))
    assert (cost.busy, cost.cycles, cost.useful) == (busy, busy + 9, -(-source.bytes // 4))
    assert dict(cost.traffic) == {"far": source.bytes + 5, "near": source.bytes}


def test_a_stream_pays_for_every_input():
    unit = Unit(cost=Stream(width=4, burst=16))
    assert estimate_cost(unit, Concat(axis=0), [far(2), far(3), far(4)], [near(9)]).busy == 12


@pytest.mark.parametrize(("size", "busy"), [(0, 1), (8, 2), (9, 3)])
def test_an_instruction_takes_whole_cycles_and_at_least_one(size, busy):
    assert estimate_cost(Unit(cost=Stream(width=4)), Copy(), [far(size)], [near(size)]).busy == busy


def test_lanes_pay_for_macs_as_for_other_operations():
    assert estimate_cost(Unit(cost=VectorLanes(lanes=8)), Conv(), *conv(8, 2)[3:5]).busy == 64 // 8


@pytest.mark.parametrize(
    ("size", "output", "busy"),
    [
        ((1, 1), near(1, 2, 5, 2), 3 + 1),  # One run of 20.
        ((1, 1), near(1, 2, 5, 2, strides=(64, 32, 2, 1)), 2 * (2 + 1)),
        ((1, 1), near(1, 2, 5, 2, dtype="int16"), 3 + 1),
        ((2, 2), near(1, 2, 5, 2), 3 * 4 + 1),
        ((5, 5), near(1, 1, 1, 2), 2 * 4 + 1),  # The lanes lie along the 25 terms.
    ],
)
def test_lanes_work_along_each_run(size, output, busy):
    x = near(1, output.shape[1] + size[0] - 1, output.shape[2] + size[1] - 1, 2)
    cost = estimate_cost(
        Unit(cost=VectorLanes(lanes=8, row_cycles=1)), MaxPool(size=size), [x], [output]
    )
    elements = output.shape[1] * output.shape[2] * 2
    assert (cost.busy, cost.useful) == (busy, -(-elements * size[0] * size[1] // 8))


def array_busy(kernel, inputs, output, **costs):
    unit = Unit(cost=MacArray(row_lanes=8, channel_lanes=2, **costs))
    return estimate_cost(unit, kernel, inputs, [output]).busy


def pointwise(batch, height, width, channels, groups=1, **fields):
    inputs = [near(batch, height, width, 4 * groups), near(channels, 1, 1, 4)]
    return Conv(groups=groups), inputs, near(batch, height, width, channels, **fields)


@pytest.mark.parametrize(
    ("call", "costs", "busy"),
    [
        (pointwise(1, 3, 9, 3), {}, 3 * 2 * 2 * 4),  # Rows, parts of a row, pairs, terms.
        (pointwise(1, 3, 9, 3), {"slices": 5}, 3 * 4),
        (pointwise(1, 3, 9, 3), {"pass_cycles": 10}, 12 * 14),
        (pointwise(1, 3, 9, 1, strides=(27, 1, 3, 1)), {}, 9 * 4),  # Columns lie innermost.
        (pointwise(1, 1, 8, 3, groups=3), {}, 3 * 4),
        (pointwise(2, 1, 4, 2), {}, 2 * 4),
        (pointwise(2, 1, 4, 2), {"packs_samples": True}, 4),
        (pointwise(1, 1, 10, 2), {"lane_cycles": 1}, 2 * 4 * (1 + 5)),
        (pointwise(2, 1, 8, 2), {"weight_cycles": 3}, 2 * 4 + 2 * 8 * 3),
        (pointwise(1, 4, 8, 2), {"fetch_cycles": 3, "slices": 2}, 8 + 8 * 3),
        ((Dense(), [near(3, 20), near(5, 20)], near(3, 5)), {"weight_cycles": 9}, 3 * 3 * 3),
    ],
)
def test_an_array_pays_for_whole_passes(call, costs, busy):
    assert array_busy(*call, **costs) == busy


def test_a_processor_pays_for_each_mac_and_each_other_operation():
    call = conv(8, 2)
    assert estimate_cost(CPU, build_kernel(*call.call), call.inputs, call.outputs).busy == 64 * 3
    kernel = Foreign(runtime="litert", macs=1001, operations=10)
    cost = estimate_cost(CPU, kernel, [far(4), far(100, dtype="uint8")], [far(7)])
    assert (cost.busy, cost.macs) == (1001 * 3 + 10 * 2, 1001)


@pytest.mark.parametrize("rows", [100, 20_000])
@pytest.mark.parametrize(
    ("kernel", "others", "shape"),
    [
        (Gather(axis=1), [(3,)], (1, 3, 1, 8)),
        (GatherNd(), [(3, 2)], (3, 1, 8)),
        (Slice(start=(0, 5, 0, 0), step=(1, 2, 1, 1)), [], (1, 3, 1, 8)),
        (ResizeNearest(rows=(0, 9, 50), columns=(0,)), [], (1, 3, 1, 8)),
        (MaxPool(size=(1, 1), stride=(40, 1)), [], (1, 3, 1, 8)),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_the_host_pays_for_what_it_touches_of_a_table(kernel, others, shape, rows):
    indices = [near(*x, dtype="int32") for x in others]
    table = far(1, rows, 1, 8, dtype="float32")
    cost = estimate_cost(CPU, kernel, [table, *indices], [near(*shape, dtype="float32")])
    assert cost.busy == 24 * 2
    assert dict(cost.traffic) == {"far": 96, "near": 96 + sum(x.bytes for x in indices)}
