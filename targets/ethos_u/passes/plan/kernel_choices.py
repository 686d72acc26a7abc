"""The ways to run one operation: its block, and how its weights reach it."""

from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from .....analysis.liveness import view_of
from .....dialects import dfg
from .....dialects.blobs import Blob
from .....isa.machine import Machine
from .....isa.views import View, align, specs
from .....kernels import Spec
from .....support.errors import NpucError
from ...chip import ALIGNMENT, BRICK, LARGEST_BLOCK, MOST_BLOCKDEP, Block, ceil_div
from ...cost import mac_steps
from ...machine import TABLES, chip_of
from ...operations import RECORD_BYTES, Conv, Operation, Weighted
from ..constants import encoded_weights
from ..durations import Durations
from .blocks import candidate_blocks

_SLICE_BYTES = 24 << 10
"""Larger weights are always cut, so that parts of them can be fetched into idle memory."""
_SLICE_CHANNELS = (16, 32, 64, 128)
_SLICE_MARGIN = 1.03
"""One slice may compress a little worse than the rest."""


class Call(NamedTuple):
    """All that the choices depend on. The steps of a recurrent layer repeat the same few."""

    kernel: Operation
    inputs: tuple[View, ...]
    output: View
    weights: Blob | None

    @staticmethod
    def of(op: dfg.KernelOp, kernel: Operation) -> "Call":
        inputs = tuple(view_of(x, dfg.owner(x).memory) for x in op.operands)
        weights = None
        if isinstance(kernel, Weighted):
            if not isinstance(constant := dfg.owner(op.operands[1]), dfg.ConstantOp):
                raise NpucError("its weights must be constants")
            weights = constant.data
        return Call(kernel, inputs, view_of(op.results[0], op.memory), weights)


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
    def __init__(self, call: Call, machine: Machine) -> None:
        kernel, self.inputs, self.output, weights = call
        self.kernel, self.machine = _with_weight_order(kernel, self.inputs[0].spec), machine
        _, self.height, _, self.depth = self.output.shape
        self.can_buffer = bool(weights) and machine.npu.constants != self.output.memory
        self.constant_bytes = self._encoded_bytes(weights) if weights else 0
        """Of the weights and the scales."""
        self._loading = self.constant_bytes / machine.memories[machine.npu.constants].bandwidth
        self.in_stripes, self._times = cache(self._in_stripes), cache(self._time_blocks)

    def _encoded_bytes(self, weights: Blob) -> int:
        """The block changes them by little."""
        assert isinstance(self.kernel, Weighted)
        traversal = replace(self.kernel, block=LARGEST_BLOCK).traversal(self.inputs[0].spec)
        stream = encoded_weights(weights, self.inputs[1]._replace(memory=""), traversal)
        return len(stream) + RECORD_BYTES * self.depth

    @cached_property
    def alone(self) -> list[Choice]:
        """Outside a cascade."""
        if not self.can_buffer:
            return [self._in_slices(self.depth, buffered=False)]
        slices = ceil_div(self.constant_bytes, _SLICE_BYTES)
        widest = min(self.depth, align(ceil_div(self.depth, slices), BRICK))
        widths = *(channels for channels in _SLICE_CHANNELS if channels < widest), widest
        direct = self._in_slices(widest, buffered=False)
        return [direct, *(self._in_slices(channels, buffered=True) for channels in widths)]

    def _in_slices(self, channels: int, buffered: bool) -> Choice:
        """Slices take turns in two buffers: one is loaded while the one before is used."""
        kernel, each = self._instruction(self.height, channels, buffered)
        count, computing = ceil_div(self.depth, channels), each * self.depth / channels
        if not buffered:
            return Choice(kernel, channels, computing, count)
        shorter, longer = sorted((computing, self._loading))
        exposed = shorter * channels / self.depth / 2  # The layer before hides the other half.
        buffer = min(count, 2) * self._buffer_bytes(channels)
        return Choice(kernel, channels, longer + exposed, 2 * count, buffer)

    def _in_stripes(self, rows: int, count: int, buffered: bool) -> Choice:
        """In a cascade, with `count` stripes of at most `rows`. A buffer holds all its weights."""
        rows = min(rows, self.height)
        kernel, each = self._instruction(rows, self.depth, buffered)
        cycles = each * (count + self.height / rows) / 2  # A short stripe costs above its share.
        if not buffered:
            return Choice(kernel, self.depth, cycles, count)
        buffer = self._buffer_bytes(self.depth)
        return Choice(kernel, self.depth, cycles + self._loading, count + 1, buffer)

    def _buffer_bytes(self, channels: int) -> int:
        """With the padding after the scales."""
        share = 1 if channels == self.depth else _SLICE_MARGIN * channels / self.depth
        return align(round(share * self.constant_bytes), ALIGNMENT) + ALIGNMENT

    def _instruction(self, rows: int, channels: int, buffered: bool) -> tuple[Operation, float]:
        """The kernel with the fastest block for such a part of the output, and its cycles."""
        times = self._times(rows, channels).items()
        cycles, block = min((x.buffered if buffered else x.direct, block) for block, x in times)
        settings = {"buffered": True} if buffered else {}
        return replace(self.kernel, block=block, **settings), cycles

    def _time_blocks(self, rows: int, channels: int) -> dict[Block, Durations]:
        kernel, inputs, output = self._part(rows, channels)
        return {
            block: Durations.of(self.machine, replace(kernel, block=block), inputs, output)
            for block in candidate_blocks(chip_of(self.machine), kernel, specs(inputs), output.spec)
        }

    def _part(self, rows: int, channels: int) -> tuple[Operation, list[View], View]:
        """A typical instruction, with its weights encoded and its table loaded."""
        samples, height, width, depth = self.output.spec.whole
        start = min(rows, self.height - rows)  # Away from the padding, if there is room.
        box = samples, height[start : start + rows], width, depth[:channels]
        kernel, boxes = self.kernel.tile(box, specs(self.inputs), self.output.spec)
        inputs = list(map(View.window, self.inputs, boxes))
        if isinstance(kernel, Weighted):
            size = round((self.constant_bytes / self.depth - RECORD_BYTES) * channels)
            inputs[1] = View(inputs[1].memory, 0, "uint8", (size,), (1,))
        if kernel.activation == "table":
            inputs[-1] = inputs[-1]._replace(memory=TABLES)
        # A later slice reads nothing of the one before, so the two overlap.
        blockdep = MOST_BLOCKDEP if channels < self.depth else 0
        return replace(kernel, blockdep=blockdep), inputs, self.output.window(box)


def _with_weight_order(kernel: Operation, ifm: Spec) -> Operation:
    """A convolution takes the order in which it needs fewer steps."""
    if not isinstance(kernel, Conv):
        return kernel
    orders = (replace(kernel, part_kernel=choice) for choice in (False, True))
    return min(orders, key=lambda x: mac_steps(x, ifm))
