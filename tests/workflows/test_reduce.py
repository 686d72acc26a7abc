import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.paths import DIGITS, PLANTED, command, shared
from npuc.support.errors import NpucError
from npuc.workflows.reduce import minimise, reduce

NPUC = Path(sys.executable).with_name("npuc")


@given(st.integers(1, 60), st.sets(st.integers(0, 59), min_size=1, max_size=3))
def test_minimising_finds_just_the_culprits(length, culprits):
    culprits = {culprit % length for culprit in culprits}
    assert minimise(list(range(length)), lambda kept: culprits <= set(kept)) == sorted(culprits)


def test_a_planted_fault_in_mobilenet_comes_down_to_its_operator(tmp_path):
    edit = "graph-fuse=wrong-graph"
    failing = NPUC, "compile", "{}", "--load", PLANTED, "--insert-after", edit, "--check-values"
    model = shared("models/mobilenet_v2_int8.tflite")
    result = command("npuc", "reduce", model, "--", *failing, cwd=tmp_path)
    assert "wrote reduced.mlir: 1 of 68 operators" in result.stderr
    assert "= graph.depthwise_conv " in (tmp_path / "reduced.mlir").read_text()
    assert (
        "changed values"
        in command("npuc", "compile", "reduced.mlir", *failing[3:], cwd=tmp_path).stderr
    )


def failing_if(condition):
    return [
        sys.executable,
        "-c",
        f"import sys, time; t = open(sys.argv[1]).read(); sys.exit({condition})",
    ]


def test_operators_that_fail_only_together_both_stay():
    result = reduce(DIGITS, failing_if("'max_pool' in t and 'depthwise_conv' in t"))
    assert (result.operators_before, result.operators) == (9, 2)


def test_another_failure_does_not_count():
    condition = "'both' if 'softmax' in t and 'graph.add' in t else 'one' if 'softmax' in t else 0"
    assert reduce(DIGITS, failing_if(condition)).operators == 2
    assert reduce(DIGITS, failing_if(condition), match="o").operators == 1


def test_the_failure_is_the_line_that_matched():
    condition = "'no softmax\\nbye' if 'softmax' in t else 0"
    assert reduce(DIGITS, failing_if(condition), match="softmax").failure == "no softmax"


def test_a_failure_whose_numbers_vary_is_the_same_failure():
    condition = "f'{sys.argv[1]}: wrong after {len(t)} bytes' if 'softmax' in t else 0"
    assert reduce(DIGITS, failing_if(condition)).operators == 1


def test_a_hang_is_a_failure_too():
    result = reduce(DIGITS, failing_if("time.sleep(60 * ('graph.add' in t))"), timeout=1.5)
    assert (result.operators, result.failure) == (1, "it is still running after 1.5 s")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (failing_if(0), "succeeds on the whole model"),
        (failing_if("'a typo'"), "fails on a model of no operators too: a typo"),
        (["no-such-program"], "cannot run no-such-program"),
    ],
)
def test_a_command_that_tells_nothing_is_refused(line, message):
    with pytest.raises(NpucError, match=message):
        reduce(DIGITS, line)
