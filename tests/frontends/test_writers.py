"""Written files, run in the reference runtimes."""

import numpy as np
import onnx
import pytest

from helpers.onnx_models import Graph, reals, session, subgraph
from helpers.paths import shared
from helpers.reference import assert_same, invoke, litert, random_inputs
from helpers.tflite_models import Model, branching_network
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.interpreter import signature_of
from npuc.compiler.pipelines.manager import run_passes
from npuc.frontends import read_module, write_model
from npuc.runtime import NpucError
from npuc.support.errors import NpucWarning


def rewritten(model, form):
    module = read_module(model)
    run_passes(module, parse_passes("graph-canonicalize,graph-fuse-qdq{tables=false},graph-fuse"))
    rng = np.random.default_rng(0)
    return write_model(module, form), [random_inputs(signature_of(module), rng) for _ in range(2)]


def outputs(model, samples):
    if model[4:8] == b"TFL3":
        interpreter = litert(model)
        return [y for inputs in samples for y in invoke(interpreter, inputs)]
    runner = session(model)
    names = [port.name for port in runner.get_inputs()]
    return [y for x in samples for y in runner.run(None, dict(zip(names, x, strict=True)))]


def ports(model):
    interpreter = litert(model)
    details = *interpreter.get_input_details(), *interpreter.get_output_details()
    return [(x["name"], x["shape"].tolist(), x["dtype"], x["quantization"]) for x in details]


def test_every_tflite_model_of_the_corpus_comes_back_equal():
    for path in sorted(shared("models").glob("*.tflite")):
        written, samples = rewritten(path.read_bytes(), "tflite")
        assert ports(written) == ports(path.read_bytes()), path.name
        samples = samples[: 1 if path.stat().st_size > 500_000 else 2]
        assert_same(outputs(written, samples), outputs(path.read_bytes(), samples))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_tflite_as_onnx_is_opset_13_and_close(dtype):
    written, samples = rewritten(branching_network(dtype), "onnx")
    onnx.checker.check_model(written, full_check=True)
    assert [entry.version for entry in onnx.load_from_string(written).opset_import] == [13]
    for got, want in zip(
        *(outputs(x, samples) for x in (written, branching_network(dtype))), strict=True
    ):
        assert np.abs(got.astype(int) - want).max() <= 3


def test_a_channels_first_model_gains_no_transposes():
    written, _ = rewritten(shared("models/mobilenet_v2_035_float.onnx").read_bytes(), "onnx")
    assert "Transpose" not in {node.op_type for node in onnx.load_from_string(written).graph.node}


def float_cases(g, x):
    functions = (
        "Elu Selu Erf Gelu HardSigmoid HardSwish Mish Softplus Softsign Sinh Cosh LogSoftmax"
    )
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    scales = np.float32([1, 1, 1.5, 2])
    return {
        **{name: lambda name=name: g.op(name, x) for name in functions.split()},
        "clip": lambda: g.op("Clip", g.op("Add", x, x), -0.5, 0.7),
        "mod": lambda: g.op(
            "Cast", g.op("Mod", g.op("Cast", g.op("Mul", x, 9.0), to=6), np.int32(4)), to=1
        ),
        "where": lambda: g.op("Where", g.op("Less", x, 0.0), x, reals(0, 4, 1, 1)),
        "layer norm": lambda: g.op("LayerNormalization", x, reals(0, 6), reals(1, 6)),
        "lp norm": lambda: g.op("LpNormalization", x, axis=1, p=1),
        "lrn": lambda: g.op("LRN", x, size=3, alpha=0.5),
        "l2": lambda: g.op("ReduceL2", x, [1, 3], keepdims=0),
        "arg max": lambda: g.op("ArgMax", x, axis=1),
        "reversed": lambda: g.op("Slice", x, [-1], [-99], [2], [-2]),
        "reflect": lambda: g.op("Pad", x, [0, 0, 1, 2, 0, 0, 2, 0], mode="reflect"),
        "shuffle": lambda: g.op(
            "DepthToSpace", g.op("Concat", x, x, axis=1), blocksize=2, mode="CRD"
        ),
        "max pool": lambda: g.op("MaxPool", x, pads=[2, 1, 0, 0], dilations=[2, 1], **window),
        "average pool": lambda: g.op("AveragePool", x, pads=[1, 0, 1, 1], **window),
        "wide average": lambda: g.op("AveragePool", x, pads=[2, 1, 2, 1], **window),
        "nearest": lambda: g.op("Resize", x, "", scales, nearest_mode="ceil"),
        "linear": lambda: g.op("Resize", x, "", scales, mode="linear"),
        "conv": lambda: g.op("Conv", x, reals(0, 6, 2, 3, 3), group=2, pads=[2, 0, 1, 1]),
        "up": lambda: g.op(
            "ConvTranspose",
            x,
            reals(0, 4, 3, 3, 2),
            group=2,
            strides=[2, 3],
            dilations=[2, 1],
            pads=[1, 0, 2, 1],
            output_padding=[1, 2],
        ),
        "dense": lambda: g.op(
            "Gemm", g.op("Flatten", g.op("Conv", x, reals(0, 2, 4, 1, 1))), reals(1, 60, 3)
        ),
        "lstm": lambda: g.op(
            "LSTM", g.op("Squeeze", x, [0]), reals(0, 1, 8, 6), reals(1, 1, 8, 2), hidden_size=2
        ),
    }


@pytest.mark.parametrize("name", float_cases(None, None))
def test_float_operators_keep_their_values_in_both_formats(name):
    g = Graph(20)
    model = g.build(float_cases(g, g.input((1, 4, 5, 6)))[name]())
    for form in ("onnx", "tflite"):
        written, samples = rewritten(model, form)
        assert_same(outputs(written, samples), outputs(model, samples))


def test_foreign_operators_go_back_into_their_own_format():
    g = Graph()
    values = g.op("Hardmax", g.op("Tanh", g.input((2, 9))))
    m = Model()
    x = m.apply("ABS", [m.input((2, 5), "float32")])
    y = m.op("CUMSUM", [x, m.integers(1)], m.like(x, (2, 5)), "Cumsum", reverse=True)
    for model, form, other in (
        (g.build(g.op("NonZero", g.op("Relu", values))), "onnx", "tflite"),
        (m.build(m.apply("NEG", [y])), "tflite", "onnx"),
    ):
        written, samples = rewritten(model, form)
        assert_same(outputs(written, samples), outputs(model, samples))
        with pytest.raises(NpucError, match=r"npuc cannot write \w+'s"):
            rewritten(model, other)


def test_a_nested_graph_still_finds_the_tensors_around_it():
    g = Graph()
    x = g.op("Tanh", g.input((2,)))
    port = "r", onnx.TensorProto.FLOAT, (2,)
    branches = {
        f"{side}_branch": subgraph([onnx.helper.make_node(kind, [x], ["r"])], [], [port])
        for side, kind in (("then", "Neg"), ("else", "Abs"))
    }
    model = g.build(x, g.op("If", g.op("Greater", g.op("ReduceSum", x), 0.0), **branches))
    written, samples = rewritten(model, "onnx")
    assert_same(outputs(written, samples), outputs(model, samples))


def test_a_foreign_operator_of_a_later_opset_lifts_the_file():
    g = Graph(16)
    y = g.op("GridSample", g.op("Tanh", g.input((1, 2, 4, 4))), g.input((1, 3, 3, 2)))
    model = g.build(g.op("ReduceMean", y, axes=[1]), y)
    with pytest.warns(NpucWarning, match="needs opset 16"):
        written, samples = rewritten(model, "onnx")
    assert_same(outputs(written, samples), outputs(model, samples))


def test_ports_that_share_a_tensor_each_keep_their_name():
    text = b"""graph.model do {
      %x = graph.input "x" : tensor<2xf32>
      %c = graph.constant 3 : tensor<2xf32>
      %y = graph.add %x, %c : tensor<2xf32> from "x"
      graph.output "a" %x graph.output "b" %y graph.output "c" %y graph.output "d" %c
    }"""
    for form in ("onnx", "tflite"):
        written, samples = rewritten(text, form)
        (x,) = samples[0]
        assert_same(outputs(written, samples[:1]), [x, x + 3, x + 3, x * 0 + 3])
    assert [name for name, *_ in ports(written)] == list("xabcd")
