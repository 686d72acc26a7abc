"""Written TFLite has TensorFlow's operator versions, and runs in TFLite Micro or says why not."""

import json
from functools import cache

import numpy as np
import pytest
import tflite

from helpers.micro import run_in_micro
from helpers.onnx_models import Graph, reals
from helpers.paths import ROOT, command
from helpers.reference import assert_same, invoke, litert
from helpers.single_operators import CASES, ELEMENTS, single_operator
from npuc.compiler.scan import scan
from npuc.frontends import write_model
from npuc.frontends.tflite.writing.micro import beyond_micro
from npuc.runtime import NpucError

NO_FORM = {
    "arg max int64", "batched gather by int64", "gather by int64", "gather_nd by int64",
    *(f"cast to {x}" for x in ("float16", "float64", "uint8", "uint16", "int64")),
    *(f"pow{x}" for x in ("", " by channel", " in 5-D", " in 6-D")),
    "reduce prod", "reduce prod in 6-D", "largest three", "smallest three",
}  # fmt: skip
"""Micro has nothing to build these from, even in float32 and int8."""


@cache
def written(element):
    """Each case's file, inputs and outputs. Only float32 and int8 codes go through every rank."""
    files = {}
    for name in CASES:
        if element in ("float32", "qint8") or "-D" not in name or "transpose" in name:
            try:
                if case := single_operator(name, element):
                    files[name] = write_model(case[0], "tflite"), *case[1:]
            except NpucError:
                assert element not in ("float32", "qint8", "qint16") or "uint64" in name, name
    return files


def codes(model):
    root = tflite.Model.GetRootAs(model)
    return list(map(root.OperatorCodes, range(root.OperatorCodesLength())))


@pytest.mark.parametrize("element", ["float32", "qint8"])
def test_micro_runs_each_operator_as_litert_does(element):
    for name, (model, inputs, expected) in written(element).items():
        assert bool(beyond_micro(model)) == (name in NO_FORM), name
        actual = run_in_micro(model, inputs, len(expected))
        assert (actual is None) == (name in NO_FORM), name
        if actual:
            assert_same(actual, invoke(litert(model), inputs))
        if actual and element == "float32" and name != "cast to uint32":
            assert_same(actual, expected)


@pytest.mark.parametrize("element", ["qint16", "quint8", "int32", "bool"])
def test_other_types_are_named_exactly_where_micro_fails(element):
    for name, (model, inputs, expected) in written(element).items():
        actual = run_in_micro(model, inputs, len(expected))
        wrong = (
            actual and np.abs(actual[0] - invoke(litert(model), inputs)[0].astype(float)).max() > 1
        )
        assert bool(not actual or wrong) == bool(beyond_micro(model)), name


@pytest.mark.parametrize("element", ELEMENTS)
def test_litert_runs_all_that_is_written(element):
    for name, (model, inputs, expected) in written(element).items():
        actual = invoke(litert(model), inputs)
        if name.startswith(("resize_nearest", "split")) or "depth" in name.split("_"):
            assert_same(actual, expected)


def test_a_type_that_litert_lacks_is_named():
    with pytest.raises(NpucError, match="cannot write AVERAGE_POOL_2D of int32 as TFLite"):
        write_model(single_operator("average_pool", "int32")[0], "tflite")


def test_replacements_keep_every_code():
    for name, (model, inputs, expected) in written("qint8").items():
        exact = name in ("exp", "log", "gelu", "gelu_tanh", "concat of many") or "clamp" in name
        if exact or ("-D" in name and not name.startswith(("pow", "div", "floor", "mod", "red"))):
            assert_same(invoke(litert(model), inputs), expected)


@pytest.mark.parametrize(
    "name", ["exp", "gelu", "clamp (0, 1)", "clamp (-1, 1)", "reversal in 6-D"]
)
def test_replacements_stay_on_the_npu(name):
    assert scan(written("qint8")[name][0]).verdict == "PASS"


@pytest.mark.parametrize("element", ["int8", "uint8", "int16"])
def test_integers_without_a_scale_are_not_taken_for_codes(element):
    for name in ("add", "mul", "div", "less", "abs", "square", "mean", "reduce sum"):
        module, inputs, expected = single_operator(name, element)
        assert_same(invoke(litert(write_model(module, "tflite")), inputs), expected)


def test_versions_are_those_that_tensorflow_gives(tmp_path):
    elements = "float32", "qint8", "qint16", "quint8", "int32", "int64", "bool"
    files = {f"{e} {name}": case[0] for e in elements for name, case in written(e).items()}
    for name, model in files.items():
        (tmp_path / name).write_bytes(model)
    result = command("python", ROOT / "tests/helpers/tensorflow_versions.py", tmp_path)
    theirs = json.loads(result.stdout)
    # Its test for 16-bit depthwise layers asks for 16-bit weights, so never gives their version.
    theirs |= {"qint16 depthwise": [5], "qint16 dilated depthwise": [5]}
    assert {name: [x.Version() for x in codes(model)] for name, model in files.items()} == theirs


def test_the_commands_name_what_micro_cannot_run(tmp_path):
    g = Graph()
    y = g.op("Exp", g.op("Conv", g.input((1, 3, 4, 4)), reals(0, 4, 3, 1, 1) / 4))
    (tmp_path / "m.onnx").write_bytes(g.build(g.op("ReduceProd", y, axes=[1])))
    np.save(tmp_path / "x.npy", reals(1, 2, 3, 4, 4))
    for line in (
        "quantize m.onnx --calibration-data x.npy -o q.tflite",
        "export q.tflite -o e.tflite",
    ):
        lines = command("npuc", *line.split(), cwd=tmp_path).stdout.splitlines()
        assert [x for x in lines if "Micro" in x] == [
            "TFLite Micro cannot run REDUCE_PROD (1 operator)"
        ]
