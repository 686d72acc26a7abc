"""TFLite signatures: choosing one, using its names, and writing one."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from helpers.reference import assert_same, build, litert
from helpers.tflite_models import Model, pack
from npuc.dialects.structure import container_of
from npuc.frontends import read_module, write_model
from npuc.isa.ports import port_names
from npuc.quantizer import quantize_model
from npuc.runtime import session, sync
from npuc.runtime.errors import TensorNameNotFound
from npuc.serving.tensors import InputTensor, decode, known_names
from npuc.support.errors import NpucError

A, B = np.float32([[1, 2, 3]]), np.float32([[5, 7, 9]])


def entry_points(*keys):
    """The subgraph after an unused first one subtracts, and the next multiplies."""
    m = Model()
    m.graph.outputs = [m.apply("NEG", [m.input((1, 3), "float32")])]
    for key, kind in zip(keys, ("SUB", "MUL"), strict=False):
        m.graph = m.new_subgraph()
        a, b = (m.input((1, 3), "float32", name=f"{key}_{name}:0") for name in "ab")
        for number in (a, b):
            m.graph.tensors[number].shapeSignature = [-1, 3]
        y = m.op(kind, [a, b], m.tensor((1, 3), "float32", name="Call:0"), kind.title())
        z = m.op("NEG", [y], m.tensor((1, 3), "float32", name="Call:1"))
        m.graph.outputs = [y, z]
        m.signature(key, {"right": b, "left": a}, {"negated": z, "result": y})
    return m


@pytest.mark.parametrize(
    ("keys", "chosen", "expected"),
    [
        (["only"], None, A - B),
        (["train", "serving_default"], None, A * B),
        (["train", "serving_default"], "train", A - B),
    ],
)
def test_which_one_runs(keys, chosen, expected):
    with sync.create_runner(build(pack(entry_points(*keys).model), signature=chosen)) as runner:
        assert_same(runner.run([A, B]), [expected, -expected])


@pytest.mark.parametrize(
    ("keys", "chosen", "message"),
    [
        (["encode", "decode"], None, "choose from 'encode', 'decode' with --signature"),
        (["encode"], "encod", "no signature 'encod'; choose from 'encode'"),
        ([], "encode", "no signature 'encode', nor any other"),
    ],
)
def test_the_message_lists_the_signatures(keys, chosen, message):
    with pytest.raises(NpucError, match=message):
        build(pack(entry_points(*keys).model), signature=chosen)


@pytest.mark.parametrize("stage", ["graph", "dfg", "lir", "enf"])
def test_names_survive_each_stage(stage):
    program = build(pack(entry_points("key").model), target_ir=stage)
    if stage != "enf":
        assert container_of(read_module(program)).signature == "key"
        program = build(program)
    with session.create(program) as running:
        for inputs in (
            {"right": B, "left": A},
            {"key_b:0": B, "key_a:0": A},
            {"right": B, "key_a:0": A},
        ):
            results = running.run_with(["negated", "Call:0"], inputs)
            assert_same([np.asarray(x) for x in results], [B - A, A - B])
        with pytest.raises(TensorNameNotFound, match="did you mean 'right'"):
            running.run_with(["result"], {"left": A, "rihgt": B})
        with pytest.raises(NpucError, match="'key_a:0' is given twice"):
            running.run_with(["result"], {"left": A, "key_a:0": A, "right": B})


def test_a_servers_request_takes_either_name():
    given = [
        InputTensor(name, "FP32", (1, 3), x.tobytes()) for name, x in (("right", B), ("left", A))
    ]
    with session.create(build(pack(entry_points("key").model))) as running:
        assert_same(decode(given, running.inputs(), 1)[0], [A, B])
        assert known_names("output", ["negated", "Call:0"], running.outputs()) == [
            "Call:1",
            "Call:0",
        ]


def test_a_name_that_two_ports_share():
    ports = {"a": "b", "b": "c"}
    assert port_names(["a", "b"], ports) == {"a": "a", "b": "b"}
    assert port_names(["b", "c"], ports) == {"b": "a", "c": "b"}


def test_shapes_take_either_name():
    model = build(pack(entry_points("key").model), input_shape={"left": (4, 3), "key_b:0": (4, 3)})
    with sync.create_runner(model) as runner:
        assert [port.shape for port in runner.outputs] == [(4, 3)] * 2


def test_further_and_stale_names():
    m = Model()
    x = m.input((1, 3), "float32")
    y = m.apply("NEG", [x])
    m.signature("key", {"x": x, "gone": 7}, {"first": y, "second": y, "gone": 9})
    with session.create(build(m.build(y))) as running:
        assert [port.signature_name for port in running.outputs()] == ["first", "second"]
        assert_same([np.asarray(running.run_with(["second"], {"x": A})[0])], [-A])


def test_variables_start_from_the_signatures_initialiser():
    m = Model()
    handle = m.op("VAR_HANDLE", [], m.tensor((), "resource"), "VarHandle", sharedName="v")
    m.op("ASSIGN_VARIABLE", [handle, m.constant(B)], [])
    m.graph = m.new_subgraph()
    m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=0)
    handle = m.op("VAR_HANDLE", [], m.tensor((), "resource"), "VarHandle", sharedName="v")
    x = m.input((1, 3), "float32")
    y = m.apply("ADD", [x, m.apply("READ_VARIABLE", [handle], dtype="float32")], "Add")
    m.graph.outputs = [y]
    m.signature("key", {"x": x}, {"y": y})
    with sync.create_runner(build(pack(m.model))) as runner:
        assert_same(runner.run([A]), [A + B])


def test_a_written_model_has_its_sources_signature():
    written = write_model(read_module(pack(entry_points("key").model)), "tflite")
    results = litert(written).get_signature_runner("key")(left=A, right=B)
    assert_same([results["result"], results["negated"]], [A - B, B - A])


def test_calibration_data_and_the_quantised_model_use_the_signatures_names():
    data = {"right": B, "left": A}
    quantized = quantize_model(pack(entry_points("key").model), data, format="tflite")
    results = litert(quantized.model).get_signature_runner("key")(**data)
    assert_same([results["result"]], [A - B], 0.02)


def test_an_onnx_model_gets_the_default_signature():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 3)) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
    written = write_model(read_module(helper.make_model(graph).SerializeToString()), "tflite")
    assert_same([litert(written).get_signature_runner("serving_default")(x=A)["y"]], [-A])
