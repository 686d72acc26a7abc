"""Axon's published operator rules, beyond the numeric limits in its machine description."""

from collections.abc import Sequence

from ...dialects import graph
from ...dialects.ops import tensors_of
from ...dialects.tensors import tensor_of
from ...isa.views import ITEM_BYTES
from ...kernels.rounding import INTEGERS
from ...passes.legalize import signed_difference
from ...passes.target import Handover, Refusal, Rule
from ...planning.layouts import free_reshape
from ...support.text import dimensions
from .layout import axon_strides
from .machine import NOTES, TENSOR

ON_THE_NPU = {
    "add", "average_pool", "clamp", "concat", "conv", "dense", "depthwise_conv", "leaky_relu",
    "max_pool", "mean", "mul", "pad", "reinterpret", "requantize", "reshape", "slice", "transpose",
}  # fmt: skip
ON_THE_CPU = {"batch_to_space", "resize_nearest", "sigmoid", "softmax", "space_to_batch", "tanh"}
"""The published operators, by their titles in `graph`. The vendor rejects a model with another."""

_INTERRUPT = "put it at the end of the model, where it costs no interrupt"
_INT8_PORTS = "let the model take and give int8"
_LAST = "cut the model before it, and do this step in the application"
REMEDIES = {
    "arg_max": _LAST,
    "arg_min": _LAST,
    "broadcast": "it comes from TILE or an expansion; to enlarge an image, resize by nearest",
    "conv_transpose": "use a nearest-neighbour resize and a convolution",
    "div": "multiply by the reciprocal",
    "hard_swish": "train it with ReLU6",
    "log_softmax": "use softmax, and take the logarithm in the application",
    "lookup": "no listed operator gives this function or change of scale exactly, so avoid it",
    "matmul": "use a dense layer, if one operand is fixed",
    "prelu": "use leaky ReLU",
    "reduce_max": "use a max pool",
    "reduce_sum": "use a mean",
    "resize_linear": "resize by nearest neighbour",
    "sub": "multiply the second operand by -1, and add",
}
MAX_OPERANDS = 2
"""As documented. The vendor's tools take 4."""


def int8_only(op: graph.LayerOp) -> Refusal | None:
    """But a layer with weights may give int32, to an output or a softmax."""
    widens = isinstance(op, graph.WeightedOp | graph.SoftmaxOp)
    for tensor in (op.x, op.tensor):
        if tensor.dtype == "int8" or (widens and tensor.dtype == "int32"):
            continue
        if isinstance(op, graph.RequantizeOp) and op.x.dtype != op.tensor.dtype:
            reason = f"Axon leaves converting {op.x.dtype} to {op.tensor.dtype} to its CPU"
            return Handover(reason, _INT8_PORTS)
        if isinstance(op, graph.ReshapeOp | graph.TransposeOp):
            return Handover(f"a {op.title} of {tensor.dtype} stays on the CPU", _INT8_PORTS)
        if op.title in ON_THE_NPU | ON_THE_CPU:
            reason = f"Axon computes in int8, not {tensor.dtype}"
            if tensor.dtype == "uint8" and tensor.quant:
                if not (why := signed_difference(op)):
                    return Refusal(reason, "`npuc export` converts it exactly")
                reason += f", and {why}"
            return Refusal(reason, "quantise the layer to int8")
    return None


def listed(op: graph.LayerOp) -> Refusal | None:
    if op.title in ON_THE_CPU:
        return _too_large(op) or Handover(f"Axon leaves {op.title} to its CPU", _INTERRUPT)
    if op.title not in ON_THE_NPU:
        remedy = REMEDIES.get(op.title, "build it from listed operators, or cut the model there")
        return Refusal(f"{op.title} is not among Axon's operators", remedy)
    return None


def _too_large(op: graph.LayerOp) -> Refusal | None:
    """For what the machine's own limits miss: the CPU's layers, and tensors that are no images."""
    for shape in (op.x.shape, op.tensor.shape):
        names = ("channels", "width", "height") if len(shape) == 4 else ("width", "height")
        for name, size in zip(names, reversed(shape), strict=False):
            if size > TENSOR[name]:
                note = f" ({NOTES[name]})" if name in NOTES else ""
                return Refusal(
                    f"{name} {size} is above Axon's limit of {TENSOR[name]}{note}",
                    f"bring the {name} down to {TENSOR[name]}",
                )
    return None


def vector_size(op: graph.LayerOp) -> Refusal | None:
    """A dense layer has its own limits, and what is only renamed or rescaled is no layer."""
    free = graph.DenseOp | graph.ReshapeOp | graph.ReinterpretOp | graph.RequantizeOp
    return None if op.x.rank == 4 or isinstance(op, free) else _too_large(op)


def relu_only(op: graph.ClampingOp) -> Refusal | None:
    if (quant := op.tensor.quant) is None or op.tensor.dtype == "int32":
        return None
    (low, high), (least, most) = op.bounds, INTEGERS[op.tensor.dtype]
    six = quant.zero_point + 6 / quant.scale
    if low in (least, quant.zero_point) and (high == most or abs(high - six) <= 1):
        return None
    real = [(code - quant.zero_point) * quant.scale for code in (low, high)]
    return Refusal(
        f"Axon fuses ReLU and ReLU6 only, not a clamp to [{real[0]:.3g}, {real[1]:.3g}]",
        "quantise the result over that range, so that it needs no clamp",
    )


def fused_only(op: graph.ClampOp) -> Refusal:
    """graph-fuse has taken every activation that can be fused by now."""
    return Refusal(
        "Axon has ReLU and ReLU6 only fused into the layer before, and this one stands alone",
        "put it straight after a convolution, a dense layer or an addition, with the same scale",
    )


def merges_into_producer(op: graph.UnaryOp) -> Refusal | None:
    """Leaky ReLU is the one function that gets this far."""
    producer = op.input.owner
    if not isinstance(producer, graph.ComputeOp):
        fault = "there is none"
    elif isinstance(producer, graph.ClampingOp) and producer.bounds != INTEGERS[op.x.dtype]:
        fault = f"that {producer.title} has an activation already"
    else:
        return None
    return Refusal(
        f"Axon merges {op.title} into the layer before, and {fault}",
        "put it straight after a layer without an activation",
    )


def like_operands(op: graph.ConcatOp) -> Refusal | None:
    if len(op.operands) > MAX_OPERANDS:
        return Refusal(
            f"operand count {len(op.operands)} is above Axon's limit of {MAX_OPERANDS} "
            f"(its documents say {MAX_OPERANDS}, the stricter, where its tools take 4)",
            "concatenate in pairs",
        )
    for source in (operand.owner for operand in op.operands):
        if not isinstance(source, graph.ReinterpretOp | graph.RequantizeOp) or not source.x.quant:
            continue
        if isinstance(source, graph.ReinterpretOp) or "" != source.layer == op.layer:
            return Refusal(
                f"Axon joins tensors of one quantisation, not {source.x.element} "
                f"and {op.tensor.element}",
                "quantise the operands alike",
            )
    return None


def symmetric_weights(op: graph.WeightedOp) -> Refusal | None:
    quant = tensor_of(op.filter).quant
    if op.x.dtype == "int8" and quant and any(quant.zero_points):
        reason = f"Axon needs weights with zero point 0, not {max(quant.zero_points, key=abs)}"
        codes = graph.constant_array(op.filter)
        if codes is not None and len(quant.zero_points) == 1:
            low, high = (int(end) - quant.zero_point for end in (codes.min(), codes.max()))
            if max(-low, high) > 127:
                reason += f", and without it they span {low} to {high}, which takes a larger filter"
        return Refusal(reason, "quantise the weights symmetrically")
    return None


def one_row(op: graph.DenseOp) -> Refusal | None:
    """A reshape under the layer's own name is no operator of the source, but part of this one."""
    rows = op.input.owner
    if not isinstance(rows, graph.ReshapeOp) or op.layer not in rows.layer.split(";"):
        return None
    if op.layer and rows.x.rank == 4 and rows.x.shape[1] > 1 and rows.x.shape[3] == op.x.shape[1]:
        return Refusal(
            f"Axon's dense layer takes an image of height 1, not {rows.x.shape[1]}",
            "use a 1x1 convolution",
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
        return Refusal(
            f"Axon averages over height and width only, not over axis {others[0]}",
            "lay the tensor out so that this axis is its width",
        )
    return None


def spatial_broadcast(op: graph.ArithmeticOp) -> Refusal | None:
    channels = op.tensor.shape[-1:]
    for value, tensor in zip(op.operands, tensors_of(op.operands), strict=True):
        if tensor.shape[-1:] != channels and not isinstance(value.owner, graph.ConstantOp):
            return Refusal(
                f"Axon broadcasts over height and width only, not {dimensions(tensor.shape)} "
                f"to {dimensions(op.tensor.shape)}",
                "give both operands the same number of channels",
            )
    return None


def padded_axes(op: graph.PadOp) -> Refusal | None:
    padded = [i for i in range(op.x.rank) if op.before[i] or op.after[i]]
    outer = [axis for axis in padded if axis < op.x.rank - 1]
    users = [use.operation for use in op.result.uses]
    if not outer:
        return None
    if outer[0] == 0:
        return Refusal(
            f"Axon does not pad the batch axis, here by {op.before[0] + op.after[0]}",
            "lay the tensor out so that this axis is its channels",
        )
    if outer[0] == 1 and outer != padded:
        return Refusal(
            f"Axon cannot pad the height, here by {op.before[1] + op.after[1]}, with the channels",
            "pad the channels first, and the height in a layer of its own",
        )
    if users and all(isinstance(user, graph.SlidingOp) for user in users):
        return None
    if users and all(isinstance(user, graph.BlocksOp) for user in users):
        return Handover("Axon leaves space_to_batch, with its padding, to its CPU", _INTERRUPT)
    return Refusal(
        f"Axon pads axis {outer[0]} only as part of a convolution that follows",
        "put a convolution straight after the padding",
    )


def reshape_moves_nothing(op: graph.ReshapeOp) -> Refusal | None:
    old, new = op.x, op.tensor
    layouts = axon_strides(old.shape, old.dtype), new.shape, axon_strides(new.shape, new.dtype)
    if free_reshape(old.shape, *layouts, ITEM_BYTES[old.dtype]) is None:
        return Handover(
            f"Axon's CPU does a reshape that moves data, as {dimensions(old.shape)} to "
            f"{dimensions(new.shape)} does",
            _INTERRUPT,
        )
    return None


def experimental(op: graph.LstmOp) -> Handover:
    return Handover(
        "Axon's support for lstm is partial and experimental, so npuc runs it on the CPU",
        "unroll it into dense layers, with its state in variables",
    )


RULES: dict[type[graph.ComputeOp], Sequence[Rule]] = {
    graph.LayerOp: [int8_only, listed, vector_size],
    graph.LstmOp: [experimental],
    graph.ClampOp: [fused_only],
    graph.ClampingOp: [relu_only],
    graph.UnaryOp: [merges_into_producer],
    graph.ConcatOp: [like_operands],
    graph.WeightedOp: [symmetric_weights],
    graph.DenseOp: [one_row],
    graph.ConvOp: [direct_dilation],
    graph.MeanOp: [spatial_mean],
    graph.ArithmeticOp: [spatial_broadcast],
    graph.PadOp: [padded_axes],
    graph.ReshapeOp: [reshape_moves_nothing],
}
