"""Cross-layer equalisation: a channel is scaled up where it is made, and down where it is read."""

from dataclasses import dataclass
from math import inf

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import graph
from ...dialects.structure import container_of
from ...kernels import Array
from ...support.errors import NpucError
from .equalization_groups import Group, array_of, closed_groups, input_channels
from .ranges import Gains, Ranges, tensor_names

_MOST_GAIN = 64.0
_WORTH_A_LAYER = 3.0
"""The gain that a quarter of the channels must reach, where a gate needs a layer to undo it."""


def _gains_by_weights(group: Group) -> Array:
    """Each channel's greatest weight becomes the same on both sides (Nagel and others, 2019)."""
    made, read = np.zeros(group.channels), np.zeros(group.channels)
    for op in group.producers:
        sizes = np.abs(np.moveaxis(array_of(op.filter), op.CHANNEL_AXIS, 0))
        made = np.maximum(made, sizes.reshape(group.channels, -1).max(1))
    for op in group.readers:
        sizes = np.abs(array_of(op.filter))
        np.maximum.at(read, np.broadcast_to(input_channels(op), sizes.shape), sizes)
    live = (made > 0) & (read > 0)
    gains = np.sqrt(np.where(live, read, 1) / np.where(live, made, 1))
    return gains.clip(1 / _MOST_GAIN, _MOST_GAIN)


def _gains_by_peaks(peaks: list[Array], ceiling: float, strength: float) -> Array:
    """Gains that raise each channel part of the way to the widest, in all tensors of the group."""
    shares = np.max([peak / max(peak.max(), 1e-30) for peak in peaks], 0)
    # A channel that the data never woke says nothing of its room. One at a clamp has none.
    free = (shares > 0) & (np.max(peaks, 0) < ceiling)
    return np.minimum(np.where(free, shares, 1) ** -strength, _MOST_GAIN)


def find_gains(model: graph.ModelOp, ranges: Ranges, strength: float, wide: bool = False) -> Gains:
    """For `wide` activations, of 16 bits, only residual streams are scaled, which costs no weight
    any precision. A language model has a few channels there that are thousands of times the rest.
    """
    names, gains = tensor_names(model), Gains()
    for name, group in closed_groups(model).items():
        found = [ranges.channels.get(names[value]) for value in group.values]
        peaks = [x.peak for x in found if x is not None and x.peak.shape == (group.channels,)]
        if len(peaks) < len(found) or group.is_stream != wide:
            continue
        peaks = [np.max(peaks, 0)] if wide else peaks
        # A depthwise layer has a scale for each channel that it reads, so it bears any spread.
        apart = all(isinstance(op, graph.DepthwiseConvOp) for op in group.readers)
        factors = _gains_by_peaks(peaks, group.ceiling, strength ** (0.25 if apart else 1))
        worthwhile = _WORTH_A_LAYER if group.gates else 1
        if np.quantile(factors, 0.75) >= worthwhile and factors.max() > 1:
            gains[name] = factors
    return gains


def apply_gains(module: ModuleOp, gains: Gains) -> None:
    groups = closed_groups(container_of(module, graph.ModelOp)) if gains else {}
    for name, factors in gains.items():
        if name not in groups or factors.shape != (groups[name].channels,):
            raise NpucError(
                f"the ranges are not this model's: it has no use for the gains of {name!r}"
            )
        groups[name].rescale(factors)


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
    strength: float = 0.8
    """From 0 to 1. At 1 all peaks meet, and the next layer's weights bear the whole spread."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not 0 <= self.strength <= 1:
            raise NpucError(f"the strength {self.strength:g} is not between 0 and 1")
        model = container_of(op, graph.ModelOp)
        if self.ranges:
            apply_gains(op, find_gains(model, Ranges.load(self.ranges), self.strength))
        for group in () if self.ranges else closed_groups(model).values():
            if group.ceiling == inf and not (group.gates or group.norms or group.is_stream):
                group.rescale(_gains_by_weights(group) ** self.strength)
