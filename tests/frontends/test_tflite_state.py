"""Resource variables and LSTMs, over several runs in sequence."""

import numpy as np
import pytest

from helpers.modules import streaming
from helpers.reference import assert_same, build, random_inputs
from helpers.tflite_checks import assert_foreign, assert_native
from helpers.tflite_models import lstm
from npuc.runtime import sync
from npuc.support.errors import NpucError

BOTH = ("warboy-2pe", "axon")


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_resource_variables(dtype):
    rng = np.random.default_rng(0)
    samples = [[rng.integers(-50, 50, (1, 1, 4)).astype(dtype)] for _ in range(5)]
    assert_native(streaming(dtype), samples, BOTH)


def test_a_variable_without_a_first_value_is_refused():
    with pytest.raises(NpucError, match="read before it has a value"):
        build(streaming("int8", initialised=False))


@pytest.mark.parametrize("clip", [0.0, 0.8])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_lstm(dtype, time_major, clip):
    estimate = assert_native(lstm(dtype, 0, time_major, clip), targets=BOTH)
    assert estimate.macs == 3 * 9 * 4 * 21 * (10 + 21)


@pytest.mark.parametrize("cell_bits", range(7))
def test_int8_lstm_with_each_scale_of_the_cell(cell_bits):
    for seed in range(2):
        assert_native(lstm("int8", seed + 3 * cell_bits, cell_bits=cell_bits, batch=100))


def test_a_foreign_lstm_keeps_its_state_in_the_runner():
    model = lstm("float32", peepholes=True)
    assert_foreign(model)
    runner = sync.create_runner(build(model))
    inputs = random_inputs(runner.inputs, np.random.default_rng(0))
    first, second = ([y.copy() for y in runner.run(inputs)] for _ in range(2))
    assert np.abs(first[0] - second[0]).max() > 0.01
    runner.reset()
    assert_same(runner.run(inputs), first)
