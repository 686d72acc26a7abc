"""Element-wise operators."""

from functools import partial
from math import inf

from xdsl.ir import SSAValue

from ...dialects import graph
from ...kernels.rounding import Clamp
from .importer import Converter, Node, stored_clamp


def _arithmetic(kind: type[graph.ArithmeticOp], node: Node) -> SSAValue:
    element = node.result.element
    return node.add(kind, node.input(0), node.input(1), element=element, clamp=node.activation())


def _relu(real: Clamp, node: Node) -> SSAValue:
    element = node.result.element
    return node.add(graph.ClampOp, node.input(), element=element, clamp=stored_clamp(real, element))


def _quantize(node: Node) -> SSAValue:
    kind = graph.RequantizeOp if node.tensor().quant else graph.QuantizeOp
    return node.add(kind, node.input(), element=node.result.element)


def _dequantize(node: Node) -> SSAValue:
    return node.add(graph.DequantizeOp, node.input(), element=node.result.element)


CONVERTERS: dict[str, Converter] = {
    "ADD": partial(_arithmetic, graph.AddOp),
    "DEQUANTIZE": _dequantize,
    "MUL": partial(_arithmetic, graph.MulOp),
    "QUANTIZE": _quantize,
    "RELU": partial(_relu, (0, inf)),
    "RELU6": partial(_relu, (0, 6)),
    "RELU_0_TO_1": partial(_relu, (0, 1)),
    "RELU_N1_TO_1": partial(_relu, (-1, 1)),
    "SUB": partial(_arithmetic, graph.SubOp),
}
