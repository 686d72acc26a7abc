"""The rows of the corpus's table of users' cases, each against the result that it expects.

The rows for MediaPipe's operators, onnxruntime's fused ones, `tf_resize`, `rare_scores` and
`foreign_share` are beside the tests of those features.
"""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from helpers.float_models import decibels
from helpers.onnx_models import session
from helpers.paths import command, shared
from helpers.reference import assert_same, build, invoke, litert
from npuc.quantizer import quantize_model
from npuc.runtime import estimate, sync
from npuc.workflows.export import export


def case(name):
    """The model's bytes, and its samples as lists of inputs."""
    model = shared(f"cases/users/{name}.onnx").read_bytes()
    with np.load(shared(f"cases/users/{name}.npz")) as data:
        stacks = [data[x.name].reshape(-1, *x.shape) for x in session(model).get_inputs()]
    return model, [list(inputs) for inputs in zip(*stacks, strict=True)]


def reference(model, samples):
    """A stack for each output."""
    if model[4:8] == b"TFL3":
        interpreter = litert(model)
        results = [invoke(interpreter, inputs) for inputs in samples]
    else:
        runner = session(model)
        names = [port.name for port in runner.get_inputs()]
        results = [runner.run(None, dict(zip(names, x, strict=True))) for x in samples]
    return [np.stack(output) for output in zip(*results, strict=True)]


def quantized(name, form="onnx"):
    """The outputs of the source and the result on unseen samples, and the result's figures."""
    model, samples = case(name)
    result = quantize_model(model, samples, samples=24, format=form).model
    pairs = zip(reference(model, samples[24:32]), reference(result, samples[24:32]), strict=True)
    return list(pairs), estimate(build(result, "warboy", fe_args="keep-islands"))


def worst_db(pairs):
    inexact = [(a.astype(float), b) for a, b in pairs if (a != b).any()]
    return min(decibels(*pair) for pair in inexact)


@pytest.mark.parametrize("name", ["open_qdq", "dynamic_quant", "half_float", "qdq16"])
def test_partly_quantised_and_16_bit_models(name):
    pairs, figures = quantized(name)
    assert worst_db(pairs) > 20 and figures.npu_mac_share > 0.95 and figures.foreign_ops == 0
    on_host = [x.operator for x in figures.layers if x.device == "host"]
    casts = ["cast"] * (name == "half_float")
    assert on_host == [*casts, "quantize", "dequantize", *casts]


@pytest.mark.parametrize("name", ["finite_mask", "wide_front", "rms_norm"])
def test_masks_preprocessing_and_norms(name):
    pairs, figures = quantized(name)
    assert worst_db(pairs) > 20 and figures.npu_mac_share > 0.75


def test_nan_guard():
    pairs, figures = quantized("nan_guard")
    on_host = [x.operator for x in figures.layers if x.device == "host"]
    assert worst_db(pairs) > 20 and on_host == ["quantize", "dequantize"]


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_mixed_concat(form):
    ((expected, actual),), figures = quantized("mixed_concat", form)
    assert decibels(expected[:, :, 4:], actual[:, :, 4:]) > 20 and figures.npu_mac_share > 0.9


def test_qavgpool_ceil():
    model, samples = case("qavgpool_ceil")
    runner = sync.create_runner(build(model, "warboy"))
    actual = zip(*map(runner.run, samples), strict=True)
    for got, want in zip(actual, reference(model, samples), strict=True):
        assert want.dtype.kind in "iu" and np.abs(np.stack(got).astype(int) - want).max() <= 1


def test_slice_assign():
    model, samples = case("slice_assign")
    assert_same(reference(export(model, "tflite").model, samples), reference(model, samples))
    assert worst_db(quantized("slice_assign", "tflite")[0]) > 20


def test_big_table():
    small = onnx.load(shared("cases/users/big_table.onnx"))
    large = onnx.load_from_string(small.SerializeToString())
    table = max(large.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    assert table.dims[0] == 256
    repeated = np.tile(numpy_helper.to_array(table), (200, 1))
    table.CopyFrom(numpy_helper.from_array(repeated, table.name))
    before, after = (estimate(build(x.SerializeToString(), "warboy")) for x in (small, large))
    assert after.cycles <= 1.1 * before.cycles


def test_precompiled(tmp_path):
    result = command("npuc", "compile", shared("cases/users/precompiled.tflite"), cwd=tmp_path)
    assert result.returncode == 1
    assert "Edge TPU" in result.stderr and "already" in result.stderr
