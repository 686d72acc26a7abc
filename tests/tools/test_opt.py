"""What a researcher sees of a pipeline."""

import os
import re
import shlex

import pytest

from helpers.paths import DIGITS, PLANTED, command
from helpers.reference import build
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.text import format_passes, parse_specs
from npuc.passes import PASSES
from npuc.support.errors import NpucError, UsageError


def test_the_list_has_every_pass_with_its_options():
    text = command("npuc-opt", "--list-passes", "--load", PLANTED).stdout
    assert all(f"\n  {name}" in text for name in (*PASSES, "wrong-lir", "compile-pipeline"))
    assert "resident-weights: bool = true\n          Whether weights may stay" in text
    assert "graph-fuse-qdq (may change values)" in text


def test_the_printed_pipeline_is_the_one_that_compile_runs(tmp_path):
    flags = "--target-npu", "axon", "-b", "2", "--set", 'name=A "B"', "--skip-pass", "dfg-schedule"
    pipeline = command("npuc", "compile", DIGITS, *flags, "--print-pipeline", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
    command("npuc-opt", DIGITS, "-p", pipeline, "-o", "by_hand.lir", cwd=tmp_path)
    command("npuc", "compile", DIGITS, *flags, "--target-ir", "lir", cwd=tmp_path)
    assert (tmp_path / "by_hand.lir").read_text() == (tmp_path / "output.lir").read_text()
    assert "dfg-schedule" not in pipeline


def test_the_stages_pipelines_make_up_the_whole():
    stages = "graph-pipeline,dfg-pipeline{target=axon},cdfg-pipeline,gir-pipeline,lir-pipeline"
    assert parse_passes(stages) == parse_passes("compile-pipeline{target=axon}")
    assert parse_passes(format_passes(parse_passes(stages))) == parse_passes(stages)
    assert build(DIGITS, passes=stages) == build(DIGITS, "axon")


def test_passes_can_be_replaced_inserted_and_skipped():
    cold = build(DIGITS, replace_pass={"dfg-tile": "dfg-tile{resident-weights=false}"})
    assert cold == build(
        DIGITS,
        insert_after={"dfg-plan-memory": "dfg-tile{resident-weights=false}"},
        skip_pass=["dfg-tile"],
        passes="graph-pipeline,dfg-pipeline,cdfg-pipeline,gir-pipeline,lir-pipeline",
    )
    assert cold != build(DIGITS)
    with pytest.raises(UsageError, match="the pipeline has no pass 'graph-fuze'; it is graph-can"):
        build(DIGITS, skip_pass=["graph-fuze"])
    with pytest.raises(NpucError, match="the passes end at the graph stage"):
        build(DIGITS, passes="graph-fuse")
    with pytest.raises(NpucError, match="the passes end at the gir stage"):
        build(DIGITS, skip_pass=["lir-insert-waits", "lir-split"])
    with pytest.raises(NpucError, match="lir-split: it needs lir-insert-waits to run first"):
        build(DIGITS, skip_pass=["lir-insert-waits"])


def test_the_pipeline_prints_without_a_model():
    whole = command(
        "npuc", "compile", "--print-pipeline", "--insert-after", "gir-pipeline=dfg-tile"
    )
    assert ",lir-prefetch{distance=64},dfg-tile,lir-canonicalize," in whole.stdout


def test_reals_may_be_written_as_python_writes_them():
    (spec,) = parse_specs('a{t=1e-3 u=.5,-2E2 v="1e3"}')
    assert spec.parameters == {"t": (0.001,), "u": (0.5, -200.0), "v": ("1e3",)}


@pytest.mark.parametrize(("place", "status"), [("", 0), ("@+2", 0), ("@below", 0), ("@+1", 1)])
def test_an_expected_error_may_name_its_line(place, status):
    text = f"graph.model do {{\n// expected-error {place} {{{{before its}}}}\n\n"
    text += 'graph.output "y" %y\n}'
    assert command("npuc-opt", "--verify-diagnostics", input=text).returncode == status


@pytest.mark.parametrize(
    ("start", "name"),
    [
        ("graph.model", "%0"),
        ("// CHECK: graph.input\ngraph.model {version = 2}", "%0"),
        ("graph.model {version = 1}", "%x"),
    ],
)
def test_only_hand_written_ir_is_printed_flat(start, name):
    text = start + ' do { %0 = graph.input "x" : tensor<4xi8>  graph.output "y" %0 }'
    assert f"{name} = graph.input" in command("npuc-opt", input=text).stdout


def test_dumps_parse_and_only_changes_are_shown(tmp_path):
    flags = "--print-ir-after-change", "--print-ir-before", "dfg-lower", "--ir-dir", "ir"
    command("npuc-opt", DIGITS, "-p", "compile-pipeline", *flags, cwd=tmp_path)
    files = {path.stem.split("-", 1)[1]: path for path in (tmp_path / "ir").iterdir()}
    assert {"after-graph-fuse", "before-dfg-lower", "after-lir-allocate"} <= files.keys()
    assert not {"after-graph-fuse-qdq", "after-dfg-schedule"} & files.keys()
    assert all(build(path) == build(DIGITS) for path in files.values())


def test_dumps_on_standard_error_parse_too():
    flags = "--print-ir-after", "all", "--check-values", "--statistics"
    dumps = command("npuc-opt", DIGITS, "-p", "dfg-pipeline", *flags).stderr
    again = command("npuc-opt", "--split-input-file", input=dumps).stdout
    assert (again.count("graph.model"), again.count("dfg.model")) == (3, 4)


def test_statistics_count_what_each_pass_did():
    lines = command(
        "npuc-opt", DIGITS, "-p", "graph-fuse,graph-fuse", "--statistics"
    ).stderr.splitlines()
    # A reshape, its shape and a dense layer give way to one dense layer, which the softmax reads.
    assert [line.split()[2:] for line in lines[1:]] == [list("5131"), list("0000"), list("5131")]
    assert float(lines[1].split()[1]) > 0


def test_a_picture_after_each_pass(tmp_path):
    command("npuc-opt", DIGITS, "-p", "graph-fuse,dfg-partition", "--dot-dir", tmp_path)
    pictures = [path.read_text() for path in sorted(tmp_path.iterdir())]
    assert ["cluster" in text and "npu" in text.lower() for text in pictures] == [False, True]


def test_a_graphs_picture_is_timed_on_the_pipelines_target(tmp_path):
    command("npuc-opt", DIGITS, "-p", "compile-pipeline{target=axon}", "--dot-dir", tmp_path)
    first, *_, last = (path.read_text() for path in sorted(tmp_path.iterdir()))
    total = re.compile(r"Share of .* \S+ cycles")
    assert ("timed on axon" in first, total.findall(first)) == (True, total.findall(last))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("dfg-schedule=crash", "crash crashed: ZeroDivisionError: division by zero (planted.py:"),
        ("graph-fuse=invalid", "invalid left invalid IR: "),
        ("graph-fuse=misspelt", "unknown parameter 'strides'; did you mean 'stride'?"),
        ("graph-fuse=leave", "leave crashed: SystemExit"),
    ],
)
def test_a_crash_leaves_a_reproducer_whose_command_repeats_it(edit, message, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    result = command(
        "npuc", "compile", DIGITS, "--load", PLANTED, "--insert-after", edit, **options
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    line = result.stderr.partition("reproduce it with: ")[2]
    (reproducer,) = tmp_path.glob("npuc-crash-*/reproducer.mlir")
    assert reproducer.read_text().startswith(f"// {line}")
    assert message in command(*shlex.split(line), **options).stderr
