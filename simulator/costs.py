"""What one instruction costs its engine, for each kind of unit in a machine description."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, prod
from typing import NamedTuple

from ..isa.machine import MacArray, Processor, Stream, Unit, VectorLanes
from ..isa.views import ITEM_BYTES, View, align, contiguous_run
from ..kernels import Kernel, Work
from .limits import specs


class Cost(NamedTuple):
    """An instruction fills, then computes while its operands stream, then drains."""

    fill: int
    busy: int
    """The cycles of computing, if memory keeps up. At least 1."""
    drain: int
    traffic: tuple[tuple[str, int], ...] = ()
    """Bytes to or from each memory."""
    useful: int = 0
    """What `busy` would be with every lane at work."""
    macs: int = 0

    @property
    def cycles(self) -> int:
        """In all, if memory keeps up."""
        return self.fill + self.busy + self.drain


def price(
    unit: Unit,
    kernel: Kernel,
    inputs: Sequence[View],
    outputs: Sequence[View],
    fetch: tuple[str, int] | None = None,
) -> Cost:
    """`fetch` is the memory that holds the instruction itself, and its size."""
    output = outputs[0]
    work = kernel.work(specs(inputs), specs(outputs)[0])
    macs = work.depth * prod(output.shape)
    match model := unit.cost:
        case MacArray():
            peak = model.slices * model.row_lanes * model.channel_lanes
            busy, useful = _array_cycles(model, work, output), macs / peak
        case VectorLanes():
            operations = work.operations + macs
            busy, useful = _lane_cycles(model, operations, output), operations / model.lanes
        case Stream():
            moved = max(_burst_bytes(model, inputs), _burst_bytes(model, outputs))
            busy, useful = moved / model.width, output.bytes / model.width
        case Processor():
            busy = macs * model.cycles_per_mac + work.operations * model.cycles_per_operation
            useful = busy
    traffic = Counter(dict([fetch] if fetch else []))
    for view in (*inputs, *outputs):
        traffic[view.memory] += view.bytes
    cycles = max(1, ceil(busy))
    streams = tuple((memory, size) for memory, size in traffic.items() if size)
    return Cost(model.fill, cycles, model.drain, streams, min(cycles, ceil(useful)), macs)


def _array_cycles(array: MacArray, work: Work, output: View) -> float:
    if not prod(output.shape):
        return 0
    *positions, channels = output.shape
    # The channel lanes share one input, so they cannot straddle two groups.
    passes = work.groups * ceil(channels / work.groups / array.channel_lanes)
    if len(output.shape) == 4:  # The row lanes lie along the spatial axis that is stored innermost.
        row = output.shape[1 if output.strides[1] < output.strides[2] else 2]
        passes *= prod(positions) // row * ceil(row / array.row_lanes)
        steps = work.depth
    else:  # A matrix product has no rows of pixels. Its input vector lies along the lanes.
        passes *= prod(positions)
        steps = ceil(work.depth / array.row_lanes)
    return ceil(passes / array.slices) * (steps + array.pass_cycles)


def _lane_cycles(lanes: VectorLanes, operations: int, output: View) -> float:
    elements = prod(output.shape)
    if not elements:
        return 0
    run = contiguous_run(output)[0] // ITEM_BYTES[output.dtype]
    each = ceil(operations / elements)
    # A reduction to short rows, such as a global pool, puts the lanes along what it sums instead.
    steps = min(ceil(run / lanes.lanes) * each, run * ceil(each / lanes.lanes))
    return elements // run * (steps + lanes.row_cycles)


def _burst_bytes(stream: Stream, views: Sequence[View]) -> int:
    runs = ((view.bytes, contiguous_run(view)[0]) for view in views if view.bytes)
    return sum(size // run * align(run, stream.burst) for size, run in runs)
