"""A pass that comes too early or too late is an error that names both passes."""

from functools import cache

import pytest

from helpers.passes import add_pass
from helpers.paths import DIGITS
from helpers.reference import build
from npuc.compiler import compile
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.compiler.pipelines.order import PassOrderError
from npuc.dialects.text import print_module
from npuc.frontends import read_module
from npuc.passes import PASSES, find_pass
from npuc.support.errors import NpucError
from npuc.support.plugins import Scope

PIPELINE = parse_passes("compile-pipeline{target=axon}")
NAMES = [step.name for step in PIPELINE]


@pytest.fixture(autouse=True)
def own_plugins():
    with Scope():
        yield


@cache
def saved_after(name):
    module = read_module(DIGITS.read_bytes())
    run_passes(module, PIPELINE[: NAMES.index(name) + 1])
    return print_module(module, weights=True).encode()


def run(source, passes):
    run_passes(read_module(source), parse_passes(passes))


@pytest.mark.parametrize(
    ("first", "late"),
    [
        ("dfg-partition", "graph-fuse"),
        ("dfg-assign-layouts", "dfg-merge-tables"),
        ("dfg-assign-layouts", "dfg-orient"),
        ("dfg-plan-memory", "dfg-elide-copies"),
        ("dfg-plan-memory", "dfg-schedule"),
        *(("dfg-tile", f"dfg-{x}") for x in ("plan-memory", "elide-copies", "schedule")),
        ("dfg-tile", "dfg-parallelize"),
        ("dfg-tile", "dfg-batch"),
        ("dfg-lower", "dfg-tile"),
        ("lir-allocate", "lir-prefetch"),
    ],
)
def test_too_late_in_one_pipeline_and_on_saved_ir(first, late):
    message = f"{late}: it must run before {first}, and this IR is past that pass"
    with pytest.raises(PassOrderError, match=message):
        run(saved_after(first), late)
    with pytest.raises(PassOrderError, match=message):
        build(DIGITS, "axon", insert_after={first: late})


@pytest.mark.parametrize(
    ("after", "early", "needed"),
    [
        ("graph-fuse", "dfg-schedule", "dfg-partition"),
        *(("dfg-partition", f"dfg-{x}", "dfg-assign-layouts") for x in ("plan-memory", "tile")),
        ("dfg-partition", "dfg-elide-copies", "dfg-assign-layouts"),
        ("dfg-assign-layouts", "dfg-lower", "dfg-tile"),
        ("dfg-tile", "lir-allocate", "dfg-lower"),
        ("dfg-lower", "lir-insert-waits", "lir-allocate"),
        ("lir-allocate", "lir-split", "lir-insert-waits"),
    ],
)
def test_too_early(after, early, needed):
    with pytest.raises(PassOrderError, match=f"^{early}: it needs {needed} to run first$"):
        run(saved_after(after), early)


def test_a_second_plan_is_refused_rather_than_ignored():
    with pytest.raises(PassOrderError, match="dfg-plan-memory: it runs only once"):
        run(saved_after("dfg-plan-memory"), "dfg-plan-memory{goal=memory}")


def test_a_named_pipeline_goes_on_from_ir_saved_within_its_stage():
    rest = "cdfg-pipeline,gir-pipeline,lir-pipeline"
    assert compile(saved_after("dfg-plan-memory"), passes=rest) == build(DIGITS, "axon")
    with pytest.raises(PassOrderError, match="must run before dfg-tile"):
        compile(saved_after("dfg-tile"), passes=rest)


def test_the_built_in_declarations_name_passes():
    for kind in map(find_pass, PASSES):
        assert {*getattr(kind, "needs", ()), *getattr(kind, "precedes", ())} <= PASSES.keys()


def test_a_plugin_declares_its_place_among_npucs_passes():
    add_pass("mine", needs=("dfg-assign-layouts",), precedes="dfg-tile")
    run(saved_after("dfg-schedule"), "mine")
    with pytest.raises(PassOrderError, match="mine: it needs dfg-assign-layouts to run first"):
        run(saved_after("graph-fuse"), "mine")
    for name in ("dfg-tile", "lir-split"):
        with pytest.raises(PassOrderError, match="mine: it must run before dfg-tile"):
            run(saved_after(name), "mine")


def test_passes_that_leave_no_trace_are_judged_by_the_pipeline():
    add_pass("first", precedes=("second",))
    add_pass("second")
    add_pass("third", needs=("second",))
    graph, later = saved_after("graph-fuse"), saved_after("dfg-partition")
    run(graph, "first,second,third")
    run(later, "third")  # Another process may have run it.
    for source, passes, message in (
        (graph, "second,first", "first: it must run before second"),
        (graph, "third", "third: it needs second to run first"),
        (later, "third,second", "third: it needs second to run first"),
    ):
        with pytest.raises(PassOrderError, match=message):
            run(source, passes)


def test_a_plugin_says_how_its_work_shows_in_the_ir():
    def rename(ctx, module):
        module.body.block.first_op.signature = "renamed"

    shows = staticmethod(lambda module: module.body.block.first_op.signature == "renamed")
    add_pass("rename", rename, has_run=shows)
    add_pass("reader", needs=("rename",))
    source = saved_after("dfg-partition")
    run(compile(source, passes="rename", target_ir="dfg"), "reader")
    with pytest.raises(PassOrderError, match="reader: it needs rename to run first"):
        run(source, "reader")


def test_a_misspelt_declaration_is_reported():
    add_pass("mine", precedes=("dfg-tiles",))
    with pytest.raises(NpucError, match="mine: unknown pass 'dfg-tiles'; did you mean 'dfg-tile'"):
        run(saved_after("graph-fuse"), "mine")
