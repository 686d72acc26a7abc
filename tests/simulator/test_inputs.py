"""Checking given inputs, drawing seeded ones, and comparing results."""

import numpy as np
import pytest

from helpers.programs import view
from npuc.isa.program import Port
from npuc.simulator import inputs
from npuc.simulator.inputs import (
    check_inputs,
    difference,
    first_that_runs,
    random_inputs,
    sample_sets,
)
from npuc.support.errors import InvalidInput, NpucError


def port(dtype, *shape, name="x", **fields):
    return Port(name, shape, view("far", 0, *shape, dtype=dtype), **fields)


IMAGE = port("int8", 1, 2, 3, scale=0.5, zero_point=-3)
CODES = np.zeros((1, 2, 3), np.int8)


def test_inputs_come_alone_in_a_list_or_in_a_tuple():
    for given in (CODES, [CODES], (CODES,)):
        (array,) = check_inputs([IMAGE], given)
        assert array is CODES


@pytest.mark.parametrize(
    ("dtype", "number"),
    [("bool", True), ("int8", -128), ("uint8", 255), ("float32", 2), ("int16", np.int16(7))],
)
def test_a_number_takes_the_type_of_a_scalar_input(dtype, number):
    (array,) = check_inputs([port(dtype)], [number])
    assert (array.dtype, array.shape, array.item()) == (dtype, (), number)


@pytest.mark.parametrize(
    ("expected", "given", "message"),
    [
        (IMAGE, 3, "be a NumPy array, not int"),
        (port("int8"), "3", "be a NumPy array, not str"),
        (port("int8"), 128, "be int8, which cannot hold 128"),
        (port("int8"), 1.0, "be int8, which cannot hold 1.0"),
        (port("int8"), True, "be int8, which cannot hold True"),
        (IMAGE, CODES[0], "have shape 1x2x3, not 2x3; add the batch axis"),
        (IMAGE, CODES.T, "have shape 1x2x3, not 3x2x1; transpose it to the model's order of axes"),
        (IMAGE, CODES[0, 0], "have shape 1x2x3, not 3"),
        (IMAGE, CODES.astype("uint8"), "be int8, not uint8"),
        (IMAGE, CODES + 0.0, "be int8, not float64; quantise it as round(x / 0.5) + -3"),
        (port("float32", 2), np.zeros(2), "be float32, not float64"),
    ],
)
def test_nothing_is_converted_and_the_message_says_what_to_do(expected, given, message):
    with pytest.raises(InvalidInput) as caught:
        check_inputs([expected], [given])
    assert str(caught.value) == f"input 'x' must {message}"


def test_a_wrong_number_of_inputs_lists_their_names():
    with pytest.raises(InvalidInput, match=r"^the model takes 2 inputs \('x', 'y'\), not 1$"):
        check_inputs([IMAGE, port("int8", name="y")], CODES)


@pytest.mark.parametrize(
    ("dtype", "options", "values"),
    [
        ("bool", {}, [False, True]),
        ("int8", {}, range(-128, 128)),
        ("uint8", {}, range(256)),
        ("int32", {}, [0]),
        ("int64", {"integers": 3}, range(3)),
    ],
)
def test_codes_take_every_value_and_indices_stay_small(dtype, options, values):
    (array,) = random_inputs([port(dtype, 50, 100)], **options)
    assert (array.dtype, array.shape) == (dtype, (50, 100))
    assert np.unique(array).tolist() == list(values)
    assert dtype != "bool" or 0.45 < array.mean() < 0.55


def test_16_bit_codes_span_their_range():
    (array,) = random_inputs([port("uint16", 5000)])
    assert array.min() < 200 and array.max() > 65_300


def test_reals_lie_in_the_unit_interval_or_for_an_odd_seed_around_zero():
    ports = [port("float32", 5000)]
    for seed in (0, 2):
        (even,), (odd,) = random_inputs(ports, seed), random_inputs(ports, seed + 1, spread=4)
        assert 0 <= even.min() < 0.01 and 0.99 < even.max() < 1
        assert abs(odd.mean()) < 0.2 and 3.8 < odd.std() < 4.2
    assert np.array_equal(random_inputs(ports), random_inputs(ports, 0))
    assert not np.array_equal(random_inputs(ports, 0), random_inputs(ports, 2))


def test_samples_of_reals_are_small_then_signed_then_large():
    ports = [port("float32", 5000)]
    for seed in (0, 3):
        (usual,), (more,) = sample_sets(ports, seed), sample_sets(ports, seed, samples=7)
        assert np.array_equal(usual, more[:3])
        assert [x.std() for (x,) in more] == pytest.approx([0.29, 1, 16] * 2 + [0.29], rel=0.04)
    assert np.array_equal(sample_sets(ports), sample_sets(ports, 0))


def test_no_sample_of_codes_repeats_another_of_any_seed():
    ports = [port("int16", 32)]
    assert [len(samples) for samples in sample_sets(ports)] == [2]
    drawn = [x.tobytes() for seed in range(4) for (x,) in sample_sets(ports, seed, samples=5)[0]]
    assert len(set(drawn)) == 20


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_each_set_has_smaller_indices(dtype):
    sets = sample_sets([port(dtype, 10_000)])
    assert [np.max(samples) for samples in sets] == [999, 9, 1, 0]


def test_samples_have_a_limit_in_bytes(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_TENSOR_BYTES", 1200)
    ports = [port("int16", 5, 10), port("float32", 50)]
    assert len(sample_sets(ports, samples=4)[0]) == 4
    with pytest.raises(NpucError, match="5 samples take 1,500 bytes; the limit is 1,200"):
        sample_sets(ports, samples=5)


def test_the_first_set_that_runs_is_used_and_the_last_ones_error_stands():
    def run(limit):
        if limit > 2:
            raise NpucError(f"index {limit}")
        return -limit

    assert first_that_runs([9, 2, 1], run) == (1, -2)
    assert first_that_runs([9, 5, 1], run) == (2, -1)
    with pytest.raises(NpucError, match="index 3"):
        first_that_runs([9, 5, 3], run)


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ([1, 2], [1, 2], ""),
        ([1, 2], [[1, 2]], "is int64 2, not int64 1x2"),
        ([1, 2], [1.0, 2.0], "is int64 2, not float64 2"),
        ([10**6, 1, 9], [10**6 + 1, 4, 9], "differs in 2 of 3 values, by up to 3"),
        (np.int8([127]), np.int8([-128]), "differs in 1 of 1 values, by up to 255"),
        ([1.0, -10_000], [0.0, -10_000], ""),
        ([1.5, -10_000], [0.0, -10_000], "differs in 1 of 2 values, by up to 1.5"),
        ([1e-9], [0.0], "differs in 1 of 1 values, by up to 1e-09"),
        ([NAN, INF], [NAN, INF], ""),
        ([INF, 1.0], [INF, 2.0], "differs in 1 of 2 values, by up to 1"),
        ([NAN, 1.0], [1.0, NAN], "differs in 2 of 2 values, by up to nan"),
    ],
)
def test_integers_must_be_equal_and_reals_close_for_their_largest(actual, expected, words):
    assert difference(np.array(actual), np.array(expected)) == words
