"""What has no kernel of npuc's runs in LiteRT, and what is invalid is refused."""

import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers

from helpers.recurrent import loop_steps
from helpers.reference import assert_equals_litert, build
from helpers.tflite_checks import assert_foreign
from helpers.tflite_models import Model, branching_network, weighted_layer
from npuc.runtime import sync
from npuc.support.errors import NpucError


def cumulative():
    m, rng = Model(), np.random.default_rng(0)
    y = weighted_layer(m, rng, m.input((1, 8, 8, 16), "int8", 0.1), "conv", 16, (3, 3))
    real = m.apply("DEQUANTIZE", [y], dtype="float32")
    axis = m.apply("ADD", [m.integers(1), m.integers(1)], "Add")
    return m.build(m.apply("ABS", [m.apply("CUMSUM", [real, axis], "Cumsum")]))


def test_an_unknown_operator_between_known_ones_gets_its_shape_from_litert():
    assert assert_foreign(cumulative()).macs == 8 * 8 * 16 * 16 * 9


def test_an_inexact_form_of_a_known_operator_says_why():
    m = Model()
    x = m.input((2, 9), "int8", 0.1)
    model = m.build(m.op("LOG_SOFTMAX", [x], m.tensor((2, 9), "int8", 1 / 16, 127)))
    assert_foreign(model)
    assert 'why = "it takes quantised int8"' in build(model, target_ir="graph").decode()


def test_only_foreign_operators_need_litert(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.schema_py_generated", None)
    assert sync.create_runner(build(branching_network())).estimate().foreign_ops == 0
    with pytest.raises(NpucError, match=r"\(CUMSUM\): .* `pip install ai-edge-litert`"):
        build(cumulative())


def subgraph(m, shapes, body):
    """Adds a subgraph whose outputs `body` makes of its inputs, and returns its index."""
    outer, m.graph = m.graph, m.new_subgraph()
    index = len(m.model.subgraphs) - 1
    m.graph.outputs = body(*(m.input(*shape) for shape in shapes))
    m.graph = outer
    return index


def test_a_loop_with_a_branch_inside():
    m, carried = Model(), [((), "int32"), ((2, 3), "float32")]

    def below(count, limit):
        return m.op("LESS", [count, m.integers(limit)], m.tensor((), "bool"))

    def body(count, x):
        then, otherwise = (
            subgraph(m, carried[1:], lambda y, kind=kind: [m.op(kind, [y], m.like(y))])
            for kind in ("SIN", "SQUARE")
        )
        branches = {"thenSubgraphIndex": then, "elseSubgraphIndex": otherwise}
        y = m.op("IF", [below(count, 2), x], m.like(x), "If", **branches)
        return [m.op("ADD", [count, m.integers(1)], m.like(count), "Add"), y]

    subgraph(m, carried, lambda count, x: [x])  # Never called, so the others are renumbered.
    parts = {"condSubgraphIndex": subgraph(m, carried, lambda count, x: [below(count, 4)])}
    parts["bodySubgraphIndex"] = subgraph(m, carried, body)
    inputs = [m.input(*shape) for shape in carried]
    _, y = m.op("WHILE", inputs, [m.like(x) for x in inputs], "While", **parts)
    x = np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)
    assert_foreign(m.build(m.apply("NEG", [y])), [[np.array(n, "int32"), x] for n in (0, 3, 9)])


@pytest.mark.parametrize(
    ("first", "stride", "reads_counter", "steps"),
    [(0, 1, False, [4]), (1, 1, False, []), (0, 2, False, []), (0, 1, True, [])],
)
def test_only_a_while_that_counts_its_steps_is_a_loop(first, stride, reads_counter, steps):
    m, carried = Model(), [((), "int32"), ((2, 3), "float32")]

    def condition(count, x):
        return [m.op("LESS", [count, m.integers(4)], m.tensor((), "bool"))]

    def body(count, x):
        y = m.op("COS", [x], m.like(x))
        if reads_counter:
            y = m.op("ADD", [y, m.op("CAST", [count], m.tensor((), "float32"))], m.like(x), "Add")
        return [m.op("ADD", [count, m.integers(stride)], m.like(count), "Add"), y]

    parts = {"condSubgraphIndex": condition, "bodySubgraphIndex": body}
    parts = {key: subgraph(m, carried, part) for key, part in parts.items()}
    inputs = [m.integers(first), m.input(*carried[1])]
    model = m.build(*m.op("WHILE", inputs, [m.tensor(*x) for x in carried], "While", **parts))
    assert loop_steps(model) == steps
    assert assert_equals_litert(model, targets=["generic"]).foreign_ops == (not steps)


def test_results_whose_shapes_depend_on_values():
    m = Model()
    x = m.input((4, 5), "float32")
    positive = m.apply("GREATER", [x, m.constant(np.float32(0))], dtype="bool")
    places = m.apply("WHERE", [positive], dtype="int64")
    picked = m.apply("GATHER_ND", [x, places])
    total = m.apply("SUM", [picked, m.integers([0])], "Reducer")
    values = np.random.default_rng(0).normal(size=(4, 5)).astype("float32")
    samples = [[values], [np.abs(values)], [values - 1]]
    assert_foreign(m.build(places, picked, m.apply("NEG", [total])), samples, count=3)


def test_complex_tensors_stay_inside_one_foreign_operator():
    m = Model()
    spectrum = m.tensor((4, 5), "complex64")
    m.op("RFFT2D", [m.input((4, 8), "float32"), m.integers([4, 8])], spectrum)
    assert_foreign(m.build(m.apply("SQRT", [m.apply("COMPLEX_ABS", [spectrum], dtype="float32")])))


def test_non_max_suppression():
    m, rng = Model(), np.random.default_rng(0)
    inputs = [m.input((20, 4), "float32"), m.input((20,), "float32"), m.integers(5)]
    inputs += [m.constant(np.float32(limit)) for limit in (0.3, 0.1)]
    outputs = m.op("NON_MAX_SUPPRESSION_V4", inputs, [m.tensor((), "int32") for _ in range(2)])
    assert_foreign(m.build(*outputs), [[rng.random((20, 4), "float32"), rng.random(20, "float32")]])


def custom(m, name, inputs, outputs, **options):
    m.op("CUSTOM", inputs, outputs)
    m.model.operatorCodes[-1].customCode = name
    m.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))
    return outputs


def test_detection_post_processing():
    m, rng = Model(), np.random.default_rng(0)
    anchors = m.constant(rng.uniform(0.1, 0.9, (30, 4)).astype("float32"))
    inputs = [
        m.input((1, 30, 4), "uint8", 0.02, 128),
        m.input((1, 30, 3), "uint8", 1 / 256),
        anchors,
    ]
    options = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.01, "nms_iou_threshold": 0.6}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    outputs = [m.tensor((), "float32") for _ in range(4)]
    assert_foreign(m.build(*custom(m, "TFLite_Detection_PostProcess", inputs, outputs, **options)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m, x: m.apply("ADD", [x, m.input((4,), "float32")], "Add"), "do not broadcast"),
        (lambda m, x: m.apply("RESHAPE", [x, m.integers([4, -1])]), "cannot take the shape"),
        (lambda m, x: m.apply("CUMSUM", [x, x], "Cumsum"), "litert refuses it"),
        (lambda m, x: m.apply("CUMSUM", [m.like(x), m.integers(0)]), "before any operator writes"),
        (lambda m, x: custom(m, "Mine", [x], [m.like(x)])[0], "unresolved custom op: Mine"),
        (lambda m, x: m.apply("WHILE", [x], "While"), "subgraph 0 calls itself"),
    ],
)
def test_an_invalid_model_is_refused(make, message):
    m = Model()
    with pytest.raises(NpucError, match=message):
        build(m.build(make(m, m.input((2, 3), "float32"))))


def test_an_operator_that_aborts_litert_is_refused():
    m = Model()
    with pytest.raises(NpucError, match="litert crashes on it"):
        build(m.build(m.apply("CUMSUM", [m.input((4,), "float32"), -1], "Cumsum")))
