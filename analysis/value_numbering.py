"""Value numbering on `lir`, to tell whether another order of instructions computes the same.

Unlike the dependences, it sees inside repeats, and accepts every order that gives the same values.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..dialects import lir
from ..dialects.structure import container_of, ops_of
from ..isa.views import View
from ..simulator.values import Window
from .dependence_graph import require_bounded
from .liveness import layer_name


class Step(NamedTuple):
    """A port, or one issue of an instruction."""

    layer: str
    reads: tuple[tuple[SSAValue, View], ...]
    writes: tuple[tuple[SSAValue, View], ...]


class Place(NamedTuple):
    space: Hashable
    """A memory's name. A buffer without an address has a space of its own, or its tie's."""
    offset: int
    size: int


class Trace(NamedTuple):
    """What a program reads and writes, in the order of its stream."""

    steps: list[Step]
    places: dict[SSAValue, Place]


def trace(module: ModuleOp) -> Trace:
    """Empty for a module that is not `lir`."""
    if not isinstance(program := container_of(module), lir.ProgramOp):
        return Trace([], {})
    require_bounded(program)
    inputs, outputs = ops_of(program, lir.InputOp), ops_of(program, lir.OutputOp)
    steps = [
        *_steps(program, "load"),
        *(Step(x.port, (), ((x.buffer, x.view),)) for x in inputs),
        *_steps(program, "run"),
        *(Step(f"output {x.port!r}", ((x.buffer, x.view),), ()) for x in outputs),
    ]
    return Trace(steps, {op.result: _place(op) for op in ops_of(program, lir.BufferOp)})


def first_misread(old: Trace, new: Trace) -> Step | None:
    """If `new` has the same steps in another order, the first that reads other values there."""
    if old.steps == new.steps or Counter(old.steps) != Counter(new.steps):
        return None
    known = set(_value_numbers(old))
    return next((step for step, number in _value_numbers(new) if (step, number) not in known), None)


def _place(buffer: lir.BufferOp) -> Place:
    if buffer.address is not None:
        return Place(buffer.memory, buffer.address, buffer.size)
    group, shift = buffer.tie or (buffer, 0)
    return Place((buffer.memory, group), shift, buffer.size)


def _steps(program: lir.ProgramOp, when: str) -> Iterator[Step]:
    for command in program.commands(when):
        body = [(layer_name(op), op.accesses()) for op in ops_of(command, lir.InstructionOp)]
        for n in range(lir.times_of(command)):
            for layer, sides in body:
                reads, writes = (tuple((b, v.at_iteration(n)) for b, v in side) for side in sides)
                yield Step(layer, reads, writes)


def _value_numbers(trace: Trace) -> Iterator[tuple[Step, int]]:
    """Run the steps with noise for results, seeded by what each reads. That costs no arithmetic."""
    sizes = Counter[Hashable]()
    for space, offset, size in trace.places.values():
        sizes[space] = max(sizes[space], offset + size)
    spaces = {space: np.zeros(size, np.uint8) for space, size in sizes.items()}
    memory = {value: spaces[place.space][place.offset :] for value, place in trace.places.items()}
    for step in trace.steps:
        read = (crc32(Window(memory[x], view).read().tobytes()) for x, view in step.reads)
        yield step, (number := abs(hash((step, *read))))
        for buffer, view in step.writes:
            noise = np.frombuffer(np.random.default_rng(number).bytes(view.bytes), view.dtype)
            Window(memory[buffer], view).write(noise.reshape(view.shape))
