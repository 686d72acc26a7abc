"""Graphs of one operator each, in every element type that it takes, for the writers' tests."""

from contextlib import suppress

import numpy as np

from npuc.analysis.interpreter import Interpreter
from npuc.dialects import graph
from npuc.dialects.graph import GraphBuilder
from npuc.dialects.tensors import Element, Quant, Tensor, fixed_result, tensor_of
from npuc.kernels.rounding import NO_CLAMP
from npuc.support.errors import NpucError

PLAIN = "float32 float16 float64 bool int8 uint8 int16 uint16 int32 uint32 int64 uint64"
ELEMENTS = {name: Element(name) for name in PLAIN.split()} | {
    "qint8": Element("int8", Quant.of(0.05, 3)),
    "quint8": Element("uint8", Quant.of(0.04, 120)),
    "qint16": Element("int16", Quant.of(1 / 4096)),
}
IMAGE = (1, 4, 6, 4)
UNARY = """abs ceil cos cosh elu erf exp floor gelu gelu_tanh hard_sigmoid hard_swish leaky_relu log
    mish neg not reciprocal round rsqrt selu sigmoid sign sin sinh softplus softsign sqrt square tan
    tanh"""
BINARY = """and div equal floor_div greater greater_equal less less_equal max min mod not_equal or
    pow prelu squared_difference xor"""
POSITIVE = ("log", "rsqrt", "sqrt", "pow", "div", "mod", "reciprocal")


class Case(GraphBuilder):
    def __init__(self, element):
        super().__init__()
        self.element, self.rng = element, np.random.default_rng(0)

    def x(self, shape=IMAGE, element=None):
        return self.input("", Tensor(shape, *(element or self.element)))

    def op(self, kind, *operands, title="", **params):
        """With TFLite's arithmetic on codes, or failing that with ONNX's."""
        if self.element.quant and (fixed := fixed_result(title, self.element.dtype)):
            params["element"] = fixed
        try:
            return self.add(kind, *operands, **params)
        except NpucError:
            if not (self.element.quant and issubclass(kind, graph.RealOp)):
                raise
            return self.add(kind, *operands, **params, arithmetic="real")

    def stored(self, low, high):
        quant = self.element.quant
        return tuple(round(x / quant.scale) + quant.zero_point if quant else x for x in (low, high))

    def weighted(self, kind, x, shape, clamp=None, narrow=False, **params):
        dtype, quant = self.element
        weights = self.rng.integers(-9, 9, shape)
        bias = self.rng.integers(-9, 9, shape[kind.CHANNEL_AXIS])
        if quant:
            zero = 100 * (dtype == "uint8")
            codes = (weights + zero).astype("uint8" if zero else "int8")
            weights = self.constant(codes, Quant.of(0.01, zero))
            bias = self.constant(
                bias.astype("int64" if dtype == "int16" and not narrow else "int32")
            )
        else:
            weights, bias = (self.constant((a / 9).astype(dtype)) for a in (weights, bias))
        clamp = self.stored(*clamp) if clamp else NO_CLAMP
        return self.op(kind, x, weights, bias, clamp=clamp, **params)


def _cases():
    deep, deeper = (2, 3, 2, 3, 2), (2, 3, 2, 2, 3, 2)
    pairs = {"": (IMAGE, IMAGE), " by channel": (IMAGE, (4,)), " in 5-D": (deep, (3, 1, 1, 2))}
    pairs[" in 6-D"] = deeper, (2, 1, 2, 2, 1, 1)
    for name in UNARY.split():
        params = {"function": name, "title": name, "alpha": 1.0 if name == "elu" else 0.25}
        yield name, lambda c, p=params: c.op(graph.UnaryOp, c.x(), **p)
    for form, shapes in pairs.items():
        for name in BINARY.split():
            yield (
                name + form,
                lambda c, n=name, s=shapes: c.op(graph.BinaryOp, *map(c.x, s), function=n),
            )
        for kind in (graph.AddOp, graph.SubOp, graph.MulOp):
            yield kind.name[6:] + form, lambda c, k=kind, s=shapes: c.op(k, *map(c.x, s))
        yield (
            "select" + form,
            lambda c, s=shapes: c.op(graph.SelectOp, *map(c.x, s), c.x(s[1], Element("bool"))),
        )
    for power in (2, 3, 0.5, -0.5, -1, 1.5, -0.75):
        yield (
            f"pow {power}",
            lambda c, p=power: c.op(
                graph.BinaryOp, c.x(), c.constant(np.float32([p])), function="pow"
            ),
        )
    for ends in ((0, 1), (-1, 1), (0, 6), (1, 3)):
        yield f"clamp {ends}", lambda c, e=ends: c.op(graph.ClampOp, c.x(), clamp=c.stored(*e))
        yield (
            f"conv clamped {ends}",
            lambda c, e=ends: c.weighted(graph.ConvOp, c.x(), (2, 3, 3, 4), e),
        )
        yield (
            f"rescaling clamp {ends}",
            lambda c, e=ends: c.op(
                graph.ClampOp,
                c.x(element=c.element._replace(quant=c.element.quant and Quant.of(0.03))),
                element=c.element,
                clamp=c.stored(*e),
            ),
        )
    for name, element in ELEMENTS.items():
        kinds = (graph.QuantizeOp, graph.RequantizeOp) if element.quant else (graph.CastOp,)
        for kind in kinds:
            yield (
                f"{kind.name[6:]} to {name}",
                lambda c, k=kind, e=element: c.op(k, c.x(), element=e),
            )
    yield (
        "transposed uint8 output",
        lambda c: c.transpose(
            c.op(
                graph.RequantizeOp if c.element.quant else graph.QuantizeOp,
                c.x(),
                element=ELEMENTS["quint8"],
            ),
            (0, 3, 1, 2),
        ),
    )
    yield "dequantize", lambda c: c.op(graph.DequantizeOp, c.x())
    for form, shape, axes in (("", IMAGE, (1, 2)), (" in 6-D", deeper, (0, 1, 2, 4, 5))):
        yield "mean" + form, lambda c, s=shape, a=axes: c.op(graph.MeanOp, c.x(s), axes=a)
        for name in ("sum", "max", "min", "prod", "l2"):
            params = {"function": name, "axes": axes}
            yield (
                f"reduce {name}{form}",
                lambda c, s=shape, p=params: c.op(graph.ReduceOp, c.x(s), **p),
            )
    for dtype in ("int32", "int64"):
        params = {"function": "max", "axes": (3,), "element": Element(dtype)}
        yield f"arg max {dtype}", lambda c, p=params: c.op(graph.ArgExtremeOp, c.x(), **p)
    for side, largest in (("largest", True), ("smallest", False)):
        yield f"{side} three", lambda c, p=largest: c.op(graph.TopKOp, c.x(), count=3, largest=p)
    for norm in ("standard", "rms", "l1", "l2"):
        params = {"norm": norm, "axes": (3,), "title": f"{norm}_normalize"}
        yield f"{norm} norm", lambda c, p=params: c.op(graph.NormalizeOp, c.x(), **p)
    neighbours = {"before": 1, "after": 1, "bias": 1.0, "alpha": 0.1, "beta": 0.75}
    yield "local response", lambda c: c.op(graph.LocalResponseOp, c.x(), **neighbours)
    yield "softmax", lambda c: c.op(graph.SoftmaxOp, c.x(), title="softmax")
    yield "log softmax", lambda c: c.op(graph.SoftmaxOp, c.x(), log=True)
    for shape in (IMAGE, deep, deeper, (2, 1, 2, 2, 1, 3, 2)):
        rank = len(shape)
        ones, form = (1,) * rank, f" in {rank}-D"
        shuffled = (0, 1, *range(3, rank, 2), *range(2, rank, 2))
        for name, order in (("transpose", shuffled), ("reversal", tuple(range(rank))[::-1])):
            yield name + form, lambda c, s=shape, o=order: c.transpose(c.x(s), o)
        some = [range(n - 1, n) if a == 2 else range(n) for a, n in enumerate(shape)]
        for name, taken in (("slice", some), ("flip", [range(n - 1, -1, -1) for n in shape])):
            yield name + form, lambda c, s=shape, t=taken: c.slice(c.x(s), t)
        yield "split" + form, lambda c, s=shape: c.split(c.x(s), 2, [1, s[2] - 1])
        last = (0,) * (rank - 1) + (2,)
        for name, before, value in (("pad", last, 0), ("pad all", ones, 1)):
            params = {"before": before, "after": last, "value": value}
            yield name + form, lambda c, s=shape, p=params: c.op(graph.PadOp, c.x(s), **p)
        yield "concat" + form, lambda c, s=shape: c.op(graph.ConcatOp, c.x(s), c.x(s), axis=2)
        yield (
            "broadcast" + form,
            lambda c, s=shape: c.op(graph.BroadcastOp, c.x((1, *s[1:-1], 1)), shape=s),
        )
        yield "reshape" + form, lambda c, s=shape: c.reshape(c.x(s), s[::-1])
    yield "concat of many", lambda c: c.op(graph.ConcatOp, *[c.x(), c.x()] * 12, axis=1)
    for dtype in ("int32", "int64"):
        indices = Element(dtype)
        yield (
            f"gather by {dtype}",
            lambda c, e=indices: c.op(graph.GatherOp, c.x(), c.x((3,), e), axis=2),
        )
        yield (
            f"gather_nd by {dtype}",
            lambda c, e=indices: c.op(graph.GatherNdOp, c.x((4, 5, 2)), c.x((3, 2), e)),
        )
        yield (
            f"batched gather by {dtype}",
            lambda c, e=indices: c.op(
                graph.GatherNdOp, c.x((4, 5, 2)), c.x((4, 3, 1), e), batch_axes=1
            ),
        )
    for direction in ("space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"):
        for major in (False, True)[: 1 + ("depth" in direction)]:
            params = {"direction": direction, "block": (2, 2), "channels_major": major}
            yield (
                direction + " by channel" * major,
                lambda c, p=params: c.op(graph.BlocksOp, c.x((4, 4, 6, 8)), **p),
            )
    for name, kind, shape, params in (
        ("conv", graph.ConvOp, (2, 3, 3, 4), {"padding": (1, 1, 1, 1)}),
        ("padded conv", graph.ConvOp, (2, 3, 3, 4), {"padding": (2, 0, 1, 0)}),
        ("grouped conv", graph.ConvOp, (4, 1, 1, 2), {"groups": 2}),
        ("dilated conv", graph.ConvOp, (2, 2, 2, 4), {"dilation": (2, 2)}),
        ("conv of narrow sums", graph.ConvOp, (2, 3, 3, 4), {"narrow": True}),
        ("dense of narrow sums", graph.DenseOp, (3, 96), {"narrow": True}),
        (
            "up of narrow sums",
            graph.ConvTransposeOp,
            (2, 2, 2, 4),
            {"size": (5, 7), "narrow": True},
        ),
        ("depthwise", graph.DepthwiseConvOp, (1, 3, 3, 8), {}),
        ("dilated depthwise", graph.DepthwiseConvOp, (1, 2, 2, 4), {"dilation": (2, 2)}),
        ("dense", graph.DenseOp, (3, 96), {}),
        ("up", graph.ConvTransposeOp, (2, 2, 2, 4), {"size": (8, 12), "stride": (2, 2)}),
        ("up with relu6", graph.ConvTransposeOp, (2, 2, 2, 4), {"size": (5, 7), "clamp": (0, 6)}),
    ):
        yield name, lambda c, k=kind, s=shape, p=params: c.weighted(k, c.x(), s, **p)
    for form, shapes in (("", (IMAGE, (4, 3))), (" in 6-D", (deeper, (2, 1, 2, 2, 2, 3)))):
        yield "matmul" + form, lambda c, s=shapes: c.op(graph.MatMulOp, *map(c.x, s))
    for kind in (graph.MaxPoolOp, graph.AveragePoolOp):
        for form, params in (("", {"stride": (2, 2)}), (" dilated", {"dilation": (2, 2)})):
            yield kind.name[6:] + form, lambda c, k=kind, p=params: c.op(k, c.x(), size=(2, 2), **p)
    for kind in (graph.ResizeNearestOp, graph.ResizeLinearOp):
        for coordinates in ("asymmetric", "half_pixel", "align_corners"):
            params = {"coordinates": coordinates, "shape": (1, 8, 12, 4)}
            yield f"{kind.name[6:]} {coordinates}", lambda c, k=kind, p=params: c.op(k, c.x(), **p)


CASES = dict(_cases())


def single_operator(name, element):
    """The module, its inputs and npuc's outputs. None if the operator does not take the type."""
    with suppress(NpucError):
        case = Case(ELEMENTS[element])
        results = CASES[name](case)
        for result in results if isinstance(results, list) else [results]:
            case.output("", result)
        ports = [op for op in case.ops if isinstance(op, graph.InputOp)]
        positive = name.split()[0].removeprefix("floor_") in POSITIVE
        inputs = [_values(tensor_of(op.result), case.rng, positive) for op in ports]
        if "gather" in name:
            inputs[1] = np.abs(inputs[1]) % 4
        module = case.module()
        return module, inputs, Interpreter.of_graph(module).run(inputs)
    return None


def _values(tensor, rng, positive):
    if tensor.dtype == "bool":
        return rng.random(tensor.shape) < 0.6
    if tensor.dtype.startswith("float"):
        reals = rng.normal(size=tensor.shape) * 2
        return (np.abs(reals) + 0.1 if positive else reals).astype(tensor.dtype)
    limits = np.iinfo(tensor.dtype)
    low, high = (limits.min, limits.max) if tensor.quant else (max(limits.min, -20), 20)
    low = 1 + (tensor.quant.zero_point if tensor.quant else 0) if positive else low
    return rng.integers(low, high, tensor.shape, endpoint=True).astype(tensor.dtype)
