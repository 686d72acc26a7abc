"""MediaPipe's custom operators, against their definitions written as loops."""

import struct

import numpy as np
import pytest

from helpers.paths import shared
from helpers.reference import assert_same, build, invoke, litert
from helpers.tflite_models import Model
from npuc.frontends import read_module, write_model
from npuc.quantizer import quantize_model
from npuc.runtime import sync
from npuc.support.errors import NpucError

SAME, VALID = 1, 2


def check(model, inputs, expected):
    """Natively, and as the builtin operators that `export` writes."""
    with sync.create_runner(build(model)) as runner:
        assert_same(runner.run(inputs), expected)
        assert runner.estimate().foreign_ops == 0
    assert_same(invoke(litert(write_model(read_module(model), "tflite")), inputs), expected)


@pytest.mark.parametrize(
    ("padding", "size", "taps", "stride", "declared", "out", "offset"),
    [
        (SAME, (4, 6), (2, 2), (2, 2), False, (8, 12), (0, 0)),
        (SAME, (4, 5), (4, 3), (2, 2), False, (8, 9), (1, 1)),
        (SAME, (3, 5), (2, 3), (2, 2), True, (6, 10), (0, 0)),
        (SAME, (3, 4), (3, 3), (1, 2), False, (3, 8), (1, 0)),
        (VALID, (3, 4), (3, 2), (2, 3), False, (7, 11), (0, 0)),
    ],
)
def test_transposed_convolution(padding, size, taps, stride, declared, out, offset):
    m, rng = Model(), np.random.default_rng(0)
    x = rng.normal(size=(2, *size, 3)).astype(np.float32)
    weights, bias = (rng.normal(size=shape).astype(np.float16) for shape in ((4, *taps, 3), 4))
    halves = [m.apply("DEQUANTIZE", [m.constant(w)], dtype="float32") for w in (weights, bias)]
    y = m.tensor((2, *out, 4) if declared else (), "float32")
    options = struct.pack("<3i", padding, *stride[::-1])
    m.custom("Convolution2DTransposeBias", [m.input(x.shape, "float32"), *halves], y, options)
    whole = np.zeros((2, 20, 20, 4), np.float32) + bias
    for i, j, k, n in np.ndindex(*size, *taps):
        whole[:, i * stride[0] + k, j * stride[1] + n] += x[:, i, j] @ weights[:, k, n].T
    check(m.build(y), [x], [whole[:, offset[0] :, offset[1] :][:, : out[0], : out[1]]])


def pool_options(padding, size, stride, activation=0):
    return struct.pack("<10i", padding, *stride[::-1], *size[::-1], activation, 0, 0, 0, 0)


def pooled(x, out, size, stride, before):
    values = np.full((len(x), *out, x.shape[3]), -np.inf, np.float32)
    indices = np.zeros_like(values)
    for i, j, k, n in np.ndindex(*out, *size):
        row, column = i * stride[0] + k - before[0], j * stride[1] + n - before[1]
        if 0 <= row < x.shape[1] and 0 <= column < x.shape[2]:
            larger = x[:, row, column] > values[:, i, j]
            values[:, i, j][larger] = x[:, row, column][larger]
            indices[:, i, j][larger] = k * size[1] + n + 0.1
    return values, indices


@pytest.mark.parametrize(
    ("padding", "size", "stride", "out", "before", "relu"),
    [
        (SAME, (2, 2), (2, 2), (3, 4), (0, 0), False),
        (SAME, (3, 4), (1, 2), (5, 4), (1, 1), True),
        (VALID, (2, 3), (2, 1), (2, 6), (0, 0), False),
    ],
)
def test_max_pool_with_argmax(padding, size, stride, out, before, relu):
    """The input has so few values that most windows hold a tie."""
    m, x = Model(), np.random.default_rng(0).integers(-3, 1, (2, 5, 8, 3)).astype(np.float32)
    outputs = [m.tensor((), "float32"), m.tensor((), "float32")]
    options = pool_options(padding, size, stride, relu)
    m.custom("MaxPoolingWithArgmax2D", [m.input(x.shape, "float32")], outputs, options)
    values, indices = pooled(x, out, size, stride, before)
    check(m.build(*outputs), [x], [values.clip(0) if relu else values, indices])


def unpooling(size, stride):
    m = Model()
    inputs = [m.input((2, 3, 4, 2), "float32") for _ in range(2)]
    options = pool_options(SAME, size, stride)
    return m.build(m.custom("MaxUnpooling2D", inputs, m.tensor((), "float32"), options))


def test_unpooling():
    rng = np.random.default_rng(0)
    x, taps = rng.normal(size=(2, 3, 4, 2)).astype(np.float32), rng.integers(6, size=(2, 3, 4, 2))
    expected = np.zeros((2, 6, 12, 2), np.float32)
    for (n, i, j, c), tap in np.ndenumerate(taps):
        expected[n, 2 * i + tap // 3, 3 * j + tap % 3, c] = x[n, i, j, c]
    check(unpooling((2, 3), (2, 3)), [x, np.float32(taps + 0.1)], [expected])


def test_overlapping_unpooling_is_refused():
    with pytest.raises(NpucError, match=r"stride \[2, 2\] must equal its window \[3, 3\]"):
        build(unpooling((3, 3), (2, 2)))


def test_short_options_are_refused():
    m = Model()
    y = m.custom(
        "MaxUnpooling2D", [m.input((1, 2, 2, 1), "float32")], m.tensor((), "float32"), b"1"
    )
    with pytest.raises(NpucError, match="too few for a TfLitePoolParams"):
        build(m.build(y))


@pytest.mark.parametrize("name", ["mediapipe_tconv", "mediapipe_unpool"])
def test_files_from_users(name):
    model, twin, data = (
        shared(f"cases/users/{name}{end}") for end in (".tflite", "_equivalent.tflite", ".npz")
    )
    inputs = [
        np.load(data)["x"][-1].reshape(litert(twin.read_bytes()).get_input_details()[0]["shape"])
    ]
    (expected,) = invoke(litert(twin.read_bytes()), inputs)
    check(model.read_bytes(), inputs, [expected])
    (actual,) = invoke(litert(quantize_model(model, data, format="tflite").model), inputs)
    # Rounding can tie two values of a window, and so move a maximum to its neighbour.
    assert np.mean(np.abs(actual - expected) < 0.03 * np.abs(expected).max()) > 0.97
