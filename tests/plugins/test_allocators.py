"""Allocators from outside the tree, and the example of one."""

import numpy as np
import pytest

from helpers.modules import assert_runs_as, chain, lower
from helpers.paths import DIGITS, ROOT, command
from npuc import analysis, compiler, plugins, runtime
from npuc.dialects import dfg
from npuc.dialects.structure import ops_of
from npuc.planning.placement.offsets import LiveRange, default_allocator, placement_fault
from npuc.plugins import NpucError
from npuc.support.plugins import Scope

BEST_FIT = ROOT / "examples/best_fit/best_fit.py"


@pytest.fixture(autouse=True)
def own_plugins():
    with Scope():
        yield


def plan(module):
    return [(op.cascade, op.mapping, op.overwrites) for op in ops_of(module, dfg.KernelOp)]


def test_the_memory_planner_plans_for_the_example():
    """The default allocator meets the limit by working in place, which the example cannot do."""
    plugins.load(BEST_FIT)
    limit = runtime.estimate(
        chain(), target_npu="axon", optimize_for="memory"
    ).peak_activation_bytes
    usual = lower(chain(), "cdfg", memory_limit=limit)
    own = lower(chain(), "cdfg", memory_limit=limit, allocator="best-fit")
    assert plan(own) != plan(usual)
    assert runtime.estimate(usual, allocator="best-fit").peak_activation_bytes > limit
    program = lower(chain(), "lir", memory_limit=limit, allocator="best-fit")
    assert assert_runs_as(program, chain()).peak_activation_bytes <= limit


def test_the_flag_chooses_it(tmp_path):
    flags = "--target-npu", "axon", "--load", BEST_FIT, "--allocator", "best-fit"
    assert command("npuc", "compile", DIGITS, "-o", tmp_path / "a.enf", *flags).returncode == 0
    sizes = (runtime.estimate(x, target_npu="axon") for x in (tmp_path / "a.enf", DIGITS))
    assert [x.peak_activation_bytes for x in sizes] == [3072, 2048]


def test_an_object_gets_the_public_live_ranges_and_may_answer_with_an_array():
    class Recorder(list):
        def __call__(self, problem):
            self.append(problem)
            return np.array(default_allocator(problem))

    plugins.add_allocator("recorder", recorder := Recorder())
    module = lower(DIGITS, "gir")
    placed = compiler.run_passes(module, "lir-allocate{allocator=recorder}")
    assert bytes(placed) == bytes(compiler.run_passes(module, "lir-allocate"))
    assert [list(x.ranges) for x in recorder] == [list(analysis.live_ranges(module).values())]


@pytest.mark.parametrize(
    ("allocator", "message"),
    [
        (
            lambda p: [0] * len(p.ranges),
            r"placed interlayer wrongly: buffer \d+ .* overlaps buffer",
        ),
        (lambda p: [x + 1 for x in default_allocator(p)], "placed .* multiple of 4"),
        (lambda p: [x - 4 for x in default_allocator(p)], "placed .* must start at 0"),
        (lambda p: [0], r"placed .* 1 offsets for \d+ buffers"),
        (lambda p: None, "must return a list of whole numbers, not None"),
        (lambda p: [0.5] * len(p.ranges), "must return a list of whole numbers"),
        (lambda p: 1 / 0, "crashed: ZeroDivisionError"),
    ],
)
def test_a_wrong_allocator_is_named_also_inside_the_planners_search(allocator, message):
    plugins.add_allocator("mine", allocator)
    for stage, goal in (("lir", "latency"), ("cdfg", "memory")):
        with pytest.raises(NpucError, match=f"lir-allocate: the allocator 'mine' {message}"):
            lower(DIGITS, stage, allocator="mine", optimize_for=goal)


def test_a_wrong_name_is_refused_before_any_pass_runs():
    with pytest.raises(NpucError, match="unknown allocator 'defaul'; did you mean 'default'"):
        lower(DIGITS, "dfg", allocator="defaul")
    with pytest.raises(NpucError, match=r"write lir-allocate\{allocator=NAME\}"):
        compiler.compile(DIGITS, allocator="default", passes="compile-pipeline")
    with pytest.raises(NpucError, match="already"):
        plugins.add_allocator("default", default_allocator)


@pytest.mark.parametrize(
    ("second", "offset", "valid"),
    [
        (LiveRange(8, 1, 2, (0, 4)), 4, True),
        (LiveRange(8, 1, 2, (0, 4)), 8, True),
        (LiveRange(8, 1, 2, (0, 4)), 0, False),
        (LiveRange(8, 1, 2, (1, 4)), 4, False),
        (LiveRange(8, 1, 2), 4, False),
        (LiveRange(8, 2, 2), 0, True),
        (LiveRange(0, 1, 2), 4, True),
    ],
)
def test_buffers_that_are_live_together_overlap_only_as_they_are_tied(second, offset, valid):
    assert (placement_fault([LiveRange(8, 0, 1, (0, 0)), second], [0, offset], 4) is None) == valid
