"""Operators over whole axes."""

from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, as_dtype
from ...kernels.base import require
from ..reader import normal_axis
from .node import ALL_CODES, BYTE_CODES, FLOAT, NUMBERS, Converter, Node, expect, form_of

_RANKED = ("float32", "int8", "uint8", "int16", "int32", "int64")


def _reduce(
    kind: type[graph.LayerOp], forms: tuple[str, ...], node: Node, **params: Any
) -> SSAValue:
    node.accept(*forms)
    keep = node.option("KeepDims")
    if not (axes := sorted(set(node.axes(1)))):
        expect(node.tensor().element == node.element, "it rescales over no axes")
        return node.input()
    y = node.add(kind, node.input(), element=node.element, axes=axes, **params)
    return y if keep else node.builder.squeeze(y, axes)


def _arg_extreme(function: str, node: Node) -> SSAValue:
    node.require_result_type("OutputType")
    axes = [normal_axis(node.integer(1), node.tensor().rank)]
    y = node.add(
        graph.ArgExtremeOp, node.input(), element=node.element, function=function, axes=axes
    )
    return node.builder.squeeze(y, axes)


def _top_k(node: Node) -> list[SSAValue]:
    x, count, shape = node.input(), node.integer(1), node.tensor().shape
    expect(node.tensor().dtype in _RANKED, f"it takes {node.tensor().dtype}")
    expect(count, "its result is empty")
    require(len(node.operator.outputs) == 2, "it needs two outputs")
    wanted = node.scope.subgraph.tensors[node.operator.outputs[1]].dtype
    expect(wanted in ("int16", "int32"), f"its indices are {wanted}")
    indices = node.add(graph.TopKOp, x, count=count)
    coordinates = node.builder.reshape(indices, (*shape[:-1], count, 1))
    values = node.add(graph.GatherNdOp, x, coordinates, batch_axes=len(shape) - 1)
    return [values, node.add(graph.CastOp, indices, element=Element(as_dtype(wanted)))]


def _softmax(node: Node) -> SSAValue:
    form = form_of(node.tensor().element)
    expect(form in (*FLOAT, *ALL_CODES), f"it takes {form}")
    return node.add(graph.SoftmaxOp, node.input(), element=node.element, beta=node.option("Beta"))


def _log_softmax(node: Node) -> SSAValue:
    node.accept(*FLOAT)
    return node.add(graph.SoftmaxOp, node.input(), log=True)


def _l2_normalize(node: Node) -> SSAValue:
    node.accept(*FLOAT, *BYTE_CODES)
    expect(not node.option("FusedActivationFunction"), "it has a fused activation")
    axes = [normal_axis(-1, node.tensor().rank)]
    return node.add(
        graph.NormalizeOp, node.input(), element=node.element, norm="l2", axes=axes, epsilon=1e-6
    )


def _local_response(node: Node) -> SSAValue:
    node.accept(*FLOAT)
    radius = node.option("Radius")
    expect(radius, "its window is empty")
    # The reference kernel's window stops one channel short, unlike TensorFlow's.
    terms = {key: node.option(key.title()) for key in ("bias", "alpha", "beta")}
    return node.add(graph.LocalResponseOp, node.input(), before=radius, after=radius - 1, **terms)


_ANY = (*NUMBERS, *ALL_CODES)

CONVERTERS: dict[str, Converter] = {
    "ARG_MAX": partial(_arg_extreme, "max"),
    "ARG_MIN": partial(_arg_extreme, "min"),
    "L2_NORMALIZATION": _l2_normalize,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "LOG_SOFTMAX": _log_softmax,
    "MEAN": partial(_reduce, graph.MeanOp, _ANY),
    "REDUCE_ALL": partial(_reduce, graph.ReduceOp, ("bool",), function="min"),
    "REDUCE_ANY": partial(_reduce, graph.ReduceOp, ("bool",), function="max"),
    "REDUCE_MAX": partial(_reduce, graph.ReduceOp, _ANY, function="max"),
    "REDUCE_MIN": partial(_reduce, graph.ReduceOp, _ANY, function="min"),
    "REDUCE_PROD": partial(_reduce, graph.ReduceOp, NUMBERS, function="prod"),
    "SOFTMAX": _softmax,
    "SUM": partial(_reduce, graph.ReduceOp, _ANY, function="sum"),
    "TOPK_V2": _top_k,
}
