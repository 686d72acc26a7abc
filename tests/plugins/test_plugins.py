"""Passes, dialects and custom operators from outside the tree."""

import json
import os

import numpy as np
import pytest
from flatbuffers import flexbuffers

from helpers.paths import DIGITS, ROOT, command
from helpers.tflite_models import Model

MEDIAN = ROOT / "examples/median/median.py"
POOL_FIRST = ROOT / "examples/pool_first/pool_first.py"

DIALECT = """
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from npuc import plugins
from npuc.dialects import graph
from npuc.dialects.structure import ops_of
from npuc.kernels.functions import Unary

@irdl_op_definition
class FlipOp(graph.OneInputOp):
    name = "lab.flip"

    def invocation(self):
        return graph.Invocation(Unary(function="neg"), self.operands)

LAB = Dialect("lab", [FlipOp])

@dataclass(frozen=True)
class Lower(ModulePass):
    name = "lab-lower"

    def apply(self, ctx, op):
        for flip in list(ops_of(op, FlipOp)):
            Rewriter.replace_op(flip, graph.UnaryOp.make(flip.input, function="neg"))

EDIT = plugins.inserting(lambda _: Lower(), after="graph-fuse")
LOWERED = plugins.Option(name="lowered", default=False, doc="", edit=EDIT)
"""
FLIP = """graph.model do {
  %x = graph.input "x" : tensor<4xf32>
  %y = lab.flip %x : tensor<4xf32>
  graph.output "y" %y
}"""
ENTRY_POINTS = """
[npuc.dialects]
lab = lab:LAB
ruin = ruin:RUIN
[npuc.passes]
lab-lower = lab:Lower
ruined = ruin:Pass
graph-fuse = ruin:Pass
[npuc.options]
lowered = lab:LOWERED
[npuc.operators]
acme.Median = median:Median
acme.Ruin = ruin:Operator
[npuc.targets]
ruined = ruin:TARGET
axon = ruin:TARGET
"""


@pytest.fixture
def installed(tmp_path):
    """Runs commands beside a package of plugins, some of them broken."""
    (tmp_path / "lab.py").write_text(DIALECT)
    (tmp_path / "ruin.py").write_text("import a_missing_library")
    (tmp_path / "median.py").write_text(MEDIAN.read_text())
    metadata = tmp_path / "lab-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    return lambda *line, **options: command(*line, cwd=tmp_path, env=environment, **options)


def test_a_dialect_and_a_pass_by_entry_point(installed):
    result = installed("npuc-opt", "-p", "lab-lower", "--check-values", input=FLIP)
    assert 'graph.unary %x {function = "neg"}' in result.stdout
    assert result.stderr == "lab-lower: same values\n"


def test_an_option_by_entry_point(installed, tmp_path):
    (tmp_path / "m.mlir").write_text(FLIP)
    (tmp_path / "c.json").write_text('{"fe_args": "lowered=1"}')
    assert "lab-lower" in installed("npuc", "compile", "m.mlir", "--config=c.json", "-v").stderr


def test_a_dialect_by_load_compiles_without_a_lowering(tmp_path):
    (tmp_path / "lab.py").write_text(f"{DIALECT}\nplugins.add_dialect(LAB)")
    (tmp_path / "m.mlir").write_text(FLIP)
    np.save(tmp_path / "x.npy", np.float32([1, -2, 3, 4]))
    result = command("npuc", "run", "m.mlir", "--load", "lab.py", "--input", "x.npy", cwd=tmp_path)
    assert "[-1.  2. -3. -4.]" in result.stdout


def test_what_cannot_be_interpreted_is_judged_once_it_is_lowered(installed, tmp_path):
    opaque = DIALECT.replace("def invocation", "def unused")
    (tmp_path / "lab.py").write_text(opaque)
    passes = "-p", "graph-fuse,lab-lower,graph-fold"
    lines = installed("npuc-opt", *passes, "--check-values", input=FLIP).stderr.splitlines()
    assert "not checked, as lab.flip is no graph.LayerOp with an `invocation`" in lines[0]
    assert lines[-1] == "graph-fold: same values"
    unlowered = installed("npuc-opt", "-p", "dfg-partition", input=FLIP).stderr
    assert "the plugin of lab.flip must lower it" in unlowered


def test_an_exception_in_a_plugin_is_one_line_wherever_it_comes(tmp_path):
    (tmp_path / "t.py").write_text(
        "from dataclasses import replace\nfrom npuc import plugins\n"
        "from npuc.passes.target import load_target\n"
        "plugins.add_target('t', replace(load_target('axon'), model_rules=[lambda model: 1 / 0]))"
    )
    result = command("npuc", "scan", DIGITS, "--load", "t.py", "--target-npu", "t", cwd=tmp_path)
    assert result.stderr.endswith("a plugin failed: ZeroDivisionError: division by zero (t.py:4)\n")


def test_a_broken_plugin_is_named_and_stops_nothing_else(installed):
    listing = installed("npuc-opt", "--list-passes")
    assert (listing.returncode, "lab-lower" in listing.stdout) == (0, True)
    assert (
        "the pass plugin 'ruined' (ruin:Pass) does not load: ModuleNotFoundError" in listing.stderr
    )
    assert all(f"the {kind} plugin" in listing.stderr for kind in ("dialect", "target", "operator"))
    assert installed("npuc", "compile", DIGITS, "--target-npu", "axon").returncode == 0
    for result in (
        installed("npuc", "compile", DIGITS, "--target-npu", "ruined"),
        installed("npuc-opt", input=FLIP.replace("lab.", "ruin.")),
    ):
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "a_missing_library" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def broken(:", "does not load: SyntaxError"),
        (POOL_FIRST.read_text().replace("pool-first", "half") + "\n1 / 0", "by zero (bad.py:42)"),
        (POOL_FIRST.read_text().replace("pool-first", "graph-fuse"), "named 'graph-fuse' already"),
        (POOL_FIRST.read_text().replace("@dataclass(frozen=True)\n", ""), "needs @dataclass"),
        ("import sys; sys.exit(3)", "does not load: SystemExit"),
        ("x = 1", "adds nothing"),
    ],
    ids=["syntax", "midway", "taken", "no dataclass", "exit", "empty"],
)
def test_a_broken_file_is_named_and_leaves_nothing_behind(text, message, tmp_path):
    (tmp_path / "bad.py").write_text(text)
    result = command(
        "npuc-opt", "--load", "bad.py", "--load", POOL_FIRST, "--list-passes", cwd=tmp_path
    )
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert message in result.stderr
    assert ("pool-first" in result.stdout, "  half" in result.stdout) == (True, False)


def test_a_custom_operator_in_onnx_by_entry_point(installed, tmp_path):
    installed("python", ROOT / "examples/median/make_model.py")
    signal = np.random.default_rng(0).normal(size=(1, 64)).astype(np.float32)
    np.save(tmp_path / "x.npy", signal)
    installed("npuc", "compile", "median.onnx", "--check-values")
    installed("npuc", "run", "output.enf", "--input", "x.npy", "--output", "y.npy")
    expected = [np.median(np.abs(signal[0, at : at + 5])) for at in range(60)]
    assert np.load(tmp_path / "y.npy")[0].tolist() == expected
    without = command("npuc", "run", tmp_path / "output.enf")
    assert "unknown kernel 'acme.Median'; if it is a custom operator" in without.stderr
    forgotten = command("npuc", "compile", "median.onnx", cwd=tmp_path)
    assert "give it with --load" in forgotten.stderr


def median_model(size):
    m = Model()
    x = m.input((1, 9), "int8", 0.5)
    y = m.op("CUSTOM", [x], m.like(x, (1, 10 - size)))
    m.model.operatorCodes[-1].customCode = "acme.Median"
    m.graph.operators[-1].customOptions = list(flexbuffers.Dumps({"size": size}))
    return m.build(y)


def test_a_custom_operator_in_tflite_has_its_own_shape_rule_and_cost(tmp_path):
    def run(name, size, *flags, plugin=MEDIAN):
        (tmp_path / "m").write_bytes(median_model(size))
        return command(
            "npuc", name, "m", "--load", plugin, "--target-npu", "axon", *flags, cwd=tmp_path
        )

    np.save(tmp_path / "x.npy", np.int8([[9, 1, 5, 3, 7, 2, 8, 4, 6]]))
    assert "[5 3 5 3 7 4 6]" in run("run", 3, "--input", "x.npy").stdout
    small, large = (json.loads(run("estimate", size, "--json").stdout) for size in (3, 5))
    assert large["layers"][0]["cycles"] - small["layers"][0]["cycles"] == 10 * (5 * 25 - 7 * 9)
    assert (large["host_ops"], large["foreign_ops"]) == (1, 0)
    assert "size 4 must be odd" in run("compile", 4).stderr
    assert "give it with --load" in run("run", 3, plugin=POOL_FIRST).stderr
    (tmp_path / "p.py").write_text(MEDIAN.read_text().replace("plugins.Work(operations=", "int("))
    assert "must return Work" in run("compile", 3, plugin="p.py").stderr
    for fault, message in (
        ("[..., 1, None]", "gave int8[1x7x1], not int8[1x7]"),
        ("[99]", "failed in run: IndexError"),
    ):
        (tmp_path / "p.py").write_text(MEDIAN.read_text().replace("[..., self.size // 2]", fault))
        assert message in run("run", 3, plugin="p.py").stderr
