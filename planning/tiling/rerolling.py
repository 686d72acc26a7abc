"""Finding the repeats in a run of instructions."""

from collections.abc import Hashable, Sequence
from itertools import chain

import numpy as np

from ...isa.instructions import Command, Instruction, Repeat
from ...isa.views import View
from ...kernels import Array

_SHORT_BODY, _LONG_BODY = 32, 256
"""The most instructions in a repeat. Only a long run looks for long bodies."""
_LONG_RUN = 2000
INSTRUCTION_BYTES = 256
"""A generous size for an encoded instruction with its waits."""
_LEAST_TIMES = 3


def roll(instructions: Sequence[Instruction], room: int | None = None) -> list[Command]:
    """Commands that unroll to `instructions`, with a repeat wherever only addresses advance.

    `room` is the bytes of the instruction memory, if there is one, which must hold a whole repeat.
    """
    if len(instructions) < _LEAST_TIMES:
        return list(instructions)
    longest = _LONG_BODY if len(instructions) > _LONG_RUN else _SHORT_BODY
    if room is not None:
        longest = max(min(longest, room // INSTRUCTION_BYTES), _SHORT_BODY)
    periods, counts = _best_repeats(instructions, longest)
    commands: list[Command] = []
    start = 0
    while start < len(instructions):
        period, count = periods[start], counts[start]
        if count == 1:
            commands.append(instructions[start])
        else:
            span = range(start, start + period)
            body = tuple(_stepping(instructions[at], instructions[at + period]) for at in span)
            commands.append(Repeat(count, body))
        start += period * count
    return commands


def _best_repeats(instructions: Sequence[Instruction], longest: int) -> tuple[list[int], list[int]]:
    """From each instruction on: the period of the repeat that saves most, and its iterations."""
    kinds: dict[Hashable, int] = {}
    shapes = np.array([kinds.setdefault(_without_addresses(x), len(kinds)) for x in instructions])
    length, views = len(instructions), [x.inputs + x.outputs for x in instructions]
    addresses, rings = _places(views)
    periods, counts = np.ones(length, int), np.ones(length, int)
    for period in range(1, min(longest, length // _LEAST_TIMES) + 1):
        alike = shapes[period:] == shapes[:-period]
        if np.count_nonzero(alike) < (_LEAST_TIMES - 1) * period:
            continue
        steps = addresses[period:] - addresses[:-period]
        if rings is not None:
            turns = (rings[period:, :, 0] - rings[:-period, :, 0]) % rings[:-period, :, 1]
            steps = np.concatenate([steps, turns], 1)
        steady = (steps[period:] == steps[:-period]).all(1)
        # Each instruction must be like the one a period later and, from the second iteration on,
        # as far from it as the one a period earlier is from itself.
        spans = np.minimum(_run_lengths(alike)[:-period], period + _run_lengths(steady))
        times, end = spans // period + 1, len(spans)
        saves_more = (times - 1) * period > (counts[:end] - 1) * periods[:end]
        better = np.flatnonzero((times >= _LEAST_TIMES) & saves_more)
        periods[better], counts[better] = period, times[better]
    return periods.tolist(), counts.tolist()


def _run_lengths(flags: Array) -> Array:
    """For each place, how many flags in a row are set from there on."""
    places = np.arange(len(flags))
    return np.minimum.accumulate(np.where(flags, len(flags), places)[::-1])[::-1] - places


def _places(views: Sequence[Sequence[View]]) -> tuple[Array, Array | None]:
    """By instruction and view: the address and, if any view has a ring, its start and slots."""
    counts, flat = np.array(list(map(len, views))), list(chain.from_iterable(views))
    present = np.greater.outer(counts, np.arange(int(counts.max())))
    addresses = np.zeros(present.shape, np.int64)
    addresses[present] = [view.address for view in flat]
    if not any(view.ring for view in flat):
        return addresses, None
    rings = np.ones((*present.shape, 2), np.int64)
    rings[present] = [(x.ring.start, x.ring.slots) if x.ring else (0, 1) for x in flat]
    return addresses, rings


def _without_addresses(instruction: Instruction) -> Hashable:
    views = instruction.inputs + instruction.outputs
    forms = [(view.memory, view[2:6], view.ring and view.ring[:2]) for view in views]
    return instruction.unit, instruction.engine, instruction.call, instruction.layer, *forms


def _stepping(instruction: Instruction, following: Instruction) -> Instruction:
    """With the steps that take its views to those of the next iteration."""

    def towards(view: View, later: View) -> View:
        if (ring := view.ring) and later.ring:
            ring = ring._replace(step=(later.ring.start - ring.start) % ring.slots)
        return view._replace(step=later.address - view.address, ring=ring)

    views = instruction.inputs + instruction.outputs
    moving = tuple(map(towards, views, following.inputs + following.outputs))
    split = len(instruction.inputs)
    return instruction._replace(inputs=moving[:split], outputs=moving[split:])
