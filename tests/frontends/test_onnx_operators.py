"""The corners of ONNX's operators: large integers, float16, empty tensors and unread operands."""

import numpy as np
import pytest
from onnx import TensorProto

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals
from helpers.reference import build
from npuc.compiler.scan import scan
from npuc.frontends.onnx import CONVERTERS, importer
from npuc.runtime import sync
from npuc.support.errors import NpucError

ODD = 2**53 + 1


def assert_native(g, outputs, samples=None, **options):
    assert assert_equals_onnxruntime(g.build(*outputs), samples, **options).foreign_ops == 0


def test_integers_that_no_float_holds():
    g, ends = Graph(), np.iinfo(np.int64)
    x, u, big = g.input((2, 3), "int64"), g.input((2,), "uint64"), np.int64(ODD)
    outputs = [
        g.op("Clip", x, -big, big),
        g.op("Clip", x, "", big),
        g.op("Clip", x, np.int64(0), np.int64(ends.max)),
        g.op("Clip", x, np.int64(ends.max - 1)),
        g.op("Clip", u, np.uint64(ODD), np.uint64(2**64 - 2)),
        g.op("Pad", x, [1, 0, 2, 1], big),
        g.op("Pad", x, [0, -1, 0, 1], np.int64(ends.max)),
        g.op("Pad", u, [1, 1], np.uint64(2**64 - 1)),
        g.op("Add", g.op("Add", x, big), np.int64(-3)),
        g.op("Pow", g.op("Mod", x, np.int64(2**31 - 1)), np.int32(2)),
        g.op("Div", x, np.int64(3)),
        g.op("CumSum", g.op("Div", x, np.int64(4)), np.int64(1)),
    ]
    rows = [[ODD + 2, -ODD - 2, 5], [ends.max // 2, ODD - 1, -ODD]]
    assert_native(g, outputs, [[np.int64(rows), np.uint64([3, 2**64 - 1])]])


def test_integer_means_and_ranges_are_exact():
    """onnxruntime takes these through a float."""
    g = Graph()
    mean = g.op("ReduceMean", g.input((2, 2), "int64"), axes=[1], keepdims=0)
    model = g.build(mean, g.op("Range", *np.int64([ODD, ODD + 3, 1])))
    results = sync.create_runner(build(model)).run([np.int64([[ODD, ODD + 1], [-ODD, -ODD - 1]])])
    assert [y.tolist() for y in results] == [[ODD, -ODD], [ODD, ODD + 1, ODD + 2]]


@pytest.mark.parametrize(("opset", "dtype"), [(10, "f4"), (13, "f4"), (13, "f8")])
def test_an_absent_limit_of_clip_stops_infinities(opset, dtype):
    g, zero = Graph(opset), np.zeros((), dtype)
    x, limit = g.input((3,), dtype), g.input((), dtype)
    forms = [((), {"min": 0.0}), ((), {"max": 0.0})]
    forms = forms if opset < 11 else [((zero,), {}), (("", zero), {}), ((limit,), {})]
    outputs = [g.op("Clip", x, *inputs, **given) for inputs, given in [*forms, ((), {})]]
    assert_native(g, outputs, [[np.array([np.inf, -np.inf, 1], dtype), zero]])


def test_a_float16_input_makes_only_the_results_of_its_type_float16():
    g, half = Graph(23), np.float16(0.1)
    codes, x, h = g.input((4,), "int8"), g.input((1, 4)), g.input((2, 4), "float16")
    outputs = [
        g.op("DequantizeLinear", codes, half, output_dtype=TensorProto.FLOAT),
        g.op("DequantizeLinear", np.int8([1, 77]), half, output_dtype=TensorProto.FLOAT),
        g.op("DequantizeLinear", codes, half),
        g.op("Pow", x, np.float16(2)),
        g.op("Dropout", x, half),
        g.op("Where", np.array([True, False] * 2), h, half),
        *g.op("LayerNormalization", h, np.ones(4, "f2"), outputs=3)[1:],
    ]
    assert_native(
        g, outputs, [[np.int8([-128, 3, 77, 127]), reals(0, 1, 4), reals(1, 2, 4).astype("f2")]]
    )


@pytest.mark.parametrize("scales", [[0.01, 0, 0.02], [0, 0, 0], 0], ids=str)
@pytest.mark.parametrize("form", ["QLinearConv", "Conv", "Conv with a float bias", "Gemm"])
def test_a_pruned_channel_with_a_scale_of_zero_stays_on_the_npu(form, scales):
    g, scales = Graph(), np.float32(scales)
    dense, into, out = form == "Gemm", (0.05, np.int8(3)), (0.1, np.int8(-5))
    x = g.input((1, 4) if dense else (1, 4, 5, 5), "int8")
    codes = (reals(0, 3, 4, *(() if dense else (3, 3))) * 30).astype(np.int8)
    weights, bias = (codes, scales, np.zeros(scales.shape, np.int8)), np.int32([900, -700, 50])
    if form == "QLinearConv":
        y = g.op(form, x, *into, *weights, *out, bias)
    else:
        bias = (
            reals(1, 3)
            if "float" in form
            else g.op("DequantizeLinear", bias, scales * np.float32(0.05), axis=0)
        )
        operands = g.op("DequantizeLinear", x, *into), g.op("DequantizeLinear", *weights, axis=0)
        y = g.op(form[:4], *operands, bias, **({"transB": 1} if dense else {}))
        y = g.op("QuantizeLinear", y, *out)
    assert assert_equals_onnxruntime(g.build(y), steps=1).npu_mac_share == 1


def test_empty_tensors_vanish_wherever_they_come_from_and_whatever_they_pass():
    g = Graph(18)
    x = g.input((2, 4))
    none, whole = g.op("Split", x, [0, 4], axis=1, outputs=2)
    empties = [
        none,
        g.op("Tile", x, [1, 0]),
        g.op("Slice", x, [3], [1], [1]),
        g.op("Expand", g.op("ReduceMax", x, [1]), [2, 0]),
        g.op("ConstantOfShape", [2, 0]),
        g.op("Gather", x, np.zeros(0, np.int64), axis=1),
        g.op("TopK", x, [0], outputs=2)[0],
        g.op("Pad", x, [0, -4, 0, 0]),
        g.op("MatMul", x, np.zeros((4, 0), "f")),
        g.op("Add", g.op("Sigmoid", none), g.op("ReduceMin", x, [1])),
        g.op("Transpose", g.op("Reshape", g.op("Concat", none, none, axis=1), [0, 2], allowzero=1)),
        g.op("Cast", g.op("Cast", none, to=TensorProto.FLOAT16), to=TensorProto.FLOAT),
    ]
    filled = [g.op("Pad", none, [0, 1, 0, 0], 7.0), g.op("ReduceSum", none, [1])]
    untouched = g.op("ScatterND", x, np.zeros((0, 1), np.int64), np.zeros((0, 4), "f"))
    joined = g.op("Concat", *empties, whole, *filled, untouched, axis=1)
    assert_native(g, [joined, empties[-3], g.op("Shape", empties[1])])


@pytest.mark.parametrize("size", [(12, 10), (9, 5), (4, 13), (1, 3)])
def test_resizing_by_tensorflows_half_pixels(size):
    g = Graph(11)
    x, none = g.input((2, 2, 6, 5)), np.zeros(0, "f")
    modes = [
        {"nearest_mode": m} for m in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ]
    how = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    targets = [(none, [2, 2, *size]), (np.float32([1, 1, size[0] / 5.5, size[1] / 4.5]),)]
    outputs = [
        g.op("Resize", x, none, *target, **how, **mode)
        for target in targets
        for mode in [*modes, {"mode": "linear"}]
    ]
    assert_native(g, outputs)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("counts", [0, 1])
def test_qlinear_average_pool_divides_by_the_whole_window(counts, channels_last):
    g, quant = Graph(), (0.05, np.int8(-128))
    x, line = g.input((1, 6, 8, 6), "int8"), g.input((1, 6, 6), "int8")
    how = {"ceil_mode": 1, "count_include_pad": counts, "channels_last": channels_last}
    outputs = [
        g.op("com.microsoft.QLinearAveragePool", source, *quant, *quant, **how, **window)
        for source, window in [
            (x, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
            (x, {"kernel_shape": [3, 2], "strides": [2, 3]}),
            (line, {"kernel_shape": [3], "strides": [2]}),
        ]
    ]
    assert_native(g, outputs, steps=1)


def test_a_same_conv_transpose_with_a_stride_above_its_kernel():
    g = Graph()
    x, how = g.input((1, 2, 8)), {"auto_pad": "SAME_UPPER", "kernel_shape": [1]}
    spread = g.op("ConvTranspose", x, reals(0, 2, 3, 1), strides=[2], **how)
    assert_native(g, [spread])


def test_what_a_converter_does_not_read_goes_to_onnxruntime(monkeypatch):
    monkeypatch.setitem(CONVERTERS, "Elu", lambda node: node.unary("elu", node.input(), alpha=1.0))
    monkeypatch.setitem(CONVERTERS, "Sum", lambda node: node.input())
    g = Graph()
    x = g.input((8,))
    model = g.build(g.op("Elu", x, alpha=3.0), g.op("Sum", x, x), g.op("Elu", x))
    assert assert_equals_onnxruntime(model).foreign_ops == 2
    said = str(scan(model, target_npu="warboy").layers)
    assert "npuc does not read its attribute 'alpha'" in said
    assert "npuc does not read its input 1" in said


def test_a_later_definition_of_an_operator_goes_to_onnxruntime(monkeypatch):
    monkeypatch.setattr(importer, "NEWEST_OPSET", 13)
    g = Graph(14)
    model = g.build(g.op("Tanh", g.op("Relu", g.input((8,)))))
    assert assert_equals_onnxruntime(model).foreign_ops == 1


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "message"),
    [
        ("Relu", [], {"slope": 0.5}, "does not read its attribute 'slope'"),
        ("DepthToSpace", [], {"blocksize": 2, "mode": "RCD"}, "lacks the mode 'RCD'"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME"}, "lacks the auto_pad 'SAME'"),
        ("Conv", [reals(0, 1, 4, 1, 1)], {"kernel_shape": [3, 3]}, "kernel_shape is"),
        ("Split", [], {"num_outputs": 2}, "num_outputs is 2, but"),
        ("Flatten", [], {"axis": 5}, "has no axis 5"),
    ],
)
def test_an_attribute_that_nobody_can_honour_is_named(kind, inputs, attributes, message):
    g = Graph(18)
    with pytest.raises(NpucError, match=message):
        build(g.build(g.op(kind, g.input((1, 4, 4, 4)), *inputs, **attributes)))


def test_old_batch_normalisation_with_statistics_among_its_outputs_is_training():
    g = Graph(9)
    statistics = np.abs(reals(0, 4, 3))
    y, *_ = g.op("BatchNormalization", g.input((4, 3, 2)), *statistics, outputs=5)
    assert assert_equals_onnxruntime(g.build(y)).foreign_ops == 1


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_with_a_stride_above_the_window(mode):
    g = Graph(19)
    x, codes, outputs = g.input((1, 2, 12, 13)), g.input((1, 2, 12, 13), "uint8"), []
    for size, stride in ((1, 2), (1, 4), (2, 5), (2, 6), (3, 1), (2, 2), (3, 2)):
        how = {"auto_pad": mode, "kernel_shape": [size] * 2, "strides": [stride] * 2}
        outputs.append(g.op("Conv", x, reals(0, 3, 2, size, size), **how))
        for ceil_mode in (0, 1):
            pool = how | {"ceil_mode": ceil_mode}
            outputs.append(g.op("MaxPool", codes, **pool))
            outputs += [g.op("AveragePool", x, count_include_pad=n, **pool) for n in (0, 1)]
    assert_native(g, outputs)


def test_a_nan_wins_an_arg_max_only_in_first_place():
    rows = np.float32([[0, 1, 3, 3], [1, 0, 3, 3], [1, 3, 0, 1], [-np.inf, 0, -np.inf, 0], [0] * 4])
    rows[rows == 0] = np.nan
    g = Graph()
    x = g.input(rows.shape)
    outputs = [
        g.op(kind, x, axis=axis, select_last_index=last)
        for kind in ("ArgMax", "ArgMin")
        for axis in (0, 1)
        for last in (0, 1)
    ]
    assert_native(g, outputs, [[rows]])
