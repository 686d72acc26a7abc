"""Writes small TFLite files with LiteRT's own schema."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


class Model:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs = [], []
        self.graph = self.new_subgraph()

    def new_subgraph(self):
        graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)
        return graph

    def tensor(self, shape, dtype="int8", scale=None, zero=0, axis=0, name=None):
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.shape = [int(size) for size in shape]
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if scale is not None:
            quant = tensor.quantization = schema.QuantizationParametersT()
            quant.scale = np.asarray(scale, np.float32).reshape(-1)
            quant.zeroPoint = np.broadcast_to(np.int64(zero), quant.scale.shape).copy()
            quant.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def like(self, number, shape=None):
        """A tensor with another's element type."""
        scale, zero = self.quant(number)
        shape = self.shape(number) if shape is None else shape
        return self.tensor(shape, self.dtype(number), scale, zero)

    def shape(self, number):
        return tuple(self.graph.tensors[number].shape)

    def dtype(self, number):
        code = self.graph.tensors[number].type
        return next(k.lower() for k, v in vars(schema.TensorType).items() if v == code)

    def quant(self, number):
        quant = self.graph.tensors[number].quantization
        return (float(quant.scale[0]), int(quant.zeroPoint[0])) if quant else (None, 0)

    def input(self, *args, **kwargs):
        self.graph.inputs.append(self.tensor(*args, **kwargs))
        return self.graph.inputs[-1]

    def variable(self, *args, **kwargs):
        number = self.tensor(*args, **kwargs)
        self.graph.tensors[number].isVariable = True
        return number

    def constant(self, array, *args, **kwargs):
        array = np.asarray(array)
        number = self.tensor(array.shape, array.dtype.name, *args, **kwargs)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.graph.tensors[number].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return number

    def integers(self, values):
        return self.constant(np.array(values, np.int32))

    def op(self, kind, inputs, outputs, table=None, **options):
        """Adds an operator, and returns `outputs`: a tensor or a list of them."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = inputs
        operator.outputs = outputs if isinstance(outputs, list) else [outputs]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            for key, value in options.items():
                assert hasattr(operator.builtinOptions, key), key
                setattr(operator.builtinOptions, key, value)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def apply(self, kind, inputs, table=None, like=None, dtype=None, **options):
        """An operator whose result declares no shape, so that a reader must infer it."""
        y = self.tensor((), dtype) if dtype else self.like(inputs[0] if like is None else like, ())
        return self.op(kind, inputs, y, table, **options)

    def conv(self, x, weights, bias, y, stride=(1, 1), dilation=(1, 1), padding=SAME, act=NONE,
             multiplier=None):  # fmt: skip
        """A depthwise convolution if `multiplier` is given."""
        options = {
            "padding": padding,
            "strideH": stride[0],
            "strideW": stride[1],
            "dilationHFactor": dilation[0],
            "dilationWFactor": dilation[1],
            "fusedActivationFunction": act,
        }
        if multiplier is None:
            return self.op("CONV_2D", [x, weights, bias], y, "Conv2D", **options)
        options["depthMultiplier"] = multiplier
        return self.op("DEPTHWISE_CONV_2D", [x, weights, bias], y, "DepthwiseConv2D", **options)

    def pool(self, kind, x, size, stride, padding, act=NONE):
        n, height, width, channels = self.shape(x)
        out = window_size((height, width), size, stride, (1, 1), padding)
        options = {"filterHeight": size[0], "filterWidth": size[1], "padding": padding}
        options |= {"strideH": stride[0], "strideW": stride[1], "fusedActivationFunction": act}
        return self.op(kind, [x], self.like(x, (n, *out, channels)), "Pool2D", **options)

    def custom(self, name, inputs, outputs, options=b""):
        self.op("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = name
        self.graph.operators[-1].customOptions = list(options)
        return outputs

    def signature(self, key, inputs, outputs):
        """For the current subgraph. `inputs` and `outputs` map names to tensors."""
        entry = schema.SignatureDefT()
        entry.signatureKey, entry.subgraphIndex = key, self.model.subgraphs.index(self.graph)
        entry.inputs, entry.outputs = (
            [schema.TensorMapT(name, number) for name, number in side.items()]
            for side in (inputs, outputs)
        )
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), entry]

    def build(self, *outputs):
        self.model.subgraphs[0].outputs = list(outputs)
        return pack(self.model)


def pack(model):
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def window_size(size, window, stride, dilation, padding):
    return tuple(
        -(-(n if padding == SAME else n - (k - 1) * d) // s)
        for n, k, s, d in zip(size, window, stride, dilation, strict=True)
    )


def random_codes(rng, shape, dtype):
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)


def all_codes(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def coding(rng, dtype, low=0.01, high=0.1):
    """The arguments of `Model.tensor` after the shape. Every third scale is a power of two."""
    if dtype not in ("int8", "uint8", "int16"):
        return (dtype,)
    exponent = rng.uniform(np.log2(low), np.log2(high))
    scale = float(np.float32(2 ** (exponent if rng.integers(3) else round(exponent))))
    if dtype == "int16":
        return dtype, scale / 256, 0
    return dtype, scale, int(rng.integers(-60, 60)) + (128 if dtype == "uint8" else 0)


def weighted_layer(m, rng, x, kind, channels, window=(1, 1), groups=1, **options):
    """A conv, depthwise or dense layer with random weights, scaled to use its output's range."""
    dtype, (x_scale, _), shape = m.dtype(x), m.quant(x), m.shape(x)
    weights_shape, axis = {
        "conv": ((channels, *window, shape[-1] // groups), 0),
        "depthwise": ((1, *window, channels), 3),
        "dense": ((channels, int(np.prod(shape[1:]))), 0),
    }[kind]
    signed = dtype != "uint8"
    scales = rng.uniform(0.004, 0.01, channels if signed else 1).astype(np.float32)
    values = np.maximum(random_codes(rng, weights_shape, dtype), -127 if signed else 0)
    weights = m.constant(values, scales, 0 if signed else int(rng.integers(120, 136)), axis)
    bias = m.constant(rng.integers(-3000, 3000, channels, "int32"), x_scale * scales)
    y_scale = x_scale * 0.007 * 90 * np.sqrt(values.size / channels)
    y_zero = int(rng.integers(-20, 20)) + (0 if signed else 128)
    if kind == "dense":
        y = m.tensor((shape[0], channels), dtype, y_scale, y_zero)
        act = options.get("act", NONE)
        return m.op(
            "FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected", fusedActivationFunction=act
        )
    geometry = options.get("stride", (1, 1)), options.get("dilation", (1, 1))
    size = window_size(shape[1:3], window, *geometry, options.get("padding", SAME))
    y = m.tensor((shape[0], *size, channels), dtype, y_scale, y_zero)
    multiplier = channels // shape[3] if kind == "depthwise" else None
    return m.conv(x, weights, bias, y, multiplier=multiplier, **options)


def branching_network(dtype="int8", seed=0):
    """One of each kind of kernel, on sizes that no tile divides."""
    m, rng = Model(), np.random.default_rng(seed)
    x = m.input((1, 29, 23, 5), dtype, 0.05, 3 if dtype == "int8" else 131)
    stem = weighted_layer(m, rng, x, "conv", 36, (3, 3), act=RELU)
    y = weighted_layer(m, rng, stem, "depthwise", 36, (3, 3), dilation=(2, 1))
    y = weighted_layer(m, rng, y, "conv", 36, (3, 3))
    y = m.op("ADD", [stem, y], m.like(y), "Add")
    pooled = [m.pool(kind, y, (3, 3), (2, 2), SAME) for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    y = m.op("CONCATENATION", pooled, m.like(y, (1, 15, 12, 72)), "Concatenation", axis=3)
    y = m.op("PAD", [y, m.integers([[0, 0], [1, 0], [0, 2], [0, 3]])], m.like(y, (1, 16, 14, 75)))
    features = weighted_layer(m, rng, y, "conv", 41, (3, 2), stride=(2, 1), padding=VALID)
    y = m.op("MEAN", [features, m.integers([1, 2])], m.like(features, (1, 41)), "Reducer")
    y = weighted_layer(m, rng, y, "dense", 130)
    probabilities = m.tensor((1, 130), dtype, 1 / 256, -128 if dtype == "int8" else 0)
    return m.build(features, m.op("SOFTMAX", [y], probabilities, "Softmax", beta=1.0))


def lstm(dtype, seed=0, time_major=False, clip=0.0, cell_bits=3, peepholes=False, batch=3, steps=9):
    m, rng, units, features = Model(), np.random.default_rng(seed), 21, 10
    quantised = dtype == "int8"

    def weights(*shape):
        if not quantised:
            return m.constant(rng.normal(0, 0.4, shape).astype(dtype))
        if len(shape) == 1:
            return m.constant(rng.integers(-3000, 3000, shape, "int32"), 1e-4)
        return m.constant(
            np.maximum(random_codes(rng, shape, dtype), -127), rng.uniform(0.002, 0.01)
        )

    x = m.input(
        (steps, batch, features) if time_major else (batch, steps, features),
        *coding(rng, dtype, 0.005, 0.03),
    )
    hidden = (dtype, rng.uniform(0.006, 0.008), int(rng.integers(-9, 9))) if quantised else (dtype,)
    cell = ("int16", 2.0 ** (cell_bits - 15)) if quantised else (dtype,)
    inputs = [x, *(weights(units, depth) for depth in (features, units) for _ in range(4))]
    inputs += [weights(units) if peepholes else -1 for _ in range(3)]
    inputs += [*(weights(units) for _ in range(4)), -1, -1]
    inputs += [m.variable((batch, units), *hidden), m.variable((batch, units), *cell), *[-1] * 4]
    y = m.tensor((*m.shape(x)[:2], units), *hidden)
    options = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": time_major}
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **options)
    if quantised:
        inner = [m.tensor((0,), "float32") for _ in range(4)]
        m.graph.operators[-1].intermediates = [*inner, m.tensor((0,), *hidden)]
    return m.build(y)
