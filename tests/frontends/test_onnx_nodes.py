"""ONNX's own node tests, for every operator that npuc has a converter for."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from helpers.onnx_models import record_questions
from helpers.reference import build
from npuc.frontends.onnx import CONVERTERS
from npuc.frontends.onnx.fields import HARMLESS_OPERANDS
from npuc.frontends.onnx.foreign import Delegate
from npuc.frontends.onnx.loading import OLDEST_OPSET, dtype_for
from npuc.frontends.reader import Unsupported
from npuc.runtime import sync

# The forms that docs/models.md leaves to onnxruntime: first those with empty tensors.
NOT_NATIVE = "|".join(
    [
        "empty|zero_size|zero_selections|zero_tokens|allowzero|negative_pads|kernel_size_one|_l[02]_",
        "pool_3d|convtranspose_3d|maxpool_with_argmax|training|linear_blocked",
        "einsum.*(diagonal|ellipsis)|with_peepholes|scatter.*mean",
        "resize.*(cubic|antialias|crop|symmetric|downsample_scales_linear_align_corners)",
    ]
)
# These expand one operator into many, and expect the precision of the one.
TOO_EXACT = "small_log_probability.*expanded|fp16_expanded"


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_claimed(case):
    """All of its operators have converters, and all of its tensors types that npuc has."""
    body = case.model.graph
    ports = (*body.input, *body.output)
    return (
        not re.search(TOO_EXACT, case.name)
        and all(not node.domain and node.op_type in CONVERTERS for node in body.node)
        and all(dtype_for(port.type.tensor_type.elem_type) for port in ports)
    )


def bound(case, inputs, free):
    """The model, with all inputs from number `free` on as constants, and the inputs that remain."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for entry in model.opset_import:  # A case has the opset in which its operator last changed.
        entry.version = max(entry.version, 1 if entry.domain else 7)
    rest = {}
    for number, (port, array) in enumerate(zip(model.graph.input, inputs, strict=True)):
        if number >= free or not array.size:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
        else:
            rest[port.name] = array
    return model.SerializeToString(), rest


def run_natively(case, inputs):
    """Node tests pass shapes and axes as inputs. As few as possible are made constants."""
    for free in reversed(range(len(inputs) + 1)):
        model, rest = bound(case, inputs, free)
        shapes = {name: array.shape for name, array in rest.items()}
        try:
            program = build(model, input_shape=shapes)
        except Unsupported as error:
            refusal = error
            continue
        return sync.create_runner(program).run(list(rest.values()))
    raise refusal


def check(case):
    for given, expected in case.data_sets:
        actual = run_natively(case, [np.asarray(as_array(value)) for value in given])
        for got, want in zip(actual, map(np.asarray, map(as_array, expected)), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(got, want)


def test_node_cases(monkeypatch):
    def refuse(self, node, why, scope):
        raise Unsupported(why)

    monkeypatch.setattr(Delegate, "add", refuse)
    asked = record_questions(monkeypatch)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in load_model_tests(kind="node") if is_claimed(case)]
    failures, passed = {}, defaultdict(int)
    for case in cases:
        try:
            check(case)
            passed[case.model.graph.node[0].op_type] += 1
        except Unsupported as error:
            if not re.search(NOT_NATIVE, case.name):
                failures[case.name] = f"not native: {error}"
        except Exception as error:
            failures[case.name] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())
    print(f"{sum(passed.values())} of {len(cases)} cases are native and pass")
    assert set(passed) >= set(filter(onnx.defs.has, CONVERTERS))
    assert unaccounted(asked) == []


def unaccounted(asked):
    """The attributes of any version that a converter neither reads nor calls harmless."""
    missing = set()
    for kind in filter(onnx.defs.has, CONVERTERS):
        defined = set()
        for opset in range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1):
            if onnx.defs.has(kind, opset):
                defined |= set(onnx.defs.get_schema(kind, opset).attributes)
        harmless = {key for key in HARMLESS_OPERANDS.get(kind, ()) if isinstance(key, str)}
        assert harmless <= defined, kind
        missing |= {(kind, key) for key in defined - asked[kind] - harmless}
    return sorted(missing)
