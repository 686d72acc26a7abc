"""The long tail runs in onnxruntime, as few and as small foreign operators as it can."""

import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, subgraph
from helpers.reference import build
from npuc.kernels import foreign
from npuc.runtime import sync
from npuc.support.errors import NpucError

FLOAT = TensorProto.FLOAT


def one_hot():
    g = Graph()
    y = g.op("Hardmax", g.op("Relu", g.input((2, 5))))
    return g.build(g.op("MatMul", y, reals(0, 5, 3)))


def test_one_operator_is_foreign_and_its_neighbours_are_not():
    estimate = assert_equals_onnxruntime(one_hot())
    assert (estimate.foreign_ops, estimate.macs) == (1, 30)
    (layer,) = [layer for layer in estimate.layers if layer.operator == "Hardmax"]
    assert "onnxruntime" in layer.reason


def choice(condition=None):
    g = Graph()
    x = g.input((3,))
    branches = {
        key: subgraph([helper.make_node(kind, [x], [key])], [], [(key, FLOAT, [3])])
        for key, kind in (("then_branch", "Neg"), ("else_branch", "Exp"))
    }
    test = g.input((), "bool") if condition is None else np.array(condition)
    return g.build(g.op("Tanh", g.op("If", test, **branches)))


def test_if_on_an_input_is_foreign_and_on_a_constant_is_not():
    samples = [[reals(0, 3), np.array(flag)] for flag in (True, False)]
    assert assert_equals_onnxruntime(choice(), samples).foreign_ops == 1
    for flag in (True, False):
        assert assert_equals_onnxruntime(choice(flag)).foreign_ops == 0


def test_a_loop_with_as_many_results_as_its_input_says():
    g = Graph()
    x, trips = g.input((2,)), g.input((), "int64")
    nodes = [helper.make_node("Add", ["sum", x], ["next"])]
    nodes += [helper.make_node("Identity", [a], [b]) for a, b in (("go", "on"), ("next", "kept"))]
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("sum", FLOAT, [2])]
    body = subgraph(
        nodes, inputs, [("on", TensorProto.BOOL, []), ("next", FLOAT, [2]), ("kept", FLOAT, [2])]
    )
    model = g.build(*g.op("Loop", trips, np.array(True), x, body=body, outputs=2))
    assert_equals_onnxruntime(model, [[reals(n, 2), np.array(n)] for n in (1, 4)])


def test_detections_keep_their_varying_shapes():
    g = Graph()
    boxes, scores = g.input((1, 40, 4)), g.op("Sigmoid", g.input((1, 2, 40)))
    kept = g.op("NonMaxSuppression", boxes, scores, [30], np.float32([0.3]), np.float32([0.6]))
    chosen = g.op("Gather", boxes, g.op("Gather", kept, np.int64(2), axis=1), axis=1)
    model = g.build(kept, scores, g.op("Mul", chosen, 2.0))
    samples = [[reals(0, 1, 40, 4), reals(1, 1, 2, 40) + shift] for shift in (0, -1.5, -99)]
    assert assert_equals_onnxruntime(model, samples).foreign_ops == 1
    runner = sync.create_runner(build(model))
    assert len(runner.outputs) == 3
    assert len({runner.run(inputs)[0].shape for inputs in samples}) == 3


def test_work_returns_to_npuc_once_shapes_are_fixed_again():
    g = Graph()
    parts = g.op("SplitToSequence", g.input((4, 6)), [2, 4], axis=1)
    y = g.op("Resize", g.input((1, 1, 3, 3)), "", np.float32([1, 1, 2, 2]), mode="cubic")
    count = g.op("Size", g.op("NonZero", g.op("Relu", y)))
    model = g.build(
        g.op("MatMul", y, reals(0, 6, 2)),
        g.op("Neg", count),
        g.op("SequenceAt", parts, np.int64(1)),
    )
    estimate = assert_equals_onnxruntime(model)
    assert (estimate.foreign_ops, estimate.macs) == (3, 72)


def test_a_foreign_operator_on_constants_is_folded():
    g = Graph()
    model = g.build(g.op("Add", g.input((3, 3)), g.op("EyeLike", reals(0, 3, 3))))
    assert assert_equals_onnxruntime(model).foreign_ops == 0


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    program = build(one_hot())
    foreign._load.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(NpucError, match=r"Hardmax.*`foreign` extra"):
        build(one_hot())
    runner = sync.create_runner(program)
    assert runner.estimate().foreign_ops == 1
    with pytest.raises(NpucError, match=r"Hardmax.*pip install onnxruntime"):
        runner.run([reals(0, 2, 5)])


def test_an_operator_that_nobody_has_is_named():
    g = Graph()
    with pytest.raises(NpucError, match=r"\(Warp\): onnxruntime refuses it"):
        build(g.build(g.op("local.Warp", g.input((2,)))))
