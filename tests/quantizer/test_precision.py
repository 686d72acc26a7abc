"""Types beyond int8, and the search for the cheapest mix."""

import json
from functools import cache

import numpy as np
import onnx
import pytest

from helpers import transformers
from helpers.float_models import decibels, images, run_any, run_onnx, uneven_network
from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session
from helpers.paths import command
from helpers.reference import assert_equals_litert, build
from helpers.transformers import WIDTH, sentences
from npuc.quantizer import Ranges, quantize_model
from npuc.runtime import estimate, sync
from npuc.support.errors import NpucError
from npuc.workflows.export import export

ENCODER, DATA, UNSEEN = transformers.encoder(outlier=150), sentences(0, 32), sentences(1, 16)


def sqnr(model, source=ENCODER):
    feeds = [{name: stack[n] for name, stack in UNSEEN.items()} for n in range(16)]
    runners = map(session, (source, model))
    return decibels(*(np.stack([x.run(None, feed)[0] for feed in feeds]) for x in runners))


@cache
def searched(min_snr, target="generic", **options):
    return quantize_model(ENCODER, DATA, min_snr=min_snr, target_npu=target, **options)


def test_the_search_raises_the_outliers_and_leaves_the_rest():
    assert sqnr(quantize_model(ENCODER, DATA).model) < 20
    result = searched(25)
    assert sqnr(result.model) > 25 and result.report.integer_mac_share == 1
    worst = result.report.raised[:2]
    assert {x.operator for x in worst} == {"add", "dense"} and "second_sum" in {
        x.name for x in worst
    }
    assert all(x.to == "int16" and x.sqnr_db < 25 for x in worst)
    assert result.report.int8_layers > 0


def test_more_decibels_cost_more_cycles():
    results = [searched(db) for db in (5, 25, 36, 70)]
    assert results[0].report.raised == []
    assert all(sqnr(x.model) > db for x, db in zip(results, (5, 25, 36, 70), strict=True))
    cycles = [estimate(x.model, target_npu="generic").cycles for x in results[:3]]
    assert cycles == sorted(set(cycles)) and results[3].report.integer_mac_share < 0.5


def test_the_costs_are_the_targets_own():
    """Warboy's host must compute what has 16 bits."""
    on_generic, on_warboy = (searched(25, x).report.raised for x in ("generic", "warboy"))
    assert sum(x.cycles for x in on_warboy) > 10 * sum(x.cycles for x in on_generic)
    assert sqnr(searched(25, "warboy").model) > 25


def test_a_mix_stays_on_generic_and_equals_onnxruntime():
    model = searched(25).model
    layers = estimate(model, target_npu="generic").layers
    on_npu = {x.operator for x in layers if x.device == "npu"}
    assert {"layer_norm", "masked_softmax", "gelu", "matmul"} <= on_npu
    assert not {x.operator for x in layers if x.device == "host"} & on_npu - {"reshape"}
    inputs = [UNSEEN["x"][0], UNSEEN["mask"][0]]
    with sync.create_runner(build(model, "generic")) as runner:
        expected = session(model).run(None, dict(zip(UNSEEN, inputs, strict=True)))[0]
        assert np.abs(runner.run(inputs)[0] - expected).max() < np.abs(expected).max() / 50


@pytest.mark.filterwarnings("ignore:.*TFLite Micro")
@pytest.mark.parametrize("target", ["warboy", "axon", "ethos-u55-128"])
def test_other_targets_fall_back_on_whole_named_layers(target):
    model = quantize_model(transformers.encoder(), DATA).model
    on_host = [x for x in estimate(model, target_npu=target).layers if x.device == "host"]
    wholes = [x for x in on_host if x.operator in ("layer_norm", "masked_softmax")]
    assert [x.operator for x in wholes] == ["layer_norm", "masked_softmax", "layer_norm"]
    assert not any("float" in x.reason for x in wholes)


def test_saved_ranges_hold_the_types(tmp_path):
    result = searched(25, gptq=False)
    result.ranges.save(tmp_path / "ranges.json")
    assert "second_sum" in Ranges.load(tmp_path / "ranges.json").int16
    assert quantize_model(ENCODER, ranges=tmp_path / "ranges.json").model == result.model


@pytest.mark.parametrize("form", ["onnx", "tflite"])
@pytest.mark.parametrize("activation", ["Relu", "SiLU"])
def test_int16_activations(form, activation):
    source = uneven_network(activation)
    narrow, wide = (
        quantize_model(source, images(0), format=form, activations=x, equalize=False).model
        for x in ("int8", "int16")
    )
    expected = run_onnx(source, images(1))
    found = [decibels(expected, run_any(model, images(1))) for model in (narrow, wide)]
    assert found[1] > max(found[0] + 10, 30)


@pytest.mark.parametrize("ports", ["float32", "int8"])
def test_a_mix_in_tflite(ports):
    source, types = uneven_network(), {"input_type": ports, "output_type": ports}
    result = quantize_model(source, images(0), format="tflite", equalize=False, min_snr=27, **types)
    assert result.report.int16_layers and result.report.outputs[0].sqnr_db > 27
    assert_equals_litert(result.model, targets=["generic"])
    if ports == "float32":
        assert decibels(run_onnx(source, images(1)), run_any(result.model, images(1))) > 27


def test_a_float_layers_readers_keep_their_16_bits():
    g = Graph()
    y = g.op("Conv", g.input((1, 3, 10, 10)), reals(0, 8, 3, 3, 3))
    y = g.op("AveragePool", y, kernel_shape=[4, 4], strides=[4, 4])
    source = g.build(g.op("Conv", y, reals(1, 4, 8, 1, 1)))
    result = quantize_model(source, images(0), format="tflite", min_snr=60, target_npu="generic")
    assert decibels(run_onnx(source, images(1)), run_any(result.model, images(1))) > 60


def test_16_bits_between_8_bit_ports():
    ports = {"input_type": "int8", "output_type": "int8"}
    result = quantize_model(
        uneven_network(), images(0), format="tflite", activations="int16", **ports
    )
    assert result.report.outputs[0].sqnr_db > 25
    assert_equals_litert(result.model, targets=["generic"])


@pytest.mark.parametrize("forms", [("onnx", "tflite"), ("tflite", "onnx")])
def test_16_bits_are_exported_to_the_other_format(forms):
    source = uneven_network(spread=2)
    model = quantize_model(source, images(0), format=forms[0], activations="int16").model
    exported = export(model, forms[1], target_npu="generic").model
    assert decibels(run_onnx(source, images(1)), run_any(exported, images(1))) > 30


def test_a_loop_with_int4_weights_is_read_back():
    g = Graph()
    y = g.op(
        "GRU", g.input((6, 1, 8)), reals(0, 1, 24, 8) / 3, reals(1, 1, 24, 8) / 3, hidden_size=8
    )
    model = quantize_model(g.build(y), reals(2, 16, 6, 1, 8), weights="int4").model
    figures = estimate(model, target_npu="generic")
    assert (figures.foreign_ops, figures.npu_mac_share) == (0, 1)


def test_a_quantised_transformer_is_not_quantised_again():
    with pytest.raises(NpucError, match="quantised already"):
        quantize_model(quantize_model(transformers.encoder(), DATA).model, DATA)


def correlated_network():
    g = Graph()
    y = g.op("Conv", g.input((1, 8, 8, 8)), reals(0, 32, 8, 3, 3), pads=[1] * 4, strides=[2, 2])
    y = g.op("Conv", g.op("Relu", y), reals(1, 32, 16, 3, 3) / 9, group=2)
    return g.build(g.op("Gemm", g.op("Flatten", y), reals(2, 128, 10)))


def smooth_images(seed, count):
    return (
        reals(seed, count, 8, 1, 1)
        + reals(seed + 9, count, 1, 8, 8)
        + reals(seed, count, 8, 8, 8) / 8
    )


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_int4_weights_are_stored_packed_and_gptq_helps_them(form):
    source, data, unseen = correlated_network(), smooth_images(0, 64), smooth_images(1, 16)
    whole = quantize_model(source, data, format=form, method="min-max")
    nearest, best = (
        quantize_model(source, data, format=form, method="min-max", weights="int4", gptq=gptq)
        for gptq in (False, None)
    )
    weights = 32 * 72 + 32 * 144 + 1280
    assert len(whole.model) - len(best.model) > 0.45 * weights and best.report.int4_layers == 3
    found = [decibels(run_onnx(source, unseen), run_any(x.model, unseen)) for x in (nearest, best)]
    assert found[1] > found[0] + 2
    if form == "onnx":
        assert_equals_onnxruntime(best.model, [[unseen[:1]]], steps=2)
    else:
        assert_equals_litert(best.model, targets=["generic"])
    before, after = (estimate(x.model, target_npu="generic") for x in (whole, best))
    assert before.constant_bytes - after.constant_bytes == weights // 2
    assert after.cold_cycles < before.cold_cycles


def test_the_search_gives_some_weights_8_bits_again():
    source, data, unseen = correlated_network(), smooth_images(0, 64), smooth_images(1, 16)
    result = quantize_model(source, data, weights="int4", min_snr=18, target_npu="generic")
    assert "int8" in {x.to for x in result.report.raised} and result.report.int4_layers
    assert decibels(run_onnx(source, unseen), run_onnx(result.model, unseen)) > 18


def test_a_norms_outlier_channel_is_smoothed_into_the_weights():
    g, gain = Graph(), np.where(np.arange(WIDTH) == 5, 60, 1).astype("f")
    y = transformers.layer_norm(g, g.input((1, 12, WIDTH)), gain=gain)
    source = g.build(g.op("MatMul", y, reals(0, WIDTH, WIDTH) / np.sqrt(gain)[:, None] ** 2))
    data, unseen = reals(1, 32, 12, WIDTH), reals(2, 8, 12, WIDTH)
    plain, smoothed = (
        decibels(
            run_onnx(source, unseen),
            run_onnx(quantize_model(source, data, equalize=x).model, unseen),
        )
        for x in (False, None)
    )
    assert smoothed > max(plain + 10, 28)


@pytest.mark.filterwarnings("ignore:the outputs' SQNR is only")
def test_a_residual_stream_keeps_its_small_channels_beside_a_massive_one():
    g, massive = Graph(), np.zeros((12, WIDTH), "f")
    massive[0, 5] = 3e4
    x = g.op("Add", transformers.linear(g, g.input((1, 12, WIDTH)), 0), massive)
    x = g.op("Add", x, transformers.linear(g, transformers.rms_norm(g, x), 1))
    source = g.build(transformers.linear(g, transformers.rms_norm(g, x), 2))
    data, unseen = reals(1, 16, 12, WIDTH), reals(2, 8, 12, WIDTH)
    plain, smoothed = (
        quantize_model(source, data, activations="int16", equalize=x).model for x in (False, None)
    )
    found = [decibels(run_onnx(source, unseen), run_onnx(x, unseen)) for x in (plain, smoothed)]
    assert found[1] > found[0] + 8
    on_host = [
        x.operator for x in estimate(smoothed, target_npu="generic").layers if x.device == "host"
    ]
    assert on_host == ["quantize", "dequantize"]


def test_ranges_of_a_layers_pieces_keep_it_in_pieces():
    """Release 1 saved such ranges."""
    g = Graph()
    source = g.build(transformers.silu(g, g.op("MatMul", g.input((1, 4)), reals(0, 4, 4))))
    ranges = {"x0": (-4, 4), "MatMul0_0": (-8, 8), "Sigmoid1_0": (0, 1), "Mul2_0": (-1, 8)}
    result = quantize_model(source, ranges=ranges)
    assert result.report.int8_layers == 3 and not result.report.float_layers
    assert decibels(*(run_onnx(x, reals(1, 16, 4)) for x in (source, result.model))) > 25


def test_a_front_with_weights_stays_float_up_to_its_logarithm():
    g = Graph()
    power = g.op("MatMul", g.input((1, 8, 8)), np.eye(8, dtype="f") + np.eye(8, k=1, dtype="f"))
    y = g.op("Relu", g.op("MatMul", g.op("Log", g.op("Add", power, 1e-6)), reals(0, 8, 64)))
    source = g.build(g.op("MatMul", y, reals(1, 64, 4)))
    data, unseen = (np.exp(4 * reals(seed, 32, 8, 8)) for seed in (2, 3))
    result = quantize_model(source, data)
    assert decibels(run_onnx(source, unseen), run_onnx(result.model, unseen)) > 25
    assert result.report.integer_mac_share > 0.9


def test_the_command_says_what_it_raised(tmp_path):
    (tmp_path / "model.onnx").write_bytes(ENCODER)
    np.savez(tmp_path / "data.npz", **DATA)
    given = tmp_path / "model.onnx", "--calibration-data", tmp_path / "data.npz"
    written = "-o", tmp_path / "q.onnx", "--report", tmp_path / "report.json"
    text = command(
        "npuc", "quantize", *given, *written, "--min-snr", 25, "--target-npu", "generic"
    ).stdout
    assert "second_sum" in text and "100.0% of the MACs in integers" in text
    raised = json.loads((tmp_path / "report.json").read_text())["raised"]
    assert raised[0].keys() == {"name", "operator", "to", "sqnr_db", "cycles"}
    assert "com.microsoft" in {x.domain for x in onnx.load(tmp_path / "q.onnx").opset_import}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_snr": 20, "samples": 7}, "needs 8 or more"),
        ({"min_snr": float("nan")}, "at least 0 and below 100|finite"),
        ({"min_snr": 60, "output_type": "int8"}, "the widest types reach only"),
        ({"target_npu": "generic"}, "give both"),
        ({"min_snr": 20, "target_npu": "generik"}, "generic"),
        ({"activations": "int16", "method": "mse"}, "give no --method"),
        ({"weights": "int2"}, "int4"),
        ({"ranges": {}, "activations": "int16"}, "settles the types"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(NpucError, match=message):
        quantize_model(uneven_network(), images(0), **options)
