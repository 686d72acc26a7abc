"""How an ONNX file can store a model: functions, sparse and external tensors, and every field."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.parser import parse_model

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, subgraph
from helpers.paths import shared
from helpers.reference import build
from npuc.frontends.onnx import fields
from npuc.runtime import sync
from npuc.support.errors import NpucError

FLOAT = TensorProto.FLOAT


def test_the_shared_files_are_native_and_equal():
    paths = [x for x in shared("cases/formats").glob("*.onnx") if "half-chain" not in x.name]
    paths += [shared(f"cases/users/{x}.onnx") for x in ("ort_fused", "slice_assign", "tf_resize")]
    for path in sorted(paths):
        assert assert_equals_onnxruntime(path).foreign_ops == 0, path.name


def with_functions(body, *functions, opset=17):
    """Each function is its default domain's opset and its text. It may use any other domain."""
    text = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> g {body}'
    for version, function, *overload in functions:
        imports = f'["": {version}, "local": 1, "com.microsoft": 1]'
        more = "".join(f', overload: "{name}"' for name in overload)
        text += f' <domain: "local", opset_import: {imports}{more}> {function}'
    return parse_model(text).SerializeToString()


LEAK = 14, "Leak <slope: float = 0.5> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) }"
PORTS = "(float[6] x) => (float[6] y, float[6] z)"
FUNCTIONS = {
    "a default, and a value": ("{ y = local.Leak (x)  z = local.Leak <slope = 0.2> (x) }", LEAK),
    "an inner default behind an absent outer attribute": (
        "{ y = local.Outer (x)  z = local.Outer <a = 0.9> (x) }",
        (17, "Outer <a> (v) => (w) { w = local.Leak <slope: float = @a> (v) }"),
        LEAK,
    ),
    "an outer default, passed inwards": (
        "{ y = local.Outer (x)  z = local.Leak (y) }",
        (13, "Outer <a: float = 0.7> (v) => (w) { w = local.Leak <slope: float = @a> (v) }"),
        LEAK,
    ),
    "overloads": (
        "{ y = local.F:a (x)  z = local.F:b (x) }",
        (17, "F (v) => (w) { w = Neg (v) }", "a"),
        (17, "F (v) => (w) { w = com.microsoft.Gelu (v) }", "b"),
    ),
    "an absent input, and names that the caller has too": (
        "{ t__1 = Tanh (x)  y = local.F (t__1)  h = Constant <value_float = 0.1> ()"
        "  z = local.F (x, h) }",
        (13, "F (y, x) => (z) { t = Clip (y, x)  z = Softmax (t) }"),
    ),
    "a tensor as a default": (
        "{ y = local.F (x)  z = local.F <c = float[1] {3.0}> (x) }",
        (
            17,
            "F <c: tensor = float[1] {2.0}> (v) => (w)"
            " { k = Constant <value: tensor = @c> ()  w = Mul (v, k) }",
        ),
    ),
    "a softmax that means the same in both opsets": (
        "{ y = local.F (x)  z = Neg (x) }",
        (11, "F (v) => (w) { w = Softmax <axis = -1> (v) }"),
    ),
}


@pytest.mark.parametrize("case", FUNCTIONS)
def test_functions(case):
    body, *functions = FUNCTIONS[case]
    assert assert_equals_onnxruntime(with_functions(PORTS + body, *functions)).foreign_ops == 0


def test_functions_in_control_flow_and_control_flow_in_functions():
    choose = """Choose <a: float = 0.3> (c, v) => (w) {
        u = Neg (v)
        w = If (c) <
            then_branch = g () => (float[6] t) { t = local.Leak <slope: float = @a> (u) },
            else_branch = g () => (float[6] t) { t = local.Leak (v) }> }"""
    body = """(float[6] x, bool c) => (float[6] y, float[6] z) <int64 n = {3}> {
        y = local.Choose (c, x)
        z = Loop (n, , x) <body = g (int64 i, bool go, float[6] t) => (bool on, float[6] u) {
            on = Identity (go)  u = local.Choose <a = 0.8> (c, t) }> }"""
    samples = [[reals(0, 6), np.array(flag)] for flag in (True, False)]
    assert_equals_onnxruntime(with_functions(body, (16, choose), LEAK), samples)


def test_a_function_may_give_back_its_input_or_one_value_twice():
    twice = 17, "F (v) => (v, w, w) { w = Neg (v) }"
    model = with_functions(PORTS + "{ a, b, z = local.F (x)  y = Sub (a, b) }", twice)
    y, z = sync.create_runner(build(model)).run([x := reals(0, 6)])
    assert (y == 2 * x).all()
    assert (z == -x).all()


def test_a_function_whose_opset_changes_its_meaning_is_refused():
    old = 11, "F (v) => (w) { w = Softmax (v) }"
    with pytest.raises(NpucError, match=r"function 'F': its Softmax means .* opset 11 .* opset 17"):
        build(with_functions("(float[1,2,3] x) => (float[1,2,3] y) { y = local.F (x) }", old))


def sparse(name, indices, values=(1.5, -2, 3), shape=(3, 4)):
    parts = np.float32(values), np.array(indices, np.int64)
    stored = [numpy_helper.from_array(*pair) for pair in zip(parts, (name, ""), strict=True)]
    return helper.make_sparse_tensor(*stored, shape)


def sparse_model():
    g = Graph()
    x, flag = g.input((3, 4)), g.input((), "bool")
    branches = {}
    for key, indices in (("then_branch", [1, 2, 7]), ("else_branch", [0, 5, 6])):
        add = helper.make_node("Add", [x, f"{key}_w"], [key])
        branches[key] = subgraph([add], [], [(key, FLOAT, [3, 4])])
        branches[key].sparse_initializer.append(sparse(f"{key}_w", indices))
    by_rows = g.op("Constant", sparse_value=sparse("", [[0, 1], [1, 3], [2, 0]]))
    model = g.proto(g.op("Sum", x, "flat", by_rows), g.op("If", flag, **branches))
    model.graph.sparse_initializer.append(sparse("flat", [0, 4, 11]))
    return model


FLAGS = [[reals(0, 3, 4), np.array(flag)] for flag in (True, False)]


def test_sparse_tensors_by_either_kind_of_index_and_in_nested_graphs():
    assert assert_equals_onnxruntime(sparse_model().SerializeToString(), FLAGS).foreign_ops == 1


def adding(tensor):
    g = Graph()
    model = g.proto(g.op("Add", g.input((3, 4)), "w"))
    stored = model.graph.initializer if hasattr(tensor, "raw_data") else None
    (model.graph.sparse_initializer if stored is None else stored).append(tensor)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (sparse("w", [0, 1, 12]), "an index lies outside its shape"),
        (sparse("w", [[0, 1], [0, 4], [1, 1]]), "an index lies outside its shape"),
        (sparse("w", [0, 1]), "one index, or one row of coordinates, for each value"),
        (sparse("w", [0, 1, 2], shape=(1 << 20, 1 << 20)), "unfold to more than"),
    ],
)
def test_damaged_sparse_tensors_are_named(tensor, message):
    with pytest.raises(NpucError, match=f"sparse tensor 'w': .*{message}"):
        build(adding(tensor))


@pytest.mark.parametrize("length", [None, "0"])
def test_external_data_without_a_length_wherever_a_tensor_can_be(tmp_path, length):
    model = sparse_model()
    scale = helper.make_node("Constant", [], ["k"])
    scale.attribute.add(name="value", ref_attr_name="c", type=onnx.AttributeProto.TENSOR)
    nodes = [scale, helper.make_node("DequantizeLinear", ["q", "k"], ["r"])]
    default = helper.make_attribute("c", numpy_helper.from_array(np.float32(0.25)))
    opsets = [helper.make_opsetid("", 21)]
    model.functions.append(
        helper.make_function("local", "F", ["q"], ["r"], nodes, opsets, [], [default])
    )
    codes = TensorProto(name="codes", data_type=TensorProto.INT4, dims=[3], raw_data=b"\x9f\x07")
    model.graph.initializer.append(codes)
    model.graph.node.append(helper.make_node("F", ["codes"], ["reals"], domain="local"))
    model.graph.output.append(helper.make_empty_tensor_value_info("reals"))
    model.opset_import[0].version = 21
    whole, data = model.SerializeToString(), b""
    constant, _, choice, _ = model.graph.node
    sparse_ones = [model.graph.sparse_initializer[0], constant.attribute[0].sparse_tensor]
    sparse_ones += [x.g.sparse_initializer[0] for x in choice.attribute]
    tensors = [model.graph.initializer[0], model.functions[0].attribute_proto[0].t]
    for tensor in tensors + [part for x in sparse_ones for part in (x.values, x.indices)]:
        entries = {"location": "all.bin", "offset": str(len(data)), "length": length}
        for key in filter(entries.get, entries):
            tensor.external_data.add(key=key, value=entries[key])
        data, tensor.data_location = data + tensor.raw_data, TensorProto.EXTERNAL
        tensor.ClearField("raw_data")
    (tmp_path / "all.bin").write_bytes(data + bytes(9))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert (program := build(tmp_path / "m.onnx")) == build(whole)
    assert sync.create_runner(program).run(FLAGS[0])[2].tolist() == [-0.25, -1.75, 1.75]


def test_each_type_from_its_own_data_field():
    g, outputs = Graph(), []
    for dtype in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"):
        kind = np.dtype(dtype)
        ends = np.iinfo(kind) if kind.kind in "iu" else None
        values = np.array([ends.min, ends.max] if ends else [0, -1.3], kind)
        code = helper.np_dtype_to_tensor_dtype(kind)
        g.constants.append(helper.make_tensor(kind.name, code, [2], values))
        assert not g.constants[-1].raw_data
        outputs.append(g.op("Identity", kind.name))
    assert_equals_onnxruntime(g.build(g.input((1,)), *outputs))


def test_a_segment_is_refused_unless_it_is_the_whole_tensor():
    tensor = numpy_helper.from_array(reals(0, 3, 4), "w")
    plain, tensor.segment.begin, tensor.segment.end = build(adding(tensor)), 0, 12
    assert build(adding(tensor)) == plain
    tensor.segment.begin, tensor.segment.end = 12, 24
    with pytest.raises(NpucError, match="tensor 'w' is a segment"):
        build(adding(tensor))


@pytest.mark.parametrize("kind", fields.REFUSED["TypeProto"].split())
def test_an_input_that_is_no_tensor_is_refused_by_its_kind(kind):
    g = Graph()
    model = g.proto(g.op("Identity", g.input((2,))))
    getattr(model.graph.input[0].type, kind).SetInParent()
    with pytest.raises(NpucError, match=f"input 'x0': npuc has no input of {kind}"):
        build(model.SerializeToString())


def test_a_later_ir_version_is_refused():
    g = Graph()
    model = g.proto(g.op("Relu", g.input((2,))))
    model.ir_version = onnx.IR_VERSION + 1
    with pytest.raises(NpucError, match=f"its ir_version is {model.ir_version}"):
        build(model.SerializeToString())


@pytest.mark.parametrize("extra", [{"type": "FLOAT", "f": 2}, {"f": 2}, {"ref_attr_name": "a"}])
def test_an_attribute_that_is_repeated_untyped_or_unbound_is_refused(extra):
    g = Graph()
    y = g.op("Elu", g.input((2,)), **({"alpha": 1.0} if "type" in extra else {}))
    g.nodes[0].attribute.add(name="alpha", **extra)
    with pytest.raises(NpucError, match="the attribute 'alpha' is malformed, or given twice"):
        build(g.build(y))


def test_every_field_of_the_installed_schema_is_honoured_refused_or_harmless():
    assert onnx.defs.onnx_opset_version() <= fields.NEWEST_OPSET, "review the new opsets"
    messages, listed = [onnx.ModelProto.DESCRIPTOR], set()
    for message in messages:
        name = message.full_name.removeprefix("onnx.")
        honoured, refused = (x.get(name, "").split() for x in (fields.HONOURED, fields.REFUSED))
        assert {*honoured, *refused} <= set(message.fields_by_name)
        for field in message.fields:
            harmless = {field.name, f"{name}.{field.name}"} & fields.HARMLESS_FIELDS.keys()
            verdicts = len(harmless) + (honoured + refused).count(field.name)
            assert verdicts == 1, f"{name}.{field.name} is listed {verdicts} times"
            listed |= {name, *harmless}
            if field.name in honoured and field.message_type not in (None, *messages):
                messages.append(field.message_type)
    assert listed == {*fields.HONOURED, *fields.HARMLESS_FIELDS}


def test_the_harmless_fields_change_nothing():
    g = Graph()
    model = g.proto(y := g.op("Mul", g.input((2,)), reals(0, 2)))
    plain = build(model.SerializeToString())
    update = subgraph([helper.make_node("Neg", ["c0"], ["new"])], [], [("new", FLOAT, [2])])
    model.training_info.add(algorithm=update, update_binding=[{"key": "c0", "value": "new"}])
    scale = [{"key": "SCALE_TENSOR", "value": "c0"}]
    model.graph.quantization_annotation.add(tensor_name=y, quant_parameter_tensor_names=scale)
    model.configuration.add(name="pair", num_devices=2)
    model.graph.node[0].device_configurations.add(configuration_id="pair", pipeline_stage=1)
    model.graph.value_info.append(helper.make_tensor_value_info(y, FLOAT, [2]))
    assert build(model.SerializeToString()) == plain
    assert_equals_onnxruntime(model.SerializeToString())
