"""Each fault's kind and its whole message, and that a program just within a limit has none."""

from dataclasses import replace

import pytest

from helpers.programs import BOTH, conv, copy, toy_machine, toy_program, view
from npuc.isa.encoding import Encoder
from npuc.isa.instructions import Call, Instruction, Repeat, Wait, unroll
from npuc.isa.machine import InstructionMemory, Stream, Unit
from npuc.isa.program import Footprint, Port, Segment
from npuc.isa.views import specs
from npuc.kernels.accumulating import accumulating
from npuc.kernels.convolution import Conv
from npuc.kernels.movement import Copy
from npuc.simulator import Fault, Simulation, limits, steps
from npuc.simulator.limits import oversize, unit_refusal

X, T, Y = view("far", 0, 16), view("near", 1024, 16), view("far", 1024, 16)
MOVE = copy("a", X, T)
CLIP = Instruction("host", "cpu", Call("clip", (("clamp", (0, 9)),)), (X,), (X,), 0)
ALIGNED = toy_machine().with_overrides({f"memories.{name}.alignment": 16 for name in BOTH})
UNORDERED = toy_machine().with_overrides({"engines.cpu.units.host.order": "unknown"})


def with_outputs(*ports):
    return replace(toy_program(), outputs=ports)


def with_footprints(*footprints):
    return toy_program(footprints=tuple(Footprint(*x) for x in footprints), inputs=[])


FAULTS = [
    (
        toy_program(copy("z", X, T)),
        "layer: malformed: unknown engine 'z'; choose from a, b, cpu, mac",
    ),
    (toy_program(Wait("z", "a")), "malformed: unknown engine 'z'; choose from a, b, cpu, mac"),
    (toy_program(Wait("a", "z")), "malformed: unknown engine 'z'; choose from a, b, cpu, mac"),
    (
        toy_program(MOVE._replace(layer=1)),
        "malformed: an instruction names layer 1, which is absent",
    ),
    (
        toy_program(MOVE._replace(layer=-1)),
        "malformed: an instruction names layer -1, which is absent",
    ),
    (toy_program(Repeat(0, (MOVE,))), "malformed: a repeat is issued 0 times"),
    (
        toy_program(copy("a", X, view("near", 0, 15))),
        "layer: malformed: copy: int8[16] does not fill int8[15]",
    ),
    (
        toy_program(copy("a", X._replace(strides=()), T)),
        "layer: malformed: a view of rank 1 has 0 strides",
    ),
    (toy_program(inputs=[X._replace(strides=())]), "malformed: a view of rank 1 has 0 strides"),
    (with_outputs(Port("y", (15,), X)), "malformed: the view of y does not match its shape"),
    (with_outputs(Port("y", (-1, -16), X)), "malformed: the view of y does not match its shape"),
    (with_outputs(Port("y", (16,), X, sizes=True)), "malformed: sizes do not follow an output"),
    (
        with_outputs(Port("y", (16,), X), *[Port("n", (16,), X, sizes=True)] * 2),
        "malformed: sizes do not follow an output",
    ),
    (with_footprints(("far", 0, 0, 1), ("far", 0, 0, 1)), "malformed: a memory has two footprints"),
    (with_footprints(("fur", 0, 0, 1)), "malformed: unknown memory 'fur'; choose from far, near"),
    (with_footprints(("far", -1, 0, 1)), "malformed: the footprint in far is negative"),
    (
        with_footprints(("far", 1, 1, 4095)),
        "past limits: the program needs 4,097 bytes of far, and Toy has 4,096",
    ),
    (
        toy_program(inputs=[view("far", 0, *[1] * 9)]),
        "past limits: a view of shape [1, 1, 1, 1, 1, 1, 1, 1, 1] is too large to simulate",
    ),
    (toy_program(conv(4, 2, memory="far")), "layer: past limits: mac cannot read far, only near"),
    (
        toy_program(conv(4, 2)._replace(outputs=(view("far", 0, 1, 1, 4, 2),))),
        "layer: past limits: mac cannot write far, only near",
    ),
    (
        toy_program(copy("a", X, view("swap", 0, 16))),
        "layer: past limits: a cannot write swap, only far and near",
    ),
    (
        toy_program(conv(4, 2)._replace(engine="a")),
        "layer: past limits: a has no mac unit that runs conv",
    ),
    (
        toy_program(conv(4, 2)._replace(engine="a", unit="transfer")),
        "layer: past limits: a has no transfer unit that runs conv",
    ),
    (
        toy_program(conv(6, 2, stride=(1, 3))),
        "layer: past limits: stride 3 is above Toy's limit of 2",
    ),
    (
        toy_program(Repeat(1 << 20, ())),
        "past limits: it issues 1,048,576 instructions; npuc simulates 1,000,000",
    ),
    (
        toy_program(copy("a", X, T._replace(address=4081))),
        "layer: out of bounds: near@0xff1 int8[16] lies outside the 4,096 bytes that the "
        "program has there",
    ),
    (
        toy_program(Repeat(3, (copy("a", X._replace(step=-1), T),))),
        "layer: out of bounds: far@-0x2 int8[16] lies outside the 4,096 bytes that the program "
        "has there",
    ),
    (
        toy_program(outputs=[view("swap", 0, 0)]),
        "out of bounds: swap@0x0 int8[0] lies outside the 0 bytes that the program has there",
    ),
    (
        toy_program(segments=(Segment("far", 4090, bytes(7)),)),
        "out of bounds: far@0xffa uint8[7] lies outside the 4,096 bytes that the program has there",
    ),
    (
        toy_program(copy("a", X, T._replace(address=0)), copy("b", view("near", 0, 16), Y)),
        "layer: conflict: b #0 reads near@0x0 int8[16] with no wait for a #0, which writes "
        "those bytes",
    ),
    (
        toy_program(MOVE, copy("b", view("near", 0, 16), X)),
        "layer: conflict: b #0 writes far@0x0 int8[16] with no wait for a #0, which reads those"
        " bytes",
    ),
    (
        toy_program(copy("a", X, T._replace(strides=(0,)))),
        "layer: conflict: a #0 writes near@0x400 int8[16] strides [0] over its own elements",
    ),
    (
        toy_program(inputs=[X, view("far", 15, 2)]),
        "conflict: input x1 writes far@0xf int8[2] over far@0x0 int8[16], which is in use at "
        "the same time",
    ),
    (
        toy_program(CLIP._replace(outputs=(view("far", 1, 16),))),
        "layer: conflict: cpu #0 writes over far@0x0 int8[16], which is in use at the same "
        "time: its pass 1 reads what pass 0 overwrites; that takes 2 bytes of local memory, and"
        " the unit has 0",
    ),
    (
        toy_program(CLIP, machine=UNORDERED),
        "layer: conflict: cpu #0 writes over far@0x0 int8[16], which is in use at the same "
        "time: the machine states no order for its reads and writes",
    ),
    (
        toy_program(footprints=(Footprint("far", 1, 0, 15),), inputs=[X]),
        "out of bounds: input x0 writes far@0x0 int8[16] over constants that later runs need",
    ),
    (
        toy_program(copy("a", T, Y)),
        "layer: unwritten read: a #0 reads near@0x400 int8[16], not all of which has been written",
    ),
    (
        toy_program(copy("a", X, T._replace(address=1032)), machine=ALIGNED),
        "layer: misaligned: a #0 writes near@0x408 int8[16], which must start at a multiple of 16",
    ),
    (
        toy_program(copy("a", *(view(x, 2, 1, dtype="int32") for x in BOTH)), machine=ALIGNED),
        "layer: misaligned: a #0 reads far@0x2 int32[1], which must start at a multiple of 4",
    ),
    (
        toy_program(segments=(Segment("far", 2049, bytes(4)),), machine=ALIGNED),
        "misaligned: constants lie in far@0x801 uint8[4], which must start at a multiple of 16",
    ),
    (
        toy_program(outputs=[view("far", 8, 8)], machine=ALIGNED),
        "misaligned: y0 lies in far@0x8 int8[8], which must start at a multiple of 16",
    ),
    (
        toy_program(Wait("a", "b", -1), MOVE, Wait("b", "a"), copy("b", X, Y)),
        "deadlock: a #0 waits for b #0, which never ends; b #0 waits for a #0, which never ends",
    ),
]


@pytest.mark.parametrize(
    ("program", "message"), FAULTS, ids=lambda x: str(x)[:48] * (type(x) is str)
)
def test_a_fault_names_its_layer_its_kind_and_the_offending_value(program, message):
    with pytest.raises(Fault) as caught:
        Simulation(program)
    assert str(caught.value) == message
    assert caught.value.kind == message.removeprefix("layer: ").partition(":")[0]


@pytest.mark.parametrize(
    "program",
    [
        toy_program(inputs=[view("far", 0, *[1] * 8), view("near", 0), view("near", 9, 0)]),
        toy_program(conv(6, 2, stride=(1, 2))),
        toy_program(Repeat(1, (MOVE,))),
        toy_program(Repeat(3, (copy("a", X, T._replace(step=1528)),))),
        toy_program(segments=(Segment("far", 4090, bytes(6)),)),
        toy_program(copy("a", X, Y), copy("b", X, T)),
        with_outputs(*[Port("y", (4, 4), X), Port("n", (16,), X, sizes=True)] * 2),
        with_footprints(("far", 0, 0, 0)),
        toy_program(inputs=[view("far", 3, 0)], machine=ALIGNED),
    ],
)
def test_a_program_just_within_the_limits_runs(program):
    assert Simulation(program).estimate().instructions == len(list(unroll(program.run[0])))


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (limits, "MAX_TENSOR_BYTES", 1024, r"a view of shape \[1024\] is too large"),
        (limits, "MAX_MEMORY_BYTES", 8192, "it needs 8,192 bytes of memory; npuc simulates 8,191"),
        (steps, "MAX_INSTRUCTIONS", 3, "it issues 3 instructions; npuc simulates 2"),
    ],
)
def test_the_simulators_own_limits_are_inclusive(module, limit, value, message, monkeypatch):
    program = toy_program(Repeat(2, (MOVE,)), MOVE)
    monkeypatch.setattr(module, limit, value)
    Simulation(program)
    monkeypatch.setattr(module, limit, value - 1)
    with pytest.raises(Fault, match=f"^past limits: {message}"):
        Simulation(program)


@pytest.mark.parametrize("when", ["load", "run"])
def test_each_part_must_fit_the_instruction_memory(when):
    part = (copy("a", view("far", 0, 0), view("near", 0, 0)),)
    size = len(Encoder().piece(part))

    def simulate(room, **options):
        machine = replace(toy_machine(), instruction_memory=InstructionMemory(size=room, width=1))
        return Simulation(replace(toy_program(machine=machine), **{when: (part, part)}), **options)

    assert getattr(simulate(size), when).cycles == 2 * (size + 1)
    simulate(size - 1, hazards=False)
    message = (
        f"^past limits: a part of {size} bytes overflows the instruction memory of {size - 1}$"
    )
    with pytest.raises(Fault, match=message):
        simulate(size - 1)


def test_the_load_must_be_aligned_too():
    load = ((copy("a", view("far", 0, 4), view("near", 8, 4)),),)
    fields = {"segments": (Segment("far", 0, bytes(4)),), "load": load, "machine": ALIGNED}
    with pytest.raises(Fault, match="misaligned"):
        Simulation(toy_program(**fields))


def test_commands_count_towards_the_memory_that_they_are_fetched_from():
    machine = toy_machine().with_overrides({f"engines.{x}.fetches_from": "far" for x in "ab"})
    for footprints, room in (((Footprint("far", 0, 0, 4000),), 96), ((), 4096)):
        program = toy_program(machine=machine, footprints=footprints)
        assert oversize(program, room) == []
        assert oversize(program, room + 1) == [
            "the program needs 4,097 bytes of far, and Toy has 4,096"
        ]


def test_a_refusal_gives_the_rule_and_the_remedy():
    def refusal(kernel, source="int8", result="int8", **unit):
        inputs, (output,) = (specs(views) for views in conv(6, 2, stride=(1, 3))[3:5])
        inputs[0], output = inputs[0]._replace(dtype=source), output._replace(dtype=result)
        return unit_refusal("Toy", Unit(cost=Stream(width=1), **unit), kernel, inputs, [output])

    strided, codes = Conv(stride=(1, 3)), ("int8", "uint8")
    wide = "Toy computes in int8 and uint8, not int32", "quantise the layer to int8"
    assert refusal(strided, types=codes) is None
    assert refusal(strided, source="int32", types=codes) == wide
    assert refusal(strided, result="int32", types=codes) == wide
    assert refusal(accumulating(strided, True, False), result="int32", types=codes) is None
    assert refusal(accumulating(strided, True, True), result="int32", types=codes) == wide
    assert refusal(strided, "uint8", "uint8", types=("uint8",)) is None  # Weights may differ.
    assert refusal(Copy(), kernels={"conv": {}}) == ("Toy has no copy instruction", "")
    assert refusal(strided, kernels={"conv": {"stride": 3}}) is None
    assert refusal(strided, kernels={"conv": {"stride": 2}}) == (
        "stride 3 is above Toy's limit of 2",
        "bring the stride down to 2",
    )
