"""The segments that a plan is made of: an operation alone, or a cascade."""

from collections.abc import Collection, Iterator
from functools import cache, partial
from typing import NamedTuple

from .....dialects import dfg
from .....isa.machine import Machine
from .....support.errors import error_context
from ...operations import Operation
from .kernel_choices import Call, Choice, KernelChoices
from .tilings import Stripes, Tiling, Tilings

_COMMAND_BYTES = 56
"""What an instruction typically adds to the command stream."""


class Segment(NamedTuple):
    tiling: Tiling
    choices: tuple[Choice, ...]
    """For each step. Empty for one that is not the chip's."""
    score: float
    """Its cycles, with a charge for its commands."""

    @property
    def peak(self) -> int:
        return self.tiling.peak + sum(choice.buffer for choice in self.choices)


class _Buffering(NamedTuple):
    """The choice that gives a member of a cascade a buffer for its weights."""

    member: int
    choice: Choice
    gain: float


class Segments:
    """Adds to each tiling the best choices that its kernels have room for."""

    def __init__(
        self, model: dfg.ModelOp, machine: Machine, in_place: bool, longest: int, thorough: bool
    ) -> None:
        self.choices: dict[int, KernelChoices] = {}
        """For each step that is one of the chip's operations."""
        self.tilings = Tilings(model, machine, in_place, longest, thorough)
        choices_for, cycles = cache(partial(KernelChoices, machine=machine)), 0.0
        for step, op in enumerate(self.tilings.steps):
            if isinstance(op, dfg.KernelOp) and isinstance(op.kernel, Operation):
                with error_context(op.layer):
                    choices = self.choices[step] = choices_for(Call.of(op, op.kernel))
                    cycles += min(choice.cycles for choice in choices.alone)
        flash = sum(x.constant_bytes + _COMMAND_BYTES for x in self.choices.values())
        self.charge = _COMMAND_BYTES * cycles / max(flash, 1)
        """For each instruction, so that one percent more flash counts as one percent more time."""
        self.need = list(self.tilings.live)
        """At each step, the bytes with which it is at its fastest alone."""
        for step, choices in self.choices.items():
            self.need[step] += min(choices.alone, key=self.score).buffer
        self._options = cache(self._list_options)

    def score(self, choice: Choice) -> float:
        return choice.cycles + self.charge * choice.instructions

    def window(self, last: int) -> range:
        """The steps at which a segment that ends at `last` can start."""
        return range(max(min(last + 1 - self.tilings.longest, last), 0), last + 1)

    def between(self, firsts: Collection[int], last: int, budget: int) -> Iterator[Segment]:
        """For each tiling that fits, its best segment. Cascades serve where memory is short."""
        for tiling in self.tilings.alone(last):
            if tiling.first in firsts and tiling.peak <= budget:
                yield self._alone(tiling, budget - tiling.peak)
        short = max((step for step in self.window(last) if self.need[step] > budget), default=-1)
        firsts = {first for first in firsts if first <= short}
        for tiling in self.tilings.cascades(last) if firsts and last in self.choices else ():
            if tiling.first in firsts and tiling.peak <= budget:
                yield self._cascade(tiling, budget - tiling.peak)

    def _alone(self, tiling: Tiling, room: int) -> Segment:
        if not (choices := self.choices.get(tiling.last)):
            return Segment(tiling, (), 0)
        best = min((choice for choice in choices.alone if choice.buffer <= room), key=self.score)
        return Segment(tiling, (best,), self.score(best))

    def _cascade(self, tiling: Tiling, room: int) -> Segment:
        """Buffers those weights that gain most for their size, as far as there is room."""
        direct, score, bufferings = self._options(tiling.first, tiling.stripes)
        chosen = list(direct)
        for member, choice, gain in bufferings:
            if choice.buffer <= room:
                room, score, chosen[member] = room - choice.buffer, score - gain, choice
        return Segment(tiling, tuple(chosen), score)

    def _list_options(
        self, first: int, stripes: tuple[Stripes, ...]
    ) -> tuple[list[Choice], float, list[_Buffering]]:
        """A cascade's choices with all weights in flash, their score, and the buffers that pay."""
        direct, bufferings = list[Choice](), list[_Buffering]()
        for member, (rows, count, _) in enumerate(stripes):
            choices = self.choices[first + member]
            direct.append(choices.in_stripes(rows, count, False))
            if choices.can_buffer:
                buffered = choices.in_stripes(rows, count, True)
                if (gain := self.score(direct[-1]) - self.score(buffered)) > 0:
                    bufferings.append(_Buffering(member, buffered, gain))
        bufferings.sort(key=lambda x: -x.gain / x.choice.buffer)
        return direct, sum(map(self.score, direct)), bufferings
