import contextlib
import random
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.paths import DIGITS
from helpers.programs import copy, toy_program, view
from helpers.reference import build
from npuc.isa.disassembler import disassemble
from npuc.isa.enf import read_enf, write_enf
from npuc.isa.instructions import Repeat, Wait
from npuc.isa.packing import pack, unpack
from npuc.isa.views import Ring
from npuc.simulator import Simulation
from npuc.simulator.inputs import random_inputs
from npuc.support.errors import NpucError

leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
values = st.recursive(leaves | st.text() | st.binary(), lambda inner: st.lists(inner).map(tuple))
ROW = copy(
    "a", view("far", 0, 1, 2, step=2), view("near", 8, 1, 2, strides=(4, 1), ring=Ring(0, 3, 1, 1))
)
PROGRAM = toy_program(Wait("a", "b", 2), Repeat(8, (ROW,)), load=((ROW,), (ROW, ROW)))


@given(values)
def test_values_survive_packing(value):
    assert repr(unpack(pack(value))) == repr(value)


def test_a_program_survives_the_container():
    assert read_enf(write_enf(PROGRAM)) == PROGRAM


def test_the_disassembly_shows_pieces_repeats_waits_and_views():
    assert disassemble(PROGRAM).endswith(
        "run, piece 0: 2 commands\n"
        "  a        wait on b, lag 2\n"
        "  repeat 8:\n"
        "    ; layer\n"
        "    a        transfer.copy() far@0x0 int8[1x2] step 2 -> near@0x8 int8[1x2] "
        "strides [4, 1] ring of 3 on axis 0 from 1 step 1\n"
    )


def test_any_truncation_or_flipped_byte_is_refused():
    data = write_enf(PROGRAM)
    for at in range(1, len(data)):
        with pytest.raises(NpucError, match="truncated"):
            read_enf(data[:at])
        with pytest.raises(NpucError):
            read_enf(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def test_a_later_version_is_named():
    data = write_enf(PROGRAM)
    with pytest.raises(NpucError, match="format version 99"):
        read_enf(data[:8] + struct.pack("<I", 99) + data[12:])


@pytest.mark.parametrize("target", ["warboy", "axon"])
def test_damage_under_a_right_checksum_never_crashes(target):
    data, rng = build(DIGITS, target), random.Random(0)
    ran = 0
    for _ in range(500):
        damaged = bytearray(data)
        damaged[rng.randrange(24, data.index(b"LAYR"))] = rng.randrange(128)
        damaged[12:16] = struct.pack("<I", zlib.crc32(damaged[24:]))
        with contextlib.suppress(NpucError):
            simulation = Simulation(read_enf(bytes(damaged)))
            simulation.memories().infer(random_inputs(simulation.program.inputs))
            simulation.estimate()
            ran += 1
    assert 0 < ran < 250
