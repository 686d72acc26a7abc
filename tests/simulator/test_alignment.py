import re
from dataclasses import replace

import pytest

from helpers.paths import DIGITS
from helpers.programs import copy, toy_machine, toy_program, view
from helpers.reference import build
from npuc.isa.machine import Memory
from npuc.isa.program import Segment
from npuc.runtime import Fault, NpucError
from npuc.simulator import Simulation

MEMORY = Memory(size=4096, bandwidth=4, alignment=16)
MACHINE = replace(toy_machine(), memories={"far": MEMORY, "near": MEMORY})


def moved(source, destination, *shape, **fields):
    return copy(
        "a", view("far", source, *shape, **fields), view("near", destination, *shape, **fields)
    )


MISALIGNED = {
    "a result": ([moved(0, 1032, 8)], {}),
    "a tile with a gap before it": ([moved(0, 1024, 5), moved(5, 1030, 5)], {}),
    "all tiles of a result": ([moved(0, 1025, 15), moved(0, 1040, 5)], {}),
    "an element": ([moved(2, 1024, 4, dtype="int32")], {}),
    "an input": ([], {"inputs": [view("far", 8, 8)]}),
    "an output": ([], {"outputs": [view("far", 8, 8)]}),
    "constants": ([], {"segments": (Segment("far", 2049, bytes(4)),)}),
}


@pytest.mark.parametrize("case", MISALIGNED)
def test_a_buffer_off_its_alignment_is_a_fault(case):
    commands, fields = MISALIGNED[case]
    Simulation(toy_program(*commands, **fields))
    with pytest.raises(Fault, match="must start at a multiple of") as caught:
        Simulation(toy_program(*commands, machine=MACHINE, **fields))
    assert caught.value.kind == "misaligned"


def test_tiles_start_anywhere_in_their_buffer_and_in_any_order():
    tiles = [moved(at, 1024 + at, 2, 3, strides=(9, 1)) for at in (21, 6, 0, 3, 18)]
    tiles.append(moved(0, 2049, 0))
    assert Simulation(toy_program(*tiles, machine=MACHINE)).cycles


def test_ir_with_a_misplaced_buffer_does_not_compile():
    text = build(DIGITS, "warboy", target_ir="lir").decode()
    shifted = re.sub(r"address = (\d+)", lambda m: f"address = {int(m[1]) + 4}", text, count=1)
    assert shifted != text
    with pytest.raises(NpucError, match="misaligned; it must start at a multiple of 64"):
        build(shifted.encode(), "warboy")


def test_a_memory_may_let_results_start_at_any_element():
    loose = replace(MEMORY, aligned_results=False)
    machine = replace(MACHINE, memories={"far": MEMORY, "near": loose})
    assert Simulation(toy_program(moved(0, 1028, 2, dtype="int32"), machine=machine)).cycles
    with pytest.raises(Fault, match="must start at a multiple of 4"):
        Simulation(toy_program(moved(0, 1030, 2, dtype="int32"), machine=machine))
    assert "aligned_results" not in machine.stored()["memories"]["far"]
