"""Instruction selection equals npuc's own kernels, and refuses what it cannot equal."""

import numpy as np
import pytest

from helpers.graph_layers import LAYERS, Builder, random_layer
from helpers.reference import assert_same, build, random_inputs
from helpers.tflite_models import all_codes
from npuc import analysis, compiler
from npuc.compiler.pipelines.interpreter import interpret, signature_of
from npuc.dialects import dfg, graph
from npuc.dialects.structure import ops_of
from npuc.dialects.tensors import Element, Quant, fixed_result
from npuc.kernels import Spec, evaluate
from npuc.kernels.fixed_point import reciprocal
from npuc.kernels.rounding import divide_by_power_of_two, requantize
from npuc.kernels.softmax import Softmax, exponentials, softmax_multiplier
from npuc.runtime import sync
from npuc.targets.ethos_u.operations import Operation, apply_scale
from npuc.targets.ethos_u.selection import select
from npuc.targets.ethos_u.selection.pools import division
from npuc.targets.ethos_u.selection.scales import single_rounding
from npuc.targets.ethos_u.selection.softmax import twice_reciprocal
from npuc.targets.ethos_u.selection.values import Refused, Value, compute

TARGET = "ethos-u55-128"
PASSES = f'dfg-partition{{target="{TARGET}"}},ethos-u-select,ethos-u-fuse-tables'


def outputs_of(module, inputs):
    return list(interpret(module, [inputs])[0].outputs.values())


def assert_exact(module, inputs=None):
    """Returns the chip's operations."""
    inputs = inputs or random_inputs(signature_of(module), np.random.default_rng(0))
    selected = compiler.run_passes(module, PASSES)
    ops = list(ops_of(selected, dfg.KernelOp))
    assert [op.reason for op in ops if op.reason] == []
    others = {op.kernel.name for op in ops if not isinstance(op.kernel, Operation)}
    assert others <= {"copy", "slice", "transpose", "concat"}
    assert_same(outputs_of(selected, inputs), outputs_of(module, inputs))
    return [op for op in ops if isinstance(op.kernel, Operation)]


def assert_compiles(module):
    with sync.create_runner(build(bytes(compiler.load(module)), "ethos-u55-256")) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        assert_same(runner.run(inputs), outputs_of(module, inputs))


def coded(scale, zero=0, dtype="int8"):
    return Element(dtype, Quant.of(scale, zero))


@pytest.mark.parametrize("name", LAYERS)
def test_random_layers_keep_their_values(name):
    for seed in range(9):
        assert_exact(random_layer(name, seed))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(LAYERS, 100)))
def test_random_layers_compile(name, seed):
    assert_compiles(random_layer(name, seed))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("kind", [graph.AddOp, graph.SubOp, graph.MulOp])
def test_every_pair_of_codes(kind, dtype):
    codes, modes = all_codes(dtype), set()
    for seed in range(8):
        m = Builder(seed, dtype)
        y = m.add(kind, m.tensor((256, 256)), m.tensor((1, 256)), element=m.element(0.1))
        (op,) = assert_exact(m.model(y), [codes[:, None].repeat(256, 1), codes[None]])
        modes.add(op.kernel.rescaled)
    assert "" in modes


def test_an_addition_without_exact_factors_rescales_an_operand():
    codes, m = all_codes("int8"), Builder()
    a, b = m.tensor((256, 256), coded(0.5)), m.tensor((1, 256), coded(1.1e-6))
    y = m.add(graph.AddOp, a, b, element=coded(1.0))
    (op,) = assert_exact(m.model(y), [codes[:, None].repeat(256, 1), codes[None]])
    assert op.kernel.rescaled == "b"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_single_rounding_is_equal_for_every_accumulator(dtype):
    scales = [0.25, 2**-9, 1.5, 1 / 3, 1e-12, *np.random.default_rng(0).uniform(1e-3, 1e-2, 30)]
    sums, proved = np.arange(-150_000, 150_001), 0
    for scale in np.array(scales, dtype)[:, None]:
        try:
            multiplier, shift = single_rounding(scale, np.array([sums.max()]), -120, 135)
        except Refused:
            continue
        rounding, proved = "away" if dtype == np.float64 else "even", proved + 1
        bias = np.zeros(1, np.int32)
        expected = requantize(sums[:, None], bias, scale, rounding, 0, (-120, 135), "int32")
        actual = apply_scale(sums, multiplier, shift, "natural").clip(-120, 135)
        np.testing.assert_array_equal(actual, expected[:, 0])
    assert proved == len(scales) if dtype == np.float64 else 15 < proved < len(scales)


@pytest.mark.parametrize(("dtype", "most"), [("uint8", 65536), ("int16", 16384)])
def test_a_division_takes_ties_away_from_zero(dtype, most):
    codes = all_codes(dtype).astype(np.int64)
    for count in (1, 2, 3, 9, 49, 1000, most - 1, most):
        sums = codes[:-1, None] * count + count // 2 + np.array([-1, 0, 1])
        expected = np.sign(sums) * ((np.abs(sums) + count // 2) // count)
        actual = apply_scale(sums, *division(count, dtype), "natural")
        np.testing.assert_array_equal(actual, expected)


def test_the_reciprocal_is_tflites():
    ends = np.arange(0, 4096)
    halves = np.r_[(1 << 30) + ends, (1 << 31) - 1 - ends, (1 << 30) : (1 << 31) : 26801]
    x = Value((1, 1, len(halves), 1), "int32")
    actual = compute(twice_reciprocal(x), {x: halves.astype(np.int32).reshape(x.shape)})
    doubled = np.minimum(2 * actual.ravel().astype(int), 2**31 - 1)
    np.testing.assert_array_equal(doubled, reciprocal(2 * halves - 2**31))


def test_a_reciprocal_of_one_saturates():
    """The row's sum is a power of two, and one of its powers lies on a tie of the result."""
    for scale in np.arange(0.05, 0.06, 1e-6):
        powers = exponentials(multiplier := softmax_multiplier(scale))
        if len(ties := np.flatnonzero((powers > 1 << 30) & (powers % (1 << 17) == 1 << 16))):
            break
    terms, distances = divide_by_power_of_two(powers, 12), [0, ties[0]]
    while missing := (1 << 21) - terms[distances].sum():
        distances.append(np.argmax(terms <= missing))
    row, kernel = (127 - np.array([distances])).astype(np.int8), Softmax(multiplier=multiplier)
    x, output = Value(row.shape, "int8"), Spec(row.shape, "int16")
    (y,) = select(kernel, [x], output)
    assert_same([compute(y, {x: row})], evaluate(kernel, [row], [output]))


@pytest.mark.parametrize(("scale", "operations"), [(0.01, 3), (0.04, 3), (0.06, 1), (2.0, 1)])
def test_a_softmax_of_two_is_a_table(scale, operations):
    m, pairs = Builder(), np.stack(np.meshgrid(*[all_codes("int8")] * 2), -1)
    y = m.add(graph.SoftmaxOp, m.tensor(pairs.shape, coded(scale)), element=coded(2**-8, -128))
    assert len(assert_exact(m.model(y), [pairs])) == operations


@pytest.mark.parametrize("depth", [3, 4, 512, 4096, 8000])
def test_a_softmax_of_equal_and_of_distant_codes(depth):
    rows = np.full((4, depth), -128, np.int8)
    rows[1, 0], rows[2, :2], rows[3, ::2] = 127, 127, -120
    kernel, x = Softmax(multiplier=softmax_multiplier(0.1)), Value(rows.shape, "int8")
    (y,) = select(kernel, [x], x.spec)
    assert_same([compute(y, {x: rows})], evaluate(kernel, [rows], [Spec(rows.shape, "int8")]))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_requantisation_needs_no_table(dtype):
    for seed in range(10):
        m = Builder(seed)
        y = m.add(graph.RequantizeOp, m.tensor([256]), element=m.element(dtype=dtype))
        (op,) = assert_exact(m.model(y), [all_codes("int8")])
        assert not op.kernel.activation


def _conv(m, x):
    return m.weighted(graph.ConvOp, x, (8, 3, 3, 8))


def _flip(m, x):
    scale, zero = x.owner.tensor.quant.scale, x.owner.tensor.zero
    element = coded(scale, zero + 128, "uint8") if m.dtype == "int8" else coded(scale, zero - 128)
    m.dtype = element.dtype
    return m.add(graph.RequantizeOp, x, element=element)


def _sigmoid(m, x):
    return m.add(graph.UnaryOp, x, function="sigmoid", element=fixed_result("sigmoid", m.dtype))


def _pad(m, x, value=-128):
    return m.add(graph.PadOp, x, before=(0, 1, 1, 0), after=(0, 1, 1, 0), value=value)


STEPS = {
    "conv": _conv,
    "flip": _flip,
    "sigmoid": _sigmoid,
    "pad": _pad,
    "border": lambda m, x: _pad(m, x, 7),
    "max": lambda m, x: m.add(graph.MaxPoolOp, x, size=(3, 3)),
    "average": lambda m, x: m.add(graph.AveragePoolOp, x, size=(3, 3)),
    "transpose": lambda m, x: m.transpose(x, (0, 2, 1, 3)),
    "rescale": lambda m, x: m.add(graph.RequantizeOp, x, element=m.element(0.2)),
    "relu": lambda m, x: m.add(graph.ClampOp, x, clamp=(5, 90)),
}


@pytest.mark.parametrize(
    ("chain", "operations", "tables"),
    [
        ("conv sigmoid", 1, 1),
        ("conv transpose sigmoid", 1, 1),
        ("conv sigmoid flip sigmoid", 1, 1),
        ("conv flip relu", 1, 0),
        ("conv rescale", 1, 1),
        ("conv max rescale", 3, 0),  # Its 968 codes are too few to be worth a table.
        ("flip conv", 1, 0),
        ("max sigmoid", 1, 1),
        ("max flip", 2, 0),
        ("pad max", 1, 0),
        ("border max", 5, 0),
        ("border average", 1, 0),
    ],
)
def test_neighbours_fuse(chain, operations, tables):
    for seed in range(3):
        m = Builder(seed)
        x = m.tensor((1, 15, 15, 8))
        for name in chain.split():
            x = STEPS[name](m, x)
        ops = assert_exact(m.model(x))
        assert (len(ops), sum(op.kernel.activation == "table" for op in ops)) == (
            operations,
            tables,
        )


def test_a_result_that_is_read_twice_takes_no_table():
    m = Builder()
    y = _conv(m, m.tensor((1, 5, 5, 8)))
    assert len(assert_exact(m.model(y, _sigmoid(m, y)))) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda m, x: m.weighted(graph.ConvOp, x, (4, 4, 4, 8), stride=(4, 4)),
        lambda m, x: m.weighted(graph.ConvOp, x, (4, 3, 3, 8), dilation=(4, 4)),
        lambda m, x: m.weighted(graph.ConvOp, x, (4, 3, 3, 4), groups=2),
        lambda m, x: m.weighted(graph.DepthwiseConvOp, x, (1, 3, 3, 24), 3),
        lambda m, x: m.weighted(
            graph.ConvTransposeOp, x, (4, 4, 4, 8), stride=(2, 2), size=(32, 32), offset=(1, 1)
        ),
    ],
    ids=["stride", "dilation", "groups", "multiplier", "transposed"],
)
def test_cutting_a_layer_up_keeps_its_macs(make):
    m = Builder()
    y = make(m, m.tensor((1, 16, 16, 8)))
    macs = analysis.islands.macs_of(y.owner, y.owner.invocation())
    ops = assert_exact(m.model(y))
    assert sum(op.kernel.count_macs(op.specs[0], op.tensor.spec) for op in ops) == macs


def test_a_window_that_is_too_tall_runs_on_the_transposed_image():
    m, geometry = Builder(), {"stride": (2, 1), "padding": (7, 3, 1, 0)}
    x = m.tensor((1, 270, 4, 3))
    module = m.model(
        m.weighted(graph.ConvOp, x, (2, 64, 2, 3), **geometry),
        m.weighted(graph.ConvOp, x, (2, 65, 2, 3), **geometry),
        m.weighted(graph.DepthwiseConvOp, x, (1, 33, 3, 3), 3, dilation=(2, 1), **geometry),
        m.add(graph.MaxPoolOp, x, size=(257, 2), **geometry),
    )
    assert [op.kernel.size for op in assert_exact(module)] == [(64, 2), (2, 65), (3, 33), (2, 257)]
    assert_compiles(module)


def test_swapped_operands_take_no_unequal_factors():
    m = Builder()
    y = m.add(graph.SubOp, m.tensor((1, 8)), m.tensor((8, 8)), element=m.element(0.1))
    (op,) = assert_exact(m.model(y))
    assert op.kernel.swapped and op.kernel.rescaled


def test_a_fused_table_takes_over_the_clamp():
    m = Builder()
    y = m.weighted(graph.ConvOp, m.tensor((1, 9, 9, 8)), (8, 3, 3, 8), clamp=(-20, 30))
    (op,) = assert_exact(m.model(_sigmoid(m, y)))
    assert (op.kernel.activation, op.kernel.clamp) == ("table", None)


def test_axes_longer_than_a_register():
    m = Builder()
    shapes = (2 * 65536,), (70000, 3)
    sums = [m.add(graph.AddOp, m.tensor(shape), m.tensor(shape[1:])) for shape in shapes]
    assert_exact(m.model(*sums, m.add(graph.ReduceOp, sums[1], axes=[1], function="max")))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_reductions_larger_than_a_window(dtype):
    m = Builder(0, dtype)
    x, codes = m.tensor((1, 300, 250, 3)), all_codes(dtype)
    mean = m.add(graph.MeanOp, x, axes=[1, 2], element=m.element())
    image = np.random.default_rng(0).choice(codes[:100], x.owner.tensor.shape)
    image[0, -1, -1, 1] = codes[-1]
    assert_exact(m.model(mean, m.add(graph.ReduceOp, x, axes=[1, 2], function="max")), [image])


def test_a_concatenation_longer_than_a_register_compiles():
    m = Builder()
    y = m.add(graph.BroadcastOp, m.tensor((1, 1, 1, 256)), shape=(1, 17, 33, 256))
    assert_compiles(m.model(y))


def _heavy(m):
    weights = m.constant(np.full((1, 65536), -128, np.int8), Quant.of(0.01))
    return m.add(graph.DenseOp, m.tensor((1, 65536)), weights, m.constant(np.zeros(1, np.int32)))


def _biased(m):
    x, weights = m.tensor((1, 2), coded(0.1, 0, "int16")), np.ones((1, 2), np.int8)
    bias = m.constant(np.array([1 << 39]))
    return m.add(graph.DenseOp, x, m.constant(weights, Quant.of(0.1)), bias, rounding="short")


REFUSED = {
    "sum to 8,388,608, above the limit of 8,323,072": _heavy,
    "a bias of 549,755,813,888 needs more than 40 bits": _biased,
    "its window of 257x256 is above the limit of 65,536 pixels": lambda m: m.add(
        graph.MaxPoolOp, m.tensor((1, 300, 300, 1)), size=(257, 256)
    ),
    "its window of 65x65 is above the limit of 4,096 pixels": lambda m: m.weighted(
        graph.ConvOp, m.tensor((1, 70, 70, 1)), (1, 33, 33, 1), dilation=(2, 2)
    ),
    "its filter is computed": lambda m: m.add(
        graph.ConvOp, *(m.tensor((1, 2, 2, 1)) for _ in "xw"), m.constant(np.zeros(1, np.int32))
    ),
    "resize 7 pixels to 50 do not repeat": lambda m: m.add(
        graph.ResizeLinearOp, m.tensor((1, 7, 7, 1)), shape=(1, 50, 50, 1), stepped=True
    ),
    "among 129 values of int8": lambda m: m.add(
        graph.ArgExtremeOp, m.tensor([129]), axes=[0], function="max", element=Element("int32")
    ),
    "no int64": lambda m: m.add(
        graph.TransposeOp, m.tensor([9, 2], Element("int64")), permutation=[1, 0]
    ),
    "sizes of 1 to 65536": lambda m: _sigmoid(m, m.tensor([65537])),
    "add wraps on plain integers": lambda m: m.binary("add", m.tensor([4], Element("int32")), 1),
    "2,000 operations for its batch": lambda m: _conv(m, m.tensor((2000, 3, 3, 8))),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_names_the_rule_and_the_value(reason):
    m = Builder()
    (verdict,) = analysis.legality(m.model(REFUSED[reason](m)), TARGET).values()
    assert verdict.device == "host" and reason in verdict.reason and verdict.remedy


def test_moves_into_the_batch_become_a_dilation():
    m = Builder()
    x = m.add(graph.BlocksOp, m.tensor((1, 12, 12, 8)), direction="space_to_batch", block=(3, 3))
    y = m.add(graph.BlocksOp, _conv(m, x), direction="batch_to_space", block=(3, 3))
    legal = compiler.run_passes(m.model(y), f'graph-legalize{{target="{TARGET}"}}')
    assert [op.dilation for op in ops_of(legal, graph.ConvOp)] == [(3, 3)]
    assert_exact(legal)


@pytest.mark.parametrize(
    ("shape", "axis", "function", "last"),
    [((1, 9, 7, 21), 3, "max", False), ((128,), 0, "min", True), ((5, 3, 4), 1, "max", True)],
)
def test_indices_of_int64_stay_on_the_npu(shape, axis, function, last):
    m = Builder(0, "int8")
    y = m.add(graph.ArgExtremeOp, m.tensor(shape), axes=[axis], function=function, last=last)
    module = m.model(y)
    assert {verdict.device for verdict in analysis.legality(module, TARGET).values()} == {"npu"}
    assert_compiles(module)
