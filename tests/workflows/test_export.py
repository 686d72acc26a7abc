"""Each legalising rewrite takes a model from FAIL to PASS, and LiteRT judges its values."""

import numpy as np
import pytest

from helpers.onnx_models import Graph, session
from helpers.paths import command, shared
from helpers.reference import assert_equals_litert, assert_same, invoke, litert
from helpers.tflite_models import RELU, SAME, VALID, Model, random_codes, weighted_layer
from npuc.compiler import compile
from npuc.compiler.scan import scan
from npuc.support.errors import NpucWarning
from npuc.workflows.export import export


def network(shape, grow):
    m = Model()
    return m.build(grow(m, np.random.default_rng(0), m.input(shape, "int8", 0.0625, 3)))


def layer(kind, channels, *arguments, **options):
    def grow(m, rng, x):
        y = weighted_layer(m, rng, x, kind, channels, *arguments, **options)
        # With powers of two and small weights, many sums lie on rounding boundaries.
        _, weights, bias = (m.graph.tensors[n] for n in m.graph.operators[-1].inputs)
        count = len(m.model.buffers[weights.buffer].data)
        few = rng.integers(-1, 2, count) * (rng.random(count) < 6 * channels / count)
        m.model.buffers[weights.buffer].data = few.astype(np.int8).view(np.uint8)
        m.model.buffers[bias.buffer].data = rng.integers(-9, 9, channels, "int32").view(np.uint8)
        weights.quantization.scale[:] = np.resize([0.25, 0.375], channels)
        bias.quantization.scale[:] = weights.quantization.scale * 0.0625
        m.graph.tensors[y].quantization.scale[:] = 0.0625
        return y

    return grow


def chain(*steps):
    def grow(m, rng, x):
        for step in steps:
            x = step(m, rng, x)
        return x

    return grow


def unary(kind, scale=0.0625, zero=3, table=None, **options):
    return lambda m, rng, x: m.op(
        kind, [x], m.tensor(m.shape(x), "int8", scale, zero), table, **options
    )


def pad(*amounts):
    def grow(m, rng, x):
        shape = np.add(m.shape(x), np.sum(amounts, 1))
        return m.op("PAD", [x, m.integers(amounts)], m.like(x, shape))

    return grow


def concat(copies, scale=0.0625, *between):
    def grow(m, rng, x):
        parts = [layer("conv", m.shape(x)[3])(m, rng, x) for _ in range(copies)]
        for part in parts:
            m.graph.tensors[part].quantization.zeroPoint[:] = 3
        parts = [chain(*between)(m, rng, part) for part in parts]
        y = m.tensor((*m.shape(x)[:3], copies * m.shape(x)[3]), "int8", scale, 3)
        return m.op("CONCATENATION", parts, y, "Concatenation", axis=3)

    return grow


def mean(m, rng, x):
    return m.op("MEAN", [x, m.integers([1, 2])], m.like(x, (1, m.shape(x)[3])), "Reducer")


def on_pixels(m, rng, x):
    weights = m.constant(random_codes(rng, (5, 8), "int8") // 2, 0.01)
    y = m.like(x, (1, 9, 10, 5))
    return m.op("FULLY_CONNECTED", [x, weights, -1], y, "FullyConnected", keepNumDims=True)


IMAGE = (1, 9, 10, 8)
CASES = {
    "groups": (IMAGE, layer("conv", 12, (3, 3), groups=4)),
    "multiplier": (IMAGE, layer("depthwise", 24, (3, 3), stride=(2, 1), act=RELU)),
    "multiplier of one channel": ((1, 9, 10, 1), layer("depthwise", 8, (3, 3))),
    "small dilation": (IMAGE, layer("conv", 4, (3, 3), dilation=(2, 2))),
    "large dilation": ((1, 21, 23, 4), layer("depthwise", 4, (3, 3), dilation=(9, 10))),
    "strided dilation": (IMAGE, layer("conv", 4, (3, 3), dilation=(4, 3), stride=(2, 2))),
    "dilated groups": (IMAGE, layer("conv", 4, (3, 2), groups=2, dilation=(2, 3), padding=VALID)),
    "wide output": (IMAGE, layer("conv", 600)),
    "wide input": ((1, 5, 6, 1100), layer("conv", 6, (3, 3), stride=(2, 1))),
    "wide middle": (
        IMAGE,
        chain(layer("conv", 960), layer("depthwise", 960, (3, 3)), layer("conv", 4)),
    ),
    "wide head": (IMAGE, chain(layer("conv", 1280), mean, layer("dense", 7))),
    "wide concat": ((1, 3, 3, 300), chain(concat(2), layer("conv", 4))),
    "dense outputs": ((1, 16), layer("dense", 2500)),
    "dense on pixels": (IMAGE, chain(layer("conv", 8), on_pixels)),
    "padded pool": (IMAGE, lambda m, rng, x: m.pool("AVERAGE_POOL_2D", x, (3, 3), (1, 1), SAME)),
    "strided pool": (IMAGE, lambda m, rng, x: m.pool("AVERAGE_POOL_2D", x, (5, 4), (2, 3), SAME)),
    "relu": (IMAGE, unary("RELU")),
    "rescaling relu6": ((1, 300), unary("RELU6", 0.03125, -128)),
    "leaky relu": (IMAGE, unary("LEAKY_RELU", table="LeakyRelu", alpha=0.125)),
    "pad": (IMAGE, pad([0, 0], [1, 2], [0, 3], [0, 0])),
    "pad with channels": (IMAGE, pad([0, 0], [1, 0], [0, 0], [2, 1])),
    "many operands": (IMAGE, concat(5)),
}
ON_WARBOY = {
    "groups": ((1, 4, 4, 512), layer("conv", 256, groups=256)),
    "dilation": ((1, 40, 40, 2), layer("conv", 2, (3, 3), dilation=(18, 13))),
}


def results(model, count=3):
    interpreter, rng = litert(model), np.random.default_rng(1)
    shape = interpreter.get_input_details()[0]["shape"]
    return [invoke(interpreter, [random_codes(rng, shape, "int8")])[0] for _ in range(count)]


@pytest.mark.parametrize(
    ("target", "name"), [*(("axon", x) for x in CASES), *(("warboy", x) for x in ON_WARBOY)]
)
def test_exact_rewrites(target, name):
    model = network(*(CASES if target == "axon" else ON_WARBOY)[name])
    exported = export(model, "tflite", target_npu=target)
    assert (exported.before.verdict, exported.before.rejected_after_export) == ("FAIL", 0)
    assert scan(exported.model, target_npu=target).verdict == "PASS"
    assert_same(results(exported.model), results(model))
    assert exported.deviation.differing == 0
    assert assert_equals_litert(model, targets=[target]).npu_mac_share == 1


@pytest.mark.parametrize("shape", [(1, 4000), (1, 10, 12, 32), (1, 3 * 811)])
def test_a_long_dense_layer_needs_the_flag_and_reports_its_error(shape):
    model = network(shape, layer("dense", 64))
    assert export(model, "tflite", target_npu="axon").after.verdict == "FAIL"
    exported = export(model, "tflite", target_npu="axon", allow_inexact=True)
    errors = np.abs(np.subtract(results(exported.model, 20), results(model, 20), dtype=int))
    deviation = exported.deviation
    assert (exported.after.verdict, errors.max(), deviation.largest) == ("PASS", 1, 1)
    assert deviation.differing / deviation.values == pytest.approx(errors.mean(), abs=0.04)
    with pytest.warns(NpucWarning, match="inexact rewrites were used: .* by up to 1"):
        compile(model, target_npu="axon", allow_inexact=True)


def test_a_concatenation_of_unequal_scales_gets_a_layer_for_each_operand():
    """LiteRT refuses such a file, so a twin with the changes of scale written out judges it."""
    exported = export(network(IMAGE, concat(2, 0.125)), "tflite", target_npu="axon")
    assert (exported.before.verdict, exported.after.verdict) == ("FAIL", "PASS")
    assert exported.after.census["depthwise_conv"] == 2
    twin = network(IMAGE, concat(2, 0.125, unary("QUANTIZE", 0.125)))
    assert_same(results(exported.model), results(twin))


def test_micro_speech_passes_for_axon_with_the_flag(tmp_path):
    line = (
        "export",
        shared("models/micro_speech_int8.tflite"),
        "--target-npu",
        "axon",
        "-o",
        "m.tflite",
    )
    without = command("npuc", *line, cwd=tmp_path)
    assert (without.returncode, "--allow-inexact would fix more" in without.stderr) == (1, True)
    result = command("npuc", *line, "--allow-inexact", cwd=tmp_path)
    assert (result.returncode, "2 layers before, 0 after" in result.stdout) == (0, True)
    assert scan(tmp_path / "m.tflite", target_npu="axon").verdict == "PASS"


def test_onnx_stays_onnx_for_warboy_and_unsigned_codes_become_tflite_for_axon():
    g, zero = Graph(19), np.uint8(100)
    x = g.op("DequantizeLinear", g.input((1, 2, 40, 40), "uint8"), 0.05, zero)
    weights = random_codes(np.random.default_rng(0), (2, 2, 3, 3), "int8") // 2
    y = g.op("Conv", x, g.op("DequantizeLinear", weights, 0.002), dilations=[14, 14])
    model, feed = (
        g.build(g.op("QuantizeLinear", y, 0.05, zero)),
        random_codes(np.random.default_rng(1), (1, 2, 40, 40), "uint8"),
    )
    (expected,) = session(model).run(None, {"x0": feed})
    warboy, axon = export(model, "onnx"), export(model, "tflite", target_npu="axon")
    assert [(x.before.verdict, x.after.verdict) for x in (warboy, axon)] == [("FAIL", "PASS")] * 2
    for (actual,) in (
        session(warboy.model).run(None, {"x0": feed}),
        invoke(litert(axon.model), [feed]),
    ):
        assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(("target", "warns"), [("warboy", True), ("axon", False)])
def test_an_opset_that_the_targets_tools_cannot_read_gets_a_warning(target, warns, tmp_path):
    g = Graph(16)
    y = g.op("GridSample", g.input((1, 2, 4, 4)), g.input((1, 3, 3, 2)))
    (tmp_path / "m.onnx").write_bytes(g.build(y))
    line = "export", "m.onnx", "--target-npu", target, "-o", "out.onnx"
    said = command("npuc", *line, cwd=tmp_path).stderr
    assert "needs opset 16" in said
    assert (f"tools for {target} read only up to opset 13" in said) == warns
