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
from ..kernels.indexing import Blocks
from ..kernels.real import to_reals
from ..kernels.rounding import INTEGERS, NO_CLAMP, Clamp


class Formula:
    """Wraps a value, so that Python's operators build `graph` operators."""

    def __init__(self, builder: GraphBuilder, value: SSAValue) -> None:
        self.builder, self.value = builder, value

    def apply(self, kind: type[graph.LayerOp], *others: SSAValue, **params: Any) -> "Formula":
        return Formula(self.builder, self.builder.add(kind, self.value, *others, **params))

    def binary(self, function: str, other: "Operand") -> "Formula":
        b = other.value if isinstance(other, Formula) else other
        return Formula(self.builder, self.builder.binary(function, self.value, b))

    def cast(self, dtype: str) -> "Formula":
        return Formula(self.builder, self.builder.cast(self.value, dtype))

    def __add__(self, other: "Operand") -> "Formula":
        return self.binary("add", other)

    def __sub__(self, other: "Operand") -> "Formula":
        return self.binary("sub", other)

    def __mul__(self, other: "Operand") -> "Formula":
        return self.binary("mul", other)

    def __truediv__(self, other: "Operand") -> "Formula":
        return self.binary("div", other)

    def then(self, function: str) -> "Formula":
        return self.apply(graph.UnaryOp, function=function)

    def clip(self, low: float, high: float) -> "Formula":
        return self.apply(graph.ClampOp, clamp=(low, high))


Operand = Formula | SSAValue | float | Array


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
    "reciprocal": lambda x, a, b: x.binary("pow", -1),
    "rsqrt": lambda x, a, b: x.binary("pow", -0.5),
    "selu": lambda x, alpha, beta: _exponential_unit(x, alpha) * beta,
    "silu": lambda x, a, b: x * x.then("sigmoid"),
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
        bias = Formula(builder, op.bias).cast("float32")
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
    indices = codes.cast("int32") - INTEGERS[op.x.dtype][0]
    table = builder.reinterpret(op.table, op.tensor.element)
    return builder.add(graph.GatherOp, table, indices.value, axis=0)


def by_squaring(op: graph.BinaryOp | graph.ReduceOp, builder: GraphBuilder) -> SSAValue:
    """Expand a squared difference or a Euclidean norm."""
    x = Formula(builder, op.operands[0])
    if isinstance(op, graph.BinaryOp):
        difference = x - op.rhs
        return _clamped(difference * difference, op)
    return _clamped((x * x).apply(graph.ReduceOp, function="sum", axes=op.axes).then("sqrt"), op)


def by_moments(op: graph.NormalizeOp, builder: GraphBuilder) -> SSAValue:
    x = Formula(builder, op.input)
    if op.norm == "standard":
        x = x - x.apply(graph.MeanOp, axes=op.axes)
    if op.norm in ("standard", "rms"):
        mean_square = (x * x).apply(graph.MeanOp, axes=op.axes)
        return _clamped(x / (mean_square + op.epsilon).then("sqrt"), op)
    sizes = x.then("abs") if op.norm == "l1" else x
    length = sizes.apply(graph.ReduceOp, function="sum" if op.norm == "l1" else "l2", axes=op.axes)
    return _clamped(x / length.clip(max(op.epsilon, 1e-30), inf), op)


def _quarter_turn(x: SSAValue, interleaved: bool, builder: GraphBuilder) -> SSAValue:
    shape = tensor_of(x).shape
    pairs = builder.reshape(x, (*shape[:-1], shape[-1] // 2, 2)) if interleaved else x
    axis = tensor_of(pairs).rank - 1
    first, second = builder.split(pairs, axis, [tensor_of(pairs).shape[-1] // 2] * 2)
    return builder.reshape(builder.concat([builder.unary("neg", second), first], axis), shape)


def in_pieces(op: graph.RowOp, builder: GraphBuilder) -> SSAValue:
    """As `graph-recognize` finds it again."""
    if is_quantized(op):
        return in_float(op, builder)
    x = Formula(builder, op.operands[0])
    if isinstance(op, graph.LayerNormOp):
        ones = graph.constant_array(op.prescale)
        x = x if ones is not None and (ones == 1).all() else x * op.prescale
        y = x.apply(graph.NormalizeOp, norm=op.norm, axes=[op.x.rank - 1], epsilon=op.epsilon)
        return _clamped(y * op.gain + op.shift, op)
    if isinstance(op, graph.RotaryOp):
        turned = Formula(builder, _quarter_turn(op.input, op.interleaved, builder))
        return _clamped(x * op.cosines + turned * op.sines, op)
    assert isinstance(op, graph.MaskedSoftmaxOp)
    y = ((x if op.beta == 1 else x * op.beta) + op.mask).apply(graph.SoftmaxOp)
    if op.guard:
        zero = Formula(builder, builder.constant(np.zeros((), op.tensor.dtype)))
        y = zero.apply(graph.SelectOp, y.value, y.binary("not_equal", y).value)
    return _clamped(y, op)


def by_neighbours(op: graph.LocalResponseOp, builder: GraphBuilder) -> SSAValue:
    x, last, channels = Formula(builder, op.input), op.x.rank - 1, op.x.shape[-1]
    zeros = (0,) * last
    squares = (x * x).apply(graph.PadOp, before=(*zeros, op.before), after=(*zeros, op.after))
    total, *rest = (
        Formula(builder, builder.take(squares.value, last, range(n, n + channels)))
        for n in range(op.before + op.after + 1)
    )
    base = sum(rest, total) * op.alpha + op.bias
    return _clamped(x * base.binary("pow", -op.beta), op)


def by_transposing(op: graph.BlocksOp, builder: GraphBuilder) -> SSAValue:
    shape, order = op.make_kernel(Blocks).as_transpose(op.x.shape, op.tensor.shape)
    moved = builder.transpose(builder.reshape(op.input, shape), order)
    return builder.reshape(moved, op.tensor.shape)


def by_picking_pixels(op: graph.ResizeOp, builder: GraphBuilder) -> SSAValue:
    x, sources = Formula(builder, op.input), op.sources()
    for axis, at in ((2, np.array(sources["columns"])), (1, np.array(sources["rows"]))):
        indices = (builder.constant(f(at).astype(np.int32)) for f in (np.floor, np.ceil))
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
            return Formula(builder, padded).apply(type(op), size=op.size, stride=op.stride)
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
            y = y.binary("max", tap) if greatest else y + tap
        return y

    y = pooled(op.input)
    if not greatest:
        y = y / pooled(builder.constant(np.ones((1, *op.x.shape[1:3], 1), np.float32)))
    return _clamped(y, op)


def by_steps(op: graph.LstmOp, builder: GraphBuilder) -> list[SSAValue]:
    (batch, steps, features), units = tensor_of(op.input).shape, tensor_of(op.hidden).shape[1]
    rows = builder.reshape(op.input, (batch * steps, features))
    fed = builder.add(graph.DenseOp, rows, op.filter, op.bias)
    fed = builder.reshape(fed, (batch, steps * 4 * units))
    hidden, cell = Formula(builder, op.hidden), Formula(builder, op.cell)
    outputs: list[SSAValue] = []
    for share in builder.split(fed, 1, [4 * units] * steps):
        no_bias = builder.constant(np.zeros(4 * units, np.float32))
        past = hidden.apply(graph.DenseOp, op.recurrent_filter, no_bias)
        gates = builder.split((past + share).value, 1, [units] * 4)
        admit, forget, candidate, emit = (Formula(builder, gate) for gate in gates)
        cell = forget.then("sigmoid") * cell + admit.then("sigmoid") * candidate.then("tanh")
        cell = cell.clip(-op.cell_clip, op.cell_clip) if op.cell_clip else cell
        hidden = emit.then("sigmoid") * cell.then("tanh")
        outputs.append(hidden.value)
    sequence = builder.reshape(builder.add(graph.ConcatOp, *outputs, axis=1), (batch, steps, units))
    return [sequence, hidden.value, cell.value]
