"""A target's own passes and legalizations count in every command."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

from helpers.passes import add_pass, allocate_without_reuse
from helpers.paths import DIGITS
from helpers.reference import build
from helpers.tflite_models import Model
from npuc import plugins
from npuc.compiler import compile
from npuc.compiler.driver import frontier, pipeline_text
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.text import format_passes
from npuc.compiler.scan import scan
from npuc.dialects import graph
from npuc.dialects.structure import ops_of
from npuc.isa.enf import read_enf
from npuc.passes.legalize import LEGALIZATIONS, Legalization
from npuc.passes.target import Refusal, Target, load_target
from npuc.runtime import estimate, sync
from npuc.support.errors import NpucError
from npuc.support.plugins import Scope
from npuc.workflows.export import export


def rename(ctx, module):
    for op in ops_of(module, graph.SoftmaxOp):
        op.layer = "renamed"


def pipeline(stage, default):
    own = ["no-reuse" if step.name == "lir-allocate" else step for step in default]
    return [*own, "rename"] if stage == "graph" else own


def add_target(**fields):
    plugins.add_target("own", replace(load_target("axon"), **fields))


@pytest.fixture(autouse=True)
def own_plugins():
    with Scope():
        add_pass("rename", rename)
        add_pass("no-reuse", allocate_without_reuse)
        add_target(pipeline=pipeline)
        yield


def test_it_compiles_as_the_same_edits_would():
    edits = {"replace_pass": {"lir-allocate": "no-reuse"}, "optimize_for": "memory"}
    own, edited = build(DIGITS, "own", optimize_for="memory"), build(DIGITS, "axon", **edits)
    assert "renamed" in [layer.name for layer in read_enf(own).layers]
    assert read_enf(own).footprints == read_enf(edited).footprints
    assert read_enf(own).footprints != read_enf(build(DIGITS, "axon")).footprints


def test_a_subclass_may_override_a_field():
    class Own(Target):
        on_failure = "nothing would run"
        rules: ClassVar = {graph.ConvOp: [lambda op: Refusal("it is a convolution")]}
        notes: ClassVar = {"stride": "use a pool"}

        def pipeline(self, stage, default):
            return pipeline(stage, default) if self.machine.clock_mhz == 64 else default

    plugins.add_target("own", Own(load_target("axon").machine))
    assert load_target("own").on_failure == "nothing would run"
    assert load_target("own", {"clock_mhz": 64}).notes == {"stride": "use a pool"}
    assert "it is a convolution" in {x.reason for x in read_enf(build(DIGITS, "own")).layers}
    assert Own(load_target("axon").machine, notes={"size": "given"}).notes == {"size": "given"}
    assert "no-reuse" not in pipeline_text(None, target_npu="own")
    assert "no-reuse" in pipeline_text(None, target_npu="own", machine={"clock_mhz": 64})


def test_printed_and_named_pipelines_and_saved_ir():
    text, program = pipeline_text(None, target_npu="own"), build(DIGITS, "own")
    assert ",rename," in text and ",no-reuse," in text and "lir-allocate" not in text
    stages = "graph-pipeline,dfg-pipeline{target=own},cdfg-pipeline,gir-pipeline,lir-pipeline"
    for named in ("compile-pipeline{target=own}", stages):
        assert format_passes(parse_passes(named)) == text
    assert compile(DIGITS, passes=text) == program
    saved = build(DIGITS, "own", target_ir="gir")
    assert compile(saved) == compile(saved, passes="lir-pipeline") == program


def test_its_own_level_1_is_the_vendor_like_one():
    assert read_enf(build(DIGITS, "own", optimize_level=1)).vendor_like
    usual = {"no-reuse": "lir-allocate"}
    assert not read_enf(build(DIGITS, "own", optimize_level=1, replace_pass=usual)).vendor_like


def test_kept_outputs_and_reports(tmp_path):
    build(DIGITS, "own", output=tmp_path / "m.enf", keep_outputs=True)
    assert "renamed" in (tmp_path / "m.outputs/graph.mlir").read_text()
    build(DIGITS, "own", target_ir="dfg", analyze_memory=tmp_path / "early.json")
    peak = estimate(build(DIGITS, "own")).peak_activation_bytes
    for report in ("early.json", "m.outputs/memory.json"):
        assert f": {peak}," in (tmp_path / report).read_text()
    assert frontier(DIGITS, target_npu="own")[0].peak_activation_bytes <= peak
    smallest = [frontier(DIGITS, target_npu=x)[-1].peak_activation_bytes for x in ("axon", "own")]
    assert smallest[0] < smallest[1]


def test_scan_and_export():
    assert "renamed" in [layer.name for layer in scan(DIGITS, target_npu="own").layers]
    assert b"renamed" in export(DIGITS, "onnx", target_npu="own").model


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda stage, default: None, "TypeError: 'NoneType' object is not iterable"),
        (lambda stage, default: [type(default[0])], "neither an instance of a pass nor"),
        (lambda stage, default: ["graph-fuze"], "did you mean 'graph-fuse'"),
    ],
)
def test_a_broken_pipeline_names_its_target(broken, message):
    add_target(pipeline=broken)
    with pytest.raises(NpucError, match=f"the graph pipeline of own failed: .*{message}"):
        build(DIGITS, "own")


def test_a_target_brings_its_own_legalization():
    def small_windows(op):
        return Refusal("the window is too large", "") if max(op.size) > 2 else None

    def pool_twice(op, builder):
        if op.size == op.stride == (4, 4):
            window = {"size": (2, 2), "stride": (2, 2)}
            yield builder.like(builder.like(op.input, **window), **window)

    m = Model()
    x, y = m.input((1, 8, 8, 4), "int8", 0.5), m.tensor((1, 2, 2, 4), "int8", 0.5)
    window = {"filterHeight": 4, "filterWidth": 4, "strideH": 4, "strideW": 4, "padding": 1}
    model = m.build(m.op("MAX_POOL_2D", [x], y, "Pool2D", **window))
    values = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 4), np.int8)
    rewrite = Legalization(graph.MaxPoolOp, pool_twice)
    for legalizations, device in (
        (LEGALIZATIONS, "host"),
        ([replace(rewrite, types=("int16",))], "host"),
        ([*LEGALIZATIONS, rewrite], "npu"),
    ):
        add_target(rules={graph.MaxPoolOp: [small_windows]}, legalizations=legalizations)
        program = build(model, "own")
        assert {layer.device for layer in read_enf(program).layers} == {device}
        (result,) = sync.create_runner(program).run([values])
        assert (result == values.reshape(1, 2, 4, 2, 4, 4).max((2, 4))).all()
    add_target(legalizations=[pool_twice])
    with pytest.raises(NpucError, match="graph-legalize: own has a legalization"):
        build(model, "own")


def test_a_pipeline_learns_the_options_of_its_default_passes():
    seen = set()

    def recording(stage, default):
        seen.add((default.level, default.goal, default.limit))
        return default

    plugins.add_target("curious", replace(load_target("axon"), pipeline=recording))
    options = {"optimize_level": 3, "optimize_for": "memory", "memory_limit": 4096}
    pipeline_text(None, target_npu="curious", **options)
    assert (3, "memory", 4096) in seen
