"""The keys of a build file that change arithmetic, and what a build says about operators."""

import csv

import numpy as np
import pytest

from helpers.c_programs import assert_c_equals_simulator, run_embedded
from helpers.paths import command
from helpers.reference import invoke, litert
from helpers.tflite_models import RELU, Model, random_codes, weighted_layer
from helpers.workspaces import LABELS, SAMPLES, build_job, variants
from npuc.runtime import estimate
from npuc.runtime.c import SOURCES

WIDE = {"disable_op_quantization": True}


def outputs(folder, name="m"):
    path = folder / f"outputs/nrf_axon_model_{name}_test_inference_labels_.csv"
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]
    return np.array([row[5:] for row in rows], np.int64)


def program(folder, name="m"):
    return (folder / f"intermediate/nrf_axon_model_{name}_.enf").read_bytes()


def assert_c_agrees(folder, result, data):
    flag = f"-DNPUC_MODEL={result.name}"
    printed = run_embedded(SOURCES / "test/model_test.c", folder, 100_000, flag)
    assert printed.endswith(b"PASS\n")
    assert_c_equals_simulator(program(folder, result.name), [[x[None]] for x in data])


def softmax(m, x):
    return m.op("SOFTMAX", [x], m.tensor(m.shape(x), "int8", 1 / 256, -128), "Softmax", beta=1.0)


def linear_model(kind, tail=None, **options):
    """A layer that maps a pixel of 8 channels, its samples, and its results in float64."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 8) if kind == "dense" else (1, 1, 1, 8), "int8", 0.02)
    y = weighted_layer(m, rng, x, kind, 8, **options)
    model = m.build(tail(m, y) if tail else y)
    peer, data = litert(model), random_codes(rng, (20, *m.shape(x)[1:]), "int8")
    details = peer.get_tensor_details()
    weights, bias = (peer.get_tensor(int(x) + n).astype(np.float64) for n in (1, 2))
    scales = details[int(x) + 1]["quantization_parameters"]["scales"].astype(np.float64)
    matrix = np.diag(weights.ravel()) if kind == "depthwise" else weights.reshape(8, 8)
    (x_scale, x_zero), (scale, zero) = m.quant(x), m.quant(y)
    reals = ((data.reshape(20, 8) - float(x_zero)) @ matrix.T + bias) * scales * x_scale
    low = 0 if options.get("act") == RELU else (-128 - zero) * scale
    return model, data, reals.clip(low, (127 - zero) * scale)


@pytest.mark.parametrize(
    ("kind", "options"), [("dense", {}), ("conv", {"act": RELU}), ("depthwise", {})]
)
def test_an_int32_output_holds_the_sums_that_int8_rounds(kind, options, tmp_path):
    model, data, reals = linear_model(kind, **options)
    settings = {"test_data": data, "header_file_test_vector_cnt": 2, "op_radix": 20}
    job, told = build_job(tmp_path, tflite_model=model, **settings, **WIDE)
    assert job.code == 0 and "gains no precision" not in told
    np.testing.assert_allclose(outputs(tmp_path) / 2**20, reals, atol=2e-6)
    assert estimate(program(tmp_path)).host_ops == 0
    assert_c_agrees(tmp_path, job.variants[0], data)


def test_an_int32_softmax_reads_unrounded_logits(tmp_path):
    model, data, logits = linear_model("dense", softmax)
    settings = {"test_data": data, "header_file_test_vector_cnt": 2}
    (result,) = variants(tmp_path, tflite_model=model, **settings, **WIDE)
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(outputs(tmp_path) / 2**24, shares, atol=1e-6)
    assert_c_agrees(tmp_path, result, data)


def test_an_int32_sigmoid_is_not_rounded_and_a_pool_says_that_it_is(tmp_path):
    m, data = Model(), random_codes(np.random.default_rng(0), (5, 2, 2, 1), "int8")
    x = m.input((1, 2, 2, 1), "int8", 0.05)
    y = m.op("LOGISTIC", [x], m.tensor(m.shape(x), "int8", 1 / 256, -128))
    model = m.build(y, m.pool("MAX_POOL_2D", x, (2, 2), (2, 2), 0))
    _, told = build_job(tmp_path, tflite_model=model, test_data=data, **WIDE)
    reals = (data.reshape(5, 4) - float(m.quant(x)[1])) * 0.05
    np.testing.assert_allclose(outputs(tmp_path) / 2**24, 1 / (1 + np.exp(-reals)), atol=1e-6)
    assert told.count("gains no precision") == 1


def test_normalized_scales_take_less_flash_and_move_a_layer_by_at_most_a_step(tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    model = m.build(weighted_layer(m, rng, m.input((1, 8, 8, 1), "int8", 0.05), "conv", 32))
    data = random_codes(rng, (20, 8, 8, 1), "int8")
    settings = {"test_data": data, "header_file_test_vector_cnt": 1}
    exact, small = variants(
        tmp_path, tflite_model=model, normalize_scaleshift=[False, True], **settings
    )
    assert exact.flash_bytes - small.flash_bytes >= 4 * 32 - 16
    peer = litert(model)
    reference = np.stack([invoke(peer, [x[None]])[0].ravel() for x in data])
    np.testing.assert_array_equal(outputs(tmp_path, exact.name), reference)
    assert np.abs(outputs(tmp_path, small.name) - reference).max() == 1
    assert_c_agrees(tmp_path, small, data[:2])


def test_the_precision_threshold_applies_to_every_variant(tmp_path):
    blends = (SAMPLES // 2 + SAMPLES[::-1] // 2) if SAMPLES.dtype == "int8" else SAMPLES / 2
    sweep = {"skip_softmax_op": [False, True], "disable_op_quantization": [False, True]}
    tested = {"test_data": blends, "test_labels": LABELS, "precision_threshold": 0.9}
    plain, wide, logits, wide_logits = variants(tmp_path, **sweep, **tested)
    unsure = (outputs(tmp_path, wide.name).max(axis=1) < 0.9 * 2**24).sum()
    assert 0 < wide.inconclusive == wide_logits.inconclusive == unsure < 20
    assert 0 < logits.inconclusive == plain.inconclusive < 20


def leaky(m, x):
    return m.op("LEAKY_RELU", [x], m.like(x), "LeakyRelu", alpha=0.1)


def sigmoid(m, x):
    return m.op("LOGISTIC", [x], m.tensor(m.shape(x), "int8", 1 / 256, -128))


def flattened(m, x):
    return m.op("RESHAPE", [x, m.constant(np.array([1, 1, 8], "int32"))], m.like(x, (1, 1, 8)))


def dequantised(m, x):
    return m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32"))


@pytest.mark.parametrize(
    ("tail", "relu", "settings", "lines"),
    [
        (softmax, False, {}, []),
        (softmax, True, {"skip_softmax_op": True}, ["INFO: -901"]),
        (softmax, True, {}, ["WARN: -902"]),
        (leaky, True, {}, ["WARN: -909"]),
        (leaky, False, {}, ["INFO: -910"]),
        (flattened, False, {}, ["INFO: -914"]),
        (dequantised, False, {}, ["INFO: -917"]),
        (sigmoid, True, {}, ["WARN: -921"]),
    ],
)
def test_the_log_has_the_vendors_codes_for_operators(tail, relu, settings, lines, tmp_path):
    """As a converter leaves it, the ReLU's range starts at the least code."""
    m = Model()
    x, weights = m.input((1, 8), "int8", 0.02), m.constant(np.eye(8, dtype="int8"), 1.0, 0)
    y = m.tensor((1, 8), "int8", 0.02, -128)
    m.op("FULLY_CONNECTED", [x, weights], y, "FullyConnected", fusedActivationFunction=RELU * relu)
    variants(tmp_path, tflite_model=m.build(tail(m, y)), **settings)
    log = (tmp_path / "logs/job.log").read_text().splitlines()
    assert [line[:10] for line in log if line[6:8] == "-9"] == lines


def test_a_variable_has_its_code(tmp_path):
    model = b"""graph.model do {
      %x = graph.input "x" : tensor<1x4x!graph.quant<i8, 0.5, 0>>
      %s = graph.state "sum" 0 : tensor<1x4x!graph.quant<i8, 0.5, 0>>
      %y = graph.add %x, %s : tensor<1x4x!graph.quant<i8, 0.5, 0>>
      graph.update %s, %y
      graph.output "y" %y
    }"""
    variants(tmp_path, tflite_model=model)
    assert "INFO: -913: sum is a persistent" in (tmp_path / "logs/job.log").read_text()


def test_one_layer_on_the_cpu_is_no_reason_to_say_that_no_macs_are_on_the_npu(tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    x = weighted_layer(m, rng, m.input((1, 40, 40, 1), "int8", 0.05), "conv", 4)
    model = m.build(weighted_layer(m, rng, x, "conv", 2, stride=(40, 40)))
    data = random_codes(rng, (1, 40, 40, 1), "int8")
    job, told = build_job(
        tmp_path, tflite_model=model, test_data=data, header_file_test_vector_cnt=1
    )
    assert job.code == 0 and 0 < estimate(program(tmp_path)).npu_mac_share < 1
    assert "-918: the vendor's compiler would reject" in told and "none of its MACs" not in told


SAVE = """
import keras, numpy as np
x = np.random.default_rng(0).normal([-4, 0, 3], [1, 5, 2], (50, 8, 8, 3)).astype("f")
(norm := keras.layers.Normalization()).adapt(x)
model = keras.Sequential([keras.Input(x.shape[1:]), norm, keras.layers.Conv2D(4, 3)])
model.save("m.keras"), np.save("x.npy", x), np.save("y.npy", model(x))
"""


def test_a_keras_normalization_layer_runs_on_the_npu(tmp_path):
    assert command("python", "-c", SAVE, cwd=tmp_path).returncode == 0
    files = {"float_model": "m.keras", "train_data": "x.npy", "test_data": "x.npy"}
    job, told = build_job(tmp_path, tflite_model=None, **files)
    assert job.code == 0 and "would reject" not in told
    assert estimate(program(tmp_path)).host_ops == 0
    peer = litert((tmp_path / "outputs/m.tflite").read_bytes())
    scale, zero = peer.get_output_details()[0]["quantization"]
    expected = np.load(tmp_path / "y.npy").reshape(50, -1)
    np.testing.assert_allclose((outputs(tmp_path) - zero) * scale, expected, atol=6 * scale)


@pytest.mark.parametrize("shape", [(1, 4), (1, 3, 5, 4)])
def test_a_quantised_normalization_runs_on_the_npu_with_litert_s_values(shape, tmp_path):
    m = Model()
    x, means = m.input(shape, "int8", 0.05), np.array([-128, -3, 40, 127], "int8")
    y = m.op("SUB", [x, m.constant(means, 0.03, 11)], m.tensor(shape, "int8", 0.07, -9), "Sub")
    factors = m.constant(np.array([9, 50, 100, 127], "int8"), 0.01, -128)
    model = m.build(m.op("MUL", [y, factors], m.tensor(shape, "int8", 0.1, 0), "Mul"))
    data = np.stack([np.full(shape[1:], code, "int8") for code in range(-128, 128)])
    variants(tmp_path, tflite_model=model, test_data=data)
    assert estimate(program(tmp_path)).host_ops == 0
    peer = litert(model)
    expected = [invoke(peer, [x[None]])[0].ravel() for x in data]
    np.testing.assert_array_equal(outputs(tmp_path), expected)
