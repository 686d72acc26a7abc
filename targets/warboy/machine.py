"""Warboy's machine description. Each number is marked published, derived, fitted or assumed."""

from pathlib import Path

from ...isa.machine import (
    Driver,
    Engine,
    InstructionMemory,
    MacArray,
    Machine,
    Memory,
    Processor,
    Storage,
    Stream,
    Unit,
    VectorLanes,
)
from ...isa.parameters import Parameter, with_stored_fit

CLOCK_MHZ = 2000  # published
SLICES = 64  # published, for one PE
SRAM_SLICE_BYTES = 256 * 1024  # published
SRAM_SLICE_BANDWIDTH = 16  # assumed: the published fetch network width, read as bytes a cycle
DRAM_BYTES = 16 << 30  # published
DRAM_BANDWIDTH = 66e3 / CLOCK_MHZ  # derived from 66 GB/s
PCIE_BANDWIDTH = 15.75e3 / CLOCK_MHZ  # derived from PCIe Gen4 x8
ALIGNMENT = 64  # published, for I/O; assumed elsewhere

CODES = ("int8", "uint8")  # published: INT8 only, with uint8 models accepted
ORDER = "rows"  # assumed, for every unit: the dataflow is unpublished

ISSUE_CYCLES = 20 + 2 * SLICES  # derived: the published warm-up, and 2 cycles a hop between slices

# The first prior is the published peak. Others read the published widths as bytes a cycle: 16 for
# fetching a row of 32, 2 for gathering on each slice, and 8 for the transpose engine.
FREE_PARAMETERS = (
    Parameter(
        "step_cycles",
        "cycles for a slice to multiply a row by a weight of each of four channels",
        1,
        ["engines.pe*.units.mac.cost.step_cycles"],
    ),
    Parameter(
        "fetch_cycles",
        "cycles to fetch a row into the shift register, where a window's columns share it",
        2,
        ["engines.pe*.units.mac.cost.fetch_cycles"],
    ),
    Parameter(
        "halo_cycles",
        "cycles a byte for a PE to pad a window's input and share its edges among slices",
        1 / (2 * SLICES),
        ["engines.pe*.units.mac.cost.halo_cycles"],
    ),
    Parameter(
        "issue_cycles",
        "cycles to set the slices up for an instruction",
        ISSUE_CYCLES,
        ["engines.pe*.units.*.cost.fill", "engines.shuffle.units.*.cost.fill"],
    ),
    Parameter(
        "shuffle_width",
        "bytes a cycle that move between slices, to join, split, transpose or resize",
        8,
        ["engines.shuffle.units.transfer.cost.width"],
    ),
    Parameter(
        "call_cycles",
        "cycles for the host to start an inference and learn of its end",
        100 * CLOCK_MHZ,
        ["driver.call_cycles"],
    ),
)

MAC = Unit(
    cost=MacArray(
        slices=SLICES,
        row_lanes=32,  # published as the MAC width; that it lies along the row is assumed
        channel_lanes=4,  # published as the MAC height; that it spans outputs is assumed
        packs_samples=True,  # assumed: the published throughputs at batch 8 call for it
        pass_cycles=2,  # assumed
        drain=2 * SLICES,  # derived from the published 2 cycles a hop
    ),
    order=ORDER,
    local_bytes=0,  # assumed: nothing says that a slice's registers keep input that it overwrites
    types=CODES,
    kernels={
        "conv": {"group count": 128, "dilation": 12},  # published
        "depthwise_conv": {"dilation": 12},  # published
        "dense": {},
        "matmul": {},
        "conv_transpose": {},
    },
)
_LANES = VectorLanes(lanes=SLICES * 2)  # derived: published access width and table ports, 2 each
VECTOR = Unit(
    cost=_LANES,
    order=ORDER,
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
TABLE = Unit(cost=_LANES, order=ORDER, types=CODES)  # published: the machine has table ports
PAD = Unit(cost=Stream(width=SLICES * 2), types=CODES, kernels={"pad": {}})  # derived, as the halo
SHUFFLE = Unit(cost=Stream(width=8), types=CODES)  # fitted; that fused PEs have only one is assumed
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
    for pe in range(pes):  # One engine each, as the published operator times add up to the run's.
        engines[f"pe{pe}"] = engine(
            "sram", "sram", mac=MAC, vector=VECTOR, table=TABLE, transfer=PAD
        )
    engines["shuffle"] = engine("sram", "sram", transfer=SHUFFLE)
    slices = SLICES * pes
    unfitted = Machine(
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
        instruction_memory=InstructionMemory(
            size=256 * 1024,  # published
            width=DRAM_BANDWIDTH,
            fill=DMA.cost.fill,
        ),
        driver=Driver(
            conversion_cycles=0.46,  # derived: 0.28 ms for a published input of 1.2 MB
            free_row=32,  # published: the NPU converts such rows itself
        ),
    )
    return with_stored_fit(unfitted, FREE_PARAMETERS, Path(__file__).with_name("fitted.json"))
