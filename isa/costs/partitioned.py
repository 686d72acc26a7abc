"""Costs on a chip whose slices each have a memory of their own.

A tensor is partitioned over the slices by rows and by channels. A slice holds whole rows, and a
multiple of `slice_channels` channels. It computes the results that it holds, so it must fetch all
inputs of its rows and load all weights of its channels.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from math import ceil, prod
from typing import ClassVar, NamedTuple

from ...kernels.convolution import Sliding
from ...kernels.movement import Concat
from ...support.text import count
from ..strides import pitch
from ..validation import check_numbers
from ..views import ITEM_BYTES, View, align
from .kinds import MacArray, Stream, VectorLanes
from .model import CostModel, Cycles, Occupancy, Stall, Workload, add_cost_model

_REPARTITION = Stall(
    "Results that are joined along their channels move between slices",
    "Each part or tile costs a 1x1 convolution of the whole, so join fewer and narrower parts.",
)


class _Product(NamedTuple):
    """A convolution or a matrix product, by the sizes that its cost depends on."""

    samples: int
    height: int
    width: int
    channels: int
    depth: int
    """Multiply-accumulates for each result."""
    groups: int = 1
    fresh: float = 1
    """The share of a window that the window to its left has not fetched."""
    matrices: int = 1
    """The sets of weights, each of which serves its own rows."""

    @staticmethod
    def of(workload: Workload) -> "_Product":
        kernel, work, weights = workload.kernel, workload.work, workload.inputs[1]
        *positions, channels = (output := workload.outputs[0]).shape or (1,)
        samples, height, width = _image(output) if len(positions) == 3 else (1, prod(positions), 1)
        product = _Product(samples, height, width, channels, work.depth, work.groups)
        if isinstance(kernel, Sliding):
            axis = 0 if _is_turned(output) else 1
            return product._replace(fresh=min(1, kernel.stride[axis] / weights.shape[1 + axis]))
        return product._replace(matrices=ceil(prod(weights.shape) / (channels * work.depth)))


class _Partition(NamedTuple):
    """One way to share a product among the slices, and its cycles."""

    busy: float
    fetch: int
    weights: int
    lanes: tuple[str, int]
    """What the row lanes lie along, and its length."""
    across: int
    """The slices that share the channels."""


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class PartitionedArray(MacArray):
    """A MAC array that takes the fastest partition of each result over its slices.

    A slice's row lanes lie along the width, or along the terms of a sum if that is faster.
    `fetch_cycles` and `weight_cycles` count what one slice fetches and loads.
    """

    kind: str = "partitioned-array"
    slice_channels: int = 1
    """A slice holds a multiple of this many channels of a tensor."""
    repartitions: float = 1.0
    """The 1x1 convolutions that it takes to write some channels of a tensor, and keep the rest."""
    contention: float = 1.0
    """What each other such array adds to a fetch or a load: 1 if all share one network."""
    neighbours: int = field(default=0, init=False)
    stall_causes: ClassVar[Mapping[str, Stall]] = {
        **MacArray.stall_causes,
        "fetch": Stall(
            "The slices stall to fetch their inputs",
            "Each fetches all that its results need. Use smaller windows or fewer input channels.",
        ),
        "repartition": _REPARTITION,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_numbers(self, "slice_channels")

    def cycles(self, workload: Workload) -> Cycles:
        if len(workload.inputs) < 2 or not (workload.outputs[0].bytes and workload.work.depth):
            return super().cycles(workload)
        fastest = self._fastest(_Product.of(workload))
        x, weights = workload.inputs[:2]
        windowed = isinstance(workload.kernel, Sliding) and weights.shape[1:3] != (1, 1)
        halo = round(x.bytes * self.halo_cycles * windowed)
        stalls = {**fastest.stalls, "halo": halo, "repartition": self.repartition(workload)}
        return fastest._replace(useful=workload.macs / self.sustained_macs, stalls=stalls)

    def repartition(self, workload: Workload) -> int:
        """The cycles to bring the parts that an instruction writes into their tensor's partition.

        A part is an operand of a concatenation along the channels, or a result that is only some
        of a tensor's channels. So computing straight into a concatenation costs what joining does.
        """
        kernel, output = workload.kernel, workload.outputs[0]
        if len(output.shape) != 4 or not output.bytes:
            return 0
        own, channels = output.shape[3], _stored_channels(output)
        joins = isinstance(kernel, Concat) and kernel.axis == 3
        parts = sum(x.bytes > 0 for x in workload.inputs) if joins else int(channels > own)
        if not parts:
            return 0
        identity = self._fastest(_Product(*_image(output), channels, channels))
        return round(parts * self.repartitions * _total(identity))

    def _fastest(self, product: _Product) -> Cycles:
        partitions = self._partitions(product)
        busy, fetch, weights, lanes, across = min(
            partitions, key=lambda x: x.busy + (x.fetch + x.weights)
        )
        height, channels = product.height, product.channels
        samples = 1 if self.packs_samples and product.matrices == 1 else product.samples
        down, held = self.slices // across, across * self.slice_channels
        result = f"a result of {count(channels, 'channel')}"
        occupancies = (
            Occupancy(f"{lanes[0]} {lanes[1]}", lanes[1], self.row_lanes, "lanes"),
            Occupancy(f"height {height}", samples * height, down, "rows on the slices"),
            Occupancy(result, channels, held, "channels on the slices"),
        )
        return Cycles(busy, 0, {"fetch": fetch, "weights": weights}, occupancies)

    def _partitions(self, product: _Product) -> Iterator[_Partition]:
        """With the channels over 1, 2, 4 or more slices, and the rows over the remaining factor."""
        samples, height, width, channels, depth, groups, fresh, matrices = product
        if self.packs_samples and matrices == 1:
            samples, width = 1, samples * width
        step = self.step_cycles + self.row_lanes * self.lane_cycles
        sharing = 1 + self.neighbours * self.contention
        for across in (1 << power for power in range(self.slices.bit_length())):
            down = self.slices // across
            rows = ceil(samples * height / down)
            held = align(ceil(channels / across), self.slice_channels)
            # The channel lanes share one input, so they cannot straddle two groups.
            inputs = min(groups, ceil(held * groups / channels))
            passes = rows * inputs * ceil(held / inputs / self.channel_lanes)
            along_width = passes * ceil(width / self.row_lanes) * (depth * step + self.pass_cycles)
            along_depth = passes * width * (ceil(depth / self.row_lanes) * step + self.pass_cycles)
            lanes = ("width", width) if along_width <= along_depth else ("depth", depth)
            fetched = rows * width * inputs * depth * fresh / self.row_lanes
            fetch = round(fetched * self.fetch_cycles * sharing)
            load = round(held * depth * ceil(matrices / down) * self.weight_cycles * sharing)
            yield _Partition(min(along_width, along_depth), fetch, load, lanes, across)


def _total(cycles: Cycles) -> float:
    return cycles.busy + sum(cycles.stalls.values())


def _is_turned(view: View) -> bool:
    """Whether an image is stored column by column."""
    return len(view.shape) == 4 and pitch(view.strides[1]) < pitch(view.strides[2])


def _image(view: View) -> tuple[int, int, int]:
    """Its samples, and its rows and their length as they are stored."""
    samples, height, width, _ = view.shape
    return (samples, width, height) if _is_turned(view) else (samples, height, width)


def _stored_channels(view: View) -> int:
    """Of the channels-last image that the view is a part of. One pixel shows only its own."""
    _, height, width, channels = view.shape
    item = ITEM_BYTES[view.dtype]
    if view.strides[3] != item or height * width == 1:
        return channels
    return max(channels, min(map(pitch, view.strides[1:3])) // item)


@dataclass(frozen=True, kw_only=True)
class _BesideArray(CostModel):
    """Another unit of the same slices, which needs their array to repartition a tensor."""

    array: PartitionedArray | None = field(default=None, init=False)
    stall_causes: ClassVar[Mapping[str, Stall]] = {"repartition": _REPARTITION}

    def cycles(self, workload: Workload) -> Cycles:
        stalls = {"repartition": self.array.repartition(workload) if self.array else 0}
        return super().cycles(workload)._replace(stalls=stalls)


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class PartitionedLanes(_BesideArray, VectorLanes):
    """Vector lanes in the slices of a `PartitionedArray`."""

    kind: str = "partitioned-lanes"


@add_cost_model
@dataclass(frozen=True, kw_only=True)
class PartitionedStream(_BesideArray, Stream):
    """A mover of bytes within the slices of a `PartitionedArray`."""

    kind: str = "partitioned-stream"


def connected(cost: CostModel, others: Sequence[CostModel], own: Sequence[CostModel]) -> CostModel:
    """`cost`, with what it must know of the units of its `own` engine and of all `others`.

    A unit takes the array of its own engine, or else the machine's first.
    """
    arrays = [x for x in (*own, *others) if isinstance(x, PartitionedArray)]
    if isinstance(cost, PartitionedArray):
        name, value = "neighbours", len(arrays) - 1
    elif isinstance(cost, _BesideArray):
        name, value = "array", connected(arrays[0], others, own) if arrays else None
    else:
        return cost
    object.__setattr__(cost := copy(cost), name, value)
    return cost
