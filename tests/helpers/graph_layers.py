"""Random quantised `graph` layers, with geometries beyond what a TFLite file can hold."""

from math import prod

import numpy as np

from npuc.dialects import graph
from npuc.dialects.tensors import Element, Quant, Tensor, fixed_result, tensor_of
from npuc.kernels.windows import Window

from .tflite_models import coding, random_codes

LAYERS = {}


class Builder(graph.GraphBuilder):
    def __init__(self, seed=0, dtype="int8"):
        super().__init__()
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def pair(self, *options):
        return self.pick(*options), self.pick(*options)

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def shape(self, least=1, most=5):
        return tuple(self.pick(1, 2, 3, 5, 6) for _ in range(self.between(least, most)))

    def element(self, scale=0.03, dtype=None):
        """With about that scale, or for 16 bits a 256th of it."""
        dtype, *quant = coding(self.rng, dtype or self.dtype, scale / 2, scale * 2)
        return Element(dtype, Quant.of(*quant))

    def tensor(self, shape, element=None):
        return self.input("", Tensor(tuple(shape), *(element or self.element())))

    def operand(self, shape, element=None):
        """An input or a constant."""
        element = element or self.element()
        if self.pick(True, False):
            return self.tensor(shape, element)
        return self.constant(np.asarray(random_codes(self.rng, shape, self.dtype)), element.quant)

    def image(self, depth=None, least=(1, 1)):
        size = (self.between(n, max(n + 6, 20)) for n in least)
        return self.tensor((self.pick(1, 1, 1, 2), *size, depth or self.pick(1, 3, 16)))

    def clamp(self):
        top = np.iinfo(self.dtype).max
        return self.pick({}, {"clamp": (top // 8, top - 9)})

    def weighted(self, kind, x, shape, axis=0, **params):
        signed, channels = self.dtype != "uint8", shape[axis]
        quant = Quant.of(self.rng.uniform(0.004, 0.01, channels), 0, axis)
        codes = random_codes(self.rng, shape, "int8" if signed else "uint8")
        weights = self.constant(codes, quant if signed else Quant.of(0.007, 125))
        wide = self.dtype == "int16" and self.pick(True, False)
        bias = self.constant(self.rng.integers(-3000, 3000, channels, "int64" if wide else "int32"))
        params = {"rounding": "short" if wide else "double"} | self.clamp() | params
        element = self.element(0.02 * np.sqrt(codes.size / channels))
        return self.add(kind, x, weights, bias, element=element, **params)

    def window(self, depth=None, dilations=(1, 1, 2, 3, 4, 6), beyond=0):
        """An image, a window's size and its other parameters. Padding may go `beyond` its reach."""
        size, stride = self.pair(1, 2, 3, 3, 4, 9), self.pair(1, 1, 2, 3, 4, 5, 6)
        window = Window(size, stride, self.pair(*dilations))
        limits = [min(window.reach(side // 2) - 1, 5) + beyond for side in range(4)]
        padding = self.pick((0,) * 4, tuple(self.between(0, limit) for limit in limits))
        least = [max(window.reach(n) - sum(padding[2 * n : 2 * n + 2]), 1) for n in (0, 1)]
        params = {"stride": stride, "dilation": window.dilation, "padding": padding}
        return self.image(depth, least), size, params

    def model(self, *results):
        for value in results:
            self.output("", value)
        return self.module()


def layer(function):
    LAYERS[function.__name__] = function
    return function


@layer
def conv(m):
    groups, depth = m.pick(1, 1, 2, 3), m.pick(1, 2, 8)
    x, size, params = m.window(groups * depth, beyond=1)
    shape = groups * m.pick(1, 5), *size, depth
    return m.weighted(graph.ConvOp, x, shape, groups=groups, **params)


@layer
def depthwise(m):
    x, size, params = m.window(beyond=1)
    shape = 1, *size, tensor_of(x).shape[3] * m.pick(1, 1, 3)
    return m.weighted(graph.DepthwiseConvOp, x, shape, 3, **params)


@layer
def conv_transpose(m):
    groups, depth, stride = m.pick(1, 1, 2), m.pick(1, 4), m.pair(1, 2, 2, 3)
    x, taps = m.image(groups * depth), m.pair(1, 2, 3, 4)
    size = [max(n * s + m.between(-1, 2), 1) for n, s in zip(tensor_of(x).shape[1:], stride)]  # noqa: B905
    params = {"size": size, "stride": stride, "dilation": m.pair(1, 1, 2), "offset": m.pair(0, 1)}
    return m.weighted(graph.ConvTransposeOp, x, (2 * groups, *taps, depth), groups=groups, **params)


@layer
def dense(m):
    shape = m.pick(1, 2, 7, 12), *m.shape(1, 3)
    rounding = {} if m.dtype == "int16" else {"rounding": m.pick("away", "double")}
    return m.weighted(graph.DenseOp, m.tensor(shape), (9, prod(shape[1:])), **rounding)


@layer
def computed_weights(m):
    m.dtype = m.dtype.replace("int16", "int8")
    rows, depth, outputs = m.shape(3, 3)
    bias = m.constant(m.rng.integers(-3000, 3000, outputs, "int32") * m.pick(0, 1))
    operands = m.tensor((rows, depth)), m.tensor((outputs, depth)), bias
    return m.add(graph.DenseOp, *operands, element=m.element(0.2), rounding="away", **m.clamp())


@layer
def matmul(m):
    m.dtype = m.dtype.replace("int16", "int8")
    (rows, depth, columns), batch = m.shape(3, 3), m.shape(0, 2)
    a, b = (m.pick(batch, batch, (), (1,) * len(batch)) for _ in range(2))
    operands = m.tensor((*a, rows, depth)), m.operand((*b, depth, columns))
    return m.add(graph.MatMulOp, *operands, element=m.element(0.2), **m.clamp())


def _maybe_padded(m, x, value):
    sides = {side: (0, *m.pair(0, 1, 2), 0) for side in ("before", "after")}
    return m.add(graph.PadOp, x, value=value, **sides) if m.pick(True, False) else x


@layer
def max_pool(m):
    x, size, params = m.window(dilations=(1, 1, 1, 2))
    x = _maybe_padded(m, x, m.pick(np.iinfo(m.dtype).min, 3))
    return m.add(graph.MaxPoolOp, x, size=size, **params, **m.clamp())


@layer
def average_pool(m):
    x, size, params = m.window(dilations=(1,))
    x = _maybe_padded(m, x, tensor_of(x).zero)
    return m.add(graph.AveragePoolOp, x, size=size, **params, **m.clamp())


def _pair(m, kind, element=None, **params):
    shape = m.shape(0, 5)
    a, b = ([m.pick(n, n, 1) for n in shape][m.pick(0, 0, 1) :] for _ in range(2))
    operands = [m.tensor(a, element), m.operand(b, element)][:: m.pick(1, -1)]
    return m.add(kind, *operands, element=element or m.element(0.1), **params, **m.clamp())


@layer
def add(m):
    return _pair(m, m.pick(graph.AddOp, graph.SubOp), m.pick(None, None, m.element()))


@layer
def mul(m):
    return _pair(m, graph.MulOp)


@layer
def extreme(m):
    return _pair(m, graph.BinaryOp, m.element(), function=m.pick("min", "max"))


@layer
def squared_difference(m):
    return _pair(m, graph.BinaryOp, function="squared_difference")


@layer
def prelu(m):
    x, element = m.image(), m.element(0.005)
    codes = random_codes(m.rng, tensor_of(x).shape[3:], m.dtype)
    slope = m.constant(m.pick(codes, np.maximum(codes, element.quant.zero_point)), element.quant)
    return m.add(graph.BinaryOp, x, slope, function="prelu", element=m.element(), **m.clamp())


@layer
def requantise(m):
    x = m.tensor((*m.shape(0, 3), 64))
    return m.add(graph.RequantizeOp, x, element=m.element(dtype=m.pick("int8", "uint8", "int16")))


@layer
def clamp(m):
    x = m.tensor((*m.shape(0, 3), 64))
    return m.add(graph.ClampOp, x, element=m.pick(None, m.element()), clamp=(20, 100))


@layer
def table(m):
    m.dtype = m.dtype.replace("int16", "int8")
    element = m.element(dtype=m.pick("int8", "uint8", "int16"))
    return m.lookup(m.tensor(m.shape()), random_codes(m.rng, 256, element.dtype), element)


@layer
def reduction(m):
    x = m.tensor(shape := m.pick(m.shape(), (1, *m.shape(3, 3))))
    axes = sorted({m.between(0, len(shape) - 1) for _ in range(m.between(1, 3))})
    function = m.pick("mean", "sum", "max", "min")
    if function == "mean":
        return m.add(graph.MeanOp, x, axes=axes, element=m.element(), **m.clamp())
    element = m.element(0.1) if function == "sum" else None
    return m.add(graph.ReduceOp, x, axes=axes, function=function, element=element, **m.clamp())


@layer
def arg_extreme(m):
    m.dtype = m.dtype.replace("int16", "int8")
    x = m.tensor(shape := (*m.shape(0, 2), m.pick(2, 21, 128)))
    params = {"function": m.pick("max", "min"), "last": m.pick(True, False)}
    axes = [m.pick(0, len(shape) - 1, len(shape) - 1)]
    return m.add(graph.ArgExtremeOp, x, axes=axes, element=Element("int32"), **params)


@layer
def softmax(m):
    m.dtype = m.dtype.replace("int16", "int8")
    x = m.tensor((*m.shape(0, 3), m.pick(1, 2, 2, 3, 10, 300)), m.element(m.pick(0.01, 0.1, 0.5)))
    wide = Element("int16", Quant.of(2**-16, -32768))
    return m.add(graph.SoftmaxOp, x, element=m.pick(wide, *[fixed_result("softmax", m.dtype)] * 3))


def _resize(m, kind, factors, **params):
    x, coordinates = m.image(), m.pick("half_pixel", "asymmetric", "align_corners")
    batch, *size, depth = tensor_of(x).shape
    less, factors = coordinates == "align_corners", m.pick(m.pair(*factors), [m.pick(*factors)] * 2)
    size = [max(int((n - less) * f) + less, 1) for n, f in zip(size, factors, strict=True)]
    return m.add(kind, x, shape=(batch, *size, depth), coordinates=coordinates, **params)


@layer
def resize_nearest(m):
    nearest = m.pick("floor", "round_prefer_ceil")
    return _resize(m, graph.ResizeNearestOp, (0.5, 1, 1.5, 2, 3, 4), nearest=nearest)


@layer
def resize_linear(m):
    return _resize(m, graph.ResizeLinearOp, (1, 2, 2, 4), stepped=True)


@layer
def pad(m):
    x = m.tensor(shape := m.shape())
    before, after = ([m.pick(0, 0, 1, 4) for _ in shape] for _ in range(2))
    return m.add(graph.PadOp, x, before=before, after=after, value=m.between(0, 127))


@layer
def transpose(m):
    x = m.tensor(shape := m.shape(2, 6))
    return m.add(graph.TransposeOp, x, permutation=m.rng.permutation(len(shape)).tolist())


@layer
def blocks(m):
    direction, block = m.pick("space_to_depth", "depth_to_space"), m.pair(2, 3)
    x = m.tensor((m.pick(1, 2), 6, 12, prod(block) * m.pick(1, 5)))
    params = {"direction": direction, "block": block, "channels_major": m.pick(True, False)}
    return m.add(graph.BlocksOp, x, **params)


@layer
def strided_slice(m):
    x = m.tensor(shape := m.rng.permutation((*m.shape(0, 3), m.pick(7, 41))).tolist())
    return m.slice(x, [range(n)[m.pick(0, n // 3) :][:: m.pick(1, 2, -1, -2)] for n in shape])


@layer
def concat(m):
    shape, element = list(m.shape()), m.element()
    axis = m.between(0, len(shape) - 1)
    parts = [m.operand([*shape[:axis], n, *shape[axis + 1 :]], element) for n in m.shape(1, 3)]
    return m.concat([x := m.tensor(shape, element), *parts, x], axis)


@layer
def broadcast(m):
    shape = m.shape()
    return m.add(graph.BroadcastOp, m.tensor([m.pick(n, 1) for n in shape[1:]]), shape=shape)


@layer
def gather(m):
    x = m.tensor(shape := m.shape(1, 4))
    axis = m.between(0, len(shape) - 1)
    indices = m.rng.integers(-shape[axis], shape[axis], m.shape(1, 2), "int32")
    return m.add(graph.GatherOp, x, m.constant(indices), axis=axis)


def random_layer(name, seed):
    """A model of one layer. The seed also picks int8, uint8 or int16."""
    m = Builder(seed, ("int8", "uint8", "int16")[seed % 3])
    return m.model(LAYERS[name](m))
