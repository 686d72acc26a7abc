"""Kernels in which each output element comes from the same element of each input."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar, Literal

import numpy as np

from ..support.errors import NpucError
from ..support.text import dimensions
from .base import Array, Box, Kernel, Shape, Spec, Tile, ones, require, require_spec
from .real import to_reals, to_steps
from .rounding import (
    INTEGERS,
    NO_CLAMP,
    Clamp,
    Multiplier,
    require_clamp,
    require_codes,
    require_multipliers,
    rescale,
    round_away,
    saturate,
)


def broadcast_shape(*shapes: Shape) -> Shape:
    """The shape that they broadcast to, by NumPy's rule."""
    rank = max(map(len, shapes))
    result: list[int] = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(stretched := set(sizes) - {1}) > 1:
            raise NpucError(f"the shapes {' and '.join(map(dimensions, shapes))} do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def broadcast_box(box: Box, shape: Shape) -> Box:
    """The part of a broadcast operand that `box` of the output reads."""
    spans = box[len(box) - len(shape) :]
    return tuple(range(1) if size == 1 else span for size, span in zip(shape, spans, strict=True))


class Elementwise(Kernel):
    """Operands broadcast as in NumPy."""

    in_place = True

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, broadcast_shape(*(spec.shape for spec in inputs)))

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return ones(output.shape)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [broadcast_box(box, spec.shape) for spec in inputs]


@dataclass(frozen=True, kw_only=True)
class Rescaling(Elementwise):
    """Integer arithmetic on codes less their zero points, then one multiplier to the output."""

    input_zeros: tuple[int, ...]
    multiplier: Multiplier
    output_zero: int = 0
    clamp: Clamp = NO_CLAMP

    def combine(self, centred: Sequence[Array], dtype: str) -> Array:
        raise NotImplementedError

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require(len(self.input_zeros) == len(inputs), "it needs one zero point for each input")
        for spec, zero in zip(inputs, self.input_zeros, strict=True):
            require_codes("input", spec, zero)
        require_codes("output", output, self.output_zero)
        require_multipliers(self.multiplier)
        require_clamp(self.clamp, output.dtype)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        centred = [x.astype(np.int64) - z for x, z in zip(inputs, self.input_zeros, strict=True)]
        scaled = rescale(self.combine(centred, output.dtype), *self.multiplier)
        return saturate(scaled + self.output_zero, self.clamp, output.dtype)


class Requantize(Rescaling):
    """Codes, rescaled to another quantisation."""

    name = "requantize"

    def combine(self, centred: Sequence[Array], dtype: str) -> Array:
        return centred[0]


class Mul(Rescaling):
    """The product of two tensors of codes, rescaled."""

    name = "mul"
    arity = 2

    def combine(self, centred: Sequence[Array], dtype: str) -> Array:
        return centred[0] * centred[1]


@dataclass(frozen=True, kw_only=True)
class Add(Rescaling):
    """Both inputs are shifted left and brought to a common scale before they meet."""

    name = "add"
    arity = 2
    sign: ClassVar[int] = 1

    input_multipliers: tuple[Multiplier, Multiplier]

    @staticmethod
    def headroom(dtype: str) -> int:
        return 15 if dtype == "int16" else 20

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_multipliers(*self.input_multipliers)

    def combine(self, centred: Sequence[Array], dtype: str) -> Array:
        pairs = zip(centred, self.input_multipliers, strict=True)
        left, right = (rescale(x << self.headroom(dtype), *scale) for x, scale in pairs)
        return left + self.sign * right


class Sub(Add):
    """As `add`, but the second input is taken from the first."""

    name = "sub"
    sign = -1


class SquaredDifference(Sub):
    """The square of the difference of two tensors of codes, rescaled."""

    name = "squared_difference"

    @staticmethod
    def headroom(dtype: str) -> int:
        return 0 if dtype == "int16" else 7

    def combine(self, centred: Sequence[Array], dtype: str) -> Array:
        return np.square(super().combine(centred, dtype))


@dataclass(frozen=True, kw_only=True)
class Prelu(Mul):
    """Negative codes are multiplied by the second input, and the others only rescaled."""

    name = "prelu"

    positive_multiplier: Multiplier

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_multipliers(self.positive_multiplier)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0].astype(np.int64) - self.input_zeros[0]
        above = rescale(x, *self.positive_multiplier) + self.output_zero
        below = super().run(inputs, output)
        return np.where(x < 0, below, saturate(above, self.clamp, output.dtype))


@dataclass(frozen=True, kw_only=True)
class Clip(Elementwise):
    """Bounds each element."""

    name = "clip"

    clamp: Clamp

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, *inputs[0])
        require(output.dtype != "bool", "it takes numbers, not bool")
        require_clamp(self.clamp, output.dtype)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return saturate(inputs[0], self.clamp, output.dtype)


class Lookup(Elementwise):
    """The second input has an entry for every code of the first, from the least code up."""

    name = "lookup"
    unit = "table"
    arity = 2

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x, table = inputs
        require_codes("input", x)
        require_spec("table", table, (len(all_codes(x.dtype)),), output.dtype)
        require_spec("output", output, x.shape)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, table = inputs
        # Rolled so that a code's bits, read as unsigned, are its index.
        return np.roll(table, INTEGERS[x.dtype.name][0]).take(x.view(f"u{x.itemsize}"))

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [box, inputs[1].whole]


def all_codes(dtype: str) -> Array:
    """Every value of an integer type, in rising order."""
    low, high = INTEGERS[dtype]
    return np.arange(low, high + 1).astype(dtype)


@dataclass(frozen=True, kw_only=True)
class Conversion(Elementwise):
    unit = "host"

    scale: float
    zero_point: int = 0

    def check_pair(self, real: Spec, codes: Spec) -> None:
        require_spec("real tensor", real, codes.shape, "float32")
        require_codes("quantised tensor", codes, self.zero_point)
        require(0 < self.scale < inf, f"the scale {self.scale} is not positive and finite")


@dataclass(frozen=True, kw_only=True)
class Quantize(Conversion):
    """From float32 to codes."""

    name = "quantize"

    ties: Literal["away", "even"] = "away"

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        self.check_pair(inputs[0], output)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        steps = to_steps(inputs[0], self.scale)
        rounded = round_away(steps) if self.ties == "away" else np.rint(steps)
        return saturate(rounded + self.zero_point, NO_CLAMP, output.dtype)


class Dequantize(Conversion):
    """From codes to float32."""

    name = "dequantize"

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        self.check_pair(output, inputs[0])

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return to_reals(inputs[0], self.scale, self.zero_point)
