"""Resizing images. The kernels list each output's source, so a tile needs no coordinate rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .base import Array, Box, Kernel, Shape, Spec, Tile, Work, require, require_rank, require_spec
from .real import Real, require_float
from .rounding import require_codes, round_away


@dataclass(frozen=True, kw_only=True)
class Resize(Kernel):
    rows: tuple[float, ...]
    """Where in the input each output row lies."""
    columns: tuple[float, ...]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x = inputs[0]
        require_rank("input", x, 4)
        shape = x.shape[0], len(self.rows), len(self.columns), x.shape[3]
        require_spec("output", output, shape, x.dtype)
        for sources, size in ((self.rows, x.shape[1]), (self.columns, x.shape[2])):
            require(all(0 <= at <= size - 1 for at in sources), "a source lies outside the input")

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        """Interpolation reads four pixels for each that it writes."""
        return Work(operations=4 * output.size, picked=4 * output.size)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        def narrow(sources: tuple[float, ...], span: range) -> tuple[tuple[float, ...], range]:
            taken = sources[span.start : span.stop]
            first = int(min(taken))
            return tuple(at - first for at in taken), range(first, int(np.ceil(max(taken))) + 1)

        (rows, row_span), (columns, column_span) = map(narrow, (self.rows, self.columns), box[1:3])
        return replace(self, rows=rows, columns=columns), [(box[0], row_span, column_span, box[3])]


class ResizeNearest(Resize):
    """Copies the source pixel of each output pixel."""

    name = "resize_nearest"
    unit = "transfer"

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return inputs[0].take(np.array(self.rows, int), 1).take(np.array(self.columns, int), 2)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=output.size, picked=output.size)


@dataclass(frozen=True, kw_only=True)
class ResizeLinear(Real, Resize):
    """Interpolates between the two rows and two columns around each source."""

    name = "resize_linear"

    truncate: bool = False

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_float(output)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = inputs[0]
        for axis, sources in ((2, self.columns), (1, self.rows)):
            at = np.array(sources)
            share = (at - np.floor(at)).astype(x.dtype).reshape(-1, *[1] * (3 - axis))
            low, high = (x.take(side(at).astype(int), axis) for side in (np.floor, np.ceil))
            x = low * (1 - share) + high * share
        return np.trunc(x) if self.truncate else x


@dataclass(frozen=True, kw_only=True)
class ResizeCodes(Resize):
    """TFLite's bilinear interpolation of codes: uint8 in float32, and the signed types exactly."""

    name = "resize_codes"

    row_shares: tuple[float, ...]
    """The later row's weight. Past an edge both rows are one, but it still affects rounding."""
    column_shares: tuple[float, ...]

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_codes("input", inputs[0])
        counts = len(self.row_shares), len(self.column_shares)
        require(counts == output.shape[1:3], "it needs a share for each row and column")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        real = np.float32 if output.dtype == "uint8" else np.float64
        down = np.array(self.row_shares, real)[:, None, None]
        right = np.array(self.column_shares, real)[:, None]
        total = np.zeros(output.shape, real)
        for column_side, across in ((np.floor, 1 - right), (np.ceil, right)):
            columns = inputs[0].take(column_side(self.columns).astype(int), 2)
            for row_side, along in ((np.floor, 1 - down), (np.ceil, down)):
                total += columns.take(row_side(self.rows).astype(int), 1) * along * across
        return np.floor(total + 0.5) if output.dtype == "uint8" else round_away(total)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        kernel, boxes = super().tile(box, inputs, output)
        rows = self.row_shares[box[1].start : box[1].stop]
        columns = self.column_shares[box[2].start : box[2].stop]
        return replace(kernel, row_shares=rows, column_shares=columns), boxes
