"""Which views share bytes and which steps may run together, on every small case."""

from itertools import product

import pytest

from helpers.programs import copy, toy_machine, toy_program, view
from npuc.isa.instructions import Wait
from npuc.isa.views import Ring
from npuc.simulator import Fault, Simulation
from npuc.simulator.conflicts import overlap, overlaps_itself


@pytest.mark.parametrize(("start", "rows"), list(product(range(4), (1, 2, 3))))
def test_a_ring_holds_the_slots_from_its_start_and_wraps(start, rows):
    ring = view("near", 20, rows, 2, strides=(2, 13), ring=Ring(0, 4, start))
    slots = [(start + row) % 4 for row in range(rows)]
    expected = sorted(20 + 2 * slot + 13 * column for slot in slots for column in (0, 1))
    assert [at for at in range(8, 44) if overlap(ring, view("near", at, 1))] == expected


@pytest.mark.parametrize(("strides", "overlaps"), [((3, 2), False), ((4, 2), True), ((1, 1), True)])
def test_rows_that_interleave_overlap_only_if_they_share_a_byte(strides, overlaps):
    assert overlaps_itself(view("near", 0, 2, 3, strides=strides)) == overlaps


A, B, C, D, E = (view("far", at, 4) for at in range(0, 20, 4))


def conflicts(*commands, **ordering):
    machine = toy_machine().with_overrides(
        {f"engines.a.ordering.{k}": x for k, x in ordering.items()}
    )
    try:
        Simulation(toy_program(*commands, machine=machine))
    except Fault as fault:
        assert fault.kind == "conflict"
        return True
    return False


@pytest.mark.parametrize("ordered_writes", [False, True])
def test_ordered_writes_leave_only_a_read_after_a_write_to_a_wait(ordered_writes):
    first, ordering = copy("a", A, B), {"in_flight": 2, "ordered_writes": ordered_writes}
    assert conflicts(first, copy("a", B, C), **ordering)
    assert conflicts(first, copy("a", C, B), **ordering) != ordered_writes
    assert conflicts(first, copy("a", C, A), **ordering) != ordered_writes
    assert not conflicts(first, copy("a", C, D), copy("a", B, A), **ordering)
    assert not conflicts(copy("b", A, B), Wait("a", "b"), copy("a", C, B), **ordering)


def test_a_wait_serves_all_later_steps_of_its_engine_and_no_other_engines():
    written = copy("b", A, B), Wait("a", "b"), copy("a", C, D)
    assert not conflicts(*written, copy("a", B, E))
    delay, read = copy("cpu", view("near", 0, 50), view("near", 50, 50)), copy("cpu", B, E)
    assert conflicts(*written, *(x._replace(unit="host") for x in (delay, read)))


def test_a_later_wait_for_less_takes_nothing_back():
    earlier = copy("b", A, C), copy("b", A, B), Wait("a", "b"), Wait("a", "b", 1)
    assert not conflicts(*earlier, copy("a", B, D))
    in_flight = copy("a", A, C), copy("a", A, B), Wait("a", "a"), copy("a", A, D)
    assert not conflicts(*in_flight, copy("a", B, E), in_flight=4)
