"""Pooling over height and width. Padding takes no part in a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np

from .base import Array, Box, Shape, Spec, Tile, Work, require, require_rank, require_spec
from .real import Real
from .rounding import INTEGERS, require_32_bits
from .windows import Padding, Pair, Window


@dataclass(frozen=True, kw_only=True)
class Pool(Real):
    size: Pair
    stride: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    dilation: Pair = (1, 1)

    @property
    def window(self) -> Window:
        return Window(self.size, self.stride, self.dilation, self.padding)

    def sliding_window(self, inputs: Sequence[Spec]) -> Window:
        return self.window

    def output_shape(self, x: Spec) -> Shape:
        require_rank("input", x, 4)
        size = self.window.output_size(x.shape[1:3])
        inside = all(pad < self.window.reach(side // 2) for side, pad in enumerate(self.padding))
        require(inside, "a window lies wholly in the padding")
        return x.shape[0], *size, x.shape[3]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, self.output_shape(inputs[0]), inputs[0].dtype)
        require(output.dtype != "bool", "it takes numbers, not bool")

    def combine(
        self, function: np.ufunc, padded: Array, output: Spec, in_order: bool = False
    ) -> Array:
        """Reduce every window. It loops over the taps in Python, unless there are many.

        `in_order` always takes them one by one, which decides the ties of a mean of codes.
        """
        patches = self.window.patches(padded, output.shape[1:3])
        if prod(self.size) > prod(output.shape[1:3]) and not in_order:
            return function.reduce(patches, axis=(3, 4))
        result = patches[:, :, :, 0, 0].copy()
        for row, column in list(np.ndindex(self.size))[1:]:
            function(result, patches[:, :, :, row, column], out=result)
        return result

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=(taps := output.size * prod(self.size)), picked=taps)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        sizes = super().measures(inputs, output) | {"padding": max(self.padding)}
        sizes["dilation"] = max(self.dilation)
        if self.size != inputs[0].shape[1:3] or any(self.padding):
            return sizes | {"window size": max(self.size)}
        return sizes | {"global window size": max(self.size)}

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        rows, columns, padding = self.window.footprint(box[1], box[2], inputs[0].shape[1:3])
        return replace(self, padding=padding), [(box[0], rows, columns, box[3])]


class MaxPool(Pool):
    """The greatest value in each window."""

    name = "max_pool"

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        least = INTEGERS[output.dtype][0] if output.dtype in INTEGERS else -inf
        padded = self.window.pad(inputs[0], output.dtype, least)
        return self.combine(np.maximum, padded, output)


class AveragePool(Pool):
    """Codes without scales are averaged with their zero point in, and ties go away from zero."""

    name = "average_pool"

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        wide = "int64" if output.dtype in INTEGERS else output.dtype
        sums = self.combine(np.add, self.window.pad(x, wide), output, in_order=bool(self.scales))
        counts = self.combine(np.add, self.window.pad(np.ones_like(x[:1, ..., :1]), wide), output)
        if output.dtype in INTEGERS:
            require_32_bits("a window's sum", np.abs(sums) + counts // 2)
            return np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
        return sums / counts
