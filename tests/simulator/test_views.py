"""Views with rings, negative strides and a blocked axis, against brute force over addresses."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.c_programs import INCOMPATIBLE, run_in_c
from helpers.programs import copy, toy_machine, toy_program, view
from npuc.analysis import accesses
from npuc.isa.disassembler import describe_view
from npuc.isa.encoding import Encoder, decode_piece
from npuc.isa.enf import write_enf
from npuc.isa.machine import Memory, Stream, Unit, VectorLanes
from npuc.isa.program import Footprint
from npuc.isa.strides import Blocked
from npuc.isa.views import ITEM_BYTES, Ring, View, blocked_strides, run_lengths, unblocked
from npuc.kernels.movement import Copy
from npuc.planning.layouts import reshaped_strides
from npuc.runtime.c import refusal
from npuc.simulator import Fault, Simulation, conflicts
from npuc.simulator.costs import estimate_cost
from npuc.simulator.values import Window


@st.composite
def views(draw):
    shape = list(draw(st.lists(st.integers(1, 4), max_size=3)))
    strides = [draw(st.integers(-14, 14)) for _ in shape]
    axes = st.sampled_from([None, *range(len(shape))])
    if (axis := draw(axes)) is not None:
        size, stride, shape[axis] = (draw(st.integers(1, most)) for most in (4, 2, 11))
        gap, start = draw(st.integers(0, 14)), draw(st.integers(0, size - 1))
        strides[axis] = Blocked(size, stride, size * stride + gap, start)
    ring = None
    if (axis := draw(axes)) is not None:
        slots = shape[axis] + draw(st.integers(0, 2))
        ring = Ring(axis, slots, draw(st.integers(0, slots - 1)))
    dtype, address = draw(st.sampled_from(["int8", "int16"])), draw(st.integers(200, 212))
    return View("m", address, dtype, tuple(shape), tuple(strides), 0, ring)


def place(v, index):
    """The address of an element, by walking to it one index at a time."""
    address = v.address
    for axis, (steps, stride) in enumerate(zip(index, v.strides, strict=True)):
        if v.ring and v.ring.axis == axis:
            steps = (steps + v.ring.start) % v.ring.slots
        for step in range(1, steps + 1):
            if not isinstance(stride, Blocked):
                address += stride
            elif (stride.start + step) % stride.size:
                address += stride.stride
            else:
                address += stride.block_stride - (stride.size - 1) * stride.stride
    return address


def addresses(v):
    return [place(v, i) + byte for i in np.ndindex(v.shape) for byte in range(ITEM_BYTES[v.dtype])]


@settings(max_examples=600)
@given(views(), views())
def test_overlap_is_exact_to_the_byte(a, b):
    touched = addresses(a)
    expected = bool(set(touched) & set(addresses(b)))
    assert conflicts.overlap(a, b) == accesses.overlap(a, b) == expected
    assert conflicts.overlaps_itself(a) == (len(set(touched)) < len(touched))


@settings(max_examples=300)
@given(views())
def test_every_description_of_a_view_gives_its_bytes(v):
    touched = addresses(v)
    assert v.fault() is None
    assert conflicts.addresses(v).ravel().tolist() == touched
    assert sorted(x for part in unblocked(v) for x in addresses(part)) == sorted(touched)
    starts, length = accesses.runs(v)
    assert sorted(x + n for x in starts for n in range(length)) == sorted(touched)
    assert sum(run * count for run, count in run_lengths(v)) == len(touched)
    reachable = addresses(v._replace(shape=v.stored_shape))
    assert v.bounds == (min(reachable), max(reachable) + 1)
    encoder, piece = Encoder(), (copy("a", v, v),)
    assert decode_piece(encoder.piece(piece), list(encoder.names)) == piece


@settings(max_examples=300)
@given(views())
def test_values_lie_at_those_bytes_in_a_memory_that_only_just_holds_them(v):
    v = v._replace(address=v.address - v.start)
    memory = np.random.default_rng(0).integers(1, 256, v.end, np.uint8)
    values = Window(memory, v).read()
    assert values.shape == v.shape and values.tobytes() == memory[addresses(v)].tobytes()
    expected, written = np.zeros((2, v.end), np.uint8)
    expected[addresses(v)] = memory[addresses(v)]
    Window(written, v).write(values)
    assert (written == expected).all()


@settings(max_examples=200)
@given(views(), st.data())
def test_a_window_holds_the_elements_of_its_box(v, data):
    starts = [data.draw(st.integers(0, n - 1)) for n in v.shape]
    stops = [data.draw(st.integers(at + 1, n)) for at, n in zip(starts, v.shape, strict=True)]
    window = v.window(tuple(map(range, starts, stops)))
    assert window.fault() is None
    for index in np.ndindex(window.shape):
        assert place(window, index) == place(v, np.add(index, starts))


@settings(max_examples=300)
@given(views(), st.data())
def test_a_reshape_that_moves_nothing_keeps_each_element_in_place(v, data):
    v, shape = v._replace(ring=None), list(v.shape)
    shape.insert(data.draw(st.integers(0, len(shape))), 1)
    item = ITEM_BYTES[v.dtype]
    assert reshaped_strides(v.shape, v.strides, tuple(shape), item) is not None
    at = data.draw(st.integers(0, len(shape) - 1))
    shape[at : at + 2] = [int(np.prod(shape[at : at + 2]))]
    if (strides := reshaped_strides(v.shape, v.strides, tuple(shape), item)) is not None:
        assert addresses(v._replace(shape=tuple(shape), strides=strides)) == addresses(v)


def bricks(memory, address, *shape, dtype="int8"):
    return view(memory, address, *shape, dtype=dtype, strides=blocked_strides(shape, dtype, 16))


@pytest.mark.parametrize("depth", [3, 16, 40])
def test_the_default_blocked_layout_is_nhcwb16(depth):
    v, blocks = bricks("m", 0, 1, 2, 3, depth, dtype="int16"), -(-depth // 16)
    for _, y, x, c in np.ndindex(v.shape):
        assert place(v, (0, y, x, c)) == 2 * (((y * blocks + c // 16) * 3 + x) * 16 + c % 16)


def test_costs_follow_the_runs_of_whole_and_partial_blocks():
    source, v = view("far", 0, 1, 2, 3, 20), bricks("near", 0, 1, 2, 3, 20)
    assert describe_view(v) == "near@0x0 int8[1x2x3x20] strides [192, 96, 16, [16, 1, 48]]"
    assert run_lengths(v) == [(48, 2), (4, 6)]
    stream, lanes = Unit(cost=Stream(width=1, burst=32)), Unit(cost=VectorLanes(lanes=8))
    assert estimate_cost(stream, Copy(), [source], [v]).busy == 2 * 64 + 6 * 32
    assert estimate_cost(lanes, Copy(), [source], [v]).busy == 2 * 6 + 6 * 1


@pytest.mark.parametrize(
    ("strides", "message"),
    [
        ((Blocked(2, 1, 8), Blocked(2, 2, 16)), "only one axis"),
        *(
            ((8, Blocked(*x)), "malformed")
            for x in [(0, 1, 4), (2, -1, 4), (4, 1, 3), (2, 1, 4, 2)]
        ),
        ((-8, 1), "out of bounds"),
        ((1, Blocked(2, 1, 4096)), "out of bounds"),
    ],
)
def test_a_bad_view_is_a_fault(strides, message):
    with pytest.raises(Fault, match=message):
        Simulation(
            toy_program(copy("a", view("far", 7, 2, 4, strides=strides), view("near", 0, 2, 4)))
        )


def test_a_reversed_write_starts_at_its_lowest_byte():
    memory = Memory(size=4096, bandwidth=4, alignment=16)
    fields = {
        "machine": replace(toy_machine(), memories={"far": memory, "near": memory}),
        "inputs": [view("far", 0, 16)],
        "footprints": (Footprint("far", 0, 0, 64), Footprint("near", 16, 0, 64)),
    }

    def write(*addresses):
        parts = (copy("a", view("far", 0, 5), view("near", x, 5, strides=(-1,))) for x in addresses)
        Simulation(toy_program(*parts, **fields))

    write(25, 20)
    with pytest.raises(Fault, match="misaligned"):
        write(32)
    with pytest.raises(Fault, match="over constants"):
        write(19)


@pytest.mark.parametrize("strides", [(-4, 1), (2, Blocked(2, 1, 8))])
@pytest.mark.parametrize("in_port", [False, True])
def test_the_c_runtime_refuses_such_views_by_name(strides, in_port):
    x, y = view("far", 0, 8, 4), view("near", 0, 2, 4)
    odd = view("far", 4, 2, 4, strides=strides)
    commands = [] if in_port else [copy("a", odd, y)]
    program = toy_program(*commands, inputs=[x], outputs=[odd if in_port else y])
    result = run_in_c(write_enf(program), [[np.zeros(x.shape, np.int8)]])
    assert result.returncode == INCOMPATIBLE
    for message in (result.stderr.decode(), refusal(program)):
        assert "a blocked axis or a negative stride" in message
