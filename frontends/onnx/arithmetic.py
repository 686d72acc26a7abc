"""Element-wise operators."""

from functools import partial, reduce
from math import inf

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ..builder import Unsupported
from .loading import dtype_for
from .node import Converter, Node


def _unary(function: str, node: Node, **defaults: float) -> SSAValue:
    """`defaults` are the attributes that are the function's `alpha` and `beta`."""
    values = (node.attribute(name, default) for name, default in defaults.items())
    return node.unary(function, node.input(), **dict(zip(("alpha", "beta"), values, strict=False)))


def _chain(function: str, node: Node) -> SSAValue:
    return reduce(partial(node.binary, function), map(node.input, range(len(node.operands))))


def _clip(node: Node) -> SSAValue:
    x, limits = node.input(), [node.attribute("min", -inf), node.attribute("max", inf)]
    if any(node.has(side) and node.known(side) is None for side in (1, 2)):
        x = node.binary("max", x, node.input(1)) if node.has(1) else x
        return node.binary("min", x, node.input(2)) if node.has(2) else x
    low, high = (node.constant(i).item() if node.has(i) else limits[i - 1] for i in (1, 2))
    return node.add(graph.ClampOp, x, clamp=(float(min(low, high)), float(high)))


def _pow(node: Node) -> SSAValue:
    base, exponent = node.dtype(0), node.dtype(1)
    common = base if base == exponent or base.startswith("float") else "float64"
    return node.cast(node.binary("pow", *(node.cast(node.input(i), common) for i in (0, 1))), base)


def _prelu(node: Node) -> SSAValue:
    slope = node.known(1)
    if slope is not None and slope.dtype.kind == "f" and len(np.unique(slope)) == 1:
        return node.unary("leaky_relu", node.input(), alpha=float(slope.flat[0]))
    return _chain("prelu", node)


def _gelu(node: Node) -> SSAValue:
    return _unary("gelu_tanh" if node.attribute("approximate", "") == "tanh" else "gelu", node)


def _swish(node: Node) -> SSAValue:
    x = node.input()
    gate = node.unary("sigmoid", node.binary("mul", x, node.attribute("alpha", 1.0)))
    return node.binary("mul", x, gate)


def _cast(node: Node) -> SSAValue:
    if (dtype := dtype_for(node.attribute("to", 0))) is None:
        raise Unsupported("npuc lacks the type that it casts to")
    return node.cast(node.input(), dtype)


UNARY = {
    "Abs": "abs", "Acos": "acos", "Asin": "asin", "Atan": "atan", "Ceil": "ceil", "Cos": "cos",
    "Cosh": "cosh", "Erf": "erf", "Exp": "exp", "Floor": "floor", "HardSwish": "hard_swish",
    "Log": "log", "Mish": "mish", "Neg": "neg", "Not": "not", "Reciprocal": "reciprocal",
    "Round": "round", "Sigmoid": "sigmoid", "Sign": "sign", "Sin": "sin", "Sinh": "sinh",
    "Softplus": "softplus", "Softsign": "softsign", "Sqrt": "sqrt", "Tan": "tan", "Tanh": "tanh",
}  # fmt: skip
BINARY = {
    "Add": "add", "And": "and", "Div": "div", "Equal": "equal", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "Less": "less", "LessOrEqual": "less_equal", "Max": "max",
    "Min": "min", "Mul": "mul", "Or": "or", "Sub": "sub", "Sum": "add", "Xor": "xor",
}  # fmt: skip

CONVERTERS: dict[str, Converter] = {
    **{name: partial(_unary, function) for name, function in UNARY.items()},
    **{name: partial(_chain, function) for name, function in BINARY.items()},
    "Cast": _cast,
    "CastLike": lambda node: node.cast(node.input(), node.dtype(1)),
    "Clip": _clip,
    "Elu": partial(_unary, "elu", alpha=1.0),
    "Gelu": _gelu,
    "HardSigmoid": partial(_unary, "hard_sigmoid", alpha=0.2, beta=0.5),
    "IsNaN": lambda node: node.binary("not_equal", node.input(), node.input()),
    "LeakyRelu": partial(_unary, "leaky_relu", alpha=0.01),
    "Mean": lambda node: node.binary("div", _chain("add", node), len(node.operands)),
    "Mod": lambda node: _chain("fmod" if node.attribute("fmod", 0) else "mod", node),
    "PRelu": _prelu,
    "Pow": _pow,
    "Relu": lambda node: node.add(graph.ClampOp, node.input(), clamp=(0, inf)),
    "Selu": partial(_unary, "selu", alpha=1.6732632423543772, gamma=1.0507009873554805),
    "Swish": _swish,
    "Where": lambda node: node.add(graph.SelectOp, node.input(1), node.input(2), node.input(0)),
    "com.microsoft.Gelu": _gelu,
}
