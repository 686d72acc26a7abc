"""Convolutions, dense layers, pools and other operators over whole axes."""

from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels.base import require, require_rank
from ...kernels.windows import Padding, Window
from ..builder import normal_axis
from .importer import Converter, Node

_SAME = 0


def _padding(node: Node, window: Window) -> Padding:
    require_rank("input", node.tensor().spec, 4)
    if node.option("Padding") == _SAME:
        return window.same_padding(node.tensor().shape[1:3])
    return 0, 0, 0, 0


def _bias(node: Node, channels: int) -> SSAValue:
    if node.has(2):
        return node.builder.reshape(node.input(2), (channels,))
    return node.builder.constant(np.zeros(channels, "int32" if node.result.quant else "float32"))


def _convolve(node: Node, kind: type[graph.SlidingOp], **params: Any) -> SSAValue:
    weights = node.tensor(1)
    require_rank("filter", weights.spec, 4)
    stride = node.option("StrideH"), node.option("StrideW")
    dilation = node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)
    return node.add(
        kind,
        node.input(0),
        node.input(1),
        _bias(node, weights.shape[kind.CHANNEL_AXIS]),
        element=node.result.element,
        stride=stride,
        dilation=dilation,
        padding=_padding(node, Window((weights.shape[1], weights.shape[2]), stride, dilation)),
        clamp=node.activation(),
        **params,
    )


def _conv(node: Node) -> SSAValue:
    groups = prod(node.tensor(0).shape[3:]) // prod(node.tensor(1).shape[3:])
    return _convolve(node, graph.ConvOp, groups=max(groups, 1))


def _fully_connected(node: Node) -> SSAValue:
    x, weights = node.tensor(0), node.tensor(1)
    require_rank("filter", weights.spec, 2)
    require(node.option("WeightsFormat") == 0, "npuc does not read shuffled weights")
    outputs, depth = weights.shape
    y = node.add(
        graph.DenseOp,
        node.builder.reshape(node.input(0), (max(prod(x.shape) // depth, 1), depth)),
        node.input(1),
        _bias(node, outputs),
        element=node.result.element,
        rounding="away",
        clamp=node.activation(),
    )
    return node.builder.reshape(y, (*x.shape[:-1], outputs)) if node.option("KeepNumDims") else y


def _pool(kind: type[graph.PoolOp], node: Node) -> SSAValue:
    size = node.option("FilterHeight"), node.option("FilterWidth")
    stride = node.option("StrideH"), node.option("StrideW")
    padding = _padding(node, Window(size, stride))
    clamp = node.activation()
    return node.add(kind, node.input(), size=size, stride=stride, padding=padding, clamp=clamp)


def _mean(node: Node) -> SSAValue:
    axes = sorted({normal_axis(axis, node.tensor().rank) for axis in node.integers(1)})
    y = node.add(graph.MeanOp, node.input(), element=node.result.element, axes=axes)
    if node.option("KeepDims"):
        return y
    return node.builder.reshape(y, [n for i, n in enumerate(tensor_of(y).shape) if i not in axes])


def _softmax(node: Node) -> SSAValue:
    beta = node.option("Beta")
    return node.add(graph.SoftmaxOp, node.input(), element=node.result.element, beta=beta)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": partial(_pool, graph.AveragePoolOp),
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": lambda node: _convolve(node, graph.DepthwiseConvOp),
    "FULLY_CONNECTED": _fully_connected,
    "MAX_POOL_2D": partial(_pool, graph.MaxPoolOp),
    "MEAN": _mean,
    "SOFTMAX": _softmax,
}
