"""Any mapping that verifies lowers to the same values, and moves the bytes that it implies."""

from collections import Counter
from math import prod

import numpy as np
import pytest

from helpers.c_programs import assert_c_equals_simulator
from helpers.paths import FIXTURES
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from helpers.tflite_models import RELU, SAME, Model, random_codes, weighted_layer
from npuc import compiler
from npuc.dialects import dfg
from npuc.dialects.dfg import Level, Mapping
from npuc.dialects.structure import ops_of
from npuc.dialects.text import parse_module, print_module, verify_module
from npuc.isa.enf import read_enf
from npuc.isa.instructions import Instruction, unroll
from npuc.kernels import Spec, evaluate, spec_of
from npuc.kernels.accumulating import accumulating, sum_type
from npuc.kernels.convolution import Dense
from npuc.kernels.rounding import scale_table
from npuc.runtime import sync
from npuc.runtime.c import kernels_of, refusal
from npuc.support.errors import NpucError, NpucWarning

ON_CHIP = ["l2", "sram", "acc"]
HIERARCHY = {
    "memories.l2": {"size": 1 << 20, "bandwidth": 64, "alignment": 16},
    "memories.acc": {"size": 1 << 20, "bandwidth": 256, "alignment": 4},
    "engines.mover": {
        "device": "npu",
        "reads": ["dram", *ON_CHIP],
        "writes": ["dram", *ON_CHIP],
        "units": {"transfer": {"cost": {"kind": "stream", "width": 32}, "kernels": {"copy": {}}}},
    },
} | {
    f"engines.{pe}.{key}": value
    for pe in ("pe0", "pe1")
    for key, value in {
        "reads": ["sram", "acc"],
        "writes": ["sram", "acc"],
        "units.mac.kernels": None,
        "units.mac.types": ["int8", "uint8", "int16"],
    }.items()
}
"""Warboy, with a memory between DRAM and SRAM, a second that its PEs reach, and accumulation."""


def tiled(model, machine=HIERARCHY):
    return parse_module(build(model, machine=machine, optimize_level=0, target_ir="cdfg").decode())


def compiled(module):
    """Through the text, so that each mapping also prints, parses and verifies."""
    return build(print_module(module, weights=True).encode(), None)


def npu_kernels(module):
    return [op for op in ops_of(module, dfg.KernelOp) if op.device == "npu"]


def network(dtype):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((2, 7, 6, 5), dtype, 0.05, 3 if dtype == "int8" else 131)
    stem = weighted_layer(m, rng, x, "conv", 6, (3, 3), act=RELU)
    y = weighted_layer(m, rng, stem, "depthwise", 6, (3, 3), dilation=(2, 1))
    y = m.op("ADD", [stem, y], m.like(y), "Add")
    pooled = [m.pool(kind, y, (3, 3), (2, 2), SAME) for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    y = m.op("CONCATENATION", pooled, m.like(y, (2, 4, 3, 12)), "Concatenation", axis=3)
    y = m.op("PAD", [y, m.integers([[0, 0], [1, 0], [0, 2], [0, 3]])], m.like(y, (2, 5, 5, 15)))
    features = weighted_layer(m, rng, y, "conv", 7, (3, 2), stride=(2, 1))
    y = weighted_layer(m, rng, features, "dense", 11)
    if dtype == "int8":
        product = m.tensor((2, 3, 5, 5), dtype, 40 * m.quant(features)[0] ** 2 * 9, 5)
        m.op("BATCH_MATMUL", [features, features], product, "BatchMatMul", adjY=True)
        features = product
    return m.build(features, y)


def random_mapping(rng, op):
    """With few enough tiles to run quickly, and sizes that need not divide."""
    space, operands = op.iteration_space, len(op.operands) + 1
    reachable = ["sram", "acc"] if op.engines[0].startswith("pe") else ["sram"]
    while True:
        levels, outer = [], space.shape
        for left in reversed(range(rng.integers(1, 4))):
            outer = [
                least * rng.integers(1, size // least + 1) if rng.random() < 0.45 else size
                for size, least in zip(outer, space.alignment, strict=True)
            ]
            choices = [None, *(ON_CHIP if left else reachable)]
            memories = [choices[n] for n in rng.integers(len(choices), size=operands)]
            levels.append(
                Level(outer, list(rng.permutation(len(outer))), memories, rng.integers(1, 3))
            )
        if (mapping := Mapping(levels)).count(space.shape) <= 24:
            return mapping


@pytest.mark.parametrize("seed", range(12))
def test_random_mappings_give_litert_values_with_no_hazard(seed):
    model, rng = network("uint8" if seed % 4 == 3 else "int8"), np.random.default_rng(seed)
    module = tiled(model)
    for op in npu_kernels(module):
        if op.engines == ("pe0",) and rng.integers(2):
            op.engines = "pe0", "pe1"
        op.memory, op.mapping = rng.choice(["dram", *ON_CHIP]).item(), random_mapping(rng, op)
    with sync.create_runner(compiled(module)) as runner:  # It refuses a program with a hazard.
        inputs = random_inputs(runner.inputs, rng)
        assert_same(runner.run(inputs), invoke(litert(model), inputs))


M, N, K = 4, 8, 16
AXES = {"input": {0, 2}, "weights": {1, 2}, "bias": {1}, "scales": {1}, "output": {0, 1}}


def dense_module(mapping):
    m = Model()
    x = m.input((M, K), "int8", 0.05, 3)
    model = m.build(weighted_layer(m, np.random.default_rng(0), x, "dense", N))
    module = tiled(model)
    (op,) = npu_kernels(module)
    for value in (*op.operands, *op.results):
        dfg.owner(value).memory = "dram"
    op.mapping = mapping
    return model, module


def copied_bytes(enf):
    """For the layer's copies, by the two memories and the element type."""
    program, total = read_enf(enf), Counter()
    for item in unroll(command for piece in program.run for command in piece):
        if isinstance(item, Instruction) and item.call.kernel == "copy":
            (source,), (copy,) = item.inputs, item.outputs
            if program.layers[item.layer].operator == "dense":
                total[source.memory, copy.memory, copy.dtype] += copy.bytes
    return total


def visits(levels, axes):
    """How often the tile at the last of `levels` changes, for an operand with these axes."""
    loops, outer = [], (M, N, K)
    for level in levels:
        loops += [(axis, outer[axis] // level.tile[axis]) for axis in level.order]
        outer = level.tile
    while loops and (loops[-1][0] not in axes or loops[-1][1] == 1):
        loops.pop()
    return prod(trips for _, trips in loops)


@pytest.mark.parametrize("seed", range(24))
def test_the_loop_order_sets_the_bytes_that_move(seed):
    """Against the closed form for a matrix product, with partial sums that leave and come back."""
    rng, levels, tile = np.random.default_rng(seed), [], (M, N, K)
    for memories in (["l2"] * 5, ["sram", "sram", "sram", "sram", "acc"])[seed % 3 == 0 :]:
        tile = tuple(size >> int(rng.integers(2)) for size in tile)
        levels.append(Level(tile, tuple(rng.permutation(3)), memories))
    model, module = dense_module(Mapping(levels))
    expected = Counter()
    for depth, level in enumerate(levels):
        for number, (role, axes) in enumerate(AXES.items()):
            outer, inner = (
                levels[depth - 1].memories[number] if depth else "dram",
                level.memories[number],
            )
            size = prod(level.tile[axis] for axis in axes)
            if role in ("input", "weights"):
                expected[outer, inner, "int8"] += size * visits(levels[: depth + 1], axes)
            elif role == "output":
                resumed = size * visits(levels[: depth + 1], axes) - M * N
                expected[inner, outer, "int8"] += M * N
                expected[inner, outer, "int32"] += 4 * resumed
                expected[outer, inner, "int32"] += 4 * resumed
            else:  # They are read only with the last terms, so no reduction loop repeats them.
                uncut = [Level((*x.tile[:2], K), x.order) for x in levels[: depth + 1]]
                dtype, item = ("int32", 4) if role == "bias" else ("float64", 8)
                expected[outer, inner, dtype] += item * size * visits(uncut, axes)
    enf = compiled(module)
    assert copied_bytes(enf) == +expected
    with sync.create_runner(enf) as runner:
        inputs = random_inputs(runner.inputs, rng)
        assert_same(runner.run(inputs), invoke(litert(model), inputs))


def test_the_value_check_follows_partial_sums():
    _, module = dense_module(Mapping([Level((2, 4, 4), order=[2])]))
    text = print_module(module, weights=True).encode()
    assert build(text, None, check_values=True) == build(text, None)


def test_an_output_stationary_mapping_needs_one_buffer_of_sums():
    _, module = dense_module(Mapping([Level((2, 4, 4), memories=[None] * 4 + ["acc"])]))
    (acc,) = (x for x in read_enf(compiled(module)).footprints if x.memory == "acc")
    assert acc.working == 2 * 4 * 4 + 2 * 4


@pytest.mark.parametrize(
    ("dtype", "bias", "rounding", "sums"),
    [
        ("int16", "int32", "double", "int32"),
        ("int16", "int32", "away", "int32"),
        ("int16", "int64", "short", "int64"),
        ("int16", "int32", "even", "int64"),
        ("int8", "int32", "even", "int32"),
    ],
)
def test_partial_sums_wrap_only_where_the_whole_sum_would(dtype, bias, rounding, sums):
    rng, depth, output = np.random.default_rng(0), 3000, Spec((2, 5), dtype)
    x, weights = (
        np.abs(random_codes(rng, (2, depth), dtype) | 1),
        rng.integers(90, 127, (5, depth), "int8"),
    )
    exact = x.astype(np.int64) @ weights.T.astype(np.int64)
    assert (exact.min() > 1 << 32) == (dtype == "int16")
    scale = np.iinfo(dtype).max / 1.1 / exact.max()
    rest = [rng.integers(-999, 999, 5, bias), scale_table(scale, np.ones(5), 1.0, rounding)]
    kernel, inputs = Dense(rounding=rounding), [x, weights, *rest]
    assert sum_type(kernel, list(map(spec_of, inputs))) == sums
    carried = []
    for start in range(0, depth, 1000):
        last, terms = start == depth - 1000, slice(start, start + 1000)
        operands = [x[:, terms], weights[:, terms], *(rest if last else ()), *carried]
        result = output if last else output._replace(dtype=sums)
        carried = evaluate(accumulating(kernel, not start, last), operands, [result])
    (whole,) = evaluate(kernel, inputs, [output])
    assert np.abs(whole).max() < np.iinfo(dtype).max and len(np.unique(whole)) > 1
    np.testing.assert_array_equal(carried[0], whole)


def test_the_c_runtime_runs_accumulating_kernels():
    enf = compiled(dense_module(Mapping([Level((M, N, 4))]))[1])
    assert "dense_accumulate" in kernels_of(program := read_enf(enf))
    assert refusal(program) is None
    assert_c_equals_simulator(enf, [[np.arange(M * K).astype("int8").reshape(M, K)]])


def test_a_pass_that_sets_the_old_parameter_is_told():
    _, module = dense_module(Mapping())
    npu_kernels(module)[0].tile = (1, 1)
    with pytest.raises(NpucError, match="unknown parameter 'tile'"):
        verify_module(module)


def test_stored_tiles_become_mappings_that_give_the_stored_program():
    folder = FIXTURES / "version1"
    module = parse_module((folder / "model.cdfg").read_text())
    assert npu_kernels(module)[0].mapping == Mapping([Level((1, 12, 5, 1), order=(3,))])
    lowered = build(
        print_module(module, weights=True).encode(), None, optimize_level=1, target_ir="gir"
    )
    stored = parse_module((folder / "model.gir").read_text())
    assert print_module(parse_module(lowered.decode())) == print_module(stored)


def test_a_mapping_may_be_given_as_its_levels():
    levels = [Level([M, 2]), Level([1, 2])]
    (op,) = npu_kernels(dense_module(levels)[1])
    assert op.mapping == Mapping(levels)


def test_the_tiler_warns_that_it_replaces_a_mapping():
    module = parse_module(build(network("int8"), target_ir="dfg").decode())
    npu_kernels(module)[0].mapping = [Level(buffers=2)]
    with pytest.warns(NpucWarning, match="dfg-tile replaces the mapping of") as caught:
        compiler.compile(print_module(module, weights=True).encode())
    assert len(caught) == 1
