"""Instructions whose output overlaps an input, executed pass by pass through local memory.

Before a group of passes, the unit saves the input bytes that they will overwrite. Its local memory
drops the oldest pass's bytes when it is full. A read gets a byte from there if it is still held,
and otherwise whatever the memory has by then.

`execute_in_order` does that with values. `lost_read` does it with pass numbers in place of values,
for all passes at once. Where no read is lost, the result is that of the whole kernel.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from ..isa.instructions import Instruction
from ..isa.machine import Machine
from ..isa.views import ITEM_BYTES, View, specs
from ..kernels import Array, Box, Kernel, Spec
from .conflicts import addresses, overlap
from .order import Loop, LoopNest, loop_nest
from .steps import Step

_NO_INPUT, _UNREAD = -2, -1
"""Stand for a byte's last reader where it belongs to no input, or where no pass reads it."""


class LostRead(NamedTuple):
    reader: int
    writer: int
    """The passes, counted from 0."""
    needed_bytes: int
    """The local memory that would have kept every read right."""


def overwritten(instruction: Instruction) -> list[int]:
    """The inputs that share a byte with an output."""
    inputs, outputs = instruction.inputs, instruction.outputs
    return [n for n, x in enumerate(inputs) if any(overlap(x, y) for y in outputs)]


class OverwriteChecker:
    """Checks steps that work in place. Steps that differ only in address are checked once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._known: dict[Hashable, str] = {}

    def problem(self, step: Step) -> str:
        """How the step's outputs corrupt its inputs. Empty if they do not."""
        instruction = step.instruction
        if not (numbers := overwritten(instruction)):
            return ""
        views = [*instruction.outputs, *(instruction.inputs[n] for n in numbers)]
        form = (view._replace(address=view.address - views[0].address) for view in views)
        shapes = (view.shape for view in instruction.inputs)
        key = step.engine, instruction.unit, repr(instruction.call), *numbers, *shapes, *form
        if key not in self._known:
            self._known[key] = self._check(step)
        return self._known[key]

    def _check(self, step: Step) -> str:
        unit = step.unit_in(self._machine)
        if (nest := loop_nest(unit, step.kernel, step.instruction)) is None:
            return "the machine states no order for its reads and writes"
        if (lost := lost_read(nest, unit.local_bytes, step.kernel, step.instruction)) is None:
            return ""
        return (
            f"its pass {lost.reader} reads what pass {lost.writer} overwrites; that takes "
            f"{lost.needed_bytes:,} bytes of local memory, and the unit has {unit.local_bytes:,}"
        )


def execute_in_order(
    nest: LoopNest,
    local_bytes: int,
    kernel: Kernel,
    instruction: Instruction,
    operands: Sequence[Array],
    memory: Array,
) -> None:
    """Execute pass by pass in the output's `memory`. Inputs outside the output are `operands`."""
    inputs, (output,) = specs(instruction.inputs), instruction.outputs
    sources = {n: addresses(instruction.inputs[n]) for n in overwritten(instruction)}
    targets, local = addresses(output), _LocalMemory(memory, local_bytes, [*sources.values()])

    def read(number: int, box: Box) -> Array:
        if number not in sources:
            return operands[number][_slices(box)]
        return local.read(sources[number][_slices(box)]).view(inputs[number].dtype)[..., 0]

    boxes = nest.boxes()
    while group := list(islice(boxes, nest.group)):
        for box in group:
            local.save(targets[_slices(box)])
        for box in group:
            part, needs = kernel.tile(box, inputs, output.spec)
            spec = Spec(tuple(map(len, box)), output.dtype)
            # A pass that writes while it reads may see its own results, as a second round does.
            for _ in range(1 if nest.reads_first else 2):
                (result,) = part.execute([read(*need) for need in enumerate(needs)], [spec])
                stored = np.broadcast_to(result, spec.shape).astype(spec.dtype, order="C")
                memory[targets[_slices(box)]] = stored[..., None].view(np.uint8)


class _LocalMemory:
    def __init__(self, memory: Array, capacity: int, inputs: Sequence[Array]) -> None:
        self.memory, self.free, self.queue = memory, capacity, deque[Array]()
        self.saved = np.zeros_like(memory)
        self.is_input, self.held = np.zeros((2, len(memory)), bool)
        for where in inputs:
            self.is_input[where] = True

    def save(self, where: Array) -> None:
        where = where[self.is_input[where]]
        self.saved[where], self.held[where] = self.memory[where], True
        self.queue.append(where)
        self.free -= len(where)
        while self.free < 0:
            self.held[oldest := self.queue.popleft()] = False
            self.free += len(oldest)

    def read(self, where: Array) -> Array:
        return np.ascontiguousarray(
            np.where(self.held[where], self.saved[where], self.memory[where])
        )


def lost_read(
    nest: LoopNest, local_bytes: int, kernel: Kernel, instruction: Instruction
) -> LostRead | None:
    """A read of bytes that the unit has overwritten and dropped, if the instruction has one."""
    inputs, (output,) = instruction.inputs, instruction.outputs
    rule = _Reads(nest, kernel, specs(inputs), output.spec)
    numbers = overwritten(instruction)
    if nest.reads_first and all(inputs[n] == output and rule.is_own_block(n) for n in numbers):
        return None

    views = [output, *(inputs[n] for n in numbers)]
    base = min(view.start for view in views)
    readers = np.full(max(view.end for view in views) - base, _NO_INPUT)
    for n, last in rule.last_passes(numbers).items():
        np.maximum.at(readers, addresses(inputs[n]).ravel() - base, _by_byte(last, inputs[n]))
    readers, writers = readers[addresses(output).ravel() - base], _by_byte(rule.writers(), output)

    passes = np.arange(prod(loop.trips for loop in nest.loops))
    last_reader = np.full(len(passes), _UNREAD)  # Of the bytes that each pass overwrites.
    np.maximum.at(last_reader, writers, readers)
    sizes = np.bincount(writers[readers != _NO_INPUT], minlength=len(passes))
    saved = np.cumsum(sizes)
    group_end = (last_reader // nest.group + 1) * nest.group - 1
    read_late = last_reader > passes if nest.reads_first else last_reader >= passes
    needed = np.where(read_late, saved[group_end] - saved + sizes, 0)
    if needed.max() <= local_bytes:
        return None
    writer = int(np.argmax(needed > local_bytes))
    return LostRead(int(last_reader[writer]), writer, int(needed.max()))


class _Reads(NamedTuple):
    """What each pass reads, found from the kernel's tiling rule, one loop at a time."""

    nest: LoopNest
    kernel: Kernel
    inputs: list[Spec]
    output: Spec

    def _block(self, loop: Loop, trip: int) -> tuple[Box, list[Box]]:
        whole = self.output.whole
        box = *whole[: loop.axis], loop.span(trip), *whole[loop.axis + 1 :]
        return box, self.kernel.tile(box, self.inputs, self.output)[1]

    def _with_strides(self) -> Iterator[tuple[Loop, int]]:
        """Each loop with more than one trip, and the passes in one of its trips."""
        loops = self.nest.loops
        for depth, loop in enumerate(loops, 1):
            if loop.trips > 1:
                yield loop, prod(inner.trips for inner in loops[depth:])

    def is_own_block(self, number: int) -> bool:
        """Whether passes read just the block that they write. The rules are affine between the
        ends of an axis, so three trips speak for all, of which there may be millions."""
        trips = ((x, n) for x, _ in self._with_strides() for n in (0, x.trips // 2, x.trips - 1))
        return all(box == needs[number] for box, needs in (self._block(*trip) for trip in trips))

    def writers(self) -> Array:
        """The pass that writes each element."""
        indices = np.indices(self.output.shape, sparse=True)
        return np.asarray(sum(indices[x.axis] // x.block * n for x, n in self._with_strides()))

    def last_passes(self, numbers: Sequence[int]) -> dict[int, Array]:
        """For each element of those inputs, the last pass that reads it: the last trip of each
        loop that does."""
        found = {n: np.array(0) for n in numbers}
        for loop, stride in self._with_strides():
            needs = [self._block(loop, trip)[1] for trip in range(loop.trips)]
            for n in numbers:
                last = _last_covering([need[n] for need in needs], self.inputs[n])
                found[n] = np.where((last < 0) | (found[n] < 0), _UNREAD, found[n] + last * stride)
        return found


def _last_covering(boxes: Sequence[Box], spec: Spec) -> Array:
    """For each element, the last box with it. Axes that all boxes span stay of size 1."""
    varies = [any(box[axis] != span for box in boxes) for axis, span in enumerate(spec.whole)]
    last = np.full(np.where(varies, spec.shape, 1).astype(int), _UNREAD)
    for number, box in enumerate(boxes):
        last[_slices(box)] = number
    return last


def _by_byte(values: Array, view: View) -> Array:
    return np.broadcast_to(values[..., None], (*view.shape, ITEM_BYTES[view.dtype])).ravel()


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)
