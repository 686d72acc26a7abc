"""Concatenated outputs, rare scores, and how the report judges them."""

import json

import numpy as np
import pytest

from helpers.float_models import decibels, images, run_any, run_onnx
from helpers.onnx_models import Graph, reals
from helpers.paths import command, shared
from npuc import quantizer, runtime
from npuc.compiler.scan import scan
from npuc.frontends import write_model
from npuc.quantizer import Calibrator, ModelEditor, TensorType, quantize_model
from npuc.quantizer.models import prepared
from npuc.reports.quantization import format_quantization
from npuc.runtime import NpucError
from npuc.support.errors import NpucWarning

ONE_TRIAL = {"method": "forecast", "equalize": False, "bias_correction": True}
PIXELS = np.float32([640] * 4 + [1] * 4)


class Detector(Graph):
    """Each head gives 4 rows of boxes up to 640, and then 4 rows of scores up to 1."""

    def __init__(self):
        super().__init__()
        image = self.input((1, 3, 10, 10))
        self.features = self.op("Relu", self.op("Conv", image, reals(0, 8, 3, 3, 3) / 5))

    def logits(self, channels=4, stride=1):
        weights = reals(len(self.nodes), channels, 8, 1, 1) / 3
        return self.op("Conv", self.features, weights, strides=[stride] * 2)

    def scores(self, channels=4, stride=1, **name):
        return self.op("Sigmoid", self.logits(channels, stride), **name)

    def boxes(self, channels=4, stride=1, **name):
        return self.op("Mul", self.scores(channels, stride), 640.0, **name)

    def join(self, *values, axis=1):
        return self.op("Concat", *values, axis=axis)

    def rows(self, value):
        return self.op("Reshape", value, [0, 0, -1])

    def cut(self, value, start, end):
        return self.op("Slice", value, [start], [end], [1])

    def plain(self):
        return self.rows(self.join(self.boxes(name="boxes"), self.scores(name="scores")))

    def levels(self):
        heads = (self.join(self.boxes(4, step), self.scores(4, step)) for step in (1, 2, 4))
        return self.join(*map(self.rows, heads), axis=2)

    def three_parts(self):
        return self.rows(
            self.join(self.join(self.boxes(2), self.boxes(2)), *map(self.scores, (1, 3)))
        )

    def decoded_after_the_levels(self):
        levels = self.join(*(self.rows(self.scores(8, step)) for step in (1, 2)), axis=2)
        return self.join(self.op("Mul", self.cut(levels, 0, 4), 640.0), self.cut(levels, 4, 8))

    def split_again(self):
        both = self.levels()
        scores = self.cut(both, 4, 8)
        return self.join(self.cut(both, 0, 4), self.op("Mul", scores, scores))

    def scaled_after_the_join(self):
        return self.op("Mul", self.rows(self.join(self.scores(), self.scores())), PIXELS[:, None])

    def shifted_and_clipped(self):
        y = self.op("Add", self.plain(), (PIXELS[:, None] > 1) * reals(0, 8, 64))
        return self.op("Clip", y, 0.0, 600.0)

    def picked_and_pooled(self):
        y = self.op("MaxPool", self.join(self.boxes(), self.scores()), kernel_shape=[2, 2])
        y = self.op("Pad", self.rows(y), [0, 0, 0, 0, 0, 2], 0.5)
        return self.op("Gather", y, [50, 3, 17, 4, 30, 31], axis=2)

    def best_rows(self):
        both = self.levels()
        _, best = self.op("TopK", self.cut(both, 4, 5), [84], outputs=2)
        return self.op("GatherElements", both, self.op("Tile", best, [1, 8, 1]), axis=2)

    def assigned(self):
        y = self.rows(self.scores(8))
        boxes = self.op("Mul", self.cut(y, 0, 4), 640.0)
        return self.op("ScatterND", y, np.int64([[[0, n] for n in range(4)]]), boxes)

    def reduced(self):
        return self.op("ReduceMax", self.plain(), axes=[2])

    def summed(self):
        return self.op("Add", self.plain(), self.rows(self.join(self.boxes(), self.scores())))

    def scaled_by_channel(self):
        return self.op("Mul", self.rows(self.scores(8)), PIXELS[:, None])

    def scaled_in_the_weights(self):
        return self.rows(self.op("Mul", self.logits(8), PIXELS[:, None, None]))

    def padded_and_added(self):
        boxes = self.op("Pad", self.boxes(), [0, 0, 0, 0, 0, 4, 0, 0])
        return self.op("Add", boxes, self.op("Pad", self.scores(), [0, 4, 0, 0, 0, 0, 0, 0]))

    def blended_by_a_mask(self):
        y, mask = self.rows(self.scores(8)), np.float32(PIXELS > 1)[:, None]
        return self.op("Add", self.op("Mul", y, 640 * mask), self.op("Mul", y, 1 - mask))

    def scaled_without_a_gap(self):
        sizes = np.float32([640, 200, 60, 8, 1, 1, 1, 1])
        return self.op("Mul", self.rows(self.scores(8)), sizes[:, None])


def detector(head="plain"):
    g = Detector()
    return g.build(getattr(g, head)())


def by_part(model, result):
    """The SQNR of the boxes and of the scores, on samples that calibration did not see."""
    expected, actual = run_onnx(model, images(1, 4)), run_any(result, images(1, 4))
    return [decibels(expected[:, :, x], actual[:, :, x]) for x in (slice(4), slice(4, 8))]


@pytest.mark.parametrize("form", ["onnx", "tflite"])
@pytest.mark.parametrize(
    "head",
    [
        "plain",
        "levels",
        "three_parts",
        "decoded_after_the_levels",
        "split_again",
        "scaled_after_the_join",
        "shifted_and_clipped",
        "picked_and_pooled",
        "assigned",
        "reduced",
        "summed",
        "scaled_by_channel",
        "scaled_in_the_weights",
        "padded_and_added",
        "blended_by_a_mask",
        "scaled_without_a_gap",
    ],
)
def test_boxes_and_scores_keep_their_own_scales(head, form):
    result = quantize_model(model := detector(head), images(0, 12), format=form, **ONE_TRIAL)
    measured = by_part(model, result.model)
    assert min(measured) > 24
    assert result.report.chosen.sqnr_db < min(measured) + 6  # It measures on other samples.


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_rows_that_top_k_picks_keep_their_parts(form):
    """Rows of nearly equal score may change places, so only the sorted scores compare."""
    result = quantize_model(model := detector("best_rows"), images(0, 12), format=form, **ONE_TRIAL)
    expected, actual = (run_any(x, images(1, 4))[:, :, 4] for x in (model, result.model))
    assert decibels(expected, actual) > 24
    assert len(result.report.outputs) == 2


def test_a_transposed_head_from_tflite_keeps_them_too_and_stays_on_the_npu():
    g = Detector()
    model = g.build(g.op("Transpose", g.levels(), perm=[0, 2, 1]))
    result = quantize_model(write_model(prepared(model), "tflite"), images(0, 12), **ONE_TRIAL)
    expected, actual = (run_onnx(x, images(1, 4))[..., 4:] for x in (model, result.model))
    assert decibels(expected, actual) > 24
    assert runtime.estimate(result.model, target_npu="warboy").npu_mac_share == 1
    assert scan(result.model, target_npu="warboy").verdict == "PASS"
    assert scan(result.model, target_npu="axon").verdict == "FAIL"


def test_parts_that_are_split_again_for_other_layers_keep_their_scales():
    g = Detector()
    both = g.op("Transpose", g.join(g.boxes(), g.scores()), perm=[0, 1, 3, 2])
    halves = [g.op("Conv", g.cut(both, n, n + 4), reals(n, 4, 4, 1, 1)) for n in (4, 0)]
    result = quantize_model(model := g.build(*halves), images(0, 12), **ONE_TRIAL)
    assert decibels(*(run_onnx(x, images(1, 4)) for x in (model, result.model))) > 24


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
def test_joins_that_gain_nothing_from_float_stay_int8():
    g = Detector()
    alike = g.join(g.scores(), g.scores())
    read_whole = g.op("Conv", g.op("Relu", g.join(g.boxes(), g.scores())), reals(0, 4, 8, 1, 1))
    levels = g.op("Sigmoid", g.join(g.logits(), g.op("Sub", g.logits(), 5.0)))
    report = quantize_model(g.build(alike, read_whole, levels), images(0, 8), **ONE_TRIAL).report
    assert (report.kept_apart, report.float_layers) == ([], [])


def test_the_sdk_steps_keep_parts_apart_also_for_a_port_with_a_given_range():
    model = quantizer.optimize_model(detector())
    calibrator = Calibrator(model)
    calibrator.collect_data([[images(0)]])
    ranges = dict(calibrator.compute_range())
    assert min(by_part(detector(), quantizer.quantize(model, ranges))) > 24
    (port,) = quantizer.get_output_names(model)
    ModelEditor(model).convert_output_type(port, TensorType.UINT8, (0, 1))
    scores = run_onnx(quantizer.quantize(model, ranges), images(1, 4))[:, :, 4:] / 255
    assert decibels(run_onnx(detector(), images(1, 4))[:, :, 4:], scores) > 24
    ModelEditor(model).convert_output_type(port, TensorType.UINT8)
    with pytest.raises(NpucError, match=r"cannot be uint8: .* would lose its part 'scores'"):
        quantizer.quantize(model, ranges)


def test_an_integer_port_is_refused_or_judged_by_its_one_scale():
    with pytest.raises(NpucError, match=r"cannot be int8: .* would lose its part 'scores'"):
        quantize_model(detector(), images(0, 8), output_type="int8", **ONE_TRIAL)
    g = Detector()
    faint = g.op("Sigmoid", g.op("Sub", g.logits(), 9.0), name="faint")
    model = g.build(g.join(g.scores(), faint))
    assert quantize_model(model, images(0, 8), **ONE_TRIAL).report.chosen.sqnr_db > 15
    with pytest.warns(NpucWarning, match=r"only 0\.\d dB, in Concat\w+, part faint"):
        result = quantize_model(model, images(0, 8), output_type="int8", **ONE_TRIAL)
    assert result.report.kept_apart == []


def test_an_integer_port_takes_a_level_without_objects_and_an_idle_channel():
    g = Detector()
    levels = g.join(g.rows(g.logits()), g.rows(g.op("Sub", g.logits(), 12.0)), axis=2)
    weights = reals(0, 4, 8, 1, 1) * np.float32([1, 1, 1, 1e-3]).reshape(4, 1, 1, 1)
    model = g.build(g.op("Sigmoid", levels), g.op("Conv", g.features, weights))
    with pytest.warns(NpucWarning, match="the outputs' SQNR is only"):
        result = quantize_model(model, images(0, 8), output_type="uint8", method="min-max")
    expected, codes = (run_onnx(x, images(0, 8)) for x in (model, result.model))
    assert decibels(expected / expected.max(), codes / 255) > 20


def test_saved_ranges_keep_the_channels_that_measuring_saved(tmp_path):
    result = quantize_model(model := detector("padded_and_added"), images(0, 8), **ONE_TRIAL)
    assert (len(result.report.float_layers), result.report.lost_channels) == (1, [])
    result.ranges.save(tmp_path / "ranges.json")
    assert quantize_model(model, ranges=tmp_path / "ranges.json").model == result.model


def test_channels_that_stay_lost_are_named():
    with pytest.warns(NpucWarning, match=r"channels Add\w+\[:, 4:8\] are lost, at -?0\.\d dB"):
        result = quantize_model(
            detector("padded_and_added"), images(0, 8), output_type="int8", **ONE_TRIAL
        )
    assert "[:, 4:8]" in format_quantization(result.report)


def test_the_scores_of_an_absent_class_are_not_lost():
    g = Detector()
    y = g.op("Conv", g.features, reals(0, 4, 8, 1, 1) / 3, np.float32([0, 0, 0, -9]))
    report = quantize_model(g.build(g.op("Sigmoid", y)), images(0, 8), **ONE_TRIAL).report
    assert (report.lost_channels, report.float_layers) == ([], [])


def test_the_command_names_the_worst_part(tmp_path):
    g = Detector()
    steep = g.op("Sigmoid", g.op("Mul", g.logits(), 30.0), name="steep")
    (tmp_path / "m.onnx").write_bytes(
        g.build(g.scores(), y := g.join(g.boxes(name="boxes"), steep))
    )
    np.save(tmp_path / "x.npy", images(0, 8))
    flags = "--calibration-data", "x.npy", "-o", "q.onnx", "--report", "r.json"
    result = command("npuc", "quantize", "m.onnx", *flags, cwd=tmp_path)
    report = json.loads((tmp_path / "r.json").read_text())
    chosen, (worst, *others) = report["chosen"], report["outputs"]
    assert worst == {key: chosen[key] for key in worst}
    assert (worst["output"], worst["part"], report["layers"][0]["part"]) == (y, "steep", "steep")
    assert {x["part"] for x in others} == {None, "boxes"}
    assert all(x["sqnr_db"] > worst["sqnr_db"] + 6 for x in others)
    assert f"{y}, part steep  {worst['sqnr_db']:.1f}  chosen" in result.stdout
    assert f"joined in float: {y}" in result.stdout


def rare_object(ending):
    """One pixel of one sample is bright, and only there does a score rise from the background."""
    g, weights = Graph(), np.abs(reals(0, 8, 3, 1, 1))
    data = np.random.default_rng(0).random((9, 3, 96, 96), np.float32)
    data[2, :, 5, 7] = 2.2
    y = g.op("Relu", g.op("Conv", g.input((1, 3, 96, 96)), weights / weights.sum(1, keepdims=True)))
    y = g.op("Conv", y, np.float32([[1] * 8, [0] * 8])[..., None, None], np.float32([-16, 0]))
    y = g.op("Reshape", g.op(ending, y, **{"axis": 1} if ending == "Softmax" else {}), [1, 2, -1])
    return g.build(g.op("Concat", y, g.op("Mul", y, 0.5), axis=2)), data


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
@pytest.mark.parametrize("method", ["forecast", "percentile", "entropy-sym"])
@pytest.mark.parametrize("ending", ["Sigmoid", "Softmax", "Identity"])
def test_the_best_score_is_not_clipped_away(ending, method):
    model, data = rare_object(ending)
    result = quantize_model(model, data, **ONE_TRIAL | {"method": method})
    expected, actual = (run_onnx(x, data[2:3])[0, 0, 0].max() for x in (model, result.model))
    assert expected > 0.8
    assert actual == pytest.approx(expected, abs=0.2 if ending == "Identity" else 0.04)


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
def test_equalising_under_relu6_keeps_the_best_score_of_a_held_out_sample():
    g, data = Graph(), np.random.default_rng(0).random((8, 2, 10, 10), np.float32)
    data[:, 1] /= 20
    data[3, 1, 0, 0] = 1
    y = g.op("Conv", g.input((1, 2, 10, 10)), 5 * np.eye(2, dtype="f")[..., None, None])
    weights = np.float32([0, 2]).reshape(1, 2, 1, 1)
    y = g.op("Conv", g.op("Clip", y, 0.0, 6.0), weights, np.float32([-8]))
    result = quantize_model(model := g.build(g.op("Sigmoid", y)), data, equalize=True)
    expected, actual = (run_onnx(x, data).max() for x in (model, result.model))
    assert actual == pytest.approx(expected, abs=0.04)


def test_a_sample_that_blows_up_both_ways_is_no_best_score():
    g = Graph()
    y = g.op("Conv", g.input((1, 1, 64, 64)), np.ones((1, 1, 1, 1), "f"), name="first")
    model = g.build(g.op("Conv", y, np.float32([1, -1]).reshape(2, 1, 1, 1)))
    data = reals(0, 6, 1, 64, 64)
    data[1, 0, 0, 0] = 500
    calibrator = Calibrator(model, "percentile")
    calibrator.collect_data([[data]])
    assert calibrator.compute_range()["first"][1] < 5


def test_a_warning_tells_a_sample_that_surprised_from_a_poor_model():
    data = images(0, 4)
    data[3] *= 8
    with pytest.warns(NpucWarning, match=r"on those too and gives [2-9]\d\.\d dB"):
        quantize_model(detector("logits"), data, **ONE_TRIAL)


@pytest.mark.filterwarnings("ignore:the outputs. SQNR is only")
@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_users_detectors(form):
    def outputs(name):
        path, data = shared(f"cases/users/{name}.onnx"), np.load(shared(f"cases/users/{name}.npz"))
        result = quantize_model(path, data["x"], samples=24, format=form).model
        return run_onnx(path.read_bytes(), data["x"]), run_any(result, data["x"])

    expected, actual = outputs("mixed_concat")
    assert decibels(expected[24:, :, 4:], actual[24:, :, 4:]) > 20
    expected, actual = outputs("rare_scores")
    assert actual[:24].max() == pytest.approx(expected[:24].max(), abs=0.06)
