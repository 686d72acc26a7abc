"""The NPU equals LiteRT's reference kernels, or else TFLite Micro, and a scan says which."""

import json

import numpy as np
import pytest

from helpers.micro import run_in_micro
from helpers.onnx_models import Graph
from helpers.paths import command, shared
from helpers.random_layers import side_by_side
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from npuc import compiler, frontends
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


def qdq_model():
    """Layers that TFLite writes as they are, and with a requantisation after them."""
    g, rng = Graph(opset=13), np.random.default_rng(0)

    def coding(scale, zero):
        return g.constant(scale, "float32"), g.constant(zero, "int8")

    def rounded(x, scale, zero):
        return g.op(
            "DequantizeLinear",
            g.op("QuantizeLinear", x, *coding(scale, zero)),
            *coding(scale, zero),
        )

    x = g.op("DequantizeLinear", g.input((1, 16, 8, 8), "int8"), *coding(0.03, 3))
    weights = g.constant(rng.integers(-127, 127, (16, 16, 3, 3)), "int8")
    y = g.op("Conv", x, g.op("DequantizeLinear", weights, *coding(0.004, 0)), pads=[1] * 4)
    y = rounded(g.op("Add", x, rounded(y, 0.2, -5)), 0.25, 1)
    y = rounded(g.op("AveragePool", y, kernel_shape=[2, 2]), 0.125, 0)
    y = rounded(g.op("Resize", y, "", g.constant([1, 1, 2, 2], "float32"), mode="linear"), 0.1, 9)
    y = rounded(g.op("Tanh", y), 0.01, 0)
    y = g.op("Softmax", g.op("Flatten", rounded(g.op("GlobalAveragePool", y), 0.004, 0)))
    return g.build(g.op("QuantizeLinear", y, *coding(0.002, -128)))


def exported(model):
    return frontends.write_model(compiler.lower(model, "graph", target_npu=TARGET), "tflite")


def test_an_onnx_model_equals_its_export_in_tflite_micro():
    module, inputs, outputs = selected(model := qdq_model())
    assert not on_cpu(module)
    (expected,) = run_in_micro(exported(model), inputs)
    assert len(np.unique(expected)) > 4
    assert_same(outputs, [expected])


@pytest.mark.parametrize("name", ["kws_qdq", "ic_resnet8_qdq"])
def test_the_onnx_corpus_equals_its_export_in_tflite_micro(name):
    module, inputs, outputs = selected(model := shared(f"models/{name}.onnx").read_bytes())
    assert on_cpu(module) <= {"quantize", "dequantize", "softmax", "copy"}
    assert_same(outputs, run_in_micro(exported(model), inputs), tolerance=1e-6)


def test_a_scan_names_the_layers_that_round_differently(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(qdq_model())
    text = command("npuc", "scan", path, "--target-npu", TARGET)
    found = json.loads(command("npuc", "scan", path, "--target-npu", TARGET, "--json").stdout)
    assert (text.returncode, found["verdict"]) == (0, "PASS")
    assert any("add" in warning and "TFLite Micro" in warning for warning in found["warnings"])
    assert all(f"WARN: {warning}\n" in text.stdout for warning in found["warnings"])
