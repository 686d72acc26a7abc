"""QOperator and QDQ forms become integer kernels, and agree with onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals
from helpers.reference import build
from helpers.tflite_models import random_codes
from npuc.runtime import sync


def is_all_integer(model):
    return b"f32>" not in build(model, target_ir="graph")


@pytest.mark.parametrize("powers_of_two", [False, True])
@pytest.mark.parametrize(
    ("codes", "weights"), [("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")]
)
def test_qlinear_conv_equals_the_integer_kernel_at_ties(codes, weights, powers_of_two):
    rng, g = np.random.default_rng(0), Graph()
    exponents = rng.uniform(-20, -1, 64)
    scales = np.float32(2 ** (np.round(exponents) if powers_of_two else exponents))
    ties = np.round((rng.integers(-90, 90, 64) + 0.5) / scales).astype(np.int32)
    zero = np.array(0 if codes == "int8" else 127, codes)
    x = g.input((1, 1, 16, 16), codes)
    filters = np.ones((64, 1, 1, 1), weights), scales, np.zeros(64, weights)
    model = g.build(g.op("QLinearConv", x, 0.5, zero, *filters, 0.5, zero, ties))
    sweep = np.arange(256).astype(codes).reshape(1, 1, 16, 16)
    assert assert_equals_onnxruntime(model, [[sweep]]).npu_mac_share == 1
    assert is_all_integer(model)


def operators(g, dtype):
    def quant(scale, zero):
        return scale, np.array(zero + (128 if dtype == "uint8" else 0), dtype)

    rng = np.random.default_rng(0)
    a, b = ((g.input((1, 4, 6, 6), dtype), *quant(*q)) for q in ((0.04, 3), (0.07, -9)))
    rows, y = (g.input((3, 8), dtype), *quant(0.02, 5)), quant(0.06, 1)
    matrix = random_codes(rng, (8, 5), dtype) // 2, *quant(0.01, 0)
    ms = "com.microsoft.QLinear"
    return {
        "Add": lambda: g.op(f"{ms}Add", *a, *b, *y),
        "Mul": lambda: g.op(f"{ms}Mul", *a, *b, *quant(0.3, 0)),
        "Sigmoid": lambda: g.op(f"{ms}Sigmoid", *a, *quant(1 / 256, -128)),
        "LeakyRelu": lambda: g.op(f"{ms}LeakyRelu", *a, *y, alpha=0.2),
        "Concat": lambda: g.op(f"{ms}Concat", *y, *a, *b, axis=1),
        "AveragePool": lambda: g.op(f"{ms}AveragePool", *a, *y, kernel_shape=[3, 3], pads=[1] * 4),
        "GlobalAveragePool": lambda: g.op(
            f"{ms}GlobalAveragePool", *a, *quant(0.01, 0), channels_last=1
        ),
        "Softmax": lambda: g.op(f"{ms}Softmax", *a, *quant(1 / 256, -128), axis=1, opset=13),
        "Where": lambda: g.op(f"{ms}Where", reals(0, 6) > 0, *a, *b, *y),
        "MatMul": lambda: g.op("QLinearMatMul", *rows, *matrix, *y),
        "BatchedMatMul": lambda: g.op("QLinearMatMul", *a, *b, *quant(0.9, 0)),
        "Gemm": lambda: g.op(
            "com.microsoft.QGemm", *rows, *matrix, np.int32([9, 0, -900, 70, 3000]), *y
        ),
    }


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("name", operators(Graph(), "int8"))
def test_qoperators(name, dtype):
    g = Graph()
    model = g.build(operators(g, dtype)[name]())
    assert assert_equals_onnxruntime(model, steps=1, fused=dtype == "uint8").foreign_ops == 0
    assert is_all_integer(model)


def test_a_quantisation_aware_export_with_float_weights_and_batch_norm():
    g = Graph()

    def fake(x, scale, zero=0, **axis):
        zero = np.full(np.shape(scale), zero, np.int8)
        return g.op(
            "DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, **axis), scale, zero, **axis
        )

    x = g.op("DequantizeLinear", g.input((1, 3, 8, 8), "int8"), 0.05, np.int8(4))
    weights = fake(g.constant(reals(0, 4, 3, 3, 3)), np.float32([0.03, 0.04, 0.05, 0.06]), axis=0)
    y = g.op("Conv", g.op("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1]), weights, reals(1, 4))
    y = g.op("BatchNormalization", y, np.float32([1, -2, 0.5, 1]), *np.abs(reals(2, 3, 4)) + 0.5)
    model = g.build(g.op("QuantizeLinear", g.op("Clip", y, 0.0, 6.0), 0.1, np.int8(-20)))
    assert assert_equals_onnxruntime(model, steps=1).npu_mac_share == 1
    assert is_all_integer(model)


def test_arithmetic_with_one_real_number_is_a_table():
    g = Graph()
    x = g.op("DequantizeLinear", g.input((1, 256), "int8"), 0.05, np.int8(4))
    results = g.op("Div", x, 6.0), g.op("Sub", np.float32([[0.33]]), x)
    model = g.build(*(g.op("QuantizeLinear", y, 0.03, np.int8(-9)) for y in results))
    assert_equals_onnxruntime(model, [[np.arange(256).astype(np.int8)[None]]])
    assert is_all_integer(model)


def test_scales_along_an_axis_of_an_activation():
    g = Graph()
    quant = np.float32([0.01, 0.02, 0.5]), np.int8([0, 5, -7])
    codes = g.op("QuantizeLinear", g.input((2, 3, 5)), *quant)
    assert_equals_onnxruntime(g.build(codes, g.op("DequantizeLinear", codes, *quant)))


def test_dynamic_quantisation():
    g = Graph()
    codes, scale, zero = g.op("DynamicQuantizeLinear", g.input((4, 16)), outputs=3)
    sums = g.op(
        "MatMulInteger", codes, random_codes(np.random.default_rng(0), (16, 3), "uint8"), zero
    )
    model = g.build(g.op("Mul", g.op("Cast", sums, to=1), scale))
    assert assert_equals_onnxruntime(model).foreign_ops == 0


ZERO = np.int8(0)


def grouped(g, x, work, zero=ZERO):
    """`work` between a dequantise and a quantise."""
    return g.op("QuantizeLinear", work(g.op("DequantizeLinear", x, 0.04, zero)), 0.03, zero)


@pytest.mark.parametrize("kind", ["gelu", "mish", "batch norm"])
def test_several_float_operators_in_one_group_become_one_layer(kind):
    g = Graph()
    work = {
        "gelu": lambda x: g.op("Mul", x, g.op("Add", g.op("Erf", g.op("Div", x, 1.414)), 1.0)),
        "mish": lambda x: g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))),
        "batch norm": lambda x: g.op(
            "BatchNormalization", x, np.float32([0, 2, -1]), *reals(0, 2, 3), np.float32([1, 2, 3])
        ),
    }[kind]
    model = g.build(grouped(g, g.input((1, 3, 16, 16), "int8"), work))
    assert assert_equals_onnxruntime(model, steps=1).host_ops == 0


def test_weights_of_four_bits_are_widened():
    g = Graph(21)
    g.constants.append(
        helper.make_tensor("w", TensorProto.INT4, (4, 2), [-8, 7, 1, 0, 3, -2, 5, 4])
    )
    weights = g.op("DequantizeLinear", "w", 0.1)
    model = g.build(grouped(g, g.input((3, 4), "int8"), lambda x: g.op("MatMul", x, weights)))
    assert assert_equals_onnxruntime(model, steps=1).npu_mac_share == 1


def test_resizing_codes_truncates():
    g = Graph()
    y = g.op("Resize", g.input((1, 2, 5, 5), "uint8"), "", np.float32([1, 1, 2, 2]), mode="linear")
    assert assert_equals_onnxruntime(g.build(y)).host_ops == 0


@pytest.mark.parametrize("channels", [3, 600])
def test_integer_convolutions_are_exact_past_float32s_integers(channels):
    g, rng = Graph(), np.random.default_rng(0)
    weights = rng.integers(200, 256, (2, channels, 3, 3), "uint8")
    y = g.op(
        "ConvInteger", g.input((1, channels, 4, 4), "uint8"), weights, np.uint8(3), np.uint8(90)
    )
    assert assert_equals_onnxruntime(g.build(y)).foreign_ops == 0


def test_unsigned_codes_reach_a_target_of_int8_alone():
    g, zero = Graph(), np.uint8(120)
    weights = g.op(
        "DequantizeLinear", random_codes(np.random.default_rng(0), (4, 3, 3, 3), "int8"), 0.001
    )
    y = grouped(g, g.input((1, 3, 8, 8), "uint8"), lambda x: g.op("Conv", x, weights), zero)
    y = grouped(g, y, lambda x: g.op("Relu", g.op("Pad", x, [0, 1, 0, 0] * 2)), zero)
    model = g.build(y)
    assert_equals_onnxruntime(model, steps=1)
    assert sync.create_runner(build(model, "axon", check_values=True)).estimate().npu_mac_share == 1
