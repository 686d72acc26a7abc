"""Element-wise TFLite operators against LiteRT: quantised ones on every code and many scales."""

import os

import numpy as np
import pytest

from helpers.tflite_checks import assert_foreign, assert_native
from helpers.tflite_models import RELU6, Model, all_codes, coding, random_codes

CASES = int(os.environ.get("NPUC_SCALES", 40))
OPTIONS = {"LEAKY_RELU": ("LeakyRelu", "alpha"), "GELU": ("Gelu", "approximate")}
TABLES = {
    "ABS": "int8 int16",
    "ELU": "int8",
    "EXP": "int8 int16",
    "GELU": "int8 uint8",
    "HARD_SWISH": "int8 uint8",
    "LEAKY_RELU": "int8 uint8 int16",
    "LOG": "int8 int16",
    "LOGISTIC": "int8 uint8 int16",
    "QUANTIZE": "int16",
    "RELU": "int16",
    "RELU6": "int16",
    "RSQRT": "int8",
    "TANH": "int8 uint8 int16",
}
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def function(m, kind, x, y, case):
    if kind not in OPTIONS:
        return m.op(kind, [x], y)
    table, key = OPTIONS[kind]
    value = case % 2 if kind == "GELU" else (0.1, 0.2, 0.25, 0.3, 1.5)[case % 5]
    return m.op(kind, [x], y, table, **{key: value})


@pytest.mark.parametrize(("kind", "dtype"), [(k, d) for k in TABLES for d in TABLES[k].split()])
def test_tables_on_every_code(kind, dtype):
    m, rng, codes = Model(), np.random.default_rng(0), all_codes(dtype)[None]
    outputs, sample = [], []
    for case in range(CASES // 4 if dtype == "int16" else CASES):
        source, result = coding(rng, dtype, 0.004, 0.3), coding(rng, dtype, 0.01, 0.2)
        if kind in ("LOGISTIC", "TANH"):
            middle = int(codes.min()) + (128 if kind == "TANH" else 0)
            steps = 128 if kind == "TANH" else 256
            result = (dtype, 2.0**-15, 0) if dtype == "int16" else (dtype, 1 / steps, middle)
        x = m.input(codes.shape, *source)
        outputs.append(function(m, kind, x, m.tensor(codes.shape, *result), case))
        sample.append(np.maximum(codes, source[2]) if kind == "RSQRT" else codes)
    assert_native(m.build(*outputs), [sample])


@pytest.mark.parametrize(
    "kind",
    [*sorted(TABLES.keys() - {"QUANTIZE"}), "CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN",
     "SQRT", "SQUARE"],
)  # fmt: skip
def test_functions_of_reals(kind):
    m, values = Model(), np.arange(-64, 64, dtype=np.float32) / 8
    values = np.abs(values) + 0.1 if kind in ("LOG", "RSQRT", "SQRT") else values
    x = m.input(values.shape, "float32")
    assert_native(m.build(*(function(m, kind, x, m.like(x), case) for case in (0, 1))), [[values]])


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        *((k, d) for k in ("PRELU", "MAXIMUM", "MINIMUM", *COMPARISONS) for d in ("int8", "uint8")),
        ("SQUARED_DIFFERENCE", "int8"),
        *((kind, "int16") for kind in ("ADD", "SUB", "MUL", "MAXIMUM")),
    ],
)
def test_pairs_of_codes(kind, dtype):
    m, rng = Model(), np.random.default_rng(0)
    outputs, sample = [], []
    for _ in range(CASES // 4):
        a, b, y = (coding(rng, dtype) for _ in range(3))
        if kind in ("MAXIMUM", "MINIMUM"):
            b = y = a
        if kind == "MUL":
            y = dtype, a[1] * b[1] * rng.choice([2.0**14, 20_000]), 0
        if kind == "SQUARED_DIFFERENCE":
            y = dtype, y[1] * 4, -128
        shape = (256, 256 if kind == "PRELU" else 1)
        inputs = [m.input(shape, *a), m.input((1, 256), *b)]
        result = m.tensor((256, 256), *(["bool"] if kind in COMPARISONS else y))
        table = kind.title() if kind in ("ADD", "SUB", "MUL") else None
        options = {"potScaleInt16": False} if kind in ("ADD", "SUB") else {}
        outputs.append(m.op(kind, inputs, result, table, **options))
        codes = random_codes(rng, 256, dtype) if dtype == "int16" else all_codes(dtype)
        sample += [np.broadcast_to(codes[:, None], shape).copy(), codes[None]]
    assert_native(m.build(*outputs), [sample])


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("kind", ["MUL", "PRELU", "LEAKY_RELU"])
def test_ratios_of_scales_are_formed_in_float64(kind, dtype):
    """In float32 each ratio would be exactly a half, and every odd product a tie."""
    m, rng, codes = Model(), np.random.default_rng(0), all_codes(dtype)
    zero, outputs, sample = int(codes[128]), [], []
    for a, b in rng.uniform(0.01, 0.1, (12, 2)).astype(np.float32):
        x, slope = m.input((256,), dtype, a, zero), m.constant(codes[129:130], b, zero)
        y = m.tensor((256,), dtype, a * b * 2, zero)
        if kind == "LEAKY_RELU":
            outputs.append(m.op(kind, [x], y, "LeakyRelu", alpha=b))
        else:
            outputs.append(m.op(kind, [x, slope], y, "Mul" if kind == "MUL" else None))
        sample.append(codes)
    assert_native(m.build(*outputs), [sample])


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
def test_int16_sums_with_powers_of_two(kind):
    def model(scale):
        m = Model()
        inputs = [m.input((4000,), "int16", s) for s in (scale, 2.0**-10)]
        return m.build(m.apply(kind, inputs, kind.title(), like=inputs[1], potScaleInt16=True))

    assert_native(model(2.0**-10))
    assert_foreign(model(2.0**-12))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "kind",
    ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "MAXIMUM", "MINIMUM",
     "SQUARED_DIFFERENCE", *COMPARISONS],
)  # fmt: skip
def test_pairs_of_plain_numbers(kind, dtype):
    m = Model()
    inputs = [m.input((19, 1), dtype), m.input((6,), dtype)]
    outputs = [m.apply(kind, inputs, dtype="bool" if kind in COMPARISONS else dtype)]
    if kind in ("ADD", "SUB", "MUL", "DIV"):
        outputs = [
            m.apply(kind, inputs, kind.title(), fusedActivationFunction=a) for a in (0, RELU6)
        ]
    right = np.array([-4, -3, -1, 1, 2, 7], dtype)
    sample = [np.arange(-9, 10, dtype=dtype)[:, None], np.abs(right) if kind == "POW" else right]
    assert_native(m.build(*outputs), [sample])


def test_logic_choices_and_casts():
    m = Model()
    a, b, rows = m.input((3, 3), "float32"), m.input((3, 3), "float32"), m.input((3,), "float32")
    zero = m.constant(np.float32(0))
    p, q, r = (m.apply("LESS", [x, zero], dtype="bool") for x in (a, b, rows))
    outputs = [m.apply(kind, [p, q]) for kind in ("LOGICAL_AND", "LOGICAL_OR")]
    outputs += [
        m.apply("LOGICAL_NOT", [p]),
        m.apply("ADD_N", [a, b, a]),
        m.apply("PRELU", [a, rows]),
    ]
    outputs += [m.apply(k, [c, a, b], like=a) for k in ("SELECT", "SELECT_V2") for c in (p, r)]
    large = m.apply("MUL", [a, m.constant(np.float32(20))], "Mul")
    outputs += [m.apply("CAST", [large], dtype=dtype) for dtype in ("int32", "int64", "bool")]
    outputs += [m.apply("CAST", [x], dtype="float32") for x in (p, m.input((9,), "uint8", 0.1, 5))]
    assert_native(m.build(*outputs))


@pytest.mark.parametrize(("source", "result"), [("int16", "int8"), ("int8", "int16")])
def test_requantising_between_widths(source, result):
    m, rng, codes = Model(), np.random.default_rng(0), all_codes(source)
    inputs = [m.input(codes.shape, *coding(rng, source)) for _ in range(6)]
    outputs = [m.op("QUANTIZE", [x], m.tensor(codes.shape, *coding(rng, result))) for x in inputs]
    assert_native(m.build(*outputs), [[codes] * 6])
