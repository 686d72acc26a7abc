"""Axon's machine description. Each number is marked published, derived or assumed."""

from ...isa.machine import (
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
from .layout import ROW_ALIGNMENT

LANES = 8  # assumed: above the best sustained rate that is published, 5.5 MACs a cycle
ISSUE_CYCLES = 200  # assumed
RAM_BYTES = 512 * 1024  # published
CODES = ("int8",)  # published

# All limits are published. Where the documents and the vendor's tool differ, the stricter stands.
TENSOR = {"height": 1024, "width": 1024, "channels": 512}
FILTER = {"filter height": 16, "filter width": 16, "1-D filter width": 32, "stride": 31}
NOTES = {
    "channels": "its tools enforce 512, the stricter, where its documents say 1024",
    "output count": "its tools enforce 1024, the stricter, where its documents say 2048",
}

MAC = Unit(
    cost=MacArray(row_lanes=LANES, pass_cycles=2, fill=ISSUE_CYCLES),  # pass_cycles is assumed
    types=CODES,
    kernels={
        "conv": TENSOR | FILTER | {"group count": 1, "dilation": 31},
        "depthwise_conv": TENSOR | FILTER | {"depth multiplier": 1, "dilation": 1},
        "dense": {"input count": 2048, "output count": 1024},
    },
)
_LANES = VectorLanes(lanes=4, row_cycles=2, fill=ISSUE_CYCLES)  # assumed
VECTOR = Unit(
    cost=_LANES,
    types=CODES,
    kernels={
        "add": TENSOR,
        "mul": TENSOR,
        "binary": TENSOR,
        "sum": TENSOR,
        "reduce": TENSOR,
        "max_pool": TENSOR | {"window size": 32, "global window size": 32, "dilation": 1},
        "average_pool": TENSOR | {"window size": 32, "padding": 0, "dilation": 1},
    },
)
# No table unit is published. This one stands for the activations and changes of scale that the
# vendor's compiler merges into their producers, and the rules admit nothing else to it.
TABLE = Unit(cost=_LANES, types=CODES, kernels={"lookup": TENSOR})
COPY = Unit(
    cost=Stream(width=4, burst=ROW_ALIGNMENT, fill=ISSUE_CYCLES),  # assumed: a 32-bit bus
    kernels={
        "copy": {},
        "transpose": TENSOR,
        "concat": TENSOR,
        "pad": TENSOR,
        "slice": TENSOR | {"stride": 31},
    },
)
CPU = Unit(
    cost=Processor(
        cycles_per_mac=3.4,  # derived: the mean of TFLite Micro's published times on this CPU
        cycles_per_operation=10,  # assumed
        fill=1400,  # derived: the published softmax takes 11 us more than an empty call
    )
)

_READS, _WRITES = ("interlayer", "persistent", "nvm"), ("interlayer", "persistent")

MACHINE = Machine(
    name="Axon",
    clock_mhz=128,  # published
    memories={
        # Bandwidths are assumed.
        "interlayer": Memory(size=RAM_BYTES, bandwidth=8, alignment=ROW_ALIGNMENT, elastic=True),
        "persistent": Memory(size=RAM_BYTES, bandwidth=8, alignment=ROW_ALIGNMENT, elastic=True),
        "nvm": Memory(size=2036 * 1024, bandwidth=2, alignment=4, elastic=True),  # size published
    },
    engines={
        "npu": Engine(
            device="npu",
            reads=_READS,
            writes=_WRITES,
            units={"mac": MAC, "vector": VECTOR, "table": TABLE, "transfer": COPY},
            fetches_from="nvm",  # published
        ),
        "cpu": Engine(device="host", reads=_READS, writes=_WRITES, units={"host": CPU}),
    },
    npu=Storage(working="interlayer", constants="nvm"),
    host=Storage(working="interlayer", constants="nvm"),
    state_memory="persistent",
)
