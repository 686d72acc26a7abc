"""Scatters, TopK, CumSum and GatherElements: read natively, and written in both formats."""

import numpy as np
import onnx
import pytest

from helpers.float_models import decibels
from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session
from helpers.reference import assert_same, build, invoke, litert
from npuc.quantizer import quantize_model
from npuc.runtime import sync
from npuc.support.errors import NpucError
from npuc.workflows.export import export

SHAPE = 2, 4, 5, 6


def grid(*axes):
    """The indices that PyTorch's exporter makes of an assignment to a slice."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).astype(np.int64)


def scatter(g, x, indices, **attributes):
    shape = (*indices.shape[:-1], *SHAPE[indices.shape[-1] :])
    flat = g.op("Slice", g.op("Reshape", g.op("Tanh", x), [-1]), [0], [int(np.prod(shape))])
    return g.op("ScatterND", x, indices, g.op("Reshape", flat, list(shape)), **attributes)


def places(*shape):
    return np.random.default_rng(0).integers(-4, 4, shape)


def best(g, x, **attributes):
    return g.op("TopK", x, [3], outputs=2, **attributes)


BLOCK, REPEATS = (
    grid([0, 1], [1, 2], range(5), [2, 3, 4]),
    np.int64([[1, 2]] * 5 + [[0, -1]] * 2 + [[0, 0]]),
)
CASES = {
    "a block": lambda g, x: [scatter(g, x, BLOCK), scatter(g, x, grid([1], [-1, -2]))],
    "steps": lambda g, x: [scatter(g, x, grid([0, 1], [0, 2], [4, 1]))],
    "a whole tensor": lambda g, x: [scatter(g, x, grid([1, 0]))],
    "reductions": lambda g, x: [
        scatter(g, x, indices, reduction=function)
        for indices, function in ((BLOCK, "mul"), (REPEATS, "add"), (REPEATS, "max"))
    ],
    "elements": lambda g, x: [
        g.op("ScatterElements", x, places(2, 3, 4, 2), reals(1, 2, 3, 4, 2), axis=2, **how)
        for how in ({}, {"reduction": "min"})
    ],
    "sums": lambda g, x: [
        g.op("CumSum", x, np.int32(axis), exclusive=exclusive, reverse=reverse)
        for axis, exclusive, reverse in ((-1, 0, 0), (2, 1, 0), (1, 0, 1), (3, 1, 1))
    ],
    "top values": lambda g, x: [best(g, x)[0], best(g, x, axis=1, largest=0)[0]],
    "fixed picks": lambda g, x: [g.op("GatherElements", x, places(2, 7, 3, 6), axis=1)],
}
RANKED = {
    "ties": lambda g, x: [
        *best(g, g.op("Round", x)),
        *best(g, g.op("Round", x), axis=2, largest=0),
    ],
    "integers": lambda g, x: best(g, g.op("Cast", x, to=onnx.TensorProto.INT64), largest=0),
    "picks by rank": lambda g, x: [g.op("GatherElements", g.op("Exp", x), best(g, x)[1], axis=3)],
    "picks from the end": lambda g, x: [
        g.op("GatherElements", x, g.op("Sub", best(g, x, axis=2)[1], np.int64(3)), axis=2)
    ],
}


def model_of(case):
    g = Graph(18)
    return g.build(*(CASES | RANKED)[case](g, g.op("Conv", g.input(SHAPE), reals(0, 4, 4, 1, 1))))


def run(model, x):
    if model[4:8] == b"TFL3":
        return invoke(litert(model), [x])
    onnx.checker.check_model(model, full_check=True)
    return session(model).run(None, {"x0": x})


@pytest.mark.parametrize("case", CASES | RANKED)
def test_native_and_equal_also_as_exported(case):
    model, x = model_of(case), reals(1, *SHAPE)
    assert assert_equals_onnxruntime(model).foreign_ops == 0
    for form in ("onnx", "tflite"):
        written = export(model, form).model
        assert_same(run(written, x), expected := session(model).run(None, {"x0": x}))
        with sync.create_runner(build(written)) as runner:
            assert_same(runner.run([x]), expected)
            assert runner.estimate().foreign_ops == 0


@pytest.mark.parametrize("form", ["onnx", "tflite"])
@pytest.mark.parametrize("case", CASES)
def test_quantised_files_keep_20_decibels(case, form):
    model, samples = model_of(case), reals(1, 8, *SHAPE)
    written = quantize_model(model, samples, format=form, method="min_max_asym").model
    expected = session(model).run(None, {"x0": samples[0]})
    assert min(map(decibels, expected, run(written, samples[0]))) > 20


def test_an_assignment_to_a_slice_is_only_slices_and_concatenations():
    g = Graph()
    text = build(g.build(scatter(g, g.input(SHAPE), BLOCK)), target_ir="graph")
    assert (text.count(b"graph.concat"), text.count(b"graph.gather")) == (2, 0)


def test_scatter_is_the_older_name_of_scatter_elements():
    g = Graph(9)
    model = g.build(g.op("Scatter", g.input((3, 3)), [[1, 0, 2]], g.input((1, 3))))
    assert assert_equals_onnxruntime(model).foreign_ops == 0


def test_indices_outside_the_input_are_refused():
    g = Graph()
    with pytest.raises(NpucError, match="the index 4 is outside an axis of 4"):
        build(g.build(scatter(g, g.input(SHAPE), grid([0], [4]))))
