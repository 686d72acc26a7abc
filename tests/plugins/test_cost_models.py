"""A cost kind from outside the tree, in machine files, programs, reports and calibration."""

import json
from dataclasses import dataclass, replace

import pytest

from helpers.paths import DIGITS, command
from helpers.programs import copy, toy_machine, toy_program, view
from npuc import plugins
from npuc.analysis.machine_checks import check_machine
from npuc.compiler import compile
from npuc.isa.enf import read_enf
from npuc.isa.machine import Stream, Unit
from npuc.passes.target import load_target
from npuc.plugins import CostModel, Cycles, NpucError
from npuc.runtime import estimate
from npuc.simulator import Simulation
from npuc.support.plugins import Scope, add_plugin

PLUGIN = """
from __future__ import annotations
from dataclasses import dataclass
from npuc.plugins import CostModel, Cycles, Occupancy, add_cost_model

@add_cost_model
@dataclass(frozen=True, kw_only=True)
class Bricks(CostModel):
    kind: str = "bricks"
    mac_cycles: float = 0.25

    def cycles(self, workload):
        depth = workload.outputs[0].shape[-1]
        useful = workload.macs * self.mac_cycles
        fit = Occupancy(f"depth {depth}", depth, 64, "lanes")
        return Cycles(useful * 64 / depth, useful, {"decoding": 100}, [fit])
"""
COST = "engines.npu.units.mac.cost"
BRICKS = {"target_npu": "axon", "machine": {COST: {"kind": "bricks"}}}


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "bricks.py").write_text(PLUGIN)
    with Scope():
        plugins.load(path)
        yield path


def test_the_kind_prices_the_program_and_names_its_stalls_and_empty_lanes(plugin):
    layers = [x for x in estimate(DIGITS, **BRICKS).layers if x.macs]
    for layer in layers:
        assert layer.causes["compute"] == pytest.approx(layer.macs / 4, abs=4)
        assert layer.causes["decoding"] == 100 * layer.instructions
        assert layer.lanes.startswith("depth") and layer.lanes.endswith("of 64 lanes")
    assert layers


def test_commands_take_the_kind_and_a_program_names_the_kind_that_it_lacks(plugin, tmp_path):
    enf, page = tmp_path / "m.enf", tmp_path / "m.html"
    flags = "--target-npu", "axon", "--set", f"{COST}={{kind: bricks, mac_cycles: 2}}"
    done = command("npuc", "compile", DIGITS, *flags, "--load", plugin, "-o", enf)
    assert done.returncode == 0, done.stderr
    cost = read_enf(enf.read_bytes()).machine.engines["npu"].units["mac"].cost
    assert (cost.kind, cost.mac_cycles) == ("bricks", 2)
    done = command("npuc", "estimate", enf, "--load", plugin, "--report", page)
    assert done.returncode == 0 and "decoding" in page.read_text(), done.stderr
    done = command("npuc", "estimate", enf)
    assert done.returncode and done.stderr.count("\n") == 1
    assert "needs a cost model of an unknown kind 'bricks'" in done.stderr
    assert "--load" in done.stderr and "malformed" not in done.stderr


def test_a_package_publishes_a_kind_whose_programs_run_without_xdsl(plugin, tmp_path, monkeypatch):
    compile(DIGITS, **BRICKS, output=(enf := tmp_path / "m.enf"))
    (info := tmp_path / "bricks-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: bricks\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[npuc.cost_models]\nbricks = bricks:Bricks\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = (
        "import sys; from npuc.runtime import estimate; "
        "print(estimate(sys.argv[1]).cycles, int('xdsl' in sys.modules), sep=',')"
    )
    done = command("python", "-c", script, enf)
    assert json.loads(f"[{done.stdout}]") == [estimate(enf).cycles, 0], done.stderr


def test_calibration_fits_the_kinds_parameter(plugin, tmp_path):
    free = f"{COST}.mac_cycles"
    board = BRICKS | {"machine": {COST: {"kind": "bricks", "mac_cycles": 0.6}}}
    rows = ["model,us"]
    for batch in (1, 2, 4):
        compile(DIGITS, batch_size=batch, target_ir="graph", output=tmp_path / f"{batch}.mlir")
        figures = estimate(tmp_path / f"{batch}.mlir", optimize_level=1, **board)
        rows.append(f"{batch}.mlir,{figures.latency_us}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    flags = "--target-npu", "axon", "--set", f"{COST}={{kind: bricks}}", "--load", plugin
    flags += "--free", free, "-o", tmp_path / "board.yaml"
    done = command("npuc", "calibrate", tmp_path / "t.csv", *flags)
    assert done.returncode == 0, done.stderr
    fitted = read_enf(compile(DIGITS, machine_file=tmp_path / "board.yaml")).machine
    assert fitted.engines["npu"].units["mac"].cost.mac_cycles == pytest.approx(0.6, 0.05)


def with_mover(cost):
    machine = toy_machine()
    mover = replace(machine.engines["a"], units={"transfer": Unit(cost=cost)})
    return replace(machine, engines={**machine.engines, "a": mover})


def simulate(answer, source="far"):
    @dataclass(frozen=True, kw_only=True)
    class Odd(CostModel):
        kind: str = "odd"

        def cycles(self, workload):
            return answer()

    instruction = copy("a", view(source, 0, 8), view("near", 2048, 8))
    return Simulation(toy_program(instruction, machine=with_mover(Odd())), hazards=source == "far")


@pytest.mark.parametrize("cause", ["overhead", "movement", "program", "decoding"])
def test_a_stall_is_counted_whatever_its_name(cause):
    figures = simulate(lambda: Cycles(90, 0, {cause: 50}), source="near").estimate()
    assert figures.layers[0].causes == {"lanes": 90, cause: 50}


def test_a_whole_number_of_cycles_cannot_be_a_fraction():
    with pytest.raises(NpucError, match=r"fill is 10\.5; it must be a whole number"):
        Stream(width=4, fill=10.5)


def test_a_kind_may_state_its_own_traffic():
    assert simulate(lambda: Cycles(1, 1, traffic={"far": 400})).cycles == 400 / 4


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: 7, "must return Cycles, not int"),
        (lambda: Cycles(float("nan"), 1), "finite"),
        (lambda: Cycles(1, 1, {"x": -1}), "zero or more"),
        (lambda: Cycles(1, 1, {3: 1}), "must be text"),
        (lambda: Cycles(1, 1, occupancy=plugins.Occupancy("x", 5, 8, "y")), "list of Occupancy"),
        (lambda: Cycles(1, 1, traffic={"tape": 1}), "'tape', where no operand lies"),
    ],
)
def test_a_wrong_answer_names_the_kind(answer, message):
    with pytest.raises(NpucError, match=f"cost model 'odd' fails on copy: .*{message}"):
        simulate(answer)


@dataclass(frozen=True, kw_only=True)
class Unnamed(Stream):
    """It inherits the kind `stream`."""


@dataclass(frozen=True, kw_only=True)
class Idle(CostModel):
    kind: str = "idle"


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (dict, "not a subclass of CostModel"),
        (type("Bare", (Stream,), {}), "needs @dataclass"),
        (Unnamed, "named 'stream' already"),
        (CostModel, "needs a field `kind"),
        (Idle, "needs a method `cycles`"),
    ],
)
def test_a_malformed_kind_is_refused(kind, message):
    with pytest.raises(NpucError, match=message):
        plugins.add_cost_model(kind)


@pytest.mark.parametrize("cost", [Unnamed(width=4), Idle()])
def test_the_compiler_refuses_a_class_that_its_program_could_not_name(cost):
    with pytest.raises(NpucError, match="not registered under a kind of its own"):
        check_machine(with_mover(cost))


@pytest.mark.parametrize(
    ("datapath", "message"),
    [(lambda _: 1 / 0, "fails: ZeroDivisionError"), (lambda _: 64, "must return a Datapath")],
)
def test_a_wrong_datapath_names_the_class(monkeypatch, datapath, message):
    monkeypatch.setattr(Stream, "datapath", datapath)
    with pytest.raises(NpucError, match=rf"Stream\.datapath\(\) {message}"):
        check_machine(with_mover(Stream(width=4)))


def test_a_kind_that_is_published_under_another_name_is_refused():
    with Scope(), pytest.raises(NpucError, match="plugin 'other' has the kind 'stream'"):
        add_plugin("cost model", "other", Stream)
        load_target("axon", {COST: {"kind": "other"}})


def test_a_digest_tells_kinds_apart_and_the_built_in_machines_keep_theirs():
    assert len({with_mover(x).digest() for x in (Idle(), Idle(kind="other"))}) == 2
    for name in ("axon", "warboy", "warboy-2pe"):
        machine = load_target(name).machine
        assert machine.calibration.digest == machine.digest()
