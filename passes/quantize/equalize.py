"""Cross-layer equalisation: a channel is scaled up where it is made, and down where it is read."""

from dataclasses import dataclass
from math import inf

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...support.errors import NpucError
from .ranges import Gains, Ranges, tensor_names

_MOST_GAIN = 64.0


@dataclass
class _Group:
    """Tensors whose channels can be scaled together, and the layers around them."""

    values: list[SSAValue]
    makers: list[graph.WeightedOp]
    readers: list[graph.WeightedOp]
    ceiling: float = inf
    """The least upper clamp among them."""

    @property
    def channels(self) -> int:
        return tensor_of(self.values[0]).shape[-1]


def _has_constants(op: graph.WeightedOp) -> bool:
    fixed = all(graph.constant_array(x) is not None for x in (op.filter, op.bias))
    return fixed and op.x.dtype == tensor_of(op.filter).dtype == "float32"


def _scaled_alike(op: object) -> list[SSAValue]:
    """The operands that give a result `s` times as large if they all are, channel by channel."""
    if not isinstance(op, graph.LayerOp) or not op.operands or not op.tensor.rank:
        return []
    if any(tensor_of(x).shape[-1:] != op.tensor.shape[-1:] for x in op.operands):
        return []
    last = op.tensor.rank - 1
    match op:
        case graph.AddOp() | graph.SubOp() | graph.PoolOp() | graph.ResizeOp() | graph.ClampOp():
            passes = True
        case graph.ReshapeOp() | graph.ConcatOp():
            passes = True
        case graph.UnaryOp():
            passes = op.function == "leaky_relu"
        case graph.MeanOp():
            passes = last not in op.axes
        case graph.PadOp():
            passes = op.value == 0
        case graph.SliceOp():
            passes = op.step[last] == 1
        case graph.TransposeOp():
            passes = op.permutation[last] == last
        case _:
            passes = False
    return list(op.operands) * passes


def _group_of(first: SSAValue) -> tuple[_Group, bool]:
    """And whether every way in and out is a layer with weights."""
    group, closed = _Group([first], [], []), True
    known = {first}
    for value in group.values:
        maker = value.owner
        linked = _scaled_alike(maker)
        if isinstance(maker, graph.WeightedOp) and _has_constants(maker):
            group.makers.append(maker)
        else:
            closed &= bool(linked)
        if isinstance(maker, graph.ClampingOp):
            closed &= maker.clamp[0] in (0, -inf) and maker.clamp[1] > 0
            group.ceiling = min(group.ceiling, maker.clamp[1])
        for user in (use.operation for use in value.uses):
            if isinstance(user, graph.WeightedOp) and _has_constants(user):
                group.readers.append(user)
            elif _scaled_alike(user):
                linked.append(user.results[0])
            else:
                closed = False
        group.values += [x for x in dict.fromkeys(linked) if x not in known]
        known.update(linked)
    return group, closed and bool(group.makers and group.readers)


def input_channels(op: graph.WeightedOp) -> Array:
    """The channel of the input that each weight meets. It broadcasts to the filter."""
    shape, channels = tensor_of(op.filter).shape, op.x.shape[-1]
    if isinstance(op, graph.DenseOp):
        return np.arange(shape[1])[None] % channels
    if isinstance(op, graph.DepthwiseConvOp):
        return (np.arange(shape[3]) // (shape[3] // channels)).reshape(1, 1, 1, -1)
    firsts = np.arange(shape[0]) // (shape[0] * shape[3] // channels) * shape[3]
    return (firsts[:, None] + np.arange(shape[3]))[:, None, None]


def _array(value: SSAValue) -> Array:
    return np.asarray(graph.constant_array(value))


def _set(op: graph.WeightedOp, position: int, array: Array) -> None:
    constant = graph.ConstantOp.of(array.astype(np.float32))
    Rewriter.insert_op(constant, InsertPoint.before(op))
    old, op.operands[position] = op.operands[position], constant.result
    if not old.uses and isinstance(old.owner, graph.ConstantOp):
        Rewriter.erase_op(old.owner)


def _rescale(group: _Group, gains: Array) -> None:
    for op in group.makers:
        along = np.moveaxis(_array(op.filter), op.CHANNEL_AXIS, -1) * gains
        _set(op, 1, np.moveaxis(along, -1, op.CHANNEL_AXIS))
        _set(op, 2, _array(op.bias) * gains)
    for op in group.readers:
        _set(op, 1, _array(op.filter) / gains[input_channels(op)])


def _gains_by_weights(group: _Group) -> Array:
    """Each channel's greatest weight becomes the same on both sides (Nagel and others, 2019)."""
    made, read = np.zeros(group.channels), np.zeros(group.channels)
    for op in group.makers:
        sizes = np.abs(np.moveaxis(_array(op.filter), op.CHANNEL_AXIS, 0))
        made = np.maximum(made, sizes.reshape(group.channels, -1).max(1))
    for op in group.readers:
        sizes = np.abs(_array(op.filter))
        np.maximum.at(read, np.broadcast_to(input_channels(op), sizes.shape), sizes)
    live = (made > 0) & (read > 0)
    gains = np.sqrt(np.where(live, read, 1) / np.where(live, made, 1))
    return gains.clip(1 / _MOST_GAIN, _MOST_GAIN)


def _gains_by_peaks(peaks: list[Array], ceiling: float, strength: float) -> Array:
    """A channel takes up part of its room below the widest, in every tensor of the group."""
    shares = np.max([peak / max(peak.max(), 1e-30) for peak in peaks], 0)
    # A channel that the data never woke says nothing of its room. One at a clamp has none.
    free = (shares > 0) & (np.max(peaks, 0) < ceiling)
    return np.minimum(np.where(free, shares, 1) ** -strength, _MOST_GAIN)


def _closed_groups(model: graph.ModelOp) -> dict[str, _Group]:
    """By the name of each one's first tensor."""
    names, seen, groups = tensor_names(model), set[SSAValue](), dict[str, _Group]()
    for op in ops_of(model, graph.WeightedOp):
        if op.result not in seen and op.result in names:
            group, closed = _group_of(op.result)
            seen.update(group.values)
            groups |= {names[op.result]: group} if closed else {}
    return groups


def find_gains(model: graph.ModelOp, ranges: Ranges, strength: float) -> Gains:
    names, gains = tensor_names(model), Gains()
    for name, group in _closed_groups(model).items():
        found = [ranges.channels.get(names[value]) for value in group.values]
        peaks = [x.peak for x in found if x is not None and x.peak.shape == (group.channels,)]
        if len(peaks) == len(found):
            gains[name] = _gains_by_peaks(peaks, group.ceiling, strength)
    return gains


def apply_gains(module: ModuleOp, gains: Gains) -> None:
    groups = _closed_groups(container_of(module, graph.ModelOp)) if gains else {}
    for name, factors in gains.items():
        if name not in groups or factors.shape != (groups[name].channels,):
            raise NpucError(
                f"the ranges are not this model's: it has no use for the gains of {name!r}"
            )
        _rescale(groups[name], factors)


@dataclass(frozen=True)
class Equalize(ModulePass):
    """Even out the channels between float layers, which quantisation then treats more alike.

    With ranges, a channel under ReLU6 is scaled too, and clips lower than before, though never
    within what calibration saw. Calibrate again afterwards.
    """

    name = "graph-equalize"
    changes_values = True

    ranges: str = ""
    """A file of ranges, whose channels' peaks are evened out. Without it, those of the weights."""
    strength: float = 0.5
    """From 0 to 1. At 1 all peaks meet, and the next layer's weights bear the whole spread."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not 0 <= self.strength <= 1:
            raise NpucError(f"the strength {self.strength:g} is not between 0 and 1")
        model = container_of(op, graph.ModelOp)
        if self.ranges:
            apply_gains(op, find_gains(model, Ranges.load(self.ranges), self.strength))
        for group in () if self.ranges else _closed_groups(model).values():
            if group.ceiling == inf:
                _rescale(group, _gains_by_weights(group) ** min(2 * self.strength, 1))
