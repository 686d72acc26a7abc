"""A plain systolic array with a scratchpad, beside a CPU with which it shares DRAM.

No such chip exists, so every number is assumed.
"""

from npuc.dialects import graph
from npuc.isa.machine import (
    Engine,
    MacArray,
    Machine,
    Memory,
    Processor,
    Storage,
    Stream,
    Unit,
    VectorLanes,
)
from npuc.passes.target import Refusal, Target

SIDE = 16
"""The array has SIDE x SIDE cells. Each keeps one output, while inputs and weights flow past."""
CODES = ("int8", "uint8")
FILTER = {"filter height": 16, "filter width": 16, "stride": 4, "dilation": 1}

ARRAY = Unit(
    cost=MacArray(
        row_lanes=SIDE,
        channel_lanes=SIDE,
        pass_cycles=SIDE,  # Finished sums shift out, a row in each cycle.
        fill=2 * SIDE - 2,  # The first operands travel to the far corner.
        drain=SIDE,
    ),
    types=CODES,
    kernels={
        "conv": FILTER,
        # A row of cells shares its input, so this keeps only one column busy.
        "depthwise_conv": FILTER,
        "dense": {},
        "matmul": {},
    },
)
_LANES = VectorLanes(lanes=SIDE, fill=8)
VECTOR = Unit(
    cost=_LANES,
    types=CODES,
    kernels={name: {} for name in ("add", "sub", "mul", "sum", "max_pool", "average_pool")},
)
TABLE = Unit(cost=_LANES, types=CODES)
SHUFFLE = Unit(cost=Stream(width=SIDE, fill=8))
DMA = Unit(cost=Stream(width=8, burst=32, fill=60), kernels={"copy": {}})
CPU = Unit(cost=Processor(cycles_per_mac=2, cycles_per_operation=6, fill=200))


def _engine(source: str, destination: str, **units: Unit) -> Engine:
    return Engine(device="npu", reads=(source,), writes=(destination,), units=units)


MACHINE = Machine(
    name="Systolic",
    clock_mhz=500,
    memories={
        "dram": Memory(size=1 << 30, bandwidth=8, alignment=32),
        "scratchpad": Memory(size=128 << 10, bandwidth=4 * SIDE, alignment=SIDE),
    },
    engines={
        "cpu": Engine(device="host", reads=("dram",), writes=("dram",), units={"host": CPU}),
        "load": _engine("dram", "scratchpad", transfer=DMA),
        "store": _engine("scratchpad", "dram", transfer=DMA),
        "array": _engine("scratchpad", "scratchpad", mac=ARRAY),
        "vector": _engine("scratchpad", "scratchpad", vector=VECTOR, table=TABLE, transfer=SHUFFLE),
    },
    npu=Storage(working="scratchpad", constants="dram", spill="dram"),
    host=Storage(working="dram", constants="dram"),
    state_memory="dram",
)


def square_window(op: graph.MaxPoolOp) -> Refusal | None:
    """A condition that no limit in the machine can express."""
    height, width = op.size
    if height != width:
        return Refusal(
            f"Systolic takes the maximum over square windows, not over {height}x{width}",
            "use a square window",
        )
    return None


SYSTOLIC = Target(MACHINE, rules={graph.MaxPoolOp: [square_window]})
