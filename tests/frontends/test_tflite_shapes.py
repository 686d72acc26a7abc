"""TFLite's operators that move elements, its shape arithmetic and its open dimensions."""

import numpy as np
import pytest

from helpers.reference import assert_same, build, invoke, litert, random_inputs
from helpers.tflite_checks import assert_native
from helpers.tflite_models import VALID, Model, coding, weighted_layer
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.compiler.scan import scan
from npuc.dialects import graph
from npuc.dialects.structure import container_of
from npuc.dialects.text import print_module
from npuc.frontends import read_module
from npuc.runtime import sync
from npuc.support.errors import NpucError

BOTH = ("warboy-2pe", "axon")
TYPES = ["float32", "int8", "uint8", "int32"]


def start(dtype, shape=(2, 4, 6, 8)):
    m = Model()
    return m, m.input(shape, *coding(np.random.default_rng(0), dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_strided_slices(dtype):
    m, x = start(dtype)
    cases = [
        ([0, 1, -5, 2], [2, 3, -1, 99], [1, 1, 2, 3], {}),
        ([1, 3, 0, -1], [0, 0, 0, -99], [-1, -2, -1, -3], {"beginMask": 4, "endMask": 5}),
        ([0, -1], [0, 0], [1, 1], {"endMask": 1, "shrinkAxisMask": 2}),
        ([0, 2], [0, 5], [1, 1], {"ellipsisMask": 1}),
        ([1, 0, 0, 3], [2, 0, 0, 4], [1] * 4, {"newAxisMask": 2, "ellipsisMask": 4}),
        ([1, 2, 3, 4], [2, 3, 4, 5], [1] * 4, {"shrinkAxisMask": 15}),
    ]
    outputs = [
        m.apply("STRIDED_SLICE", [x, *map(m.integers, case[:3])], "StridedSlice", **case[3])
        for case in cases
    ]
    outputs.append(m.apply("SLICE", [x, m.integers([1, 0, 2, 3]), m.integers([1, -1, 3, -1])]))
    assert_native(m.build(*outputs), targets=BOTH)


@pytest.mark.parametrize("dtype", TYPES)
def test_parting_and_joining(dtype):
    m, x = start(dtype)

    def parts(count):
        return [m.like(x, ()) for _ in range(count)]

    thirds = m.op("SPLIT", [m.integers(-2), x], parts(3), "Split", numSplits=3)
    sizes = [x, m.integers([1, -1, 2]), m.integers(3)]
    uneven = m.op("SPLIT_V", sizes, parts(3), "SplitV", numSplits=3)
    rows = m.op("UNPACK", [x], parts(4), "Unpack", num=4, axis=1)
    packs = [m.apply("PACK", rows[::-1], "Pack", valuesCount=4, axis=axis) for axis in (0, 2, -1)]
    assert_native(m.build(*thirds, *uneven, *packs), targets=BOTH)


@pytest.mark.parametrize("dtype", TYPES)
def test_rearranging(dtype):
    m, x = start(dtype)
    amounts, block = m.integers([[0, 0], [2, 1], [0, 3], [1, 1]]), m.integers([2, 3])
    spread = m.apply("SPACE_TO_BATCH_ND", [x, block, m.integers([[1, 1], [0, 3]])])
    expanded = m.apply("EXPAND_DIMS", [x, m.integers(-2)])
    outputs = [
        spread,
        expanded,
        m.apply("BATCH_TO_SPACE_ND", [spread, block, m.integers([[0, 1], [2, 0]])]),
        m.apply("SQUEEZE", [expanded], "Squeeze"),
        m.apply("SQUEEZE", [expanded], "Squeeze", squeezeDims=[-2]),
        m.apply("RESHAPE", [x, m.integers([3, -1, 2])]),
        m.apply("RESHAPE", [x], "Reshape", newShape=[-1, 12]),
        m.apply("DEPTH_TO_SPACE", [x], "DepthToSpace", blockSize=2),
        m.apply("SPACE_TO_DEPTH", [x], "SpaceToDepth", blockSize=2),
        m.apply("REVERSE_V2", [x, m.integers([2])]),
        m.apply("TILE", [x, m.integers([2, 1, 3, 2])]),
        m.apply("BROADCAST_TO", [expanded, m.integers([2, 4, 6, 3, 8])]),
        *(m.apply("MIRROR_PAD", [x, amounts], "MirrorPad", mode=mode) for mode in (0, 1)),
    ]
    assert_native(m.build(*outputs), targets=BOTH)


@pytest.mark.parametrize("dtype", TYPES)
def test_gathering(dtype):
    m, x = start(dtype)
    at = m.input((2, 3), "int32")
    on, off = m.constant(np.float32(2)), m.constant(np.float32(-1))
    outputs = [
        m.apply("GATHER", [x, at], "Gather", axis=-2),
        m.apply("GATHER", [x, at], "Gather", axis=1, batchDims=1),
        m.apply("GATHER", [x, m.integers(3)], "Gather", axis=1),
        m.apply("GATHER_ND", [x, at]),
        m.apply("EMBEDDING_LOOKUP", [m.integers([1, 0, 1]), x], like=x),
        *(m.apply("ONE_HOT", [at, m.integers(4), on, off], "OneHot", on, axis=a) for a in (-1, 1)),
    ]
    values = np.random.default_rng(0).integers(0, 120, m.shape(x)).astype(dtype)
    assert_native(m.build(*outputs), [[values, np.array([[1, 3, 0], [0, 2, 3]], "int32")]])


def test_shape_arithmetic_folds():
    m, x = start("float32")
    shape = m.apply("SHAPE", [x], "Shape", dtype="int32", outType=2)
    rank, one = m.apply("RANK", [x], dtype="int32"), m.integers(1)
    counted = m.apply("RANGE", [one, rank, one])
    outputs = [
        m.apply("MEAN", [x, counted], "Reducer"),
        m.apply("FILL", [shape, m.constant(np.float32(1.5))], like=x),
        m.apply("ZEROS_LIKE", [x]),
        m.apply("BROADCAST_ARGS", [shape, m.integers([3, 1, 1, 1, 1])]),
        m.apply("RANGE", [m.constant(np.float32(value)) for value in (2, -1, -0.7)]),
    ]
    assert assert_native(m.build(*outputs)).host_ops <= 4


def open_model(shape, signature):
    """Flattens each sample as Keras does, by the batch that it finds."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input(shape, "int8", 0.05, name="image")
    m.graph.tensors[x].shapeSignature = signature
    y = weighted_layer(m, rng, x, "conv", 4, (3, 3), stride=(2, 2))
    sizes = m.apply("SHAPE", [y], "Shape", dtype="int32", outType=2)
    limits = [m.integers([value]) for value in (0, 1, 1)]
    batch = m.apply("STRIDED_SLICE", [sizes, *limits], "StridedSlice", shrinkAxisMask=1)
    flat = m.apply("PACK", [batch, m.integers(-1)], "Pack", valuesCount=2)
    return m.build(m.apply("RESHAPE", [y, flat]))


@pytest.mark.parametrize("shape", [(1, 9, 6, 3), (3, 4, 5, 3)])
def test_a_given_shape_reaches_every_layer(shape):
    model = open_model((1, 1, 1, 3), [-1, -1, -1, 3])
    interpreter = litert(model)
    interpreter.resize_tensor_input(0, shape)
    interpreter.allocate_tensors()
    runner = sync.create_runner(build(model, input_shape={"image": shape}))
    inputs = random_inputs(runner.inputs, np.random.default_rng(0))
    assert_same(runner.run(inputs), invoke(interpreter, inputs))


def test_the_files_shape_serves_unless_it_is_a_placeholder():
    assert_native(open_model((1, 8, 6, 3), [-1, -1, -1, 3]))
    with pytest.raises(NpucError, match=r"open in dimension 2; .* image=1x8x\?x3"):
        build(open_model((1, 8, 1, 3), [-1, -1, -1, 3]))
    with pytest.raises(NpucError, match=r"is \?x8x6x3, so cannot be 1x9x6x3"):
        build(open_model((1, 8, 6, 3), [-1, 8, 6, 3]), input_shape={"image": (1, 9, 6, 3)})


def dilated(kind, sequence):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 11, 4) if sequence else (1, 9, 11, 4), "int8", 0.05, 7)
    spatial = slice(1 if sequence else 0, None)
    block, crops = m.integers([2, 3][spatial]), m.integers([[0, 1], [0, 1]][spatial])
    y = m.like(x, (3, 6, 4) if sequence else (6, 7, 6, 4))
    m.op("SPACE_TO_BATCH_ND", [x, block, m.integers([[2, 3], [3, 4]][spatial])], y)
    if sequence:
        y = m.op("EXPAND_DIMS", [y, m.integers(-3)], m.like(y, (3, 1, 6, 4)))
    y = weighted_layer(m, rng, y, kind, 8, (1 if sequence else 3, 3), padding=VALID)
    if sequence:
        y = m.apply("SQUEEZE", [y], "Squeeze", squeezeDims=[1])
    return m.build(m.apply("BATCH_TO_SPACE_ND", [y, block, crops]))


@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize("kind", ["conv", "depthwise"])
def test_moves_around_a_convolution_become_its_dilation(kind, sequence):
    model = dilated(kind, sequence)
    assert_native(model, targets=BOTH)
    module = read_module(model)
    run_passes(module, parse_passes("graph-canonicalize,graph-fuse,graph-legalize"))
    ops = container_of(module, graph.ModelOp).block.ops
    (conv,) = (op for op in ops if isinstance(op, graph.LayerOp) and op.title != "reshape")
    expected = ((1, 3), (0, 0, 3, 3)) if sequence else ((2, 3), (2, 2, 3, 3))
    assert (conv.dilation, conv.padding) == expected
    assert scan(model, target_npu="axon").npu_mac_share == (kind == "conv")
    runner = sync.create_runner(print_module(module, weights=True).encode())
    inputs = random_inputs(runner.inputs, np.random.default_rng(0))
    assert_same(runner.run(inputs), invoke(litert(model), inputs))


def test_one_hot_gives_its_values_as_they_are_stored():
    m = Model()
    values = [
        m.constant(np.int8(code), scale, -128) for code, scale in ((127, 0.004), (-128, 4e-9))
    ]
    inputs = [m.input((3,), "int32"), m.constant(np.int32(4)), *values]
    y = m.op("ONE_HOT", inputs, m.tensor((3, 4), "int8", 0.004, -128), "OneHot", axis=-1)
    assert_native(m.build(y), [[np.int32([2, 0, 9])]])
