"""Random calls of the kernels that the C runtime has."""

import numpy as np

from npuc.kernels import Spec, spec_of
from npuc.kernels.accumulating import accumulating
from npuc.kernels.convolution import Conv, Dense, DepthwiseConv
from npuc.kernels.elementwise import (
    Add,
    Clip,
    Dequantize,
    Lookup,
    Mul,
    Prelu,
    Quantize,
    Requantize,
    SquaredDifference,
    Sub,
)
from npuc.kernels.functions import (
    BINARY_FUNCTIONS,
    COMPARISONS,
    Binary,
    BitwiseXor,
    Cast,
    Select,
    Unary,
)
from npuc.kernels.indexing import Blocks, Broadcast, Gather, GatherNd
from npuc.kernels.lstm import FixedLstm
from npuc.kernels.movement import Concat, Copy, Pad, Slice, Transpose
from npuc.kernels.normalization import LocalResponse, Normalize, RealSoftmax, UnitLength
from npuc.kernels.packing import UnpackInt4
from npuc.kernels.pooling import AveragePool, MaxPool
from npuc.kernels.products import ConvTranspose, MatMul
from npuc.kernels.reduction import ArgExtreme, Reduce, Sum
from npuc.kernels.resize import ResizeCodes, ResizeLinear, ResizeNearest
from npuc.kernels.rounding import CODES, INTEGERS, NO_CLAMP, multiplier, scale_table
from npuc.kernels.softmax import Softmax, Softmax16, softmax16_multiplier, softmax_multiplier
from npuc.kernels.transformer import LayerNorm, MaskedSoftmax, Rotary
from npuc.support.errors import NpucError

WHOLE = (*CODES, "int32", "int64")
ANY = ("int8", "int8", "uint8", "int16", "float32", "int64")
CHANNELS = 1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 33, 48, 70
"""Around the lanes of each instruction set."""


class Calls:
    """Each method that takes no argument gives a kernel, its inputs and its outputs' specs."""

    def __init__(self, rng):
        self.rng = rng

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def numbers(self, low, high, count):
        return tuple(self.number(low, high) for _ in range(count))

    def shape(self, least=0):
        rank = self.pick(*[self.number(least, 4)] * 15, 7)
        return (*self.numbers(1, 9 - rank, rank - 1), self.pick(*CHANNELS))[-rank or 5 :]

    def array(self, shape, dtype):
        if dtype == "bool":
            return self.rng.integers(2, size=shape).astype(bool)
        if dtype not in INTEGERS:
            halves = self.rng.integers(-300, 300, shape) / 2
            return np.asarray(self.pick(halves, self.rng.normal(0, 4, shape)), dtype)
        low, high = INTEGERS[dtype]
        if self.number(0, 7) == 0:  # Sums that a vector instruction could saturate.
            return np.asarray(
                self.rng.choice([low, high], shape, p=self.pick([0.9, 0.1], [0.1, 0.9])), dtype
            )
        return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def zero(self, dtype):
        return self.pick(0, *INTEGERS[dtype], self.number(*INTEGERS[dtype]), self.number(0, 99))

    def clamp(self, dtype):
        low, high = INTEGERS.get(dtype, (-9, 9))
        bounds = sorted(self.numbers(max(low, -(1 << 40)), min(high, 1 << 40), 2))
        return self.pick(NO_CLAMP, NO_CLAMP, tuple(bounds), (float(bounds[0]), np.inf))

    def scale(self, near):
        """A power of two makes ties."""
        exponent = np.log2(near) + self.rng.uniform(-2, 1)
        return float(2 ** self.pick(exponent, np.round(exponent)))

    def multiplier(self, near):
        wild = self.number(0, (1 << 31) - 1), self.number(-40, 31)
        return wild if self.number(0, 7) == 0 else multiplier(self.scale(near))

    def coded(self, *dtypes):
        """The parameters of a kernel on reals, whose operands have these types."""
        steps = [1 / 16 if x != "int16" else 1 / 4096 for x in dtypes]
        scales = [
            self.scale(step) if x in CODES else 0.0 for x, step in zip(dtypes, steps, strict=True)
        ]
        zeros = tuple(self.zero(x) if x in CODES else 0 for x in dtypes)
        given = {"scales": tuple(scales), "zeros": zeros} if any(scales) else {}
        return given | {"clamp": self.clamp(dtypes[-1])}

    def requantization(self, x, depth, channels):
        """The output's type, its parameters and a table of scales."""
        dtype = self.pick(x.dtype.name, x.dtype.name, *CODES)
        rounding = self.pick("double", "double", "double", "away", "even", "short", "up")
        near = 256.0 ** (np.dtype(dtype).itemsize - x.itemsize) / (150 * depth**0.5)
        near *= self.pick(1, 1, 1, 1, 1, 2e3 if rounding == "double" else 1, 1e-7)
        scales = np.array([self.scale(near) for _ in range(self.pick(1, channels))])
        parameters = {
            "rounding": rounding,
            "output_zero": self.zero(dtype),
            "clamp": self.clamp(dtype),
        }
        return dtype, parameters, scale_table(1.0, scales, 1.0, rounding)

    def weighted(self, kind, x_shape, filter_shape, channels, **parameters):
        x = self.array(x_shape, self.pick("int8", "int8", *CODES))
        weights = self.array(filter_shape, self.pick(*["int8"] * 6, *CODES))
        count = self.pick(0, 0, 0, 0, 1, channels)
        zeros = tuple(self.zero(weights.dtype.name) for _ in range(count)) or (0,)
        spread = weights.size // channels * 256 ** (2 * weights.itemsize - 2)
        dtype, requantization, scales = self.requantization(x, spread, channels)
        wide = x.dtype == np.int16 and self.pick(True, False)
        bias = self.rng.integers(-9000, 9000, channels, np.int64 if wide else np.int32)
        if self.number(0, 9) == 0:
            bias[...] = self.array(channels, "int32")
        parameters |= {"input_zero": self.zero(x.dtype.name), "weight_zero": zeros}
        kernel = kind(**requantization, **parameters)
        shape = kernel.output_shape(spec_of(x), spec_of(weights))
        return kernel, [x, weights, bias, scales], [Spec(shape, dtype)]

    def image(self, channels):
        long = self.pick(*[self.number(1, 12)] * 9, 200 // channels + 1)
        return (
            self.pick(1, 1, 2),
            *self.rng.permutation([self.number(1, 9), long]).tolist(),
            channels,
        )

    def window(self):
        """A size, and the other parameters. Half of them keep an image's size."""
        size = self.pick((1, 1), (3, 3), self.numbers(1, 5, 2))
        if self.pick(True, False):
            return size, {"padding": tuple(pad for n in size for pad in ((n - 1) // 2, n // 2))}
        dilation = self.pick((1, 1), (1, 1), self.numbers(1, 3, 2))
        padding = self.numbers(0, 2, 4)
        return size, {"stride": self.numbers(1, 3, 2), "dilation": dilation, "padding": padding}

    def conv(self):
        groups = self.pick(1, 1, 1, 1, 2, 3)
        depth, outputs = self.pick(*CHANNELS, 150 // groups), self.pick(*CHANNELS) * groups
        size, window = self.window()
        shapes = self.image(depth * groups), (outputs, *size, depth)
        return self.weighted(Conv, *shapes, outputs, groups=groups, **window)

    def depthwise_conv(self):
        inputs = self.pick(*CHANNELS)
        outputs, (size, window) = inputs * self.pick(1, 1, 1, 2, 3), self.window()
        return self.weighted(
            DepthwiseConv, self.image(inputs), (1, *size, outputs), outputs, **window
        )

    def conv_transpose(self):
        groups, depth, outputs = self.pick(1, 2), self.number(1, 5), 2 * self.number(1, 9)
        shapes = self.image(depth * groups), (outputs, *self.numbers(1, 4, 2), depth)
        window = {key: self.numbers(1, 3, 2) for key in ("stride", "dilation")}
        window |= {"size": self.numbers(1, 9, 2), "offset": self.numbers(-1, 3, 2)}
        return self.weighted(ConvTranspose, *shapes, outputs, groups=groups, **window)

    def dense(self):
        shape, outputs = self.pick(self.shape(2), (self.number(1, 70), 600)), self.pick(*CHANNELS)
        return self.weighted(Dense, shape, (outputs, int(np.prod(shape[1:]))), outputs)

    def matmul(self):
        rows, depth, columns = self.numbers(1, 9, 3)
        dtype = self.pick(*WHOLE)
        a = self.array((*self.pick((), (1,), (2, 3)), rows, depth), dtype)
        b = self.array((*self.pick((), (3,), (2, 1)), depth, columns), dtype)
        kernel, inputs = MatMul(), [a, b]
        if dtype in CODES:
            zeros = self.zero(dtype), self.zero(dtype)
            dtype, parameters, scales = self.requantization(
                a, depth * 256 ** (2 * b.itemsize - 2), 1
            )
            kernel, inputs = MatMul(input_zeros=zeros, **parameters), [a, b, scales]
        return kernel, inputs, [Spec(kernel.output_shape(spec_of(a), spec_of(b)), dtype)]

    def cut_reduction(self):
        whole, inputs, (output,) = self.pick(self.conv, self.dense, self.dense, self.matmul)()
        if len(inputs) == 2:
            raise NpucError("only a product of codes can be cut")
        first, last = self.pick(True, False, False), self.pick(True, False)
        dtype = self.pick("int32", "int32", "int32", "int64")
        earlier = self.pick(
            self.rng.integers(-9000, 9000, output.shape), self.array(output.shape, "int32")
        )
        inputs = inputs[: None if last else 2] + [earlier.astype(dtype)] * (not first)
        return (
            accumulating(whole, first, last),
            inputs,
            [output if last else Spec(output.shape, dtype)],
        )

    def pool(self):
        size, window = self.window()
        kind, dtype = self.pick(MaxPool, AveragePool), self.pick(*CODES)
        x = self.array(self.image(self.pick(*CHANNELS)), dtype)
        if self.number(0, 3) == 0:
            size, window = x.shape[1:3], {}
        rest = self.pick({"clamp": self.clamp(dtype)}, self.coded(dtype, dtype))
        kernel = kind(size=size, **window, **rest)
        return kernel, [x], [Spec(kernel.output_shape(spec_of(x)), dtype)]

    def pair(self, *dtypes):
        """Arrays that broadcast, and their common shape."""
        shape = self.shape()
        smaller = tuple(self.pick(n, 1) for n in shape[self.number(0, len(shape)) :])
        shapes = self.pick((shape, shape), (shape, shape), (shape, smaller), (smaller, shape))
        return [self.array(*x) for x in zip(shapes, dtypes, strict=False)], shape

    def rescaling(self):
        kind = self.pick(Add, Add, Sub, SquaredDifference, Mul, Prelu, Requantize)
        dtype = self.pick("int8", *CODES)
        dtypes = self.pick([dtype] * 2, [dtype] * 2, [self.pick(*CODES), self.pick(*CODES)])
        inputs, shape = self.pair(*dtypes)
        near, parameters = 1 / 256 ** inputs[0].itemsize, {}
        if kind is Requantize:
            inputs, near = [self.array(shape, dtypes[0])], 1
        if kind is Prelu:
            parameters["positive_multiplier"] = self.multiplier(1)
        if issubclass(kind, Add):
            parameters["input_multipliers"] = self.multiplier(0.5), self.multiplier(0.5)
            near = 2.0 ** -(20 if kind is SquaredDifference else kind.headroom(dtype))
        parameters |= {"output_zero": self.zero(dtype), "clamp": self.clamp(dtype)}
        zeros = tuple(self.zero(x.dtype.name) for x in inputs)
        kernel = kind(input_zeros=zeros, multiplier=self.multiplier(near), **parameters)
        return kernel, inputs, [Spec(shape, dtype)]

    def binary(self):
        if self.pick(True, False):
            dtypes = [self.pick(*CODES, "float32") for _ in range(3)]
            functions = "add", "sub", "mul", "div", "max", "min", "prelu", "squared_difference"
            inputs, shape = self.pair(*dtypes[:2])
            kernel = Binary(function=self.pick(*functions), **self.coded(*dtypes))
            return kernel, inputs, [Spec(shape, dtypes[2])]
        function = self.pick(*BINARY_FUNCTIONS)
        dtype = "bool" if function in ("and", "or", "xor") else self.pick(*CODES, "int32")
        inputs, shape = self.pair(dtype, dtype)
        return (
            Binary(function=function),
            inputs,
            [Spec(shape, "bool" if function in COMPARISONS else dtype)],
        )

    def plain_function(self):
        dtype = self.pick(*WHOLE)
        (a, b), shape = self.pair(dtype, dtype)
        x = self.array(shape, dtype)
        kernel, inputs = self.pick(
            (BitwiseXor(), [a, b]),
            (Select(), [a, b, self.array(shape[1:], "bool")]),
            (Clip(clamp=self.clamp(dtype)), [x]),
            (Unary(function=self.pick("abs", "neg", "sign", "square", "identity")), [x]),
        )
        return kernel, inputs, [Spec(shape, dtype)]

    def conversion(self):
        shape, dtype = self.shape(), self.pick(*CODES)
        parameters = {"scale": self.scale(0.5), "zero_point": self.zero(dtype)}
        if self.pick(True, False):
            return Dequantize(**parameters), [self.array(shape, dtype)], [Spec(shape, "float32")]
        x = self.array(shape, "float32")
        x.flat[0] = self.pick(np.nan, np.inf, -1e30, 0.49999997 * parameters["scale"])
        return Quantize(ties=self.pick("away", "even"), **parameters), [x], [Spec(shape, dtype)]

    def cast(self):
        source, target = (
            self.pick(*WHOLE, "bool", "float16", "float32", "float64") for _ in range(2)
        )
        x = self.array(self.shape(), source)
        if source.startswith("float"):  # Outside an integer type's range, the result is undefined.
            factor = self.pick(1, 1e-6, 400) if target.startswith("float") else 0.8
            x = np.asarray((np.abs(x) if target == "uint8" else x) * factor, source)
        return Cast(), [x], [Spec(x.shape, target)]

    def lookup(self):
        x, dtype = (
            self.array(self.shape(), self.pick(*["int8", "uint8"] * 6, "int16")),
            self.pick(*ANY[:4]),
        )
        return Lookup(), [x, self.array(256**x.itemsize, dtype)], [Spec(x.shape, dtype)]

    def unpacking(self):
        pairs = self.array(self.shape(1), "uint8")
        return UnpackInt4(), [pairs], [Spec((*pairs.shape[:-1], 2 * pairs.shape[-1]), "int8")]

    def movement(self):
        x = self.array(self.shape(1), dtype := self.pick(*ANY))
        rank, axis = x.ndim, self.number(0, x.ndim - 1)
        steps = tuple(self.pick(1, 1, 2, -1, -3) for _ in range(rank))
        start = tuple(self.number(0, n - 1) for n in x.shape)
        taken = x[tuple(slice(at, None, step) for at, step in zip(start, steps, strict=True))]
        parts = [
            x.take(range(self.number(0, x.shape[axis])), axis) for _ in range(self.number(0, 8))
        ]
        before, after = self.numbers(0, 2, rank), self.numbers(0, 2, rank)
        order = tuple(self.rng.permutation(rank).tolist())
        kernel, inputs, shape = self.pick(
            (Copy(), [x], self.pick(x.shape, x.shape, x.shape[::-1], (x.size,))),
            (Broadcast(), [x.take([0], axis)], (2, *x.shape)),
            (Transpose(permutation=order), [x], None),
            (Slice(start=start, step=steps), [x], taken.shape),
            (Concat(axis=axis), [x, *parts], None),
            (Pad(before=before, after=after, value=float(self.number(0, 99))), [x], None),
        )
        return kernel, inputs, [Spec(shape or kernel.output_shape([*map(spec_of, inputs)]), dtype)]

    def indexing(self):
        x = self.array(self.shape(2), dtype := self.pick(*ANY))
        axis, least = self.number(0, x.ndim - 1), min(x.shape)
        shared = self.number(0, 1)
        coordinates = (*x.shape[:shared], 3, self.number(1, x.ndim - shared))
        direction = self.pick(
            "space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"
        )
        major = "depth" in direction and self.pick(True, False)
        kernel, inputs = self.pick(
            (
                Gather(axis=axis),
                [x, self.rng.integers(-least, least, self.numbers(1, 3, axis % 3))],
            ),
            (
                GatherNd(batch_axes=shared),
                [x, self.rng.integers(-least, least, coordinates, np.int32)],
            ),
            (
                Blocks(direction=direction, block=(2, 3), channels_major=major),
                [self.array((6, 4, 6, 12), dtype)],
            ),
        )
        return kernel, inputs, [Spec(kernel.output_shape([*map(spec_of, inputs)]), dtype)]

    def axes(self, rank):
        return tuple(sorted(self.rng.permutation(rank)[: self.number(1, rank)].tolist()))

    def reduction(self):
        x = self.array(
            self.pick(self.shape(1), self.image(self.pick(*CHANNELS))), dtype := self.pick(*CODES)
        )
        axes = (1, 2) if x.ndim == 4 and self.pick(True, False) else self.axes(x.ndim)
        zeros = {"input_zero": self.zero(dtype), "output_zero": self.zero(dtype)}
        function = self.pick("sum", "mean", "max", "min", "prod")
        kernel, dtype = self.pick(
            *[
                (
                    Sum(
                        axes=axes, multiplier=self.multiplier(0.1), clamp=self.clamp(dtype), **zeros
                    ),
                    dtype,
                )
            ]
            * 2,
            (
                Reduce(axes=axes, function=function, **self.pick({}, self.coded(dtype, dtype))),
                dtype,
            ),
            (
                ArgExtreme(
                    axes=axes[:1], function=self.pick("max", "min"), last=self.pick(True, False)
                ),
                "int32",
            ),
        )
        return kernel, [x], [Spec(kernel.output_shape(spec_of(x)), dtype)]

    def fixed_point_rows(self):
        byte, scale = self.pick("int8", "uint8"), self.scale(0.1)
        kernel, source, target = self.pick(
            (Softmax(multiplier=softmax_multiplier(scale)), byte, self.pick(*CODES)),
            (Softmax16(multiplier=softmax16_multiplier(scale / 256)), "int16", "int16"),
            (UnitLength(input_zero=self.zero(byte), output_zero=self.zero(byte)), byte, byte),
        )
        x = self.array(self.shape(1), source)
        return kernel, [x], [Spec(x.shape, target)]

    def real_rows(self):
        source, target = self.pick(*CODES, "float32"), self.pick(*CODES, "float32")
        x, coding = self.array(self.shape(1), source), self.coded(source, target)
        norm, window = (
            self.pick("standard", "rms", "l1", "l2"),
            {"before": 2, "after": self.number(0, 3)},
        )
        kernel = self.pick(
            RealSoftmax(beta=self.pick(1.0, 0.3), log=self.pick(True, False), **coding),
            Normalize(norm=norm, axes=self.axes(x.ndim), epsilon=self.pick(1e-5, 0.5), **coding),
            LocalResponse(
                bias=self.scale(1), alpha=self.scale(1e-2), beta=0.75, **window, **coding
            ),
        )
        return kernel, [x], [Spec(x.shape, target)]

    def transformer(self):
        source, target = self.pick(*CODES, "float32"), self.pick(*CODES, "float32")
        x = self.array((*self.shape(1)[:-1], 2 * self.number(1, 20)), source)
        sides = [self.array(x.shape[self.number(0, x.ndim - 1) :], "float32") for _ in range(2)]
        mask = np.where(sides[0] > 1, self.pick(-np.inf, -1e4), sides[0]).astype(np.float32)
        coding, flag = self.coded(source, "float32", "float32", target), self.pick(True, False)
        short, long = (self.coded(source, *["float32"] * n, target) for n in (1, 3))
        kernel, others = self.pick(
            (
                LayerNorm(norm=self.pick("standard", "rms"), epsilon=1e-5, **long),
                [*sides, sides[0]],
            ),
            (Rotary(interleaved=flag, **coding), sides),
            (MaskedSoftmax(beta=self.pick(1.0, 0.3), guard=flag, **short), [mask]),
        )
        return kernel, [x, *others], [Spec(x.shape, target)]

    def resize(self):
        x = self.array(self.image(self.number(1, 9)), dtype := self.pick(*CODES))
        rows, columns = (
            self.rng.integers(4 * n - 3, size=self.number(1, 9)) / 4 for n in x.shape[1:3]
        )
        at = {"rows": tuple(rows.tolist()), "columns": tuple(columns.tolist())}
        shares = {
            "row_shares": tuple((rows % 1).tolist()),
            "column_shares": tuple((columns % 1).tolist()),
        }
        kernel = self.pick(
            ResizeNearest(**at),
            ResizeCodes(**at, **shares),
            ResizeLinear(**at, **self.coded(dtype, dtype)),
        )
        return kernel, [x], [Spec((len(x), len(rows), len(columns), x.shape[3]), dtype)]

    def lstm(self):
        (samples, features, units), steps = self.numbers(1, 6, 3), self.number(0, 6)
        kernel = FixedLstm(
            input_zero=self.zero("int8"),
            hidden_zero=self.zero("int8"),
            input_multipliers=tuple(multiplier(self.scale(0.3)) for _ in range(4)),
            recurrent_multipliers=tuple(multiplier(self.scale(0.3)) for _ in range(4)),
            hidden_multiplier=multiplier(self.scale(2.0**-23)),
            cell_integer_bits=self.number(0, 6),
            cell_clip=self.pick(0.0, 9000.0),
        )
        states = [Spec((samples, units), dtype) for dtype in ("int8", "int16")]
        shapes = (samples, steps, features), (4 * units, features), (4 * units, units)
        inputs = [self.array(shape, "int8") for shape in shapes]
        inputs += [
            self.rng.integers(-999, 999, 4 * units, np.int32),
            *(self.array(*x) for x in states),
        ]
        return kernel, inputs, [Spec((samples, steps, units), "int8"), *states]


FAMILIES = {
    "conv": 8, "depthwise_conv": 6, "dense": 3, "cut_reduction": 5, "rescaling": 5, "pool": 4,
    "movement": 5, "binary": 3, "reduction": 2, "conversion": 1, "lookup": 1, "conv_transpose": 1,
    "matmul": 1, "cast": 2, "plain_function": 1, "indexing": 1, "fixed_point_rows": 1,
    "real_rows": 2, "resize": 1, "lstm": 1, "transformer": 2, "unpacking": 1,
}  # fmt: skip
"""The methods of `Calls`, each with its share of the cases."""
