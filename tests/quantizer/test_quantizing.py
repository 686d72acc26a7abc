"""Whole quantisations, judged in LiteRT and onnxruntime."""

import json

import numpy as np
import onnxruntime as ort
import pytest

from helpers.float_models import decibels, images, run_any, run_onnx, uneven_network
from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session
from helpers.paths import DIGITS, command, shared
from helpers.reference import assert_equals_litert
from npuc.compiler.scan import scan
from npuc.quantizer import quantize_model
from npuc.support.errors import NpucWarning


def score(model, data=None, **options):
    result, test = quantize_model(model, images(0) if data is None else data, **options), images(1)
    return decibels(run_onnx(model, test), run_any(result.model, test))


@pytest.mark.parametrize(
    ("name", "data", "form", "least"),
    [
        ("ic_resnet8_float.tflite", "cifar10", "onnx", 874),
        ("ic_resnet8.h5", "cifar10", "tflite", 874),
        ("mnist_float.onnx", "mnist", "onnx", 983),
        ("mnist_float.onnx", "mnist", "tflite", 983),
    ],
)
def test_real_models_keep_their_accuracy(name, data, form, least, tmp_path):
    x, y = (shared(f"data/{data}_{part}.npy") for part in "xy")
    path = tmp_path / f"int8.{form}"
    path.write_bytes(quantize_model(shared(f"models/{name}"), x, samples=200, format=form).model)
    guesses = run_any(path.read_bytes(), np.load(x).astype(np.float32)).argmax(-1).reshape(-1)
    assert (guesses == np.load(y)).sum() >= least
    assert command("python", shared("tools/check_models.py"), path).returncode == 0
    assert scan(path, target_npu="axon").verdict == "PASS"


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
@pytest.mark.parametrize("activation", ["Relu", "SiLU", "HardSwish"])
@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_equalising_saves_narrow_channels(activation, form):
    model = uneven_network(activation)
    assert score(model, format=form) > score(model, format=form, equalize=False) + 6


def test_written_files_equal_the_simulator():
    model = uneven_network("SiLU")
    assert_equals_litert(quantize_model(model, images(0), format="tflite").model)
    coded = quantize_model(model, images(0), output_type="int8").model
    assert assert_equals_onnxruntime(coded).npu_mac_share == 1


def test_onnxruntimes_integer_kernels_agree_too():
    """Its default ones saturate on x86 without VNNI, unless the weights have 7 bits."""
    feed = {"image": images(1)[:1]}
    for narrow in (False, True):
        model = quantize_model(uneven_network(), images(0), reduce_range=narrow).model
        fused = ort.InferenceSession(model) if narrow else session(model, fused=True)
        np.testing.assert_array_equal(fused.run(None, feed), session(model).run(None, feed))


@pytest.mark.parametrize("after", ["Concat", "MaxPool", "Identity"])
def test_what_goes_into_a_pool_is_not_clipped_to_the_range_of_its_means(after):
    g = Graph()
    y = g.op("Relu", g.op("Conv", g.input((1, 3, 10, 10)), reals(0, 4, 3, 1, 1)))
    y = g.op("AveragePool", y, kernel_shape=[5, 5])
    options = {"Concat": {"axis": 1}, "MaxPool": {"kernel_shape": [2, 2]}}.get(after, {})
    assert (
        score(g.build(g.op(after, *[y] * (1 + (after == "Concat")), **options)), format="tflite")
        > 30
    )


def test_data_of_one_value_gets_a_warning():
    with pytest.warns(NpucWarning, match="one value throughout"):
        quantize_model(uneven_network(), images(0) * 0)


@pytest.mark.filterwarnings("ignore:the channels .* are lost")
def test_per_channel_weights_and_bias_correction_each_help():
    fixed = {"method": "min-max", "equalize": False}
    g = Graph()
    sizes = np.geomspace(1, 50, 40, dtype="f")[:, None, None, None]
    weights = reals(0, 40, 3, 10, 10) * sizes
    model = g.build(
        g.op("Conv", g.input((1, 3, 10, 10)), weights - weights.mean((1, 2, 3), keepdims=True))
    )
    data = images(0) + 8

    def error(**options):
        result = quantize_model(model, data, **fixed, **options).model
        return np.abs((run_any(result, data) - run_any(model, data)).mean(0)).mean()

    assert error(bias_correction=False, per_channel=False) > 1.5 * error(bias_correction=False)
    assert error(bias_correction=False, per_channel=False) > 2 * error(
        bias_correction=True, per_channel=False
    )


def test_auto_measures_on_samples_that_it_did_not_calibrate_on():
    data = images(0, 40)
    data[3::4] *= 8  # Just the held-out ones, which every range then clips.
    with pytest.warns(NpucWarning, match="the outputs' SQNR is only"):
        report = quantize_model(uneven_network(), data).report
    assert (report.samples, report.held_out) == (40, 10)
    assert max(trial.sqnr_db for trial in report.trials) < 10
    assert len({trial.method for trial in report.trials}) == 6
    assert report.chosen.sqnr_db > max(trial.sqnr_db for trial in report.trials) - 3 * 0.8


@pytest.mark.parametrize("form", ["onnx", "tflite"])
@pytest.mark.parametrize("method", ["auto", "entropy", "percentile-sym"])
def test_dead_channels_and_constant_tensors(form, method):
    g, weights = Graph(), reals(0, 4, 3, 1, 1)
    weights[0], weights[1] = 0, 1e-30
    x = g.input((1, 3, 10, 10))
    y = g.op("Conv", x, weights, np.float32([2.5, -1.5, 0, 0]))
    never = g.op("Relu", g.op("Conv", x, weights, np.float32([-99] * 4)))
    steady = g.op("Conv", never, reals(1, 4, 4, 1, 1), np.float32([3, 1, -2, 0.5]))
    model = g.build(g.op("Add", g.op("Add", y, never), steady))
    result = quantize_model(model, images(0), format=form, method=method).model
    actual, expected = run_any(result, images(0)), run_any(model, images(0))
    assert np.abs(actual - expected)[:, :, :2].max() < 0.15
    assert decibels(expected, actual) > 20


def test_what_is_infinite_or_has_no_int8_form_stays_float():
    g = Graph(17)
    y = g.op(
        "Add", g.op("Tanh", g.input((1, 3, 10, 10))), np.float32([0] * 9 + [-np.inf]), name="mask"
    )
    y = g.op(
        "LayerNormalization", g.op("Softmax", y, name="softmax"), np.ones(10, "f"), name="norm"
    )
    result = quantize_model(g.build(y), images(0))
    assert result.report.float_layers == ["mask", "softmax"]
    in_tflite = quantize_model(g.build(y), images(0), format="tflite")
    assert in_tflite.report.float_layers == ["mask", "softmax", "norm"]
    assert score(g.build(y)) > 30


def test_the_command_ranks_layers_keeps_them_in_float_and_reuses_ranges(tmp_path):
    (tmp_path / "m.onnx").write_bytes(uneven_network())
    np.save(tmp_path / "x.npy", images(0))

    def quantize(output, *flags):
        result = command("npuc", "quantize", "m.onnx", "-o", output, *flags, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result, (tmp_path / output).read_bytes()

    data = "--calibration-data", "x.npy"
    result, plain = quantize("a.onnx", *data, "--no-equalize", "--report", "r.json")
    assert "calibrating: 18 of 18 samples" in result.stderr
    worst = json.loads((tmp_path / "r.json").read_text())["layers"][0]
    assert (worst["name"].split(";")[0], worst["share"] > 0.8) == ("stem", True)
    result, mixed = quantize(
        "b.onnx", *data, "--no-equalize", "--keep-float", "stem", "--keep-float", "depth*"
    )
    assert "2 in float\n  float: stem;" in result.stdout
    expected = run_any(uneven_network(), images(1))
    assert (
        decibels(expected, run_any(mixed, images(1)))
        > decibels(expected, run_any(plain, images(1))) + 6
    )
    _, first = quantize("c.tflite", *data, "--save-ranges", "ranges.json")
    assert quantize("d.tflite", "--ranges", "ranges.json")[1] == first


@pytest.mark.parametrize(
    ("model", "flags", "status", "message"),
    [
        ("m.onnx", "-o q.bin", 2, "must end in .onnx or .tflite"),
        ("m.onnx", "-o q.onnx --method entropie", 2, "did you mean 'entropy'"),
        ("m.onnx", "-o q.onnx --keep-float stam", 2, "did you mean 'stem'"),
        ("m.onnx", "-o none/q.onnx", 1, "its folder does not exist"),
        (DIGITS, "-o q.onnx", 1, "is quantised already"),
    ],
)
def test_bad_use_is_one_line_and_writes_nothing(model, flags, status, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(uneven_network())
    np.save(tmp_path / "x.npy", images(0))
    result = command(
        "npuc", "quantize", model, "--calibration-data", "x.npy", *flags.split(), cwd=tmp_path
    )
    assert (result.returncode, result.stderr.count("\n"), message in result.stderr) == (
        status,
        1,
        True,
    )
    assert len(list(tmp_path.iterdir())) == 2
