"""The chip's operations as kernels. `test_vela_layers` compares their values with TFLite's."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from helpers.tflite_models import random_codes
from npuc.kernels import Spec
from npuc.kernels.base import evaluate, spec_of
from npuc.kernels.rounding import rescale
from npuc.support.errors import NpucError
from npuc.targets.ethos_u.operations import (
    Conv,
    Depthwise,
    Elementwise,
    Pool,
    Weighted,
    apply_scale,
    scale_records,
)
from npuc.targets.ethos_u.weights import encode_weights


@pytest.mark.parametrize("fraction", [1 << 30, 3 << 29, 1_518_500_250, (1 << 31) - 1])
def test_double_rounding_is_tflites(fraction):
    """The first two fractions make many ties."""
    near_zero = np.arange(-3000, 3000)
    large = random_codes(np.random.default_rng(0), 3000, "int32")
    for exponent in range(-31, 8):
        values = np.concatenate([near_zero, large >> max(exponent, 0)])
        expected = rescale(values, fraction, exponent)
        assert (apply_scale(values, fraction, 31 - exponent, "double") == expected).all()


@pytest.mark.parametrize(
    ("rounding", "function"), [("natural", lambda x: math.floor(2 * x + 1) // 2), ("truncate", int)]
)
def test_the_other_roundings_are_exact_past_64_bits(rounding, function):
    for bits, multiplier, shift in product((4, 30, 40), (1, 3, (1 << 32) - 1), (0, 1, 2, 33, 63)):
        values = np.random.default_rng(bits).integers(-1 << bits, 1 << bits, 40)
        exact = (function(Fraction(int(x) * multiplier, 1 << shift)) for x in values)
        expected = [min(max(x, -1 << 62), 1 << 62) for x in exact]
        assert apply_scale(values, multiplier, shift, rounding).tolist() == expected


def row(dtype, *values):
    return np.array(values, dtype).reshape(1, 1, 1, -1)


def one(kernel, *inputs, dtype="int32"):
    return evaluate(kernel, inputs, [Spec(inputs[0].shape, dtype)])[0].ravel().tolist()


def test_operations_on_32_bits():
    x, most = row("int32", 0, 1, -5, 1 << 30), (1 << 31) - 1
    assert one(Elementwise(mode="clz"), x) == [32, 31, 0, 1]
    assert one(Elementwise(mode="shl"), x, row("int32", 2)) == [0, 4, -20, most]
    shr = Elementwise(mode="shr", rounding="natural")
    assert one(shr, x, row("int32", 1)) == [0, 1, -2, 1 << 29]
    assert one(replace(shr, swapped=True), row("int32", 0, 2), row("int32", 10)) == [10, 3]
    mul = Elementwise(mode="mul", scale=(12345, 1), rounding="truncate", ofm_zero=9, clamp=(0, 1))
    assert one(mul, x, row("int32", 3)) == [0, 1, -7, 3 << 29]
    assert one(replace(mul, clip="int16", clamp=(3, 500)), x, row("int32", 3)) == [9, 10, 3, 500]


def test_a_16_bit_table_interpolates():
    table = np.zeros((512, 2), np.int16)
    table[0], table[256], table[511] = (-9, 0), (100, -256), (32700, 128)
    kernel, x = Pool(mode="average", activation="table"), row("int16", -32768, 0, 1, 127, 32767)
    assert one(kernel, x, table, dtype="int16") == [-9, 100, 98, -154, 32767]


def operands(kernel, shape, dtype="int8", second=None, channels=None):
    """Random inputs, and the output that they give."""
    rng = np.random.default_rng(0)
    inputs = [random_codes(rng, x, dtype) for x in (shape, second) if x]
    output = Spec(shape, dtype)
    if not isinstance(kernel, Elementwise):
        size = kernel.window.output_size([kernel.factor * n for n in shape[1:3]])
        output = Spec((1, *size, channels or shape[3]), dtype)
    if isinstance(kernel, Weighted):
        weights = rng.integers(-9, 10, kernel.filter_shape(spec_of(inputs[0]), output), np.int8)
        bias, multipliers = rng.integers(-999, 999, (2, len(weights)))
        inputs += [weights, scale_records(bias, multipliers + 2000, 16)]
    if kernel.activation == "table":
        inputs.append(random_codes(rng, 256, dtype))
    return inputs, output


IMAGE = 1, 9, 7, 5
WINDOW = {"size": (3, 4), "padding": (1, 2, 2, 1), "ifm_zero": 7}
UPSCALED = {"size": (3, 2), "padding": (2, 1, 0, 1), "ifm_zero": -4}
TILED = {
    "conv": (Conv(**WINDOW, stride=(3, 2), activation="table"), {"channels": 6}),
    "dilated conv": (Conv(**WINDOW, dilation=(2, 2)), {"dtype": "int16"}),
    "transposed conv": (Conv(**UPSCALED, upscale="zeros"), {}),
    "transposed conv, padded oddly": (Conv(**WINDOW, upscale="zeros"), {}),
    "depthwise": (Depthwise(**WINDOW, stride=(3, 1)), {"dtype": "uint8"}),
    "upscaled depthwise": (Depthwise(**UPSCALED, upscale="nearest"), {}),
    "maximum": (Pool(mode="max", **WINDOW, stride=(1, 3)), {}),
    "average": (Pool(mode="average", size=(2, 3), stride=(2, 2), scale=(43, 8)), {}),
    "padded average": (Pool(mode="average", **WINDOW), {}),
    "sum over the depth": (Pool(mode="reduce_sum", scale=(1, 2)), {"channels": 1}),
    "broadcast": (Elementwise(mode="sub", swapped=True, scale=(1, 1)), {"second": (1, 9, 1, 5)}),
    "scalar": (Elementwise(mode="max", scalar=3, activation="table"), {}),
}


@pytest.mark.parametrize("case", TILED)
@pytest.mark.parametrize("times", [1, 2])
def test_tiles_equal_the_whole(case, times):
    kernel, options = TILED[case]
    inputs, output = operands(kernel, IMAGE, **options)
    specs, (whole,) = list(map(spec_of, inputs)), evaluate(kernel, inputs, [output])
    steps = [times * n for n in kernel.tile_alignment(specs, output)]
    spans = (
        [range(n)[at : at + step] for at in range(0, n, step)]
        for n, step in zip(output.shape, steps, strict=True)
    )
    boxes = list(product(*spans))
    assert len(boxes) > 1 and len(np.unique(whole)) > 20
    for box in boxes:
        tile, parts = kernel.tile(box, specs, output)
        some = [x[np.ix_(*part)] for x, part in zip(inputs, parts, strict=True)]
        (result,) = evaluate(tile, some, [Spec(tuple(map(len, box)), output.dtype)])
        np.testing.assert_array_equal(result, whole[np.ix_(*box)])


@pytest.mark.parametrize("case", ["conv", "dilated conv", "depthwise"])
def test_encoded_weights_give_the_same_values(case):
    kernel, options = TILED[case]
    kernel = replace(kernel, block=(2, 2, 8))
    (x, weights, *others), output = operands(kernel, IMAGE, **options)
    stream = np.frombuffer(encode_weights(weights, kernel.traversal(spec_of(x))), np.uint8)
    plain, encoded = (evaluate(kernel, [x, w, *others], [output]) for w in (weights, stream))
    np.testing.assert_array_equal(plain, encoded)


@pytest.mark.parametrize(
    ("kernel", "types", "message"),
    [
        (Elementwise(mode="mul", scale=(3, 1)), "int8 int8 int32", "mul with a multiplier"),
        (Elementwise(mode="add", scale=(3, 1)), "int32 int32 int8", "add with a multiplier"),
        (Elementwise(mode="sub", rescaled="a"), "int16 int16 int32", "sub with a multiplier"),
        (Elementwise(mode="add", a_scale=(1, 1)), "int8 int8 int8", "scale has a shift"),
        (Elementwise(mode="add", scale=(-1, 0)), "int8 int8 int8", "out of range"),
        (Elementwise(mode="sub", b_scale=2, swapped=True), "int8 int8 int8", "swapped operands"),
        (Elementwise(mode="max", scale=(1, 1)), "int8 int8 int8", "max has no scale"),
        (Elementwise(mode="add"), "int8 uint8 int8", "inputs differ in type"),
        (Elementwise(mode="shr"), "int16 int16 int16", "shr from int16 to int16"),
        (Elementwise(mode="clz"), "int32 int8", "clz from int32 to int8"),
        (Pool(mode="max", scale=(1, 1)), "int8 int8", "changes the scale or type"),
        (Pool(mode="max"), "int8 int16", "changes the scale or type"),
        (Pool(mode="average"), "int32 int32", "cannot take int32"),
        (Pool(mode="reduce_sum", accumulator_bits=40), "int32 int32", "40 bits"),
        (Pool(mode="reduce_sum", size=(1, 2), padding=(0, 0, 0, 1)), "int8 int8", "with a window"),
        (Pool(mode="average", size=(9, 1), padding=(4, 4, 0, 0)), "int8 int8", "at most 8"),
        (Pool(mode="max", stride=(4, 1)), "int8 int8", r"stride \[4, 1\] is not within 1 to 3"),
        (Pool(mode="max", stride=(2, 1), upscale="zeros"), "int8 int8", "upscaling with a stride"),
        (Pool(mode="max", size=(257, 256)), "int8 int8", "65,792 taps"),
        (Pool(mode="max", size=(129, 1), padding=(128, 0, 0, 0)), "int8 int8", "0 to 127"),
        (Pool(mode="max", size=(2, 1)), "int8 int8", "cover 2 rows of an input that has 1"),
        (Pool(mode="max"), "uint16 uint16", "cannot be uint16"),
    ],
)
def test_settings_that_the_chip_lacks_or_that_no_source_explains(kernel, types, message):
    *inputs, output = (Spec((1, 1, 1, 1), dtype) for dtype in types.split())
    with pytest.raises(NpucError, match=message):
        kernel.verify(inputs, [output])
