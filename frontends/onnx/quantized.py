"""Quantise, dequantise, and the QOperator forms.

A QOperator is read as the QDQ group that it stands for, and `graph-fuse-qdq` makes integer
operators of both forms alike.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, Quant, as_dtype, tensor_of
from ...kernels import Array
from ...kernels.base import require
from ...kernels.rounding import CODES, INTEGERS
from ...support.errors import NpucError
from ..reader import Unsupported, normal_axis
from . import arithmetic, images, products, reductions, shaping
from .loading import dtype_for, onnx
from .node import Converter, Node, Value

_PRUNED_SCALE = 2.0**-10
"""For weights whose scales are all zero. It only sets the steps in which a bias is stored."""


def _known_quant(node: Node) -> Quant | None:
    """The quantisation, if it is constant and of a form that an element type can hold."""
    if node.attribute("block_size", 0):
        raise Unsupported("npuc has no quantisation by blocks")
    scale, zero = node.known(1), node.known(2) if node.has(2) else np.array(0)
    axis = node.attribute("axis", 1)
    if scale is not None:
        _refuse_scales(scale[~np.isfinite(scale)])
    if scale is None or zero is None or (scale <= 0).any():
        return None
    return Quant.of(scale, zero, normal_axis(axis, len(node.shape())) if scale.size > 1 else None)


def _refuse_scales(bad: Array) -> None:
    if bad.size:
        raise NpucError(
            f"the scale {bad.flat[0]} is zero or not finite; a quantiser writes that for a "
            "tensor such as a mask of -inf, so make that finite or leave it in float"
        )


def _without_zero_scales(node: Node) -> Node:
    """A pruned channel has the scale 0. Zero points under any other scale are the same weights."""
    codes, scale, zero = node.known(0), node.known(1), node.known(2) if node.has(2) else np.array(0)
    if codes is None or scale is None or zero is None or scale.all() or scale.ndim > 1:
        return node
    axis = node.axis(1) if scale.size > 1 else None
    along = [-1 if n == axis else 1 for n in range(codes.ndim)]
    codes = np.where(scale.reshape(along) == 0, zero.reshape(along), codes).astype(codes.dtype)
    least = scale[scale > 0].min() if (scale > 0).any() else _PRUNED_SCALE
    return node.on(codes, np.where(scale == 0, least, scale).astype(scale.dtype), node.optional(2))


def _coefficient(node: Node, index: int) -> SSAValue:
    """A scale or zero point as reals that broadcast over the input."""
    value = node.cast(node.input(index), "float32")
    if tensor_of(value).spec.size == 1:
        return node.builder.reshape(value, ())
    return node.along(value, node.axis(1), len(node.shape()))


def quantize(node: Node) -> SSAValue:
    wanted = node.attribute("output_dtype", 0)
    dtype = node.dtype(2) if node.has(2) else dtype_for(wanted or onnx.TensorProto.UINT8)
    require(not wanted or dtype == dtype_for(wanted), "output_dtype is not its zero point's type")
    if node.attribute("precision", 0) not in (0, onnx.TensorProto.FLOAT):
        raise Unsupported("npuc has only the precision of float32")
    if (scale := node.known(1)) is not None:
        _refuse_scales(scale[scale == 0])
    if dtype is None or dtype not in INTEGERS:
        raise Unsupported("npuc lacks the type that it quantises to")
    x, quant = node.cast(node.input(), "float32"), _known_quant(node)
    if quant and quant.axis is None and dtype in CODES:
        return node.add(graph.QuantizeOp, x, element=Element(as_dtype(dtype), quant), ties="even")
    codes = node.unary("round", node.binary("div", x, _coefficient(node, 1)))
    codes = node.binary("add", codes, _coefficient(node, 2)) if node.has(2) else codes
    return node.cast(node.add(graph.ClampOp, codes, clamp=INTEGERS[dtype]), dtype)


def dequantize(node: Node) -> SSAValue:
    node = _without_zero_scales(node)
    quant, weights = _known_quant(node), node.known(0)
    if quant and weights is not None and weights.size and weights.dtype.name in INTEGERS:
        return node.add(graph.DequantizeOp, node.builder.constant(weights, quant))
    dtype = node.dtype()
    if quant and quant.axis is None and dtype in CODES:
        codes = node.builder.reinterpret(node.data(), Element(as_dtype(dtype), quant))
        return node.add(graph.DequantizeOp, codes)
    steps = node.cast(node.input(), "float32")
    steps = node.binary("sub", steps, _coefficient(node, 2)) if node.has(2) else steps
    return node.binary("mul", steps, _coefficient(node, 1))


def _dequantize_linear(node: Node) -> SSAValue:
    wanted = node.attribute("output_dtype", 0)
    if (dtype := dtype_for(wanted) if wanted else node.dtype(1)) is None:
        raise Unsupported("npuc lacks the type that it dequantises to")
    return node.cast(dequantize(node), dtype)


def dynamic_quantize(node: Node) -> list[SSAValue]:
    x, axes = node.real(), range(len(node.shape()))
    low, high = (
        node.builder.reshape(node.binary(side, reductions.reduced(node, side, x, axes), 0), ())
        for side in ("min", "max")
    )
    span = node.binary("sub", high, low)
    one = node.builder.constant(np.array(1, np.float32))
    scale = node.add(
        graph.SelectOp, node.binary("div", span, 255), one, node.binary("greater", span, 0)
    )
    zero = node.unary("round", node.unary("neg", node.binary("div", low, scale)))
    zero = node.cast(node.add(graph.ClampOp, zero, clamp=(0, 255)), "uint8")
    return [quantize(node.on(x, scale, zero)), scale, zero]


def _reals(node: Node, index: int, axis: int = 1) -> SSAValue:
    """The input at `index`, dequantised by the scale and zero point that follow it."""
    return dequantize(node.on(*map(node.optional, range(index, index + 3)), axis=axis))


def _codes(node: Node, y: Value, index: int, like: int = 0) -> SSAValue:
    """`y`, quantised by the scale at `index` and the zero point after it."""
    zero = node.optional(index + 1) if node.has(index + 1) else np.zeros((), node.dtype(like))
    return quantize(node.on(y, node.optional(index), zero))


def _bias(node: Node, index: int, factor: float = 1.0) -> SSAValue | None:
    """An integer bias is in units of the input's scale times the weights'."""
    if not node.has(index):
        return None
    units = node.binary("mul", node.builder.reshape(node.input(1), ()), node.input(4))
    return dequantize(node.on(node.optional(index), node.times(units, factor), axis=-1))


def _linear_conv(convolve: Converter, node: Node) -> SSAValue:
    y = convolve(node.on(_reals(node, 0), _reals(node, 3, axis=0), _bias(node, 8)))
    return _codes(node, _single(y), 6)


def _linear_matmul(node: Node) -> SSAValue:
    if max(len(node.shape(1)), len(node.shape(4))) > 1:
        raise Unsupported("npuc needs its scales to be scalars or vectors")
    return _codes(node, products.matmul(node.on(_reals(node, 0, -2), _reals(node, 3, -1))), 6)


def _linear_gemm(node: Node) -> SSAValue:
    weights = _reals(node, 3, axis=0 if node.attribute("transB", 0) else 1)
    bias = _bias(node, 6, node.attribute("alpha", 1.0))
    y = products.gemm(node.on(_reals(node, 0), weights, bias, beta=1.0))
    return _codes(node, y, 7) if node.has(7) else y


def _single(value: Value | Sequence[Value | None]) -> SSAValue:
    assert isinstance(value, SSAValue)
    return value


def _linear(convert: Converter, inputs: int, node: Node) -> SSAValue:
    """Each input with its scale and zero point, and then the output's."""
    reals = [_reals(node, 3 * index) for index in range(inputs)]
    return _codes(node, _single(convert(node.on(*reals))), 3 * inputs)


def _in_either_order(convert: Converter, node: Node) -> SSAValue:
    if not node.attribute("channels_last", 0):
        return _single(convert(node))
    rank, transpose = len(node.shape()), node.builder.transpose
    x = transpose(node.data(), (0, rank - 1, *range(1, rank - 1)))
    y = convert(node.on(x, *map(node.optional, range(1, len(node.operands)))))
    return transpose(_single(y), (0, *range(2, rank), 1))


def _linear_softmax(node: Node) -> SSAValue:
    node.opset = node.attribute("opset", 13)
    y = reductions.softmax(node.on(_reals(node, 0), axis=node.attribute("axis", -1)))
    return _codes(node, y, 3)


def _linear_concat(node: Node) -> SSAValue:
    reals = [_reals(node, index) for index in range(2, len(node.operands), 3)]
    return _codes(node, _single(shaping.CONVERTERS["Concat"](node.on(*reals))), 0, like=2)


def _linear_where(node: Node) -> SSAValue:
    y = node.add(graph.SelectOp, _reals(node, 1), _reals(node, 4), node.input(0))
    return _codes(node, y, 7, like=1)


_FLOAT: dict[str, Converter] = {
    **arithmetic.CONVERTERS,
    **reductions.CONVERTERS,
    # Unlike AveragePool, onnxruntime's QLinearAveragePool divides by the whole window.
    "AveragePool": partial(images.pool, graph.AveragePoolOp, counts_overhang=True),
}
_MICROSOFT: dict[str, Callable[[Node], SSAValue]] = {
    "DequantizeLinear": dequantize,
    "NhwcMaxPool": lambda node: _in_either_order(
        images.CONVERTERS["MaxPool"], node.on(node.data(), channels_last=1)
    ),
    "QGemm": _linear_gemm,
    "QLinearConcat": _linear_concat,
    "QLinearConv": partial(_linear_conv, partial(_in_either_order, images.convolve)),
    "QLinearSoftmax": _linear_softmax,
    "QLinearWhere": _linear_where,
    "QuantizeLinear": quantize,
    **{f"QLinear{name}": partial(_linear, _FLOAT[name], 2) for name in ("Add", "Mul")},
    **{
        f"QLinear{name}": partial(_linear, partial(_in_either_order, _FLOAT[name]), 1)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid")
    },
}

CONVERTERS: dict[str, Converter] = {
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": dynamic_quantize,
    "QLinearConv": partial(_linear_conv, images.convolve),
    "QLinearMatMul": _linear_matmul,
    "QuantizeLinear": quantize,
    **{f"com.microsoft.{name}": convert for name, convert in _MICROSOFT.items()},
}
