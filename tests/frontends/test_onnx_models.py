"""Whole ONNX graphs against onnxruntime: old opsets, layouts, files and open dimensions."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals
from helpers.reference import build
from npuc.runtime import sync
from npuc.support.errors import NpucError


def census(model, **options):
    return Counter(
        re.findall(r"= graph\.(\w+)", build(model, target_ir="graph", **options).decode())
    )


def batch_norm(g, x, channels):
    gain, shift, mean, spread = reals(channels, 4, channels)
    return g.op("BatchNormalization", x, gain, shift, mean, np.abs(spread) + 0.1)


def network(opset=13, batch=1):
    g = Graph(opset)
    x = g.input((batch, 4, 9, 7))
    y = g.op("Relu", batch_norm(g, g.op("Conv", x, reals(0, 4, 4, 3, 3), pads=[1] * 4), 4))
    y = g.op("Add", x, y)
    gate = g.op("Sigmoid", g.op("Conv", g.op("GlobalAveragePool", y), reals(1, 4, 4, 1, 1)))
    y = g.op("Concat", g.op("Mul", y, gate), g.op("PRelu", y, reals(2, 4, 1, 1)), axis=1)
    y = g.op(
        "Conv",
        y,
        reals(3, 16, 1, 3, 3),
        reals(4, 16),
        group=8,
        strides=[2, 1],
        auto_pad="SAME_LOWER",
    )
    y = g.op("MaxPool", y, kernel_shape=[2, 2])
    shape = g.op("Concat", g.op("Gather", g.op("Shape", y), [0]), [-1], axis=0)
    y = g.op("Gemm", g.op("Reshape", y, shape), reals(5, 3, 384) / 50, reals(6, 3), transB=1)
    return g, g.op("Softmax", y)


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 18, 23])
def test_a_network_in_each_generation_of_opsets(opset):
    g, y = network(opset)
    assert_equals_onnxruntime(g.build(y))


def test_shape_arithmetic_batch_norm_and_inner_transposes_are_gone():
    g, y = network()
    found = census(g.build(y))
    assert (found["transpose"], found["gather"], found["mul"], found["add"]) == (2, 0, 1, 1)


def test_attributes_that_later_became_inputs():
    g = Graph(9)
    x = g.input((2, 3, 4, 5))
    outputs = [
        g.op("Clip", x, min=-0.5, max=0.25),
        g.op("Pad", x, pads=[0, 1, -1, 2, 0, 0, 2, 1], value=3.0),
        g.op("Slice", x, starts=[1, -3], ends=[9, -1], axes=[1, 3]),
        g.op("Unsqueeze", g.op("ReduceSum", x, axes=[1], keepdims=0), axes=[0, 3]),
        g.op("Softmax", x, axis=2),
        g.op("Upsample", x, np.float32([1, 1, 2, 1.5])),
        g.op("Upsample", x, np.float32([1, 1, 2, 3]), mode="linear"),
        *g.op("Split", x, axis=3, split=[1, 4], outputs=2),
    ]
    assert assert_equals_onnxruntime(g.build(*outputs)).foreign_ops == 0


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resizing_picks_the_same_pixels(coordinates):
    g = Graph()
    x = g.input((1, 2, 6, 14))
    modes = [
        {"nearest_mode": m} for m in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ]
    outputs = [
        g.op("Resize", x, "", "", [1, 2, *size], coordinate_transformation_mode=coordinates, **mode)
        for size in [(12, 28), (3, 7), (1, 21), (20, 46), (9, 10), (4, 1), (5, 19)]
        for mode in [*modes, {"mode": "linear"}]
    ]
    assert assert_equals_onnxruntime(g.build(*outputs)).foreign_ops == 0


def test_one_dimensional_layers_fuse_like_images():
    g = Graph()
    y = g.op(
        "Relu",
        batch_norm(g, g.op("Conv", g.input((2, 3, 20)), reals(0, 6, 3, 3), dilations=[2]), 6),
    )
    y = g.op("AveragePool", y, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1)
    y = g.op(
        "ConvTranspose", y, reals(1, 6, 2, 4), strides=[3], group=2, pads=[1, 2], output_padding=[1]
    )
    assert assert_equals_onnxruntime(g.build(y)).foreign_ops == 0
    assert census(g.build(y)) - Counter(constant=99) == Counter(
        input=1, transpose=2, reshape=2, conv=1, clamp=1, average_pool=1, conv_transpose=1
    )


def test_nodes_out_of_order_and_outputs_that_are_inputs_or_constants():
    g, y = network()
    g.nodes.reverse()
    assert_equals_onnxruntime(g.build(y, "x0", g.constant(reals(0, 2))))


def test_float16_is_computed_in_float32():
    g = Graph()
    y = g.op(
        "Tanh",
        g.op("Conv", g.input((1, 2, 4, 4), "float16"), reals(0, 3, 2, 1, 1).astype("float16")),
    )
    x = reals(1, 1, 2, 4, 4).astype("float16")
    (actual,) = sync.create_runner(build(g.build(y))).run([x])
    expected = np.tanh(
        np.einsum("nchw,oc->nohw", x.astype(float), reals(0, 3, 2).astype("float16"))
    )
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_local_functions_are_inlined():
    leak = helper.make_node("LeakyRelu", ["a"], ["b"])
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    twice = [helper.make_node("Leak", [a], [b], domain="local", alpha=0.3) for a, b in ("ac", "cb")]
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("local", 1)]
    functions = [
        helper.make_function("local", "Leak", ["a"], ["b"], [leak], opsets, ["alpha"]),
        helper.make_function("local", "Twice", ["a"], ["b"], twice, opsets),
    ]
    g = Graph()
    model = g.build(g.op("local.Twice", g.input((9,))), functions=functions)
    assert assert_equals_onnxruntime(model).foreign_ops == 0


def test_external_data_is_read_from_beside_the_model(tmp_path):
    g, y = network()
    (tmp_path / "weights").mkdir()
    where = {"location": "weights/all.bin", "size_threshold": 100}
    onnx.save(g.proto(y), tmp_path / "m.onnx", save_as_external_data=True, **where)
    assert build(tmp_path / "m.onnx") == build(g.build(y))
    with pytest.raises(NpucError, match="must be given by its path"):
        build((tmp_path / "m.onnx").read_bytes())


def test_the_batch_defaults_to_one_and_other_open_dimensions_are_named():
    g, y = network(batch="N")
    assert_equals_onnxruntime(g.build(y))
    assert_equals_onnxruntime(g.build(y), input_shape={"x0": (3, 4, 9, 7)})
    g = Graph()
    model = g.build(g.op("Add", g.input(("N", 3, "H", None), name="image"), g.input((1, "H", 1))))
    assert_equals_onnxruntime(model, input_shape={"image": (2, 3, 4, 5)})
    for shapes, message in [
        (
            {},
            "open in dimension 2 (H) and 3; give its shape with --input-shape image=1x3x?x?",
        ),
        ({"imag": (1, 3, 4, 4)}, "did you mean 'image'?"),
        ({"image": (1, 4, 4, 3)}, "is ?x3x?x?, so cannot be 1x4x4x3"),
    ]:
        with pytest.raises(NpucError, match=re.escape(message)):
            build(model, input_shape=shapes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "options"), [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]
)
def test_recurrent_layers_are_native(kind, options, direction):
    g, ways = Graph(), 1 + (direction == "bidirectional")
    rows, states = (20, 2) if kind == "LSTM" else (15, 1)
    weights = reals(0, ways, rows, 3), reals(1, ways, rows, 5), reals(2, ways, 2 * rows)
    x, first = g.input((4, 2, 3)), [g.input((ways, 2, 5)) for _ in range(states)]
    options = {"hidden_size": 5, "direction": direction, "outputs": 1 + states, **options}
    model = g.build(*g.op(kind, x, *weights, "", *first, **options))
    assert assert_equals_onnxruntime(model).foreign_ops == 0
