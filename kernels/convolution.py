"""Convolutions and dense layers.

Integer sums go through BLAS in float32, which is exact while they stay below 2**24, so long
reductions are cut into chunks that do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from ..support.text import count
from .base import (
    Array,
    Box,
    Kernel,
    ReductionAxis,
    Shape,
    Spec,
    Tile,
    Work,
    require,
    require_rank,
    require_spec,
)
from .rounding import (
    NO_CLAMP,
    Clamp,
    Rounding,
    requantize,
    require_clamp,
    require_codes,
    saturate,
    scale_table_spec,
)
from .windows import Padding, Pair, Window

_PATCH_ELEMENTS = 1 << 22
"""The most elements that im2col unfolds at once. It bounds the memory of a large layer."""


@dataclass(frozen=True, kw_only=True)
class Weighted(Kernel):
    """Takes an input, weights, a bias and, if it is quantised, a table of scales."""

    unit = "mac"
    arity = None

    input_zero: int = 0
    weight_zero: tuple[int, ...] = (0,)
    """The weights' zero points: one for all output channels, or one for each."""
    output_zero: int = 0
    rounding: Rounding = "double"
    clamp: Clamp = NO_CLAMP

    def output_shape(self, x: Spec, weights: Spec) -> Shape:
        raise NotImplementedError

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        quantised = output.dtype != "float32"
        expected = 4 if quantised else 3
        require(len(inputs) == expected, f"it takes {count(expected, 'input')}, not {len(inputs)}")
        x, weights, bias, *scales = inputs
        require_spec("output", output, self.output_shape(x, weights))
        require_clamp(self.clamp, output.dtype)
        channels = output.shape[-1]
        if not quantised:
            require(x.dtype == weights.dtype == "float32", "a float output needs float operands")
            require_spec("bias", bias, (channels,), "float32")
            return
        self.check_codes(x, weights, channels)
        if output.dtype == "int32":  # Other roundings may wrap before they clamp.
            valid = self.rounding == "up" and not self.output_zero
            require(valid, 'an int32 output needs the rounding "up" and no zero point')
        else:
            require_codes("output", output, self.output_zero)
        require_spec("bias", bias, (channels,), bias_type(x, bias))
        length = 1 if scales[0].shape[:1] == (1,) else channels
        require_spec("scale table", scales[0], *scale_table_spec(length, self.rounding))

    def check_codes(self, x: Spec, weights: Spec, channels: int) -> None:
        require_codes("input", x, self.input_zero)
        require_codes("filter", weights, *self.weight_zero)
        require(len(self.weight_zero) in (1, channels), "it needs 1 weight zero point a channel")

    def decode_weights(self, stored: Array) -> Array:
        """The weights that input 1 holds. A subclass that takes them encoded must override it."""
        return stored

    def exact_depth(self, x: Array, weights: Array) -> int:
        """How many products float32 can add up exactly."""
        if x.itemsize > 1 or weights.itemsize > 1:
            return 0
        return 512 if weights.dtype == np.int8 and not any(self.weight_zero) else 256

    def real_type(self, x: Array, weights: Array) -> str:
        return "float32" if x.dtype == np.float32 or self.exact_depth(x, weights) else "float64"

    def centred(self, weights: Array, dtype: str) -> Array:
        """Weights of shape (channels, depth), less their zero points."""
        real = weights.astype(dtype)
        if any(self.weight_zero):
            real -= np.array(self.weight_zero, dtype)[:, None]
        return real

    def finish(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        if dtype == "float32":
            return saturate(sums + inputs[2], self.clamp, dtype)
        bias, scales = inputs[2:]
        return requantize(sums, bias, scales, self.rounding, self.output_zero, self.clamp, dtype)

    def narrowed(
        self, channels: range, inputs: Sequence[Spec], **changes: Any
    ) -> tuple[Self, list[Box]]:
        """The kernel for some output channels, and their parts of the bias and the scales."""
        if len(self.weight_zero) > 1:
            changes["weight_zero"] = self.weight_zero[channels.start : channels.stop]
        boxes = [s.whole if s.shape[0] == 1 else (channels, *s.whole[1:]) for s in inputs[2:]]
        changes = {name: value for name, value in changes.items() if value != getattr(self, name)}
        return replace(self, **changes) if changes else self, boxes


def bias_type(x: Spec, bias: Spec) -> str:
    """What a quantised layer's bias must be. Beside 16-bit codes it may have 64 bits."""
    return "int64" if (x.dtype, bias.dtype) == ("int16", "int64") else "int32"


def _product(rows: Array, weights: Array, chunk: int) -> Array:
    """`rows @ weights` over the last two axes, `chunk` of the depth at a time if that is set."""
    depth = rows.shape[-1]
    if not chunk or depth <= chunk:
        return rows @ weights
    sums = (rows[..., :chunk] @ weights[..., :chunk, :]).astype(np.float64)
    for start in range(chunk, depth, chunk):
        sums += rows[..., start : start + chunk] @ weights[..., start : start + chunk, :]
    return sums


class Dense(Weighted):
    """Each sample, flattened, times weights of shape (outputs, inputs)."""

    name = "dense"

    def output_shape(self, x: Spec, weights: Spec) -> Shape:
        require_rank("filter", weights, 2)
        require(len(x.shape) >= 2, f"the input must have rank 2 or more, not {len(x.shape)}")
        depth, expected = prod(x.shape[1:]), weights.shape[1]
        require(depth == expected, f"a sample has {depth} values, but the filter takes {expected}")
        return x.shape[0], weights.shape[0]

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights = inputs[:2]
        real = self.real_type(x, weights)
        rows = x.astype(real).reshape(len(x), -1) - self.input_zero
        sums = _product(rows, self.centred(weights, real).T, self.exact_depth(x, weights))
        return self.finish(sums, inputs, output.dtype)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(depth=inputs[1].shape[1])

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        outputs, depth = inputs[1].shape
        return {"batch": output.shape[0], "input count": depth, "output count": outputs}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        samples, channels = box
        kernel, rest = self.narrowed(channels, inputs)
        return kernel, [(samples, *inputs[0].whole[1:]), (channels, inputs[1].whole[1]), *rest]

    def reductions(self, inputs: Sequence[Spec]) -> tuple[ReductionAxis, ...]:
        """A sample is cut along its outermost axis. A sum of floats depends on its order."""
        x, depth = inputs[0], inputs[1].shape[1]
        axis = next((axis for axis, size in enumerate(x.shape) if axis and size > 1), 1)
        step = depth if x.dtype == "float32" else depth // x.shape[axis]
        return (ReductionAxis(depth, step, (axis, 1)),)


@dataclass(frozen=True, kw_only=True)
class Sliding(Weighted):
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)

    def window(self, weights: Shape) -> Window:
        return Window((weights[1], weights[2]), self.stride, self.dilation, self.padding)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        return super().measures(inputs, output) | self.window(inputs[1].shape).measures()

    def sliding_window(self, inputs: Sequence[Spec]) -> Window:
        return self.window(inputs[1].shape)

    def spatial_shape(self, x: Spec, weights: Spec) -> Shape:
        require_rank("input", x, 4)
        require_rank("filter", weights, 4)
        return x.shape[0], *self.window(weights.shape).output_size(x.shape[1:3])

    def input_box(self, box: Box, inputs: Sequence[Spec], channels: range) -> tuple[Box, Padding]:
        x, weights = inputs[:2]
        rows, columns, padding = self.window(weights.shape).footprint(box[1], box[2], x.shape[1:3])
        return (box[0], rows, columns, channels), padding


@dataclass(frozen=True, kw_only=True)
class Conv(Sliding):
    """A convolution with weights of shape (outputs, height, width, inputs of a group)."""

    name = "conv"

    groups: int = 1

    def output_shape(self, x: Spec, weights: Spec) -> Shape:
        spatial = self.spatial_shape(x, weights)
        outputs, _, _, depth = weights.shape
        divides = self.groups > 0 and outputs % self.groups == 0
        require(divides, f"{outputs} output channels do not divide into {self.groups} groups")
        have, want = x.shape[3], depth * self.groups
        require(have == want, f"the input has {have} channels, but the filter takes {want}")
        return *spatial, outputs

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights = inputs[:2]
        real, chunk = self.real_type(x, weights), self.exact_depth(x, weights)
        window, groups = self.window(weights.shape), self.groups
        _, height, width, channels = output.shape
        patches = window.patches(window.pad(x, real, 0, self.input_zero), (height, width))
        filters = self.centred(weights.reshape(channels, -1), real)
        depth = filters.shape[1]
        filters = filters.reshape(groups, -1, depth).transpose(0, 2, 1)
        result = np.empty(*output)
        stripe = max(1, _PATCH_ELEMENTS // (len(x) * width * depth * groups))
        for row in range(0, height, stripe):
            part = patches[:, row : row + stripe]
            grouped = np.moveaxis(part.reshape(*part.shape[:5], groups, -1), 5, 0)
            sums = _product(grouped.reshape(groups, -1, depth), filters, chunk)
            codes = self.finish(sums.transpose(1, 0, 2).reshape(-1, channels), inputs, output.dtype)
            result[:, row : row + stripe] = codes.reshape(*part.shape[:3], channels)
        return result

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(depth=prod(inputs[1].shape[1:]), groups=self.groups)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        return super().measures(inputs, output) | {"group count": self.groups}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, output.shape[3] // self.groups if self.groups > 1 else 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        channels, weights = box[3], inputs[1]
        per_group, depth = output.shape[3] // self.groups, weights.shape[3]
        first, last = channels.start // per_group, -(-channels.stop // per_group)
        x, padding = self.input_box(box, inputs, range(first * depth, last * depth))
        kernel, rest = self.narrowed(channels, inputs, padding=padding, groups=last - first)
        return kernel, [x, (channels, *weights.whole[1:]), *rest]

    def reductions(self, inputs: Sequence[Spec]) -> tuple[ReductionAxis, ...]:
        """The input channels of a group. With several groups, a part of them is no box."""
        depth, whole = inputs[1].shape[3], self.groups > 1 or inputs[0].dtype == "float32"
        return (ReductionAxis(depth, depth if whole else 1, (3, 3)),)


class DepthwiseConv(Sliding):
    """Each input channel by its own filters. Weights have the shape (1, height, width, outputs)."""

    name = "depthwise_conv"

    def output_shape(self, x: Spec, weights: Spec) -> Shape:
        spatial = self.spatial_shape(x, weights)
        require(weights.shape[0] == 1, "the filter's first dimension must be 1")
        inputs, outputs = x.shape[3], weights.shape[3]
        divides = inputs > 0 and outputs % inputs == 0
        require(divides, f"{outputs} output channels are no multiple of {inputs} input channels")
        return *spatial, outputs

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights = inputs[:2]
        window = self.window(weights.shape)
        _, height, width, channels = output.shape
        exact = x.dtype == np.float32 or prod(window.size) <= self.exact_depth(x, weights)
        real = "float32" if exact else "float64"
        if channels != x.shape[3]:
            x = np.repeat(x, channels // x.shape[3], axis=3)
        patches = window.patches(window.pad(x, real, 0, self.input_zero), (height, width))
        filters = self.centred(weights.reshape(-1, channels).T, real).T.reshape(*window.size, -1)
        # With the filter repeated along the row, NumPy's inner loop spans a row, not a pixel.
        filters = np.repeat(filters[:, :, None], width, axis=2)
        sums = np.einsum("nhwijc,ijwc->nhwc", patches, filters)
        return self.finish(sums.reshape(-1, channels), inputs, output.dtype).reshape(output.shape)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(depth=prod(inputs[1].shape[1:3]), groups=inputs[0].shape[3])

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        multiplier = output.shape[3] // inputs[0].shape[3]
        return super().measures(inputs, output) | {"depth multiplier": multiplier}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, output.shape[3] // inputs[0].shape[3]

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        channels, multiplier = box[3], output.shape[3] // inputs[0].shape[3]
        sources = range(channels.start // multiplier, channels.stop // multiplier)
        x, padding = self.input_box(box, inputs, sources)
        kernel, rest = self.narrowed(channels, inputs, padding=padding)
        return kernel, [x, (*inputs[1].whole[:3], channels), *rest]
