"""Random QDQ graphs: given npuc's inputs to it, each layer is within one step of onnxruntime.

NPUC_RANDOM_GRAPHS sets how many are tried.
"""

import os
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.c_programs import assert_c_gives, kernels
from helpers.onnx_models import Graph, session
from helpers.reference import BUILDS, build, random_inputs
from helpers.tflite_models import random_codes
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.frontends import read_module, write_model
from npuc.runtime import sync


class Codes(NamedTuple):
    name: str
    shape: tuple
    scale: float
    zero: np.ndarray


class Network:
    """Each layer draws its operands from all tensors so far, which makes branches."""

    def __init__(self, rng, dtype):
        self.rng, self.dtype, self.g, self.filters = rng, dtype, Graph(19), {}
        shape = (self.pick([1, 1, 2]), self.number(1, 7), self.number(1, 12), self.number(1, 12))
        self.tensors = [Codes(self.g.input(shape, dtype), shape, 0.03, self.zero())]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, options):
        return options[self.number(0, len(options) - 1)]

    def zero(self):
        return np.array(self.number(-30, 30) + (128 if self.dtype == "uint8" else 0), self.dtype)

    def real(self, x):
        return self.g.op("DequantizeLinear", x.name, x.scale, x.zero)

    def grow(self):
        x = self.pick([self.tensors[-1]] * 3 + self.tensors)
        layers = self.conv, self.conv, self.pool, self.pair, self.pair, self.dense, self.deconv
        y, scale = self.pick([*layers, self.function, self.move, self.move, self.axes])(x)
        if self.number(0, 3) == 0:
            y = self.g.op("Clip", y, 0.0, 70 * scale) if self.number(0, 1) else self.g.op("Relu", y)
        scale, zero = (
            (scale, x.zero) if scale == x.scale and self.number(0, 1) else (scale, self.zero())
        )
        name = self.g.op("QuantizeLinear", y, scale, zero)
        (port,) = session(self.g.build(name)).get_outputs()
        self.tensors.append(Codes(name, tuple(port.shape), scale, zero))

    def weights(self, shape, axis):
        """Equal shapes give shared or duplicate constants. Returns the name and the scales."""
        if (shape, axis) not in self.filters or self.number(0, 1):
            rng = np.random.default_rng(shape)
            scales = np.float32(rng.uniform(0.005, 0.01, shape[axis] if self.number(0, 1) else ()))
            dtype = self.pick(["int8", self.dtype])
            zeros = (rng.integers(120, 136, scales.shape) * (dtype == "uint8")).astype(dtype)
            codes = random_codes(rng, shape, dtype)
            self.filters[shape, axis] = (
                self.g.op("DequantizeLinear", codes, scales, zeros, axis=axis),
                scales,
            )
        return self.filters[shape, axis]

    def bias(self, x, scales, channels):
        codes = self.rng.integers(-2000, 2000, channels, "int32")
        units = np.float32(x.scale) * scales
        return self.pick(
            [[], [codes.astype("f") * units], [self.g.op("DequantizeLinear", codes, units, axis=0)]]
        )

    def window(self, x, dilate):
        sizes = [self.number(1, min(n, 4)) for n in x.shape[2:]]
        dilations = [
            self.number(1, (n - 1) // max(k - 1, 1) if dilate and k > 1 else 1)
            for n, k in zip(x.shape[2:], sizes, strict=True)
        ]
        pads = [self.number(0, k - 1) for k in sizes * 2]
        return {
            "kernel_shape": sizes,
            "strides": [self.number(1, 3) for _ in sizes],
            "dilations": dilations,
            "pads": pads,
        }

    def conv(self, x):
        groups = self.pick([1, *(n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0)])
        window, outputs = (
            self.window(x, dilate=True),
            groups * self.number(1, 3 if groups > 1 else 8),
        )
        shape = (outputs, x.shape[1] // groups, *window["kernel_shape"])
        weights, scales = self.weights(shape, 0)
        y = self.g.op(
            "Conv", self.real(x), weights, *self.bias(x, scales, outputs), group=groups, **window
        )
        return y, x.scale * 0.7 * float(np.prod(shape[1:])) ** 0.5

    def deconv(self, x):
        shape = (x.shape[1], self.number(1, 4), self.number(2, 4), self.number(2, 4))
        weights, scales = self.weights(shape, 1)
        strides = [self.number(1, 1 + (n < 12) * 2) for n in x.shape[2:]]
        pads = [self.number(0, 1), self.number(0, 1), 0, 0]
        bias = self.bias(x, scales, shape[1])
        return self.g.op(
            "ConvTranspose", self.real(x), weights, *bias, strides=strides, pads=pads
        ), x.scale * 2

    def dense(self, x):
        if self.number(0, 1):
            weights, _ = self.weights((x.shape[3], self.number(1, 6)), 1)
            return self.g.op("MatMul", self.real(x), weights), x.scale * 2
        depth, outputs = int(np.prod(x.shape[1:])), self.number(1, 9)
        weights, scales = self.weights((outputs, depth), 0)
        y = self.g.op(
            "Gemm",
            self.g.op("Flatten", self.real(x)),
            weights,
            *self.bias(x, scales, outputs),
            transB=1,
        )
        return self.g.op("Unsqueeze", y, [2, 3]), x.scale * 0.7 * depth**0.5

    def pool(self, x):
        window = self.window(x, dilate=False)
        if self.number(0, 1):
            return self.g.op("MaxPool", self.real(x), **window), x.scale
        y = self.g.op("AveragePool", self.real(x), count_include_pad=self.number(0, 1), **window)
        return y, x.scale * self.pick([1, 0.6])

    def pair(self, x):
        fits = [
            y
            for y in self.tensors
            if all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True))
        ]
        shape = [self.pick([1, n]) for n in x.shape][self.number(0, 4) :]
        constant = Codes(
            self.g.constant(random_codes(self.rng, shape, self.dtype)), shape, 0.02, self.zero()
        )
        other, kind = self.pick([*fits, constant]), self.pick(["Add", "Add", "Sub", "Mul", "Max"])
        operands = [self.real(x), self.real(other)][:: self.pick([1, -1])]
        return self.g.op(
            kind, *operands
        ), x.scale * other.scale * 60 if kind == "Mul" else x.scale + other.scale

    def function(self, x):
        kind = self.pick(
            ["Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "Elu", "Softmax", "Identity"]
        )
        axis = {"axis": self.number(1, 3)} if kind == "Softmax" else {}
        return self.g.op(kind, self.real(x), **axis), 0.01 if kind in (
            "Sigmoid",
            "Tanh",
            "Softmax",
        ) else x.scale * 0.8

    def axes(self, x):
        axes = self.pick([[2, 3], [1], [3], [2]])
        return self.g.op(
            self.pick(["ReduceMean", "ReduceMax", "ReduceSum"]), self.real(x), axes
        ), x.scale * 1.1

    def move(self, x):
        g, y, axis = self.g, self.real(x), self.number(1, 3)
        others = [
            t
            for t in self.tensors
            if np.array_equal(np.delete(t.shape, axis), np.delete(x.shape, axis))
        ]
        n, c, h, w = x.shape
        moves = [
            lambda: g.op("Concat", y, self.real(self.pick(others)), axis=axis),
            lambda: g.op("Transpose", y, perm=[0, *self.rng.permutation([1, 2, 3])]),
            lambda: g.op(
                "Reshape", y, self.pick([[n, c * h, 1, w], [n, c, w, h], [n, 1, c, h * w]])
            ),
            lambda: g.op(
                "Slice", y, [self.number(0, x.shape[axis] - 1)], [999], [axis], [self.number(1, 2)]
            ),
            lambda: g.op("Pad", y, [self.number(0, 2) * (i % 4 > 0) for i in range(8)]),
            lambda: g.op(
                "Resize",
                y,
                "",
                "",
                [n, c, self.number(1, 14), self.number(1, 14)],
                mode=self.pick(["nearest", "linear"]),
            ),
            lambda: g.op(
                "DepthToSpace",
                g.op("Concat", *[y] * 4, axis=1),
                blocksize=2,
                mode=self.pick(["DCR", "CRD"]),
            ),
        ]
        return self.pick(moves[: 7 if h * w < 200 else 6])(), x.scale

    def cut(self):
        """The same layers, each reading the codes before it from an input of its own."""
        apart = Graph(self.g.opset)
        apart.constants = self.g.constants
        fed = {x.name: apart.input(x.shape, self.dtype) for x in self.tensors}
        for node in self.g.proto().graph.node:
            node.input[:] = [fed.get(name, name) for name in node.input]
            apart.nodes.append(node)
        return apart.build(*(x.name for x in self.tensors[1:]))


@settings(max_examples=int(os.environ.get("NPUC_RANDOM_GRAPHS", 40)))
@given(st.integers(0, 2**32), st.integers(1, 8), st.sampled_from(["int8", "uint8"]), st.booleans())
def test_random_qdq_graphs(seed, layers, dtype, small):
    network = Network(rng := np.random.default_rng(seed), dtype)
    for _ in range(layers):
        network.grow()
    names = [x.name for x in network.tensors[1:]]
    some = [name for name in names[:-1] if rng.random() < 0.3] + names[-1:]
    machine = {"memories.sram.size": 4096} if small else {}
    builds = [{"target": "axon"}, {"target": "warboy-2pe", "machine": machine}][
        :: network.pick([1, -1])
    ]

    whole = sync.create_runner(enf := build(network.g.build(*names), **builds[0]))
    inputs = random_inputs(whole.inputs, rng)
    actual = dict(zip(names, whole.run(inputs), strict=True))
    assert_c_gives(enf, [inputs], [actual.values()])
    with kernels("numpy"):
        np.testing.assert_equal(sync.create_runner(enf).run(inputs), [*actual.values()])
    feed = {f"x{n}": array for n, array in enumerate([*inputs, *actual.values()])}
    for name, expected in zip(names, session(network.cut()).run(None, feed), strict=True):
        assert (actual[name].shape, actual[name].dtype) == (expected.shape, expected.dtype)
        assert np.abs(actual[name].astype(int) - expected).max() <= 1, name

    # With fewer outputs more is fused and more memory is reused, and nothing may change.
    model = network.g.build(*some)
    for name, result in zip(
        some,
        sync.create_runner(build(model, **builds[1], **network.pick(BUILDS))).run(inputs),
        strict=True,
    ):
        np.testing.assert_array_equal(result, actual[name])
    assert b"f32>" not in build(model, target_ir="graph")

    # Written back, each layer still gives what onnxruntime made of it.
    module = read_module(network.cut())
    run_passes(module, parse_passes("graph-canonicalize,graph-fuse-qdq{tables=false},graph-fuse"))
    for name, again in zip(
        names, session(write_model(module, "onnx")).run(None, feed), strict=True
    ):
        assert np.abs(actual[name].astype(int) - again).max() <= 1, name
