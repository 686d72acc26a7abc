"""Comparing npuc with LiteRT's reference kernels."""

import shutil
import warnings

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npuc.compiler import compile
from npuc.runtime import sync
from npuc.support.errors import NpucWarning

from .c_programs import assert_c_gives, kernels
from .tflite_models import random_codes

BUILDS = [{}, {"optimize_for": "memory"}, *({"optimize_level": n} for n in (0, 1, 3))]
"""Every level, and both goals."""


def litert(model, **options):
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF, **options
    )
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, inputs):
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def random_inputs(ports, rng):
    return [
        rng.normal(size=port.shape).astype(port.dtype)
        if port.dtype == "float32"
        else random_codes(rng, port.shape, port.dtype)
        for port in ports
    ]


def build(model, target="warboy-2pe", **options):
    """The ENF, however large it is for the chip."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NpucWarning)
        return compile(model, target_npu=target, **options)


def assert_same(actual, expected, tolerance=1e-4):
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected]
    for got, want in zip(actual, expected, strict=True):
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1e-2)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, want)


def assert_equals_litert(model, samples=None, targets=("warboy-2pe", "axon"), **options):
    """`samples` is a list of input lists, run in sequence. Returns the last target's estimate.

    For that one, NumPy's kernels must agree too, and the C runtime if the model is quantised.
    """
    for target in targets:
        interpreter, rng = litert(model), np.random.default_rng(0)
        with sync.create_runner(enf := build(model, target, **options)) as runner:
            given = samples or [random_inputs(runner.inputs, rng) for _ in range(2)]
            outputs = [runner.run(inputs) for inputs in given]
            for inputs, actual in zip(given, outputs, strict=True):
                assert_same(actual, invoke(interpreter, inputs))
            estimate = runner.estimate()
    with kernels("numpy"), sync.create_runner(enf) as runner:
        for inputs, actual in zip(given, outputs, strict=True):
            assert_same(actual, runner.run(inputs))
    if shutil.which("gcc") and any(port.dtype != "float32" for port in runner.inputs):
        assert_c_gives(enf, given, outputs)
    return estimate
