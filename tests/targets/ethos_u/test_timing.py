"""The cost model against its own blocks and against Vela's, and the stored fits."""

from dataclasses import replace
from itertools import product

import pytest

from helpers.ethos_u import LARGE, SMALL, cycles_by_vela, operations
from helpers.paths import ROOT
from helpers.random_networks import network
from helpers.reference import build
from npuc.compiler.options.machine_file import resolve_machine
from npuc.isa.costs.model import Workload
from npuc.isa.views import View, blocked_strides, packed_strides
from npuc.passes.target import load_target
from npuc.runtime.loading import load_simulation
from npuc.targets.ethos_u.cost import Core
from npuc.targets.ethos_u.operations import Conv, Depthwise, Elementwise, Pool, Weighted

WINDOW = {"size": (3, 3), "padding": (1, 1, 1, 1)}
KERNELS = (
    Conv(**WINDOW),
    Conv(size=(9, 3), padding=(4, 4, 1, 1), part_kernel=True),
    Depthwise(**WINDOW),
    Pool(mode="max", **WINDOW),
    Elementwise(mode="abs"),
)
SHAPE = 1, 11, 13, 40


def feature_map(dtype, bricks):
    strides = blocked_strides(SHAPE, dtype, 16) if bricks else packed_strides(SHAPE, dtype)
    return View("sram", 0, dtype, SHAPE, strides)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda x: x.name)
@pytest.mark.parametrize(("macs", "dtype", "bricks"), [(128, "int8", True), (256, "int16", False)])
def test_the_closed_form_equals_the_blocks_one_by_one(kernel, macs, dtype, bricks):
    kernel, view = replace(kernel, block=(4, 6, 16)), feature_map(dtype, bricks)
    weights = View("flash", 0, "uint8", (600,), (1,))
    records = View("flash", 0, "uint8", (40, 10), (10, 1))
    inputs = [view, weights, records] if isinstance(kernel, Weighted) else [view]

    def cycles(box):
        return Core(macs=macs).cycles(Workload.of(kernel, inputs, [view.window(box)]))

    cuts = (
        [range(size)[start : start + step] for start in range(0, size, step)]
        for size, step in zip(SHAPE, (1, *kernel.block), strict=True)
    )
    whole, blocks = cycles(view.spec.whole), list(map(cycles, product(*cuts)))
    assert len(blocks) == 27 and whole.busy == sum(x.busy for x in blocks)
    assert whole.stalls["bursts"] == sum(x.stalls["bursts"] for x in blocks)
    assert whole.stalls["pipeline"] == blocks[0].stalls["pipeline"]
    assert whole.traffic["sram"] == sum(x.traffic["sram"] for x in blocks)
    assert whole.traffic["flash"] == 9 * 1000 * isinstance(kernel, Weighted)


def test_a_blockdep_hides_the_pipeline_and_nothing_else():
    view = feature_map("int8", True)
    kernels = (Pool(mode="max", block=(2, 4, 16), blockdep=n) for n in (0, 1, 3))
    costs = [Core().cycles(Workload.of(kernel, [view], [view])) for kernel in kernels]
    assert costs[0].stalls["pipeline"] > costs[1].stalls["pipeline"] > costs[2].stalls["pipeline"]
    assert len({(x.busy, x.stalls["bursts"]) for x in costs}) == 1


@pytest.mark.parametrize("target", [SMALL, LARGE])
@pytest.mark.parametrize(("name", "dtype"), [("residual", "int8"), ("separable", "int16")])
def test_the_operations_take_about_what_vela_estimates(target, name, dtype):
    """By its Python cost model. Both leave out the waits for memory."""
    model = network(3, (name, "plain"), 4, dtype, (1, 24, 20, 16))
    simulation = load_simulation(build(model, target), False)
    ours = sum(step.cost.cycles for step in operations(simulation))
    assert 0.7 < ours / cycles_by_vela(simulation, int(target[-3:])) < 1.1


def machine_in(path):
    target, changes = resolve_machine(None, ROOT / path, {})
    return load_target(target).machine.with_overrides(changes)


def test_the_stored_fits_are_those_of_the_present_machines():
    board = machine_in("examples/ethos_u/ek-ra8p1.yaml")
    for machine in (board, *(load_target(name).machine for name in (SMALL, LARGE))):
        fit = machine.calibration
        assert fit and fit.digest == machine.digest(), "run `make calibrate`"


def test_the_boards_file_differs_from_the_target_only_where_its_description_does():
    board = machine_in("examples/ethos_u/ek-ra8p1.yaml")
    fitted = {"memories.flash.bandwidth": board.memories["flash"].bandwidth}
    described = machine_in("benchmarks/published/ek-ra8p1.yaml").with_overrides(fitted)
    assert board.digest() == described.digest() != load_target(LARGE).machine.digest()
