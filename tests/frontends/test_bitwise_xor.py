"""An operator that is only a kernel, a class and a row in each table works everywhere."""

import numpy as np
import onnx
import pytest

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session
from helpers.reference import assert_equals_litert, assert_same, build, invoke, litert
from helpers.tflite_models import Model, random_codes
from npuc.dialects import graph
from npuc.dialects.structure import ops_of
from npuc.frontends import read_module, write_model
from npuc.isa.enf import read_enf
from npuc.quantizer import quantize_model
from npuc.runtime import NpucError, sync
from npuc.runtime.c import refusal

pytestmark = pytest.mark.filterwarnings("ignore:an operator needs opset 18")


def titles(model):
    return [op.title for op in ops_of(read_module(model, "", {}), graph.ComputeOp)]


def in_onnx(dtype, shapes):
    g = Graph(opset=18)
    return g.build(g.op("BitwiseXor", *(g.input(shape, dtype) for shape in shapes)))


def in_onnxruntime(model, inputs):
    runner = session(model)
    return runner.run(None, {x.name: y for x, y in zip(runner.get_inputs(), inputs, strict=True)})


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_it_is_read_run_and_written_in_both_formats(dtype):
    shapes, rng, m = [(2, 3, 4), (3, 1)], np.random.default_rng(0), Model()
    inputs = [random_codes(rng, shape, dtype) for shape in shapes]
    ports = [m.input(shape, dtype) for shape in shapes]
    sources = m.build(m.apply("BITWISE_XOR", ports, "BitwiseXor")), in_onnx(dtype, shapes)
    assert_equals_litert(sources[0], [inputs])
    assert_equals_onnxruntime(sources[1], [inputs])
    assert refusal(read_enf(build(sources[0]))) is None
    for source in sources:
        assert titles(source) == ["bitwise_xor"]
        module, expected = read_module(source, "", {}), [inputs[0] ^ inputs[1]]
        assert_same(invoke(litert(write_model(module, "tflite")), inputs), expected)
        assert_same(in_onnxruntime(write_model(module, "onnx"), inputs), expected)


def test_the_writers_keep_to_what_each_runtime_takes():
    shapes, rng = [(2, 3, 2, 3, 2), (3, 1, 3, 1)], np.random.default_rng(0)
    inputs = [random_codes(rng, shape, "int16") for shape in shapes]
    module = read_module(in_onnx("int16", shapes), "", {})
    next(ops_of(module, graph.BitwiseXorOp)).clamp = -100, 9000
    expected = [(inputs[0] ^ inputs[1]).clip(-100, 9000)]
    assert_same(invoke(litert(write_model(module, "tflite")), inputs), expected)
    assert_same(in_onnxruntime(written := write_model(module, "onnx"), inputs), expected)
    assert [x.version for x in onnx.load_from_string(written).opset_import] == [18]
    with pytest.raises(NpucError, match="cannot write bitwise_xor of int64 as TFLite"):
        write_model(read_module(in_onnx("int64", shapes), "", {}), "tflite")


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_the_layers_around_it_are_quantised(form):
    """A binary code of the input is compared with a stored one, and a layer weighs the result."""
    g, kinds = Graph(opset=18), onnx.TensorProto
    signs = g.op("Greater", g.op("Gemm", g.input((1, 8)), np.eye(8, dtype=np.float32)), 0.0)
    differs = g.op("BitwiseXor", g.op("Cast", signs, to=kinds.INT32), np.int32([0, 1] * 4))
    model = g.build(g.op("Gemm", g.op("Cast", differs, to=kinds.FLOAT), reals(0, 8, 4)))
    samples = np.random.default_rng(0).choice(np.float32([-1, -0.5, 0.5, 1]), (16, 1, 8))
    result = quantize_model(model, samples, format=form, method="min-max")
    assert "bitwise_xor" in titles(result.model) and result.report.int8_layers == 2
    with sync.create_runner(build(result.model, "axon")) as runner:
        assert [x.device for x in runner.estimate().layers if x.macs] == ["npu", "npu"]
        for x in samples[:4]:
            assert_same(runner.run([x]), in_onnxruntime(model, [x]), tolerance=0.05)
