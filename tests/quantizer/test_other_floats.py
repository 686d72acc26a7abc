"""Float16 and float64 models quantise as their float32 form does."""

import numpy as np
import onnx
import pytest

from helpers.float_models import decibels, images, run_any, run_onnx
from helpers.onnx_models import Graph, reals
from helpers.paths import FIXTURES, shared
from helpers.tflite_models import RELU, Model
from npuc import quantizer, runtime
from npuc.quantizer import Calibrator, quantize_model

ONE_TRIAL = {"method": "min-max", "equalize": True, "bias_correction": True}
DATA = images(0, 8).astype(np.float16)


def network(inner="float32", ports=None, last=None):
    """Weights and data are exact in float16, so that every form has the same ones."""
    g, ports, last = Graph(), ports or inner, last or inner

    def weights(dtype, *shape):
        return (reals(len(shape), *shape) / 3).astype(np.float16).astype(dtype)

    def cast(value, old, new):
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(new))
        return value if old == new else g.op("Cast", value, to=code)

    y = cast(g.input((1, 3, 10, 10), ports, "x"), ports, inner)
    if inner != "float64":  # Nothing runs a convolution of float64.
        y = g.op("Relu", g.op("Conv", y, weights(inner, 4, 3, 3, 3), name="stem"), name="relu")
        y = g.op("Add", y, g.op("Conv", y, weights(inner, 4, 4, 1, 1), name="branch"), name="sum")
        y = g.op("MaxPool", y, kernel_shape=[4, 4], name="pool")
    y = cast(g.op("Reshape", y, [1, -1, 5], name="rows"), inner, last)
    y = g.op("Tanh", g.op("MatMul", y, weights(last, 5, 6), name="dense"), name="tanh")
    cast(g.op("Transpose", y, perm=[0, 2, 1], name="turn"), last, ports)
    g.nodes[-1].output[0] = "y"
    return g.build("y")


def host_layers(model):
    return runtime.estimate(model, target_npu="warboy").host_ops


@pytest.mark.parametrize(
    ("inner", "ports", "last"),
    [
        ("float16", "float16", "float16"),
        ("float16", "float32", "float16"),
        ("float16", "float16", "float32"),
        ("float32", "float32", "float64"),
    ],
)
@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_they_give_the_codes_of_their_float32_form(inner, ports, last, form):
    results = [
        quantize_model(model, DATA, format=form, **ONE_TRIAL)
        for model in (network(), network(inner, ports, last))
    ]
    ports = ports if form == "onnx" else "float32"
    expected, actual = (
        run_any(results[0].model, np.float32(DATA)),
        run_any(results[1].model, DATA.astype(ports)),
    )
    np.testing.assert_array_equal(actual, expected.astype(ports), strict=True)
    assert results[1].report.float_layers == []
    assert host_layers(results[1].model) == host_layers(results[0].model) + 2 * (ports != "float32")


def test_a_float64_model_gets_dense_layers_and_keeps_its_ports():
    model, data = network("float64"), DATA.astype(np.float64)
    result = quantize_model(model, data, rank=True, **ONE_TRIAL)
    assert {x.operator for x in result.report.layers} == {"input", "dense", "tanh"}
    assert decibels(run_onnx(model, data), actual := run_onnx(result.model, data)) > 25
    assert actual.dtype == np.float64


def test_a_foreign_operator_keeps_its_float16():
    g, weights = Graph(), reals(0, 3, 3, 1, 1).astype(np.float16)
    y = g.op("Conv", g.input((1, 3, 10, 10), "float16"), weights)
    y = g.op("LpPool", y, kernel_shape=[2, 2], name="foreign")
    model = g.build(g.op("Conv", y, weights))
    result = quantize_model(model, DATA, **ONE_TRIAL)
    assert result.report.float_layers == ["foreign"]
    assert decibels(*(np.float32(run_onnx(x, DATA)) for x in (model, result.model))) > 25


def test_integers_that_pass_through_float64_stay_exact():
    g = Graph()
    wide = g.op("Add", g.op("Cast", g.input((1, 2), "int64"), to=11), np.float64(2))
    model, data = g.build(g.op("Cast", wide, to=7)), np.int64([[2**40 + 1, 3]])
    np.testing.assert_array_equal(run_onnx(quantize_model(model, data).model, data)[0], data + 2)


def test_integer_ports_take_the_place_of_the_casts():
    ports = {"input_type": "int8", "output_type": "uint8", "format": "tflite"}
    half, single = (
        quantize_model(network(x), DATA, **ports, **ONE_TRIAL).model for x in ("float16", "float32")
    )
    codes = np.int8(DATA * 20)
    np.testing.assert_array_equal(run_any(half, codes), run_any(single, codes), strict=True)


def test_the_sdk_steps_take_the_ranges_of_the_float32_form():
    calibrator = Calibrator(network())
    calibrator.collect_data([[DATA]])
    result = quantizer.quantize(
        quantizer.optimize_model(network("float16")), calibrator.compute_range()
    )
    assert decibels(run_onnx(network(), np.float32(DATA)), run_onnx(result, DATA)) > 20


def test_ranges_that_were_saved_with_the_casts_open():
    model = network("float16")
    result = quantize_model(model, ranges=FIXTURES / "ranges1-float16/network.json")
    fresh = quantize_model(model, DATA, **ONE_TRIAL | {"equalize": False})
    assert result.ranges.keys() == fresh.ranges.keys()
    for name, span in fresh.ranges.items():
        assert result.ranges[name] == pytest.approx(span, abs=0.01)
    assert decibels(*(np.float32(run_onnx(x, DATA)) for x in (model, result.model))) > 20


def test_tflite_with_float16_weights():
    m = Model()

    def stored(*shape):
        halves = m.constant(reals(0, *shape).astype(np.float16))
        return m.op("DEQUANTIZE", [halves], m.tensor(shape, "float32"))

    inputs = [m.input((1, 300), "float32"), stored(8, 300), stored(8)]
    y = m.tensor((1, 8), "float32")
    m.op("FULLY_CONNECTED", inputs, y, "FullyConnected", fusedActivationFunction=RELU)
    model, data = m.build(y), np.float32(DATA).reshape(-1, 300)
    result = quantize_model(model, data, format="tflite", **ONE_TRIAL).model
    assert decibels(run_any(model, data), run_any(result, data)) > 30
    assert host_layers(result) == 2


def test_a_chain_of_float16_convolutions_costs_little_more_than_in_float32():
    data = reals(0, 4, 8, 32, 32)
    half, single = (
        quantize_model(shared(f"cases/formats/half-chain{x}.onnx"), data, **ONE_TRIAL).model
        for x in ("", ".float32")
    )
    slow, fast = (runtime.estimate(x, target_npu="warboy-2pe").cycles for x in (half, single))
    assert slow <= 1.2 * fast
    assert decibels(run_onnx(single, data), run_onnx(half, np.float16(data))) > 30
