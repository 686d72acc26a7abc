import json
from itertools import combinations

import pytest
from selenium.webdriver import ActionChains

from helpers.browser import chromium, show
from helpers.paths import command, shared
from helpers.tflite_models import branching_network
from npuc.compiler import compile
from npuc.runtime import estimate


def test_the_json_agrees_with_the_program_and_lists_spills(tmp_path):
    options = {"machine": {"memories.sram.size": 30_000}, "optimize_level": 1}
    figures = estimate(compile(branching_network(), analyze_memory=tmp_path / "m.json", **options))
    analysis = json.loads((tmp_path / "m.json").read_text())
    assert (analysis["cycles"], analysis["peak_activation_bytes"]) == (
        figures.cycles,
        figures.peak_activation_bytes,
    )
    assert {(x["memory"], x["bytes"] > 20_000) for x in analysis["spills"]} >= {("dram", True)}
    for name, use in analysis["memories"].items():
        assert (
            0
            < use["lower_bound_bytes"]
            <= use["working_bytes"]
            == figures.memories[name].working_bytes
        )
        at_peak = sum(-(-x["bytes"] // 64) * 64 for x in use["buffers"] if x["at_peak"])
        assert at_peak == use["lower_bound_bytes"]
        assert all(0 <= x["start"] < x["end"] <= figures.cycles for x in use["buffers"])
        for a, b in combinations((x for x in use["buffers"] if x["at_peak"]), 2):
            assert not max(a["address"], b["address"]) < min(
                x["address"] + x["bytes"] for x in (a, b)
            )


@pytest.mark.parametrize(
    "options",
    [
        {"target_npu": "axon", "optimize_for": "memory"},
        {"machine": {"memories.sram.size": 30_000}, "optimize_level": 1},
    ],
)
def test_a_compiled_file_gives_the_buffers_that_its_ir_declared(tmp_path, options):
    program, paths = tmp_path / "m.enf", [tmp_path / f"{name}.json" for name in ("ir", "file")]
    compile(branching_network(), output=program, analyze_memory=paths[0], **options)
    command("npuc", "estimate", program, "--analyze-memory", paths[1])
    declared, recovered = (json.loads(path.read_text()) for path in paths)

    def place(buffer):
        """Only the IR knows of a last row's padding, and that a reused tile is no ring."""
        kind = "activation" if buffer["kind"] == "rolling" else buffer["kind"]
        return tuple((buffer | {"bytes": -(-buffer["bytes"] // 64), "kind": kind}).values())

    def figures(analysis):
        """An instruction's tiles may use only a part of a buffer that stages them."""
        kinds = "input", "output", "spill", *("activation", "rolling") * (not analysis["spills"])
        return {
            name: (
                use["lower_bound_bytes"],
                {place(x) for x in use["buffers"] if x["kind"] in kinds},
            )
            for name, use in analysis["memories"].items()
        }

    assert figures(recovered) == figures(declared)


def test_a_local_memory_is_no_working_memory(tmp_path):
    options = {"machine": {"memories.sram.local": True}, "optimize_level": 1}
    figures = estimate(compile(branching_network(), analyze_memory=tmp_path / "m.json", **options))
    analysis = json.loads((tmp_path / "m.json").read_text())
    assert analysis["memories"]["sram"]["local"] and analysis["memories"]["sram"]["working_bytes"]
    assert analysis["peak_activation_bytes"] == figures.peak_activation_bytes


def test_an_earlier_stage_is_analysed_as_it_would_end(tmp_path):
    for stage in ("graph", "enf"):
        path = tmp_path / f"{stage}.json"
        compile(
            branching_network(),
            target_npu="axon",
            optimize_for="memory",
            target_ir=stage,
            analyze_memory=path,
        )
    assert (tmp_path / "graph.json").read_text() == (tmp_path / "enf.json").read_text()


def test_the_page_in_a_browser_and_the_cascades_in_the_picture(tmp_path):
    page, picture = tmp_path / "m.html", tmp_path / "m.dot"
    flags = "--target-npu", "axon", "--optimize-for", "memory", "-o", tmp_path / "m.enf"
    model = shared("models/ic_resnet8_int8.tflite")
    command("npuc", "compile", model, *flags, "--analyze-memory", page)
    figures = estimate(tmp_path / "m.enf")
    with chromium() as browser:
        show(browser, page)
        words = browser.find_element("tag name", "body").text
        for expected in (
            f"{figures.peak_activation_bytes:,}",
            "lower bound",
            "rolling buffer",
            "The peak",
        ):
            assert expected in words
        assert len(browser.find_elements("css selector", "#frontier tbody tr")) > 3
        box = browser.find_element("css selector", "#memory0 rect[data-tip*='rolling']")
        ActionChains(browser).move_to_element(box).perform()
        tip = browser.find_element("id", "tip").text
        assert any(layer.name.split(";")[0] in tip for layer in figures.layers)
    flags = *flags[:-1], tmp_path / "m.cdfg"
    command("npuc", "compile", model, *flags, "--target-ir", "cdfg", "--dot-graph", picture)
    assert "cascade of rows" in picture.read_text()
