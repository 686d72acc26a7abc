"""The simulator runs the binary: a change to a compiled program shows."""

from dataclasses import replace

import numpy as np
import pytest

from helpers.paths import DIGITS
from helpers.reference import build, random_inputs
from helpers.tflite_models import branching_network
from npuc.isa.enf import read_enf, write_enf
from npuc.isa.instructions import Instruction, Repeat, Wait
from npuc.runtime import Fault, sync


def edits(program, kind, change):
    """A program for each command of this kind and each replacement that `change` offers for it."""
    (piece,) = program.run

    def edited(commands):
        for at, command in enumerate(commands):
            if isinstance(command, Repeat):
                options = [(Repeat(command.times, body),) for body in edited(command.body)]
            else:
                options = change(command) if isinstance(command, kind) else ()
            for option in options:
                yield (*commands[:at], *option, *commands[at + 1 :])

    return [replace(program, run=(commands,)) for commands in edited(piece)]


def outcome(program, samples):
    try:
        with sync.create_runner(write_enf(program)) as runner:
            return [y.tobytes() for inputs in samples for y in runner.run(inputs)]
    except Fault as fault:
        return fault.kind


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_moving_any_operand_gives_a_wrong_output_or_a_fault(target):
    def moved(instruction):
        for side in ("inputs", "outputs"):
            views = getattr(instruction, side)
            for n, view in enumerate(views):
                shifted = (*views[:n], view._replace(address=view.address + 4), *views[n + 1 :])
                yield (instruction._replace(**{side: shifted}),)

    program, rng = read_enf(build(DIGITS, target)), np.random.default_rng(0)
    samples = [random_inputs(program.inputs, rng) for _ in range(4)]
    right = outcome(program, samples)
    outcomes = [outcome(changed, samples) for changed in edits(program, Instruction, moved)]
    assert isinstance(right, list)
    assert right not in outcomes
    assert any(isinstance(x, list) for x in outcomes)
    assert "unwritten read" in outcomes


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_every_wait_of_a_program_without_repeats_is_needed(target):
    program = read_enf(build(branching_network(), target))
    outcomes = [outcome(changed, []) for changed in edits(program, Wait, lambda _: [()])]
    assert outcomes
    assert set(outcomes) <= {"conflict", "unwritten read"}


def test_a_tiled_program_without_a_wait_is_reported_or_still_right():
    """A wait that is hoisted out of a repeat can make another one spare."""
    machine = {"memories.sram.size": 1500}
    program = read_enf(build(DIGITS, "warboy-2pe", machine=machine))
    samples = [random_inputs(program.inputs, np.random.default_rng(0))]
    right = outcome(program, samples)
    outcomes = [outcome(changed, samples) for changed in edits(program, Wait, lambda _: [()])]
    reported = [x for x in outcomes if x in ("conflict", "unwritten read")]
    assert len(reported) + outcomes.count(right) == len(outcomes)
    assert len(reported) > 0.7 * len(outcomes)


def test_warboy_computes_only_on_sram():
    def from_dram(instruction):
        if instruction.unit in ("mac", "vector"):
            first, *rest = instruction.inputs
            yield (instruction._replace(inputs=(first._replace(memory="dram", address=0), *rest)),)

    program = read_enf(build(DIGITS, "warboy"))
    assert {outcome(p, []) for p in edits(program, Instruction, from_dram)} == {"past limits"}
