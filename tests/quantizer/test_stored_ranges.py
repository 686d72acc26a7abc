"""Saved ranges, such as release 1's for a model whose fused operators were foreign then."""

import pytest

from helpers.float_models import decibels
from helpers.onnx_models import Graph, reals, session
from helpers.paths import FIXTURES
from npuc.quantizer import quantize_model

DATA = reals(0, 8, 3, 6, 6)


def network():
    g = Graph()
    x = g.op("Conv", g.input((1, 3, 6, 6)), reals(0, 4, 3, 1, 1))
    x = g.op("Relu", g.op("com.microsoft.FusedMatMul", x, x, alpha=0.05, transB=1))
    x = g.op("Add", g.op("com.microsoft.FusedConv", x, reals(1, 4, 4, 1, 1)), reals(2, 4, 1, 1))
    x = g.op("CumSum", g.op("com.microsoft.BiasGelu", x, reals(3, 6)), [2])
    return g.build(g.op("Conv", x, reals(4, 2, 4, 1, 1)))


def quality(model):
    return decibels(*(session(x).run(None, {"x0": DATA[:1]})[0] for x in (network(), model)))


def test_a_range_stays_with_the_result_of_its_operator():
    result = quantize_model(network(), ranges=FIXTURES / "ranges1-fused/network.json")
    fresh = quantize_model(network(), DATA, method="min-max", equalize=False)
    assert {"FusedMatMul1_0_1", "FusedConv3_0", "BiasGelu5_0_1"} <= result.ranges.keys()
    for name, span in result.ranges.items():
        assert span == pytest.approx(fresh.ranges[name], abs=0.01), name
    assert quality(result.model) > 25


def test_todays_ranges_keep_their_names():
    fresh = quantize_model(network(), DATA, method="min-max")
    assert quantize_model(network(), ranges=fresh.ranges).model == fresh.model


def test_a_file_of_version_2_keeps_its_types():
    g = Graph()
    y = g.op("MatMul", g.input((1, 4)), reals(0, 4, 4), name="first")
    model = g.build(g.op("Tanh", g.op("MatMul", y, reals(1, 4, 4), name="second"), name="last"))
    report = quantize_model(model, ranges=FIXTURES / "ranges2/network.json").report
    assert (report.int16_layers, report.float_layers) == (2, ["last"])
