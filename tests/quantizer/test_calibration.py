"""Methods, streaming, the ranges file and the steps of Warboy's SDK."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.float_models import decibels, images, run_onnx, uneven_network
from helpers.onnx_models import Graph, reals, session
from helpers.paths import FIXTURES
from npuc import quantizer
from npuc.passes.quantize.scales import Coding, quantize_weights
from npuc.quantizer import CalibrationMethod, Calibrator, ModelEditor, Ranges, TensorType
from npuc.quantizer.histogram import Observer
from npuc.quantizer.methods import forecast_range, pick_range
from npuc.runtime import NpucError


def observed(*samples):
    seen = Observer()
    for sample in samples:
        seen.add(np.float32(sample))
    return seen


def calibrated(model, data, method=CalibrationMethod.MIN_MAX_ASYM):
    calibrator = Calibrator(model, method)
    calibrator.collect_data([x[None]] for x in data)
    return calibrator.compute_range()


@pytest.mark.parametrize("method", CalibrationMethod)
def test_each_method_gives_a_usable_model(method):
    model = quantizer.optimize_model(onnx.load_from_string(uneven_network(spread=2)))
    ranges = calibrated(model, images(0), method)
    assert all(low == -high for low, high in ranges.values()) == method.symmetric
    result, test = quantizer.quantize(model, ranges), images(1)
    assert decibels(run_onnx(uneven_network(spread=2), test), run_onnx(result, test)) > 20
    zeros = [x for x in onnx.load_from_string(result).graph.initializer if not x.dims]
    codes = [onnx.numpy_helper.to_array(x) for x in zeros if x.data_type == onnx.TensorProto.INT8]
    assert any(codes) != method.symmetric


def test_methods_clip_a_long_tail_and_min_max_does_not():
    values = np.random.default_rng(0).laplace(size=1_000_000)
    seen = observed(*np.split(values, 10))
    ranges = {m.value: pick_range(seen, m, 99.9) for m in CalibrationMethod if not m.symmetric}
    assert ranges.pop("min-max") == pytest.approx((values.min(), values.max()))
    assert ranges["percentile"] == pytest.approx(np.percentile(values, [0.05, 99.95]), abs=0.01)
    assert all(
        values.min() <= low < -5 and 5 < high < values.max() for low, high in ranges.values()
    )

    def error(span):
        return np.mean((Coding.covering(*span).rounded(np.float32(values)) - values) ** 2)

    assert error(ranges["mse"]) <= min(map(error, [*ranges.values(), (seen.low, seen.high)])) * 1.02


def test_a_forecast_leaves_room_only_where_samples_disagree():
    assert forecast_range(observed(*([[0, n]] for n in (1, 2, 4, 7))), True)[1] > 8
    assert forecast_range(observed(*[[[0, 6]]] * 4), True) == pytest.approx((0, 6), abs=0.01)


@given(st.lists(st.floats(2**-20, 2**20), min_size=1, max_size=5))
def test_the_histogram_is_the_same_in_any_order(sizes):
    samples = [reals(n, 50) * size for n, size in enumerate(sizes)]
    forward, backward = observed(*samples), observed(*samples[::-1])
    assert (forward.counts.sum(), forward.reach) == (50 * len(sizes), backward.reach)
    assert np.abs(np.cumsum(forward.counts - backward.counts)).max() <= 50 * (len(sizes) - 1)
    assert forward.reach / 2 <= max(-forward.low, forward.high) < forward.reach


@given(st.floats(1e-4, 10), st.floats(1e-3, 1), st.floats(1e-3, 1))
def test_no_sum_lies_near_a_rounding_boundary(peak, x, y):
    (scale,) = quantize_weights(np.array([[peak]]), np.zeros(1), Coding(x, 0), y, True, None).scales
    multiplier = scale * x / y
    if multiplier > 2e-4:
        steps = np.arange(int(255 / multiplier) + 1) * multiplier
        assert np.abs(steps % 1 - 0.5).min() > min(multiplier, 1 / 500) / 2 - 5e-5
        assert peak / 127 * 0.9999 <= scale < peak / 127 * 1.011


def test_memory_does_not_grow_with_the_samples(tmp_path):
    g = Graph()
    model, peaks = g.build(g.op("Tanh", g.input((1, 4096)))), []
    for count in (8, 40, 800):
        np.savez_compressed(tmp_path / "data.npz", np.ones((count, 4096), "f") * reals(0, 4096))
        tracemalloc.start()
        quantizer.quantize_model(model, tmp_path / "data.npz", method="min-max")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 800 * 4096 * 4 / 20


def test_batches_count_as_their_samples_and_ranges_serve_both_forms_of_a_model():
    model = uneven_network()
    optimised, calibrator = quantizer.optimize_model(model), Calibrator(model)
    calibrator.collect_data([batch] for batch in np.split(images(0), 4))
    assert calibrator.compute_range() == calibrated(model, images(0))
    results = [
        run_onnx(quantizer.quantize(form, calibrated(other, images(0))), images(1))
        for form, other in ((model, optimised), (optimised, model))
    ]
    np.testing.assert_array_equal(*results)


def test_a_calibrator_needs_data():
    calibrator = Calibrator(uneven_network(), CalibrationMethod.MSE_SYM)
    with pytest.raises(RuntimeError, match="call collect_data first"):
        calibrator.compute_range()
    with pytest.raises(NpucError, match="the calibration data is empty"):
        calibrator.collect_data([])


def test_ranges_survive_json_in_both_forms(tmp_path):
    model = uneven_network()
    ranges = calibrated(model, images(0))
    ranges.save(tmp_path / "own.json")
    (tmp_path / "plain.json").write_text(json.dumps(ranges), "utf-16")
    own, plain = (Ranges.load(tmp_path / f"{name}.json") for name in ("own", "plain"))
    assert own == plain == ranges
    assert quantizer.quantize(model, own) == quantizer.quantize(model, ranges)
    assert quantizer.quantize(model, plain) == quantizer.quantize(model, own, bias_correction=False)


def test_stored_ranges_open():
    ranges = Ranges.load(FIXTURES / "ranges1/uneven.json")
    result, test = quantizer.quantize(uneven_network(), ranges), images(1)
    assert ranges.gains
    assert decibels(run_onnx(uneven_network(), test), run_onnx(result, test)) > 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is not JSON"),
        ('{"image": [1, 0]}', "must be finite and in order"),
        ('{"image": [0, NaN]}', "must be finite and in order"),
        ('{"image": "01"}', "must be two numbers"),
        ('{"image": [0, 1], "image": [0, 2]}', "is there twice"),
        ('{"version": 3, "ranges": {}}', "its version is 3"),
        (
            '{"version": 2, "ranges": {}, "int16": "image"}',
            "int16 must be a list of tensors' names",
        ),
        ('{"version": 1, "range": {}}', "did you mean 'ranges'"),
        ('{"imag": [0, 1]}', "not this model's: unknown tensor 'imag'; did you mean 'image'"),
    ],
)
def test_a_bad_file_of_ranges_is_refused(text, message, tmp_path):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(NpucError, match=message):
        quantizer.quantize(uneven_network(), Ranges.load(tmp_path / "r.json"))


def test_edited_ports_take_pixels_and_give_codes():
    g = Graph()
    model = quantizer.optimize_model(g.build(g.op("Sqrt", g.input((1, 256)))))
    (x,), (y,) = quantizer.get_pure_input_names(model), quantizer.get_output_names(model)
    editor = ModelEditor(model)
    editor.convert_input_type(x, TensorType.UINT8)
    editor.convert_output_type(y, TensorType.UINT8, (0, 2))
    ranges = calibrated(model, np.linspace(0.1, 0.9, 256)[None])
    pixels = np.arange(256, dtype=np.uint8)[None]
    (codes,) = session(quantizer.quantize(model.SerializeToString(), ranges)).run(None, {x: pixels})
    assert codes.dtype == np.uint8
    assert np.abs(codes - np.sqrt(pixels / 255) * 127.5)[0, :225].max() <= 1
    with pytest.raises(NpucError, match="unknown input"):
        editor.convert_input_type(y, TensorType.UINT8)
