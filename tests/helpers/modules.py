"""Models and checks for the tests of the Python interface on modules."""

import warnings
from functools import cache

import numpy as np

from helpers.reference import assert_same, invoke, litert, random_inputs
from helpers.tflite_models import Model, coding, weighted_layer
from npuc import compiler
from npuc.runtime import sync
from npuc.support.errors import NpucWarning


@cache
def chain(size=24):
    """Wide tensors between narrow ones, so that cascades pay, and a sum that can work in place."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, size, size, 4), "int8", 0.05, 3)
    y = weighted_layer(m, rng, x, "conv", 16, (3, 3))
    y = weighted_layer(m, rng, y, "depthwise", 16, (3, 3))
    y = weighted_layer(m, rng, y, "conv", 4)
    return m.build(m.op("ADD", [x, y], m.like(y), "Add"))


def handle(m, name):
    return m.op("VAR_HANDLE", [], m.tensor((), "resource"), "VarHandle", sharedName=name)


def streaming(dtype="int8", initialised=True):
    """A window over the last inputs, read again after it is written, and a variable left alone."""
    m, rng = Model(), np.random.default_rng(0)
    element, main = coding(rng, dtype), m.graph
    m.graph = m.new_subgraph()
    for name in ("window", "offset"):
        first = m.constant(rng.integers(-9, 9, (1, 3, 4)).astype(dtype), *element[1:])
        m.op("ASSIGN_VARIABLE", [handle(m, name), first], [])
    m.graph = main
    if initialised:
        m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    x, window = m.input((1, 1, 4), *element), handle(m, "window")

    def read(variable):
        return m.op("READ_VARIABLE", [variable], m.like(x, (1, 3, 4)))

    joined = m.op("CONCATENATION", [read(window), x], m.like(x, (1, 4, 4)), "Concatenation", axis=1)
    limits = m.integers([0, 1, 0]), m.integers([1, 3, 4])
    m.op("ASSIGN_VARIABLE", [window, m.op("SLICE", [joined, *limits], m.like(x, (1, 3, 4)))], [])
    both = [read(handle(m, name)) for name in ("window", "offset")]
    total = m.op("ADD", both, m.like(both[0]), "Add")
    return m.build(joined, total)


def lower(model, stage, target="axon", **options):
    """However large it is for the chip."""
    with warnings.catch_warnings(action="ignore", category=NpucWarning):
        return compiler.lower(model, stage, target_npu=target, **options)


def assert_runs_as(module, model, runs=2):
    """The runner refuses a program with a hazard. Returns the estimate."""
    interpreter, rng = litert(model), np.random.default_rng(0)
    with sync.create_runner(module) as runner:
        for _ in range(runs):
            inputs = random_inputs(runner.inputs, rng)
            assert_same(runner.run(inputs), invoke(interpreter, inputs))
        return runner.estimate()
