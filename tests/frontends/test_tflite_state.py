"""Resource variables and LSTMs, over several runs in sequence."""

import numpy as np
import pytest

from helpers.modules import streaming
from helpers.reference import assert_same, build, random_inputs
from helpers.tflite_checks import assert_foreign, assert_native
from helpers.tflite_models import Model, coding, random_codes
from npuc.runtime import sync
from npuc.support.errors import NpucError

BOTH = ("warboy-2pe", "axon")
TANH = 4


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_resource_variables(dtype):
    rng = np.random.default_rng(0)
    samples = [[rng.integers(-50, 50, (1, 1, 4)).astype(dtype)] for _ in range(5)]
    assert_native(streaming(dtype), samples, BOTH)


def test_a_variable_without_a_first_value_is_refused():
    with pytest.raises(NpucError, match="read before it has a value"):
        build(streaming("int8", initialised=False))


def lstm(dtype, seed=0, time_major=False, clip=0.0, cell_bits=3, peepholes=False, batch=3):
    m, rng, units, features = Model(), np.random.default_rng(seed), 21, 10
    quantised = dtype == "int8"

    def weights(*shape):
        if not quantised:
            return m.constant(rng.normal(0, 0.4, shape).astype(dtype))
        if len(shape) == 1:
            return m.constant(rng.integers(-3000, 3000, shape, "int32"), 1e-4)
        return m.constant(
            np.maximum(random_codes(rng, shape, dtype), -127), rng.uniform(0.002, 0.01)
        )

    x = m.input(
        (9, batch, features) if time_major else (batch, 9, features),
        *coding(rng, dtype, 0.005, 0.03),
    )
    hidden = (dtype, rng.uniform(0.006, 0.008), int(rng.integers(-9, 9))) if quantised else (dtype,)
    cell = ("int16", 2.0 ** (cell_bits - 15)) if quantised else (dtype,)
    inputs = [x, *(weights(units, depth) for depth in (features, units) for _ in range(4))]
    inputs += [weights(units) if peepholes else -1 for _ in range(3)]
    inputs += [*(weights(units) for _ in range(4)), -1, -1]
    inputs += [m.variable((batch, units), *hidden), m.variable((batch, units), *cell), *[-1] * 4]
    y = m.tensor((*m.shape(x)[:2], units), *hidden)
    options = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": time_major}
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **options)
    if quantised:
        inner = [m.tensor((0,), "float32") for _ in range(4)]
        m.graph.operators[-1].intermediates = [*inner, m.tensor((0,), *hidden)]
    return m.build(y)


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
