"""Random TFLite networks, whose shapes of graph try a back end: branches, joins, views and state.

Each block takes a network and a quantised NxHxWxC tensor, and returns another.
"""

from math import prod

from . import random_layers as layers
from .modules import handle
from .tflite_models import SAME, coding, random_codes, window_size

BLOCKS = {}


class Network(layers.Builder):
    def __init__(self, seed):
        super().__init__(seed)
        self.maps = []
        """Every block's input."""
        self.filters = {}

    def depth(self):
        return self.pick(1, 3, 8, 16, 16, 21, 32, 48, 70)

    def convolve(self, x, channels=None, size=1, stride=1):
        """Depthwise if there are no `channels`. Filters of one shape are often shared."""
        samples, *image, depth = self.shape(x)
        shape, axis = (
            ((channels, size, size, depth), 0) if channels else ((1, size, size, depth), 3)
        )
        key = shape, axis, self.dtype(x)
        if key not in self.filters or self.pick(0, 1):
            self.filters[key] = self.weights(x, shape, axis)
        weights, _, gain = self.filters[key]
        scales = self.graph.tensors[weights].quantization.scale * self.quant(x)[0]
        wide = "int64" if self.dtype(x) == "int16" else "int32"
        bias = self.constant(self.rng.integers(-3000, 3000, channels or depth, wide), scales)
        out = window_size(image, (size, size), (stride, stride), (1, 1), SAME)
        y = self.result(x, (samples, *out, channels or depth), gain)
        return self.conv(x, weights, bias, y, (stride, stride), multiplier=None if channels else 1)

    def coded_like(self, y, x):
        """`y`, which no operator reads yet, with the scale and zero point of `x`."""
        self.graph.tensors[y].quantization = self.graph.tensors[x].quantization
        return y

    def join(self, parts, axis):
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(x)[axis] for x in parts)
        y = self.like(parts[0], shape)
        return self.op("CONCATENATION", parts, y, "Concatenation", axis=axis)

    def reshaped(self, x, shape):
        return self.op("RESHAPE", [x, self.integers(shape)], self.like(x, shape))

    def sliced(self, x, axis, start, size):
        starts, shape = [0] * 4, list(self.shape(x))
        starts[axis], shape[axis] = start, size
        return self.op(
            "SLICE", [x, self.integers(starts), self.integers(shape)], self.like(x, shape)
        )

    def plus(self, a, b):
        larger = max(a, b, key=lambda x: self.quant(x)[0])
        return self.op("ADD", [a, b], self.result(larger), "Add", potScaleInt16=False)


def block(function):
    BLOCKS[function.__name__] = function
    return function


@block
def plain(m, x):
    return m.convolve(x, m.depth(), m.pick(1, 3, 3, 2, 5), m.pick(1, 1, 1, 2))


@block
def separable(m, x):
    return m.convolve(m.convolve(x, None, m.pick(3, 3, 5), m.pick(1, 1, 2)), m.depth())


@block
def residual(m, x):
    y = m.convolve(x, m.pick(16, 40, 96), m.pick(1, 1, 3))
    y = m.pick(lambda m, y: m.convolve(y, None, 3), table)(m, y)
    return m.plus(*m.pick(list, reversed)([x, m.convolve(y, m.shape(x)[3])]))


@block
def skip(m, x):
    """Adds any earlier tensor of the same shape, which may be `x` itself."""
    alike = [y for y in m.maps if (m.shape(y), m.dtype(y)) == (m.shape(x), m.dtype(x))]
    return m.plus(x, m.pick(*alike))


@block
def gate(m, x):
    samples, _, _, depth = m.shape(x)
    y = m.result(x, (samples, 1, 1, depth), 0.2)
    m.op("MEAN", [x, m.integers([1, 2])], y, "Reducer", keepDims=True)
    y = layers.logistic(m, m.convolve(y, depth))
    return m.op("MUL", [x, y], m.result(x, gain=0.5), "Mul")


@block
def table(m, x):
    """For 16 bits it is a large one."""
    if m.dtype(x) == "int16":
        return m.pick(layers.logistic, layers.leaky_relu)(m, x)
    return m.op(
        "LEAKY_RELU", [x], m.result(x, gain=0.7), "LeakyRelu", alpha=m.rng.uniform(0.3, 0.9)
    )


@block
def tables(m, x):
    """More of them than the Ethos-U holds."""
    for _ in range(m.between(2, 3 if m.dtype(x) == "int16" else 10)):
        x = table(m, m.convolve(x, None, m.pick(1, 3)))
    return x


def _piece(m, x, axis):
    """What can be joined to `x` along the axis."""
    shape = list(m.shape(x))
    shape[axis] = m.between(1, shape[axis])
    match m.pick("same", "input", "constant", "slice", "pool", "conv", "conv", "earlier", "nested"):
        case "input":
            return m.input(shape, m.dtype(x), *m.quant(x))
        case "constant":
            return m.constant(random_codes(m.rng, shape, m.dtype(x)), *m.quant(x))
        case "slice":
            return m.sliced(x, axis, m.between(0, m.shape(x)[axis] - shape[axis]), shape[axis])
        case "pool":
            return m.pool("MAX_POOL_2D", x, (3, 3), (1, 1), SAME)
        case "conv":
            return m.coded_like(m.convolve(x, m.depth() if axis == 3 else m.shape(x)[3]), x)
        case "earlier":
            kind = m.shape(x), m.dtype(x), m.quant(x)
            return m.pick(x, *(y for y in m.maps if (m.shape(y), m.dtype(y), m.quant(y)) == kind))
        case "nested":
            return m.join([_piece(m, x, axis), _piece(m, x, axis)], axis)
    return x


@block
def concat(m, x):
    axis = m.pick(3, 3, 3, 1, 2, 0 if m.shape(x)[0] > 1 else 3)
    parts = [_piece(m, x, axis) for _ in range(m.between(1, 3))]
    parts.insert(m.between(0, len(parts)), m.pick(x, m.pick(*parts)))
    m.maps += [y for y in parts if not m.graph.tensors[y].buffer]
    return m.join(parts, axis)


@block
def heads(m, x):
    """Flattens and joins results of several sizes, as a detector does."""
    (samples, *_), width, parts = m.shape(x), m.pick(1, 4, 7), []
    for _ in range(m.between(2, 3)):
        y = m.coded_like(m.convolve(x, width * m.between(1, 4), 1, m.between(1, 3)), x)
        parts.append(m.reshaped(y, (samples, prod(m.shape(y)[1:]) // width, width)))
    y = m.join(parts, 1)
    return m.reshaped(y, (samples, 1, *m.shape(y)[1:]))


@block
def split(m, x):
    """Works on one part, and joins the two again, as ShuffleNet does."""
    axis = m.pick(3, 3, 1, 2)
    if (length := m.shape(x)[axis]) < 2:
        return x
    cut = m.pick(length // 2, m.between(1, length - 1))
    a, b = m.sliced(x, axis, 0, cut), m.sliced(x, axis, cut, length - cut)
    return m.join(
        m.pick(list, lambda x: x[::-1])([a, m.coded_like(m.convolve(b, None, 3), x)]), axis
    )


@block
def state(m, x):
    """Adds what the run before gave it. The first values are equal, or differ."""
    main, name, quant = m.graph, f"state {len(m.graph.tensors)}", m.quant(x)
    first = random_codes(m.rng, m.shape(x), m.dtype(x)) * m.pick(0, 1)
    if not m.model.subgraphs[1:]:
        m.new_subgraph()
        m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
        main.operators.insert(0, main.operators.pop())
    m.graph = m.model.subgraphs[1]
    m.op("ASSIGN_VARIABLE", [handle(m, name), m.constant(first, *quant)], [])
    m.graph = main
    variable = handle(m, name)
    y = m.plus(x, m.op("READ_VARIABLE", [variable], m.like(x)))
    m.op("ASSIGN_VARIABLE", [variable, m.pick(x, m.coded_like(y, x))], [])
    return y


@block
def on_the_cpu(m, x):
    """In floats."""
    real = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32"))
    real = m.op("REVERSE_V2", [real, m.integers([m.between(1, 3)])], m.like(real))
    bias = m.constant(m.rng.normal(size=m.shape(x)[3:]).astype("float32"))
    real = m.op("ADD", [real, bias], m.like(real), "Add")
    return m.op("QUANTIZE", [real], m.like(x))


_MOVES = "transpose reshape strided_slice pad tile resize_nearest max_pool average_pool"
_OTHERS = "conv depthwise transposed_conv dense add mul extreme prelu softmax mean resize_bilinear"


@block
def view(m, x):
    """A transpose of a higher rank and a slice with steps, which no operation reads as they are."""
    shape = [m.shape(x)[0], *(n for size in m.shape(x)[1:] for n in _factors(m, size))][:5]
    shape[-1] = prod(m.shape(x)) // prod(shape[:-1])
    y, order = m.reshaped(x, shape), [0, *m.rng.permutation(range(1, len(shape)))]
    y = m.op("TRANSPOSE", [y, m.integers(order)], m.like(x, [shape[n] for n in order]))
    y = m.reshaped(y, m.shape(x))
    spans = [range(m.between(0, n // 3), n, m.pick(1, 1, 2)) for n in m.shape(x)]
    bounds = [m.integers([getattr(x, end) for x in spans]) for end in ("start", "stop", "step")]
    sliced = m.like(x, list(map(len, spans)))
    return m.op("STRIDED_SLICE", [m.pick(x, y, y), *bounds], sliced, "StridedSlice")


def _factors(m, size):
    factor = m.pick(*(n for n in range(1, size + 1) if size % n == 0))
    return m.pick([size], [factor, size // factor])


@block
def move(m, x):
    return layers.LAYERS[m.pick(*_MOVES.split())](m, x) if m.shape(x)[0] == 1 else x


@block
def other(m, x):
    return layers.LAYERS[m.pick(*_OTHERS.split())](m, x) if m.shape(x)[0] == 1 else x


def network(seed, names=tuple(BLOCKS), count=4, dtype="int8", shape=None, most=60_000):
    """Of `count` random blocks, while no tensor has more than `most` elements.

    Most blocks take the latest result. Some inputs and intermediate values are outputs too.
    """
    m = Network(seed)
    x = m.input(shape or (1, m.between(3, 24), m.between(3, 24), m.depth()), *coding(m.rng, dtype))
    outputs = []
    for _ in range(count):
        if prod(m.shape(x)) > most:
            break
        if m.maps and not m.between(0, 7):
            outputs.append(x)
            x = m.pick(*m.maps)
        m.maps.append(x)
        x = BLOCKS[m.pick(*names)](m, x)
    outputs += [m.pick(x, *m.maps) for _ in range(m.pick(0, 0, 0, 1, 2))]
    return m.build(x, *outputs)
