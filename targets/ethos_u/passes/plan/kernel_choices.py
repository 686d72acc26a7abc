"""The ways to run one operation: its block, and how its weights reach it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from math import prod
from typing import NamedTuple

from .....analysis.liveness import view_of
from .....dialects import dfg
from .....isa.machine import Machine
from .....isa.views import View, specs
from .....kernels import Spec
from .....support.errors import NpucError
from ...chip import (
    ALIGNMENT,
    BRICK,
    LARGEST_BLOCK,
    MOST_BLOCKDEP,
    OUTPUT_BANKS,
    Block,
    Chip,
    ceil_div,
    round_up,
)
from ...cost import mac_steps
from ...machine import TABLES, chip_of
from ...operations import RECORD_BYTES, Conv, Operation, Weighted
from ..constants import encoded_weights
from ..durations import duration

_SLICE_BYTES = 24 << 10
"""Larger weights are always cut, so that parts of them can be fetched into idle memory."""


class Choice(NamedTuple):
    kernel: Operation
    channels: int
    """Of the output, for each instruction."""
    cycles: float
    instructions: int
    """With the transfers."""
    buffer: int = 0
    """The bytes that its weights take in the arena."""


class KernelChoices:
    def __init__(self, op: dfg.KernelOp, machine: Machine) -> None:
        assert isinstance(op.kernel, Operation)
        self.op, self.machine, self.chip = op, machine, chip_of(machine)
        self.inputs = [view_of(x, dfg.owner(x).memory) for x in op.operands]
        self.output = view_of(op.results[0], op.memory)
        self.kernel = _with_weight_order(op.kernel, self.inputs[0].spec)
        self.can_buffer = isinstance(op.kernel, Weighted) and machine.npu.constants != op.memory
        self.in_stripes, self._instruction = cache(self._in_stripes), cache(self._best_instruction)

    @cached_property
    def constant_bytes(self) -> int:
        """Of the encoded weights and the scales. The block changes that by little."""
        kernel = self.kernel
        if not isinstance(kernel, Weighted):
            return 0
        weights = dfg.owner(self.op.operands[1])
        assert isinstance(weights, dfg.ConstantOp)
        traversal = replace(kernel, block=LARGEST_BLOCK).traversal(self.inputs[0].spec)
        stream = encoded_weights(weights.data, self.inputs[1]._replace(memory=""), traversal)
        return len(stream) + RECORD_BYTES * self.output.shape[3]

    @cached_property
    def alone(self) -> list[Choice]:
        """Outside a cascade. Slices of the weights take turns in two buffers."""
        _, rows, _, depth = self.output.shape
        slices = ceil_div(self.constant_bytes, _SLICE_BYTES) if self.can_buffer else 1
        widest = min(depth, round_up(ceil_div(depth, slices), BRICK))
        kernel, each = self._instruction(rows, widest, False)
        choices = [Choice(kernel, widest, each * depth / widest, ceil_div(depth, widest))]
        for channels in (
            {widest, *(n for n in (16, 32, 64, 128) if n < widest)} if self.can_buffer else ()
        ):
            kernel, each = self._instruction(rows, channels, True)
            count, share = ceil_div(depth, channels), channels / depth
            computing, loading = each / share, self._loading
            # A slice is loaded while the one before is used. The layer before hides half the first.
            cycles = max(computing, loading) + share * min(computing, loading) / 2
            buffer = min(count, 2) * self._buffer_bytes(channels)
            choices.append(Choice(kernel, channels, cycles, 2 * count, buffer))
        return choices

    def _in_stripes(self, rows: int, count: int, buffered: bool) -> Choice:
        """In a cascade, with `count` stripes of at most `rows`. A buffer holds all its weights."""
        _, height, _, depth = self.output.shape
        kernel, each = self._instruction(rows := min(rows, height), depth, buffered)
        cycles = each * (count + height / rows) / 2  # A short stripe costs more than its share.
        if not buffered:
            return Choice(kernel, depth, cycles, count)
        return Choice(kernel, depth, cycles + self._loading, count + 1, self._buffer_bytes(depth))

    @property
    def _loading(self) -> float:
        return self.constant_bytes / self.machine.memories[self.machine.npu.constants].bandwidth

    def _buffer_bytes(self, channels: int) -> int:
        """With room for a slice that compresses a little worse than the rest."""
        depth = self.output.shape[3]
        margin = 1.0 if channels == depth else 1.03
        return (
            round_up(round(self.constant_bytes * channels / depth * margin), ALIGNMENT) + ALIGNMENT
        )

    def _best_instruction(
        self, rows: int, channels: int, buffered: bool
    ) -> tuple[Operation, float]:
        """The kernel with the fastest block for such a part of the output, and its cycles."""
        samples, height, columns, depth = self.output.spec.whole
        start = min(rows, len(height) - rows)  # Away from the padding, if there is room.
        box = samples, height[start : start + rows], columns, depth[:channels]
        part, boxes = self.kernel.tile(box, specs(self.inputs), self.output.spec)
        inputs, output = list(map(View.window, self.inputs, boxes)), self.output.window(box)
        if isinstance(part, Weighted):
            memory = self.op.memory if buffered else inputs[1].memory
            size = round((self.constant_bytes / len(depth) - RECORD_BYTES) * channels)
            inputs[1:3] = View(memory, 0, "uint8", (size,), (1,)), inputs[2]._replace(memory=memory)
        if part.activation == "table":
            inputs[-1] = inputs[-1]._replace(memory=TABLES)
        # A later slice reads nothing of the one before, so the two overlap.
        part = replace(part, blockdep=MOST_BLOCKDEP * (channels < len(depth)))
        cycles, block = min(
            (duration(self.machine, replace(part, block=block), inputs, output), block)
            for block in _blocks(self.chip, part, tuple(specs(inputs)), output.spec)
        )
        settings = {"buffered": True} if buffered else {}
        return replace(self.kernel, block=block, **settings), cycles


def _with_weight_order(kernel: Operation, ifm: Spec) -> Operation:
    """A convolution takes the order in which it needs fewer steps."""
    if not isinstance(kernel, Conv):
        return kernel
    orders = (replace(kernel, part_kernel=choice) for choice in (False, True))
    return min(orders, key=lambda x: mac_steps(x, ifm))


def _blocks(
    chip: Chip, kernel: Operation, inputs: tuple[Spec, ...], output: Spec
) -> Iterator[Block]:
    """A few blocks that fit the SHRAM. For each depth they are those that cover the output in the
    fewest passes, as each pass reads the weights again, and a smaller one, which starts sooner."""

    def fits(block: Block) -> bool:
        return (
            OUTPUT_BANKS + sum(kernel.shram_banks(chip, block, inputs, output)) <= chip.table_bank
        )

    heights, widths = (
        _even_sizes(output.shape[1 + n], chip.micro_block[n], LARGEST_BLOCK[n]) for n in (0, 1)
    )
    whole, found = round_up(output.shape[3], chip.micro_block[2]), False
    for depth in sorted({min(n, whole) for n in (16, 32, 64, LARGEST_BLOCK[2])}):
        largest, allowed = list[Block](), list(widths)
        for height in heights:
            while allowed and not fits((height, allowed[-1], depth)):
                allowed.pop()
            largest += [(height, width, depth) for width in allowed[-1:]]
        if not largest:
            break
        largest.sort(key=lambda x: (prod(map(ceil_div, output.shape[1:3], x)), x[0] + x[1]))
        height, width, _ = largest[0]
        halved = (
            (heights[heights.index(height) // 2], width)
            if height > heights[0]
            else (height, widths[widths.index(width) // 2])
        )
        found = True
        yield from dict.fromkeys([*largest[:2], (*halved, depth)])
    if not found:
        raise NpucError("no block of it fits the SHRAM")


@cache
def _even_sizes(length: int, multiple: int, most: int) -> list[int]:
    """The sizes that cut a length into nearly equal parts, from the least up."""
    least_parts = ceil_div(length, most)
    sizes = (
        round_up(ceil_div(length, parts), multiple)
        for parts in range(least_parts, least_parts * most + 1)
    )
    return sorted(set(sizes))
