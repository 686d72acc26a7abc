"""Warboy's published operator rules, beyond the numeric limits in its machine description."""

from collections.abc import Sequence

from ...dialects import graph
from ...passes.target import Handover, Refusal, Rule

_AXES = ("batch", "height", "width", "channel")

LISTED = {
    "add", "average_pool", "broadcast", "concat", "conv", "conv_transpose", "dense",
    "depth_to_space", "depthwise_conv", "l2_normalize", "matmul", "max_pool", "mean", "mul", "pad",
    "pow", "prelu", "reduce_l2", "reduce_sum", "reinterpret", "reshape", "resize_linear",
    "resize_nearest", "slice", "softmax", "space_to_depth", "sub", "transpose",
}  # fmt: skip
"""The published operators, by their titles in `graph`. Any function of one code is a table."""

_LAST = "cut the model before it, and do this step in the application"
_DILATE = "give the convolution a dilation of up to 12 instead"
REMEDIES = {
    "arg_max": _LAST,
    "arg_min": _LAST,
    "batch_to_space": _DILATE,
    "div": "multiply by the reciprocal",
    "gather": "use slices, if the indices are fixed",
    "log_softmax": "use softmax, and take the logarithm in the application",
    "lstm": "quantise its float form with npuc, which makes it a loop of 8-bit layers",
    "max": "use a clip, if one operand is a single number",
    "min": "use a clip, if one operand is a single number",
    "reduce_max": "use a max pool",
    "space_to_batch": _DILATE,
    "squared_difference": "subtract, and multiply the difference by itself",
}


def listed(op: graph.ComputeOp) -> Refusal | None:
    if isinstance(op, graph.CastOp):
        return Handover(
            f"Warboy leaves a cast from {op.x.dtype} to {op.tensor.dtype} to the host",
            "make the tensor in the type that its users need",
        )
    if op.title in LISTED or isinstance(op, graph.PointwiseOp | graph.LookupOp):
        return None
    return Refusal(
        f"{op.title} is not among Warboy's operators",
        REMEDIES.get(op.title, "build it from listed operators, or move it to an end of the model"),
    )


def _height_or_channels(verb: str, axes: Sequence[int], rank: int) -> Refusal | None:
    for axis in axes:
        if rank == 4 and axis not in (1, 3):
            return Refusal(
                f"Warboy {verb} along height or channels, not along the {_AXES[axis]} axis",
                "lay the tensor out so that this axis is its height",
            )
    return None


def concat_axis(op: graph.ConcatOp) -> Refusal | None:
    return _height_or_channels("concatenates", [op.axis], op.tensor.rank)


def slice_axes(op: graph.SliceOp) -> Refusal | None:
    if op.split():
        return None
    cut = [i for i, n in enumerate(op.x.shape) if op.tensor.shape[i] != n or op.step[i] != 1]
    return _height_or_channels("slices", cut, op.tensor.rank)


def pad_axes(op: graph.PadOp) -> Refusal | None:
    if op.tensor.rank > 1 and (amount := op.before[0] + op.after[0]):
        return Refusal(
            f"Warboy does not pad the batch axis, here by {amount}",
            "lay the tensor out so that this axis is its height",
        )
    return None


RULES: dict[type[graph.ComputeOp], Sequence[Rule]] = {
    graph.ComputeOp: [listed],
    graph.ConcatOp: [concat_axis],
    graph.SliceOp: [slice_axes],
    graph.PadOp: [pad_axes],
}
