"""Pages, calibration, tuning and serving, on Vela's files and on npuc's own."""

import json
from functools import cache

import numpy as np
import pytest

from helpers.paths import DIGITS, command
from helpers.reference import invoke, litert
from helpers.servers import model_server
from helpers.tflite_models import Model, weighted_layer
from helpers.vela import vela
from npuc.compiler import compile
from npuc.compiler.driver import pipeline_text
from npuc.reports.advice import advise
from npuc.reports.memory import memory_report
from npuc.reports.profile import profile_page
from npuc.reports.summary import summarise
from npuc.runtime import NpucError, estimate
from npuc.runtime.loading import load_simulation
from npuc.workflows.calibration import calibrate
from npuc.workflows.compare import compare
from npuc.workflows.tuning.heuristics import findings
from npuc.workflows.tuning.plan import Plan
from npuc.workflows.tuning.search import Search
from npuc.workflows.tuning.sweep import sweep

TARGET = "ethos-u55-128"
BURST, CALL = "engines.npu.units.*.cost.burst_cycles", "driver.call_cycles"


@cache
def network(depth=64):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 40, 30, 3), "int8", 0.1)
    for kind, channels, stride in (("conv", depth, 1), ("depthwise", depth, 2), ("conv", 96, 3)):
        x = weighted_layer(m, rng, x, kind, channels, (3, 3), stride=(stride, stride))
    return m.build(x)


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(network())
    return path


@pytest.mark.parametrize("goal", ["Size", "Performance"])
def test_each_tensor_of_velas_file_is_one_buffer(goal):
    simulation = load_simulation(vela(network(), optimise=goal))
    analysis = json.loads(memory_report("m.json", "m", simulation, []))
    sram = analysis["memories"]["sram"]
    source, first, second, result = (x for x in sram["buffers"] if x["kind"] != "weights")
    assert (source["kind"], source["bytes"], source["start"]) == ("input", 40 * 30 * 3, 0)
    assert (result["kind"], result["bytes"]) == ("output", 7 * 5 * 96)
    if goal == "Size":
        assert first["kind"] == "rolling" and first["bytes"] in range(0, 40 * 30 * 64, 30 * 64)
    else:
        assert (first["bytes"], second["bytes"]) == (40 * 30 * 64, 20 * 15 * 64)
        assert first["end"] <= result["start"] < second["end"]
    assert not any(x["in_place"] for x in sram["buffers"])
    assert first["at_peak"] and second["at_peak"]
    peak = sum(x["bytes"] for x in sram["buffers"] if x["at_peak"])
    assert peak == sram["lower_bound_bytes"] <= analysis["peak_activation_bytes"]


def test_the_pages_explain_the_stalls_and_leave_the_tables_out_of_working_memory():
    simulation = load_simulation(vela(DIGITS))
    figures = simulation.estimate()
    for text in (summarise(simulation, figures), profile_page("m", simulation, figures, [])):
        assert "shram (local)" in text and "Filling and draining the pipeline" in text
        assert "halo" not in text and "-O1" not in text
    page = memory_report("m.html", "m", simulation, [])
    assert "no working memory" in page and "<span>shram</span>" not in page


def test_utilisation_is_of_the_chips_own_multipliers():
    for layer in estimate(vela(network())).layers:
        assert layer.utilisation == pytest.approx(layer.macs / 128 / layer.cycles)


def test_advice_does_not_ask_for_other_sizes_where_none_would_help():
    simulation = load_simulation(vela(network()))
    found = advise(simulation, simulation.estimate())
    remedies = {x.finding.split(", ")[-1]: x.remedy for x in found}
    assert remedies["a depthwise convolution fills 1 of 8 input lanes."].startswith("No size")
    assert remedies["input depth 3 fills 3 of 8 input lanes."].startswith("Choose sizes")


def test_velas_files_calibrate_the_chip_and_a_board(tmp_path):
    settings = {"npu.constants": "sram", "clock_mhz": 250}
    board = {"version": 1, "target": "ethos-u55-256", "set": settings | {CALL: 4000}}
    (tmp_path / "board.yaml").write_text(json.dumps(board))
    rows = ["model,us,machine"]
    for depth in (8, 24, 64):
        for macs, file, machine in ((128, "", {}), (256, "board.yaml", settings | {CALL: 9000})):
            data = vela(network(depth), macs=macs, mode="Sram_Only" if file else "Shared_Sram")
            (path := tmp_path / f"{depth}-{macs}.tflite").write_bytes(data)
            rows.append(f"{path.name},{estimate(data, machine=machine).latency_us},{file}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    fit = calibrate(tmp_path / "t.csv", free=[BURST, CALL])
    assert [x.machine for x in fit.parameters] == ["", "board.yaml"]
    assert fit.parameters[1].value == pytest.approx(9000, 0.1)
    (fitted := tmp_path / "fitted.yaml").write_text(fit.board_files["board.yaml"])
    done = command("npuc", "estimate", path, "--machine", fitted, "--json")
    accuracy = json.loads(done.stdout)["accuracy"]
    assert accuracy["calibrated"] and "on 3 measured times" in accuracy["statement"]
    assert accuracy["mean_error"] == fit.calibrations["board.yaml"].mean_error < 0.02


def test_compare_takes_velas_file_as_the_baseline(model, tmp_path):
    (theirs := tmp_path / "v.tflite").write_bytes(vela(network(), optimise="Size"))
    ours = {"target_npu": TARGET, "optimize_level": 1}
    (row,) = compare([model], {}, ours, baselines=[theirs]).models
    assert row.agree and row.a.cycles == estimate(theirs).cycles != row.b.cycles
    with pytest.raises(NpucError, match="it has 1 baseline for 2 models"):
        compare([model, model], {}, ours, baselines=[theirs])


def test_the_planners_flags_reach_the_targets_own_planner():
    text = pipeline_text(None, target_npu=TARGET, fe_args="in-place=0 max-slowdown=4")
    options = text.partition("ethos-u-plan{")[2].partition("}")[0]
    assert "in-place=false" in options and "slowdown=4" in options


@pytest.mark.parametrize(("target", "acts"), [(TARGET, False), ("axon", True)])
def test_the_tuner_tries_only_options_that_change_the_targets_passes(model, tmp_path, target, acts):
    search = Search(Plan(model, {"target_npu": target}, tmp_path / "work"))
    found = findings(search.proposer.facts, search.options["preferred_data_storage"])
    assert bool(found.hints) == acts
    assert acts or found.otherwise == "it changes none of the target's passes"


def test_the_tuner_keeps_a_tflite_file(model, tmp_path):
    flags = "--device", TARGET, "--objectives", "memory", "--max-iterations", "1"
    done = command("npuc", "tune", "--model", model, *flags, "--work-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    fast, small = (estimate(tmp_path / f"iteration_{n}/model.tflite") for n in (0, 1))
    assert small.peak_activation_bytes < fast.peak_activation_bytes


def test_what_needs_a_model_points_to_estimate(tmp_path):
    (file := tmp_path / "v.tflite").write_bytes(vela(DIGITS))
    with pytest.raises(NpucError, match="npuc estimate --set"):
        sweep([file], {"memories.flash.bandwidth": [2]}, {}, None)
    with pytest.raises(NpucError, match="npuc estimate --analyze-memory"):
        compile(file, analyze_memory=tmp_path / "m.html")


def test_the_server_takes_velas_file_and_compiles_a_model(tmp_path):
    (tmp_path / "theirs.tflite").write_bytes(vela(network(8)))
    (tmp_path / "ours.tflite").write_bytes(network(8))
    x = np.random.default_rng(0).integers(-128, 128, (1, 40, 30, 3), np.int8)
    (expected,) = invoke(litert(network(8)), [x])
    flags = "--model-repository=.", "--target-npu", TARGET
    with model_server(tmp_path, *flags, NPUC_CARDS=f"{TARGET},{TARGET}") as server:
        for name in ("theirs", "ours"):
            (port,) = json.loads(server.wait().request(f"/v2/models/{name}")[1])["inputs"]
            body = {"inputs": [port | {"shape": x.shape, "data": x.ravel().tolist()}]}
            (output,) = json.loads(server.request(f"/v2/models/{name}/infer", body)[1])["outputs"]
            assert output["data"] == expected.ravel().tolist()
