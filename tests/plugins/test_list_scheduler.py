"""The example of a scheduler on `lir`."""

import numpy as np
import pytest

from helpers.modules import assert_runs_as, chain, lower, streaming
from helpers.paths import ROOT
from helpers.tflite_models import Model, weighted_layer
from npuc import compiler, plugins, runtime
from npuc.support.plugins import Scope


@pytest.fixture(autouse=True)
def scheduler():
    with Scope():
        plugins.load(ROOT / "examples/list_scheduler/list_scheduler.py")
        yield


def two_heads():
    """The second head ends on the host, which could work on it while the NPU does the first."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 8, 16, 8), "int8", 0.05, 3)
    features = weighted_layer(m, rng, x, "conv", 8, (3, 3))
    scores = weighted_layer(m, rng, m.input((1, 16), "int8", 0.05, 3), "dense", 200)
    shares = m.op("SOFTMAX", [scores], m.tensor((1, 200), "int8", 1 / 256, -128), "Softmax", beta=1)
    return m.build(features, shares)


def test_it_overlaps_the_host_with_the_npu():
    model = two_heads()
    usual = runtime.estimate(model, target_npu="axon")
    module = lower(model, "lir", insert_after={"dfg-lower": "list-schedule"})
    assert assert_runs_as(module, model).cycles < 0.9 * usual.cycles


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (chain, "axon", {"optimize_for": "memory"}),
        (chain, "warboy-2pe", {"machine": {"memories.sram.size": 8192}, "optimize_level": 1}),
        (streaming, "warboy", {}),
    ],
)
def test_a_finished_program_keeps_its_values_and_its_memory(make, target, options):
    module = lower(make(), "lir", target, **options)
    result = compiler.run_passes(module, "lir-unroll,list-schedule,lir-insert-waits")
    before = runtime.estimate(module).peak_activation_bytes
    assert assert_runs_as(result, make()).peak_activation_bytes == before
