"""The generic machine. No such chip exists, so every number is assumed, and made to be changed.

dram <-> scratchpad <-> vector unit
                    <-> inputs, weights and accumulator <-> array
"""

from ...isa.machine import (
    Engine,
    Machine,
    Memory,
    OperandBuffers,
    Processor,
    Storage,
    Stream,
    SystolicArray,
    Technology,
    Unit,
    VectorLanes,
)

KIB = 1024
CODES = ("int8", "uint8", "int16")
BUFFERS = OperandBuffers(input="inputs", weights="weights", output="accumulator")
ARRAY = Unit(cost=SystolicArray(fill=8), types=CODES)
LANES = Unit(cost=VectorLanes(lanes=32, fill=8), types=CODES)
SHUFFLE = Unit(cost=Stream(width=32, fill=8))
DMA = Unit(cost=Stream(width=16, burst=32, fill=100), kernels={"copy": {}, "unpack_int4": {}})
BUS = Unit(cost=Stream(width=64, fill=8), kernels={"copy": {}, "unpack_int4": {}})
CPU = Unit(cost=Processor(cycles_per_mac=1, cycles_per_operation=4, fill=200))


def _memory(size: int, bandwidth: int, private: bool = False, off_chip: bool = False) -> Memory:
    return Memory(
        size=size,
        bandwidth=bandwidth,
        alignment=16,
        aligned_results=False,
        local=private,
        private=private,
        off_chip=off_chip,
    )


def _engine(reads: str, writes: str, private: bool = True, **units: Unit) -> Engine:
    return Engine(
        device="npu",
        reads=tuple(reads.split()),
        writes=tuple(writes.split()),
        units=units,
        private=private,
        buffers=BUFFERS if "mac" in units else None,
    )


MACHINE = Machine(
    name="Generic",
    clock_mhz=1000,
    memories={
        "dram": _memory(4 * KIB**3, bandwidth=16, off_chip=True),
        "scratchpad": _memory(2 * KIB**2, bandwidth=256),
        # These three keep up with an array of 256 by 256.
        "inputs": _memory(128 * KIB, bandwidth=512, private=True),
        "weights": _memory(128 * KIB, bandwidth=512, private=True),
        "accumulator": _memory(256 * KIB, bandwidth=4096, private=True),
    },
    engines={
        "cpu": Engine(device="host", reads=("dram",), writes=("dram",), units={"host": CPU}),
        "load": _engine("dram", "scratchpad", private=False, transfer=DMA),
        "store": _engine("scratchpad dram", "dram", private=False, transfer=DMA),
        "feed": _engine("scratchpad", "inputs weights accumulator", transfer=BUS),
        "array": _engine("inputs weights accumulator", "accumulator", mac=ARRAY),
        "drain": _engine("accumulator", "scratchpad", transfer=BUS),
        "vector": _engine("scratchpad", "scratchpad", vector=LANES, table=LANES, transfer=SHUFFLE),
    },
    npu=Storage(working="scratchpad", constants="dram", spill="dram"),
    host=Storage(working="dram", constants="dram"),
    state_memory="dram",
    technology=Technology(),
)
