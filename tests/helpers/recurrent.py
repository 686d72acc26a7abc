"""Recurrent ONNX models, and what tests ask of the programs made from them."""

import numpy as np

from npuc.compiler import load
from npuc.dialects.loops import loops_of

from .onnx_models import Graph, reals

_GATES = {"GRU": 3, "LSTM": 4}


def layer(g, kind, x, features, units, seed=0, first=(), **options):
    """Its outputs. The weights have the size at which frameworks start training."""
    ways, rows = 1 + (options.get("direction") == "bidirectional"), _GATES[kind] * units
    shapes = (ways, rows, features), (ways, rows, units), (ways, 2 * rows)
    weights = [reals(seed + n, *shape) * np.float32(units**-0.5) for n, shape in enumerate(shapes)]
    outputs = 2 + (kind == "LSTM")
    return g.op(kind, x, *weights, "", *first, hidden_size=units, outputs=outputs, **options)


def recurrent(kind, steps, features=16, units=32, batch=1, **options):
    g = Graph()
    return g.build(layer(g, kind, g.input((steps, batch, features)), features, units, **options)[0])


def stacked(steps, batch=2):
    """A bidirectional LSTM with given states, under a reversed GRU. All states are outputs."""
    g = Graph()
    x, first = g.input((steps, batch, 5)), [g.input((2, batch, 7)) for _ in range(2)]
    y, *last = layer(g, "LSTM", x, 5, 7, first=first, direction="bidirectional")
    y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), [steps, batch, 14])
    options = {"direction": "reverse", "linear_before_reset": 1}
    return g.build(*layer(g, "GRU", y, 14, 9, seed=5, **options), *last)


def loop_steps(model):
    return [loop.start.steps for loop in loops_of(load(model))]


def sqnr(actual, expected):
    return 10 * np.log10(np.square(expected).sum() / (np.square(actual - expected).sum() + 1e-30))
