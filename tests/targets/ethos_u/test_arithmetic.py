"""The NPU equals LiteRT's reference kernels, or else TFLite Micro, and a scan says which."""

import json

import numpy as np
import pytest

from helpers.micro import run_in_micro
from helpers.onnx_models import Graph
from helpers.paths import command, shared
from helpers.random_layers import side_by_side
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from npuc import compiler
from npuc.compiler.pipelines.interpreter import interpret, signature_of
from npuc.compiler.scan import scan
from npuc.dialects import dfg
from npuc.dialects.structure import ops_of
from npuc.runtime import sync

TARGET = "ethos-u55-128"


def selected(model):
    """The `dfg` module, seeded inputs and its outputs for them."""
    module = compiler.lower(model, "dfg", target_npu=TARGET)
    inputs = random_inputs(signature_of(module), np.random.default_rng(0))
    return module, inputs, list(interpret(module, [inputs])[0].outputs.values())


def on_cpu(module):
    ops = (op for op in ops_of(module, dfg.KernelOp) if op.device == "host")
    return {op.operator or op.kernel.name for op in ops}


@pytest.mark.parametrize(
    "name",
    [
        *("ad_int8", "hello_world_int8", "ic_resnet8_int8", "kws_int8", "micro_speech_int8"),
        *("mnist_uint8", "mobilenet_v1_025_uint8", "mobilenet_v2_int8", "rnnoise_int8"),
        *("ssd_mobilenet_v3_int8", "sww_int8", "vww_int8", "wakeword_stream_int8"),
    ],
)
def test_the_corpus_runs_on_the_npu_and_equals_litert(name):
    model = shared(f"models/{name}.tflite").read_bytes()
    module, inputs, outputs = selected(model)
    assert not on_cpu(module)
    assert_same(outputs, invoke(litert(model), inputs))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_dense_layers_round_once(dtype):
    model = side_by_side(["dense"] * 6, dtype, seed=0)
    _, inputs, outputs = selected(model)
    assert_same(outputs, invoke(litert(model), inputs))
    assert scan(model, target_npu=TARGET).warnings == []


def test_16_bit_dense_layers_equal_tflite_micro():
    model = side_by_side(["dense"] * 6, "int16", seed=0)
    with sync.create_runner(build(model, TARGET, check_values=True)) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        assert_same(runner.run(inputs), run_in_micro(model, inputs, outputs=6))
    found = scan(model, target_npu=TARGET)
    assert found.verdict == "PASS" and found.warnings
    assert all("(dense): no mode of the chip" in warning for warning in found.warnings)


def coding(g, scale, zero, dtype="int8"):
    return g.constant(scale, "float32"), g.constant(zero, dtype)


def qdq_model():
    """Layers that TFLite writes as they are, and with a requantisation after them."""
    g, rng = Graph(opset=13), np.random.default_rng(0)

    def rounded(x, scale, zero):
        return g.op(
            "DequantizeLinear",
            g.op("QuantizeLinear", x, *coding(g, scale, zero)),
            *coding(g, scale, zero),
        )

    x = g.op("DequantizeLinear", g.input((1, 16, 8, 8), "int8"), *coding(g, 0.03, 3))
    weights = g.constant(rng.integers(-127, 127, (16, 16, 3, 3)), "int8")
    y = g.op("Conv", x, g.op("DequantizeLinear", weights, *coding(g, 0.004, 0)), pads=[1] * 4)
    y = rounded(g.op("Add", x, rounded(y, 0.2, -5)), 0.25, 1)
    y = rounded(g.op("AveragePool", y, kernel_shape=[2, 2]), 0.125, 0)
    y = rounded(g.op("Resize", y, "", g.constant([1, 1, 2, 2], "float32"), mode="linear"), 0.1, 9)
    y = rounded(g.op("Tanh", y), 0.01, 0)
    y = g.op("Softmax", g.op("Flatten", rounded(g.op("GlobalAveragePool", y), 0.004, 0)))
    return g.build(g.op("QuantizeLinear", y, *coding(g, 0.002, -128)))


def errors(model):
    """The first output on the NPU, less the model's own."""
    module, inputs, outputs = selected(model)
    assert not on_cpu(module)
    (expected,) = interpret(compiler.lower(model, "graph"), [inputs])[0].outputs.values()
    assert len(np.unique(expected)) > 4
    return outputs[0].astype(int) - expected


def test_an_onnx_model_stays_on_the_npu():
    assert np.abs(errors(qdq_model())).max() <= 1


@pytest.mark.parametrize(
    "window",
    [{"kernel_shape": [8, 8]}, {"kernel_shape": [3, 3]}, {"kernel_shape": [3, 3], "pads": [1] * 4}],
)
def test_an_average_keeps_the_precision_of_a_finer_scale(window):
    g = Graph(opset=13)
    x = g.op("DequantizeLinear", g.input((1, 64, 8, 8), "int8"), *coding(g, 0.73, 3))
    y = g.op("QuantizeLinear", g.op("AveragePool", x, **window), *coding(g, 0.1, -7))
    wrong = np.abs(errors(g.build(y)))
    assert wrong.max() <= 1 and wrong.mean() < 0.03


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_an_onnx_convolution_rounds_once(dtype):
    """Only ties may differ. At this scale, rounding twice would change one result in eight."""
    g, rng = Graph(opset=21), np.random.default_rng(0)
    x = g.op("DequantizeLinear", g.input((1, 1, 64, 64), dtype), *coding(g, 1, 0, dtype))
    weights = g.constant(rng.integers(-3, 4, (8, 1, 1, 1)), "int8")
    y = g.op("Conv", x, g.op("DequantizeLinear", weights, *coding(g, 65 / 512, 0)))
    wrong = np.abs(errors(g.build(g.op("QuantizeLinear", y, *coding(g, 1, 0, dtype)))))
    assert wrong.max() <= 1 and wrong.mean() < 0.005


@pytest.mark.parametrize("name", ["kws_qdq", "ic_resnet8_qdq"])
def test_the_onnx_corpus_stays_near_its_source(name):
    module, inputs, outputs = selected(model := shared(f"models/{name}.onnx").read_bytes())
    assert on_cpu(module) <= {"quantize", "dequantize", "softmax", "copy"}
    expected = interpret(compiler.lower(model, "graph"), [inputs])[0].outputs.values()
    assert_same(outputs, list(expected), tolerance=0.02)


def test_a_scan_names_the_layers_that_round_differently(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(qdq_model())
    text = command("npuc", "scan", path, "--target-npu", TARGET)
    found = json.loads(command("npuc", "scan", path, "--target-npu", TARGET, "--json").stdout)
    assert (text.returncode, found["verdict"]) == (0, "PASS")
    assert any("add" in warning and "the nearest" in warning for warning in found["warnings"])
    assert all(f"WARN: {warning}\n" in text.stdout for warning in found["warnings"])
