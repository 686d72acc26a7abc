"""Operators in terms of simpler ones, for a format that lacks them."""

from collections.abc import Callable
from math import inf, pi, sqrt
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ..dialects import graph
from ..dialects.graph import GraphBuilder
from ..dialects.tensors import Element, tensor_of
from ..kernels import Array
from ..kernels.real import to_reals
from ..kernels.rounding import INTEGERS, NO_CLAMP, Clamp


class Formula:
    """Wraps a value, so that Python's operators build `graph` operators."""

    def __init__(self, builder: GraphBuilder, value: SSAValue) -> None:
        self.builder, self.value = builder, value

    def apply(self, kind: type[graph.LayerOp], *others: "Operand", **params: Any) -> "Formula":
        dtype = tensor_of(self.value).dtype
        operands = [
            x.value if isinstance(x, Formula) else self.builder.constant(np.asarray(x, dtype))
            for x in others
        ]
        return Formula(self.builder, self.builder.add(kind, self.value, *operands, **params))

    def __add__(self, other: "Operand") -> "Formula":
        return self.apply(graph.AddOp, other)

    def __sub__(self, other: "Operand") -> "Formula":
        return self.apply(graph.SubOp, other)

    def __mul__(self, other: "Operand") -> "Formula":
        return self.apply(graph.MulOp, other)

    def __truediv__(self, other: "Operand") -> "Formula":
        return self.apply(graph.BinaryOp, other, function="div")

    def then(self, function: str) -> "Formula":
        return self.apply(graph.UnaryOp, function=function)

    def clip(self, low: float, high: float) -> "Formula":
        return self.apply(graph.ClampOp, clamp=(low, high))


Operand = Formula | float | Array


def _exponential_unit(x: Formula, alpha: float) -> Formula:
    return x.clip(0, inf) + (x.clip(-inf, 0).then("exp") - 1) * alpha


def _erf(x: Formula) -> Formula:
    """The hyperbolic tangent of an odd polynomial, fitted to within 3e-6 everywhere."""
    square = x * x
    y = square * 3.22442158e-5
    for coefficient in (-4.1513908e-4, -4.96821692e-4, 0.102932929):
        y = (y + coefficient) * square
    return ((y + 1.12835817) * x).then("tanh")


_FORMULAS: dict[str, Callable[[Formula, float, float], Formula]] = {
    "cosh": lambda x, a, b: (x.then("exp") + x.then("neg").then("exp")) * 0.5,
    "elu": lambda x, alpha, _: _exponential_unit(x, alpha),
    "erf": lambda x, a, b: _erf(x),
    "gelu": lambda x, a, b: x * ((x * sqrt(0.5)).then("erf") + 1) * 0.5,
    "gelu_tanh": lambda x, a, b: (
        x * (((x + x * x * x * 0.044715) * sqrt(2 / pi)).then("tanh") + 1) * 0.5
    ),
    "hard_sigmoid": lambda x, alpha, beta: (x * alpha + beta).clip(0, 1),
    "hard_swish": lambda x, a, b: x * (x + 3).clip(0, 6) * (1 / 6),
    "identity": lambda x, a, b: x,
    "mish": lambda x, a, b: x * x.then("softplus").then("tanh"),
    "reciprocal": lambda x, a, b: x.apply(graph.BinaryOp, -1, function="pow"),
    "rsqrt": lambda x, a, b: x.apply(graph.BinaryOp, -0.5, function="pow"),
    "selu": lambda x, alpha, beta: _exponential_unit(x, alpha) * beta,
    "sinh": lambda x, a, b: (x.then("exp") - x.then("neg").then("exp")) * 0.5,
    "softplus": lambda x, a, b: (
        x.clip(0, inf) + (x.then("abs").then("neg").then("exp") + 1).then("log")
    ),
    "softsign": lambda x, a, b: x / (x.then("abs") + 1),
    "square": lambda x, a, b: x * x,
    "tan": lambda x, a, b: x.then("sin") / x.then("cos"),
}


def has_formula(op: graph.UnaryOp) -> bool:
    return op.function in _FORMULAS


def _clamped(y: Formula, op: graph.ClampingOp) -> SSAValue:
    return (y if op.clamp == NO_CLAMP else y.clip(*op.clamp)).value


def by_formula(op: graph.UnaryOp, builder: GraphBuilder) -> SSAValue:
    return _clamped(_FORMULAS[op.function](Formula(builder, op.input), op.alpha, op.beta), op)


def is_quantized(op: graph.LayerOp) -> bool:
    return any(tensor_of(value).quant for value in (*op.operands, op.result))


def real_clamp(op: graph.ClampingOp) -> Clamp:
    """The clamp in real values. A bound that the type's range already gives is infinite."""
    if (quant := op.tensor.quant) is None:
        return op.clamp
    low, high = (
        idle if code == end else float(to_reals(np.array(code), quant.scale, quant.zero_point))
        for code, end, idle in zip(op.bounds, INTEGERS[op.tensor.dtype], NO_CLAMP, strict=True)
    )
    return low, high


def bias_units(op: graph.WeightedOp) -> Array:
    x, weights = op.x.quant, tensor_of(op.filter).quant
    assert x is not None and weights is not None
    return (x.scale * weights.scales).astype(np.float32)


def in_float(op: graph.LayerOp, builder: GraphBuilder) -> SSAValue:
    """Dequantise the operands, compute in float32 and quantise the result."""
    operands = [
        builder.add(graph.DequantizeOp, x) if tensor_of(x).quant else x for x in op.operands
    ]
    params = {k: v for k, v in op.params.items() if k not in ("layer", "ranging")}
    if isinstance(op, graph.WeightedOp) and op.x.quant:
        bias = Formula(builder, op.bias).apply(graph.CastOp, element=Element("float32"))
        operands[2] = (bias * bias_units(op)).value
    if isinstance(op, graph.ClampingOp):
        params["clamp"] = real_clamp(op)
    element = Element("float32") if op.tensor.quant else op.tensor.element
    y = builder.add(type(op), *operands, element=element, shape=op.tensor.shape, **params)
    if op.tensor.quant is None:
        return y
    return builder.add(graph.QuantizeOp, y, element=op.tensor.element, ties="even")


def unfuse_clamp(op: graph.ClampingOp, builder: GraphBuilder) -> SSAValue:
    return builder.add(graph.ClampOp, builder.remake(op, clamp=NO_CLAMP), clamp=op.clamp)


def by_gathering(op: graph.LookupOp, builder: GraphBuilder) -> SSAValue:
    codes = Formula(builder, builder.reinterpret(op.input, Element(op.x.dtype)))
    indices = codes.apply(graph.CastOp, element=Element("int32")) - INTEGERS[op.x.dtype][0]
    table = builder.reinterpret(op.table, op.tensor.element)
    return builder.add(graph.GatherOp, table, indices.value, axis=0)


def by_squaring(op: graph.BinaryOp | graph.ReduceOp, builder: GraphBuilder) -> SSAValue:
    """Expand a squared difference or a Euclidean norm."""
    x = Formula(builder, op.operands[0])
    if isinstance(op, graph.BinaryOp):
        difference = x - Formula(builder, op.rhs)
        return _clamped(difference * difference, op)
    return _clamped((x * x).apply(graph.ReduceOp, function="sum", axes=op.axes).then("sqrt"), op)


def by_moments(op: graph.NormalizeOp, builder: GraphBuilder) -> SSAValue:
    x = Formula(builder, op.input)
    if op.norm == "standard":
        x = x - x.apply(graph.MeanOp, axes=op.axes)
    if op.norm in ("standard", "rms"):
        return _clamped(
            x / ((x * x).apply(graph.MeanOp, axes=op.axes) + op.epsilon).then("sqrt"), op
        )
    sizes = x.then("abs") if op.norm == "l1" else x
    length = sizes.apply(graph.ReduceOp, function="sum" if op.norm == "l1" else "l2", axes=op.axes)
    return _clamped(x / length.clip(max(op.epsilon, 1e-30), inf), op)


def by_neighbours(op: graph.LocalResponseOp, builder: GraphBuilder) -> SSAValue:
    x, (*outer, channels), zeros = (
        Formula(builder, op.input),
        op.x.spec.whole,
        (0,) * (op.x.rank - 1),
    )
    squares = (x * x).apply(graph.PadOp, before=(*zeros, op.before), after=(*zeros, op.after))
    total, *rest = (
        Formula(builder, builder.slice(squares.value, (*outer, range(n, n + len(channels)))))
        for n in range(op.before + op.after + 1)
    )
    base = sum(rest, total) * op.alpha + op.bias
    return _clamped(x * base.apply(graph.BinaryOp, -op.beta, function="pow"), op)


def by_transposing(op: graph.BlocksOp, builder: GraphBuilder) -> SSAValue:
    from_space, (rows, columns) = op.direction.startswith("space"), op.block
    batch, height, width, channels = op.x.shape if from_space else op.tensor.shape
    image = batch, height // rows, rows, width // columns, columns, channels
    order = (0, 1, 3, 5, 2, 4) if op.channels_major else (0, 1, 3, 2, 4, 5)
    order = order if "depth" in op.direction else (2, 4, 0, 1, 3, 5)
    x = builder.reshape(op.input, image if from_space else [image[axis] for axis in order])
    moved = builder.transpose(x, order if from_space else np.argsort(order).tolist())
    return builder.reshape(moved, op.tensor.shape)


def by_picking_pixels(op: graph.ResizeOp, builder: GraphBuilder) -> SSAValue:
    x, sources = Formula(builder, op.input), op.sources()
    for axis, at in ((2, np.array(sources["columns"])), (1, np.array(sources["rows"]))):
        indices = (
            Formula(builder, builder.constant(f(at).astype(np.int32))) for f in (np.floor, np.ceil)
        )
        if isinstance(op, graph.ResizeNearestOp):
            x = x.apply(graph.GatherOp, next(indices), axis=axis)
            continue
        low, high = (x.apply(graph.GatherOp, index, axis=axis) for index in list(indices))
        share = (at - np.floor(at)).reshape(-1, *[1] * (3 - axis))
        x = low * (1 - share) + high * share
    if isinstance(op, graph.ResizeLinearOp):
        return _clamped(x.then("abs").then("floor") * x.then("sign") if op.truncate else x, op)
    return x.value


def by_taps(op: graph.PoolOp, builder: GraphBuilder) -> SSAValue:
    """A float pool of any padding and dilation, one position in the window at a time."""
    greatest = isinstance(op, graph.MaxPoolOp)
    before, after = (0, *op.padding[::2], 0), (0, *op.padding[1::2], 0)

    def pooled(value: SSAValue) -> Formula:
        fill = float(np.finfo("f2" if op.x.dtype == "float16" else "f4").min) if greatest else 0.0
        padded = builder.add(graph.PadOp, value, before=before, after=after, value=fill)
        if op.dilation == (1, 1):
            geometry: dict[str, Any] = {"size": op.size, "stride": op.stride}
            return Formula(builder, padded).apply(type(op), **geometry)
        batch, *_, channels = tensor_of(value).spec.whole
        rows, columns = (
            [range(tap * gap, tap * gap + n * step, step) for tap in range(size)]
            for size, gap, step, n in zip(
                op.size, op.dilation, op.stride, op.tensor.shape[1:3], strict=True
            )
        )
        y, *rest = (
            Formula(builder, builder.slice(padded, (batch, r, c, channels)))
            for r in rows
            for c in columns
        )
        for tap in rest:
            y = y.apply(graph.BinaryOp, tap, function="max") if greatest else y + tap
        return y

    y = pooled(op.input)
    if not greatest:
        y = y / pooled(builder.constant(np.ones((1, *op.x.shape[1:3], 1), np.float32)))
    return _clamped(y, op)


def by_steps(op: graph.LstmOp, builder: GraphBuilder) -> list[SSAValue]:
    (batch, steps, features), units = tensor_of(op.input).shape, tensor_of(op.hidden).shape[1]
    rows = builder.reshape(op.input, (batch * steps, features))
    fed = builder.reshape(
        builder.add(graph.DenseOp, rows, op.filter, op.bias), (batch, steps * 4 * units)
    )
    hidden, cell = Formula(builder, op.hidden), Formula(builder, op.cell)
    outputs: list[SSAValue] = []
    for share in builder.split(fed, 1, [4 * units] * steps):
        past = hidden.apply(
            graph.DenseOp, Formula(builder, op.recurrent_filter), np.zeros(4 * units)
        )
        gates = builder.split((past + Formula(builder, share)).value, 1, [units] * 4)
        admit, forget, candidate, emit = (Formula(builder, gate) for gate in gates)
        cell = forget.then("sigmoid") * cell + admit.then("sigmoid") * candidate.then("tanh")
        cell = cell.clip(-op.cell_clip, op.cell_clip) if op.cell_clip else cell
        hidden = emit.then("sigmoid") * cell.then("tanh")
        outputs.append(hidden.value)
    sequence = builder.reshape(builder.add(graph.ConcatOp, *outputs, axis=1), (batch, steps, units))
    return [sequence, hidden.value, cell.value]
