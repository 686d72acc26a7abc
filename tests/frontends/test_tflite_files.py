"""Unusual forms of TFLite files, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from helpers.paths import TARGETS, shared
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from helpers.tflite_checks import assert_foreign, assert_native
from helpers.tflite_models import RELU, Model, pack, random_codes, weighted_layer
from npuc.frontends import read_module, write_model
from npuc.runtime import sync
from npuc.support.errors import NpucError


def run(model, inputs, target="warboy-2pe"):
    with sync.create_runner(build(model, target)) as runner:
        return runner.run(inputs)


def exported(model):
    return write_model(read_module(model), "tflite")


@pytest.mark.parametrize("unset", ["deprecatedBuiltinCode", "builtinCode"])
def test_either_operator_code_counts(unset):
    m = Model()
    x = m.input((2, 4), "float32")
    y = m.apply("ADD", [m.apply("MUL", [x, x], "Mul"), x], "Add")
    y = m.apply("TOPK_V2", [y, m.integers(2)])
    m.graph.operators[-1].outputs.append(m.tensor((), "int32"))
    y = m.apply("GELU", [y], "Gelu")
    for code in m.model.operatorCodes:
        if code.builtinCode < 127 or unset == "deprecatedBuiltinCode":
            setattr(code, unset, 0)
    assert_native(model := m.build(y))
    inputs = [np.arange(8, dtype=np.float32).reshape(2, 4)]
    assert_same(invoke(litert(exported(model)), inputs), invoke(litert(model), inputs))


def blockwise(m, rng, dtype="int4", block=None, scale_type="float16", zeros=False):
    """An 8x64 constant, and its real values. Without `block`, the file gives only a size."""
    bits, shape = int(dtype[-1]), block or (1, 32)
    codes = rng.integers(0, 2**bits, (8, 64)) - (0 if dtype[0] == "u" else 2 ** (bits - 1))
    scales = rng.uniform(0.02, 0.1, (8 // shape[0], 64 // shape[1])).astype(scale_type)
    offsets = rng.integers(-1, 2, scales.shape, np.int32) * zeros
    parts = (codes & 2**bits - 1).reshape(-1, 8 // bits) << np.arange(0, 8, bits)
    details = schema.BlockwiseQuantizationT(
        m.constant(scales), m.constant(offsets) if zeros else -1
    )
    details.blockSize, details.blockShape = (0, list(block)) if block else (32, None)
    tensor = m.graph.tensors[number := m.constant(parts.sum(1).astype(np.uint8))]
    tensor.shape, tensor.type = [8, 64], getattr(schema.TensorType, dtype.upper())
    tensor.quantization = schema.QuantizationParametersT(detailsType=2, details=details)
    ones = np.ones(shape, np.float32)
    return number, ((codes - np.kron(offsets, ones)) * np.kron(scales, ones)).astype(np.float32)


BLOCKS = [
    ("int4", (2, 16), "float32", True),
    ("int2", (1, 32)),
    ("uint4", (8, 4)),
    ("int8", (1, 64)),
]


@pytest.mark.parametrize("form", [("int4",), ("int2",), *BLOCKS])
def test_embedding_in_blocks(form):
    m = Model()
    table, _ = blockwise(m, np.random.default_rng(0), *form)
    y = m.apply("EMBEDDING_LOOKUP", [m.input((3,), "int32"), table], dtype="float32")
    assert_native(m.build(y), [[np.int32([7, 0, 2])]])


def test_blocks_have_their_zero_points_and_scales_of_any_type():
    """LiteRT's lookup takes no notice of either, where the file gives only a block's size."""
    m = Model()
    table, reals = blockwise(m, np.random.default_rng(0), "int4", None, "float32", zeros=True)
    y = m.apply("EMBEDDING_LOOKUP", [m.input((2,), "int32"), table], dtype="float32")
    assert_same(run(m.build(y), [np.int32([7, 1])]), [reals[[7, 1]]])


@pytest.mark.parametrize("form", BLOCKS[:2])
def test_dequantize_in_blocks(form):
    m = Model()
    weights = m.apply(
        "DEQUANTIZE", [blockwise(m, np.random.default_rng(0), *form)[0]], dtype="float32"
    )
    assert_native(
        m.build(
            m.apply("FULLY_CONNECTED", [m.input((2, 64), "float32"), weights, -1], "FullyConnected")
        )
    )


def dense_in_blocks(*form):
    m, rng = Model(), np.random.default_rng(0)
    x, bias = m.input((3, 64), "float32"), m.constant(rng.normal(size=8).astype(np.float32))
    y = m.apply("FULLY_CONNECTED", [x, blockwise(m, rng, *form)[0], bias], "FullyConnected")
    return m.build(y), [rng.normal(size=(3, 64)).astype(np.float32)]


def test_dense_in_blocks_is_close_to_the_default_kernels():
    model, inputs = dense_in_blocks()
    (interpreter := Interpreter(model_content=model)).allocate_tensors()
    assert_same(run(model, inputs), invoke(interpreter, inputs), 0.004)


@pytest.mark.parametrize("form", BLOCKS[:2])
def test_a_foreign_operator_keeps_its_blocks(form):
    model, inputs = dense_in_blocks(*form)
    assert_foreign(model, [inputs])
    assert_same(invoke(litert(exported(model)), inputs), invoke(litert(model), inputs), 0)


def test_other_operators_refuse_blocks():
    m = Model()
    table, _ = blockwise(m, np.random.default_rng(0), "int8", (1, 32))
    y = m.apply("GATHER", [table, m.input((2,), "int32")], "Gather", dtype="int8")
    with pytest.raises(NpucError, match="cannot take the BlockwiseQuantization of tensor 't1'"):
        build(m.build(y))


def weighted(kind, dtype, scales, bias, bias_type=0, **options):
    m, rng = Model(), np.random.default_rng(0)
    step = {"int16": 0.001, "float32": None}.get(dtype, 0.05)
    x, y = (
        m.input((1, 4, 4, 4), dtype, step),
        m.tensor((), dtype, step and 3.3 * step, 5 * (step == 0.05)),
    )
    shape = {"DEPTHWISE_CONV_2D": (1, 2, 2, 4), "FULLY_CONNECTED": (4, 4)}.get(kind, (4, 2, 2, 4))
    codes = random_codes(rng, shape, "uint8" if dtype == "uint8" else "int8")
    w = m.constant(codes, scales, 128 * (dtype == "uint8"), 3 * (kind[0] == "D"))
    values = rng.integers(-3000, 3000, 4)
    b = m.constant(values.astype(bias), step and step * np.array(scales)) if bias else -1
    inputs = [m.integers([1, 4, 4, 4]), w, x, b] if kind[0] == "T" else [x, w, b]
    table = {"C": "Conv2D", "D": "DepthwiseConv2D", "F": "FullyConnected", "T": "TransposeConv"}
    options |= {} if kind[0] == "F" else {"strideH": 1, "strideW": 1}
    options |= {"depthMultiplier": 1} if kind[0] == "D" else {"quantizedBiasType": bias_type}
    return m.build(m.op(kind, inputs, y, table[kind[0]], **options))


SCALES = [0.007, 0.0061, 0.0093, 0.0052]
WEIGHTED = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"]


@pytest.mark.parametrize("sums", ["int32", "int64"])
@pytest.mark.parametrize(
    ("kind", "biased"),
    [("CONV_2D", True), *((kind, biased) for kind in WEIGHTED[2:] for biased in (False, True))],
)
def test_the_type_of_16x8_sums(kind, biased, sums):
    code = getattr(schema.TensorType, sums.upper())
    assert_native(model := weighted(kind, "int16", SCALES, biased and sums, code))
    inputs = [random_codes(np.random.default_rng(1), (1, 4, 4, 4), "int16")]
    assert_same(invoke(litert(exported(model)), inputs), invoke(litert(model), inputs))


def test_a_bias_must_have_the_type_that_the_options_name():
    with pytest.raises(NpucError, match="QuantizedBiasType must be int64, not int32"):
        build(weighted("CONV_2D", "int16", SCALES, "int64", schema.TensorType.INT32))


@pytest.mark.parametrize("kind", WEIGHTED)
@pytest.mark.parametrize(
    ("dtype", "bias", "scales"),
    [
        ("int8", "int32", [0.007, 0, 0.0093, 0]),
        ("int8", "int32", [0]),
        ("uint8", "int32", [0]),
        ("int16", "int64", [0, 0.0061, 0.0093, 0.0052]),
    ],
)
def test_a_zero_scale_empties_its_channel(kind, dtype, bias, scales):
    """Neither its codes nor its bias are zero here."""
    model = weighted(kind, dtype, scales, bias, fusedActivationFunction=RELU * (dtype == "uint8"))
    assert_native(model, targets=("axon", "warboy-2pe"))


@pytest.mark.parametrize("kind", WEIGHTED[:3])
def test_a_zero_scale_with_dynamic_range_leaves_the_bias(kind):
    assert_native(weighted(kind, "float32", [0.007, 0, 0.0093, 0.005], "float32"))


def sparsity():
    """Three values in a 2x4 matrix."""
    segments, indices = schema.Int32VectorT([0, 1, 3]), schema.Int32VectorT([2, 0, 3])
    levels = [
        schema.DimensionMetadataT(0, 2),
        schema.DimensionMetadataT(1, 0, 1, segments, 1, indices),
    ]
    return schema.SparsityParametersT([0, 1], None, levels)


def test_a_zero_scale_behind_densify():
    m = Model()
    tensor = m.graph.tensors[sparse := m.constant(np.int8([9, -7, 5]), [0.5, 0])]
    tensor.shape, tensor.sparsity = [2, 4], sparsity()
    w = m.op("DENSIFY", [sparse], m.tensor((2, 4), "int8", [0.5, 0]))
    x, bias = m.input((3, 4), "int8", 0.1), m.integers([3, 900])
    y = m.op("FULLY_CONNECTED", [x, w, bias], m.tensor((), "int8", 1.0, 4), "FullyConnected")
    assert_native(m.build(y))


def test_an_embedding_with_an_empty_row():
    m = Model()
    table = m.constant(np.arange(8, dtype=np.int8).reshape(2, 4), [0, 0.5])
    y = m.apply("EMBEDDING_LOOKUP", [m.input((2,), "int32"), table], dtype="float32")
    assert_foreign(m.build(y), [[np.int32([1, 0])]])


def test_other_constants_with_a_zero_scale():
    m, codes = Model(), np.arange(8, dtype=np.int8).reshape(2, 4)
    reals = m.apply("DEQUANTIZE", [m.constant(codes, [0, 0.5], 1)], dtype="float32")
    assert_native(m.build(m.apply("ADD", [m.input((2, 4), "float32"), reals], "Add")))
    m = Model()
    assert_foreign(
        m.build(m.apply("MAXIMUM", [m.input((2, 4), "int8", 0.1), m.constant(codes, 0)]))
    )


def test_options_and_weights_behind_the_flatbuffer():
    m, rng = Model(), np.random.default_rng(0)
    anchors = rng.uniform(0.2, 0.8, (6, 4)).astype(np.float32)
    inputs = [m.input((1, 6, 4), "float32"), m.input((1, 6, 3), "float32"), m.constant(anchors)]
    settings = {f"{axis}_scale": 5.0 for axis in "xywh"} | {"max_detections": 3, "num_classes": 2}
    settings |= {
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.0,
        "nms_iou_threshold": 0.5,
    }
    options = bytes(flexbuffers.Dumps(settings))
    outputs = [m.tensor((), "float32") for _ in range(4)]
    m.graph.outputs = m.custom("TFLite_Detection_PostProcess", inputs, outputs)
    operator = m.graph.operators[0]
    operator.customOptions = None
    m.model.buffers[1] = schema.BufferT(offset=2048, size=anchors.nbytes)
    operator.largeCustomOptionsOffset = 2048 + anchors.nbytes
    operator.largeCustomOptionsSize = len(options)
    model = pack(m.model).ljust(2048, b"\0") + anchors.tobytes() + options
    assert_foreign(model)
    with pytest.raises(NpucError, match="truncated or corrupt"):
        build(model[:-1])


def test_a_sparse_constant_of_a_foreign_operator_is_exported():
    m = Model()
    tensor = m.graph.tensors[w := m.constant(np.float32([1, 2, 3]))]
    tensor.shape, tensor.sparsity = [2, 4], sparsity()
    y = m.apply(
        "FULLY_CONNECTED", [m.input((1, 4), "float32"), w, -1], "Mul", fusedActivationFunction=1
    )
    (written,) = (
        t
        for t in schema.ModelT.InitFromPackedBuf(exported(m.build(y))).subgraphs[0].tensors
        if t.buffer
    )
    assert list(written.sparsity.dimMetadata[1].arrayIndices.values) == [2, 0, 3]


def test_the_second_union_of_options_is_exported():
    m = Model()
    y = m.apply("STABLEHLO_PAD", [m.input((3,), "float32"), m.constant(np.float32(7))])
    operator = m.graph.operators[0]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StablehloPadOptions
    operator.builtinOptions2 = schema.StablehloPadOptionsT([1], [2], [1])
    inputs = [np.float32([1, 2, 3])]
    assert_same(
        invoke(litert(exported(m.build(y))), inputs), [np.float32([7, 1, 7, 2, 7, 3, 7, 7])]
    )


@pytest.mark.parametrize(
    ("name", "chip"),
    [("edgetpu-custom-op", "Edge TPU"), ("vsi-npu", "VeriSilicon"), ("NeutronGraph", "Neutron")],
)
def test_a_precompiled_model_says_so(name, chip):
    m = Model()
    x = weighted_layer(m, np.random.default_rng(0), m.input((1, 8), "int8", 0.1), "dense", 4)
    y = m.custom(name, [x, m.tensor((64,), "uint8")], m.like(x), b"code")
    with pytest.raises(NpucError, match=f"it is compiled for .*{chip}.* already"):
        build(m.build(y))


CASES = ["biastype-transpose-conv", "blocks-dense", "blocks-embedding", "names-one-port",
    "offsets-detection", "opcode-mul", "signature-second-subgraph", "zeroscale-conv"]  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_files_from_users(name):
    model = shared(f"cases/formats/{name}.tflite").read_bytes()
    default = name == "blocks-dense"
    (
        interpreter := Interpreter(model_content=model) if default else litert(model)
    ).allocate_tensors()
    for target in TARGETS:
        with sync.create_runner(build(model, target)) as runner:
            inputs = random_inputs(runner.inputs, np.random.default_rng(0))
            inputs = [x % 8 if x.dtype == np.int32 else x for x in inputs]
            if interpreter.get_signature_list():
                call = interpreter.get_signature_runner()
                expected = list(
                    call(**dict(zip(call.get_input_details(), inputs, strict=True))).values()
                )
            else:
                expected = invoke(interpreter, inputs)
            assert_same(runner.run(inputs), expected, 0.01 if default else 1e-4)


@pytest.mark.parametrize("shape", [(7,), (2, 3, 7)])
@pytest.mark.parametrize(("dtype", "index"), [("float32", "int32"), ("int8", "int16")])
def test_top_k_is_native_with_its_ties(shape, dtype, index):
    m = Model()
    values = m.apply("TOPK_V2", [m.input(shape, dtype), m.integers(4)])
    m.graph.operators[-1].outputs.append(indices := m.tensor((), index))
    samples = [[np.random.default_rng(0).integers(-2, 2, shape).astype(dtype)]]
    with sync.create_runner(build(model := m.build(values, indices))) as runner:
        assert_same(runner.run(samples[0]), invoke(litert(model), samples[0]))
        assert runner.estimate().foreign_ops == 0
