"""Matrix products of two tensors, and transposed convolution."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import prod

import numpy as np

from .base import (
    Array,
    Box,
    Kernel,
    ReductionAxis,
    Shape,
    Spec,
    Tile,
    Work,
    ones,
    require,
    require_spec,
)
from .convolution import Conv, Weighted
from .elementwise import broadcast_box, broadcast_shape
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
from .windows import Pair, Window


@dataclass(frozen=True, kw_only=True)
class MatMul(Kernel):
    """Over the last two axes, with the others broadcast. Codes come with a table of one scale."""

    name = "matmul"
    unit = "mac"
    arity = None

    input_zeros: Pair = (0, 0)
    output_zero: int = 0
    rounding: Rounding = "double"
    clamp: Clamp = NO_CLAMP

    def output_shape(self, a: Spec, b: Spec) -> Shape:
        require(min(len(a.shape), len(b.shape)) >= 2, "both operands must have rank 2 or more")
        depths = a.shape[-1], b.shape[-2]
        require(depths[0] == depths[1], f"it cannot sum {depths[0]} columns with {depths[1]} rows")
        return *broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require(len(inputs) in (2, 3), f"it takes 2 or 3 inputs, not {len(inputs)}")
        a, b, *scales = inputs
        require_spec("output", output, self.output_shape(a, b))
        require_clamp(self.clamp, output.dtype)
        if not scales:
            same = a.dtype == b.dtype == output.dtype != "bool"
            require(same, f"it cannot make {output.dtype} of {a.dtype} and {b.dtype}")
            return
        for spec, zero in zip((a, b, output), (*self.input_zeros, self.output_zero), strict=True):
            require_codes("operand", spec, zero)
        require_spec("scale table", scales[0], *scale_table_spec(1, self.rounding))

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        if len(inputs) == 2:
            return saturate(inputs[0] @ inputs[1], self.clamp, output.dtype)
        sums = self.sums(*inputs[:2]).reshape(-1, output.shape[-1])
        return self.finish(sums, inputs, output.dtype).reshape(output.shape)

    def sums(self, a: Array, b: Array) -> Array:
        left, right = self.input_zeros
        return (a.astype(np.float64) - left) @ (b.astype(np.float64) - right)

    def finish(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        bias = np.zeros(sums.shape[-1], np.int32)
        return requantize(sums, bias, inputs[2], self.rounding, self.output_zero, self.clamp, dtype)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(depth=inputs[0].shape[-1])

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return ones(output.shape)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        a, b, *scales = inputs
        left = *broadcast_box(box[:-2], a.shape[:-2]), box[-2], a.whole[-1]
        right = *broadcast_box(box[:-2], b.shape[:-2]), b.whole[-2], box[-1]
        return self, [left, right, *(spec.whole for spec in scales)]

    def reductions(self, inputs: Sequence[Spec]) -> tuple[ReductionAxis, ...]:
        """Only a product of codes can be cut along it."""
        depth = inputs[0].shape[-1]
        return (ReductionAxis(depth, 1 if len(inputs) == 3 else depth, (-1, -2)),)


@dataclass(frozen=True, kw_only=True)
class ConvTranspose(Weighted):
    """Input `i` and tap `k` add into output `i * stride + k * dilation - offset`, on each axis."""

    name = "conv_transpose"

    size: Pair
    """The output's height and width."""
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    offset: Pair = (0, 0)
    groups: int = 1

    def _conv(self) -> Conv:
        """The plain convolution that gives the result from the input, spread out with zeros."""
        shared = {field.name: getattr(self, field.name) for field in fields(Weighted)}
        return Conv(dilation=self.dilation, groups=self.groups, **shared)

    def _canvas(self, x: Shape, weights: Shape) -> Shape:
        window = Window((weights[1], weights[2]), dilation=self.dilation)
        return x[0], *(self.size[axis] + window.reach(axis) - 1 for axis in (0, 1)), x[3]

    def _sources(self, axis: int, outputs: range, x: Shape, weights: Shape) -> range:
        """The input rows or columns that reach some outputs."""
        reach, stride = (weights[axis + 1] - 1) * self.dilation[axis], self.stride[axis]
        first = min(max(-((reach - outputs.start - self.offset[axis]) // stride), 0), x[axis + 1])
        last = (outputs.stop - 1 + self.offset[axis]) // stride
        return range(first, max(min(last + 1, x[axis + 1]), first))

    def output_shape(self, x: Spec, weights: Spec) -> Shape:
        require(len(x.shape) == len(weights.shape) == 4, "the input and filter must have rank 4")
        require(min(*self.size, *self.stride) > 0, "the size and the stride must be positive")
        return self._conv().output_shape(
            Spec(self._canvas(x.shape, weights.shape), x.dtype), weights
        )

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights, *rest = inputs
        canvas = np.full(self._canvas(x.shape, weights.shape), self.input_zero, x.dtype)
        taken = [
            self._sources(axis, range(self.size[axis]), x.shape, weights.shape) for axis in (0, 1)
        ]
        rows, columns = (
            np.array(taken[axis], int) * self.stride[axis]
            + (canvas.shape[axis + 1] - self.size[axis] - self.offset[axis])
            for axis in (0, 1)
        )
        part = x[:, taken[0].start : taken[0].stop, taken[1].start : taken[1].stop]
        canvas[:, rows[:, None], columns] = part
        return self._conv().run([canvas, weights[:, ::-1, ::-1], *rest], output)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        depth = -(-prod(inputs[1].shape[1:]) // prod(self.stride))
        return Work(depth=depth, groups=self.groups)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, output.shape[3] if self.groups > 1 else 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        x, weights = inputs[:2]
        spans = [self._sources(axis, box[axis + 1], x.shape, weights.shape) for axis in (0, 1)]
        top, left = (
            self.offset[axis] + box[axis + 1].start - spans[axis].start * self.stride[axis]
            for axis in (0, 1)
        )
        kernel, rest = self.narrowed(box[3], inputs)
        kernel = replace(kernel, size=(len(box[1]), len(box[2])), offset=(top, left))
        return kernel, [(box[0], *spans, x.whole[3]), (box[3], *weights.whole[1:]), *rest]
