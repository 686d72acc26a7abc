"""The built-in cost models. Each gives an instruction's cycles in closed form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import ClassVar, NamedTuple

from ...kernels import Work
from ...kernels.convolution import Sliding, Weighted
from ...kernels.packing import UnpackInt4
from ...support.text import count
from ..strides import pitch
from ..validation import check_numbers
from ..views import ITEM_BYTES, View, align, run_lengths
from .model import CostModel, Cycles, Datapath, Occupancy, Stall, Workload, add_cost_model


class _Placement(NamedTuple):
    """How an instruction lies on a MAC array."""

    axis: str
    """What lies along the row lanes."""
    row: int
    """The length of that axis."""
    channels: int
    """The output channels that share an input, which lie along the channel lanes."""
    passes: int
    steps: int
    """The steps of each pass."""


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class MacArray(CostModel):
    """Independent slices, each a grid of multipliers over an output row and output channels."""

    kind: str = "array"
    slices: int = 1
    row_lanes: int = 1
    channel_lanes: int = 1
    pass_cycles: float = 0.0
    """Lost each time that the grid moves on to new outputs."""
    packs_samples: bool = False
    """Whether the same row of each sample in a batch lies side by side along the lanes."""
    step_cycles: float = 1.0
    """The length of one step, in which each multiplier of a grid works once."""
    lane_cycles: float = 0.0
    """Added to a step for each row lane at work, to fetch its input."""
    fetch_cycles: float = 0.0
    """A convolution stalls this long for each row of input, which a window's columns share."""
    weight_cycles: float = 0.0
    """A convolution stalls this long for each weight, once for each sample."""
    halo_cycles: float = 0.0
    """For each input byte of a window wider than a pixel, to pad it and share it among slices."""
    stall_causes: ClassVar[Mapping[str, Stall]] = {
        "weights": Stall(
            "The array stalls to fetch weights",
            "Fewer channels on larger planes use each weight more often.",
        ),
        "fetch": Stall(
            "The array stalls to fetch rows of input",
            "Narrow filters and strides pay most, so merge or thin those.",
        ),
        "halo": Stall(
            "Padding inputs and sharing their edges takes time",
            "Reduce the image earlier, or use 1x1 filters while it is large.",
        ),
    }

    def __post_init__(self) -> None:
        check_numbers(self, "slices", "row_lanes", "channel_lanes", "step_cycles")

    @property
    def multipliers(self) -> int:
        return self.slices * self.row_lanes * self.channel_lanes

    @property
    def sustained_macs(self) -> float:
        return self.multipliers / (self.step_cycles + self.row_lanes * self.lane_cycles)

    def datapath(self) -> Datapath:
        rows, channels = self.row_lanes, self.channel_lanes
        return Datapath(rows, channels, channels, 0, self.multipliers, self.sustained_macs)

    def cycles(self, workload: Workload) -> Cycles:
        work, output = workload.work, workload.outputs[0]
        useful = workload.macs / self.sustained_macs
        if not output.bytes or not work.depth:
            return Cycles(0, useful)
        axis, row, channels, passes, steps = placement = self._place(work, output)
        step = self.step_cycles + self.lane_cycles * row / ceil(row / self.row_lanes)
        sharing = f"a {'group' if work.groups > 1 else 'tile'} of {count(channels, 'channel')}"
        depth = Occupancy(sharing, channels, self.channel_lanes, "channel lanes")
        fewer_groups = "A convolution with fewer groups does more in the same time."
        occupancy = (
            Occupancy(f"{axis} {row}", row, self.row_lanes, "lanes"),
            depth._replace(remedy=fewer_groups) if work.groups > 1 else depth,
            Occupancy(f"a total of {passes} passes", passes, self.slices, "slices"),
        )
        busy = ceil(passes / self.slices) * (steps * step + self.pass_cycles)
        return Cycles(busy, useful, self._stalls(workload, placement), occupancy)

    def _place(self, work: Work, output: View) -> _Placement:
        *positions, channels = output.shape
        # The channel lanes share one input, so they cannot straddle two groups.
        channels = ceil(channels / work.groups)
        passes = work.groups * ceil(channels / self.channel_lanes) * prod(positions)
        if len(output.shape) != 4:  # A matrix product's input vector lies along the lanes.
            steps = ceil(work.depth / self.row_lanes)
            return _Placement("depth", work.depth, channels, passes, steps)
        # The row lanes lie along the spatial axis that is stored innermost.
        height, width = map(pitch, output.strides[1:3])
        axis, name = (1, "height") if height < width else (2, "width")
        row = output.shape[axis] * (output.shape[0] if self.packs_samples else 1)
        name += " times batch" * (row > output.shape[axis])
        passes = passes // row * ceil(row / self.row_lanes)
        return _Placement(name, row, channels, passes, work.depth)

    def _stalls(self, workload: Workload, placement: _Placement) -> dict[str, int]:
        """A matrix product has none: its weights stream along the lanes as any operand does."""
        kernel, output = workload.kernel, workload.outputs[0]
        if not isinstance(kernel, Weighted) or len(output.shape) != 4:
            return {}
        x, weights = workload.inputs[:2]
        windowed = weights.shape[1:3] != (1, 1)
        along = int(placement.axis == "width")
        stride = kernel.stride[along] if isinstance(kernel, Sliding) else 1
        steps = ceil(placement.passes / self.slices) * placement.steps
        rows = steps * min(1, stride / weights.shape[1 + along])
        return {
            "fetch": round(rows * self.fetch_cycles),
            "weights": round(prod(weights.shape) * output.shape[0] * self.weight_cycles),
            "halo": round(x.bytes * self.halo_cycles * windowed),
        }


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class VectorLanes(CostModel):
    """Lanes that work along each contiguous run of the output."""

    kind: str = "lanes"
    lanes: int
    row_cycles: float = 0.0
    """Lost at the start of each run."""

    def __post_init__(self) -> None:
        check_numbers(self, "lanes")

    def datapath(self) -> Datapath:
        return Datapath(lanes=self.lanes)

    def cycles(self, workload: Workload) -> Cycles:
        output, operations = workload.outputs[0], workload.work.operations + workload.macs
        if not (elements := prod(output.shape)):
            return Cycles(0, operations / self.lanes)
        each, busy, occupancy = ceil(operations / elements), 0.0, list[Occupancy]()
        for size, runs in run_lengths(output):
            run = size // ITEM_BYTES[output.dtype]
            # A reduction to short rows, such as a global pool, puts the lanes along what it sums.
            steps = min(ceil(run / self.lanes) * each, run * ceil(each / self.lanes))
            busy += runs * (steps + self.row_cycles)
            subject = f"a run of {count(run, 'element')}"
            occupancy.append(Occupancy(subject, run, self.lanes, "lanes"))
        return Cycles(busy, operations / self.lanes, occupancy=occupancy)


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class Stream(CostModel):
    """A mover of bytes, such as a DMA engine."""

    kind: str = "stream"
    width: float
    """Bytes a cycle."""
    burst: int = 1
    """Each contiguous run costs a whole number of bursts."""

    def __post_init__(self) -> None:
        check_numbers(self, "width", "burst")

    def datapath(self) -> Datapath:
        return Datapath(lane_bytes=int(self.width))

    def cycles(self, workload: Workload) -> Cycles:
        reads, writes = (
            [run for view in views for run in run_lengths(view)]
            for views in (workload.inputs, workload.outputs)
        )
        # Packed weights cross the bus as they are, and are widened where they arrive.
        share = 0.5 if workload.kernel.name == UnpackInt4.name else 1
        moved = max(
            self._burst_bytes(reads) * workload.share_read, self._burst_bytes(writes) * share
        )
        occupancy = [
            Occupancy(f"a run of {count(run, 'byte')}", run, self.burst, "bytes of a burst")
            for run, _ in writes
        ]
        useful = workload.outputs[0].bytes * share / self.width
        return Cycles(moved / self.width, useful, occupancy=occupancy)

    def _burst_bytes(self, runs: Sequence[tuple[int, int]]) -> int:
        return sum(number * align(run, self.burst) for run, number in runs)


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class Processor(CostModel):
    """A CPU."""

    kind: str = "processor"
    cycles_per_mac: float
    cycles_per_operation: float

    def cycles(self, workload: Workload) -> Cycles:
        operations = workload.work.operations
        busy = workload.macs * self.cycles_per_mac + operations * self.cycles_per_operation
        return Cycles(busy, busy)
