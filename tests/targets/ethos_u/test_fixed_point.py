"""The long sequences: 16-bit softmax and functions, and the LSTM."""

from dataclasses import replace

import numpy as np
import pytest

from helpers.micro import run_in_micro
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from helpers.tflite_models import Model, lstm, random_codes
from npuc.kernels import Spec, evaluate, spec_of
from npuc.kernels.elementwise import Lookup
from npuc.kernels.fixed_point import sigmoid16, tanh16
from npuc.kernels.lstm import FixedLstm
from npuc.kernels.rounding import multiplier
from npuc.kernels.softmax import Softmax16, softmax16_multiplier
from npuc.kernels.tables import Coding, function_table
from npuc.runtime import sync
from npuc.targets.ethos_u.operations import Operation
from npuc.targets.ethos_u.selection import select
from npuc.targets.ethos_u.selection.lstm import MOST_STEPS
from npuc.targets.ethos_u.selection.lstm_activations import activate_gates, multiply_away, tanh
from npuc.targets.ethos_u.selection.values import Refused, Value, compute, constant, in_order

CODES = np.arange(-32768, 32768).astype(np.int16).reshape(256, 256)


def assert_selected_exactly(kernel, arrays, outputs, variables=(0,)):
    """Returns the chip's operations."""
    inputs = [Value(*spec_of(x)) if n in variables else constant(x) for n, x in enumerate(arrays)]
    results = select(kernel, inputs, outputs[0])
    given = {inputs[n]: arrays[n] for n in variables}
    assert_same([compute(y, given) for y in results], evaluate(kernel, arrays, outputs))
    operations = [y.kernel for y in in_order(results) if isinstance(y.kernel, Operation)]
    assert {x.activation for x in operations} <= {"", "table"}
    return operations


def assert_compiled_exactly(model, samples=None, target="ethos-u55-128", **options):
    """All of it on the NPU, through several runs in sequence."""
    interpreter, rng = litert(model), np.random.default_rng(0)
    with sync.create_runner(build(model, target, **options)) as runner:
        for inputs in samples or [random_inputs(runner.inputs, rng) for _ in range(3)]:
            assert_same(runner.run(inputs), invoke(interpreter, inputs))
        assert {layer.device for layer in runner.estimate().layers} == {"npu"}


@pytest.mark.parametrize("shape", [(40, 1), (300, 2), (2, 3, 5, 12), (30, 1001), (2, 32768)])
@pytest.mark.parametrize("scale", [1e-6, 1.1e-4, 7e-4, 0.02, 2.0])
def test_softmax(shape, scale):
    x = random_codes(np.random.default_rng(0), shape, "int16")
    x[0] = 32767  # The greatest sum.
    kernel = Softmax16(multiplier=softmax16_multiplier(scale))
    assert len(assert_selected_exactly(kernel, [x], [spec_of(x)])) == 9


@pytest.mark.parametrize(
    ("length", "scale", "reason"), [(32769, 1e-3, "limit of 32,768"), (4, 6.0, "overflow")]
)
def test_softmax_past_its_limits(length, scale, reason):
    kernel, spec = Softmax16(multiplier=softmax16_multiplier(scale)), Spec((1, length), "int16")
    with pytest.raises(Refused, match=reason):
        select(kernel, [Value(*spec)], spec)


@pytest.mark.parametrize(
    ("function", "alpha", "scales", "operations"),
    [
        ("abs", 0, (3e-4, 3e-4), 1),
        ("abs", 0, (3e-4, 1.7e-4), 1),
        ("exp", 0, (1e-4, 7e-4), 1),
        ("log", 0, (1e-3, 2e-4), 1),
        ("leaky_relu", 0.1, (3e-4, 3e-4), 1),
        ("leaky_relu", 0.25, (3e-4, 3e-4), 1),
        ("leaky_relu", 0.2, (3e-4, 1.9e-4), 3),
        ("leaky_relu", -0.3, (3e-4, 1e-3), 3),
        *((name, 0, (x, 2**-15), 9) for name in ("sigmoid", "tanh") for x in (3e-5, 2**-12, 0.013)),
    ],
)
def test_functions_on_all_codes(function, alpha, scales, operations):
    table = function_table(function, alpha, *(Coding("int16", scale, 0) for scale in scales))
    assert len(assert_selected_exactly(Lookup(), [CODES, table], [spec_of(CODES)])) == operations


def test_a_table_with_one_odd_entry_is_refused():
    table = function_table("exp", 0, Coding("int16", 1e-4, 0), Coding("int16", 7e-4, 0)).copy()
    table[40_001] += 2
    with pytest.raises(Refused, match="does not give all of its 65,536 results"):
        select(Lookup(), [Value(*spec_of(CODES)), constant(table)], spec_of(CODES))


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u55-256"])
def test_compiled_functions_and_softmax_equal_litert(target):
    m = Model()
    x = m.input((256, 256), "int16", 2.9e-4, 0)

    def result(scale=2**-15):
        return m.tensor((256, 256), "int16", scale, 0)

    outputs = [m.op(kind, [x], result()) for kind in ("LOGISTIC", "TANH")]
    outputs += [m.op(kind, [x], result(4e-4)) for kind in ("ABS", "EXP")]
    outputs.append(m.op("LEAKY_RELU", [x], result(2e-4), "LeakyRelu", alpha=0.2))
    outputs.append(m.op("SOFTMAX", [x], result(), "Softmax", beta=1.0))
    codes = np.random.default_rng(0).permutation(CODES.ravel()).reshape(CODES.shape)
    assert_compiled_exactly(m.build(*outputs), [[codes]], target)


def test_softmax_follows_a_dense_layer_into_tflite_micros_arithmetic():
    """No mode of the chip rounds this dense layer as LiteRT does."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((4096, 40), "int16", 3.1e-4, 0)
    weights = m.constant(rng.integers(-127, 128, (6, 40), np.int8), 1.3e-3)
    bias = m.constant(rng.integers(-999, 999, 6, np.int64), 3.1e-4 * 1.3e-3)
    logits = m.tensor((4096, 6), "int16", 2.9e-4, 0)
    m.op("FULLY_CONNECTED", [x, weights, bias], logits, "FullyConnected")
    y = m.op("SOFTMAX", [logits], m.tensor((4096, 6), "int16", 2**-15, 0), "Softmax", beta=1.0)
    model, codes = m.build(y), random_codes(rng, (4096, 40), "int16")
    with sync.create_runner(build(model, "ethos-u55-128")) as runner:
        assert_same(runner.run([codes]), run_in_micro(model, [codes]))


@pytest.mark.parametrize("integer_bits", range(7))
def test_the_cells_tanh_on_all_codes(integer_bits):
    x = Value(*spec_of(CODES))
    expected = tanh16(CODES.astype(np.int64), integer_bits)
    np.testing.assert_array_equal(compute(tanh(x, integer_bits), {x: CODES}), expected)


def test_the_gates_on_all_codes():
    x, codes = Value((256, 512), "int16"), CODES.astype(np.int64)
    for y, function in zip(activate_gates(x, 256), (sigmoid16, tanh16), strict=True):
        np.testing.assert_array_equal(compute(y, {x: np.tile(CODES, 2)}), function(codes, 3))


def test_products_round_ties_away_from_zero():
    a, b = (Value((5,), "int16") for _ in range(2))
    factors = np.array([[1, -1, -32767, -1, 32767], [16384, 16384, 16384, 16383, -32768]], np.int16)
    products = compute(multiply_away(a, b), {a: factors[0], b: factors[1]})
    assert products.tolist() == [1, -1, -16384, 0, -32767]


def random_lstm(seed, steps, gain, batch=4, features=7, units=5):
    """A kernel, its operands and its results. `gain` is near the multipliers of the gates."""
    rng = np.random.default_rng(seed)
    scales = [tuple(multiplier(gain * rng.uniform(0.5, 1)) for _ in range(4)) for _ in range(2)]
    kernel = FixedLstm(
        input_zero=int(rng.integers(-128, 128)),
        hidden_zero=int(rng.integers(-20, 20)),
        input_multipliers=scales[0],
        recurrent_multipliers=scales[1],
        hidden_multiplier=multiplier(2**-30 / 0.007),
        cell_integer_bits=seed % 7,
    )
    states = [Spec((batch, units), dtype) for dtype in ("int8", "int16")]
    shapes = (batch, steps, features), (4 * units, features), (4 * units, units)
    arrays = [random_codes(rng, shape, "int8") for shape in shapes]
    arrays.append(rng.integers(-3000, 3000, 4 * units, np.int32))
    arrays += [random_codes(rng, *state) for state in states]
    return kernel, arrays, [Spec((batch, steps, units), "int8"), *states]


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("gain", [0.2, 4.0])
def test_lstm(seed, gain):
    """With the greater gain, the two shares of a gate overflow int16 in opposite directions."""
    kernel, arrays, outputs = random_lstm(seed, 10 if seed == 3 else 2, gain)
    kernel = replace(kernel, cell_clip=seed % 2 * 3000.0)
    operations = assert_selected_exactly(kernel, arrays, outputs, variables=(0, 4, 5))
    assert len(operations) <= 72 * outputs[0].shape[1]


def test_a_long_lstm_is_refused():
    kernel, (x, *arrays), outputs = random_lstm(0, MOST_STEPS + 1, 0.2)
    with pytest.raises(Refused, match="129 time steps, above the limit of 128"):
        select(kernel, [Value(*spec_of(x)), *map(constant, arrays)], outputs[0])


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"batch": 1, "steps": 1}, {}),
        ({"batch": 3, "steps": 2, "clip": 0.8, "cell_bits": 0}, {"optimize_for": "memory"}),
        ({"batch": 2, "steps": 2, "time_major": True}, {"target": "ethos-u55-256"}),
    ],
)
def test_a_compiled_lstm_equals_litert_and_keeps_its_state(settings, options):
    assert_compiled_exactly(lstm("int8", **settings), **options)
