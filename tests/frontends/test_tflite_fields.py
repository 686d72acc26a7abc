"""No field of TFLite's schema is ignored. The fields come from the installed LiteRT."""

import dataclasses
import re
import struct
from copy import deepcopy

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from helpers.tflite_checks import assert_foreign
from helpers.tflite_models import Model, pack
from npuc.dialects.text import print_module
from npuc.frontends.reader import Unsupported
from npuc.frontends.tflite import CONVERTERS, importer, read_tflite
from npuc.isa.tflite import options, tables
from npuc.isa.tflite.schema import member, read_schema
from npuc.support.errors import NpucError


def fields(kind):
    return options.fields_of(getattr(schema, kind))


def snake(name):
    return re.sub(r"(?<!^)(?=[A-Z2])", "_", name).lower()


def lower(name):
    return name[0].lower() + name[1:]


def members(enumeration):
    return {k: v for k, v in vars(getattr(schema, enumeration)).items() if k[0] != "_"}


TABLES = {name[:-1] for name, x in vars(schema).items() if hasattr(x, "Pack")}
OPTIONS = {*members("BuiltinOptions"), *members("BuiltinOptions2")} - {"NONE"}
COMPRESSED = "COMPRESSION_METADATA"
BEHIND = {
    "CustomQuantization": "QuantizationParameters.details_type",
    "MultiAxisQuantization": "QuantizationParameters.details_type",
    "ExternalBuffer": "Model.external_buffers",
    "ExternalBufferGroup": "Model.external_buffer_groups",
    "VariantSubType": "Tensor.variant_tensors",
}
"""The tables that are never opened, with the refused or harmless field that leads to each."""


def test_every_table_is_known():
    assert TABLES - OPTIONS - BEHIND.keys() == tables.FIELDS.keys()


@pytest.mark.parametrize("enumeration", ["BuiltinOperator", "BuiltinOptions", "BuiltinOptions2",
    "QuantizationDetails", "SparseIndexVector", "TensorType"])  # fmt: skip
def test_every_member_of_an_enumeration_has_its_name(enumeration):
    for name, number in members(enumeration).items():
        assert member(enumeration, number) == name


def everything():
    """A file with each table that is read, and one table of each kind. It need not run."""
    m = Model()
    x, scales = m.input((2, 4), "int8", 0.5), m.constant(np.ones(2, np.float16))
    m.constant(np.ones(2, np.int8))
    y = m.op("ADD", [x, x], m.like(x), "Add")
    operator, tensor = m.graph.operators[0], m.graph.tensors[x]
    m.custom("custom", [x], y)
    custom = m.graph.operators[1]
    custom.largeCustomOptionsOffset, custom.largeCustomOptionsSize = 4, 2
    m.op("DILATE", [x], y)
    second = m.graph.operators[2]
    second.builtinOptions2Type, second.builtinOptions2 = 11, schema.StablehloIotaOptionsT()
    m.model.buffers.append(outside := schema.BufferT(offset=4, size=2))
    m.graph.tensors[y].buffer = 3
    tensor.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    tensor.quantization.details = schema.BlockwiseQuantizationT(scales, -1, 4)
    vectors = [schema.Int32VectorT([0, 1]), schema.Uint16VectorT([1]), schema.Uint8VectorT([1])]
    levels = [
        schema.DimensionMetadataT(1, 0, 1, vectors[0], kind, vectors[kind - 1]) for kind in (2, 3)
    ]
    tensor.sparsity = schema.SparsityParametersT([0, 1], None, levels)
    m.model.metadata = [schema.MetadataT("min_runtime_version", 1)]
    m.signature("key", {"x": x}, {"y": y})
    m.graph.outputs, signature = [y], m.model.signatureDefs[0]
    parts = [
        m.model,
        m.graph,
        *m.model.operatorCodes[:2],
        operator,
        custom,
        second,
        tensor,
        outside,
    ]
    parts += [tensor.quantization, tensor.quantization.details, tensor.sparsity, *levels, *vectors]
    return m.model, [*parts, m.model.metadata[0], signature, signature.inputs[0]]


def plain(value):
    if dataclasses.is_dataclass(value):
        return plain(list(vars(value).values()))
    if isinstance(value, np.ndarray | memoryview):
        return value.tolist()
    return [plain(x) for x in value] if isinstance(value, list | tuple) else value


def records(model):
    try:
        return plain(read_schema(pack(model)))
    except NpucError as error:
        return str(error)


def other_values(old):
    if isinstance(old, bool):
        return [not old]
    if isinstance(old, int | float):
        return [old + 1, old + 7]
    return [None, [1], COMPRESSED, [schema.MetadataT(COMPRESSED)]]


def changes(value, key, observe):
    """What `observe` gives for each other value of the field that the schema can write."""
    old, seen = getattr(value, key), []
    for new in other_values(old):
        setattr(value, key, new)
        try:
            seen.append(observe())
        except (AttributeError, TypeError, ValueError, struct.error):
            continue
        finally:
            setattr(value, key, old)
    return seen


@pytest.mark.parametrize("kind", sorted(tables.FIELDS))
def test_each_field_changes_what_is_read_or_is_harmless(kind):
    model, parts = everything()
    before = records(model)
    assert not isinstance(before, str)
    for key in vars(getattr(schema, f"{kind}T")()):
        assert snake(key) in tables.FIELDS[kind]
        owners = [part for part in parts if type(part).__name__ == f"{kind}T"]
        seen = [x for owner in owners for x in changes(owner, key, lambda: records(model))]
        noticed = any(after != before for after in seen)
        assert noticed != (f"{kind}.{snake(key)}" in tables.HARMLESS), key


@pytest.mark.parametrize("kind", sorted(tables.FIELDS))
def test_fields_lie_in_the_schemas_slots(kind):
    for name, field in fields(kind).items():
        assert tables.FIELDS[kind][field.slot] == snake(name)


def samples():
    """A valid operator for each native kind that has options: its inputs and options.

    A key that ends in a space is a second form, for options that the first takes no notice of.
    """
    image, matrix = (1, 4, 4, 4), (4, 4)
    strides = {"strideH": 1, "strideW": 1}
    pool = {"filterHeight": 2, "filterWidth": 2, **strides}
    depthwise = {"depthMultiplier": 1, **strides}

    def ints(*values):
        return np.array(values, np.int32)

    def ones(*shape):
        return np.ones(shape, np.float32)

    gates = [ones(4, 4)] * 8
    lstm = [(1, 2, 4), *gates, *[None] * 3, *[ones(4)] * 4, None, None, "state", "state"]
    return {
        **{kind: ([matrix, matrix], {}) for kind in ("ADD", "SUB", "MUL", "DIV", "BATCH_MATMUL")},
        **{kind: ([matrix], {}) for kind in ("CAST", "GELU", "LEAKY_RELU", "L2_NORMALIZATION")},
        **{kind: ([matrix, ints(0)], {}) for kind in NATIVE if table_of(kind) == "ReducerOptions"},
        **{kind: ([matrix, ints(0)], {"outputType": 2}) for kind in ("ARG_MAX", "ARG_MIN")},
        **{kind: ([image], pool) for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
        **{kind: ([image], {"blockSize": 2}) for kind in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")},
        **{f"RESIZE_{x}": ([image, ints(7, 7)], {}) for x in ("BILINEAR", "NEAREST_NEIGHBOR")},
        **{kind: ([matrix, matrix], {}) for kind in ("CONCATENATION", "PACK")},
        "CONV_2D": (["int16", np.ones((4, 2, 2, 4), np.int8)], strides),
        "DEPTHWISE_CONV_2D": (["int16", np.ones((1, 2, 2, 4), np.int8)], depthwise),
        "TRANSPOSE_CONV": ([ints(*image), np.ones((4, 3, 3, 4), np.int8), "int16"], strides),
        "FULLY_CONNECTED": (["int16", np.ones((4, 4), np.int8)], {}),
        "FULLY_CONNECTED ": ([image, np.ones((4, 4), np.int8)], {}),
        "ADD ": (["int16", "coarse"], {}),
        "SUB ": (["int16", "coarse"], {}),
        "GATHER": ([matrix, ints(0, 1, 2, 3)], {}),
        "LOCAL_RESPONSE_NORMALIZATION": ([image], {"radius": 1}),
        "MIRROR_PAD": ([matrix, ints([1, 1], [1, 1])], {}),
        "ONE_HOT": (["int32", np.array(3, np.int32), ones(), ones()], {}),
        "RESHAPE": ([(1,)], {}),
        "SHAPE": ([matrix], {"outType": 2}),
        "SOFTMAX": ([matrix], {"beta": 1.0}),
        "SPLIT": ([ints(0), matrix], {}),
        "SPLIT_V": ([matrix, ints(4), ints(0)], {}),
        "SQUEEZE": ([(1, 1, 4)], {}),
        "STRIDED_SLICE": ([matrix, ints(1), ints(3), ints(1)], {}),
        "UNIDIRECTIONAL_SEQUENCE_LSTM": (lstm, {"fusedActivationFunction": 4}),
        "UNPACK": ([(1, 4)], {}),
        "VAR_HANDLE": ([], {}),
    }  # fmt: skip


def table_of(kind):
    return next((table for table in OPTIONS if options.belongs_to(table, kind)), None)


def operator_model(kind, operands, given):
    m, logical = Model(), kind in ("REDUCE_ALL", "REDUCE_ANY")

    def tensor(x):
        if isinstance(x, np.ndarray):
            return m.constant(x, 0.5 if x.dtype == np.int8 else None)
        if x in ("int16", "coarse"):
            return m.input((1, 4, 4, 4), "int16", 0.25 if x == "int16" else 0.5)
        if x in ("int32", "state"):
            return m.input((4,), "int32") if x == "int32" else m.variable((1, 4), "float32")
        return -1 if x is None else m.input(x, "bool" if logical else "float32")

    inputs = list(map(tensor, operands))
    if any(isinstance(x, str) and x == "int16" for x in operands):
        y = m.tensor((), "int16", 0.5)
    else:
        dtype = "int32" if kind in ("ARG_MAX", "ARG_MIN", "SHAPE") else "float32"
        y = m.tensor((), "bool" if logical else dtype)
    m.op(kind, inputs, y, table_of(kind).removesuffix("Options"), **given)
    if kind == "VAR_HANDLE":
        m.op("ASSIGN_VARIABLE", [y, m.input((1,), "float32")], [])
        other = m.op(kind, [], m.tensor((), "resource"), "VarHandle")
        y = m.op("READ_VARIABLE", [other], m.tensor((), "float32"))
    m.graph.outputs = [y]
    return m


@pytest.fixture
def outcome(monkeypatch):
    """The IR of a model, or why npuc does not compute it by itself."""

    def leave(self, position, why):
        raise Unsupported(why)

    monkeypatch.setattr(importer.Fallback, "add", leave)

    def read(model):
        try:
            return print_module(read_tflite(pack(model), {}), weights=True)
        except NpucError as error:
            return f"not native: {error}"

    return read


NATIVE = sorted(kind for kind in CONVERTERS if table_of(kind) and fields(table_of(kind)))


def test_native_operators_know_their_tables():
    """Any other native operator must be one whose table, if it has one, is empty."""
    assert set(NATIVE) == {kind.strip() for kind in samples()}
    for table in OPTIONS - {table_of(kind) for kind in members("BuiltinOperator")}:
        stem = table.upper().removesuffix("OPTIONS")
        alike = [kind for kind in CONVERTERS if stem in kind.replace("_", "")]
        assert not (alike and fields(table)), table


@pytest.mark.parametrize("kind", NATIVE)
def test_each_option_changes_what_is_read_or_is_harmless(kind, outcome):
    table, noticed, unread = table_of(kind), set(), set()
    for key, sample in samples().items():
        if key.strip() != kind:
            continue
        model = operator_model(kind, *sample).model
        before = outcome(model)
        assert "not native" not in before or "by shifting" in before
        for name in fields(table):
            values = model.subgraphs[0].operators[0].builtinOptions
            for after in changes(values, lower(name), lambda: outcome(model)):  # noqa: B023
                noticed |= {name} if after != before else set()
                unread |= {name} if "does not honour" in after else set()
    harmless = {name for name in fields(table) if f"{table}.{name}" in options.HARMLESS}
    assert noticed == fields(table).keys() - harmless
    assert unread == ({"QuantSpec"} if kind == "FULLY_CONNECTED" else set())


def with_another_slot(monkeypatch, kind):
    """Make LiteRT's writer set the field that a later schema would add to this table."""
    slot = len(tables.FIELDS.get(kind) or fields(kind))
    end = getattr(schema, f"{kind}End")

    def finish(builder):
        builder.PrependInt32Slot(slot, 1, 0)
        return end(builder)

    monkeypatch.setattr(schema, f"{kind}Start", lambda builder: builder.StartObject(slot + 1))
    monkeypatch.setattr(schema, f"{kind}End", finish)
    return slot


@pytest.mark.parametrize("kind", sorted(tables.FIELDS))
def test_a_future_field_is_refused(kind, monkeypatch):
    slot = with_another_slot(monkeypatch, kind)
    with pytest.raises(NpucError, match=f"its {kind} table sets field {slot}, which npuc does not"):
        read_schema(pack(everything()[0]))


@pytest.mark.parametrize(
    ("kind", "table"), [("GELU", "Gelu"), ("EXP", "Exp"), ("CUMSUM", "Cumsum")]
)
def test_a_future_option_is_refused(kind, table, monkeypatch):
    m = Model()
    y = m.apply(kind, [m.input((4,), "float32")], table)
    slot = with_another_slot(monkeypatch, f"{table}Options")
    with pytest.raises(NpucError, match=f"its {table}Options table sets field {slot}"):
        read_tflite(m.build(y), {})


def test_another_operators_options_do_not_count():
    m = Model()
    x = m.input((8,), "float32")
    assert_foreign(m.build(m.apply("ADD", [x, x], "Mul", fusedActivationFunction=1)))


def _details(number):
    def change(model):
        coding = model.subgraphs[0].tensors[0].quantization
        coding.detailsType = number
        coding.details = (schema.CustomQuantizationT, schema.MultiAxisQuantizationT)[number > 1]()

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_details(1), "'t0': it has CustomQuantization"),
        (_details(3), "'t0': it has MultiAxisQuantization"),
        (_details(9), "'t0': it has QuantizationDetails 9"),
        (lambda m: setattr(m.subgraphs[0].tensors[0], "externalBuffer", 1), "external_buffer"),
        (
            lambda m: setattr(m.subgraphs[0].tensors[1], "isVariable", True),
            "variable with a buffer",
        ),
        (lambda m: setattr(m.metadata[0], "name", COMPRESSED), "are compressed"),
        (lambda m: setattr(m.subgraphs[0].operators[1], "customOptionsFormat", 1), "format 1"),
    ],
)
def test_a_refusal_names_the_field(change, message):
    change(model := deepcopy(everything()[0]))
    with pytest.raises(NpucError, match=message):
        read_schema(pack(model))


def test_an_input_of_open_rank_takes_any_shape():
    m = Model()
    data = m.build(m.apply("TANH", [m.input((), "float32", name="x")]))
    assert "2x3xf32" in print_module(read_tflite(data, {"x": (2, 3)}))
    m.graph.tensors[0].hasRank = True
    with pytest.raises(NpucError, match="is a scalar, so cannot be 2x3"):
        read_tflite(pack(m.model), {"x": (2, 3)})
