"""Element-wise operators."""

from functools import partial, reduce
from math import frexp, inf
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element
from ...kernels.base import ones
from ...kernels.elementwise import all_codes
from ...kernels.functions import COMPARISONS
from ...kernels.rounding import Clamp, multiplier, rescale
from ...kernels.tables import has_table
from .elementwise import ELEMENTWISE, Builtin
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


def _listed(builtin: Builtin, node: Node, **params: Any) -> SSAValue:
    tabulated = has_table(builtin.title, node.tensor().dtype)
    node.accept(*builtin.forms, *(ALL_CODES if tabulated else ()))
    if issubclass(builtin.kind, graph.PairOp):
        params["clamp"] = node.activation()
    operands = map(node.input, range(builtin.arity))
    return builtin.build(node.builder, *operands, element=node.element, **params)


def _gelu(node: Node) -> SSAValue:
    function = "gelu_tanh" if node.option("Approximate") else "gelu"
    return _listed(Builtin(function, ELEMENTWISE["GELU"].forms), node)


def _as_result(node: Node, index: int) -> SSAValue:
    """An input with the result's quantisation, for operators that ignore scales."""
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
    table = rescale(steps << 8, *multiplier(quant.scale)).astype(np.int32)
    return node.builder.lookup(value, table, Element("int32"))


def _compare(function: str, node: Node) -> SSAValue:
    return node.add(graph.BinaryOp, _comparable(node, 0), _comparable(node, 1), function=function)


def _select(node: Node) -> SSAValue:
    condition, rank = node.input(0), node.tensor(1).rank
    if node.operator.kind == "SELECT" and node.tensor(0).rank == 1 < rank:
        shape = node.tensor(0).shape + ones(node.tensor(1).shape[1:])
        condition = node.builder.reshape(condition, shape)
    return node.add(graph.SelectOp, _as_result(node, 1), _as_result(node, 2), condition)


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
    return node.builder.cast(plain, node.element.dtype)


CONVERTERS: dict[str, Converter] = {
    **{kind: partial(_listed, builtin) for kind, builtin in ELEMENTWISE.items()},
    **{function.upper(): partial(_compare, function) for function in COMPARISONS},
    "ADD": partial(_arithmetic, graph.AddOp),
    "ADD_N": _add_all,
    "CAST": _cast,
    "DEQUANTIZE": _dequantize,
    "ELU": partial(_listed, ELEMENTWISE["ELU"], alpha=1),
    "GELU": _gelu,
    "LEAKY_RELU": lambda node: _listed(ELEMENTWISE["LEAKY_RELU"], node, alpha=node.option("Alpha")),
    "MAXIMUM": partial(_extreme, "max"),
    "MINIMUM": partial(_extreme, "min"),
    "MUL": partial(_arithmetic, graph.MulOp),
    "QUANTIZE": _quantize,
    "RELU": partial(_relu, (0, inf)),
    "RELU6": partial(_relu, (0, 6)),
    "RELU_0_TO_1": partial(_relu, (0, 1)),
    "RELU_N1_TO_1": partial(_relu, (-1, 1)),
    "SELECT": _select,
    "SELECT_V2": _select,
    "SUB": partial(_arithmetic, graph.SubOp),
}
