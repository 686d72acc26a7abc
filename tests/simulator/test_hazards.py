import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.programs import conv, copy, toy_program, view
from npuc.isa.instructions import Call, Instruction, Repeat, Wait
from npuc.isa.program import Footprint, Segment
from npuc.isa.views import ITEM_BYTES, Ring, View
from npuc.simulator import Fault, Simulation
from npuc.simulator.conflicts import overlap, overlaps_itself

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


@st.composite
def views(draw):
    shape = tuple(draw(st.lists(st.integers(1, 4), max_size=3)))
    strides = tuple(draw(st.integers(0, 14)) for _ in shape)
    ring = None
    if shape and draw(st.booleans()):
        axis = draw(st.integers(0, len(shape) - 1))
        slots = shape[axis] + draw(st.integers(0, 2))
        ring = Ring(axis, slots, draw(st.integers(0, slots - 1)))
    dtype = draw(st.sampled_from(["int8", "int16"]))
    return View("m", draw(st.integers(0, 12)), dtype, shape, strides, 0, ring)


def addresses(v):
    for index in map(list, np.ndindex(v.shape)):
        if v.ring:
            index[v.ring.axis] = (index[v.ring.axis] + v.ring.start) % v.ring.slots
        start = v.address + sum(i * s for i, s in zip(index, v.strides, strict=True))
        yield from range(start, start + ITEM_BYTES[v.dtype])


@settings(max_examples=600)
@given(views(), views())
def test_overlap_is_exact_to_the_byte(a, b):
    touched = list(addresses(a))
    assert overlap(a, b) == bool(set(touched) & set(addresses(b)))
    assert overlaps_itself(a) == (len(set(touched)) < len(touched))
    assert max(touched) < a.end
