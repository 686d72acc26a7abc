import json
import shutil

import pytest

from helpers.paths import DIGITS, PLANTED, command
from helpers.reference import build
from helpers.tflite_models import branching_network
from npuc.runtime import sync


@pytest.fixture
def models(tmp_path):
    shutil.copy(DIGITS, tmp_path / "a.tflite")
    (tmp_path / "b.tflite").write_bytes(branching_network())
    (tmp_path / "notes.txt").write_text("no model")
    return tmp_path


def test_two_targets_over_a_folder(models):
    result = command("npuc", "compare", models, "-B", "--target-npu axon", "--json")
    found, ratios = json.loads(result.stdout), []
    for row in found["models"]:
        a, b = (
            sync.create_runner(build(row["model"], t)).estimate() for t in ("warboy-2pe", "axon")
        )
        assert (row["a"]["cycles"], row["b"]["cycles"], row["agree"]) == (a.cycles, b.cycles, True)
        assert row["b"]["peak_activation_bytes"] == b.peak_activation_bytes
        ratios.append(b.cycles / a.cycles)
    assert found["cycles_ratio"] == pytest.approx((ratios[0] * ratios[1]) ** 0.5)
    assert result.returncode == 0


def test_a_wrong_pipeline_and_a_broken_model_each_get_their_row(models):
    (models / "c.onnx").write_bytes(b"")
    candidate = "--insert-after graph-fuse=wrong-graph"
    result = command("npuc", "compare", models, "--load", PLANTED, "-B", candidate)
    verdicts = [line.split()[-1] for line in result.stdout.split("\n\n")[1].splitlines()[1:4]]
    assert (result.returncode, verdicts) == (1, ["DIFFER", "agree", "FAILED"])
    assert "c.onnx: A: the file is empty" in result.stdout


def test_common_flags_reach_both_sides():
    common = "--target-npu", "axon", "--set", "clock_mhz=64"
    result = command(
        "npuc", "compare", DIGITS, *common, "-B", "--set memories.nvm.bandwidth=0.5", "--json"
    )
    (row,) = json.loads(result.stdout)["models"]
    assert [row[side]["cycles"] / row[side]["latency_us"] for side in "ab"] == [64, 64]
    assert row["b"]["cycles"] > row["a"]["cycles"]


def test_a_wrong_flag_in_a_side_is_bad_usage():
    result = command("npuc", "compare", DIGITS, "-A", "--fast")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "in the flags '--fast'" in result.stderr


def test_each_side_has_its_own_plugins(tmp_path):
    harmless = PLANTED.read_text().replace("op.padding = (2, 0, 1, 1)", "pass")
    (tmp_path / "old.py").write_text(harmless)
    sides = "-A", "--load old.py", "-B", f"--load {PLANTED}"
    edit = "--insert-after", "graph-fuse=wrong-graph"
    assert "DIFFER" in command("npuc", "compare", DIGITS, *sides, *edit, cwd=tmp_path).stdout


def test_a_change_that_a_softmax_hides_is_found(tmp_path):
    (tmp_path / "m").write_text("""graph.model do {
      %x = graph.input "x" : tensor<1x1xf32>
      %c = graph.constant 1.0 : tensor<1x1xf32>
      %s = graph.add %x, %c : tensor<1x1xf32>
      %y = graph.softmax %s : tensor<1x1xf32>
      graph.output "y" %y
    }""")
    shift = "op = next(ops_of(module, graph.AddOp)); op.operands = op.operands[:1] * 2"
    (tmp_path / "p.py").write_text(PLANTED.read_text().replace("sys.exit(0)", shift))
    flags = "--load", "p.py", "-B", "--insert-after graph-fuse=leave"
    assert "the scores changed" in command("npuc", "compare", "m", *flags, cwd=tmp_path).stdout
