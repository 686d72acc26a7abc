"""Changes too small for seeded inputs, found on inputs that are made for one channel of a layer.

A bias that is 1 off moves about one result in a thousand by one step, and later layers mostly round
that away. So where a channel keeps its weights but not its bias, scale or rounding, both forms run
on inputs whose sums lie at the boundaries between codes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import isclose

import numpy as np

from ....kernels import Array
from ....kernels.rounding import INTEGERS, Clamp, Rounding, bounds, requantize, scale_table_spec
from .trace import WeightedCall

_TRIALS, _MOST_VALUES = 4096, 1 << 22
"""The inputs that are made for a channel, and the values in all of them."""


@dataclass(frozen=True)
class _Channel:
    """One output channel, in codes less their zero points, whatever its layout or its tile."""

    weights: bytes
    """Those that are not 0, sorted."""
    bias: int
    scale: tuple[float, ...]
    """Its row of the scale table."""
    rounding: Rounding
    inputs: tuple[int, int]
    clamp: Clamp = field(compare=False)
    layer: str = field(compare=False)
    bias_type: str = field(compare=False)

    @property
    def gain(self) -> float:
        fraction, exponent = (*self.scale, 31)[:2]
        return fraction * 2.0 ** (exponent - 31)

    def codes(self, sums: Array) -> Array:
        """Before the clamp."""
        table = scale_table_spec(1, self.rounding)
        scales = np.array(self.scale, table.dtype).reshape(table.shape)
        bias = np.array([self.bias], self.bias_type)
        return requantize(sums[:, None], bias, scales, self.rounding, 0, (-(2**30), 2**30), "int32")


def boundary_change(
    before: Iterable[WeightedCall], after: Iterable[WeightedCall]
) -> tuple[str, str]:
    """The first layer with a channel that rounds differently, and how it does. Empty if none."""
    old_calls, new_calls = dict.fromkeys(before), dict.fromkeys(after)
    old = dict.fromkeys(_channels(call for call in old_calls if call not in new_calls))
    new = dict.fromkeys(_channels(call for call in new_calls if call not in old_calls))
    gone: dict[bytes, list[_Channel]] = {}
    for channel in old:
        if channel not in new:
            gone.setdefault(channel.weights, []).append(channel)
    for channel in (x for x in new if x not in old):
        # With quite another scale, the channel computes another tensor, which the outputs judge.
        selves = gone.get(channel.weights, ())
        selves = [x for x in selves if isclose(x.gain, channel.gain, rel_tol=0.01)]
        if selves and all(_rounds_differently(x, channel) for x in selves):
            return channel.layer, _describe(selves[0], channel)
    return "", ""


def _channels(calls: Iterable[WeightedCall]) -> Iterator[_Channel]:
    for call in calls:
        kernel, (weights, bias, scales) = call.kernel, call.constants()
        centred = np.sort(weights - np.array(kernel.weight_zero, np.int32)[:, None], axis=1)
        rows = np.broadcast_to(scales.reshape(len(scales), -1), (len(bias), scales[0].size))
        low, high = (code - kernel.input_zero for code in INTEGERS[call.input_type])
        least, most = (code - kernel.output_zero for code in bounds(kernel.clamp, call.output_type))
        rest = kernel.rounding, (low, high), (least, most), call.layer, bias.dtype.name
        for taps, offset, scale in zip(centred, bias.tolist(), rows.tolist(), strict=True):
            yield _Channel(taps[taps != 0].tobytes(), offset, tuple(scale), *rest)


def _rounds_differently(old: _Channel, new: _Channel) -> bool:
    """A new zero point may come with other codes for the same values, or be folded in the bias."""
    weights = np.frombuffer(old.weights, np.int32).astype(np.int64)
    shifts = {0, (new.inputs[0] - old.inputs[0]) * int(weights.sum())}
    same_scaling = (old.scale, old.rounding) == (new.scale, new.rounding)
    low, high = max(old.clamp[0], new.clamp[0]), min(old.clamp[1], new.clamp[1])
    if (same_scaling and old.bias - new.bias in shifts) or low >= high or not old.gain:
        return False
    sums = _boundary_inputs(old, weights, (low, high)) @ weights
    expected = old.codes(sums)
    return all(
        # Whole steps for every input are no matter of rounding: a later layer may undo them.
        np.ptp(actual - expected) and (actual.clip(low, high) != expected.clip(low, high)).any()
        for actual in (new.codes(sums + shift) for shift in shifts)
    )


def _boundary_inputs(channel: _Channel, weights: Array, clamp: Clamp) -> Array:
    """Random inputs, each then corrected weight by weight until its sum lies beside a boundary."""
    random, (low, high) = np.random.default_rng(0), channel.inputs
    trials = max(min(_TRIALS, _MOST_VALUES // max(len(weights), 1)), 64)
    extremes = np.sort([low * weights, high * weights], axis=0).sum(axis=1)
    first, last = np.clip((extremes + channel.bias) * channel.gain, *clamp)
    ties = np.floor(random.uniform(first, last, trials)) + 0.5
    wanted = np.rint(ties / channel.gain - channel.bias).clip(*extremes).astype(np.int64)
    inputs = random.integers(low, high, (len(weights), trials), endpoint=True)
    missing = wanted + random.integers(-2, 2, trials, endpoint=True) - weights @ inputs
    for tap in np.argsort(-np.abs(weights), kind="stable"):
        corrected = (inputs[tap] + np.rint(missing / weights[tap]).astype(np.int64)).clip(low, high)
        missing -= (corrected - inputs[tap]) * weights[tap]
        inputs[tap] = corrected
    return inputs.T


def _describe(old: _Channel, new: _Channel) -> str:
    parts = (
        ("bias", old.bias, new.bias),
        ("scale", old.gain, new.gain),
        ("rounding", old.rounding, new.rounding),
    )
    causes = " and ".join(f"{name} is {b}, not {a}" for name, a, b in parts if a != b)
    return f"a channel's {causes}, which changes its codes on inputs at rounding boundaries"
