"""Warboy's machine description. Each number is marked published, derived or assumed."""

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

CLOCK_MHZ = 2000  # published
SLICES = 64  # published, for one PE
SRAM_SLICE_BYTES = 256 * 1024  # published
SRAM_SLICE_BANDWIDTH = 16  # assumed: the published fetch network width, read as bytes a cycle
DRAM_BYTES = 16 << 30  # published
DRAM_BANDWIDTH = 66e3 / CLOCK_MHZ  # derived from 66 GB/s
PCIE_BANDWIDTH = 15.75e3 / CLOCK_MHZ  # derived from PCIe Gen4 x8
ALIGNMENT = 64  # published, for I/O; assumed elsewhere

CODES = ("int8", "uint8")  # published: INT8 only, with uint8 models accepted

MAC = Unit(
    cost=MacArray(
        slices=SLICES,
        row_lanes=32,  # published as the MAC width; that it lies along the row is assumed
        channel_lanes=4,  # published as the MAC height; that it spans outputs is assumed
        pass_cycles=2,  # assumed
        fill=20 + 2 * SLICES,  # derived: the published warm-up, and 2 cycles a hop between slices
        drain=2 * SLICES,  # derived likewise
    ),
    types=CODES,
    kernels={
        "conv": {"group count": 128, "dilation": 12},  # published
        "depthwise_conv": {"dilation": 12},  # published
        "dense": {},
        "matmul": {},
        "conv_transpose": {},
    },
)
_LANES = VectorLanes(
    lanes=SLICES * 8,  # assumed: one SRAM access of the published 8 bytes a slice
    fill=20 + 2 * SLICES,  # derived, as for the MAC array
)
VECTOR = Unit(
    cost=_LANES,
    types=CODES,
    kernels={
        "add": {},
        "sub": {},
        "mul": {},
        "sum": {},
        "max_pool": {},
        "average_pool": {},
        "binary": {},
        "prelu": {},
        "clip": {},
        "reduce": {},
        "resize_linear": {},  # published in the operator table, although the FAQ denies it
        "resize_codes": {},
        "softmax": {"batch": 2},  # published
        "real_softmax": {"batch": 2},  # published
        "normalize": {"batch": 2},  # published
        "unit_length": {"batch": 2},  # published
    },
)
TABLE = Unit(cost=_LANES, types=CODES)  # published: the machine has table ports
SHUFFLE = Unit(cost=Stream(width=SLICES * 8, fill=_LANES.fill), types=CODES)  # assumed
DMA = Unit(
    cost=Stream(
        width=DRAM_BANDWIDTH,
        burst=32,  # published as the DRAM bulk size
        fill=200,  # assumed: 100 ns of DRAM latency
    ),
    kernels={"copy": {}},
)
PCIE = Unit(cost=Stream(width=PCIE_BANDWIDTH, fill=2000), kernels={"copy": {}})  # assumed: 1 us
CPU = Unit(cost=Processor(cycles_per_mac=0.1, cycles_per_operation=0.5, fill=2000))  # assumed


def warboy_machine(pes: int) -> Machine:
    def engine(source: str, destination: str, **units: Unit) -> Engine:
        return Engine(device="npu", reads=(source,), writes=(destination,), units=units)

    engines = {
        "host": Engine(device="host", reads=("host",), writes=("host",), units={"host": CPU}),
        "upload": engine("host", "dram", transfer=PCIE),
        "download": engine("dram", "host", transfer=PCIE),
        "load": engine("dram", "sram", transfer=DMA),
        "store": Engine(
            device="npu", reads=("sram", "dram"), writes=("dram",), units={"transfer": DMA}
        ),
    }
    for pe in range(pes):
        engines[f"mac{pe}"] = engine("sram", "sram", mac=MAC)
        engines[f"vector{pe}"] = engine(
            "sram", "sram", vector=VECTOR, table=TABLE, transfer=SHUFFLE
        )
    slices = SLICES * pes
    return Machine(
        name="Warboy",
        clock_mhz=CLOCK_MHZ,
        memories={
            "host": Memory(size=64 << 30, bandwidth=32, alignment=ALIGNMENT),  # assumed
            "dram": Memory(size=DRAM_BYTES, bandwidth=DRAM_BANDWIDTH, alignment=ALIGNMENT),
            "sram": Memory(
                size=slices * SRAM_SLICE_BYTES,
                bandwidth=slices * SRAM_SLICE_BANDWIDTH,
                alignment=ALIGNMENT,
            ),
        },
        engines=engines,
        npu=Storage(working="sram", constants="dram", spill="dram"),
        host=Storage(working="host", constants="host"),
        state_memory="dram",
    )
