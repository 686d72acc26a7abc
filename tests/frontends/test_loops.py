"""ONNX's Scan and TFLite's WHILE as loops, and loops at every stage of the IR."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session, subgraph
from helpers.paths import command
from helpers.recurrent import loop_steps, recurrent, sqnr, stacked
from helpers.reference import assert_equals_litert, assert_same, build, invoke, litert
from npuc.compiler import compile, load, run_passes
from npuc.frontends import write_model
from npuc.quantizer import quantize_model
from npuc.runtime import NpucError, sync


def _body(nodes, inputs, outputs, shape=(2, 3)):
    ports = ([(name, TensorProto.FLOAT, shape) for name in x.split()] for x in (inputs, outputs))
    nodes = [helper.make_node(kind, a.split(), [b]) for kind, a, b in nodes]
    return subgraph(nodes, *ports)


def _assert_is_a_loop_in_both_formats(model, steps):
    assert loop_steps(model) == [steps]
    assert assert_equals_onnxruntime(model).foreign_ops == 0
    ports = session(model).get_inputs()
    inputs = {x.name: reals(n, *x.shape) for n, x in enumerate(ports)}
    expected = session(model).run(None, inputs)
    onnx, tflite = (write_model(load(model), form) for form in ("onnx", "tflite"))
    assert loop_steps(onnx) == loop_steps(tflite) == [steps]
    assert_same(session(onnx).run(None, inputs), expected)
    assert_same(invoke(litert(tflite), list(inputs.values())), expected)
    assert_equals_litert(tflite, targets=["generic"])


@pytest.mark.parametrize(("axis", "shape"), [(0, (5, 2, 3)), (1, (2, 5, 3)), (-1, (2, 3, 5))])
@pytest.mark.parametrize(("backward_in", "backward_out"), [(0, 0), (1, 0), (0, 1)])
def test_a_scan_along_any_axis_and_in_either_direction(axis, shape, backward_in, backward_out):
    g = Graph()
    first, x, gain = g.input((2, 3)), g.input(shape), g.op("Tanh", g.input((2, 3)))
    nodes = [("Mul", f"old {gain}", "kept"), ("Add", "kept x", "new"), ("Relu", "new", "y")]
    ways = {"scan_input_directions": [backward_in], "scan_output_directions": [backward_out]}
    axes = {"scan_input_axes": [axis], "scan_output_axes": [(axis + 1) % 3]}
    body = _body(nodes, "old x", "new y")
    results = g.op("Scan", first, x, outputs=2, body=body, num_scan_inputs=1, **ways, **axes)
    _assert_is_a_loop_in_both_formats(g.build(*results), 5)


def test_states_that_pass_into_each_other():
    g = Graph()
    nodes = [("Identity", "b", "a2"), ("Identity", "a", "b2"), ("Add", "a x", "y")]
    body, given = _body(nodes, "a b x", "a2 b2 y"), map(g.input, [(2, 3), (2, 3), (5, 2, 3)])
    model = g.build(*g.op("Scan", *given, outputs=3, body=body, num_scan_inputs=1))
    _assert_is_a_loop_in_both_formats(model, 5)


def test_a_loop_that_reads_no_sequence():
    g = Graph()
    body = _body([("Sin", "old", "new")], "old x", "new")
    last = g.op("Scan", g.input((2, 3)), reals(0, 4, 2, 3), body=body, num_scan_inputs=1)
    module = run_passes(load(model := g.build(last)), "graph-canonicalize")
    assert [len(op.operands) for op in module.walk() if op.name == "graph.loop"] == [1]
    onnx, tflite = (write_model(module, form) for form in ("onnx", "tflite"))
    assert loop_steps(onnx) == loop_steps(tflite) == [4]
    expected = session(model).run(None, {"x0": (x := reals(1, 2, 3))})
    assert_same(session(onnx).run(None, {"x0": x}), expected)
    assert_same(invoke(litert(tflite), [x]), expected)


@pytest.mark.parametrize(
    ("nodes", "shape", "reason"),
    [
        (
            [("Det", "x", "z"), ("Mul", "x z", "w")],
            (4, 3, 3),
            "no Det",
        ),
        ([("Relu", "x", "w")], (4,), "single numbers"),
    ],
)
def test_any_other_scan_is_left_to_onnxruntime(nodes, shape, reason):
    g = Graph()
    body = _body(nodes, "x", "w", shape[1:])
    model = g.build(g.op("Scan", g.input(shape), body=body, num_scan_inputs=1))
    (why,) = (op.why for op in load(model).walk() if op.name == "graph.foreign")
    assert reason in why
    assert assert_equals_onnxruntime(model).foreign_ops == 1


def test_sequences_of_different_lengths_are_refused():
    g = Graph()
    body, given = _body([("Add", "a b", "y")], "a b", "y"), map(g.input, [(4, 2, 3), (5, 2, 3)])
    with pytest.raises(NpucError, match=r"\(Scan\): its sequences differ in length"):
        build(g.build(g.op("Scan", *given, body=body, num_scan_inputs=2)))


@pytest.mark.parametrize("stage", ["graph", "dfg", "cdfg", "gir", "lir"])
def test_every_stage_prints_parses_and_compiles_to_the_same_bytes(stage):
    samples = [[reals(n, *x.shape) for x in session(stacked(4)).get_inputs()] for n in range(2)]
    model = quantize_model(stacked(4), samples, method="min-max", equalize=False).model
    text = compile(model, target_npu="warboy", target_ir=stage)
    assert compile(text, target_npu="warboy") == compile(model, target_npu="warboy")


@pytest.mark.parametrize("kept", [(), ("*/gates",)])
def test_every_pass_keeps_the_values_of_a_loop(kept, tmp_path):
    samples = [[reals(n, 6, 1, 4)] for n in range(2)]
    model = quantize_model(recurrent("LSTM", 6, 4, 8), samples, keep_float=kept).model
    (tmp_path / "m.onnx").write_bytes(model)
    flags = "-p", "compile-pipeline{target=warboy}", "--check-values"
    result = command("npuc-opt", "m.onnx", *flags, cwd=tmp_path)
    assert (result.returncode, "lir.repeat 6" in result.stdout) == (0, True), result.stderr


SAVE = """
import keras, numpy as np, tf_keras
for K, suffix in ((keras, "keras"), (tf_keras, "h5")):
    K.utils.set_random_seed(0)
    L, x = K.layers, np.random.default_rng(0).normal(size=(17, 1, 32, 5)).astype("f")
    model = K.Sequential([
        K.Input((32, 5)),
        L.Bidirectional(L.GRU(8, return_sequences=True, unroll=True)),
        L.GRU(6, reset_after=False, return_sequences=True, go_backwards=True),
        L.LSTM(16),
    ])
    model.save(f"m.{suffix}")
    np.savez(f"{suffix}.npz", x, model(x[:, 0]))
"""


def test_the_recurrent_layers_of_keras(tmp_path):
    assert command("python", "-c", SAVE, cwd=tmp_path).returncode == 0
    for suffix in ("keras", "h5"):
        x, y = np.load(tmp_path / f"{suffix}.npz").values()
        converted = write_model(load(tmp_path / f"m.{suffix}"), "tflite")
        assert loop_steps(converted) == [32] * 4
        assert_same(sync.create_runner(build(converted)).run([x[0]]), [y[:1]])
        quantised = quantize_model(converted, x[:9], format="tflite", equalize=False)
        assert (loop_steps(quantised.model), quantised.report.float_layers) == ([32] * 4, [])
        actual = np.concatenate([invoke(litert(quantised.model), [sample])[0] for sample in x[9:]])
        assert sqnr(actual, y[9:]) > 20
        assert assert_equals_litert(quantised.model, targets=["warboy"]).npu_mac_share == 1
