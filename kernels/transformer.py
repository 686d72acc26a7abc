"""The steps of a transformer that take whole rows, and have floats beside their one activation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Array, Box, Spec, Tile, Work, require, require_spec
from .elementwise import broadcast_box, broadcast_shape
from .normalization import Norm, Normalize, RealRows, RealSoftmax


@dataclass(frozen=True, kw_only=True)
class WithSideInputs(RealRows):
    """The inputs after the first broadcast to it."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        for spec in inputs[1:]:
            require_spec("side input", spec, spec.shape, output.dtype)
            require_spec("output", output, broadcast_shape(spec.shape, output.shape))

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [broadcast_box(box, spec.shape) for spec in inputs]


@dataclass(frozen=True, kw_only=True)
class LayerNorm(WithSideInputs):
    """`normalise(x * prescale) * gain + shift` along each row, from `x, gain, shift, prescale`."""

    name = "layer_norm"
    arity = 4

    norm: Norm
    epsilon: float = 0.0

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, gain, shift, prescale = inputs
        unit = Normalize(norm=self.norm, axes=(x.ndim - 1,), epsilon=self.epsilon)
        rows = unit.run([x * prescale], output)
        return rows.astype(x.dtype) * gain + shift

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=6 * output.size)


@dataclass(frozen=True, kw_only=True)
class MaskedSoftmax(WithSideInputs):
    """Softmax of `beta * x + mask` along the last axis."""

    name = "masked_softmax"
    arity = 2

    beta: float = 1.0
    guard: bool = False
    """Whether a row that is wholly masked by -inf gives zeros, and not NaN."""

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        shares = RealSoftmax().run([inputs[0] * self.beta + inputs[1]], output)
        return np.where(np.isnan(shares), 0, shares) if self.guard else shares

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=9 * output.size)


def quarter_turn(x: Array, interleaved: bool) -> Array:
    """Each pair (a, b) of the last axis becomes (-b, a)."""
    if interleaved:
        return np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


@dataclass(frozen=True, kw_only=True)
class Rotary(WithSideInputs):
    """Turns pairs of a row's elements. The second and third inputs are cosines and sines."""

    name = "rotary"
    arity = 3

    interleaved: bool = False
    """Whether a pair is two neighbours, and not one element of each half of the row."""

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require(
            output.shape[-1] % 2 == 0, f"a row of {output.shape[-1]} does not divide into pairs"
        )

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, cosines, sines = inputs
        return x * cosines + quarter_turn(x, self.interleaved) * sines

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=3 * output.size)
