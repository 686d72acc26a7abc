"""Models that are half quantised, dynamically quantised or in 16 bits."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from helpers.float_models import decibels, images, run_any, run_onnx, uneven_network
from helpers.onnx_models import Graph, reals
from helpers.reference import build, invoke, litert
from helpers.tflite_models import RELU, Model, weighted_layer
from npuc import compiler, quantizer
from npuc.dialects import graph
from npuc.dialects.tensors import tensor_of
from npuc.quantizer import quantize_model
from npuc.runtime import NpucError, estimate

FORMS = pytest.mark.parametrize("form", ["onnx", "tflite"])
DATA = images(0, 32)


def assert_completed(model, form="onnx", data=DATA, least_db=25, **options):
    """It is accurate on unseen samples, and only the ports' conversions are left to the host."""
    result = quantize_model(model, data[:24], format=form, **options)
    assert decibels(run_any(model, data[24:]), run_any(result.model, data[24:])) > least_db
    figures = estimate(build(result.model, "warboy", fe_args="keep-islands"))
    assert [x.operator for x in figures.layers if x.device == "host"] == ["quantize", "dequantize"]
    assert result.report.float_layers == []
    return result


def integer_layers(model):
    module = compiler.run_passes(compiler.load(model), "graph-pipeline")
    return [op for op in module.walk() if isinstance(op, graph.WeightedOp)]


def rounded(g, x, scale, zero, domain="", **axis):
    codes = g.op(f"{domain}QuantizeLinear", x, scale, zero, **axis)
    return g.op(f"{domain}DequantizeLinear", codes, scale, zero, **axis)


WEIGHTS = reals(0, 8, 3, 3, 3) / 5, reals(1, 8, 8, 3, 3) / 8, reals(2, 5, 8)
SIGNED_ZERO = np.int8(0)
STEPS = 0.03, 0.02, 0.01


def weight_scales(weights):
    """Narrower than the weights, as training leaves them, so no calibration finds them."""
    return np.abs(weights).reshape(len(weights), -1).max(1) / 140


def trained(zero=SIGNED_ZERO, batch_norm=False):
    """Each layer's input and weights are quantised, and no result is."""
    g = Graph()
    filters = [rounded(g, w, weight_scales(w), np.zeros(len(w), "b"), axis=0) for w in WEIGHTS]
    y = g.op("Conv", rounded(g, g.input((1, 3, 10, 10)), STEPS[0], zero), filters[0], reals(3, 8))
    if batch_norm:
        y = g.op("BatchNormalization", y, 1 + reals(4, 8) / 9, *reals(5, 2, 8) / 9, np.ones(8, "f"))
    skip = g.op("MaxPool", g.op("Relu", y), kernel_shape=[2, 2])
    y = g.op("Conv", rounded(g, skip, STEPS[1], zero), filters[1], pads=[1] * 4)
    y = g.op("Flatten", g.op("GlobalAveragePool", g.op("Relu", g.op("Add", y, skip))))
    return g.build(g.op("Gemm", rounded(g, y, STEPS[2], zero), filters[2], transB=1))


@FORMS
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(100)])
def test_trained_scales_and_weights_are_kept(zero, form):
    layers = integer_layers(assert_completed(trained(zero), form).model)
    for layer, weights, step in zip(layers, WEIGHTS, STEPS, strict=True):
        offset = 128 * (zero.dtype == "uint8") - 128 * (layer.x.dtype == "uint8")
        assert (layer.x.quant.scale, layer.x.quant.zero_point + offset) == (np.float32(step), zero)
        scales = weight_scales(weights)
        np.testing.assert_array_equal(tensor_of(layer.filter).quant.scales, scales)
        codes = np.rint(weights.T / scales).T.clip(-128, 127)
        stored = graph.constant_array(layer.filter)
        np.testing.assert_array_equal(np.moveaxis(stored, -1, 1), codes)


def test_a_skip_connection_is_not_clipped_by_its_neighbours_scale():
    g = Graph()
    skip = g.op("Conv", g.input((1, 3, 10, 10)), WEIGHTS[0])
    y = g.op("Conv", rounded(g, skip, 0.004, np.int8(0)), WEIGHTS[1], pads=[1] * 4)
    assert_completed(g.build(g.op("Add", y, skip)))


def test_a_batch_norm_folds_into_trained_weights():
    assert len(integer_layers(assert_completed(trained(batch_norm=True)).model)) == 3


def test_options_override_trained_weights():
    for layer in integer_layers(assert_completed(trained(), per_channel=False).model):
        assert tensor_of(layer.filter).quant.axis is None
    for layer in integer_layers(assert_completed(trained(), reduce_range=True).model):
        assert np.abs(graph.constant_array(layer.filter)).max() <= 64


def test_saved_ranges_and_single_steps_take_a_trained_model():
    result = quantize_model(trained(), DATA, input_type="int8", output_type="int8", rank=True)
    again = quantize_model(trained(), ranges=result.ranges, input_type="int8", output_type="int8")
    assert again.model == result.model
    calibrator = quantizer.Calibrator(model := quantizer.optimize_model(trained()))
    calibrator.collect_data([x[None]] for x in DATA)
    stepwise = quantizer.quantize(model, calibrator.compute_range())
    assert decibels(run_onnx(trained(), DATA), run_onnx(stepwise, DATA)) > 25
    assert [x.x.quant.scale for x in integer_layers(stepwise)] == list(np.float32(STEPS))


def network(depth=8):
    g = Graph(21)
    y = g.op("Conv", g.input((1, 3, 10, 10), name="x"), reals(0, depth, 3, 3, 3), reals(1, depth))
    y = g.op("Clip", y, 0.0, 6.0)
    y = g.op("Relu", g.op("Conv", y, reals(2, 8, depth, 3, 3) / depth, reals(3, 8), strides=[2, 2]))
    y = g.op("Add", y, g.op("Conv", y, reals(4, 8, 1, 3, 3) / 3, group=8, pads=[1] * 4))
    y = g.op("Reshape", g.op("MaxPool", y, kernel_shape=[2, 2]), [1, 8, 4])
    y = g.op("Relu", g.op("Add", g.op("MatMul", y, reals(5, 4, 6)), reals(6, 6)))
    y = g.op("Gemm", g.op("Flatten", y), reals(7, 48, 10) / 7, reals(8, 10))
    model = g.proto(y)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, (1, 10)))
    return model


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = ({"x": x[None]} for x in DATA)

    def get_next(self):
        return next(self.samples, None)


def by_onnxruntime(tool, model, folder, *arguments, **options):
    onnx.save(model, folder / "float.onnx")
    tool(folder / "float.onnx", folder / "q.onnx", *arguments, **options)
    return (folder / "q.onnx").read_bytes()


@FORMS
@pytest.mark.parametrize("style", ["QDQ", "QOperator"])
def test_a_model_with_only_its_convolutions_quantised(style, form, tmp_path):
    options = {"quant_format": quantization.QuantFormat[style], "op_types_to_quantize": ["Conv"]}
    options["activation_type"] = quantization.QuantType.QUInt8
    model = by_onnxruntime(quantization.quantize_static, network(), tmp_path, Reader(), **options)
    assert_completed(model, form)


def test_a_whole_int8_model_is_refused(tmp_path):
    model = by_onnxruntime(quantization.quantize_static, network(), tmp_path, Reader())
    g = Graph()
    y = g.op("Conv", rounded(g, g.op("Sub", g.input((1, 3, 10, 10)), 0.5), 0.03, np.int8(0)),
             rounded(g, WEIGHTS[0], 0.01, np.int8(0)))  # fmt: skip
    float_ends = g.build(g.op("Softmax", rounded(g, y, 0.05, np.int8(0))))
    for whole in (model, float_ends, quantize_model(trained(), DATA).model):
        with pytest.raises(NpucError, match="is quantised already"):
            quantize_model(whole, DATA)


def test_a_float_step_between_int8_layers():
    g, zero = Graph(), np.int8(0)
    first, second = (rounded(g, weights, 0.006, zero) for weights in WEIGHTS[:2])
    y = rounded(g, g.op("Conv", rounded(g, g.input((1, 3, 10, 10)), 0.03, zero), first), 0.04, zero)
    y = g.op("AveragePool", g.op("Tanh", y), kernel_shape=[2, 2])
    assert_completed(
        g.build(rounded(g, g.op("Conv", rounded(g, y, 0.01, zero), second), 0.02, zero))
    )


@FORMS
def test_a_layer_that_was_kept_in_float(form):
    model = uneven_network(spread=2)
    assert_completed(quantize_model(model, DATA, format=form, keep_float="depthwise").model, form)


@pytest.mark.parametrize("contrib", [False, True])
@pytest.mark.parametrize("kind", ["QInt16", "QUInt16"])
def test_16_bit_activations(kind, contrib, tmp_path):
    """onnxruntime leaves the Clip and the ReLUs to the ranges of the codes."""
    options = {"activation_type": quantization.QuantType[kind], "per_channel": True}
    options["extra_options"] = {"UseQDQContribOps": contrib}
    model = by_onnxruntime(quantization.quantize_static, network(), tmp_path, Reader(), **options)
    assert "Relu" not in {node.op_type for node in onnx.load_from_string(model).graph.node}
    layers = integer_layers(assert_completed(model, "tflite" if contrib else "onnx").model)
    assert [x.x.dtype for x in layers] == ["int8"] * 5


@FORMS
def test_16_bit_ranges_still_clip_before_a_concatenation(form):
    g = Graph(21)
    x = g.input((1, 3, 10, 10))
    parts = [rounded(g, g.op("Conv", x, WEIGHTS[0]), step, np.int16(0)) for step in (3e-5, 2e-4)]
    assert_completed(g.build(g.op("Conv", g.op("Concat", *parts, axis=2), WEIGHTS[1])), form)


def test_8_bit_scales_are_kept_among_16_bit_ones():
    g = Graph(21)
    y = g.op("Conv", rounded(g, g.input((1, 3, 10, 10)), 2e-4, np.uint16(30000)), WEIGHTS[0])
    y = g.op("Conv", rounded(g, y, 0.04, np.int8(3)), WEIGHTS[1])
    model = g.build(g.op("Softmax", rounded(g, y, 3e-4, np.int16(0))))
    assert integer_layers(assert_completed(model).model)[1].x.quant.scale == np.float32(0.04)


@pytest.mark.parametrize("float_ports", [True, False])
def test_tflite_with_16_bit_activations(float_ports):
    m, rng, shape = Model(), np.random.default_rng(0), (1, 3, 10, 10)
    y, data = m.tensor(shape, "int16", 2e-4), DATA
    if float_ports:
        m.op("QUANTIZE", [m.input(shape, "float32")], y)
    else:
        m.graph.inputs, data = [y], np.rint(DATA / 2e-4).astype("int16")
    codes = rng.integers(-127, 128, (6, 1, 1, 10), "int8")
    operands = m.constant(codes, 0.004), m.constant(rng.integers(-9e5, 9e5, 6), 8e-7)
    y = m.conv(y, *operands, m.tensor((1, 3, 10, 6), "int16", 3e-4), act=RELU)
    y = m.op("TANH", [m.op("ADD", [y, y], m.like(y), "Add")], m.tensor(m.shape(y), "int16", 2**-15))
    model = m.build(m.op("DEQUANTIZE", [y], m.tensor(m.shape(y), "float32")) if float_ports else y)
    result = quantize_model(model, data, format="tflite")
    expected, actual = (run_any(x, data) for x in (model, result.model))
    assert actual.dtype == expected.dtype
    measured = decibels(expected.astype(float), actual)
    assert measured > 25 and result.report.outputs[0].sqnr_db == pytest.approx(measured, abs=3)
    assert [x.x.dtype for x in integer_layers(result.model)] == ["int8"]


@FORMS
@pytest.mark.parametrize("per_channel", [False, True])
def test_onnxruntimes_dynamic_quantisation(per_channel, form, tmp_path):
    options = {"per_channel": per_channel, "weight_type": quantization.QuantType.QUInt8}
    model = by_onnxruntime(quantization.quantize_dynamic, network(), tmp_path, **options)
    kinds = {node.op_type for node in onnx.load_from_string(model).graph.node}
    assert {"ConvInteger", "MatMulInteger"} <= kinds
    assert len(integer_layers(assert_completed(model, form).model)) == 5


@FORMS
def test_a_dynamically_quantised_embedding_with_attention(form, tmp_path):
    g = Graph(17)
    x = g.op("Gather", reals(0, 50, 16), g.input((1, 6), "int32"))
    q, k, v = (g.op("MatMul", x, reals(seed, 16, 16) / 6) for seed in (1, 2, 3))
    scores = g.op("Softmax", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1])))
    model = g.proto(y := g.op("MatMul", g.op("MatMul", scores, v), reals(4, 16, 8)))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, (1, 6, 8)))
    options = {"weight_type": quantization.QuantType.QUInt8}
    model = by_onnxruntime(quantization.quantize_dynamic, model, tmp_path, **options)
    data = np.random.default_rng(0).integers(0, 50, (32, 6), "int32")
    result = quantize_model(model, data[:24], format=form).model
    assert decibels(run_any(model, data[24:]), run_any(result, data[24:])) > 20
    figures = estimate(build(result, "warboy", fe_args="keep-islands"))
    assert figures.npu_mac_share == 1 and len(integer_layers(result)) == 4


def test_a_conv_integer_whose_sums_outgrow_float32(tmp_path):
    options = {"weight_type": quantization.QuantType.QUInt8}
    model = by_onnxruntime(quantization.quantize_dynamic, network(400), tmp_path, **options)
    assert '"floor"' in str(compiler.load(model))
    assert len(integer_layers(assert_completed(model).model)) == 5


@pytest.mark.parametrize(
    "kind", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat", "DequantizeLinear", "two inputs"]
)
def test_other_spellings_of_dynamic_quantisation(kind):
    g, weights = Graph(), np.random.default_rng(0).integers(-60, 60, (10, 6), "int8")
    x, scales, zeros = (
        g.input((1, 3, 10, 10)),
        np.linspace(0.01, 0.02, 6, dtype="f"),
        weights[0] // 9,
    )
    codes, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    if kind == "DynamicQuantizeMatMul":
        y = g.op(f"com.microsoft.{kind}", x, weights, scales, zeros, reals(0, 6))
    elif kind == "MatMulIntegerToFloat":
        y = g.op(f"com.microsoft.{kind}", codes, weights, scale, scales, zero, zeros, reals(0, 6))
    elif kind == "DequantizeLinear":
        y = g.op("MatMul", g.op(kind, codes, scale, zero), weights * scales)
    else:
        other, its_scale, its_zero = g.op("DynamicQuantizeLinear", g.op("Tanh", x), outputs=3)
        y = g.op("Cast", g.op("MatMulInteger", codes, other, zero, its_zero), to=1)
        y = g.op("Mul", y, g.op("Mul", scale, its_scale))
    assert_completed(g.build(y))


@FORMS
@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
def test_integer_products_with_fixed_scales(kind, form):
    g, zero = Graph(), np.uint8(120)
    shape = (10, 6) if kind == "MatMulInteger" else (4, 3, 3, 3)
    weights = np.random.default_rng(0).integers(0, 256, shape, "uint8")
    codes = g.op("QuantizeLinear", g.input((1, 3, 10, 10)), 0.03, zero)
    y = g.op("Mul", g.op("Cast", g.op(kind, codes, weights, zero, zero), to=1), 3e-4)
    assert_completed(g.build(y), form)


def test_sums_that_are_not_scaled_back_keep_their_meaning():
    g, weights = Graph(), np.random.default_rng(0).integers(0, 60, (10, 6), "uint8")
    codes, _, zero = g.op("DynamicQuantizeLinear", g.input((1, 3, 10, 10)), outputs=3)
    model = g.build(
        g.op("Mul", g.op("Cast", g.op("MatMulInteger", codes, weights, zero), to=1), 0.5)
    )
    result = quantize_model(model, DATA)
    assert decibels(run_onnx(model, DATA), run_onnx(result.model, DATA)) > 15


def test_tflites_dynamic_range():
    m, rng = Model(), np.random.default_rng(0)
    filters = m.constant(rng.integers(-127, 128, (6, 2, 2, 10), "int8"), np.linspace(2e-3, 4e-3, 6))
    x, y = m.input((1, 3, 10, 10), "float32"), m.tensor((1, 3, 10, 6), "float32")
    m.conv(x, filters, m.constant(reals(0, 6)), y, act=RELU)
    weights = m.constant(rng.integers(-127, 128, (4, 180), "int8"), 0.001)
    z = m.op("FULLY_CONNECTED", [y, weights, -1], m.tensor((1, 4), "float32"), "FullyConnected")
    assert_completed(m.build(z), "tflite", least_db=20)


def test_tflite_with_a_float_island_and_int8_ports():
    m, rng = Model(), np.random.default_rng(0)
    y = weighted_layer(m, rng, m.input((1, 4, 4, 3), "int8", 0.05), "conv", 4)
    y = m.op("DEQUANTIZE", [y], m.tensor(m.shape(y), "float32"))
    y = m.conv(y, m.constant(reals(0, 4, 1, 1, 4) / 2), m.constant(reals(1, 4)), m.like(y))
    model = m.build(m.op("QUANTIZE", [y], m.tensor(m.shape(y), "int8", 0.07, 5)))
    data = rng.integers(-128, 128, (16, 1, 4, 4, 3), "int8")
    result = quantize_model(model, data, format="tflite").model
    assert estimate(build(result, "axon")).host_ops == 0
    (expected,), (actual,) = (invoke(litert(x), [data[0]]) for x in (model, result))
    assert np.abs(actual.astype(int) - expected).max() <= 2
