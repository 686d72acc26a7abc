"""The chip. It does not exist, so every number is assumed."""

from dataclasses import dataclass
from math import ceil

from npuc.isa.machine import Engine, Machine, Memory, Processor, Storage, Stream, Unit, VectorLanes
from npuc.plugins import CostModel, Cycles, Datapath, Occupancy, Workload

from .convolution import WORD, BrickConv

DEPTH = 8
"""The channels of a brick. Images are stored in bricks, and the array computes one at a time."""
ACCUMULATORS = 256
"""A block needs one for each of its pixels and each channel of a brick."""


@dataclass(frozen=True, kw_only=True)
class BlockArray(CostModel):
    """Computes the output block by block, and decodes a brick's weights again for each block."""

    kind: str = "brick.array"
    multipliers: int = 64
    decoded_bytes: float = 2.0
    """Of the weight stream, in a cycle."""
    block_cycles: int = 12
    """To write a finished block out."""

    def cycles(self, workload: Workload) -> Cycles:
        samples, height, width, channels = workload.outputs[0].shape
        # The memory planner also asks about plain convolutions, before they have a block.
        rows, columns = getattr(workload.kernel, "block", BrickConv.block)
        bricks = ceil(channels / DEPTH)
        blocks = samples * ceil(height / rows) * ceil(width / columns) * bricks
        multiplying = rows * columns * DEPTH * workload.work.depth / self.multipliers
        decoding = workload.inputs[1].bytes / bricks / self.decoded_bytes
        return Cycles(
            busy=blocks * (multiplying + self.block_cycles),
            useful=workload.macs / self.multipliers,
            stalls={"decoding": ceil(blocks * max(decoding - multiplying, 0))},
            occupancy=[Occupancy(f"depth {channels}", channels, DEPTH, "channels")],
        )

    def datapath(self) -> Datapath:
        """Reports give utilisation as a share of these multipliers."""
        return Datapath(multipliers=self.multipliers, sustained_macs=self.multipliers)


# The partitioner asks whether "conv" fits. The instructions call "brick.conv".
_LIMITS = {"filter height": 7, "filter width": 7, "stride": 3, "group count": 1}
ARRAY = Unit(
    cost=BlockArray(fill=20),
    types=("int8",),
    kernels={"conv": _LIMITS, "brick.conv": _LIMITS},
    order="unknown",  # Blocks do not go row by row, so no result may overwrite its input.
)
POOL = Unit(cost=VectorLanes(lanes=DEPTH, fill=8), types=("int8",), kernels={"max_pool": {}})
COPY = Unit(cost=Stream(width=DEPTH, fill=8), kernels={"copy": {}})
DMA = Unit(cost=Stream(width=4, burst=WORD, fill=40), kernels={"copy": {}})
CPU = Unit(cost=Processor(cycles_per_mac=4, cycles_per_operation=10, fill=200))

MACHINE = Machine(
    name="Brick",
    clock_mhz=200,
    memories={
        "flash": Memory(size=8 << 20, bandwidth=2, alignment=WORD),
        "sram": Memory(size=1 << 20, bandwidth=16, alignment=WORD),
    },
    engines={
        "cpu": Engine(
            device="host", reads=("flash", "sram"), writes=("sram",), units={"host": CPU}
        ),
        "dma": Engine(device="npu", reads=("flash",), writes=("sram",), units={"transfer": DMA}),
        "npu": Engine(
            device="npu",
            reads=("sram",),
            writes=("sram",),
            units={"array": ARRAY, "vector": POOL, "transfer": COPY},  # "array" is Brick's own.
        ),
    },
    npu=Storage(working="sram", constants="flash"),
    host=Storage(working="sram", constants="flash"),
    state_memory="sram",
)
