"""Single operators against LiteRT, with accumulators placed where rounding rules differ."""

import re

import numpy as np
import pytest

from helpers.reference import assert_equals_litert, invoke, litert
from helpers.tflite_models import RELU6, SAME, VALID, Model, random_codes
from npuc.compiler import compile
from npuc.runtime import sync

CHANNELS = 48
DTYPES = ["int8", "uint8"]


def all_codes(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def some_scale(rng, powers_of_two, low, high, size=None):
    exponents = rng.uniform(np.log2(low), np.log2(high), size)
    return np.float32(2 ** (np.round(exponents) if powers_of_two else exponents))


def some_zero(rng, dtype):
    return int(rng.integers(-30, 30)) + (128 if dtype == "uint8" else 0)


def boundary_layer(kind, dtype, per_channel, powers_of_two, seed):
    """Every weight is 1, so the inputs sweep each sum through the tie that its bias sets."""
    m, rng = Model(), np.random.default_rng(seed)
    x_scale, y_scale = some_scale(rng, powers_of_two, 0.01, 0.1, 2)
    multipliers = some_scale(rng, powers_of_two, 2e-7, 1.5, CHANNELS if per_channel else 1)
    scales = (multipliers * y_scale / x_scale).astype(np.float32)
    real = np.float64(x_scale) * scales.astype(np.float64) / np.float64(y_scale)
    ties = np.round((rng.integers(-90, 90, CHANNELS) + 0.5) / real).astype(np.int32)
    weight_zero = 0 if dtype == "int8" else 77
    shapes = {
        "conv": ((1, 16, 16, 1), (CHANNELS, 1, 1, 1), (1, 16, 16, CHANNELS)),
        "depthwise": ((1, 16, 16, 1), (1, 1, 1, CHANNELS), (1, 16, 16, CHANNELS)),
        "dense": ((256, 1), (CHANNELS, 1), (256, CHANNELS)),
    }[kind]
    x = m.input(shapes[0], dtype, x_scale, some_zero(rng, dtype))
    axis = 3 if kind == "depthwise" else 0
    weights = m.constant(np.full(shapes[1], weight_zero + 1, dtype), scales, weight_zero, axis)
    bias = m.constant(ties, x_scale * scales)
    y = m.tensor(shapes[2], dtype, y_scale, some_zero(rng, dtype))
    if kind == "dense":
        m.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")
    else:
        m.conv(x, weights, bias, y, multiplier=CHANNELS if kind == "depthwise" else None)
    return m.build(y), [[all_codes(dtype).reshape(shapes[0])]]


@pytest.mark.parametrize("powers_of_two", [False, True])
@pytest.mark.parametrize(("dtype", "per_channel"), [("int8", 1), ("int8", 0), ("uint8", 0)])
@pytest.mark.parametrize("kind", ["conv", "depthwise", "dense"])
def test_weighted_layers(kind, dtype, per_channel, powers_of_two):
    for seed in range(8):
        assert_equals_litert(*boundary_layer(kind, dtype, per_channel, powers_of_two, seed))


@pytest.mark.parametrize(
    ("kind", "wrong"), [("conv", "away"), ("conv", "even"), ("dense", "double"), ("dense", "even")]
)
def test_these_layers_tell_the_roundings_apart(kind, wrong):
    model, (inputs,) = boundary_layer(kind, "int8", True, True, seed=0)
    text = compile(model, target_ir="graph").decode().replace('{rounding = "away"}', "")
    changed = re.sub(r"\.bias\s+:", f'.bias {{rounding = "{wrong}"}} :', text)
    assert changed != text
    (actual,) = sync.create_runner(changed.encode()).run(inputs)
    assert (actual != invoke(litert(model), inputs)[0]).any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_sums_of_large_products_are_exact(dtype):
    """Float32 would round these sums, and a steep multiplier turns any error into a step."""
    m, rng = Model(), np.random.default_rng(0)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = rng.integers(high - 8, high, (8, 1, 1, 2100), dtype, endpoint=True)
    codes = rng.integers(high - 8, high, (1, 1, 1, 2100), dtype, endpoint=True)
    sums = values.reshape(8, -1).astype(np.int64) @ (codes.reshape(-1).astype(np.int64) - low)
    x = m.input(codes.shape, dtype, 1.0, low)
    bias = m.constant((np.arange(8) - sums).astype(np.int32), 1.0)
    y = m.conv(x, m.constant(values, 1.0), bias, m.tensor((1, 1, 1, 8), dtype, 1.0, 50))
    assert_equals_litert(m.build(y), [[codes]])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["ADD", "SUB", "MUL"])
def test_arithmetic_on_every_pair_of_codes(kind, dtype):
    for seed in range(12):
        m, rng = Model(), np.random.default_rng(seed)
        a, b, y = some_scale(rng, seed % 2, 0.01, 0.2, 3)
        y = a * b * some_scale(rng, seed % 2, 2, 128) if kind == "MUL" else y
        shapes = [(1, 256, 256, 1)] * 2 if seed % 3 else [(1, 256, 1, 1), (1, 1, 256, 1)]
        inputs = [
            m.input(s, dtype, q, some_zero(rng, dtype)) for s, q in zip(shapes, (a, b), strict=True)
        ]
        result = m.tensor((1, 256, 256, 1), dtype, y, some_zero(rng, dtype))
        m.op(kind, inputs, result, kind.title(), fusedActivationFunction=RELU6 * (seed % 4 == 0))
        grids = all_codes(dtype)[None, :, None, None], all_codes(dtype)[None, None, :, None]
        sample = [np.broadcast_to(grid, s).copy() for grid, s in zip(grids, shapes, strict=True)]
        assert_equals_litert(m.build(result), [sample])


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("kind", ["QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"])
def test_changes_of_scale_on_every_code(kind, source):
    m, rng = Model(), np.random.default_rng(0)
    outputs = []
    for case in range(60):
        dtype = DTYPES[case % 4 // 2] if kind == "QUANTIZE" else source
        x_scale = some_scale(rng, case % 2, 0.005, 0.1)
        y_scale = (
            x_scale * rng.choice([1, 2, 6, 10, 0.4])
            if case % 3
            else some_scale(rng, case % 2, 0.005, 0.1)
        )
        x = m.input((1, 256), source, x_scale, some_zero(rng, source))
        y_zero = 0 if kind == "RELU6" and dtype == "uint8" else some_zero(rng, dtype)
        outputs.append(m.op(kind, [x], m.tensor((1, 256), dtype, y_scale, y_zero)))
    assert_equals_litert(m.build(*outputs), [[all_codes(source)[None]] * 60])


@pytest.mark.parametrize("dtype", DTYPES)
def test_quantize_and_dequantize_at_ties(dtype):
    m = Model()
    scales = [0.25, 0.1, 0.037]
    inputs = [m.input((1, 1800), "float32") for _ in scales]
    codes = [
        m.op("QUANTIZE", [x], m.tensor((1, 1800), dtype, s, 9))
        for x, s in zip(inputs, scales, strict=True)
    ]
    reals = [m.op("DEQUANTIZE", [y], m.tensor((1, 1800), "float32")) for y in codes]
    ties = [((np.arange(-300, 300) + 0.5) * np.float32(s)).astype(np.float32) for s in scales]
    sample = [np.hstack([t, np.nextafter(t, -1e9), np.nextafter(t, 1e9)])[None] for t in ties]
    assert_equals_litert(m.build(*codes, *reals), [sample])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pools_with_even_counts_and_padding(kind, dtype):
    m = Model()
    x = m.input((2, 11, 10, 16), dtype, 0.05, 7)
    windows = [(2, 2), (3, 3), (2, 3), (11, 10), (4, 1)]
    outputs = [m.pool(kind, x, w, (2, 1), p) for w in windows for p in (SAME, VALID)]
    assert_equals_litert(m.build(*outputs, m.pool(kind, x, (2, 2), (1, 1), SAME, RELU6)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axes", [[1, 2], [1], [3], [-1, 0]])
@pytest.mark.parametrize("keep", [False, True])
def test_mean(dtype, axes, keep):
    m, rng = Model(), np.random.default_rng(0)
    outputs = []
    for case, shape in enumerate(
        [(1, 2, 2, 900), (2, 7, 7, 200), (1, 3, 400, 2), (1, 6, 80, 6)] * 4
    ):
        x_scale, y_scale = some_scale(rng, case % 8 < 4, 0.02, 0.08, 2)
        x = m.input(shape, dtype, x_scale, some_zero(rng, dtype))
        reduced = np.zeros(shape).mean(tuple(axes), keepdims=keep).shape
        y = (
            m.like(x, reduced)
            if case < 8
            else m.tensor(reduced, dtype, y_scale, some_zero(rng, dtype))
        )
        outputs.append(m.op("MEAN", [x, m.integers(axes)], y, "Reducer", keepDims=keep))
    assert_equals_litert(m.build(*outputs))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("classes", [1, 2, 10, 300])
def test_softmax(dtype, classes):
    m, rng = Model(), np.random.default_rng(classes)
    shape = (2, 30_000 // classes, classes)
    outputs = []
    for scale, beta in [
        (0.003, 1.0),
        (0.03, 1.0),
        (0.0625, 1.0),
        (0.2, 0.7),
        (1.7, 1.0),
        (40, 2.0),
    ]:
        y = m.tensor(shape, dtype, 1 / 256, np.iinfo(dtype).min)
        outputs.append(m.op("SOFTMAX", [m.input(shape, dtype, scale, 5)], y, "Softmax", beta=beta))
    assert_equals_litert(m.build(*outputs), [[random_codes(rng, shape, dtype) for _ in outputs]])


def test_uint8_concatenation_rescales():
    m, rng = Model(), np.random.default_rng(0)
    scales = [0.05, 0.025, 0.1, *rng.uniform(0.01, 0.1, 12)]
    inputs = [m.input((1, 256), "uint8", scale, some_zero(rng, "uint8")) for scale in scales]
    y = m.tensor((1, 256 * len(scales)), "uint8", 0.05, 128)
    m.op("CONCATENATION", inputs, y, "Concatenation", axis=-1)
    assert_equals_litert(m.build(y), [[all_codes("uint8")[None]] * len(scales)])
