"""Axon's published operator rules, beyond the numeric limits in its machine description."""

from collections.abc import Sequence

from ...dialects import graph
from ...dialects.ops import tensors_of
from ...dialects.tensors import tensor_of
from ...isa.views import ITEM_BYTES
from ...passes.dfg.layouts import free_reshape
from ...passes.target import Refusal, Rule
from ...support.text import dimensions
from .layout import axon_strides


def symmetric_weights(op: graph.WeightedOp) -> Refusal | None:
    quant = tensor_of(op.filter).quant
    if op.x.dtype == "int8" and quant and any(quant.zero_points):
        return Refusal(
            f"Axon needs weights with zero point 0, not {max(quant.zero_points, key=abs)}",
            "quantise the weights symmetrically",
        )
    return None


def direct_dilation(op: graph.ConvOp) -> Refusal | None:
    if op.dilation[0] > 1 or (op.dilation[1] > 1 and op.tensor.shape[2] > 1):
        return Refusal(
            f"Axon dilates only along the width and to an output of width 1; here the dilation is "
            f"{dimensions(op.dilation)} and the width {op.tensor.shape[2]}",
            "express the dilation by space-to-batch",
        )
    return None


def spatial_mean(op: graph.MeanOp) -> Refusal | None:
    spatial = set(range(1, op.x.rank - 1))
    if others := [axis for axis in op.axes if axis not in spatial and op.x.shape[axis] > 1]:
        return Refusal(f"Axon averages over height and width only, not over axis {others[0]}")
    return None


def spatial_broadcast(op: graph.ArithmeticOp) -> Refusal | None:
    channels = op.tensor.shape[-1:]
    for value, tensor in zip(op.operands, tensors_of(op.operands), strict=True):
        if tensor.shape[-1:] != channels and not isinstance(value.owner, graph.ConstantOp):
            return Refusal(
                f"Axon broadcasts over height and width only, not {dimensions(tensor.shape)} "
                f"to {dimensions(op.tensor.shape)}"
            )
    return None


def channel_padding_only(op: graph.PadOp) -> Refusal | None:
    """Spatial padding before a convolution has become part of it by now."""
    if padded := [i for i in range(op.x.rank - 1) if op.before[i] or op.after[i]]:
        return Refusal(
            f"Axon pads axis {padded[0]} only as part of a convolution that follows",
            "put a convolution straight after the padding",
        )
    return None


def reshape_moves_nothing(op: graph.ReshapeOp) -> Refusal | None:
    old, new = op.x, op.tensor
    layouts = axon_strides(old.shape, old.dtype), new.shape, axon_strides(new.shape, new.dtype)
    if free_reshape(old.shape, *layouts, ITEM_BYTES[old.dtype]) is None:
        return Refusal(
            f"Axon's CPU does a reshape that moves data, as {dimensions(old.shape)} to "
            f"{dimensions(new.shape)} does"
        )
    return None


def on_the_cpu(op: graph.LayerOp) -> Refusal:
    return Refusal(f"Axon leaves {op.title} to its CPU")


RULES: dict[type[graph.LayerOp], Sequence[Rule]] = {
    graph.WeightedOp: [symmetric_weights],
    graph.ConvOp: [direct_dilation],
    graph.MeanOp: [spatial_mean],
    graph.ArithmeticOp: [spatial_broadcast],
    graph.PadOp: [channel_padding_only],
    graph.ReshapeOp: [reshape_moves_nothing],
    graph.SoftmaxOp: [on_the_cpu],
    graph.LookupOp: [on_the_cpu],
}
