"""Models with random weights, for the two applications whose own models are not published."""

import numpy as np

from helpers.tflite_models import VALID, Model, weighted_layer


def wake_word():
    """It takes three frames of 40 bins, remembers two, and gives one probability."""
    m, rng, coding = Model(), np.random.default_rng(0), (0.102, -128)

    def handle():
        return m.op("VAR_HANDLE", [], m.tensor((), "resource"), "VarHandle", sharedName="frames")

    main, m.graph = m.graph, m.new_subgraph()
    silence = m.constant(np.full((1, 1, 2, 40), -128, "int8"), *coding)
    m.op("ASSIGN_VARIABLE", [handle(), silence], [])
    m.graph = main
    m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    x, variable = m.input((1, 3, 40), "int8", *coding), handle()
    new = m.op("RESHAPE", [x, m.integers([1, 1, 3, 40])], m.like(x, (1, 1, 3, 40)))
    old = m.op("READ_VARIABLE", [variable], m.like(x, (1, 1, 2, 40)))
    both = m.op("CONCATENATION", [old, new], m.like(x, (1, 1, 5, 40)), "Concatenation", axis=2)
    bounds = map(m.integers, ([0, 0, 3, 0], [1, 1, 5, 40], [1, 1, 1, 1]))
    kept = m.op("STRIDED_SLICE", [both, *bounds], m.like(old, (1, 1, 2, 40)), "StridedSlice")
    m.op("ASSIGN_VARIABLE", [variable, kept], [])
    y = weighted_layer(m, rng, both, "conv", 32, (1, 5), padding=VALID)
    weights = m.constant(rng.integers(-127, 128, (1, 32), "int8"), 1e-4 / m.quant(y)[0])
    logit = m.op(
        "FULLY_CONNECTED", [y, weights, -1], m.tensor((1, 1), "int8", 0.05), "FullyConnected"
    )
    return m.build(m.op("LOGISTIC", [logit], m.tensor((1, 1), "int8", 1 / 256, -128)))


def detector():
    """It takes a picture of 128 by 160, and has three heads of three anchors."""
    m, rng, heads = Model(), np.random.default_rng(0), []
    x = m.input((1, 128, 160, 3), "int8", 1 / 46.6, -7)
    for level in range(5):
        x = weighted_layer(m, rng, x, "conv", 16, (3, 3), stride=(2, 2))
        if level >= 2:
            scale, step = m.quant(x)[0], 1 / (m.quant(x)[0] * 8000)
            weights = m.constant(rng.integers(-127, 128, (18, 1, 1, 16), "int8"), step)
            bias = m.constant(np.full(18, -9000, "int32"), scale * step)  # So that boxes are few.
            y = m.tensor((*m.shape(x)[:3], 18), "int8", 0.02 * level, 10 * level)
            heads.append(m.conv(x, weights, bias, y))
    return m.build(*heads)
