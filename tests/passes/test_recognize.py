"""Each layer in the spellings that exporters give it, against onnxruntime."""

import numpy as np
import pytest

from helpers import transformers
from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals
from helpers.transformers import HEAD, WIDTH


def as_tensorflow(g, x):
    """The gain goes into the factor, and the mean into the shift."""
    mean = g.op("ReduceMean", x, axes=[-1])
    centred = g.op("Sub", x, mean)
    variance = g.op("ReduceMean", g.op("Mul", centred, centred), axes=[-1])
    factor = g.op(
        "Mul", g.op("Reciprocal", g.op("Sqrt", g.op("Add", variance, 1e-3))), reals(0, WIDTH)
    )
    return g.op(
        "Add", g.op("Mul", x, factor), g.op("Sub", reals(1, WIDTH), g.op("Mul", mean, factor))
    )


def by_a_sum(g, x):
    power = g.op("Div", g.op("ReduceSum", g.op("Mul", x, x), [-1]), float(WIDTH))
    return g.op("Mul", g.op("Mul", x, g.op("Pow", g.op("Add", power, 1e-6), -0.5)), reals(0, WIDTH))


def scores(g, x):
    return g.op("MatMul", x, g.op("Transpose", x, perm=[0, 2, 1]))


def filled(g, x):
    hidden = np.triu(np.ones((4, 4), bool), 1)
    return g.op("Softmax", g.op("Where", hidden, -1e4, g.op("Div", scores(g, x), 8.0)))


def subtracted(g, x):
    return g.op("Softmax", g.op("Sub", scores(g, x), np.triu(np.full((4, 4), 1e9, "f"), 1)))


def by_halves(g, x):
    angles = np.tile(reals(0, 4, HEAD // 2), 2)
    return transformers.rotary(g, transformers.heads(g, x), np.cos(angles), np.sin(angles))


def by_neighbours(g, x):
    even, odd = (g.op("Unsqueeze", g.op("Slice", x, [n], [WIDTH], [2], [2]), [3]) for n in (0, 1))
    turned = g.op("Reshape", g.op("Concat", g.op("Neg", odd), even, axis=3), [1, 4, WIDTH])
    angles = reals(0, 4, WIDTH // 2).repeat(2, 1)
    return g.op("Add", g.op("Mul", x, np.cos(angles)), g.op("Mul", turned, np.sin(angles)))


SPELLINGS = {
    transformers.layer_norm: "layer_norm",
    as_tensorflow: "layer_norm",
    transformers.rms_norm: "rms_norm",
    by_a_sum: "rms_norm",
    transformers.gelu: "gelu",
    transformers.silu: "silu",
    filled: "masked_softmax",
    subtracted: "masked_softmax",
    by_halves: "rotary",
    by_neighbours: "rotary",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_pieces_become_one_layer(spelling):
    g = Graph(14)
    layers = assert_equals_onnxruntime(g.build(spelling(g, g.input((1, 4, WIDTH))))).layers
    others = {"transpose", "reshape", "matmul"}
    assert [x.operator for x in layers if x.operator not in others] == [SPELLINGS[spelling]]


def test_a_wholly_masked_row_gives_zeros_under_a_guard():
    g = Graph(14)
    q = transformers.heads(g, g.input((1, 4, WIDTH)))
    mask = np.where(np.tril(np.ones((4, 4)), -1), 0, -np.inf).astype("f")
    layers = assert_equals_onnxruntime(g.build(transformers.attend(g, q, q, q, mask))).layers
    assert "select" not in {x.operator for x in layers}


@pytest.mark.parametrize("guard", ["Max", "Add", "Min"])
@pytest.mark.parametrize("centred", [False, True])
def test_a_division_with_another_guard_keeps_its_values(guard, centred):
    g = Graph(14)
    x = g.input((3, WIDTH))
    x = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1])) if centred else x
    length = g.op("Sqrt", g.op("ReduceMean", g.op("Mul", x, x), axes=[-1]))
    model = g.build(g.op("Div", x, g.op(guard, length, 255.0 if guard == "Min" else 1e-12)))
    rows = reals(0, 3, WIDTH) * np.float32([[guard == "Min"], [1], [1e4]])
    assert_equals_onnxruntime(model, [[rows]])


def test_a_row_that_is_wholly_filled_gives_equal_shares():
    g = Graph(14)
    hidden = np.triu(np.ones((4, 4), bool))
    model = g.build(g.op("Softmax", g.op("Where", hidden, -1e9, scores(g, g.input((1, 4, WIDTH))))))
    assert_equals_onnxruntime(model, [[reals(0, 1, 4, WIDTH) * 9]])


@pytest.mark.parametrize("masked", [False, True])
def test_a_small_bias_is_no_mask_but_hides_none(masked):
    g = Graph(14)
    y = scores(g, g.input((1, 4, WIDTH)))
    y = g.op("Add", y, np.triu(np.full((4, 4), -1e4, "f"), 1)) if masked else y
    layers = assert_equals_onnxruntime(
        g.build(g.op("Softmax", g.op("Add", y, reals(0, 4, 4))))
    ).layers
    assert layers[-1].operator == ("masked_softmax" if masked else "softmax")
