"""A model with random weights for axon_low_power, whose own model is not published."""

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
