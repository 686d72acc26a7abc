"""Outputs stay equal to LiteRT's as the SRAM shrinks."""

import numpy as np
import pytest

from helpers.paths import shared
from helpers.reference import assert_equals_litert, build
from helpers.tflite_models import VALID, Model, branching_network, weighted_layer
from npuc import runtime
from npuc.dialects import dfg
from npuc.dialects.structure import ops_of
from npuc.dialects.text import parse_module
from npuc.isa.enf import read_enf
from npuc.isa.instructions import Repeat
from npuc.passes.dfg import lower

UNSEARCHED = {"optimize_level": 1}
"""Without the trials, which take most of the time where there are thousands of tiles."""


def cut_axes(model, target, machine):
    text = build(model, target, machine=machine, target_ir="cdfg", **UNSEARCHED)
    module = parse_module(text.decode())
    return [
        {
            axis
            for axis, count in enumerate(op.mapping.levels[0].counts(op.tensor.shape))
            if count > 1
        }
        for op in ops_of(module, dfg.KernelOp)
    ]


@pytest.mark.parametrize(
    ("target", "dtype", "sram"),
    [
        *(("warboy", "int8", sram) for sram in (120_000, 50_000, 20_000, 9_000)),
        *(("warboy-2pe", "uint8", sram) for sram in (120_000, 50_000, 20_000, 9_000, 4_000)),
    ],
)
def test_a_branching_network(target, dtype, sram):
    model, machine = branching_network(dtype), {"memories.sram.size": sram}
    options = UNSEARCHED if sram < 9_000 else {}
    estimate = assert_equals_litert(model, targets=[target], machine=machine, **options)
    used = estimate.memories["sram"]
    assert used.resident_bytes + used.working_bytes <= sram
    assert estimate.npu_mac_share == 1
    if sram <= 9_000:
        assert any({1, 3} <= axes for axes in cut_axes(model, target, machine))


@pytest.mark.parametrize(
    ("name", "sram"), [("vww_int8", 6_000), ("ad_int8", 4_000), ("mobilenet_v2_int8", 400_000)]
)
def test_real_models(name, sram):
    model = shared(f"models/{name}.tflite").read_bytes()
    estimate = assert_equals_litert(
        model, targets=["warboy-2pe"], machine={"memories.sram.size": sram}, **UNSEARCHED
    )
    assert estimate.npu_mac_share == 1


def test_tiles_are_rolled_into_repeats_and_cost_cycles():
    small = {"memories.sram.size": 6_000}
    (commands,) = read_enf(build(branching_network(), machine=small, **UNSEARCHED)).run
    tiled = assert_equals_litert(
        branching_network(), targets=["warboy-2pe"], machine=small, **UNSEARCHED
    )
    roomy = assert_equals_litert(branching_network(), targets=["warboy-2pe"])
    assert any(isinstance(command, Repeat) for command in commands)
    assert tiled.macs == roomy.macs
    assert tiled.npu_us > 10 * roomy.npu_us


def test_a_layer_whose_least_tile_does_not_fit_runs_on_the_host():
    m = Model()
    y = weighted_layer(m, np.random.default_rng(0), m.input((1, 900), "int8", 0.1), "dense", 4)
    estimate = assert_equals_litert(
        m.build(y), targets=["warboy"], machine={"memories.sram.size": 1024}
    )
    assert "smallest tile needs 2,112 bytes of sram" in estimate.layers[0].reason


def test_only_the_part_that_a_layer_reads_is_staged():
    m = Model()
    x = m.input((1, 99, 99, 16), "int8", 0.1)
    last = m.op(
        "SLICE", [x, m.integers([0, 98, 0, 0]), m.integers([1, 1, 99, 2])], m.like(x, (1, 1, 99, 2))
    )
    model = m.build(last, m.pool("MAX_POOL_2D", x, (1, 1), (100, 100), VALID))
    estimate = assert_equals_litert(model, targets=["warboy"], machine={"memories.sram.size": 2048})
    assert estimate.memories["sram"].working_bytes <= 2048


def test_engines_of_unequal_reach_share_only_what_both_can_read():
    machine = {"memories.sram.size": 60_000, "engines.pe0.reads": ["sram", "dram"]}
    assert_equals_litert(branching_network(), targets=["warboy-2pe"], machine=machine)


def test_resident_weights_do_not_starve_the_tiles_of_a_long_program():
    model, machine = shared("models/kws_int8.tflite").read_bytes(), {"memories.sram.size": 512}
    chosen = assert_equals_litert(model, targets=["warboy-2pe"], machine=machine)
    first = runtime.estimate(build(model, "warboy-2pe", machine=machine, **UNSEARCHED))
    assert chosen.memories["sram"].resident_bytes == 0 < first.memories["sram"].resident_bytes
    assert chosen.cycles < 0.6 * first.cycles


def test_a_long_program_is_lowered_once(monkeypatch):
    """Neither a trial nor a plan whose leanest tiles overflow is worth a lowering."""
    calls, lower_model = [], lower.lower_model
    monkeypatch.setattr(lower, "lower_model", lambda *x: calls.append(1) or lower_model(*x))
    model = shared("models/kws_int8.tflite").read_bytes()
    build(model, "warboy-2pe", machine={"memories.sram.size": 512}, no_cache=True)
    assert len(calls) == 1
