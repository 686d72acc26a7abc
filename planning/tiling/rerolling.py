"""Finding the repeats in a run of instructions."""

from collections.abc import Hashable, Sequence

from ...isa.instructions import Command, Instruction, Repeat
from ...isa.views import View

_LONGEST_BODY = 32
_LEAST_TIMES = 3


def roll(instructions: Sequence[Instruction]) -> list[Command]:
    """Commands that unroll to `instructions`, with a repeat wherever only addresses advance."""
    if len(instructions) < _LEAST_TIMES:
        return list(instructions)
    kinds: dict[Hashable, int] = {}
    shapes = [kinds.setdefault(_without_addresses(i), len(kinds)) for i in instructions]
    places = [[_place(view) for view in i.inputs + i.outputs] for i in instructions]

    def steps(at: int, period: int) -> list[tuple[int, int]]:
        """Of each view's address, and of the start of its ring."""
        pairs = zip(places[at], places[at + period], strict=True)
        return [(b[0] - a[0], (b[1] - a[1]) % a[2]) for a, b in pairs]

    def times(start: int, period: int) -> int:
        at = start
        while (
            at + period < len(shapes)
            and shapes[at] == shapes[at + period]
            and (at < start + period or steps(at, period) == steps(at - period, period))
        ):
            at += 1
        return (at - start) // period + 1

    commands: list[Command] = []
    start = 0
    while start < len(instructions):
        period, count = 1, 1
        for candidate in range(1, min(_LONGEST_BODY, (len(shapes) - start) // _LEAST_TIMES) + 1):
            found = times(start, candidate)
            if found >= _LEAST_TIMES and (found - 1) * candidate > (count - 1) * period:
                period, count = candidate, found
        if count == 1:
            commands.append(instructions[start])
        else:
            span = range(start, start + period)
            body = tuple(_stepping(instructions[at], steps(at, period)) for at in span)
            commands.append(Repeat(count, body))
        start += period * count
    return commands


def _place(view: View) -> tuple[int, int, int]:
    return (view.address, view.ring.start, view.ring.slots) if view.ring else (view.address, 0, 1)


def _without_addresses(instruction: Instruction) -> Hashable:
    views = instruction.inputs + instruction.outputs
    forms = tuple((view.memory, *view[2:6], view.ring and view.ring[:2]) for view in views)
    return instruction.unit, instruction.engine, instruction.call, instruction.layer, forms


def _stepping(instruction: Instruction, steps: Sequence[tuple[int, int]]) -> Instruction:
    moving = tuple(
        view._replace(step=step, ring=view.ring and view.ring._replace(step=turn))
        for view, (step, turn) in zip(instruction.inputs + instruction.outputs, steps, strict=True)
    )
    split = len(instruction.inputs)
    return instruction._replace(inputs=moving[:split], outputs=moving[split:])
