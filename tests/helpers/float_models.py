"""Small float networks to quantise."""

import numpy as np

from .onnx_models import Graph, reals, session
from .reference import invoke, litert


def uneven_network(activation="Relu", spread=100):
    """The first layer's channels differ widely in size, and the second makes up for that."""
    g, sizes = Graph(14), np.geomspace(1, spread, 8, dtype="f")[:, None, None, None] / spread
    y = g.op(
        "Conv", g.input((1, 3, 10, 10), name="image"), reals(0, 8, 3, 3, 3) * sizes * 8, name="stem"
    )
    y = g.op("Mul", y, g.op("Sigmoid", y)) if activation == "SiLU" else g.op(activation, y)
    y = g.op("Conv", y, reals(1, 8, 1, 3, 3) / sizes / 24, reals(2, 8), group=8, name="depthwise")
    y = g.op("Conv", g.op("Relu", y), reals(3, 6, 8, 1, 1), name="pointwise")
    return g.build(y)


def images(seed, count=24):
    return reals(seed, count, 3, 10, 10)


def run_onnx(model, samples):
    runner = session(model)
    port = runner.get_inputs()[0]
    return np.stack([runner.run(None, {port.name: x.reshape(port.shape)})[0] for x in samples])


def run_any(model, samples):
    if model[4:8] != b"TFL3":
        return run_onnx(model, samples)
    interpreter = litert(model)
    shape = interpreter.get_input_details()[0]["shape"]
    return np.stack([invoke(interpreter, [x.reshape(shape)])[0] for x in samples])


def decibels(expected, actual):
    return 10 * np.log10((expected**2).sum() / ((expected - actual) ** 2).sum())
