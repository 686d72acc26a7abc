"""Writes small ONNX models, and runs them in onnxruntime."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from npuc.frontends.onnx import importer
from npuc.runtime import sync

from .reference import assert_same, build, random_inputs


class Graph:
    def __init__(self, opset=13):
        self.opset, self.nodes, self.inputs, self.constants = opset, [], [], []

    def input(self, shape, dtype="float32", name=None):
        name = name or f"x{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def constant(self, values, dtype=None):
        self.constants.append(
            numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def op(self, kind, *inputs, outputs=1, **attributes):
        """An input that is not a name becomes a constant. Lists are int64, and floats float32."""
        names = [
            x if isinstance(x, str) else self.constant(x, "f" if type(x) is float else None)
            for x in inputs
        ]
        domain, _, kind = kind.rpartition(".")
        results = [f"{kind}{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results[0] if outputs == 1 else results

    def proto(self, *outputs, **fields):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        body = helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        opsets = [
            helper.make_opsetid(d, v)
            for d, v in [("", self.opset), ("com.microsoft", 1), ("local", 1)]
        ]
        return helper.make_model(body, opset_imports=opsets, ir_version=10, **fields)

    def build(self, *outputs, **fields):
        return self.proto(*outputs, **fields).SerializeToString()


def reals(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def session(model, *, fused=False):
    """Unfused, or with the integer kernels that do not saturate."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not fused:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def assert_equals_onnxruntime(model, samples=None, steps=0, fused=False, **options):
    """On both chips. Returns the estimate for Warboy."""
    reference = session(model if isinstance(model, bytes) else str(model), fused=fused)
    names = [port.name for port in reference.get_inputs()]
    for target in ("axon", "warboy-2pe"):
        runner, rng = sync.create_runner(build(model, target, **options)), np.random.default_rng(0)
        for inputs in samples or [random_inputs(runner.inputs, rng) for _ in range(2)]:
            actual, expected = (
                runner.run(inputs),
                reference.run(None, dict(zip(names, inputs, strict=True))),
            )
            if not steps:
                assert_same(actual, expected)
            for got, want in zip(actual, expected, strict=True) if steps else ():
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                assert np.abs(got.astype(int) - want).max() <= steps
    return runner.estimate()


def record_questions(monkeypatch):
    """By operator, the attributes and inputs that its converter looks for from now on."""
    asked, check = {}, importer._require_all_read

    def record(kind, node):
        asked.setdefault(kind, set()).update(node.asked)
        check(kind, node)

    monkeypatch.setattr(importer, "_require_all_read", record)
    return asked


def subgraph(nodes, inputs, outputs):
    """`inputs` and `outputs` are (name, ONNX type, shape)."""
    ports = ([helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs))
    return onnx.helper.make_graph(nodes, "body", *ports)


def scaling_model(path, factor, size=4):
    """Saved with its weights as external data."""
    weights = numpy_helper.from_array(np.full((1, size), factor, np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, 1, [1, size]) for name in "xy")
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", "w"], ["y"])], "g", [x], [y], [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    path.with_name("weights").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path
