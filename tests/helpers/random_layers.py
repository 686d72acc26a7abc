"""Random TFLite layers of the kinds that Vela puts on an Ethos-U55.

Each takes a builder and a quantised 1xHxWxC tensor, and returns another, so that they chain.
"""

import numpy as np

from .tflite_models import SAME, VALID, Model, coding, random_codes, window_size

LAYERS = {}


class Builder(Model):
    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def image(self, dtype, shape=None):
        shape = shape or (1, self.between(2, 20), self.between(2, 20), self.depth())
        return self.input(shape, *coding(self.rng, dtype))

    def depth(self):
        return self.pick(1, 3, 8, 12, 16, 21, 32, 40, 70)

    def result(self, x, shape=None, gain=1.0):
        """With a scale near `gain` times that of `x`."""
        dtype, scale = self.dtype(x), self.quant(x)[0] * gain
        scale *= 256 if dtype == "int16" else 1
        return self.tensor(shape or self.shape(x), *coding(self.rng, dtype, scale, 2 * scale))

    def weights(self, x, shape, axis):
        """Weights, a bias, and the gain that keeps their results in range."""
        dtype, channels = self.dtype(x), shape[axis]
        signed = dtype != "uint8"
        scales = self.rng.uniform(0.004, 0.01, channels if signed else 1).astype(np.float32)
        codes = random_codes(self.rng, shape, "int8" if signed else "uint8")
        codes = np.maximum(codes, -127) if signed else codes
        weights = self.constant(codes, scales, 0 if signed else self.between(120, 136), axis)
        wide = "int64" if dtype == "int16" else "int32"
        bias = self.rng.integers(-3000, 3000, channels, wide)
        gain = 0.6 * np.sqrt(codes.size / channels)
        return weights, self.constant(bias, self.quant(x)[0] * scales), gain

    def window(self, x, most=10, strides=(1, 1, 2, 3), dilations=(1,)):
        """A size, a stride, a dilation and a padding that suit `x`."""
        size, stride, dilation = (
            (self.pick(*options), self.pick(*options))
            for options in ((1, 2, 3, 3, 5, most), strides, dilations)
        )
        fits = min(window_size(self.shape(x)[1:3], size, stride, dilation, VALID)) > 0
        return size, stride, dilation, self.pick(SAME, VALID) if fits else SAME

    def operands(self, x, same_scale=False):
        """`x` and an input or a constant that broadcasts to it, in either order."""
        shape = self.shape(x)
        shape = self.pick(shape, (1, 1, 1, 1), tuple(self.pick(n, 1) for n in shape))
        dtype = self.dtype(x)
        quant = self.quant(x) if same_scale or self.pick(0, 0, 1) else coding(self.rng, dtype)[1:]
        if self.pick(0, 1):
            other = self.input(shape, dtype, *quant)
        else:
            other = self.constant(random_codes(self.rng, shape, dtype), *quant)
        return self.pick([x, other], [other, x])


def layer(function):
    LAYERS[function.__name__] = function
    return function


def _convolution(m, x, depthwise):
    size, stride, dilation, padding = m.window(x, 10, (1, 1, 1, 2, 3, 4), (1, 1, 1, 2, 3))
    _, height, width, depth = m.shape(x)
    channels = m.depth() if not depthwise or depth == 1 else depth
    shape, axis = ((1, *size, channels), 3) if depthwise else ((channels, *size, depth), 0)
    weights, bias, gain = m.weights(x, shape, axis)
    out = window_size((height, width), size, stride, dilation, padding)
    y, multiplier = m.result(x, (1, *out, channels), gain), channels // depth if depthwise else None
    return m.conv(x, weights, bias, y, stride, dilation, padding, m.between(0, 1), multiplier)


@layer
def conv(m, x):
    return _convolution(m, x, depthwise=False)


@layer
def depthwise(m, x):
    return _convolution(m, x, depthwise=True)


@layer
def transposed_conv(m, x):
    (_, *image, depth), channels = m.shape(x), m.depth()
    size, step, padding = (m.between(2, 5), m.between(2, 5)), m.pick(1, 2, 2), m.pick(SAME, VALID)
    out = [n * step + (k - step) * padding for n, k in zip(image, size, strict=True)]
    weights, bias, gain = m.weights(x, (channels, *size, depth), 0)
    inputs = [m.integers(shape := (1, *out, channels)), weights, x, bias]
    options = {"padding": padding, "strideH": step, "strideW": step}
    return m.op("TRANSPOSE_CONV", inputs, m.result(x, shape, gain), "TransposeConv", **options)


def _reshape(m, x, shape):
    return m.op("RESHAPE", [x, m.integers(shape)], m.like(x, shape))


@layer
def dense(m, x):
    (_, height, width, depth), channels = m.shape(x), m.depth()
    x = _reshape(m, x, (height, width * depth))
    weights, bias, gain = m.weights(x, (channels, width * depth), 0)
    y = m.result(x, (height, channels), gain)
    m.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")
    return _reshape(m, y, (1, 1, height, channels))


@layer
def matmul(m, x):
    (_, height, width, depth), columns = m.shape(x), m.between(1, 5)
    other = m.image(m.dtype(x), (1, height, depth, columns))
    gain = m.quant(other)[0] * np.iinfo(m.dtype(x)).max * np.sqrt(depth)
    return m.op(
        "BATCH_MATMUL", [x, other], m.result(x, (1, height, width, columns), gain), "BatchMatMul"
    )


@layer
def max_pool(m, x):
    size, stride, _, padding = m.window(x)
    return m.pool("MAX_POOL_2D", x, size, stride, padding, m.between(0, 1))


@layer
def average_pool(m, x):
    size, stride, _, padding = m.window(x, 8)
    return m.pool("AVERAGE_POOL_2D", x, size, stride, padding)


def _resize(m, x, kind, table):
    (_, height, width, depth), factor = m.shape(x), m.pick(2, 2, 4)
    corners, centres = m.pick((False, False), (True, False), (False, True))
    factor = 2 if centres or height * width > 100 else factor
    size = [(n - corners) * factor + corners for n in (height, width)]
    options = {"alignCorners": corners, "halfPixelCenters": centres}
    return m.op(kind, [x, m.integers(size)], m.like(x, (1, *size, depth)), table, **options)


@layer
def resize_nearest(m, x):
    return _resize(m, x, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")


@layer
def resize_bilinear(m, x):
    return _resize(m, x, "RESIZE_BILINEAR", "ResizeBilinear")


@layer
def add(m, x):
    kind = m.pick("Add", "Sub")
    y = m.result(x, gain=2)
    operands, activation = m.operands(x), m.between(0, 1)
    options = {"fusedActivationFunction": activation, "potScaleInt16": False}
    return m.op(kind.upper(), operands, y, kind, **options)


@layer
def mul(m, x):
    return m.op("MUL", m.operands(x), m.result(x, gain=4), "Mul")


@layer
def extreme(m, x):
    return m.op(m.pick("MINIMUM", "MAXIMUM"), m.operands(x, same_scale=True), m.like(x))


@layer
def squared_difference(m, x):
    return m.op("SQUARED_DIFFERENCE", m.operands(x), m.result(x, gain=8))


@layer
def prelu(m, x):
    slopes = random_codes(m.rng, (1, 1, m.shape(x)[3]), m.dtype(x))
    slopes = m.constant(slopes, *coding(m.rng, m.dtype(x), 0.002, 0.01)[1:])
    return m.op("PRELU", [x, slopes], m.result(x))


@layer
def leaky_relu(m, x):
    y = m.pick(m.like, m.result)(x)
    return m.op("LEAKY_RELU", [x], y, "LeakyRelu", alpha=m.pick(0.1, 0.25, 1.5, -0.3))


@layer
def absolute(m, x):
    return m.op("ABS", [x], m.pick(m.like, m.result)(x))


@layer
def relu(m, x):
    return m.op(m.pick("RELU", "RELU6"), [x], m.like(x))


@layer
def requantise(m, x):
    dtype = m.pick("int8", "int16" if m.dtype(x) != "uint8" else "uint8")
    return m.op("QUANTIZE", [x], m.tensor(m.shape(x), *coding(m.rng, dtype)))


def _probabilities(m, x):
    coded = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (2**-15, 0)}[m.dtype(x)]
    return m.tensor(m.shape(x), m.dtype(x), *coded)


@layer
def logistic(m, x):
    return m.op("LOGISTIC", [x], _probabilities(m, x))


@layer
def function(m, x):
    return m.op(m.pick("HARD_SWISH", "EXP", "GELU"), [x], m.result(x))


@layer
def softmax(m, x):
    return m.op("SOFTMAX", [x], _probabilities(m, x), "Softmax", beta=1.0)


def _reduce(m, x, kind, result):
    axes = m.pick([1, 2], [1], [2], [3])
    shape = [1 if axis in axes else n for axis, n in enumerate(m.shape(x))]
    return m.op(kind, [x, m.integers(axes)], result(x, shape), "Reducer", keepDims=True)


@layer
def mean(m, x):
    return _reduce(m, x, "MEAN", m.result)


@layer
def total(m, x):
    return _reduce(m, x, "SUM", lambda x, shape: m.result(x, shape, 8))


@layer
def reduce_extreme(m, x):
    return _reduce(m, x, m.pick("REDUCE_MAX", "REDUCE_MIN"), m.like)


@layer
def transpose(m, x):
    order = [0, *m.rng.permutation([1, 2, 3])]
    return m.op("TRANSPOSE", [x, m.integers(order)], m.like(x, [m.shape(x)[n] for n in order]))


@layer
def reshape(m, x):
    return _reshape(m, x, (1, *m.rng.permutation(m.shape(x)[1:])))


@layer
def strided_slice(m, x):
    spans = [
        range(start := m.between(0, n // 2), m.between(start + 1, n), m.pick(1, 1, step))
        for n, step in zip(m.shape(x), (1, 2, 3, 1), strict=True)
    ]
    bounds = [m.integers([getattr(x, end) for x in spans]) for end in ("start", "stop", "step")]
    return m.op("STRIDED_SLICE", [x, *bounds], m.like(x, list(map(len, spans))), "StridedSlice")


@layer
def concat(m, x):
    axis, shape = m.between(1, 3), list(m.shape(x))
    length, shape[axis] = shape[axis], m.pick(1, 5, 16)
    parts = [x, m.input(shape, m.dtype(x), *m.quant(x))][:: m.pick(1, -1)]
    shape[axis] += length
    return m.op("CONCATENATION", parts, m.like(x, shape), "Concatenation", axis=axis)


@layer
def pad(m, x):
    """Vela mirrors only the height and the width, with negative strides."""
    mirror = m.pick(0, 1)
    pads = [[m.between(0, min(n - 1, 2)) for _ in "ab"] for n in m.shape(x)]
    pads[3] = [0, 0] if mirror else pads[3]
    y = m.like(x, [n + sum(ends) for n, ends in zip(m.shape(x), pads, strict=True)])
    if mirror:
        return m.op("MIRROR_PAD", [x, m.integers(pads)], y, "MirrorPad", mode=m.between(0, 1))
    return m.op("PAD", [x, m.integers(pads)], y)


@layer
def tile(m, x):
    times = [1, m.between(1, 2), m.between(1, 2), m.between(1, 2)]
    return m.op("TILE", [x, m.integers(times)], m.like(x, np.multiply(m.shape(x), times)))


def arg_max(m, x):
    y = m.tensor(m.shape(x)[:3], "int32")
    return m.op("ARG_MAX", [x, m.integers(3)], y, "ArgMax", outputType=2)


def integer_arithmetic(m, x):
    """On int32 inputs, which replace the input `x`."""
    m.graph.inputs.remove(x)
    a, b = (m.input(shape, "int32") for shape in (m.shape(x), (1, 1, 1, m.shape(x)[3])))
    kind = m.pick("Add", "Sub", "Mul")
    y = m.op(kind.upper(), m.pick([a, b], [b, a]), m.like(a), kind)
    return m.pick(transpose, reshape)(m, y)


LAST_LAYERS = {x.__name__: x for x in (arg_max, integer_arithmetic)}
"""Their results are not quantised."""


def side_by_side(names, dtype, seed):
    """A model in which each of these layers has an input and an output of its own."""
    m = Builder(seed)
    return m.build(*((LAYERS | LAST_LAYERS)[name](m, m.image(dtype)) for name in names))


def chain(names, dtype, seed, shape=None):
    m = Builder(seed)
    x = m.image(dtype, shape)
    for name in names:
        x = LAYERS[name](m, x)
    return m.build(x)
