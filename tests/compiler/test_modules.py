"""The Python interface on modules."""

import base64
import re
import subprocess
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from helpers.modules import assert_runs_as, chain, lower
from helpers.paths import DIGITS
from helpers.tflite_models import Model
from npuc import compiler, runtime
from npuc.compiler.scan import scan
from npuc.dialects import graph, lir
from npuc.dialects.structure import ops_of
from npuc.plugins import NpucError


@dataclass(frozen=True)
class Sharpen(ModulePass):
    name = "sharpen"

    def apply(self, ctx, op):
        for softmax in ops_of(op, graph.SoftmaxOp):
            softmax.beta /= 8


@pytest.mark.parametrize("stage", ["graph", "dfg", "cdfg", "gir", "lir"])
def test_a_module_of_any_stage_stands_for_its_model(stage):
    module = lower(compiler.load(DIGITS), stage)
    enf = compiler.compile(DIGITS, target_npu="axon")
    assert compiler.compile(module, target_npu="axon") == enf
    assert runtime.estimate(module, target_npu="axon").cycles == runtime.estimate(enf).cycles
    assert bytes(compiler.load(bytes(module))) == bytes(module)
    assert len(str(module)) < len(bytes(module))


def test_scan_and_the_runners_take_a_module():
    module = compiler.load(DIGITS.read_bytes())
    assert scan(module, target_npu="axon") == scan(DIGITS, target_npu="axon")
    assert_runs_as(module, DIGITS.read_bytes())


def test_passes_come_as_text_or_objects_and_give_a_new_module():
    module = compiler.load(DIGITS)
    before = bytes(module)
    result = compiler.run_passes(module, ["graph-canonicalize,graph-fold", Sharpen()])
    assert bytes(module) == before and isinstance(result, compiler.Module)
    assert [op.beta for op in ops_of(result, graph.SoftmaxOp)] == [0.125]
    assert compiler.run_passes(module, "") is not module
    with pytest.raises(NpucError, match="sharpen"):
        compiler.run_passes(module, Sharpen(), check_values=True)


def test_a_graphs_passes_are_for_the_target_that_is_named():
    module = compiler.run_passes(DIGITS, "compile-pipeline", target_npu="axon")
    assert compiler.compile(module) == compiler.compile(DIGITS, target_npu="axon")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: compiler.run_passes(m, Sharpen), "must be text or an instance"),
        (lambda m: compiler.run_passes(m, "graph-fuze"), "did you mean 'graph-fuse'"),
        (lambda m: compiler.run_passes(m, "dfg-partition", target_npu="axon"), "target=axon"),
        (lambda m: compiler.lower(m, "enf"), "unknown stage 'enf'"),
        (lambda m: compiler.lower(lower(m, "gir"), "dfg"), "gir stage, which comes after dfg"),
        (lambda m: compiler.load(m, input_shape={"x": [1]}), "IR has fixed shapes"),
        (lambda m: compiler.load(compiler.compile(m)), "a compiled program already"),
        (lambda m: compiler.load(ModuleOp([])), "must hold exactly one"),
        (lambda m: compiler.compile(None), "a module from compiler.load, not NoneType"),
        (lambda m: runtime.estimate(lower(m, "dfg"), target_npu="warboy"), "is for axon"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(NpucError, match=message):
        call(compiler.load(DIGITS))


def test_importing_the_interface_imports_no_xdsl():
    imports = "import sys; from npuc import analysis, compiler, plugins, runtime"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; sys.exit('xdsl' in sys.modules)"], check=True
    )


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("axon", {"optimize_for": "memory", "fe_args": "max-slowdown=4"}),
        ("warboy-2pe", {"machine": {"memories.sram.size": 8192}, "optimize_level": 1}),
    ],
)
def test_unrolling_a_finished_program_keeps_its_values_and_waits(target, options):
    module = lower(chain(), "lir", target, **options)
    repeats = list(ops_of(module, lir.RepeatOp))
    views = [x for r in repeats for op in ops_of(r, lir.InstructionOp) for x in op.reads]
    waits = [op for repeat in repeats for op in ops_of(repeat, lir.WaitOp)]
    assert any(x.ring and x.ring.step for x in views) if target == "axon" else waits
    unrolled = compiler.run_passes(module, "lir-unroll")
    assert not any(ops_of(unrolled, lir.RepeatOp))
    cycles = assert_runs_as(unrolled, chain()).cycles
    assert cycles == pytest.approx(runtime.estimate(module).cycles, rel=0.01)


def shown(module):
    """What IPython sends to a notebook, and the lines of text in its picture."""
    data, _ = DisplayFormatter().format(module)
    image = re.search('src="data:image/svg\\+xml;base64,([^"]*)"', data["text/html"])
    picture = ElementTree.fromstring(base64.b64decode(image[1])).itertext() if image else ()
    return data["text/plain"], data["text/html"], "".join(picture)


def test_a_notebook_shows_ir_and_a_picture_in_which_names_stay_text():
    m, name = Model(), "<script>alert(1)</script>"
    x = m.input((1, 8), "int8", 0.1, name=name)
    module = compiler.load(m.build(m.op("RELU", [x], m.tensor((1, 8), "int8", 0.1, name=name))))
    text, page, picture = shown(module)
    assert text == str(module).rstrip()
    assert name in picture and "&lt;script&gt;" in page and "<script" not in page
    assert not hasattr(ModuleOp, "_repr_html_")


def test_a_notebook_shows_a_part_of_a_large_module():
    m = Model()
    x = m.input((1, 8), "float32")
    for _ in range(600):
        x = m.op("TANH", [x], m.tensor((1, 8), "float32"))
    text, page, picture = shown(compiler.load(m.build(x)))
    assert len(text.splitlines()) == 401 and "more lines" in text and "graph.output" in text
    assert "layers #0 to #39 of 600" in picture and len(page) < 200_000


def test_without_graphviz_a_notebook_shows_the_ir_and_says_why(monkeypatch):
    monkeypatch.setenv("PATH", "")
    _, page, picture = shown(compiler.load(DIGITS))
    assert "graph.conv" in page and "needs Graphviz" in page and not picture
