"""Trade memory against cycles, by working in place and in cascades."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects import dfg
from ....dialects.structure import container_of, ops_of
from ....planning.frontier import Frontier, Option, Plan
from ....support.errors import NpucError
from ...lir.allocate import PATIENT, QUICK, THOROUGH
from ...lir.prefetch import FAR_AHEAD, Prefetch
from ...target import target_of
from ..assign_layouts import require_layouts
from ..tile import LONGEST_TRIAL, Tile
from ..trial import Outcome, measure
from .cascade_builder import CascadeBuilder

Goal = Literal["latency", "memory"]
_TRIALS = 6
_LANDMARKS = 6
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
            search.cascade_builder.apply(search.choose().options)

    @property
    def tiler(self) -> Tile:
        """This and the next two are for the later passes, with which every trial is made too."""
        trials = 0 if self.goal == "memory" else 6 if self.thorough else 1
        return Tile(trials=trials, limit=self.limit)

    @property
    def prefetcher(self) -> Prefetch:
        return Prefetch(1 if self.goal == "memory" else FAR_AHEAD, self.limit)

    @property
    def rounds(self) -> int:
        frugal = self.goal == "memory" or self.limit is not None
        return THOROUGH if self.thorough else PATIENT if frugal else QUICK


class Search:
    def __init__(self, model: dfg.ModelOp, options: PlanMemory) -> None:
        self.model, self.options, self.target = model, options, target_of(model)
        self.cascade_builder = CascadeBuilder(model, self.target)
        self.singles = [
            x for x in self.cascade_builder.single() if options.in_place or x.overwrites is None
        ]
        uncascaded = Frontier(len(self.cascade_builder.steps), self.singles)
        fastest = uncascaded.fastest()
        plain = fastest and uncascaded.smallest(fastest.cycles + 1)
        assert plain
        self.plain = plain
        self.outcomes: dict[object, Outcome | None] = {}

    @cached_property
    def _cascades(self) -> list[Option]:
        return list(
            self.cascade_builder.cascades(self.options.longest_cascade, self.options.thorough)
        )

    @cached_property
    def frontier(self) -> Frontier:
        return Frontier(len(self.cascade_builder.steps), [*self.singles, *self._cascades])

    @cached_property
    def _tidy_frontier(self) -> Frontier:
        """Without the cascades that overwrite their inputs, whose buffers can be hard to place."""
        tidy = (option for option in self._cascades if option.overwrites is None)
        return Frontier(len(self.cascade_builder.steps), [*self.singles, *tidy])

    @cached_property
    def _shorter(self) -> list["Search"]:
        """The search without `thorough`, if that is another. Its plans may be easier to place."""
        longest = min(self.options.longest_cascade, PlanMemory.longest_cascade)
        options = replace(self.options, thorough=False, longest_cascade=longest)
        return [Search(self.model, options)] if self.options.thorough else []

    def choose(self) -> Plan:
        limit = self.options.limit
        if self.options.goal == "memory":
            lean = self._leanest()
            if limit is None or self._bytes(lean) <= limit:
                return lean
        return self._fastest() if limit is None else self._within(limit)

    def outcome(self, plan: Plan, options: PlanMemory | None = None) -> Outcome | None:
        """None if the plan does not compile, as when its stripes and weights overflow together."""
        options = options or self.options
        key = options, *plan.options
        if key not in self.outcomes:
            copy, self.outcomes[key] = self.model.clone(), None
            CascadeBuilder(copy, self.target).apply(plan.options)
            with suppress(NpucError):
                self.outcomes[key] = measure(
                    copy, options.tiler, options.prefetcher, options.rounds
                )
        return self.outcomes[key]

    @cached_property
    def landmarks(self) -> list[Plan]:
        """A few plans along the frontier, with both its ends. They do not depend on the limit, so
        one that is as large as an error or a report says is always met."""
        plans, plain = self.frontier.plans(), self.outcome(self.plain)
        steps = 1 if plain and plain.instructions > LONGEST_TRIAL else _LANDMARKS - 1
        picks = {round(number * (len(plans) - 1) / steps) for number in range(steps + 1)}
        return [
            self.plain,
            *(plans[n] for n in sorted(picks)),
            self._tidy_frontier.smallest() or self.plain,
        ]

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
            if self.plain.peak <= room and self.cascade_builder.devices_can_overlap():
                apart = [x for x in self.singles if x.overwrites is None]
                roomy = Frontier(len(self.cascade_builder.steps), apart).fastest(room)
                return min(self.plain, roomy or self.plain, key=self._cycles)
            return (
                self.plain if self.plain.peak <= room else self.frontier.fastest(room) or self.plain
            )
        room *= 1 - _ROOM_FOR_STAGING
        if self.plain.peak <= room or not (unspilled := self.frontier.fastest(room)):
            return self.plain
        return min(self.plain, unspilled, key=self._cycles)

    @cached_property
    def latency_build(self) -> tuple[Plan, Outcome | None]:
        options = replace(self.options, goal="latency", limit=None)
        search = self if options == self.options else Search(self.model, options)
        plan = search._fastest()
        return plan, search.outcome(plan)

    def _leanest(self) -> Plan:
        """Where the prices miss much, as with staged tiles or awkward ties, it tries more."""
        _, fastest = self.latency_build
        most = self.options.slowdown * fastest.cycles if fastest else inf
        plans = [self.plain, lean := self._leanest_of(self.frontier, most)]
        outcome = self.outcome(lean)
        if not outcome or outcome.near_bytes > _GAPS * lean.peak:
            plans += self._leanest_of(self._tidy_frontier, most), *self.landmarks
            plans += (search._leanest() for search in self._shorter)
        quick = [plan for plan in plans if self._cycles(plan) <= most] or [self.latency_build[0]]
        return min(quick, key=lambda plan: (self._bytes(plan), self._cycles(plan)))

    def _leanest_of(self, frontier: Frontier, most: float) -> Plan:
        """The prices leave out waits and bandwidth, so a plan may turn out too slow."""
        start = self.latency_build[0]
        base = self._cycles(start)
        allowed = spare = most - base
        for _ in range(_TRIALS if base < most < inf else 0):
            plan = frontier.smallest(start.cycles + spare) or start
            extra = self._cycles(plan) - base
            if extra <= allowed:
                return plan
            spare = (plan.cycles - start.cycles) * max(0.5, 0.99 * allowed / extra)
        return start

    def _within(self, limit: int) -> Plan:
        """It tries ever smaller plans, allowing for what the last needed beyond its figure."""
        plan: Plan | None = self._fastest()
        if self._bytes(plan) <= limit:
            return plan
        for _ in range(_TRIALS):
            excess = self._bytes(plan) - limit if self.outcome(plan) else plan.peak / 4
            if (
                not (plan := self.frontier.fastest(plan.peak - excess))
                or self._bytes(plan) <= limit
            ):
                break
        outcome = plan and self.outcome(plan)
        if plan and outcome and outcome.bytes <= limit and outcome.near_bytes <= _GAPS * plan.peak:
            return plan
        landmarks = [x for search in (self, *self._shorter) for x in search.landmarks]
        plans = [*filter(None, [plan]), *landmarks]
        if fitting := [x for x in plans if self._bytes(x) <= limit]:
            return min(fitting, key=self._cycles)
        if (least := min(map(self._bytes, landmarks))) == inf:
            return self.plain  # The later passes will say why nothing compiles.
        raise NpucError(
            f"no program fits in {limit:,} bytes of working memory; the smallest needs {least:,}"
        )
