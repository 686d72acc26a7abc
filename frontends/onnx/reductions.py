"""Reductions, normalisations and softmax."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ..reader import Unsupported, normal_axis
from .loading import onnx
from .node import Converter, Node


def reduced(node: Node, function: str, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    if function == "log_sum_exp":
        return _log_sum_exp(node, x, axes)
    if function == "mean":
        return node.add(graph.MeanOp, x, axes=list(axes))
    return node.add(graph.ReduceOp, x, function=function, axes=list(axes))


def _log_sum_exp(node: Node, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    largest = float(np.finfo(np.float32).max)
    peak = node.add(graph.ClampOp, reduced(node, "max", x, axes), clamp=(-largest, largest))
    total = reduced(node, "sum", node.unary("exp", node.binary("sub", x, peak)), axes)
    return node.binary("add", node.unary("log", total), peak)


def reduce(function: str, node: Node, before: str = "", after: str = "") -> SSAValue:
    rank, given = len(node.shape()), node.integers("axes", 1)
    every = () if node.attribute("noop_with_empty_axes", 0) else range(rank)
    axes = sorted({normal_axis(axis, rank) for axis in given or every})
    x = node.unary(before, node.input()) if before else node.input()
    y = reduced(node, function, x, axes)
    y = node.unary(after, y) if after else y
    return y if node.attribute("keepdims", 1) else node.builder.squeeze(y, axes)


def global_pool(function: str, node: Node) -> SSAValue:
    return reduced(node, function, node.input(), range(2, len(node.shape())))


def _arg_extreme(function: str, node: Node) -> SSAValue:
    axes, last = [node.axis(0)], bool(node.attribute("select_last_index", 0))
    y = node.add(graph.ArgExtremeOp, node.data(), function=function, axes=axes, last=last)
    return y if node.attribute("keepdims", 1) else node.builder.squeeze(y, axes)


def _along(node: Node, axis: int, apply: Callable[[SSAValue], SSAValue]) -> SSAValue:
    """Apply an operator of the last axis along another."""
    order = [*(other for other in range(len(node.shape())) if other != axis), axis]
    y = apply(node.builder.transpose(node.input(), order))
    return node.builder.transpose(y, np.argsort(order).tolist())


def softmax(node: Node, *, log: bool = False) -> SSAValue:
    apply = partial(node.add, graph.SoftmaxOp, log=log)
    if node.opset >= 13:
        return _along(node, node.axis(-1), apply)
    shape, axis = node.shape(), node.axis(1)  # It used to flatten all axes from that one on.
    rows = node.builder.reshape(node.input(), (*shape[:axis], prod(shape[axis:])))
    return node.builder.reshape(apply(rows), shape)


def _local_response(node: Node) -> SSAValue:
    size = node.attribute("size", 0)
    params = {"before": (size - 1) // 2, "after": size // 2, "bias": node.attribute("bias", 1.0)}
    params |= {"alpha": node.attribute("alpha", 1e-4) / size, "beta": node.attribute("beta", 0.75)}
    return _along(node, 1, partial(node.add, graph.LocalResponseOp, **params))


def _batch_norm(node: Node) -> SSAValue:
    # Before opset 14, training is told by the statistics among the outputs.
    training = node.attribute("training_mode", 0) or (node.opset < 14 and node.outputs > 1)
    if training or not node.attribute("spatial", 1):
        raise Unsupported("npuc has batch normalisation for inference only, by channel")

    def statistic(index: int) -> SSAValue:
        """Quantisers store these as codes too, which would keep them from being folded."""
        value = node.input(index)
        if (array := graph.real_constant(value)) is not None:
            value = node.builder.constant(array)
        return node.cast(value, node.dtype())

    x = node.input()
    gain, shift, mean, variance = map(statistic, range(1, 5))
    spread = node.unary("sqrt", node.binary("add", variance, node.attribute("epsilon", 1e-5)))
    gain = node.binary("div", gain, spread)
    return _affine(node, x, gain, node.binary("sub", shift, node.binary("mul", mean, gain)))


def _affine(node: Node, x: SSAValue, gain: SSAValue, shift: SSAValue) -> SSAValue:
    rank = max(tensor_of(x).rank, 2)
    scaled = node.binary("mul", x, node.along(gain, 1, rank))
    return node.binary("add", scaled, node.along(shift, 1, rank))


def _normalize(node: Node, x: SSAValue, first_axis: int, norm: str = "standard") -> SSAValue:
    axes, epsilon = list(range(first_axis, tensor_of(x).rank)), node.attribute("epsilon", 1e-5)
    return node.add(graph.NormalizeOp, x, norm=norm, axes=axes, epsilon=epsilon)


def layer_norm(norm: str, node: Node) -> list[SSAValue]:
    x, axis = node.input(), node.axis(-1)
    y = node.binary("mul", node.cast(_normalize(node, x, axis, norm), node.dtype(1)), node.input(1))
    y = node.plus(y, 2)
    in_float32 = node.attribute("stash_type", 1) == onnx.TensorProto.FLOAT
    if node.outputs == 1 or norm != "standard" or not in_float32:
        return [y]
    axes = range(axis, len(node.shape()))
    mean = reduced(node, "mean", x, axes)
    variance = reduced(node, "mean", node.binary("squared_difference", x, mean), axes)
    padded = node.binary("add", variance, node.attribute("epsilon", 1e-5))
    return [y, *(node.cast(value, "float32") for value in (mean, node.unary("rsqrt", padded)))]


def _instance_norm(node: Node) -> SSAValue:
    return _affine(node, _normalize(node, node.input(), 2), node.input(1), node.input(2))


def _group_norm(node: Node) -> SSAValue:
    shape, groups = node.shape(), node.attribute("num_groups", 0)
    if node.shape(1) != shape[1:2]:
        raise Unsupported("npuc needs its scale to be by channel")
    grouped = node.builder.reshape(node.input(), (shape[0], groups, shape[1] // groups, *shape[2:]))
    y = node.builder.reshape(_normalize(node, grouped, 2), shape)
    return _affine(node, y, node.input(1), node.input(2))


def _lp_normalize(node: Node) -> SSAValue:
    norm = f"l{node.attribute('p', 2)}"
    return node.add(graph.NormalizeOp, node.input(), norm=norm, axes=[node.axis(-1)])


CONVERTERS: dict[str, Converter] = {
    "ArgMax": partial(_arg_extreme, "max"),
    "ArgMin": partial(_arg_extreme, "min"),
    "BatchNormalization": _batch_norm,
    "GlobalAveragePool": partial(global_pool, "mean"),
    "GlobalMaxPool": partial(global_pool, "max"),
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response,
    "LayerNormalization": partial(layer_norm, "standard"),
    "LogSoftmax": partial(softmax, log=True),
    "LpNormalization": _lp_normalize,
    "RMSNormalization": partial(layer_norm, "rms"),
    "ReduceL1": partial(reduce, "sum", before="abs"),
    "ReduceL2": partial(reduce, "l2"),
    "ReduceLogSum": partial(reduce, "sum", after="log"),
    "ReduceLogSumExp": partial(reduce, "log_sum_exp"),
    "ReduceMax": partial(reduce, "max"),
    "ReduceMean": partial(reduce, "mean"),
    "ReduceMin": partial(reduce, "min"),
    "ReduceProd": partial(reduce, "prod"),
    "ReduceSum": partial(reduce, "sum"),
    "ReduceSumSquare": partial(reduce, "sum", before="square"),
    "SimplifiedLayerNormalization": partial(layer_norm, "rms"),
    "Softmax": softmax,
}
