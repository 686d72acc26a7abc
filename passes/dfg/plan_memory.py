"""Trade memory against cycles, by working in place and in cascades."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import dfg
from ...dialects.structure import container_of, ops_of
from ...support.errors import NpucError
from ..lir.allocate import PATIENT, THOROUGH
from ..target import target_of
from .assign_layouts import require_layouts
from .frontier import Frontier, Option, Plan
from .stretches import Stretches
from .tile import Tile
from .trial import Outcome, measure

Goal = Literal["latency", "memory"]
_TRIALS = 6
_GAPS = 1.03
_ROOM_FOR_STAGING = 0.3
"""The share of a working memory that a plan leaves for the tiles of weights."""


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Choose which kernels overwrite their inputs, and which run stripe by stripe in cascades.

    It finds the fastest plan for each size by the simulator's prices, and compiles and times a
    copy of the model before it settles on one with cascades.
    """

    name = "dfg-plan-memory"

    goal: Goal = "latency"
    """`latency` for the fewest cycles, or `memory` for the fewest bytes within `slowdown`."""
    limit: int | None = None
    """The most working bytes, of all memories together."""
    slowdown: float = 1.25
    """The most cycles that the goal `memory` may take, as a multiple of the fewest."""
    in_place: bool = True
    """Whether a lone kernel may overwrite its input."""
    longest_cascade: int = 14
    """In kernels. With 0 there are no cascades."""
    thorough: bool = False
    """Whether to try more heights of stripes, and to place each trial with more rounds."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        require_layouts(model)
        planned = (x.cascade or x.overwrites is not None for x in ops_of(model, dfg.KernelOp))
        if not model.tiled and not any(planned):
            search = Search(model, self)
            search.stretches.apply(search.choose().options)

    @property
    def frugal(self) -> bool:
        return self.goal == "memory" or self.limit is not None

    @property
    def prefetch_limit(self) -> int | None:
        return 0 if self.goal == "memory" else self.limit

    @property
    def rounds(self) -> int:
        return THOROUGH if self.thorough else PATIENT * self.frugal


class Search:
    def __init__(self, model: dfg.ModelOp, options: PlanMemory) -> None:
        self.model, self.options, self.target = model, options, target_of(model)
        self.stretches = Stretches(model, self.target)
        self.singles = [
            x for x in self.stretches.single() if options.in_place or x.overwrites is None
        ]
        uncascaded = Frontier(len(self.stretches.steps), self.singles)
        fastest = uncascaded.fastest()
        plain = fastest and uncascaded.smallest(fastest.cycles + 1)
        assert plain
        self.plain = plain
        self.outcomes: dict[object, Outcome | None] = {}

    @cached_property
    def _cascades(self) -> list[Option]:
        return list(self.stretches.cascades(self.options.longest_cascade, self.options.thorough))

    @cached_property
    def frontier(self) -> Frontier:
        return Frontier(len(self.stretches.steps), [*self.singles, *self._cascades])

    @cached_property
    def _tidy_frontier(self) -> Frontier:
        """Without the cascades that overwrite their inputs, whose buffers can be hard to place."""
        tidy = (option for option in self._cascades if option.overwrites is None)
        return Frontier(len(self.stretches.steps), [*self.singles, *tidy])

    def choose(self) -> Plan:
        limit = self.options.limit
        if self.options.goal == "memory":
            lean = self._leanest()
            if limit is None or self._bytes(lean) <= limit:
                return lean
        return self._fastest() if limit is None else self._within(limit)

    def outcome(self, plan: Plan) -> Outcome | None:
        """None if the plan does not compile, as when its stripes and weights overflow together."""
        key = tuple(plan.options)
        if key not in self.outcomes:
            copy, self.outcomes[key] = self.model.clone(), None
            Stretches(copy, self.target).apply(plan.options)
            with suppress(NpucError):
                self.outcomes[key] = measure(
                    copy, Tile(), self.options.prefetch_limit, self.options.rounds
                )
        return self.outcomes[key]

    def _bytes(self, plan: Plan) -> float:
        return outcome.bytes if (outcome := self.outcome(plan)) else inf

    def _cycles(self, plan: Plan) -> float:
        return outcome.cycles if (outcome := self.outcome(plan)) else inf

    def _fastest(self) -> Plan:
        """Cascades cost cycles, and pay only where the model would not fit without them.

        Working in place is free, unless it packs buffers so that the host and the NPU take turns.
        """
        machine = self.target.machine
        memory = machine.memories[machine.npu.working]
        room = memory.size
        if machine.npu.spill is None:
            room = inf if memory.elastic else room
            if self.plain.peak <= room and self.stretches.devices_can_overlap():
                apart = [x for x in self.singles if x.overwrites is None]
                roomy = Frontier(len(self.stretches.steps), apart).fastest(room)
                return min(self.plain, roomy or self.plain, key=self._cycles)
            return (
                self.plain if self.plain.peak <= room else self.frontier.fastest(room) or self.plain
            )
        room *= 1 - _ROOM_FOR_STAGING
        if self.plain.peak <= room or not (unspilled := self.frontier.fastest(room)):
            return self.plain
        return min(self.plain, unspilled, key=self._cycles)

    def _leanest(self) -> Plan:
        lean = self._leanest_of(self.frontier)
        outcome = self.outcome(lean)
        if outcome and outcome.near_bytes > _GAPS * lean.peak and lean is not self.plain:
            return min(lean, self._leanest_of(self._tidy_frontier), key=self._bytes)
        return lean

    def _leanest_of(self, frontier: Frontier) -> Plan:
        """The prices leave out waits and bandwidth, so a plan may turn out too slow."""
        fastest = self._fastest()
        base = self._cycles(fastest)
        allowed = spare = (self.options.slowdown - 1) * base
        for _ in range(_TRIALS if base < inf else 0):
            plan = frontier.smallest(fastest.cycles + spare) or fastest
            extra = self._cycles(plan) - base
            if extra <= allowed:
                return min(self.plain, plan, key=self._bytes)
            spare = (plan.cycles - fastest.cycles) * max(0.5, 0.99 * allowed / extra)
        return self.plain

    def _within(self, limit: int) -> Plan:
        for plan in self._descent(limit):
            if self._bytes(plan) <= limit:
                return plan
        least = min(map(self._bytes, self._last_resorts()))
        if least == inf:
            return self.plain  # The later passes will say why nothing compiles.
        raise NpucError(
            f"no program fits in {limit:,} bytes of working memory; the smallest needs {least:,}"
        )

    def _descent(self, limit: int) -> Iterator[Plan]:
        """Ever smaller plans, each allowing for what the one before needed beyond its figure."""
        plan: Plan | None = self.plain
        for _ in range(_TRIALS):
            yield plan
            excess = min(
                self._bytes(plan) - limit, plan.peak / 4 if not self.outcome(plan) else inf
            )
            if not (plan := self.frontier.fastest(plan.peak - excess)):
                break
        yield from sorted(self._last_resorts(), key=lambda plan: plan.cycles)

    def _last_resorts(self) -> list[Plan]:
        """The same for every limit, so a limit of the size that an error names is always met."""
        return [self.plain, self.frontier.smallest() or self.plain, self._leanest()]
