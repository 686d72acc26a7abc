"""TFLite's weighted layers, resizing and reductions against LiteRT."""

from itertools import product

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from helpers.reference import build, invoke, litert
from helpers.tflite_checks import assert_native
from helpers.tflite_models import RELU, SAME, VALID, Model, all_codes, coding, random_codes
from npuc.runtime import sync

BOTH = ("warboy-2pe", "axon")
TYPES = ["float32", "int8", "uint8", "int16"]


def layer(m, kind, x, weights, bias, y, **options):
    if kind == "dense":
        return m.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected", **options)
    if kind == "transposed":
        inputs = [m.integers(m.shape(y)), weights, x, bias]
        return m.op("TRANSPOSE_CONV", inputs, y, "TransposeConv", strideH=1, strideW=1)
    multiplier = m.shape(weights)[3] // m.shape(x)[3] if kind == "depthwise" else None
    return m.conv(x, weights, bias, y, multiplier=multiplier, **options)


@pytest.mark.parametrize(
    ("kind", "dtype", "bias_type"),
    [
        *product(["conv", "depthwise", "dense", "transposed"], ["int16"], ["int64"]),
        ("conv", "int16", "int32"),
        ("dense", "int16", "int32"),
        ("transposed", "int8", "int32"),
        ("transposed", "uint8", "int32"),
    ],
)
def test_sums_on_rounding_boundaries(kind, dtype, bias_type):
    """Every weight is 1, so the inputs sweep each sum through the tie that its bias sets."""
    for seed in range(6):
        m, rng, channels = Model(), np.random.default_rng(seed), 32
        source, result = coding(rng, dtype), coding(rng, dtype)
        exponents = rng.uniform(-20 if dtype != "int16" else -15, 0, channels if seed % 2 else 1)
        exponents = exponents[:1] if dtype == "uint8" else exponents
        scales = np.float32(
            2 ** (exponents if seed < 4 else exponents.round()) * result[1] / source[1]
        )
        real = source[1] * scales.astype(np.float64) / result[1]
        reach = 20_000 if dtype == "int16" else 60
        ties = np.round((rng.integers(-reach, reach, channels) + 0.5) / real).astype(bias_type)
        pixels = (256,) if kind == "dense" else (1, 16, 16)
        shape = {"dense": (channels, 1), "depthwise": (1, 1, 1, channels)}.get(kind)
        ones = np.ones(shape or (channels, 1, 1, 1), "uint8" if dtype == "uint8" else "int8")
        weights = m.constant(ones, scales, 0, 3 if kind == "depthwise" else 0)
        x, y = m.input((*pixels, 1), *source), m.tensor((*pixels, channels), *result)
        options = {"quantizedBiasType": 2} if (kind, bias_type) == ("dense", "int32") else {}
        layer(m, kind, x, weights, m.constant(ties, source[1] * scales), y, **options)
        codes = all_codes("uint8" if dtype == "uint8" else "int8").astype(dtype)
        assert_native(m.build(y), [[codes.reshape(*pixels, 1)]])


@pytest.mark.parametrize("dtype", TYPES)
def test_transposed_convolution(dtype):
    m, rng = Model(), np.random.default_rng(0)
    x, outputs = m.input((2, 5, 4, 3), *coding(rng, dtype)), []
    for size, stride, padding in product([(3, 3), (2, 4), (1, 1)], [(1, 1), (2, 3)], [SAME, VALID]):
        shape = (5, *size, 3)
        if dtype == "float32":
            weights = m.constant(rng.normal(size=shape).astype(dtype))
        else:
            codes = random_codes(rng, shape, "uint8" if dtype == "uint8" else "int8")
            weights = m.constant(codes, 0.002, 120 * (dtype == "uint8"))
        sizes = zip((5, 4), size, stride, strict=True)
        out = [
            n * s - (n == 4 < 2 * s) if padding == SAME else (n - 1) * s + k for n, k, s in sizes
        ]
        inputs = [m.integers([2, *out, 5]), weights, x]
        options = {"strideH": stride[0], "strideW": stride[1], "padding": padding}
        options["fusedActivationFunction"] = RELU * (size == (1, 1))
        outputs.append(m.apply("TRANSPOSE_CONV", inputs, "TransposeConv", like=x, **options))
    assert_native(m.build(*outputs), targets=BOTH)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_batched_matrix_products(dtype):
    m, rng, outputs = Model(), np.random.default_rng(0), []
    for adj_x, adj_y, _ in product([False, True], [False, True], range(4)):
        a, b = coding(rng, dtype), coding(rng, dtype)
        steps = rng.choice([64, 100, 256]) * (256 if dtype == "int16" else 1)
        y = a if dtype == "float32" else (dtype, a[1] * b[1] * steps, a[2])
        left = m.input((2, 1, 3, 60) if adj_x else (2, 1, 60, 3), *a)
        right = m.input((3, 50, 3) if adj_y else (3, 3, 50), *b)
        result = m.tensor((2, 3, 60, 50), *y)
        outputs.append(
            m.op("BATCH_MATMUL", [left, right], result, "BatchMatMul", adjX=adj_x, adjY=adj_y)
        )
    assert_native(m.build(*outputs), targets=BOTH)


@pytest.mark.parametrize(
    ("kind", "by_channel", "asymmetric"),
    [
        ("conv", 0, 0),
        ("conv", 1, 0),
        ("conv", "equal", 0),
        ("depthwise", 1, 0),
        *product(["dense"], [0, 1], [0, 1]),
    ],
)
def test_dynamic_range_layers_match_to_the_last_bit(kind, by_channel, asymmetric):
    m, rng = Model(), np.random.default_rng(0)
    shape = {"conv": (8, 3, 3, 4), "depthwise": (1, 3, 3, 8), "dense": (8, 36)}[kind]
    x = m.input((4, 36) if kind == "dense" else (4, 7, 6, 4), "float32")
    codes = np.maximum(random_codes(rng, shape, "int8"), -127)
    greatest = 0.004 if by_channel == "equal" else 0.01
    weights = m.constant(
        codes, rng.uniform(0.004, greatest, 8 if by_channel else 1), 0, 3 * (shape[0] == 1)
    )
    bias = m.constant(rng.normal(size=8).astype("float32"))
    options = {"asymmetricQuantizeInputs": asymmetric} if kind == "dense" else {"act": RELU}
    model = m.build(layer(m, kind, x, weights, bias, m.like(x, (*m.shape(x)[:-1], 8)), **options))
    sample = rng.normal(size=m.shape(x)).astype("float32")
    sample[1], sample[2] = np.abs(sample[1]) * 30, 0
    estimate = assert_native(model, [[sample]], BOTH)
    assert estimate.macs == (4 * codes.size if kind == "dense" else 4 * 42 * codes.size)
    (actual,) = sync.create_runner(build(model)).run([sample])
    np.testing.assert_array_equal(actual, invoke(litert(model), [sample])[0])


def test_float16_and_int4_weights():
    m, rng = Model(), np.random.default_rng(0)
    halves = m.constant(rng.normal(size=(5, 6)).astype("float16"))
    weights = m.op("DEQUANTIZE", [halves], m.tensor((5, 6), "float32"))
    real = m.apply("FULLY_CONNECTED", [m.input((2, 6), "float32"), weights, -1], "FullyConnected")
    nibbles = m.tensor((5, 6), "int4", 0.05)
    m.graph.tensors[nibbles].buffer = m.graph.tensors[
        m.constant(random_codes(rng, 15, "uint8"))
    ].buffer
    coded = m.apply(
        "FULLY_CONNECTED", [m.input((9, 6), "int8", 0.1), nibbles, -1], "FullyConnected"
    )
    assert_native(m.build(real, coded))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", ["ResizeBilinear", "ResizeNearestNeighbor"])
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_resizing(mode, kind, dtype):
    m, rng, outputs = Model(), np.random.default_rng(0), []
    name = "RESIZE_BILINEAR" if kind == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
    sizes = [(4, 6, 8, 12), (1, 1, 5, 3), (5, 5, 1, 1), (6, 14, 20, 46), (26, 2, 22, 82)]
    for height, width, *size in [*sizes, *rng.integers(1, 40, (12, 4))]:
        x = m.input((1, height, width, 3), *coding(rng, dtype))
        outputs.append(m.apply(name, [x, m.integers(size)], kind, **mode))
    assert_native(m.build(*outputs))


@pytest.mark.parametrize("dtype", [*TYPES, "int32"])
@pytest.mark.parametrize("kind", ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN"])
def test_reductions(kind, dtype):
    m, rng, outputs, sample = Model(), np.random.default_rng(0), [], []
    for axes, keep, rescaled in product([[1], [-1, 0], [1, 2], [2, 2]], [0, 1], [0, 1]):
        source = coding(rng, dtype)
        x = m.input((3, 4, 5, 60), *source)
        y = (
            m.tensor((), *coding(rng, dtype, 0.05, 0.4))
            if rescaled and "_" not in kind
            else m.like(x)
        )
        outputs.append(m.op(kind, [x, m.integers(axes)], y, "Reducer", keepDims=keep))
        sample.append(
            random_codes(rng, m.shape(x), dtype if len(source) > 1 else "int8").astype(dtype)
        )
    assert_native(m.build(*outputs), [sample])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32"])
def test_the_index_of_an_extreme(dtype):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((3, 5, 7), *coding(rng, dtype))
    outputs = [
        m.apply(
            f"ARG_{kind.upper()}", [x, m.integers(axis)], f"Arg{kind}", dtype=name, outputType=code
        )
        for kind in ("Max", "Min")
        for axis, name, code in [(1, "int32", 2), ([-1], "int64", 4)]
    ]
    assert_native(m.build(*outputs), [[rng.integers(0, 4, (3, 5, 7)).astype(dtype)]])


def test_float_operators_over_an_axis():
    m = Model()
    x, axes = m.input((2, 3, 4, 9), "float32"), m.integers([1])
    positive = m.apply("GREATER", [x, m.constant(np.float32(0))], dtype="bool")
    terms = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    outputs = [
        m.apply("LOG_SOFTMAX", [x]),
        m.apply("SOFTMAX", [x], "Softmax", beta=0.5),
        m.apply("L2_NORMALIZATION", [x], "L2Norm"),
        m.apply("LOCAL_RESPONSE_NORMALIZATION", [x], "LocalResponseNormalization", **terms),
        m.apply("REDUCE_PROD", [x, axes], "Reducer"),
        *(m.apply(kind, [positive, axes], "Reducer") for kind in ("REDUCE_ANY", "REDUCE_ALL")),
    ]
    assert_native(m.build(*outputs))


@pytest.mark.parametrize("classes", [1, 2, 12, 300])
def test_int16_softmax_and_pools(classes):
    m, rng, outputs = Model(), np.random.default_rng(0), []
    for case in range(8):
        x = m.input((1, 4, 6000 // classes, classes), *coding(rng, "int16", 0.002, 0.5))
        y = m.tensor((), "int16", 2.0**-15)
        outputs.append(m.op("SOFTMAX", [x], y, "Softmax", beta=0.7 if case % 2 else 1.0))
    outputs += [
        m.pool(kind, x, (2, 3), (2, 1), SAME) for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    ]
    assert_native(m.build(*outputs))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("depth", [1, 3, 128])
def test_l2_normalization_of_codes(dtype, depth):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((min(12_000 // depth, 1500), depth), *coding(rng, dtype))
    y = m.tensor((), dtype, 1 / 128, 128 * (dtype == "uint8"))
    assert_native(m.build(m.op("L2_NORMALIZATION", [x], y, "L2Norm")))


def level(size=0, segments=None, indices=None):
    made = schema.DimensionMetadataT()
    made.denseSize = size
    if segments:
        made.format = schema.DimensionType.SPARSE_CSR
        made.arraySegmentsType = schema.SparseIndexVector.Int32Vector
        made.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
        made.arraySegments, made.arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
        made.arraySegments.values, made.arrayIndices.values = segments, indices
    return made


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(block):
    m = Model()
    sparse = m.constant(np.arange(1, 3 * block + 1, dtype="float32"))
    tensor, sparsity = m.graph.tensors[sparse], schema.SparsityParametersT()
    sparsity.dimMetadata = [level(3), level(segments=[0, 2, 2, 3], indices=[0, 3, 1])]
    if block > 1:
        sparsity.dimMetadata, sparsity.blockMap = [*sparsity.dimMetadata, level(block)], [1]
    sparsity.traversalOrder = list(range(len(sparsity.dimMetadata)))
    tensor.shape, tensor.sparsity = [3, 4 * block], sparsity
    weights = m.op("DENSIFY", [sparse], m.tensor(tensor.shape, "float32"))
    x = m.input((5, 4 * block), "float32")
    assert_native(m.build(m.apply("FULLY_CONNECTED", [x, weights, -1], "FullyConnected")))
