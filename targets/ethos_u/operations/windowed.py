"""The operations that slide a window over the input: convolution, depthwise and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar, Literal

import numpy as np

from ....kernels import Array, Box, Shape, Spec, Work, convolution, pooling
from ....kernels.base import require, require_spec
from ....kernels.windows import Padding, Pair, Window
from ..chip import SUBKERNEL, Block, Chip, ceil_div, round_up
from ..weights import Traversal, decode_weights
from .base import Operation, Scale, apply_scale, bits_of, centred, require_scale

RECORD_BYTES = 10
"""Of an output channel's bias, multiplier and shift."""


def scale_records(bias: Array, multiplier: Array | int, shift: Array | int) -> Array:
    """A row for each output channel: 40 bits of bias, 32 of multiplier, and the shift."""
    fields = np.stack(np.broadcast_arrays(bias, multiplier, shift), 1).astype("<i8")
    by_byte = fields[..., None].view(np.uint8)
    return np.concatenate([by_byte[:, 0, :5], by_byte[:, 1, :4], by_byte[:, 2, :1]], 1)


def _read_records(records: Array) -> tuple[Array, Array, Array]:
    wide, places = records.astype(np.int64), 8 * np.arange(5)
    bias, multiplier = (wide[:, :5] << places).sum(1), (wide[:, 5:9] << places[:4]).sum(1)
    return bias << 24 >> 24, multiplier, wide[:, 9] & 63


@dataclass(frozen=True, kw_only=True)
class Windowed(Operation):
    """No register holds the input's height or width. They follow from the output's, the window
    and the padding, so the padding must be no more than the window reaches."""

    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    upscale: Literal["", "nearest", "zeros"] = ""
    """Doubles the input's height and width before it is padded."""
    accumulator_bits: Literal[16, 32, 40] = 32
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
        ranges = {"stride": (1, 3), "dilation": (1, 2), "size": (1, 1 << 16), "padding": (0, 128)}
        for name, (least, most) in ranges.items():
            pair = getattr(self, name)
            valid = least <= min(pair) and max(pair) <= most
            require(valid, f"its {name} {list(pair)} is not within {least} to {most}")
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

    def covered(self, inputs: Sequence[Array], output: Spec) -> Array:
        """What the windows cover of the input: joined, upscaled and cut to their reach."""
        x = inputs[0]
        if self.tiles:
            x = np.empty(*self.whole_input([Spec(x.shape, x.dtype.name) for x in inputs]))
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
        return (
            box[0],
            rows,
            columns,
            box[3] if self.job_depth(ifm) is None else ifm.whole[3],
        ), padding

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        """A tile of an upscaled input must start at an even row and column of it."""
        top, _, left, _ = self.padding
        cuts = [not self.tiles and not (self.upscale and before % 2) for before in (top, left)]
        return (
            1,
            *(self.factor if cut else n for cut, n in zip(cuts, output.shape[1:3], strict=True)),
            1,
        )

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
            round_up(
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
        return height, width, round_up(min(depth, ifm.shape[3]), 4 if bits_of(ifm) == 16 else 8)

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
    the pixels of its window that lie inside the input.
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
        else:
            require(inputs[0].dtype != "int32", f"{self.mode} pooling cannot take int32")
        if self.divides:
            require(max(self.size) <= SUBKERNEL, f"a padded average is at most {SUBKERNEL} wide")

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


class _ConvSums(convolution.Conv):
    def finish(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        return sums


class _DepthwiseSums(convolution.DepthwiseConv):
    finish = _ConvSums.finish  # pyright: ignore[reportAssignmentType]


@dataclass(frozen=True, kw_only=True)
class Weighted(Windowed):
    """Takes an IFM, weights, and a scale record for each output channel.

    The weights are the chip's compressed stream, a vector of bytes. Until the compiler has encoded
    them, they are int8 or int16 of shape outputs x height x width x inputs, without a zero point.
    """

    unit = "mac"
    OPERANDS: ClassVar[int] = 3

    buffered: bool = False
    """Whether the compiler is to load the weights into the arena, and not leave them in flash."""
    counted_macs: bool = True
    """False where it only moves or adds up values, so that reports count no MACs for it."""

    def traversal(self, ifm: Spec) -> Traversal:
        raise NotImplementedError

    def sums(self, x: Array, weights: Array, output: Spec) -> Array:
        raise NotImplementedError

    def filter_shape(self, ifm: Spec, output: Spec) -> Shape:
        return output.shape[3], *self.size, ifm.shape[3] if self.job_depth(ifm) else 1

    def check_operands(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check_operands(inputs, output)
        ifm, weights, scales = inputs[:3]
        require(ifm.dtype != "int32", "it cannot take int32")
        require_spec("scale records", scales, (output.shape[3], RECORD_BYTES), "uint8")
        if weights.dtype == "uint8":
            require(len(weights.shape) == 1 and self.block, "a weight stream needs a block")
        else:
            require_spec("filter", weights, self.filter_shape(ifm, output))

    def scaled(self, inputs: Sequence[Array], output: Spec) -> Array:
        x, weights = self.covered(inputs, output), inputs[1]
        if weights.dtype == np.uint8:
            ifm = Spec(x.shape, x.dtype.name)
            shape = self.filter_shape(ifm, output)
            weights = decode_weights(weights.tobytes(), shape, self.traversal(ifm))
        bias, multiplier, shift = _read_records(inputs[2])
        spare = 64 - self.accumulator_bits  # An accumulator that overflows wraps.
        sums = self.sums(x, weights, Spec(output.shape, "int64")).astype(np.int64)
        return apply_scale((sums << spare >> spare) + bias, multiplier, shift, self.rounding)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        """A weight stream cannot be cut."""
        alignment = super().tile_alignment(inputs, output)
        return (*alignment[:3], output.shape[3]) if inputs[1].dtype == "uint8" else alignment

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        depth = prod(self.filter_shape(inputs[0], output)[1:])
        return Work(depth=depth) if self.counted_macs else Work(operations=depth * output.size)


@dataclass(frozen=True, kw_only=True)
class Conv(Weighted):
    """A convolution. A dense layer is one with a window of 1x1."""

    name = "ethos_u.conv"

    part_kernel: bool = False
    """Whether a step takes 8 channels of several window positions, and not 32 channels of one."""

    def job_depth(self, ifm: Spec) -> int:
        return 16 if self.part_kernel or bits_of(ifm) == 16 else 32

    def traversal(self, ifm: Spec) -> Traversal:
        positions = 32 // bits_of(ifm) if self.part_kernel else 1
        return Traversal(
            self.block[2] if self.block else 0, self.job_depth(ifm), positions, self.dilation
        )

    def sums(self, x: Array, weights: Array, output: Spec) -> Array:
        geometry = {"stride": self.stride, "dilation": self.dilation, "padding": self.padding}
        return _ConvSums(input_zero=self.ifm_zero, **geometry).run([x, weights], output)  # pyright: ignore[reportArgumentType]


class Depthwise(Weighted):
    """Each channel by its own filter."""

    name = "ethos_u.depthwise"

    def traversal(self, ifm: Spec) -> Traversal:
        return Traversal(self.block[2] if self.block else 0, 1, 4, self.dilation)

    def sums(self, x: Array, weights: Array, output: Spec) -> Array:
        geometry = {"stride": self.stride, "dilation": self.dilation, "padding": self.padding}
        kernel = _DepthwiseSums(input_zero=self.ifm_zero, **geometry)  # pyright: ignore[reportArgumentType]
        return kernel.run([x, weights.transpose(3, 1, 2, 0)], output)
