"""Small transformers with random weights, written out in pieces as PyTorch's exporters do."""

import numpy as np

from .onnx_models import Graph, reals

WIDTH, HEADS, WORDS = 32, 2, 48
HEAD = WIDTH // HEADS


def layer_norm(g, x, seed=0, gain=None):
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, 2.0), axes=[-1])
    unit = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, 1e-5)))
    gain = 1 + reals(seed, WIDTH) / 8 if gain is None else gain
    return g.op("Add", g.op("Mul", unit, gain), reals(seed + 1, WIDTH) / 8)


def rms_norm(g, x, seed=0):
    power = g.op("Add", g.op("ReduceMean", g.op("Pow", x, 2.0), axes=[-1]), 1e-5)
    unit = g.op("Mul", x, g.op("Div", 1.0, g.op("Sqrt", power)))
    return g.op("Mul", 1 + reals(seed, WIDTH) / 8, unit)


def gelu(g, x):
    gate = g.op("Add", g.op("Erf", g.op("Div", x, 2**0.5)), 1.0)
    return g.op("Mul", g.op("Mul", x, gate), 0.5)


def silu(g, x):
    return g.op("Mul", x, g.op("Sigmoid", x))


def linear(g, x, seed, inputs=WIDTH, outputs=WIDTH):
    return g.op("MatMul", x, reals(seed, inputs, outputs) / np.float32(inputs**0.5))


def heads(g, x):
    return g.op("Transpose", g.op("Reshape", x, [1, -1, HEADS, HEAD]), perm=[0, 2, 1, 3])


def attend(g, q, k, v, mask):
    scores = g.op("Mul", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2])), HEAD**-0.5)
    shares = g.op("Softmax", g.op("Add", scores, mask), axis=-1)
    shares = g.op("Where", g.op("IsNaN", shares), 0.0, shares)
    joined = g.op("Transpose", g.op("MatMul", shares, v), perm=[0, 2, 1, 3])
    return g.op("Reshape", joined, [1, -1, WIDTH])


def rotary(g, x, cosines, sines):
    first, second = (g.op("Slice", x, [n], [n + HEAD // 2], [3]) for n in (0, HEAD // 2))
    turned = g.op("Concat", g.op("Neg", second), first, axis=-1)
    return g.op("Add", g.op("Mul", x, cosines), g.op("Mul", turned, sines))


def encoder(tokens=12, outlier=0.0):
    """One block. `outlier` is added to one channel of the stream, as trained models have it."""
    g = Graph(14)
    x = g.input((1, tokens, WIDTH), name="x")
    keep = g.op("Unsqueeze", g.op("Cast", g.input((1, tokens), "int64", "mask"), to=9), [1, 2])
    mask = g.op("Where", keep, 0.0, float("-inf"))
    y = layer_norm(g, x)
    q, k, v = (heads(g, linear(g, y, seed)) for seed in (1, 2, 3))
    x = g.op("Add", x, linear(g, attend(g, q, k, v, mask), 4), name="first_sum")
    hidden = gelu(g, linear(g, layer_norm(g, x, 5), 6, outputs=2 * WIDTH))
    shift = np.float32(outlier) * (np.arange(WIDTH) == 3).astype("f")
    y = g.op("Add", linear(g, hidden, 7, inputs=2 * WIDTH), shift)
    x = g.op("Add", x, y, name="second_sum")
    ignoring = (reals(8, WIDTH, WIDTH).T * (np.arange(WIDTH) != 3)).T.astype("f")
    return g.build(g.op("MatMul", x, ignoring, name="head"))


def sentences(seed, count, tokens=12):
    lengths = np.random.default_rng(seed).integers(tokens // 2, tokens + 1, (count, 1, 1))
    masks = (np.arange(tokens) < lengths).astype(np.int64)
    return {"x": reals(seed, count, 1, tokens, WIDTH), "mask": masks}


def decoder(blocks=2):
    """As Llama: RMS norms, rotary embeddings, SwiGLU, and a cache with open lengths."""
    g = Graph(14)
    words, positions = (g.input((1, "new"), "int64", x) for x in ("input_ids", "position_ids"))
    seen = g.input((1, "all"), "int64", "attention_mask")
    rates = np.tile(100.0 ** -np.linspace(0, 1, HEAD // 2), 2).astype("f")
    angles = g.op("Mul", g.op("Unsqueeze", g.op("Cast", positions, to=1), [1, 3]), rates)
    turn = g.op("Cos", angles), g.op("Sin", angles)
    # A key's position is the number of tokens before it that the mask lets through.
    earlier = g.op(
        "Less", g.op("CumSum", seen, 1), g.op("Unsqueeze", g.op("Add", positions, 2), [2])
    )
    visible = g.op("Unsqueeze", g.op("And", earlier, g.op("Cast", seen, to=9)), [1])
    mask = g.op("Where", visible, 0.0, float("-inf"))
    x, presents = g.op("Gather", reals(0, WORDS, WIDTH), words), []
    for block in range(blocks):
        seed, y = 10 * block, rms_norm(g, x, 10 * block)
        q, k, v = (heads(g, linear(g, y, seed + n)) for n in (1, 2, 3))
        for part, new in (("key", rotary(g, k, *turn)), ("value", v)):
            past = g.input((1, HEADS, "old", HEAD), name=f"past_key_values.{block}.{part}")
            g.op("Concat", past, new, axis=2)
            presents.append(f"present.{block}.{part}")
            g.nodes[-1].output[0] = presents[-1]
        x = g.op(
            "Add", x, linear(g, attend(g, rotary(g, q, *turn), *presents[-2:], mask), seed + 4)
        )
        y = rms_norm(g, x, seed + 5)
        gate, up = (linear(g, y, seed + n, outputs=2 * WIDTH) for n in (6, 7))
        x = g.op("Add", x, linear(g, g.op("Mul", silu(g, gate), up), seed + 8, inputs=2 * WIDTH))
    linear(g, rms_norm(g, x, 99), 98, outputs=WORDS)
    g.nodes[-1].output[0] = "logits"
    return g.build("logits", *presents)
