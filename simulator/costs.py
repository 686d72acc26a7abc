"""What one instruction costs its engine, for each kind of unit in a machine description."""

from collections.abc import Sequence
from math import ceil, prod
from typing import NamedTuple

from ..isa.machine import MacArray, Processor, Stream, Unit, VectorLanes
from ..isa.views import ITEM_BYTES, View, align, contiguous_run
from ..kernels import Kernel, Work
from ..kernels.convolution import Sliding, Weighted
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
    stalls: tuple[tuple[str, int], ...] = ()
    """The parts of `busy` in which no lane works, by cause."""

    @property
    def cycles(self) -> int:
        """In all, if memory keeps up."""
        return self.fill + self.busy + self.drain

    @property
    def causes(self) -> dict[str, int]:
        """Of the busy cycles. What is neither useful nor a stall is lost to empty lanes."""
        stalls = dict(self.stalls)
        return {
            "useful": self.useful,
            "lanes": self.busy - self.useful - sum(stalls.values()),
        } | stalls


def estimate_cost(
    unit: Unit,
    kernel: Kernel,
    inputs: Sequence[View],
    outputs: Sequence[View],
    fetch: tuple[str, int] | None = None,
) -> Cost:
    """`fetch` is the memory that holds the instruction itself, and its size."""
    output = outputs[0]
    work = kernel.work(specs(inputs), specs(outputs)[0])
    macs = work.macs(prod(output.shape))
    stalls: dict[str, int] = {}
    read = sum(view.bytes for view in inputs)
    # A slice reads only what it writes.
    share = min(1, output.bytes / read) if read and kernel.unit == "transfer" else 1
    match model := unit.cost:
        case MacArray():
            busy, useful = _array_cycles(model, work, output), macs / model.sustained_macs
            stalls = _array_stalls(model, kernel, work, inputs, output)
        case VectorLanes():
            operations = work.operations + macs
            busy, useful = _lane_cycles(model, operations, output), operations / model.lanes
        case Stream():
            moved = max(_burst_bytes(model, inputs) * share, _burst_bytes(model, outputs))
            busy, useful = moved / model.width, output.bytes / model.width
        case Processor():
            busy = macs * model.cycles_per_mac + work.operations * model.cycles_per_operation
            useful = busy
    traffic: dict[str, int] = dict([fetch] if fetch else [])
    touched = [(view, min(view.bytes * share, _picked_bytes(work, view))) for view in inputs]
    for view, size in (*touched, *((view, view.bytes) for view in outputs)):
        traffic[view.memory] = traffic.get(view.memory, 0) + round(size)
    cycles = max(1, ceil(busy))
    return Cost(
        model.fill,
        cycles + sum(stalls.values()),
        model.drain,
        tuple((memory, size) for memory, size in traffic.items() if size),
        min(cycles, ceil(useful)),
        macs,
        tuple(stall for stall in stalls.items() if stall[1]),
    )


def _picked_bytes(work: Work, view: View) -> int:
    return view.bytes if work.picked is None else work.picked * ITEM_BYTES[view.dtype]


class Mapping(NamedTuple):
    """How an instruction lies on a MAC array."""

    axis: str
    """What lies along the row lanes."""
    row: int
    """Its length."""
    channels: int
    """The output channels that share an input, which lie along the channel lanes."""
    passes: int
    steps: int
    """In each pass."""


def map_onto(array: MacArray, work: Work, output: View) -> Mapping:
    *positions, channels = output.shape
    # The channel lanes share one input, so they cannot straddle two groups.
    channels = ceil(channels / work.groups)
    passes = work.groups * ceil(channels / array.channel_lanes) * prod(positions)
    if (
        len(output.shape) != 4
    ):  # A matrix product has no rows. Its input vector lies along the lanes.
        return Mapping("depth", work.depth, channels, passes, ceil(work.depth / array.row_lanes))
    # The row lanes lie along the spatial axis that is stored innermost.
    axis, name = (1, "height") if output.strides[1] < output.strides[2] else (2, "width")
    row = output.shape[axis] * (output.shape[0] if array.packs_samples else 1)
    name += " times batch" * (row > output.shape[axis])
    return Mapping(name, row, channels, passes // row * ceil(row / array.row_lanes), work.depth)


def _array_cycles(array: MacArray, work: Work, output: View) -> float:
    if not prod(output.shape) or not work.depth:
        return 0
    _, row, _, passes, steps = map_onto(array, work, output)
    step = array.step_cycles + array.lane_cycles * row / ceil(row / array.row_lanes)
    return ceil(passes / array.slices) * (steps * step + array.pass_cycles)


def _array_stalls(
    array: MacArray, kernel: Kernel, work: Work, inputs: Sequence[View], output: View
) -> dict[str, int]:
    """A matrix product has none: its weights stream along the lanes as any operand does."""
    if not isinstance(kernel, Weighted) or len(output.shape) != 4 or not output.bytes:
        return {}
    x, weights = inputs[:2]
    windowed = weights.shape[1:3] != (1, 1)
    axis, _, _, passes, steps = map_onto(array, work, output)
    along = int(axis == "width")
    stride = kernel.stride[along] if isinstance(kernel, Sliding) else 1
    rows = ceil(passes / array.slices) * steps * min(1, stride / weights.shape[1 + along])
    return {
        "fetch": round(rows * array.fetch_cycles),
        "weights": round(prod(weights.shape) * output.shape[0] * array.weight_cycles),
        "halo": round(x.bytes * array.halo_cycles * windowed),
    }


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
