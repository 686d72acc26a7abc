"""A damaged or absurd file gets a refusal of one line, and never another exception."""

import random
import warnings
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper

from helpers.onnx_models import Graph, reals
from helpers.paths import DIGITS, FIXTURES
from helpers.reference import build
from helpers.tflite_models import Model
from npuc.runtime import sync
from npuc.simulator.inputs import random_inputs
from npuc.support.errors import NpucError


def small_onnx():
    g = Graph()
    quant = 0.05, np.int8(3)
    x = g.op("DequantizeLinear", g.op("QuantizeLinear", g.input((1, 2, 6, 6)), *quant), *quant)
    weights = g.op(
        "DequantizeLinear", np.int8(reals(0, 2, 2, 2, 2) * 9), np.float32([1, 2]), axis=0
    )
    y = g.op("QuantizeLinear", g.op("Conv", x, weights, pads=[1, 0, 0, 1], strides=[1, 1]), *quant)
    y = g.op("DequantizeLinear", g.op("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), *quant)
    y = g.op("Resize", g.op("Pad", y, [0, 0, 1, 0] * 2), "", np.float32([1, 1, 2, 1]))
    y = g.op("Slice", g.op("Concat", y, g.op("Elu", y), axis=1), [1], [3], [1])
    return g.build(g.op("Softmax", g.op("MatMul", g.op("Reshape", y, [-1, 3]), reals(1, 3, 2))))


SOURCES = {
    "tflite": DIGITS.read_bytes,
    "onnx": small_onnx,
    **{s: (FIXTURES / f"version1/model.{s}").read_bytes for s in ("graph", "cdfg", "lir")},
}


def refusal(data):
    """The message, or None if the file still runs."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            runner = sync.create_runner(data)
        if runner.estimate().peak_activation_bytes < 1 << 24:
            runner.run(random_inputs(runner.inputs))
    except NpucError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", SOURCES)
def test_truncated_files_are_refused(kind):
    data = SOURCES[kind]()
    assert refusal(data) is None
    for length in range(0, len(data) * 9 // 10, len(data) // 60):
        assert refusal(data[:length])


@pytest.mark.parametrize("kind", SOURCES)
def test_flipped_bytes_are_refused_or_harmless(kind):
    data, rng = SOURCES[kind](), random.Random(0)
    refused = 0
    for _ in range(150):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        refused += refusal(bytes(damaged)) is not None
    assert refused > 10


def one_node(kind, *inputs, shape=(1, 4), **attributes):
    g = Graph()
    return g.build(g.op(kind, g.input(shape), *inputs, **attributes))


def tflite_relu(shape=(4,), scale=1.0, loop=False):
    m = Model()
    x, y = m.input(shape, "int8", scale), m.tensor(shape, "int8", 1.0)
    return m.build(m.op("ADD", [x, y if loop else x], y, "Add"))


def cycle():
    g = Graph()
    return g.build(g.op("Relu", g.op("Add", g.input((2,)), "Relu1_0")))


def filled(shape):
    g = Graph()
    part = g.op("ConstantOfShape", shape)
    return g.build(g.op("Sum", g.input((1,)), part))


def declared_weights():
    model = onnx.load_from_string(one_node("Add", np.float32([1])))
    model.graph.initializer[0].dims[:] = [1 << 20, 1 << 20]
    return model.SerializeToString()


def functions(depth, calls):
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("local", 1)]
    names = ["a", *(f"t{n}" for n in range(calls - 1)), "b"]
    bodies = [
        [
            helper.make_node(f"F{n + 1}" if depth else "F0", [a], [b], domain="local")
            for a, b in pairwise(names)
        ]
        for n in range(depth or 1)
    ]
    made = [
        helper.make_function("local", f"F{n}", ["a"], ["b"], b, opsets)
        for n, b in enumerate(bodies)
    ]
    g = Graph()
    return g.build(g.op("local.F0", g.input((1,))), functions=made)


ABSURD = {
    "onnx zero scale": (one_node("QuantizeLinear", 0.0), "the scale 0.0 is zero or not finite"),
    "onnx infinite scale": (one_node("QuantizeLinear", np.inf), "the scale inf is zero or not"),
    "onnx nan scale": (one_node("QuantizeLinear", np.float32([1, np.nan, 1, 1])), "the scale nan"),
    "tflite zero scale": (tflite_relu(scale=0), "the scale 0.0 is not positive and finite"),
    "tflite infinite scale": (tflite_relu(scale=np.inf), "the scale inf is not positive"),
    "onnx cycle": (cycle(), "the graph has a cycle through"),
    "tflite cycle": (tflite_relu(loop=True), "is read before any operator writes it"),
    "onnx terabyte input": (one_node("Relu", shape=(1 << 20, 1 << 18)), "the limit for a tensor"),
    "tflite terabyte input": (tflite_relu((1 << 20, 1 << 20)), "the limit for a tensor"),
    "terabyte weights": (declared_weights(), "above 1,073,741,824 elements"),
    "terabyte fill": (filled([1 << 20, 1 << 18]), "the limit for a tensor"),
    "terabyte expansion": (one_node("Expand", [1 << 38, 4]), "the limit for a tensor"),
    "terabyte tiling": (one_node("Tile", [1, 1 << 38]), "the limit for a tensor"),
    "terabyte resize": (
        one_node("Resize", "", np.float32([1, 1, 1e12]), shape=(1, 1, 2)),
        "the limit for a tensor",
    ),
    "terabyte padding": (
        one_node(
            "Conv",
            reals(0, 1, 1, 1, 1),
            shape=(1, 1, 2, 2),
            pads=[1 << 20] * 4,
            strides=[1 << 20] * 2,
        ),
        "pixels, which is too many",
    ),
    "terabyte IR": (
        b"graph.model do { %x = graph.constant 0 : tensor<1099511627776xi8> }",
        "the limit for a tensor",
    ),
    "recursive function": (functions(0, 1), "its functions recurse"),
    "exploding functions": (functions(20, 4), "operators; the limit is 200,000"),
    "old opset": (Graph(6).build("y"), "it has opset 6; npuc reads 7"),
}


@pytest.mark.parametrize("case", ABSURD)
def test_absurd_models_are_refused(case):
    data, message = ABSURD[case]
    assert message in refusal(data)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "'gone.bin' is missing"),
        ({"location": "../outside.bin"}, "lies outside the model's folder"),
        ({"location": "..\\outside.bin"}, "lies outside the model's folder"),
        ({"location": "{root}/outside.bin"}, "lies outside the model's folder"),
        ({"location": "link.bin"}, "lies outside the model's folder"),
        ({"location": "inside.bin", "length": "1099511627776"}, "is too short"),
        ({"location": "inside.bin", "offset": "soon"}, "is unreadable"),
    ],
)
def test_external_data_must_be_whole_and_in_the_models_folder(tmp_path, entries, message):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (tmp_path / "outside.bin", folder / "inside.bin"):
        path.write_bytes(bytes(4))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    model = onnx.load_from_string(one_node("Add", np.float32([1])))
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(root=tmp_path))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(NpucError, match=message):
        build(folder / "m.onnx")
