"""A foreign operator's MACs count against the NPU's share, or make that share unknown."""

import numpy as np
import onnx
import pytest

from helpers.paths import shared
from helpers.reference import build
from helpers.tflite_models import Model
from npuc.compiler.scan import scan
from npuc.frontends.foreign_work import Count, UnknownWork
from npuc.frontends.onnx.work import count_onnx
from npuc.frontends.tflite.work import count_tflite
from npuc.reports.profile import profile_page
from npuc.reports.scan import format_scan
from npuc.reports.summary import summarise
from npuc.runtime import estimate
from npuc.runtime.on_chip import load_estimate


def onnx_model(inputs, body, opset=17, constants=""):
    head = f'<ir_version: 9, opset_import: ["": {opset}, "mine": 1]>'
    model = onnx.parser.parse_model(f"{head} g ({inputs}) => (float y) {constants} {{ {body} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model.SerializeToString()


STEP = "b (int64 i, bool c, float[?, ?] h) => (bool d, float[?, ?] k) { k = MatMul(h, w) %s }"
SQUARE = "float[2, 4] x, float[4, 4] w"


@pytest.mark.parametrize(
    ("inputs", "body", "macs"),
    [
        ("float[1,4,5,5,5] x, float[6,2,3,3,3] w", "y = Conv<group=2>(x, w)", 6 * 27 * 2 * 27),
        ("float[1,4,5,5,5] x, float[4,3,2,2,2] w", "y = ConvTranspose(x, w)", 500 * 24),
        ("float[7,3] x, float[7,5] w", "y = Gemm<transA=1>(x, w)", 3 * 5 * 7),
        ("float[2,3,7] x, float[7,5] w", "y = MatMul(x, w)", 2 * 3 * 5 * 7),
        (
            "float[9,2,3] x, float[1,12,3] w, float[1,12,4] r",
            "y = GRU<hidden_size=4>(x, w, r)",
            18 * 84,
        ),
        ("float[6,2,3] x, float[3,5] w", 'y = Einsum<equation="...ij, jk -> ...ik">(x, w)', 180),
        (
            "float[2,3] x, float[3,5] w, float[5,7] v",
            'y = Einsum<equation="ij,jk,kl">(x, w, v)',
            30 + 70,
        ),
        ("float[3,3] x", 'y = Einsum<equation="ii">(x)', 0),
        ("float[3,3] x", "y = Trilu(x)", 0),
        (
            f"{SQUARE}, bool c",
            "y = If<then_branch = t () => (float[2,4] a) { a = MatMul(x, w) },"
            " else_branch = e () => (float[2,4] b) { b = Neg(x) }>(c)",
            32,
        ),
        (
            SQUARE,
            "n = Constant<value = int64 {5}>()"
            f' y = Loop<body = {STEP % "d = Identity(c)"}>(n, "", x)',
            5 * 32,
        ),
        (
            f"{SQUARE}, float[9,2,4] s",
            "y = Scan<num_scan_inputs = 1, body = b (float[2,4] h, float[2,4] e) => (float[2,4] k)"
            " { m = MatMul(e, w) k = Add(m, h) }>(x, s)",
            9 * 32,
        ),
    ],
)
def test_onnx_macs(inputs, body, macs):
    assert count_onnx(onnx_model(inputs, body), []).macs == macs


def test_attention_multiplies_by_keys_and_by_values():
    inputs = "float[1,2,3,4] q, float[1,2,5,4] k, float[1,2,5,6] v"
    model = onnx_model(inputs, "y = Attention(q, k, v)", 23)
    assert count_onnx(model, [(1, 2, 3, 6)]).macs == 2 * 3 * 5 * (4 + 6)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[3,3] x", "y = Det(x)"),
        ("float[3,3] x", "y = mine.Relu(x)"),
        (f"{SQUARE}, int64 n", f'y = Loop<body = {STEP % "d = Identity(c)"}>(n, "", x)'),
        (
            SQUARE,
            f'n = Constant<value = int64 {{5}}>() y = Loop<body = {STEP % "d = Not(c)"}>(n, "", x)',
        ),
        (f"{SQUARE}, bool[2] c", "k = Compress<axis=0>(x, c) y = MatMul(k, w)"),
    ],
)
def test_onnx_work_that_shapes_do_not_tell(inputs, body):
    with pytest.raises(UnknownWork):
        count_onnx(onnx_model(inputs, body), [])


def test_a_foreign_gather_is_charged_for_its_result():
    model = onnx_model("float[1000,4] x, int64[2,4] i", "y = GatherElements(x, i)")
    assert count_onnx(model, []) == Count(0, 8)


def ones(m, *shape):
    return m.constant(np.ones(shape, "float32"))


def volume(m):
    strides = dict.fromkeys(("strideD", "strideH", "strideW"), 1)
    inputs = [m.input((1, 4, 4, 4, 2), "float32"), ones(m, 3, 3, 3, 2, 5)]
    return m.apply("CONV_3D", inputs, "Conv3D", **strides)


def recurrence(m):
    weights = ones(m, 4, 3), ones(m, 4, 4), ones(m, 4), m.variable((2, 4), "float32")
    inputs = [m.input((2, 9, 3), "float32"), *weights]
    return m.apply("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNN")


def product(m):
    inputs = [m.input((2, 7, 3), "float32"), ones(m, 7, 5)]
    return m.apply("BATCH_MATMUL", inputs, "BatchMatMul", adjX=True)


@pytest.mark.parametrize(
    ("make", "macs"), [(volume, 64 * 5 * 54), (recurrence, 18 * 28), (product, 2 * 3 * 5 * 7)]
)
def test_tflite_macs(make, macs):
    m = Model()
    assert count_tflite(m.build(make(m))).macs == macs


@pytest.mark.parametrize("batch", [1, 2])
def test_counted_macs_reach_the_estimate_and_take_time(batch):
    m = Model()
    model, macs = m.build(volume(m)), batch * 64 * 5 * 54
    figures = estimate(build(model, "axon", batch_size=batch))
    assert (figures.macs, figures.npu_mac_share, figures.uncounted_ops) == (macs, 0, 0)
    assert sum(x.cycles for x in figures.layers if x.macs) >= 3.4 * macs
    assert scan(model, target_npu="axon", batch_size=batch).macs == macs


def test_unknown_work_is_said_wherever_a_share_or_a_time_is_shown():
    model = onnx_model(
        "int8[3,3] x",
        "q = QLinearMatMul(x, s, z, w, s, z, s, z) r = DequantizeLinear(q, s, z) y = Det(r)",
        constants="<float s = {0.5}, int8 z = {0}, int8[3,3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}>",
    )
    simulation, figures = load_estimate(build(model, optimize_level=1), False)
    assert (figures.npu_mac_share, figures.uncounted_ops) == (None, 1)
    assert not figures.accuracy.calibrated
    for text in (summarise(simulation, figures), profile_page("m", simulation, figures, [])):
        assert "without 1 foreign operator of unknown work" in text
        assert "an unknown share on the NPU" in text
    found = scan(model)
    assert (found.npu_mac_share, found.uncounted_operators) == (None, 1)
    assert "the share is unknown" in format_scan(found)


def test_an_npu_that_does_no_macs_has_none_of_them_whatever_the_rest_is():
    model = onnx_model("float[3,3] x", "y = Det(x)")
    figures, found = estimate(build(model)), scan(model)
    assert (figures.npu_mac_share, figures.uncounted_ops, found.npu_mac_share) == (0, 1, 0)
    assert "at least 0 (0.0%; the work of 1 foreign operator" in format_scan(found)


def test_a_branch_is_shaped_by_constants_outside_it():
    branch = "b () => (float[?, ?] k) { p = Pad(x, widths) k = MatMul(p, w) }"
    body = f"y = If<then_branch={branch}, else_branch={branch}>(c)"
    model = onnx_model(f"{SQUARE}, bool c", body, constants="<int64[4] widths = {1, 0, 2, 0}>")
    assert count_onnx(model, []).macs == 5 * 4 * 4


def test_a_small_int8_layer_before_a_3d_convolution():
    model = shared("cases/users/foreign_share.onnx")
    figures = estimate(build(model, "warboy"))
    assert 0 < figures.npu_mac_share == scan(model, target_npu="warboy").npu_mac_share < 0.02
