"""Element-wise operators."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf, isnan

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...kernels.rounding import INTEGERS
from ..reader import Unsupported
from .elementwise import ELEMENTWISE, Operator
from .loading import dtype_for
from .node import EXACT_IN_FLOAT, Node


def _listed(operator: Operator, node: Node) -> SSAValue:
    """An operator of two operands may be given any number, as `Max` is."""
    if operator.arity == 2:
        inputs = map(node.input, range(len(node.operands)))
        return reduce(partial(operator.build, node.builder), inputs)
    values = (node.attribute(name, default) for name, default in operator.coefficients)
    coefficients = dict(zip(("alpha", "beta"), values, strict=False))
    return operator.build(node.builder, *map(node.input, range(operator.arity)), **coefficients)


def _chain(function: str, node: Node) -> SSAValue:
    return reduce(partial(node.binary, function), map(node.input, range(len(node.operands))))


def _clip(node: Node) -> SSAValue:
    """An absent limit is the type's largest number, so an infinity does not pass."""
    x, dtype = node.input(), node.dtype()
    largest = inf if dtype in INTEGERS else float(np.finfo(dtype).max)
    limits: list[float | None] = [node.attribute("min", -largest), node.attribute("max", largest)]
    for side in filter(node.has, (1, 2)):
        known = node.known(side)
        limits[side - 1] = None if known is None else _as_float(known.item(), dtype, side - 1)
    low, high = limits
    if low is not None and high is not None:
        return node.add(graph.ClampOp, x, clamp=(min(low, high), high))
    for side, function in ((1, "max"), (2, "min")):
        if node.has(side) or largest < inf:
            limit = node.input(side) if node.has(side) else limits[side - 1] or 0
            x = node.binary(function, x, limit)
    return x


def _as_float(limit: float, dtype: str, side: int) -> float | None:
    """None for a limit that a clamp, which holds floats, would change."""
    if dtype in INTEGERS and abs(limit) > EXACT_IN_FLOAT:
        return (-inf, inf)[side] if limit == INTEGERS[dtype][side] else None
    if isnan(limit):
        raise Unsupported("a limit is not a number")
    return float(limit)


def _pow(node: Node) -> SSAValue:
    base, exponent = node.dtype(0), node.dtype(1)
    common = base if base == exponent or base not in INTEGERS else "float64"
    common = "int64" if base != exponent and {base, exponent} <= INTEGERS.keys() else common
    return node.cast(node.binary("pow", *(node.cast(node.input(i), common) for i in (0, 1))), base)


def _prelu(node: Node) -> SSAValue:
    slope = node.known(1)
    if slope is not None and slope.dtype.kind == "f" and len(np.unique(slope)) == 1:
        return node.unary("leaky_relu", node.input(), alpha=float(slope.flat[0]))
    return _chain("prelu", node)


def _gelu(node: Node) -> SSAValue:
    exact = node.choice("approximate", "none", "tanh") == "none"
    return node.unary("gelu" if exact else "gelu_tanh", node.input())


def swish(node: Node, default_alpha: float = 1.0) -> SSAValue:
    x, alpha = node.input(), node.attribute("alpha", default_alpha)
    return node.binary("mul", x, node.unary("sigmoid", node.times(x, alpha)))


def _thresholded_relu(node: Node) -> SSAValue:
    x, zero = node.input(), node.builder.constant(np.zeros((), node.dtype()))
    above = node.binary("greater", x, node.attribute("alpha", 1.0))
    return node.add(graph.SelectOp, x, zero, above)


def _cast(node: Node) -> SSAValue:
    if (dtype := dtype_for(node.attribute("to", 0))) is None:
        raise Unsupported("npuc lacks the type that it casts to")
    return node.cast(node.input(), dtype)


CONVERTERS: dict[str, Callable[[Node], SSAValue]] = {
    **{name: partial(_listed, operator) for name, operator in ELEMENTWISE.items()},
    "Cast": _cast,
    "CastLike": lambda node: node.cast(node.input(), node.dtype(1)),
    "Clip": _clip,
    "Gelu": _gelu,
    "IsNaN": lambda node: node.binary("not_equal", node.input(), node.input()),
    "Mean": lambda node: node.binary("div", _chain("add", node), len(node.operands)),
    "Mod": lambda node: _chain("fmod" if node.attribute("fmod", 0) else "mod", node),
    "PRelu": _prelu,
    "Pow": _pow,
    "Relu": lambda node: node.add(graph.ClampOp, node.input(), clamp=(0, inf)),
    "Sum": partial(_chain, "add"),
    "Swish": swish,
    "ThresholdedRelu": _thresholded_relu,
    "Where": lambda node: node.add(graph.SelectOp, node.input(1), node.input(2), node.input(0)),
}
