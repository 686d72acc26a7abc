"""The order in which a unit works through one instruction's output, as its machine states it.

A unit computes in passes. Each reads the operands of one block of the output and then writes that
block.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from ..isa.instructions import Instruction
from ..isa.machine import Unit
from ..isa.strides import pitch
from ..isa.views import ITEM_BYTES, View, specs
from ..kernels import Box, Kernel, Spec
from ..kernels.convolution import Weighted


class Loop(NamedTuple):
    axis: int
    length: int
    block: int

    @property
    def trips(self) -> int:
        return -(-self.length // self.block)

    def span(self, trip: int) -> range:
        return range(trip * self.block, min((trip + 1) * self.block, self.length))


class LoopNest(NamedTuple):
    loops: tuple[Loop, ...]
    """One for each axis of the output, outermost first."""
    group: int
    """The passes in a group. Before each, the unit saves the input that the group overwrites."""
    reads_first: bool
    """False if the kernel cannot be cut to the unit's lanes, so a pass writes while it reads."""

    def boxes(self) -> Iterator[Box]:
        axes = [loop.axis for loop in self.loops]
        for spans in product(*(map(loop.span, range(loop.trips)) for loop in self.loops)):
            yield tuple(spans[axes.index(axis)] for axis in range(len(axes)))


def loop_nest(unit: Unit, kernel: Kernel, instruction: Instruction) -> LoopNest | None:
    """The passes of an instruction, or None if the machine states no order for it."""
    if unit.order == "unknown" or len(instruction.outputs) != 1:
        return None
    inputs, (output,) = specs(instruction.inputs), instruction.outputs
    if isinstance(kernel, Weighted) and len(output.shape) == 4:
        outer, inner = _convolution(unit, kernel, inputs, output)
    else:
        outer, inner = _by_address(unit, output), {}
    lanes, alignment = outer | inner, kernel.tile_alignment(inputs, output.spec)
    loops = tuple(
        Loop(axis, output.shape[axis], max(block // alignment[axis], 1) * alignment[axis])
        for axis, block in lanes.items()
    )
    group = prod(loop.trips for loop in loops if loop.axis in inner)
    return LoopNest(loops, group, all(alignment[axis] <= block for axis, block in lanes.items()))


def _convolution(
    unit: Unit, kernel: Weighted, inputs: list[Spec], output: View
) -> tuple[dict[int, int], dict[int, int]]:
    """The block along each axis, for the loops around a group of passes and for those within."""
    array = unit.cost.datapath()
    groups = kernel.work(inputs, output.spec).groups
    sharing = output.shape[3] // groups  # The output channels that read the same input.
    along, across = (1, 2) if pitch(output.strides[1]) < pitch(output.strides[2]) else (2, 1)
    pixels, channels = {along: array.row_lanes}, {3: min(array.channel_lanes, sharing)}
    depthwise = kernel.name == "depthwise_conv" and sharing == 1
    if depthwise or unit.order == "planes":
        outer, inner = {0: 1, **channels, across: 1}, {}
    else:
        outer, inner = {0: 1, across: 1}, channels
    # A window spans neighbouring passes of a row, so the unit saves a row at a time.
    windowed = inputs[1].shape[1:3] != (1, 1)
    return (outer, pixels | inner) if windowed else (outer | pixels, inner)


def _by_address(unit: Unit, output: View) -> dict[int, int]:
    path = unit.cost.datapath()
    lanes = max(path.lanes, path.lane_bytes // ITEM_BYTES[output.dtype])
    pitches = list(map(pitch, output.strides))
    axes = sorted(range(len(pitches)), key=lambda n: (output.shape[n] > 1, -pitches[n]))
    return {axis: lanes if axis == axes[-1] else 1 for axis in axes}
