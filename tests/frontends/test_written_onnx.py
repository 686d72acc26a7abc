"""Written ONNX is valid for every type, and right in onnxruntime's default session.

conftest.py puts every file that is written here through the full checker.
"""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from helpers.float_models import images, uneven_network
from helpers.onnx_models import Graph, reals, session
from helpers.paths import DIGITS, TARGETS, command
from helpers.reference import assert_same, build, random_inputs
from helpers.single_operators import CASES, ELEMENTS, single_operator
from npuc.compiler.scan import scan
from npuc.frontends import read_module, write_model
from npuc.quantizer import CalibrationMethod, Calibrator, optimize_model, quantize, quantize_model
from npuc.runtime import NpucError, sync
from npuc.workflows.export import export


def run(runner, inputs):
    return runner.run(None, {x.name: y for x, y in zip(runner.get_inputs(), inputs, strict=True)})


@pytest.mark.parametrize("element", ELEMENTS)
def test_every_operator_is_valid_and_runs_or_is_refused(element):
    refused = []
    for name in (name for name in CASES if "-D" not in name and "qint16" not in name):
        if case := single_operator(name, element):
            try:
                run(session(write_model(case[0], "onnx")), case[1])
            except NpucError:
                refused.append(name)
    assert not refused or element not in ("float32", "bool", "qint8", "quint8")


@pytest.mark.parametrize("element", ["int8", "uint8", "int16", "uint16"])
def test_narrow_integers_wrap_around_as_in_the_source(element):
    names = "add,sub,mul,div,square,neg,max,squared_difference,reduce sum,matmul,select,max_pool"
    for name in (
        *names.split(","),
        "clamp (-1, 1)",
        "arg max int32",
        "depth_to_space",
        "largest three",
    ):
        module, inputs, expected = single_operator(name, element)
        model = write_model(module, "onnx")
        assert [entry.version for entry in onnx.load_from_string(model).opset_import] == [13]
        assert_same(run(session(model), inputs), expected)


def attention():
    """A sum reads the last product's second factor too, so onnxruntime leaves that one int8."""
    g = Graph()
    x = g.input((1, 3, 10, 10))
    keys = g.op("MatMul", x, reals(0, 10, 10))
    scores = g.op("MatMul", g.op("Relu", x), g.op("Transpose", keys, perm=[0, 1, 3, 2]))
    y = g.op("Add", g.op("MatMul", g.op("Sigmoid", scores), keys), keys)
    return g.build(g.op("Gemm", g.op("Flatten", y), reals(1, 300, 8)))


def by_steps():
    calibrator = Calibrator(model := optimize_model(attention()), CalibrationMethod.MIN_MAX_SYM)
    calibrator.collect_data([x[None]] for x in images(0, 4))
    return quantize(model, calibrator.compute_range())


def quantized(model, **options):
    return quantize_model(model, images(0, 4), method="min-max", **options).model


def factor_types(model):
    body = onnx.load_from_string(model).graph
    makers = {node.output[0]: node for node in body.node}
    types = {x.name: onnx.helper.tensor_dtype_to_np_dtype(x.data_type) for x in body.initializer}
    products = (node for node in body.node if node.op_type in ("Conv", "Gemm", "MatMul"))
    return {types[makers[node.input[1]].input[2]].name for node in products}


WRITTEN = {
    "convolutions": lambda: quantized(uneven_network(spread=1), output_type="int8"),
    "attention": lambda: quantized(attention(), input_type="uint8"),
    "step by step": by_steps,
    "exported": lambda: export(DIGITS, "onnx").model,
}


@pytest.mark.parametrize("name", WRITTEN)
def test_the_default_session_does_not_saturate(name):
    """A CPU with VNNI never does, so the stored types are checked too."""
    model = WRITTEN[name]()
    with sync.create_runner(build(model)) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
    (actual,), (expected,) = (run(x, inputs) for x in (ort.InferenceSession(model), session(model)))
    assert np.abs(actual.astype(float) - expected).max() <= 0.01 * np.ptp(expected.astype(float))
    assert factor_types(model) == {"uint8"}


@pytest.mark.parametrize(
    "line",
    [
        ("export", DIGITS),
        (
            "quantize",
            DIGITS.with_name("digits_float.tflite"),
            "--samples",
            2,
            "--calibration-data",
            DIGITS.with_name("samples_x.npy"),
        ),
    ],
)
def test_both_commands_can_keep_the_weights_signed(line, tmp_path):
    assert command("npuc", *line, "--signed-weights", "-o", tmp_path / "m.onnx").returncode == 0
    assert factor_types((tmp_path / "m.onnx").read_bytes()) == {"int8"}


@pytest.mark.parametrize("make", [uneven_network, attention])
def test_unsigned_weights_compile_as_signed_ones_do(make):
    default, signed = quantized(make()), quantized(make(), signed_weights=True)
    assert factor_types(signed) == {"int8"}
    for target in TARGETS:
        ours, theirs = (sync.create_runner(build(x, target)) for x in (default, signed))
        assert ours.estimate().cycles == theirs.estimate().cycles
        assert_same(ours.run([images(1, 1)]), theirs.run([images(1, 1)]), 0)
        assert len({scan(x, target_npu=target).npu_operators for x in (default, signed)}) == 1


def test_an_open_output_keeps_the_rank_that_only_the_source_declares():
    g = Graph()
    x = g.input((6,))
    sizes = g.op("Compress", [2, 3, 1], g.op("Greater", g.op("Slice", x, [0], [3]), 0.0), axis=0)
    source = g.proto(y := g.op("Reshape", x, sizes))
    source.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, ["rows", "columns"]))
    inputs = [np.float32([1, 2, -3, 4, 5, 6])]
    model = write_model(read_module(source.SerializeToString()), "onnx")
    assert_same(run(session(model), inputs), [inputs[0].reshape(2, 3)])
