"""Matrix products."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels.rounding import INTEGERS
from ..reader import Unsupported
from .node import Converter, Node


def _is_weights(value: SSAValue) -> bool:
    """Whether it is a constant, perhaps still to be dequantised and rearranged."""
    while isinstance(value.owner, graph.DequantizeOp | graph.TransposeOp | graph.ReshapeOp):
        value = value.owner.input
    return isinstance(value.owner, graph.ConstantOp)


def matmul(node: Node) -> SSAValue:
    (a, b), (left, right) = map(node.input, (0, 1)), map(node.shape, (0, 1))
    builder = node.builder
    b = builder.reshape(b, (*right, 1)) if len(right) == 1 else b
    shape = (*left[:-1], *right[1:])
    if len(right) <= 2 and _is_weights(b) and tensor_of(b).dtype == "float32":
        rows = builder.reshape(a, (prod(left[:-1]), left[-1]))
        bias = builder.constant(np.zeros(prod(right[1:]), np.float32))
        y = node.add(graph.DenseOp, rows, builder.transpose(b, (1, 0)), bias)
        return builder.reshape(y, shape)
    y = node.add(graph.MatMulOp, builder.reshape(a, (1, *left)) if len(left) == 1 else a, b)
    rank = tensor_of(y).rank
    return builder.squeeze(y, [rank - 2] * (len(left) == 1) + [rank - 1] * (len(right) == 1))


def gemm(node: Node) -> SSAValue:
    def operand(index: int, flipped: bool) -> SSAValue:
        return node.builder.transpose(node.input(index), (1, 0)) if flipped else node.input(index)

    a, flipped = node.input(), bool(node.attribute("transB", 0))
    if node.attribute("transA", 0):
        axes = list(range(len(node.shape())))
        a = node.builder.transpose(a, axes[:-2] + axes[-2:][::-1])
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if node.dtype() in INTEGERS and not (alpha.is_integer() and beta.is_integer()):
        raise Unsupported("npuc scales integers only by whole numbers")
    outputs = node.shape(1)[0 if flipped else 1]
    by_channel = node.has(2) and node.shape(2) in ((outputs,), (1, outputs))
    if by_channel and alpha == beta == 1 and node.dtype() == "float32" and len(node.shape()) == 2:
        bias = node.builder.reshape(node.input(2), (outputs,))
        return node.add(graph.DenseOp, a, operand(1, not flipped), bias)
    y = node.times(matmul(node.on(a, operand(1, flipped))), alpha)
    if not node.has(2) or beta == 0:
        return y
    return node.binary("add", y, node.times(node.input(2), beta))


def matmul_integer(node: Node) -> SSAValue:
    def centred(index: int) -> SSAValue:
        x = node.cast(node.input(index), "int32")
        if not node.has(index + 2):
            return x
        zero = node.cast(node.input(index + 2), "int32")
        by_row = index == 0 and len(node.shape(2)) == 1 and len(node.shape(0)) > 1
        return node.binary("sub", x, node.along(zero, 0, 2) if by_row else zero)

    return matmul(node.on(centred(0), centred(1)))


def _einsum(node: Node) -> SSAValue:
    """A transpose, a sum, or a batched matrix product of two operands."""
    equation, builder = node.attribute("equation", "").replace(" ", ""), node.builder
    given, arrow, wanted = equation.partition("->")
    terms, values = given.split(","), [node.input(i) for i in range(len(node.operands))]
    if len(terms) > 2 or any(len(set(term)) != len(term) or "." in term for term in terms):
        raise Unsupported("npuc has it for two operands, without an ellipsis or a diagonal")
    if not arrow:
        wanted = "".join(sorted(x for x in given if x != "," and given.count(x) == 1))
    sizes: dict[str, int] = {}
    for term, value in zip(terms, values, strict=True):
        for axis, size in zip(term, tensor_of(value).shape, strict=True):
            if sizes.setdefault(axis, size) != size:
                raise Unsupported("npuc does not broadcast its operands")

    def arranged(index: int, *groups: list[str]) -> SSAValue:
        term, kept = terms[index], [axis for group in groups for axis in group]
        summed = [term.index(axis) for axis in term if axis not in kept]
        value = values[index]
        value = node.add(graph.ReduceOp, value, function="sum", axes=summed) if summed else value
        value = builder.transpose(value, [*map(term.index, kept), *summed])
        return builder.reshape(value, [prod(sizes[axis] for axis in group) for group in groups])

    if len(terms) == 1:
        return arranged(0, *([axis] for axis in wanted))
    left, right = terms
    batch, inner = (
        [x for x in left if x in right and (x in wanted) == out] for out in (True, False)
    )
    rows, columns = ([x for x in term if x in wanted and x not in batch] for term in terms)
    a, b = arranged(0, batch, rows, inner), arranged(1, batch, inner, columns)
    order = [*batch, *rows, *columns]
    y = builder.reshape(node.add(graph.MatMulOp, a, b), [sizes[axis] for axis in order])
    return builder.transpose(y, [order.index(axis) for axis in wanted])


CONVERTERS: dict[str, Converter] = {
    "Einsum": _einsum,
    "Gemm": gemm,
    "MatMul": matmul,
    "MatMulInteger": matmul_integer,
}
