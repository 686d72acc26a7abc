"""The geometry of the operations that slide a window over the input, and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar, Literal

import numpy as np

from ....isa.views import align
from ....kernels import Array, Box, Shape, Spec, Work, pooling
from ....kernels.base import require, spec_of
from ....kernels.windows import Padding, Pair, Window
from ..chip import (
    MOST_DILATION,
    MOST_PADDING,
    MOST_STRIDE,
    SUBKERNEL,
    TALLEST_POOL,
    Block,
    Chip,
    ceil_div,
)
from .base import Operation, Scale, apply_scale, bits_of, centred, require_known, require_scale

MOST_TAPS = TALLEST_POOL**2
"""Of a window."""


@dataclass(frozen=True, kw_only=True)
class Windowed(Operation):
    """No register holds the input's height or width. They follow from the output's, the window
    and the padding, so the padding must be no more than the window reaches."""

    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    upscale: Literal["", "nearest", "zeros"] = ""
    """Doubles the input's height and width before it is padded. `zeros` puts a zero after each
    pixel."""
    accumulator_bits: Literal[32, 40] = 32
    tiles: tuple[tuple[int, int], ...] = ()
    """If the input lies in several places: the row and column of each piece but the first. Those
    pieces follow the other operands."""

    OPERANDS: ClassVar[int] = 1

    @property
    def window(self) -> Window:
        return Window(self.size, self.stride, self.dilation, self.padding)

    def sliding_window(self, inputs: Sequence[Spec]) -> Window | None:
        return None if self.upscale else self.window

    @property
    def factor(self) -> int:
        return 2 if self.upscale else 1

    def reach(self, output: Shape) -> Pair:
        """The rows and columns that the windows cover, after upscaling and without the padding."""
        rows, columns = (
            (output[1 + n] - 1) * self.stride[n]
            + self.window.reach(n)
            - sum(self.padding[2 * n : 2 * n + 2])
            for n in (0, 1)
        )
        return rows, columns

    def whole_input(self, inputs: Sequence[Spec]) -> Spec:
        ifm = inputs[0]
        if not self.tiles:
            return ifm
        pieces = zip(self.tiles, inputs[self.OPERANDS :], strict=False)
        ends = [ifm.shape[1:3], *((y + x.shape[1], at + x.shape[2]) for (y, at), x in pieces)]
        return Spec((1, *map(max, zip(*ends, strict=True)), ifm.shape[3]), ifm.dtype)

    def check_operands(self, inputs: Sequence[Spec], output: Spec) -> None:
        expected = self.OPERANDS + len(self.tiles)
        require(len(inputs) == expected, f"it takes {expected} operands, not {len(inputs)}")
        self._check_window()
        ifm = self.whole_input(inputs)
        for axis, (name, read) in enumerate(
            zip(("rows", "columns"), self.reach(output.shape), strict=True)
        ):
            have, padded = ifm.shape[1 + axis], self.padding[2 * axis + 1]
            needed = ceil_div(read, self.factor)
            fits = 0 < needed <= have and (needed == have or not padded)
            require(fits, f"its windows cover {needed} {name} of an input that has {have}")
        if self.job_depth(ifm) is None:
            require(ifm.shape[3] == output.shape[3], "its input and output differ in depth")

    def _check_window(self) -> None:
        for name, values, least, most in (
            ("stride", self.stride, 1, MOST_STRIDE),
            ("dilation", self.dilation, 1, MOST_DILATION),
            ("size", self.size, 1, MOST_TAPS),
            ("padding before", self.padding[::2], 0, MOST_PADDING),
            ("padding after", self.padding[1::2], 0, MOST_PADDING + 1),
        ):
            valid = least <= min(values) and max(values) <= most
            require(valid, f"its {name} {list(values)} is not within {least} to {most}")
        taps = prod(self.size)
        require(taps <= MOST_TAPS, f"its window has {taps:,} taps; the limit is {MOST_TAPS:,}")
        plain = self.stride == self.dilation == (1, 1)
        require_known(plain or not self.upscale, "upscaling with a stride or a dilation")

    def covered(self, inputs: Sequence[Array], output: Spec) -> Array:
        """What the windows cover of the input: joined, upscaled and cut to their reach."""
        x = inputs[0]
        if self.tiles:
            x = np.empty(*self.whole_input(list(map(spec_of, inputs))))
            pieces = inputs[0], *inputs[self.OPERANDS :]
            for (row, column), piece in zip(((0, 0), *self.tiles), pieces, strict=True):
                x[:, row : row + piece.shape[1], column : column + piece.shape[2]] = piece
        if self.upscale:
            x = x.repeat(2, 1).repeat(2, 2)
        if self.upscale == "zeros":
            x[:, 1::2] = x[:, :, 1::2] = self.ifm_zero
        rows, columns = self.reach(output.shape)
        return x[:, :rows, :columns]

    def input_box(self, box: Box, ifm: Spec, output: Spec) -> tuple[Box, Padding]:
        """What a part of the output reads, and the padding around that."""
        *spans, padding = self.window.footprint(box[1], box[2], self.reach(output.shape))
        rows, columns = (
            range(x.start // self.factor, ceil_div(x.stop, self.factor)) for x in spans
        )
        channels = box[3] if self.job_depth(ifm) is None else ifm.whole[3]
        return (box[0], rows, columns, channels), padding

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        """A tile of an upscaled input must start at an even row and column of it."""
        top, _, left, _ = self.padding
        cuts = [not self.tiles and not (self.upscale and before % 2) for before in (top, left)]
        sizes = (self.factor if cut else n for cut, n in zip(cuts, output.shape[1:3], strict=True))
        return 1, *sizes, 1

    def tile_operands(
        self, box: Box, inputs: Sequence[Spec], output: Spec
    ) -> tuple[Operation, list[Box]]:
        if self.tiles:
            return self, [x.whole for x in inputs]
        ifm, padding = self.input_box(box, inputs[0], output)
        by_channel = [(box[3], *x.whole[1:]) if x.shape[1:] else x.whole for x in inputs[1:]]
        return replace(self, padding=padding), [ifm, *by_channel]

    def input_block(self, chip: Chip, block: Block, ifm: Spec) -> Block:
        """The input of one job, for one sub-kernel, in whole micro-blocks."""
        height, width = (
            align(
                ceil_div(
                    (block[n] - 1) * self.stride[n]
                    + min(self.window.reach(n), SUBKERNEL)
                    + (self.upscale == "nearest"),
                    self.factor,
                ),
                chip.micro_block[n],
            )
            for n in (0, 1)
        )
        depth = self.job_depth(ifm)
        if depth is None:
            return height, width, block[2]
        return height, width, align(min(depth, ifm.shape[3]), 4 if bits_of(ifm) == 16 else 8)

    def shram_banks(
        self, chip: Chip, block: Block, inputs: Sequence[Spec], output: Spec
    ) -> tuple[int, int, int]:
        ifm = chip.input_banks(self.input_block(chip, block, inputs[0]), bits_of(inputs[0]))
        one_row = output.shape[1] == self.size[0] == 1  # It needs no second row of accumulators.
        sums = (1, *block[1:]) if one_row and chip.micro_block[0] == 2 else block
        return ifm, 0, chip.accumulator_banks(sums, self.accumulator_bits)


@dataclass(frozen=True, kw_only=True)
class Pool(Windowed):
    """The greatest or the sum of each window, or the sum over the depth of each pixel.

    `average` divides only through `scale`, unless it is padded. Then the chip divides each sum by
    the pixels of its window that lie inside the input. That it rounds ties away from zero is
    inferred: Vela gives it TFLite's average pools, whatever the rounding mode.
    """

    name = "ethos_u.pool"

    mode: Literal["max", "average", "reduce_sum"]
    scale: Scale = (1, 0)

    def job_depth(self, ifm: Spec) -> int | None:
        return None if self.mode != "reduce_sum" else 16 if bits_of(ifm) == 16 else 32

    def check_operands(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check_operands(inputs, output)
        require_scale(self.scale)
        inside = all(pad < self.size[side // 2] for side, pad in enumerate(self.padding))
        require(inside and self.dilation == (1, 1), "a pool has no dilation, and no empty window")
        if self.mode == "reduce_sum":
            require(output.shape[3] == 1, "a sum over the depth has one channel")
            require_known(self.size == (1, 1), "a sum over the depth with a window")
            narrow = inputs[0].dtype != "int32" or self.accumulator_bits == 32
            require(narrow, "a sum of int32 cannot have accumulators of 40 bits")
        else:
            require(inputs[0].dtype != "int32", f"{self.mode} pooling cannot take int32")
        if self.divides:
            require(max(self.size) <= SUBKERNEL, f"a padded average is at most {SUBKERNEL} wide")
        if self.mode == "max" or self.divides:
            same = self.scale[0] == 1 << self.scale[1] and inputs[0].dtype == output.dtype
            require_known(same, "a maximum or a padded average that changes the scale or type")

    @property
    def divides(self) -> bool:
        return self.mode == "average" and any(self.padding)

    def scaled(self, inputs: Sequence[Array], output: Spec) -> Array:
        x = centred(self.covered(inputs, output), self.ifm_zero)
        x = x.sum(3, keepdims=True) if self.mode == "reduce_sum" else x
        kind = pooling.MaxPool if self.mode == "max" else pooling.AveragePool
        pool = kind(size=self.size, stride=self.stride, padding=self.padding)
        wide = Spec(output.shape, "int64")
        if self.mode == "max" or self.divides:
            return pool.run([x], wide)
        sums = pool.combine(np.add, self.window.pad(x, "int64"), wide)
        return apply_scale(sums, *self.scale, self.rounding)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        """A tile without padding would not divide."""
        return (*output.shape[:3], 1) if self.divides else super().tile_alignment(inputs, output)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(operations=max(output.size * prod(self.size), inputs[0].size))
