"""The operators of onnxruntime's own domain, as its optimiser and its quantiser write them."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, record_questions
from npuc.frontends import read_module
from npuc.frontends.onnx import CONVERTERS


def convolutions(g, op):
    x, z = g.input((1, 4, 5, 5)), g.input((1, 6, 5, 5))
    forms = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3]}
    forms |= {"Clip": [-1.0, 2.0], "HardSigmoid": [0.1, 0.4]}
    layer = x, reals(0, 6, 2, 3, 3), reals(1, 6)
    yield op("FusedConv", *layer[:2], "", z, group=2, auto_pad="SAME_UPPER")
    for name, values in forms.items():
        given = {"activation": name} | ({"activation_params": values} if values else {})
        yield from (
            op("FusedConv", *layer, *more, group=2, pads=[1] * 4, **given) for more in ([], [z])
        )


def dense_layers(g, op):
    layer = g.input((3, 4)), reals(0, 5, 4), reals(1, 5)
    forms = dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ())
    forms |= dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",))
    forms |= dict.fromkeys(("HardSigmoid", "ParametricSoftplus", "ScaledTanh"), ("alpha", "beta"))
    for name, keys in (forms | {"Selu": ("alpha", "gamma")}).items():
        given = {f"activation_{key}": value for key, value in zip(keys, (0.3, 0.6), strict=False)}
        yield op("FusedGemm", *layer, transB=1, alpha=0.5, beta=2.0, activation=name, **given)


def products(g, op):
    a, b = g.input((3, 3, 3, 3)), g.input((3, 3, 3, 3))
    for flags in np.ndindex(2, 2, 2, 2):
        given = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
        yield op("FusedMatMul", a, b, alpha=0.25, **given)
    yield op("FusedMatMul", a, reals(0, 5, 3), transB=1)
    yield op("FusedMatMul", a, reals(0, 3), transB=1)
    yield op("TransposeMatMul", a, b, transA=1, alpha=2.0)


def transformers(g, op):
    x, skip, (gain, shift, bias) = g.input((2, 3, 8)), g.input((2, 3, 8)), reals(0, 3, 8)
    yield from (op("Gelu", x), op("BiasGelu", x, bias), op("FastGelu", x), op("FastGelu", x, bias))
    yield from (op("QuickGelu", x), op("QuickGelu", x, alpha=1.0))
    yield op("SkipLayerNormalization", x, reals(1, 3, 8), gain, epsilon=0.1)
    yield g.op("SimplifiedLayerNormalization", x, gain, epsilon=0.1, stash_type=1)
    for kind, rest in (("Skip", (shift, bias)), ("SkipSimplified", (bias,))):
        y, *_, total = op(f"{kind}LayerNormalization", x, skip, gain, *rest, outputs=4)
        g.nodes[-1].output[1:3] = "", ""
        yield from (y, total)


def dynamic_products(g, op):
    weights, scales = (reals(0, 8, 5) * 15).astype(np.int8), np.abs(reals(1, 5))
    codes, bias = g.input((2, 3, 8), "uint8"), reals(2, 5)
    yield op("MatMulIntegerToFloat", codes, weights, 0.1, scales, np.uint8(9), "", bias)
    yield op(
        "DynamicQuantizeMatMul", g.input((3, 8)), weights, scales, np.int8([1, 0, 2, 0, 0]), bias
    )


def on_codes(g, op):
    x, q = g.input((1, 4, 4, 4), "uint8"), (0.05, np.uint8(120))
    weights = (reals(0, 3, 4, 2, 2) * 15).astype(np.int8), 0.01, np.int8(0)
    yield op("QLinearConv", x, *q, *weights, *q, np.int32([5, 600, -70]), channels_last=1)
    yield op("NhwcMaxPool", x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    yield op("QLinearAveragePool", x, *q, *q, kernel_shape=[2, 2])
    yield op("QLinearSoftmax", x, *q, 1 / 256, np.uint8(0), opset=13)
    yield op("QLinearConcat", *q, x, *q, x, *q, axis=1)
    yield op("QLinearWhere", np.arange(4) > 1, x, *q, x, 0.1, q[1], *q)
    yield op(
        "QGemm", g.op("Flatten", x, axis=3), *q, weights[0].reshape(4, 12), *weights[1:], "", *q
    )
    yield op("QuantizeLinear", op("DequantizeLinear", x, *q), 0.1, q[1])
    yield from (op(f"QLinear{name}", x, *q, x, *q, *q) for name in ("Add", "Mul"))
    yield from (
        op(f"QLinear{name}", x, *q, *q) for name in ("GlobalAveragePool", "LeakyRelu", "Sigmoid")
    )


def few_bits(g, op):
    x, rng = g.input((2, 3, 40)), np.random.default_rng(0)
    for bits in (2, 4, 8):
        codes = rng.integers(256, size=(5, 3, 2 * bits), dtype=np.uint8)
        zeros = rng.integers(256, size=(5, -(-3 * bits // 8)), dtype=np.uint8)
        layer, sizes = (x, codes, reals(0, 5, 3) / 2**bits), {"K": 40, "N": 5, "block_size": 16}
        yield op("MatMulNBits", *layer, bits=bits, **sizes)
        yield op("MatMulNBits", *layer, zeros, "", reals(1, 5), bits=bits, **sizes)
    yield op("MatMulNBits", x, codes[..., :8], reals(2, 15), reals(3, 5, 3) + 8, **sizes)


FAMILIES = convolutions, dense_layers, products, transformers, dynamic_products, few_bits, on_codes


def model_of(family):
    g = Graph()
    return g.build(*family(g, lambda kind, *x, **k: g.op(f"com.microsoft.{kind}", *x, **k)))


@pytest.mark.parametrize("family", FAMILIES)
def test_native_and_equal(family):
    steps = int(family is on_codes)
    assert assert_equals_onnxruntime(model_of(family), steps=steps).foreign_ops == 0


def test_every_attribute_that_onnxruntime_defines_is_read(monkeypatch):
    def without_a_kernel(g, op):
        q = 0.05, np.uint8(120)
        yield op("QLinearReduceMean", g.input((2, 3), "uint8"), *q, *q, axes=[1], keepdims=1)

    asked = record_questions(monkeypatch)
    for family in (*FAMILIES, without_a_kernel):
        read_module(model_of(family))
    for schema in get_all_operator_schema():
        kind = f"{schema.domain}.{schema.name}".lstrip(".")
        if kind in CONVERTERS and not onnx.defs.has(kind):
            assert kind in asked
            assert set(schema.attributes) <= asked[kind], kind


def test_a_file_that_the_optimiser_saved(tmp_path):
    g = Graph(17)
    y = g.op("Conv", g.input((1, 3, 4, 4)), reals(0, 4, 3, 1, 1), reals(1, 4))
    y = g.op("Reshape", g.op("Clip", y, 0.0, 6.0), [1, 4, 16])
    y = g.op("Div", g.op("MatMul", y, g.op("Transpose", y, perm=[0, 2, 1])), 40.0)
    y = g.op("Gemm", g.op("Flatten", g.op("Mul", y, g.op("Sigmoid", y))), reals(2, 16, 3))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "fused.onnx")
    ort.InferenceSession(g.build(g.op("LeakyRelu", y)), options, ["CPUExecutionProvider"])
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert kinds >= {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu"}
    assert assert_equals_onnxruntime(path).foreign_ops == 0
