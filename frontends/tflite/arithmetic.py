"""Element-wise operators."""

from functools import partial, reduce
from math import frexp, inf

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, tensor_of
from ...kernels.base import ones
from ...kernels.elementwise import all_codes
from ...kernels.rounding import Clamp, multiplier, rescale
from ...kernels.tables import has_table
from .node import ALL_CODES, BYTE_CODES, FLOAT, NUMBERS, Converter, Node, expect, form_of
from .tensors import stored_clamp


def _arithmetic(kind: type[graph.ArithmeticOp], node: Node) -> SSAValue:
    node.accept(*NUMBERS, *ALL_CODES)
    if node.option("PotScaleInt16") and node.element.dtype == "int16":
        elements = node.tensor(0), node.tensor(1), node.element
        scales = {element.quant.scale for element in elements if element.quant}
        shifts = len(scales) > 1 and all(frexp(scale)[0] == 0.5 for scale in scales)
        expect(not shifts, "it rescales by shifting")
    return node.add(
        kind, node.input(0), node.input(1), element=node.element, clamp=node.activation()
    )


def _add_all(node: Node) -> SSAValue:
    node.accept(*NUMBERS)
    return reduce(lambda a, b: node.add(graph.AddOp, a, b), node.inputs())


def _binary(function: str, forms: tuple[str, ...], node: Node) -> SSAValue:
    node.accept(*forms)
    return node.add(
        graph.BinaryOp,
        node.input(0),
        node.input(1),
        element=node.element,
        function=function,
        clamp=node.activation(),
    )


def _as_result(node: Node, index: int) -> SSAValue:
    """For the operators that pick among codes with no regard to their scales."""
    return node.builder.reinterpret(node.input(index), node.element)


def _extreme(function: str, node: Node) -> SSAValue:
    return node.add(graph.BinaryOp, _as_result(node, 0), _as_result(node, 1), function=function)


def _comparable(node: Node, index: int) -> SSAValue:
    """TFLite compares 8-bit codes as real values with 8 fraction bits."""
    value, (dtype, quant) = node.input(index), node.tensor(index).element
    if quant is None:
        return value
    expect(form_of(Element(dtype, quant)) in BYTE_CODES, f"it takes quantised {dtype}")
    expect(quant.scale < 1, f"the scale {quant.scale:g} is not below 1")
    steps = all_codes(dtype).astype(np.int64) - quant.zero_point
    table = node.builder.constant(rescale(steps << 8, *multiplier(quant.scale)).astype(np.int32))
    return node.add(graph.LookupOp, value, table, element=Element("int32"))


def _compare(function: str, node: Node) -> SSAValue:
    return node.add(graph.BinaryOp, _comparable(node, 0), _comparable(node, 1), function=function)


def _select(node: Node) -> SSAValue:
    condition, rank = node.input(0), node.tensor(1).rank
    if node.operator.kind == "SELECT" and node.tensor(0).rank == 1 < rank:
        shape = node.tensor(0).shape + ones(node.tensor(1).shape[1:])
        condition = node.builder.reshape(condition, shape)
    return node.add(graph.SelectOp, _as_result(node, 1), _as_result(node, 2), condition)


def _unary(function: str, node: Node, forms: tuple[str, ...] = FLOAT, alpha: float = 0) -> SSAValue:
    node.accept(*forms, *(ALL_CODES if has_table(function, node.tensor().dtype) else ()))
    return node.add(
        graph.UnaryOp, node.input(), element=node.element, function=function, alpha=alpha
    )


def _relu(real: Clamp, node: Node) -> SSAValue:
    node.accept(*FLOAT, *ALL_CODES)
    clamp = stored_clamp(real, node.element)
    return node.add(graph.ClampOp, node.input(), element=node.element, clamp=clamp)


def _quantize(node: Node) -> SSAValue:
    source = form_of(node.tensor().element)
    expect(source in (*FLOAT, *ALL_CODES), f"it takes {source}")
    expect(len(node.result.scales) <= 1, "it has a scale for each channel")
    expect(node.element.dtype != "int32", "it gives int32")
    kind = graph.RequantizeOp if node.tensor().quant else graph.QuantizeOp
    return node.add(kind, node.input(), element=node.element)


def _dequantize(node: Node) -> SSAValue:
    node.take_as_weights(0)
    if node.record(0).blocks:
        node.accept(*FLOAT)
        return node.input()
    kind = graph.CastOp if node.tensor().dtype == "float16" else graph.DequantizeOp
    return node.add(kind, node.input(), element=node.element)


def _cast(node: Node) -> SSAValue:
    plain = node.builder.reinterpret(node.input(), Element(node.tensor().dtype))
    dtype = node.element.dtype
    if tensor_of(plain).dtype == dtype:
        return plain
    return node.add(graph.CastOp, plain, element=Element(dtype))


_OF_REALS = (
    "CEIL", "COS", "EXP", "FLOOR", "HARD_SWISH", "LOG", "ROUND", "RSQRT", "SIN", "SQRT", "TANH",
)  # fmt: skip
_OF_NUMBERS = ("ABS", "NEG", "SIGN", "SQUARE")
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")

CONVERTERS: dict[str, Converter] = {
    **{kind: partial(_unary, kind.lower()) for kind in _OF_REALS},
    **{kind: partial(_unary, kind.lower(), forms=NUMBERS) for kind in _OF_NUMBERS},
    **{kind: partial(_compare, kind.lower()) for kind in _COMPARISONS},
    "ADD": partial(_arithmetic, graph.AddOp),
    "ADD_N": _add_all,
    "CAST": _cast,
    "DEQUANTIZE": _dequantize,
    "DIV": partial(_binary, "div", NUMBERS),
    "ELU": partial(_unary, "elu", alpha=1),
    "FLOOR_DIV": partial(_binary, "floor_div", NUMBERS),
    "FLOOR_MOD": partial(_binary, "mod", NUMBERS),
    "GELU": lambda node: _unary("gelu_tanh" if node.option("Approximate") else "gelu", node),
    "LEAKY_RELU": lambda node: _unary("leaky_relu", node, alpha=node.option("Alpha")),
    "LOGICAL_AND": partial(_binary, "and", ("bool",)),
    "LOGICAL_NOT": partial(_unary, "not", forms=("bool",)),
    "LOGICAL_OR": partial(_binary, "or", ("bool",)),
    "LOGISTIC": partial(_unary, "sigmoid"),
    "MAXIMUM": partial(_extreme, "max"),
    "MINIMUM": partial(_extreme, "min"),
    "MUL": partial(_arithmetic, graph.MulOp),
    "POW": partial(_binary, "pow", NUMBERS),
    "PRELU": partial(_binary, "prelu", (*FLOAT, *BYTE_CODES)),
    "QUANTIZE": _quantize,
    "RELU": partial(_relu, (0, inf)),
    "RELU6": partial(_relu, (0, 6)),
    "RELU_0_TO_1": partial(_relu, (0, 1)),
    "RELU_N1_TO_1": partial(_relu, (-1, 1)),
    "SELECT": _select,
    "SELECT_V2": _select,
    "SQUARED_DIFFERENCE": partial(_binary, "squared_difference", (*NUMBERS, "quantised int8")),
    "SUB": partial(_arithmetic, graph.SubOp),
}
