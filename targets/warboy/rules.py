"""Warboy's published operator rules, beyond the numeric limits in its machine description."""

from collections.abc import Sequence

from ...dialects import graph
from ...passes.target import Refusal, Rule

_AXES = ("batch", "height", "width", "channel")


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
    cut = [i for i, n in enumerate(op.x.shape) if op.tensor.shape[i] != n or op.step[i] != 1]
    return _height_or_channels("slices", cut, op.tensor.rank)


def pad_axes(op: graph.PadOp) -> Refusal | None:
    if op.tensor.rank > 1 and (amount := op.before[0] + op.after[0]):
        return Refusal(f"Warboy does not pad the batch axis, here by {amount}")
    return None


RULES: dict[type[graph.LayerOp], Sequence[Rule]] = {
    graph.ConcatOp: [concat_axis],
    graph.SliceOp: [slice_axes],
    graph.PadOp: [pad_axes],
}
