"""A program knows its batch, and whether it is scheduled like those that were measured."""

import pytest

from helpers.paths import DIGITS, FIXTURES
from helpers.reference import build
from npuc.compiler import compile
from npuc.compiler.driver import pipeline_text
from npuc.isa.enf import read_enf, write_enf
from npuc.simulator import Simulation

STAGES = ["graph", "dfg", "cdfg", "gir", "lir"]


def vendor_like(source=DIGITS, **options):
    return read_enf(build(source, **{"optimize_level": 1} | options)).vendor_like


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 2}, {"fe_args": "quantized-io"}, {"machine": {"clock_mhz": 64}}],
    ids=str,
)
def test_level_1_is_vendor_like_for_any_model_and_machine(options):
    assert vendor_like(**options)


@pytest.mark.parametrize(
    "options",
    [
        *({"optimize_level": level} for level in (0, 2, 3)),
        *({"skip_pass": [name]} for name in ("graph-fuse", "lir-prefetch", "lir-split")),
        *({"insert_after": {name: "dfg-elide-copies"}} for name in ("dfg-assign-layouts",)),
        {"insert_after": {"graph-canonicalize": "graph-fold"}},
        {"insert_after": {"lir-split": "lir-split"}},
        {"replace_pass": {"dfg-tile": "dfg-tile{overlap=false}"}},
        {"passes": "compile-pipeline"},
        {"fe_args": "keep-islands"},
        {"threshold_gops_percent": 2},
        {"preferred_data_storage": "vectorized"},
        {"tp_size": 1},
        {"memory_limit": 1 << 20},
    ],
    ids=str,
)
def test_any_other_passes_are_not(options):
    assert vendor_like(**options) is False


def test_the_passes_count_and_not_how_they_were_asked_for():
    text = pipeline_text(DIGITS, optimize_level=1, target_npu="axon")
    assert compile(DIGITS, passes=text) == compile(DIGITS, optimize_level=1, target_npu="axon")


@pytest.mark.parametrize("stage", STAGES)
def test_saved_ir_carries_both_facts(stage):
    text = compile(DIGITS, optimize_level=1, batch_size=3, target_ir=stage)
    enf = compile(text, optimize_level=1)
    assert enf == compile(DIGITS, optimize_level=1, batch_size=3)
    assert (read_enf(enf).batch, read_enf(enf).vendor_like) == (3, True)


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_a_change_of_level_on_the_way_is_not_vendor_like(before, after):
    text = build(DIGITS, optimize_level=before, target_ir="cdfg")
    assert not vendor_like(text, optimize_level=after)


@pytest.mark.parametrize("stage", ["graph", "dfg"])
def test_batches_multiply(stage):
    assert (
        read_enf(compile(compile(DIGITS, batch_size=2, target_ir=stage), batch_size=3)).batch == 6
    )


def test_a_ports_second_name_reaches_the_enf():
    text = b"""graph.model do {
      %x = graph.input "x" {signature_name = "image"} : tensor<4xf32>
      %y = graph.add %x, %x : tensor<4xf32>
      graph.output "y" %y {signature_name = "scores"}
    }"""
    program = read_enf(build(build(text, target_ir="lir")))
    assert [x.signature_name for x in (*program.inputs, *program.outputs)] == ["image", "scores"]


def test_a_version_1_enf_knows_neither():
    program = read_enf((FIXTURES / "version1/model.axon.enf").read_bytes())
    assert (program.batch, program.vendor_like) == (None, None)
    assert read_enf(write_enf(program)) == program
    accuracy = Simulation(program).estimate().accuracy
    assert not accuracy.calibrated and "does not record its schedule" in accuracy.statement


def test_a_version_2_enf_knows_both():
    program = read_enf((FIXTURES / "version2/model.enf").read_bytes())
    assert (program.batch, program.vendor_like) == (2, True)
    assert program.inputs[0].signature_name == "image"
