"""Operators that rearrange elements."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, tensor_of
from ...kernels.base import require
from ...kernels.elementwise import all_codes
from ...kernels.rounding import round_away
from ..builder import normal_axis
from .importer import Converter, Node


def _reshape(node: Node) -> SSAValue:
    return node.builder.reshape(node.input(), node.result.shape)


def _transpose(node: Node) -> SSAValue:
    permutation = [normal_axis(axis, node.tensor().rank) for axis in node.integers(1)]
    return node.add(graph.TransposeOp, node.input(), permutation=permutation)


def _pad(node: Node) -> SSAValue:
    amounts, quant = node.integers(1), node.result.quant
    value = node.constant(2).flat[0].item() if node.has(2) else quant.zero_point if quant else 0
    before, after = amounts[::2], amounts[1::2]
    return node.add(graph.PadOp, node.input(), before=before, after=after, value=float(value))


def rescaled_for_concat(node: Node, value: SSAValue, element: Element) -> SSAValue:
    """TFLite joins uint8 tensors of unequal scales by rescaling in float32."""
    old, new = tensor_of(value).quant, element.quant
    if old is None or new is None or old == new or element.dtype != "uint8":
        return node.builder.reinterpret(value, element)
    with np.errstate(all="ignore"):
        scale = np.float32(old.scale) * (np.float32(1) / np.float32(new.scale))
        steps = all_codes("uint8").astype(np.float32) * scale + -old.zero_point * scale
        table = np.clip(round_away(steps) + new.zero_point, 0, 255).astype(np.uint8)
    return node.add(graph.LookupOp, value, node.builder.constant(table), element=element)


def _concatenate(node: Node) -> SSAValue:
    require(not node.option("FusedActivationFunction"), "it cannot have a fused activation")
    values = [rescaled_for_concat(node, value, node.result.element) for value in node.inputs()]
    axis = normal_axis(node.option("Axis"), node.tensor().rank)
    return node.add(graph.ConcatOp, *values, axis=axis)


def _slice(node: Node) -> SSAValue:
    start = node.integers(1)
    step = [1] * len(start)
    return node.add(graph.SliceOp, node.input(), shape=node.result.shape, start=start, step=step)


CONVERTERS: dict[str, Converter] = {
    "CONCATENATION": _concatenate,
    "EXPAND_DIMS": _reshape,
    "PAD": _pad,
    "PADV2": _pad,
    "RESHAPE": _reshape,
    "SLICE": _slice,
    "SQUEEZE": _reshape,
    "TRANSPOSE": _transpose,
}
