"""The back end on random networks: every file is sound, whatever the options."""

import runpy
from dataclasses import replace

import pytest

from helpers.ethos_u import LARGE, SMALL, assert_sound, least_bytes
from helpers.modules import lower
from helpers.paths import ROOT
from helpers.random_networks import BLOCKS, Network, network
from helpers.reference import build
from npuc.compiler import compile
from npuc.isa.instructions import Instruction
from npuc.passes.context import Figures
from npuc.runtime.loading import load_simulation
from npuc.simulator import Simulation
from npuc.support.errors import NpucWarning, OutOfWorkingMemory
from npuc.support.plugins import Scope

MEMORY = {"optimize_for": "memory"}
OPTIONS = (
    MEMORY,
    {},
    MEMORY | {"machine": {"npu.constants": "sram"}},
    {"optimize_level": 0},
    MEMORY | {"optimize_level": 3},
    {"optimize_level": 1},
    MEMORY | {"fe_args": "in-place=0 max-slowdown=4"},
)
LAYERS = ("plain", "separable", "residual", "tables")
VIEWS = ("concat", "split", "heads", "view", "move")
TALL = 1, 37, 9, 8


@pytest.mark.parametrize(("seed", "name"), list(enumerate(BLOCKS)))
def test_each_kind_of_block(seed, name):
    dtype = ("int8", "uint8", "int8", "int16")[seed % 4]
    model = network(seed, (name, name, "plain"), 3, dtype, most=9000)
    assert_sound(model, (SMALL, LARGE)[seed % 2], **OPTIONS[seed % len(OPTIONS)])


@pytest.mark.parametrize("seed", range(100, 107))
def test_any_blocks(seed):
    shape = (2, 5, 7, 16) if seed % 3 == 0 else None
    model = network(seed, shape=shape, most=9000)
    assert_sound(model, (SMALL, LARGE)[seed % 2], **OPTIONS[seed % len(OPTIONS)])


@pytest.mark.parametrize("seed", range(8))
def test_views_and_joins(seed):
    assert_sound(network(seed, VIEWS, 4, most=4000))


@pytest.mark.parametrize(
    ("names", "level"),
    [(LAYERS, 2), (VIEWS, 2), (("state", "on_the_cpu"), 2), (("state", "on_the_cpu"), 1)],
)
def test_the_size_that_an_error_quotes_is_met(names, level):
    model = network(5, names, 3, shape=TALL)
    least = least_bytes(model, optimize_level=level)
    program = assert_sound(model, optimize_level=level, memory_limit=least).program
    assert program.working_bytes <= least
    with pytest.raises(OutOfWorkingMemory):
        build(model, SMALL, optimize_level=level, memory_limit=least * 9 // 10)


def test_a_constant_output_counts_in_a_limit():
    m = Network(0)
    x = m.input((1, 2, 2, 4), "int8", 0.1)
    model = m.build(m.convolve(x, 4), m.constant([[7] * 1000]))
    least = least_bytes(model)
    assert 8000 <= assert_sound(model, memory_limit=least).program.working_bytes <= least


def test_a_small_sram_gives_a_warning_whose_advice_works():
    model, machine = network(2, ("residual",), 1, shape=TALL), {"memories.sram.size": 8192}
    with pytest.warns(NpucWarning, match="try --memory-limit 8192"):
        compile(model, target_npu=SMALL, machine=machine)
    assert assert_sound(model, machine=machine, memory_limit=8192).program.working_bytes <= 8192


def test_an_allocator_may_ignore_ties_and_every_pass_keeps_the_values():
    with Scope():
        runpy.run_path(str(ROOT / "examples/best_fit/best_fit.py"))
        model = network(1, ("tables",), 1, "int16", TALL)
        assert_sound(model, allocator="best-fit", check_values=True, **MEMORY)


def test_each_stage_compiles_onward_to_the_same_bytes():
    model = network(7, ("residual", "heads", "tables"), 3, shape=TALL)
    options = {"no_cache": True, **MEMORY}
    file = build(model, SMALL, **options)
    for stage in ("dfg", "cdfg", "gir", "lir"):
        assert build(build(model, SMALL, target_ir=stage, **options), SMALL, **options) == file


@pytest.mark.parametrize("seed", range(4))
def test_the_file_takes_the_programs_cycles_but_for_fetching_commands(seed):
    """So the search judges what it will write."""
    model = network(seed, (*LAYERS, *VIEWS, "other"), 3, most=9000)
    module = lower(model, "lir", (SMALL, LARGE)[seed % 2], **OPTIONS[seed])
    planned = load_simulation(bytes(module), False)
    (commands,) = planned.program.run
    bare = tuple(x._replace(fetch=None) if isinstance(x, Instruction) else x for x in commands)
    cycles = Simulation(replace(planned.program, run=(bare,))).cycles
    assert cycles == Figures.of(module).cycles <= planned.cycles


def joined_inputs(m, *shapes, axis):
    return m.join([m.input(shape, "int8", 0.1) for shape in shapes], axis)


LONG = {
    "coprime pieces": lambda m: joined_inputs(m, (70001,), (3,), axis=0),
    "many rows": lambda m: joined_inputs(m, (70001, 2), (70001, 1), axis=1),
    "a slice": lambda m: m.sliced(m.input((1, 1, 1, 70000), "int8", 0.1), 3, 5, 65537),
    "a state": lambda m: BLOCKS["state"](m, m.input((1, 257, 257, 1), "int8", 0.1)),
}


@pytest.mark.parametrize("name", LONG)
def test_a_copy_may_be_longer_than_the_registers_hold(name):
    m = Network(0)
    assert_sound(m.build(LONG[name](m)))
