"""The segments that a plan is made of: an operation alone, or a cascade."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.ir import SSAValue

from .....analysis.cascades import CascadeAnalysis, stripe_heights
from .....analysis.liveness import Block, view_of
from .....dialects import dfg
from .....isa.machine import Machine
from .....isa.strides import pitch
from .....planning.tiling.cascades import Demand, StripeSchedule, head_start, tie_distance
from .....support.errors import error_context
from ...chip import ALIGNMENT, TABLE_BYTES, round_up
from ...operations import Elementwise, Operation
from .kernel_choices import Choice, KernelChoices

_ROWS = 1
"""The axis of every cascade. The chip's rolling buffers wrap along it."""
_COMMAND_BYTES = 56
"""What an instruction typically adds to the command stream."""


class Overwrite(NamedTuple):
    """A result that lies over an input."""

    operand: int
    source: Block
    distance: int
    """By which the result starts before the input. It may be negative."""
    result_bytes: int

    @property
    def span(self) -> range:
        """The bytes of both, counted from the input's start."""
        return range(
            min(0, -self.distance), max(self.source.size, self.result_bytes - self.distance)
        )


class Stripes(NamedTuple):
    """Of one kernel of a cascade."""

    rows: int
    number: int
    slots: int


class Shape(NamedTuple):
    """How the steps from `first` to `last` share memory, before their weights get any."""

    first: int
    last: int
    peak: int
    stripes: tuple[Stripes, ...] = ()
    """Empty for a step alone."""
    overwrite: Overwrite | None = None
    backwards: bool = False


class Segment(NamedTuple):
    shape: Shape
    choices: tuple[Choice, ...]
    """For each step. Empty for one that is not the chip's."""
    score: float
    """Its cycles, with a charge for its commands."""

    @property
    def peak(self) -> int:
        return self.shape.peak + sum(choice.buffer for choice in self.choices)


class Segments(CascadeAnalysis):
    def __init__(
        self, model: dfg.ModelOp, machine: Machine, in_place: bool, longest: int, thorough: bool
    ) -> None:
        super().__init__(model, machine)
        self.in_place, self.longest, self.thorough = in_place, longest, thorough
        self.choices: dict[int, KernelChoices] = {}
        alone: list[Choice] = []
        for step, op in enumerate(self.steps):
            if isinstance(op, dfg.KernelOp) and isinstance(op.kernel, Operation):
                with error_context(op.layer):
                    self.choices[step] = KernelChoices(op, machine)
                    alone.append(min(self.choices[step].alone, key=lambda x: x.cycles))
        flash = sum(x.constant_bytes for x in self.choices.values()) + _COMMAND_BYTES * len(alone)
        self.charge = _COMMAND_BYTES * sum(x.cycles for x in alone) / max(flash, 1)
        """For each instruction, so that one percent more flash counts as one percent more time."""
        self.need = [self.live[step] for step in range(len(self.steps))]
        """At each step, the bytes with which it is at its fastest alone."""
        for step, choices in self.choices.items():
            self.need[step] += min(choices.alone, key=self.score).buffer
        self._cascades, self._bufferings = cache(self._list_cascades), cache(self._list_bufferings)

    def score(self, choice: Choice) -> float:
        return choice.cycles + self.charge * choice.instructions

    def ending_at(self, last: int, budget: float) -> Iterator[Segment]:
        """For each shape that fits, its best segment. Cascades serve where memory is short."""
        for shape in self._alone(last):
            if last not in self.choices:
                yield from [Segment(shape, (), 0)] * (shape.peak <= budget)
            elif fitting := [
                x for x in self.choices[last].alone if shape.peak + x.buffer <= budget
            ]:
                yield Segment(shape, (best := min(fitting, key=self.score),), self.score(best))
        window = range(max(last + 1 - self.longest, 0), last + 1)
        tight = max((step for step in window if self.need[step] > budget), default=-1)
        for shape in self._cascades(last) if tight >= 0 and last in self.choices else ():
            if shape.first <= tight and shape.peak <= budget:
                yield self._with_weights(shape, budget - shape.peak)

    def _alone(self, step: int) -> Iterator[Shape]:
        """An element-wise operation may also replace an operand that lies as its result does."""
        yield Shape(step, step, self.live[step])
        op, result = self.steps[step], self.sole_block(self.steps[step])
        if not (self.in_place and result and isinstance(getattr(op, "kernel", None), Elementwise)):
            return
        for number, block in enumerate(self.operand_blocks(step)):
            whole = block and view_of(block.value).bytes == view_of(op.operands[number]).bytes
            if (
                block
                and whole
                and self.dies_within(block, step, step)
                and self._lies_alike(step, block)
            ):
                overwrite = Overwrite(number, block, 0, result.size)
                yield Shape(
                    step, step, self.live[step] - min(block.size, result.size), (), overwrite
                )
                return

    def _lies_alike(self, step: int, block: Block) -> bool:
        op = self.kernel(step)
        pairs = zip(op.operands, self.operand_blocks(step), strict=True)
        return all(view_of(x) == view_of(op.results[0]) for x, other in pairs if other is block)

    def _list_cascades(self, last: int) -> list[Shape]:
        heights = stripe_heights(self.kernel(last).tensor.shape[_ROWS], self.thorough)
        directions = (False, True) if self.in_place else (False,)
        return [
            shape for rows in heights for way in directions for shape in self._grow(last, rows, way)
        ]

    def _grow(self, last: int, rows: int, backwards: bool) -> Iterator[Shape]:
        """Backwards pays only for a cascade that overwrites its input."""
        stripes, saved, allocated, tables = tuple[Stripes, ...](), 0, 0, 0
        for step, schedule, slots, demands in self.members(last, _ROWS, rows, backwards):
            op = self.kernel(step)
            tables += view_of(op.operands[-1]).bytes * (
                self.choices[step].kernel.activation == "table"
            )
            if last - step >= self.longest or tables > TABLE_BYTES:
                return
            stripes = (
                Stripes(schedule.rows, len(schedule.rounds(op.tensor.shape[_ROWS])), slots),
                *stripes,
            )
            if slots:
                ring = round_up(slots * _row_bytes(op.results[0]), ALIGNMENT)
                saved += self.liveness.blocks[op.results[0]].size - ring
            shape = Shape(step, last, self.live[step] + allocated - saved, stripes, None, backwards)
            allocated += self.allocated[step]
            if saved and not backwards:
                yield shape
            if self.in_place and (overwriting := self._overwriting(shape, demands)):
                yield overwriting

    def _overwriting(self, shape: Shape, demands: dict[SSAValue, Demand | None]) -> Shape | None:
        """With the result over the rows of the first input that the cascade has finished with."""
        source, result = (
            self.operand_blocks(shape.first)[0],
            self.sole_block(self.steps[shape.last]),
        )
        read = (
            source
            and self.dies_within(source, shape.first, shape.last)
            and demands.get(source.value)
        )
        if not (source and result and read):
            return None
        rows = [_row_bytes(x.value) for x in (source, result)]
        heights = [view_of(x.value).shape[_ROWS] for x in (source, result)]
        start = head_start(
            read, rows[0], StripeSchedule(shape.stripes[-1].rows), heights[1], rows[1]
        )
        distance = tie_distance(
            start, rows[0] * heights[0], rows[1] * heights[1], ALIGNMENT, shape.backwards
        )
        overwrite = Overwrite(0, source, distance, result.size)
        saved = source.size + result.size - len(overwrite.span)
        return shape._replace(peak=shape.peak - saved, overwrite=overwrite) if saved > 0 else None

    def _with_weights(self, shape: Shape, room: float) -> Segment:
        """Buffer those weights that gain most for their size, as far as there is room."""
        choices, score, gains = self._bufferings(shape.first, shape.stripes)
        chosen = list(choices)
        for gain, number, buffered in gains:
            if buffered.buffer <= room:
                room, score, chosen[number] = room - buffered.buffer, score - gain, buffered
        return Segment(shape, tuple(chosen), score)

    def _list_bufferings(
        self, first: int, stripes: Sequence[Stripes]
    ) -> tuple[list[Choice], float, list[tuple[float, int, Choice]]]:
        """A cascade's choices with all weights in flash, their score, and each buffer's gain."""
        direct, gains = list[Choice](), list[tuple[float, int, Choice]]()
        for number, (rows, count, _) in enumerate(stripes):
            choices = self.choices[first + number]
            direct.append(choices.in_stripes(rows, count, False))
            if choices.can_buffer:
                buffered = choices.in_stripes(rows, count, True)
                if (gain := self.score(direct[-1]) - self.score(buffered)) > 0:
                    gains.append((gain, number, buffered))
        gains.sort(key=lambda item: -item[0] / item[2].buffer)
        return direct, sum(map(self.score, direct)), gains


def _row_bytes(value: SSAValue) -> int:
    return pitch(view_of(value).strides[_ROWS])
