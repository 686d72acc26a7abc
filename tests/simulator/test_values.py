"""Executing programs on memories, and reusing their steps."""

from dataclasses import replace

import numpy as np
import pytest

from helpers.programs import conv, copy, mover, toy_machine, toy_program, view
from npuc.isa.encoding import Encoder
from npuc.isa.instructions import Call, Instruction, Repeat, Wait
from npuc.isa.machine import InstructionMemory
from npuc.isa.program import Footprint, Port, Segment
from npuc.simulator import Fault, Simulation
from npuc.simulator.steps import expand, with_costs_of
from npuc.simulator.timing import simulate_timing
from npuc.simulator.values import Memories, trim_open_output
from npuc.support.errors import NpucError

X = view("far", 0, 4)
VALUES = np.int8([1, 2, 3, 4])


def on_host(kernel, inputs, output, **parameters):
    return Instruction("host", "cpu", Call(kernel, tuple(parameters.items())), inputs, (output,), 0)


def test_state_lasts_from_run_to_run_until_a_reset():
    first, state, x, y = (view("far", at, 4) for at in (4, 8, 12, 16))
    program = toy_program(
        copy("a", state, y),
        copy("a", x, state),
        inputs=[x],
        outputs=[y],
        footprints=(Footprint("far", 8, 4, 8),),
        segments=(Segment("far", 4, bytes([9, 8, 7, 255])),),
        load=((copy("a", first, state),),),
    )
    memories = Simulation(program).memories()
    results = [memories.infer([VALUES]), memories.infer([-VALUES])]
    memories.reset()
    results.append(memories.infer([VALUES]))
    assert [y.tolist() for (y,) in results] == [[9, 8, 7, -1], [1, 2, 3, 4], [9, 8, 7, -1]]


def test_ports_have_the_models_shapes_and_a_watcher_sees_each_step():
    y, seen = view("near", 0, 2, 2), []
    program = toy_program(copy("a", X._replace(shape=(2, 2), strides=(2, 1)), y))
    program = replace(program, inputs=(Port("x", (1, 2, 2), X),), outputs=(Port("y", (4, 1), y),))
    memories = Simulation(program).memories()
    (result,) = memories.infer(
        [VALUES.reshape(1, 2, 2)], lambda kernel, x: seen.append((kernel.name, x[0].tolist()))
    )
    assert result.tolist() == [[1], [2], [3], [4]]
    assert seen == [("copy", [[1, 2], [3, 4]])]
    with pytest.raises(ValueError, match="shorter"):
        memories.infer([])


def test_an_open_output_is_cut_to_the_sizes_that_follow_it():
    sizes = view("far", 8, 4, dtype="int32")
    program = toy_program(inputs=[X, sizes], outputs=[X, sizes])
    ports = program.outputs[0], program.outputs[1]._replace(sizes=True)
    memories = Simulation(replace(program, outputs=ports)).memories()
    (result,) = memories.infer([VALUES, np.int32([2, 1, 3, 7])])
    assert result.tolist() == [[1, 2, 3]]
    assert trim_open_output(VALUES.reshape(2, 2), np.array([1, 3])).tolist() == [1, 2, 3]


@pytest.mark.parametrize("sizes", [[1, 5], [], [1.0, 2.0]])
def test_sizes_that_do_not_fit_are_an_error(sizes):
    with pytest.raises(NpucError, match=r"^an output's sizes do not fit its buffer$"):
        trim_open_output(VALUES, np.array(sizes))


def test_a_kernels_error_names_the_layer():
    index = view("far", 8, 1, dtype="int32")
    gather = on_host("gather", (X, index), view("near", 0, 1), axis=0)
    memories = Simulation(toy_program(gather, inputs=[X, index])).memories()
    with pytest.raises(NpucError, match=r"^layer: "):
        memories.infer([VALUES, np.int32([4])])


def test_unchecked_steps_that_overwrite_their_input_run_in_the_units_order():
    moved = view("far", 1, 4)
    commands = on_host("copy", (X,), moved), Wait("a", "cpu"), copy("a", moved, view("near", 0, 4))

    def run(**unit):
        machine = toy_machine().with_overrides(
            {f"engines.cpu.units.host.{key}": value for key, value in unit.items()}
        )
        program = toy_program(*commands, inputs=[X], outputs=commands[2].outputs, machine=machine)
        return Simulation(program, hazards=False).memories().infer([VALUES])[0].tolist()

    assert run() == [1, 1, 1, 1]
    assert run(local_bytes=1) != [1, 2, 3, 4]
    assert run(local_bytes=2) == [1, 2, 3, 4]
    with pytest.raises(Fault, match=r"conflict: an output overlaps an input, in no order that is"):
        run(order="unknown")


def steps_of(*commands, machine=None):
    program = toy_program(*commands, machine=machine)
    return expand(program, program.run)


def test_a_wait_counts_the_steps_before_it_and_holds_the_next_one_only():
    move = copy("a", X, view("near", 0, 4, step=4))
    other = move._replace(engine="b")
    steps = steps_of(Wait("b", "a"), other, Repeat(2, (move, Wait("b", "a", 1), other)), other)
    assert [(x.engine, x.position, x.waits, x.instruction.outputs[0].address) for x in steps] == [
        ("b", 0, (), 0),
        ("a", 0, (), 0),
        ("b", 1, (), 0),
        ("a", 1, (), 4),
        ("b", 2, (("a", 1),), 4),
        ("b", 3, (), 0),
    ]


def test_engines_share_costs_only_if_they_are_alike():
    moves = [copy(engine, view("far", 0, 8), view("near", 0, 8)) for engine in "abcd"]
    machine = toy_machine(c=mover(1), d=mover(2))
    a, b, c, d = (step.cost for step in steps_of(*moves, machine=machine))
    assert a is b and (a.busy, c.busy, d.busy) == (2, 8, 4)


def test_each_instruction_is_fetched_at_its_own_size_also_with_new_costs():
    machine = toy_machine().with_overrides({"engines.a.fetches_from": "far"})
    moves = [copy("a", view("near", 0, 8), view("near", at, 8)) for at in (8, 4000)]
    sizes = [Encoder().size(move) for move in moves]
    steps = steps_of(*moves, conv(8, 2), conv(8, 2), machine=machine)
    assert sizes[0] < sizes[1]
    assert [dict(step.cost.traffic).get("far") for step in steps] == [*sizes, None, None]
    slower = machine.with_overrides({"engines.a.units.transfer.cost.width": 1})
    recosted = with_costs_of(steps, slower)
    assert recosted == steps_of(*moves, conv(8, 2), conv(8, 2), machine=slower) != steps
    assert recosted[2].cost is recosted[3].cost


def test_instructions_that_differ_only_in_parameters_have_their_own_kernels():
    clips = [on_host("clip", (X,), X, clamp=(0, most)) for most in (1, 2)]
    assert [step.kernel.clamp for step in steps_of(*clips)] == [(0, 1), (0, 2)]


def test_parts_without_instructions_add_their_loading_to_the_next():
    store = InstructionMemory(size=1000, width=1000)
    program = toy_program(machine=replace(toy_machine(), instruction_memory=store))
    move = copy("a", X, view("near", 0, 4))
    steps = expand(program, [(Wait("a", "b"),), (move,), (move,)])
    assert [step.pause for step in steps] == [2, 1]
    assert simulate_timing(program.machine, steps).cycles == 2 + 1 + 1 + 1


def test_arithmetic_that_overflows_gives_infinity_and_no_warning():
    x = view("far", 0, 1, 1, dtype="float32")
    program = toy_program(
        on_host("matmul", (x, x), y := x._replace(address=8)), inputs=[x], outputs=[y]
    )
    assert Simulation(program).memories().infer([np.float32([[1e30]])]) == [np.inf]


def test_memories_examine_each_step_unless_told_that_it_was_checked():
    moved = view("far", 1, 4)
    program = toy_program(on_host("copy", (X,), moved), inputs=[X], outputs=[moved])
    steps = expand(program, program.run)
    assert Memories(program, [], steps).infer([VALUES])[0].tolist() == [1, 1, 1, 1]
    assert Memories(program, [], steps, True).infer([VALUES])[0].tolist() == [1, 2, 3, 4]
