"""The order in which a unit works through an output."""

import pytest

from helpers.programs import view
from npuc.isa.instructions import Call, Instruction
from npuc.isa.machine import MacArray, Stream, Unit, VectorLanes
from npuc.isa.views import packed_strides
from npuc.kernels.convolution import Conv, DepthwiseConv
from npuc.kernels.movement import Copy
from npuc.kernels.softmax import Softmax, softmax_multiplier
from npuc.simulator.order import Loop, LoopNest, loop_nest

N, H, W, C = range(4)


def nest_of(unit, kernel, inputs, *outputs):
    nest = loop_nest(unit, kernel, Instruction("mac", "e", Call(""), inputs, outputs, 0))
    return nest and ([(loop.axis, loop.block) for loop in nest.loops], nest.group)


def laid(shape, order=None, dtype="int8"):
    return view("m", 0, *shape, dtype=dtype, strides=packed_strides(shape, dtype, order))


def convolution(kernel, weights, depth=6, order="rows", stored=None, height=5):
    """To 5 rows of 7 pixels of 6 channels, on lanes for 4 pixels and 4 channels."""
    unit = Unit(cost=MacArray(row_lanes=4, channel_lanes=4), order=order)
    constants = laid(weights), laid((6,), dtype="int32"), laid((1, 2), dtype="int32")
    x = laid((2, height + weights[1] - 1, 6 + weights[2], depth))
    return nest_of(unit, kernel, (x, *constants), laid((2, height, 7, 6), stored))


@pytest.mark.parametrize(
    ("kernel", "weights", "options", "loops", "group"),
    [
        (Conv(), (6, 1, 1, 6), {}, [(N, 1), (H, 1), (W, 4), (C, 4)], 2),
        (Conv(), (6, 3, 1, 6), {}, [(N, 1), (H, 1), (W, 4), (C, 4)], 2 * 2),
        (Conv(), (6, 1, 3, 6), {}, [(N, 1), (H, 1), (W, 4), (C, 4)], 2 * 2),
        (Conv(), (6, 1, 1, 6), {"stored": (N, C, W, H)}, [(N, 1), (W, 1), (H, 4), (C, 4)], 2),
        (
            Conv(),
            (6, 1, 1, 6),
            {"stored": (N, C, W, H), "height": 1},
            [(N, 1), (H, 1), (W, 4), (C, 4)],
            2,
        ),
        (Conv(), (6, 1, 1, 6), {"order": "planes"}, [(N, 1), (C, 4), (H, 1), (W, 4)], 1),
        (Conv(groups=2), (6, 1, 1, 3), {}, [(N, 1), (H, 1), (W, 4), (C, 3)], 2),
        (DepthwiseConv(), (1, 3, 3, 6), {}, [(N, 1), (C, 1), (H, 1), (W, 4)], 2),
        (DepthwiseConv(), (1, 1, 1, 6), {"depth": 3}, [(N, 1), (H, 1), (W, 4), (C, 2)], 3),
    ],
)
def test_a_convolution_goes_along_its_stored_rows(kernel, weights, options, loops, group):
    assert convolution(kernel, weights, **options) == (loops, group)


LANES = Unit(cost=VectorLanes(lanes=4))


def test_other_kernels_go_by_address_with_their_lanes_along_the_innermost_axis():
    x = laid((2, 3, 9, 1), (W, N, H, C), "int16")
    assert nest_of(LANES, Copy(), (x,), x) == ([(C, 1), (W, 1), (N, 1), (H, 4)], 1)
    assert nest_of(Unit(cost=Stream(width=7)), Copy(), (x,), x)[0][-1] == (H, 3)
    column = laid((2, 1))
    assert nest_of(LANES, Copy(), (column,), column) == ([(1, 1), (0, 4)], 1)


def test_a_pass_is_no_smaller_than_the_kernel_can_be_cut():
    softmax, x = Softmax(multiplier=softmax_multiplier(0.02)), laid((2, 12))
    assert nest_of(LANES, softmax, (x,), x) == ([(0, 1), (1, 12)], 1)


def test_several_outputs_have_no_order():
    x = laid((4,))
    assert nest_of(LANES, Copy(), (x,), x, x) is None


def test_the_last_block_of_a_loop_is_cut_short():
    nest = LoopNest((Loop(1, 3, 2), Loop(0, 2, 1)), 1, True)
    first, second, rest = range(1), range(1, 2), range(2, 3)
    assert list(nest.boxes()) == [
        (first, range(2)),
        (second, range(2)),
        (first, rest),
        (second, rest),
    ]
