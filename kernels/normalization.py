"""Kernels that scale each element by a measure of its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .base import Array, Box, Shape, Spec, Tile, Work, require, require_axes, require_spec
from .fixed_point import inverse_root
from .real import Real, require_float
from .rounding import NO_CLAMP, require_32_bits, require_codes, rescale, saturate
from .softmax import RowWise

Norm = Literal["standard", "rms", "l1", "l2"]


@dataclass(frozen=True, kw_only=True)
class Normalize(Real):
    """`standard` gives mean 0, variance 1. `epsilon` adds to a mean square, or bounds a norm."""

    name = "normalize"

    norm: Norm
    axes: tuple[int, ...]
    epsilon: float = 0.0

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, *inputs[0])
        require_float(output)
        require_axes(self.axes, len(output.shape))

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0].astype(np.float64)
        if self.norm == "standard":
            x = x - x.mean(self.axes, keepdims=True)
        if self.norm in ("standard", "rms"):
            return x / np.sqrt((x * x).mean(self.axes, keepdims=True) + self.epsilon)
        power = 1 if self.norm == "l1" else 2
        length = (np.abs(x) ** power).sum(self.axes, keepdims=True) ** (1 / power)
        return np.where(length > 0, x / np.maximum(length, self.epsilon), 0)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=4 * output.size)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        batch = output.shape[0] if len(output.shape) > 1 else 1
        return super().measures(inputs, output) | {"batch": batch}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return tuple(size if axis in self.axes else 1 for axis, size in enumerate(output.shape))

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [box]


@dataclass(frozen=True, kw_only=True)
class RealRows(Real, RowWise):
    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_spec("output", output, *inputs[0])
        require_float(output)


@dataclass(frozen=True, kw_only=True)
class RealSoftmax(RealRows):
    """Softmax of `beta * x` along the last axis, or its logarithm."""

    name = "real_softmax"
    takes_int32 = True

    beta: float = 1.0
    log: bool = False

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        # NumPy's float32 exponential differs from CPU to CPU, and from the C runtime's.
        below = ((inputs[0] - inputs[0].max(-1, keepdims=True)) * self.beta).astype(np.float64)
        powers = np.exp(below, out=None if self.log else below)
        if not self.log:
            return np.divide(powers, powers.sum(-1, keepdims=True), out=powers)
        # The sum less its leading 1, which would swallow the small terms.
        peaks = below == 0
        rest = (powers * ~peaks).sum(-1, keepdims=True) + (peaks.sum(-1, keepdims=True) - 1)
        return below - np.log1p(rest)


@dataclass(frozen=True, kw_only=True)
class LocalResponse(RealRows):
    """`x / (bias + alpha * sum of squares) ** beta`, over some channels before and after."""

    name = "local_response"

    before: int
    after: int
    bias: float
    alpha: float
    beta: float

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require(min(self.before, self.after) >= 0, "the window is negative")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, channels = inputs[0].astype(np.float64), output.shape[-1]
        squares = x * x
        sums = squares.copy()
        for distance in range(1, min(self.before, channels) + 1):
            sums[..., distance:] += squares[..., :-distance]
        for distance in range(1, min(self.after, channels) + 1):
            sums[..., :-distance] += squares[..., distance:]
        return x / (self.bias + self.alpha * sums) ** self.beta


@dataclass(frozen=True, kw_only=True)
class UnitLength(RowWise):
    """Scales each row of 8-bit codes to a length of 128 steps."""

    name = "unit_length"

    input_zero: int = 0
    output_zero: int = 0

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_spec("output", output, *inputs[0])
        require(output.dtype in ("int8", "uint8"), f"it takes 8 bits, not {output.dtype}")
        require_codes("input", output, self.input_zero, self.output_zero)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        rows = inputs[0].astype(np.int64).reshape(-1, output.shape[-1]) - self.input_zero
        require_32_bits("a row's sum of squares", totals := (rows * rows).sum(-1))
        roots = np.array([inverse_root(int(total)) for total in totals])
        fraction, exponent = roots[:, :1], roots[:, 1:]
        if output.dtype == "uint8":  # TFLite brings in the 128 at another point for each type.
            steps = rescale(rows << 7, fraction, exponent)
        else:
            steps = rescale(rows, fraction, exponent + 7)
        return saturate(steps + self.output_zero, NO_CLAMP, output.dtype).reshape(output.shape)
