"""Programs written by hand, for a small machine of the tests' own."""

from npuc.isa.instructions import Call, Instruction
from npuc.isa.machine import Engine, MacArray, Machine, Memory, Processor, Storage, Stream, Unit
from npuc.isa.program import Footprint, Layer, Port, Program
from npuc.isa.views import View, packed_strides

BOTH = ("far", "near")


def mover(width, fill=0, drain=0):
    unit = Unit(cost=Stream(width=width, fill=fill, drain=drain))
    return Engine(device="npu", reads=BOTH, writes=BOTH, units={"transfer": unit})


def toy_machine(far_bandwidth=4.0, near_bandwidth=64.0, **engines):
    mac = Unit(
        cost=MacArray(row_lanes=8, channel_lanes=2, fill=3, drain=2),
        kernels={"conv": {"stride": 2}},
        types=("int8",),
    )
    cpu = Unit(cost=Processor(cycles_per_mac=2, cycles_per_operation=1))
    return Machine(
        name="Toy",
        clock_mhz=100,
        memories={
            "far": Memory(size=4096, bandwidth=far_bandwidth),
            "near": Memory(size=4096, bandwidth=near_bandwidth),
        },
        engines={
            "a": mover(4),
            "b": mover(4),
            "mac": Engine(device="npu", reads=("near",), writes=("near",), units={"mac": mac}),
            "cpu": Engine(device="host", reads=BOTH, writes=BOTH, units={"host": cpu}),
        }
        | engines,
        npu=Storage(working="near", constants="far"),
        host=Storage(working="far", constants="far"),
        state_memory="far",
    )


def view(memory, address, *shape, dtype="int8", **fields):
    return View(memory, address, dtype, shape, packed_strides(shape, dtype))._replace(**fields)


def copy(engine, source, destination):
    return Instruction("transfer", engine, Call("copy"), (source,), (destination,), 0)


def conv(width, channels, depth=4, memory="near", **parameters):
    """A 1x1 convolution of one row, whose operands all lie in the first kilobyte."""
    inputs = (
        view(memory, 0, 1, 1, width, depth),
        view("near", 256, channels, 1, 1, depth),
        view("near", 512, channels, dtype="int32"),
        view("near", 768, 1, 2, dtype="int32"),
    )
    columns = -(-width // parameters.get("stride", (1, 1))[1])
    output = view("near", 2048, 1, 1, columns, channels)
    return Instruction("mac", "mac", Call("conv", tuple(parameters.items())), inputs, (output,), 0)


def toy_program(*commands, inputs=None, outputs=(), machine=None, **fields):
    """By default the first kilobyte of each memory is an input, and so counts as written."""
    inputs = [view(memory, 0, 1024) for memory in BOTH] if inputs is None else inputs
    defaults = {
        "footprints": tuple(Footprint(memory, 0, 0, 4096) for memory in BOTH),
        "segments": (),
        "load": (),
    }
    return Program(
        target="toy",
        machine=machine or toy_machine(),
        inputs=tuple(Port(f"x{n}", v.shape, v) for n, v in enumerate(inputs)),
        outputs=tuple(Port(f"y{n}", v.shape, v) for n, v in enumerate(outputs)),
        layers=(Layer("layer", "copy", "npu"),),
        run=(commands,),
        **defaults | fields,
    )
