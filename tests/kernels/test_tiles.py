"""A kernel's tiles, each computed from only the inputs that it names, make up its whole result."""

from typing import get_args

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from helpers.tflite_models import random_codes
from npuc.kernels import Spec, evaluate, spec_of
from npuc.kernels.convolution import Conv, Dense, DepthwiseConv
from npuc.kernels.elementwise import Add
from npuc.kernels.indexing import Blocks, Broadcast, Direction
from npuc.kernels.movement import Concat, Pad, Slice, Transpose
from npuc.kernels.normalization import Normalize
from npuc.kernels.pooling import AveragePool, MaxPool
from npuc.kernels.products import ConvTranspose, MatMul
from npuc.kernels.reduction import Sum
from npuc.kernels.resize import ResizeLinear, ResizeNearest
from npuc.kernels.rounding import fixed_point, multiplier, requantize, rescale
from npuc.planning.tiling.mapping import Level
from npuc.support.errors import NpucError


def numbers(low, high, count):
    return st.tuples(*[st.integers(low, high)] * count)


def codes(*shape):
    return random_codes(np.random.default_rng(shape), shape, "int8")


def assert_tiles_agree(data, kernel, inputs, shape):
    specs, output = [spec_of(x) for x in inputs], Spec(tuple(shape), "int8")
    kernel.verify(specs, [output])
    (whole,) = evaluate(kernel, inputs, [output])
    tile_alignment = kernel.tile_alignment(specs, output)
    tile = tuple(
        g * data.draw(st.integers(1, n // g)) for g, n in zip(tile_alignment, shape, strict=True)
    )
    covered = np.zeros(shape, int)
    for box in Level(tile, data.draw(st.permutations(range(len(tile))))).tiles(output.whole):
        part, boxes = kernel.tile(box, specs, output)
        smallest = list(Level(tile_alignment).tiles(box))
        for inner in (smallest[0], smallest[-1]):  # A mapping's levels rely on nested parts.
            for small, large in zip(kernel.tile(inner, specs, output)[1], boxes, strict=True):
                assert not all(small) or all(
                    set(x) <= set(y) for x, y in zip(small, large, strict=True)
                )
        pieces = [x[np.ix_(*b)] for x, b in zip(inputs, boxes, strict=True)]
        result = Spec(tuple(map(len, box)), "int8")
        part.verify([spec_of(piece) for piece in pieces], [result])
        np.testing.assert_array_equal(evaluate(part, pieces, [result])[0], whole[np.ix_(*box)])
        covered[np.ix_(*box)] += 1
    assert (covered == 1).all()


def shape_if_valid(rule, *specs):
    try:
        return rule(*specs)
    except NpucError:
        assume(False)


@given(
    st.data(), st.booleans(), numbers(1, 3, 6), numbers(0, 4, 4), numbers(1, 3, 3), numbers(1, 7, 2)
)
def test_convolutions(data, depthwise, window, padding, channels, size):
    groups, per_group, depth = channels
    outputs = groups * per_group
    x = codes(2, *size, groups * (1 if depthwise else depth))
    weights = codes(1, *window[:2], outputs) if depthwise else codes(outputs, *window[:2], depth)
    common = {"stride": window[2:4], "dilation": window[4:], "padding": padding, "input_zero": 5}
    common["weight_zero"] = tuple(range(outputs))
    kernel = DepthwiseConv(**common) if depthwise else Conv(groups=groups, **common)
    shape = shape_if_valid(kernel.output_shape, spec_of(x), spec_of(weights))
    rest = np.arange(outputs, dtype=np.int32) * 99, fixed_point(0.002 + np.arange(outputs) / 4e3)
    assert_tiles_agree(data, kernel, [x, weights, *rest], shape)


@given(st.data(), numbers(1, 5, 3))
def test_dense(data, sizes):
    batch, depth, outputs = sizes
    inputs = [codes(batch, 2, depth), codes(outputs, 2 * depth), np.arange(outputs, dtype=np.int32)]
    assert_tiles_agree(data, Dense(rounding="away"), [*inputs, np.array([0.004])], (batch, outputs))


@given(st.data(), st.sampled_from([MaxPool, AveragePool]), numbers(1, 4, 4), numbers(0, 2, 4))
def test_pools(data, kind, window, padding):
    kernel, x = kind(size=window[:2], stride=window[2:], padding=padding), codes(1, 7, 5, 2)
    assert_tiles_agree(data, kernel, [x], shape_if_valid(kernel.output_shape, spec_of(x)))


@given(st.data(), numbers(0, 3, 6), st.permutations(range(3)), st.integers(0, 2))
def test_movements_and_reductions(data, amounts, permutation, axis):
    x = codes(3, 4, 5)
    other = np.take(x, [0, 2], axis) // 2
    for kernel, inputs in [
        (Pad(before=amounts[:3], after=amounts[3:], value=7), [x]),
        (Transpose(permutation=tuple(permutation)), [x]),
        (Concat(axis=axis), [x, other, x]),
    ]:
        assert_tiles_agree(data, kernel, inputs, kernel.output_shape(list(map(spec_of, inputs))))
    assert_tiles_agree(data, Slice(start=(2, 1, 0), step=(-1, 1, 2)), [x], (3, 2, 3))
    total = Sum(axes=(axis,), multiplier=multiplier(0.3))
    assert_tiles_agree(data, total, [x], total.output_shape(spec_of(x)))
    halves = multiplier(0.5), multiplier(0.5)
    add = Add(input_zeros=(1, 2), input_multipliers=halves, multiplier=multiplier(2**-20))
    assert_tiles_agree(data, add, [x, codes(4, 1)], x.shape)


@given(st.integers(0, 999), st.integers(1, 70), st.sampled_from([-128, -3, 20]))
def test_the_fast_requantisation_equals_the_two_step_one(seed, channels, low):
    rng = np.random.default_rng(seed)
    reals = 2.0 ** -rng.integers(2, 22, channels) * rng.choice([1, 1.37], channels)
    ties = np.round((rng.integers(-140, 140, (64, channels)) + 0.5) / reals)
    sums, bias = ties + rng.integers(-2, 3, ties.shape), rng.integers(-2, 3, channels, "int32")
    scales = fixed_point(reals)
    expected = np.clip(rescale(sums + bias, *scales.astype(np.int64).T) - 3, low, 127)
    actual = requantize(sums, bias, scales, "double", -3, (low, 127), "int8")
    np.testing.assert_array_equal(actual, expected)


@given(st.data(), numbers(1, 3, 6), numbers(-2, 4, 2), numbers(1, 9, 2), st.integers(1, 2))
def test_transposed_convolutions(data, window, offset, size, groups):
    geometry = {"stride": window[2:4], "dilation": window[4:], "offset": offset, "size": size}
    kernel = ConvTranspose(groups=groups, input_zero=9, **geometry)
    rest = np.arange(4, dtype=np.int32), fixed_point(np.array([0.004]))
    inputs = [codes(1, 3, 4, 2 * groups), codes(4, *window[:2], 2), *rest]
    assert_tiles_agree(data, kernel, inputs, (1, *size, 4))


@given(st.data(), st.sampled_from(get_args(Direction)), st.booleans())
def test_products_blocks_and_resizes(data, direction, major):
    x = codes(6, 4, 6, 12)
    blocks = Blocks(direction=direction, block=(2, 3), channels_major=major)
    assert_tiles_agree(data, blocks, [x], blocks.output_shape([spec_of(x)]))
    assert_tiles_agree(data, Broadcast(), [codes(3, 1)], (2, 3, 4))
    operands = [codes(2, 1, 3, 4), codes(3, 4, 2), fixed_point(np.array([0.004]))]
    assert_tiles_agree(data, MatMul(input_zeros=(1, 2)), operands, (2, 3, 3, 2))
    x, coding = codes(1, 4, 3, 2), {"scales": (0.5, 0.25), "zeros": (1, 2)}
    assert_tiles_agree(data, ResizeNearest(rows=(0, 0, 3), columns=(1, 2)), [x], (1, 3, 2, 2))
    linear = ResizeLinear(rows=(0, 0.25, 2.5, 3), columns=(0.5, 2), **coding)
    assert_tiles_agree(data, linear, [x], (1, 4, 2, 2))
    assert_tiles_agree(data, Normalize(norm="standard", axes=(1,), **coding), [x], x.shape)
