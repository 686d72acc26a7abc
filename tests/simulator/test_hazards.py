from dataclasses import replace

import numpy as np
import pytest

from helpers.programs import conv, copy, mover, toy_machine, toy_program, view
from npuc.isa.instructions import Call, Instruction, Repeat, Wait
from npuc.isa.program import Footprint, Segment
from npuc.isa.views import Ring
from npuc.simulator import Fault, Simulation, conflicts
from npuc.simulator.conflicts import overlap

X, T, Y = view("far", 0, 16), view("near", 1024, 16), view("far", 1024, 16)


def clip(source, destination):
    return Instruction(
        "host", "cpu", Call("clip", (("clamp", (0, 9)),)), (source,), (destination,), 0
    )


FAULTS = {
    "read after write": ("conflict", [copy("a", X, T), copy("b", X, Y), copy("b", T, Y)]),
    "write after read": ("conflict", [copy("a", X, T), copy("b", view("near", 0, 16), X)]),
    "write after write": ("conflict", [copy("a", X, T), copy("b", X, T)]),
    "lag too long": (
        "conflict",
        [copy("a", X, Y), copy("a", X, T), Wait("b", "a", 1), copy("b", X, T)],
    ),
    "shifted in place": ("conflict", [clip(X, view("far", 1, 16))]),
    "elements on each other": ("conflict", [copy("a", X, T._replace(strides=(0,)))]),
    "never written": ("unwritten read", [copy("a", T, Y)]),
    "last byte unwritten": ("unwritten read", [copy("a", view("far", 1009, 16), T)]),
    "past the end": ("out of bounds", [copy("a", X, view("near", 4081, 16))]),
    "before the start": ("out of bounds", [copy("a", X, view("near", -1, 16))]),
    "steps out": ("out of bounds", [Repeat(4, (copy("a", X, T._replace(step=1024)),))]),
    "operand out of reach": ("past limits", [conv(4, 2, memory="far")]),
    "stride above the limit": ("past limits", [conv(6, 2, stride=(1, 3))]),
    "no such unit": ("past limits", [copy("mac", view("near", 0, 16), T)]),
    "endless repeat": ("past limits", [Repeat(1 << 60, ())]),
    "wrong shape": ("malformed", [copy("a", X, view("near", 1024, 15))]),
    "unknown engine": ("malformed", [copy("z", X, T)]),
    "unknown kernel": ("malformed", [copy("a", X, T)._replace(call=Call("warp"))]),
    "wrong parameter": ("malformed", [conv(4, 2, groups="two")]),
    "circular waits": (
        "deadlock",
        [Wait("a", "b", -1), copy("a", X, T), Wait("b", "a"), copy("b", X, Y)],
    ),
    "wait for nothing": ("deadlock", [Wait("a", "b", -1), copy("a", X, T)]),
}


@pytest.mark.parametrize("case", FAULTS)
def test_faults_are_reported_by_kind(case):
    kind, commands = FAULTS[case]
    with pytest.raises(Fault) as caught:
        Simulation(toy_program(*commands))
    assert caught.value.kind == kind


def test_an_unwritten_output_and_an_oversized_program_are_faults():
    with pytest.raises(Fault, match="output y0 reads"):
        Simulation(toy_program(outputs=[Y]))
    with pytest.raises(Fault, match="needs 4,097 bytes of far, and Toy has 4,096"):
        Simulation(toy_program(footprints=(Footprint("far", 0, 0, 4097),)))


def test_an_inference_may_not_write_over_constants():
    fields = {"footprints": (Footprint("far", 16, 0, 64),), "inputs": [view("far", 16, 16)]}
    program = toy_program(
        copy("a", view("far", 16, 16), X), segments=(Segment("far", 0, bytes(16)),), **fields
    )
    with pytest.raises(Fault, match="over constants"):
        Simulation(program)


AREAS = (Footprint("far", 16, 16, 64), Footprint("near", 0, 0, 4096))
"""Of `far`: constants, state from 16, and working bytes from 32."""


def with_areas(*commands, load=(), **fields):
    fields = {"segments": (Segment("far", 0, bytes(16)),), "inputs": []} | fields
    return Simulation(toy_program(*commands, footprints=AREAS, load=(load,), **fields))


def test_only_constants_and_state_last_from_the_load_to_a_run():
    load = tuple(copy("a", X, view("far", at, 16)) for at in (16, 32, 48))
    with_areas(copy("a", view("far", 0, 32), view("near", 0, 32)), load=load)
    for at in (32, 33, 63):
        with pytest.raises(Fault, match="not all of which has been written"):
            with_areas(copy("a", view("far", at, 1), view("near", 0, 1)), load=load)


def test_constants_among_the_working_bytes_do_not_last():
    with pytest.raises(Fault, match="not all of which has been written"):
        with_areas(copy("a", view("far", 32, 16), T), segments=(Segment("far", 32, bytes(16)),))


def test_state_has_no_value_until_the_load_gives_it_one():
    with pytest.raises(Fault, match="not all of which has been written"):
        with_areas(copy("a", view("far", 1, 16), T))


def test_the_load_is_checked_too_and_may_write_what_becomes_resident():
    with pytest.raises(Fault, match="not all of which has been written"):
        with_areas(load=(copy("a", T, view("far", 16, 16)),))
    half = {"segments": (Segment("far", 0, bytes(8)),)}
    with_areas(copy("a", X, T), load=(copy("a", view("far", 0, 8), view("far", 8, 8)),), **half)


def test_constants_end_exactly_where_state_begins():
    with_areas(copy("a", view("far", 0, 1), view("far", 16, 1)))
    with_areas(copy("a", view("far", 0, 0), view("far", 3, 0)))
    with pytest.raises(Fault, match="over constants"):
        with_areas(copy("a", view("far", 0, 1), view("far", 15, 1)))
    with pytest.raises(Fault, match=r"input x0 writes .* over constants"):
        with_areas(inputs=[view("far", 15, 4)])


def test_every_byte_of_a_wide_element_must_be_written():
    def read(written):
        wide = view("far", 0, 2, dtype="int16")
        moved = copy("a", wide, wide._replace(memory="near"))
        return Simulation(toy_program(moved, inputs=[view("far", 0, written)]))

    read(4)
    with pytest.raises(Fault, match="not all of which has been written"):
        read(3)


def test_inputs_and_the_outputs_of_one_instruction_lie_apart():
    with pytest.raises(Fault, match=r"input x1 writes .* in use at the same time"):
        Simulation(toy_program(inputs=[X, view("far", 15, 2)]))
    Simulation(toy_program(inputs=[X, view("far", 16, 2)]))

    def lstm(second):
        shapes = [(1, 1, 2), (8, 2), (8, 2), (8,), (1, 2), (1, 2)]
        inputs = tuple(view("far", 0, *shape, dtype="float32") for shape in shapes)
        places = (2048, (1, 1, 2)), (second, (1, 2)), (2080, (1, 2))
        outputs = tuple(view("far", at, *shape, dtype="float32") for at, shape in places)
        return toy_program(Instruction("host", "cpu", Call("lstm"), inputs, outputs, 0))

    Simulation(lstm(2056))
    for second in (2052, 60):
        with pytest.raises(Fault, match="in use at the same time"):
            Simulation(lstm(second))


def run(*commands, output):
    values = np.arange(-8, 8, dtype=np.int8)
    program = toy_program(*commands, inputs=[X], outputs=[output])
    return values, Simulation(program).memories().infer([values])[0]


def test_waits_order_engines_through_a_third():
    chain = copy("a", X, T), Wait("b", "a"), copy("b", X, Y), Wait("cpu", "b"), clip(T, Y)
    values, result = run(*chain, output=Y)
    assert (result == values.clip(0, 9)).all()


def test_element_wise_work_may_be_in_place():
    values, result = run(clip(X, X), output=X)
    assert (result == values.clip(0, 9)).all()


def test_overlap_stays_exact_where_numpy_gives_up(monkeypatch):
    monkeypatch.setattr(conflicts, "_SOLVER_WORK", 0)
    evens = view("near", 0, 8, strides=(2,))
    assert [overlap(evens, evens._replace(address=at)) for at in (1, 2)] == [False, True]


def test_interleaved_writes_need_no_wait():
    halves = [
        copy(e, view("far", 8 * n, 8), view("near", n, 8, strides=(2,))) for n, e in enumerate("ab")
    ]
    values, result = run(*halves, output=view("near", 0, 16))
    assert (result == values.reshape(2, 8).T.reshape(-1)).all()


def test_a_ring_keeps_the_latest_rows():
    row = copy("a", view("far", 0, 1, 2, step=2), view("near", 0, 1, 2, ring=Ring(0, 3, 0, 1)))
    values, result = run(Repeat(8, (row,)), output=view("near", 0, 3, 2, ring=Ring(0, 3, 5 % 3)))
    assert (result == values.reshape(8, 2)[5:]).all()


def test_a_copy_of_whole_granules_may_end_in_unwritten_padding():
    engine = mover(4)
    unit = replace(engine.units["transfer"], granule=16)
    machine = toy_machine(a=replace(engine, units={"transfer": unit}))

    def simulate(written, read, machine=machine):
        source, target = (view(memory, 0, 48, dtype="uint8") for memory in ("far", "near"))
        ports = {"inputs": [view("far", 0, written)], "outputs": [view("near", 0, read)]}
        return Simulation(toy_program(copy("a", source, target), machine=machine, **ports))

    assert simulate(33, 33).cycles
    for arguments in ((33, 34), (32, 32), (33, 33, toy_machine())):
        with pytest.raises(Fault, match="unwritten read"):
            simulate(*arguments)
