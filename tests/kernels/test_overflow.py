"""Where a 32-bit sum overflows, npuc gives LiteRT's values, or fails and names the layer."""

import numpy as np
import pytest

from helpers.c_programs import run_in_c
from helpers.reference import assert_equals_litert, build
from helpers.tflite_models import VALID, Model, random_codes
from npuc.isa.enf import read_enf
from npuc.runtime import NpucError, sync
from npuc.runtime.c import refusal

MOST = (1 << 31) - 1


def layer(kind, dtype, bias, depth=4, gain=2.0**-24, weight=None):
    """Each channel has its own bias. `gain` is the scale from the sums to the output."""
    m, rng, channels = Model(), np.random.default_rng(0), len(bias)
    zero = {"int8": -5, "uint8": 120, "int16": 0}[dtype]
    depth = channels if kind == "depthwise" else depth
    x = m.input((6, depth) if kind == "dense" else (1, 2, 3, depth), dtype, 1, zero)
    shape = {"dense": (channels, depth), "depthwise": (1, 1, 1, depth)}
    codes = random_codes(rng, shape.get(kind, (channels, 1, 1, depth)), "int8").clip(-127)
    codes[...] = weight or codes
    unsigned = dtype == "uint8"
    weights = m.constant(codes.view("uint8") if unsigned else codes, 1, 128 * unsigned)
    bias = m.constant(bias, 1)
    y = m.tensor((*m.shape(x)[:-1], channels), dtype, 1 / gain, zero)
    if kind == "dense":
        m.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")
    elif kind == "transposed":
        inputs = [m.integers(m.shape(y)), weights, x, bias]
        m.op("TRANSPOSE_CONV", inputs, y, "TransposeConv", strideH=1, strideW=1)
    else:
        m.conv(x, weights, bias, y, multiplier=1 if kind == "depthwise" else None)
    return m.build(y)


LAYERS = [
    *((kind, "int8") for kind in ("conv", "depthwise", "dense", "transposed")),
    *((kind, "uint8") for kind in ("conv", "depthwise", "dense")),
    *((kind, "int16") for kind in ("conv", "dense")),
]


def check(model, samples=None):
    assert assert_equals_litert(model, samples, ["axon"]).foreign_ops == 0


@pytest.mark.parametrize(("kind", "dtype"), LAYERS)
def test_a_bias_near_the_limit_wraps_the_sum(kind, dtype):
    check(layer(kind, dtype, np.array([MOST, -MOST - 1, MOST - 900, 900 - MOST, 7], np.int32)))


@pytest.mark.parametrize("gain", [3.3, 2.0**20])
@pytest.mark.parametrize(("kind", "dtype"), [x for x in LAYERS if x[0] != "dense"])
def test_a_scale_above_one_wraps_as_it_shifts_left(kind, dtype, gain):
    bias = np.array([1 << 30, -(1 << 30), 3 << 21, -5 << 21, 0], np.int32)
    check(layer(kind, dtype, bias, gain=gain))


@pytest.mark.parametrize(
    ("kind", "gain"),
    [("dense", 2.0**-20), ("conv", 2.0**-20), ("conv", 0.4), ("depthwise", 50), ("transposed", 50)],
)
def test_a_bias_of_64_bits_keeps_the_sum_but_not_the_scaled_value(kind, gain):
    bias = np.array([MOST, -MOST, 1 << 33, -3 << 32, 5 << 34, 0], np.int64)
    check(layer(kind, "int16", bias, gain=gain))


@pytest.mark.parametrize("kind", ["conv", "dense"])
def test_many_products_wrap_by_themselves(kind):
    model = layer(kind, "int16", np.zeros(2, np.int32), depth=900, weight=127)
    shape = (6, 900) if kind == "dense" else (1, 2, 3, 900)
    check(model, [[np.full(shape, code, np.int16)] for code in (30_000, -25_000, 100)])


def single(kind, shapes, dtype, y_scale, *constants, table=None, y_zero=0, **options):
    m = Model()
    inputs = [m.input(shape, dtype, 1, 0) for shape in shapes]
    y = m.tensor((), dtype, y_scale, y_zero, name="result")
    return m.build(m.op(kind, [*inputs, *map(m.integers, constants)], y, table, **options))


OTHERS = {
    "mul": ("MUL", [(500,)] * 2, "int16", 1 / 40, {"table": "Mul"}),
    "mul8": ("MUL", [(500,)] * 2, "int8", 3e-7, {"table": "Mul"}),
    "quantize": ("QUANTIZE", [(500,)], "int16", 3e-7, {}),
    "quantize8": ("QUANTIZE", [(500,)], "int8", 3e-9, {}),
    "relu": ("RELU", [(500,)], "int16", 3e-7, {}),
    "abs": ("ABS", [(500,)], "int8", 3e-9, {}),
    "leaky": ("LEAKY_RELU", [(500,)], "int16", 3e-7, {"table": "LeakyRelu", "alpha": 0.3}),
    "prelu": ("PRELU", [(500,)] * 2, "int8", 3e-7, {}),
    "matmul": ("BATCH_MATMUL", [(9, 9)] * 2, "int8", 3e-7, {"table": "BatchMatMul"}),
    "matmul16": ("BATCH_MATMUL", [(9, 9)] * 2, "int16", 1 / 20, {"table": "BatchMatMul"}),
}


@pytest.mark.parametrize("case", OTHERS)
def test_other_kernels_wrap_as_they_rescale(case):
    *arguments, options = OTHERS[case]
    check(single(*arguments, **options))


@pytest.mark.parametrize(("kind", "y_scale"), [("MEAN", 2), ("SUM", 1e5)])
def test_a_long_reduction_wraps(kind, y_scale):
    model = single(kind, [(1, 70_000)], "int16", y_scale, [1], table="Reducer")
    check(model, [[np.full((1, 70_000), code, np.int16)] for code in (32_000, -32_000)])


WINDOW = {"filterHeight": 260, "filterWidth": 260, "strideH": 1, "strideW": 1, "padding": VALID}
SOFTMAX = {"table": "Softmax", "beta": 1.0, "y_zero": -128}
TOO_LONG = {
    "pool": ("AVERAGE_POOL_2D", (1, 260, 260, 1), "int16", 1, 32_000, {"table": "Pool2D"} | WINDOW),
    "length": ("L2_NORMALIZATION", (1, 140_000), "int8", 1 / 128, 127, {"table": "L2Norm"}),
    "softmax": ("SOFTMAX", (1, 8200), "int8", 1 / 256, 3, SOFTMAX),
}


def assert_fails_by_name(model, x, layer):
    enf = build(model, "axon")
    with sync.create_runner(enf) as runner, pytest.raises(NpucError, match=f"{layer}: .*overflows"):
        runner.run([x])
    if not refusal(read_enf(enf)):
        result = run_in_c(enf, [[x]])
        assert result.returncode and not result.stdout and b"runtime error" not in result.stderr


@pytest.mark.parametrize("case", TOO_LONG)
def test_an_overflow_that_litert_leaves_undefined_names_the_layer(case):
    kind, shape, dtype, y_scale, code, options = TOO_LONG[case]
    model = single(kind, [shape], dtype, y_scale, **options)
    assert_fails_by_name(model, np.full(shape, code, dtype), "result")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_dense_layer_names_itself_if_its_scaled_sum_overflows(dtype):
    """LiteRT casts a double to int32 there, which gives another value on each kind of CPU."""
    model = layer("dense", dtype, np.array([5, 1 << 30], np.int32), gain=3.3)
    assert_fails_by_name(model, np.zeros((6, 4), dtype), "t3")


@pytest.mark.parametrize("kind", ["conv", "dense"])
def test_a_dynamic_range_layer_equals_litert_until_its_sum_overflows(kind):
    """An input of 1 becomes the code 127, so 133,145 of them pass 32 bits."""
    m, depth, ones = Model(), 134_000, (1,) if kind == "dense" else (1, 1, 1)
    x = m.input((*ones, depth), "float32")
    weights = m.constant(np.full((*ones, depth), 127, np.int8), 0.01, 0)
    bias, y = m.constant(np.zeros(1, np.float32)), m.tensor((*ones, 1), "float32", name="result")
    if kind == "dense":
        m.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")
    else:
        m.conv(x, weights, bias, y)
    model, sample = m.build(y), np.ones(m.shape(x), np.float32)
    assert_fails_by_name(model, sample, "result")
    assert_fails_by_name(model, -sample, "result")
    sample[..., 133_000:] = 0
    check(model, [[sample]])
