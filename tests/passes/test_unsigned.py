"""uint8 models on Axon, which has only int8 and only weights with zero point 0."""

import numpy as np
import pytest

from helpers.onnx_models import Graph, session
from helpers.random_layers import LAYERS, chain
from helpers.reference import assert_equals_litert, assert_same, build, invoke, litert
from helpers.tflite_models import (
    RELU6,
    SAME,
    VALID,
    Model,
    all_codes,
    branching_network,
    random_codes,
    weighted_layer,
)
from npuc.runtime import sync
from npuc.workflows.export import export


def on_cpu(figures):
    """The reasons, by operator. The ports' conversions and reshapes are left out."""
    layers = [x for x in figures.layers if x.device == "host"]
    return {x.operator: x.reason for x in layers if x.operator not in ("requantize", "reshape")}


def assert_exact(model, samples=None, verdict="PASS"):
    """Compiled and exported. Returns what stays on the CPU."""
    figures = assert_equals_litert(model, samples, targets=("axon",))
    exported = export(model, "tflite", target_npu="axon")
    assert verdict in (None, exported.after.verdict)
    source, rng = litert(model), np.random.default_rng(1)
    drawn = [random_codes(rng, x["shape"], x["dtype"]) for x in source.get_input_details()]
    for inputs in samples or [drawn]:
        assert_same(invoke(litert(exported.model), inputs), invoke(source, inputs))
    return on_cpu(figures)


def one_layer(kind, shape, channels, window=(1, 1), zero=None, **options):
    m = Model()
    x = m.input(shape, "uint8", 0.05, 131)
    y = weighted_layer(m, np.random.default_rng(0), x, kind, channels, window, **options)
    if zero is not None:
        m.graph.tensors[x + 1].quantization.zeroPoint[:] = zero
    return m.build(y)


@pytest.mark.parametrize("zero", [0, 100])
@pytest.mark.parametrize(
    ("kind", "shape", "channels", "options"),
    [
        ("conv", (1, 7, 6, 5), 9, {"window": (3, 3), "stride": (2, 1), "act": RELU6}),
        ("conv", (1, 3, 4, 300), 6, {}),
        ("conv", (1, 2, 4, 600), 4, {}),
        ("conv", (1, 8, 8, 4), 6, {"window": (3, 3), "dilation": (2, 2)}),
        ("depthwise", (1, 7, 5, 20), 20, {"window": (3, 3), "stride": (2, 2)}),
        ("depthwise", (1, 8, 8, 6), 12, {"window": (2, 3), "dilation": (2, 1)}),
        ("dense", (1, 600), 10, {}),
        ("dense", (1, 3, 3, 8), 10, {}),
    ],
)
def test_weights_of_any_zero_point(kind, shape, channels, options, zero):
    assert assert_exact(one_layer(kind, shape, channels, zero=zero, **options)) == {}


def test_only_the_channels_with_large_weights_are_repeated():
    m, rng = Model(), np.random.default_rng(0)
    x, codes = m.input((1, 4, 4, 32), "uint8", 0.05, 120), rng.integers(0, 200, (32, 3, 3, 32))
    codes[3, 1, 1, 5] = codes[7, 0, 2, 20] = 255
    weights, bias = m.constant(codes.astype("uint8"), 0.01, 100), np.zeros(32, "int32")
    y = m.conv(x, weights, m.constant(bias, 5e-4), m.tensor((1, 4, 4, 32), "uint8", 1.0, 128))
    assert assert_exact(model := m.build(y)) == {}
    assert sync.create_runner(build(model, "axon")).estimate().macs < 1.1 * 16 * codes.size


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize("size", [(2, 2), (3, 3), (2, 3), (8, 8)])
def test_average_pools_round_ties_up(size, padding):
    m = Model()
    y = m.pool("AVERAGE_POOL_2D", m.input((1, 8, 8, 200), "uint8", 0.1, 90), size, (2, 2), padding)
    assert assert_exact(m.build(y)) == {}


@pytest.mark.parametrize("scale", [0.05, 0.0317, 0.2])
def test_a_concatenation_of_unequal_scales(scale):
    m = Model()
    x = m.input((1, 16, 16, 1), "uint8", scale, 77)
    y = m.op("CONCATENATION", [x, x], m.tensor((1, 16, 16, 2), "uint8", 0.1, 128), "Concatenation",
             axis=3)  # fmt: skip
    assert assert_exact(m.build(y), [[all_codes("uint8").reshape(1, 16, 16, 1)]]) == {}


def test_a_whole_network():
    assert set(assert_exact(branching_network("uint8"))) == {"softmax"}


@pytest.mark.parametrize(
    "name", sorted(LAYERS.keys() - {"absolute", "matmul", "squared_difference"})
)
def test_every_layer_keeps_its_values(name):
    assert_exact(chain([name], "uint8", 0, (1, 6, 7, 8)), verdict=None)


def test_a_pool_with_no_exact_form_says_why():
    m = Model()
    y = m.pool("AVERAGE_POOL_2D", m.input((1, 40, 40, 2), "uint8", 0.1), (40, 40), (1, 1), VALID)
    assert "rounds ties up" in assert_exact(m.build(y), verdict="FAIL")["average_pool"]


def test_weights_with_no_exact_form_say_why():
    model = one_layer("depthwise", (1, 12, 12, 4), 4, (11, 11), zero=100)
    reason = assert_exact(model, verdict="FAIL")["depthwise_conv"]
    assert "weights with zero point 0" in reason and "span -100 to 155" in reason


@pytest.mark.parametrize("zeros", [128, 90, [90, 128, 140, 7]])
def test_onnx_operators(zeros):
    g, rng, zero = Graph(), np.random.default_rng(0), np.uint8(120)
    scales = np.full(np.shape(zeros), 0.01, "f")
    weights = random_codes(rng, (4, 3, 3, 3), "uint8"), scales, np.array(zeros, "uint8")
    x = g.input((1, 3, 8, 8), "uint8")
    y = g.op("QLinearConv", x, 0.05, zero, *weights, 0.2, zero, pads=[1] * 4)
    model = g.build(g.op("MaxPool", y, kernel_shape=[2, 2]))
    runner, image = sync.create_runner(build(model, "axon")), random_codes(rng, (1, 3, 8, 8), "B")
    if np.ndim(zeros):  # onnxruntime wants one zero point, so it runs each channel by itself.
        expected = []
        for n in range(4):
            h, own = Graph(), (weights[0][n : n + 1], 0.01, weights[2][n])
            y = h.op("QLinearConv", h.input(image.shape, "uint8"), 0.05, zero, *own, 0.2, zero,
                     pads=[1] * 4)  # fmt: skip
            expected += session(h.build(h.op("MaxPool", y, kernel_shape=[2, 2]))).run(
                None, {x: image}
            )
        expected = [np.concatenate(expected, 1)]
    else:
        expected = session(model).run(None, {x: image})
    assert_same(runner.run([image]), expected)
    assert set(on_cpu(runner.estimate())) <= {"transpose"}


def test_onnx_without_a_product():
    g, zero = Graph(), np.uint8(100)
    x = g.input((1, 16, 16, 1), "uint8")
    model = g.build(g.op("com.microsoft.QLinearAdd", x, 0.1, zero, x, 0.1, zero, 0.3, zero))
    runner, codes = (
        sync.create_runner(build(model, "axon")),
        all_codes("uint8").reshape(1, 16, 16, 1),
    )
    assert_same(runner.run([codes]), session(model).run(None, {x: codes}))
    assert on_cpu(runner.estimate()) == {}
