"""The search for a memory plan.

A plan's `peak` and `cycles` are estimates, which leave out waits, bandwidth and the gaps between
buffers. So the search checks its candidates by compiling and simulating them.
"""

from dataclasses import replace
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ....dialects import dfg
from ....dialects.structure import container_of
from ....planning.frontier import Frontier, Plan, Segment
from ....support.compilation_record import warn
from ....support.errors import OutOfWorkingMemory
from ...context import Figures, PassContext
from ..tile import LONGEST_TRIAL
from .cascade_builder import CascadeBuilder

if TYPE_CHECKING:
    from . import PlanMemory

_MAX_TRIALS = 6
_SAMPLES = 6
_FRAGMENTATION = 1.03
"""A plan that needs more than this multiple of its estimate was hard to place."""
_STAGING_SHARE = 0.3
"""The share of a working memory that a plan leaves for the tiles of weights."""


class Search:
    def __init__(self, ctx: PassContext, module: ModuleOp, options: "PlanMemory") -> None:
        self.ctx, self.module, self.options, self.target = ctx, module, options, ctx.target
        self.builder = self._builder_for(module)
        self.singles = [
            x for x in self.builder.singles() if options.in_place or x.overwrites is None
        ]
        frontier = self._frontier_of(self.singles)
        fastest = frontier.fastest()
        uncascaded = fastest and frontier.smallest(fastest.cycles + 1)
        assert uncascaded
        self.uncascaded = uncascaded
        """The smallest of the fastest plans without cascades."""
        self._figures: dict[tuple[Segment, ...], Figures | None] = {}

    def choose(self) -> Plan:
        limit = self.options.limit
        if self.options.goal == "memory":
            smallest = self._smallest_within_slowdown()
            if limit is None or self._bytes(smallest) <= limit:
                return smallest
        return self.fastest if limit is None else self._fastest_within(limit)

    def figures(self, plan: Plan) -> Figures | None:
        """None if the plan does not compile, as when its stripes and weights overflow together.

        Inside another pass's search nothing is compiled, and the estimates stand in.
        """
        if not self.ctx.may_search:
            return Figures(plan.peak, plan.peak, round(plan.cycles), round(plan.cycles), 0)
        if (key := tuple(plan.segments)) not in self._figures:
            self._figures[key] = self.ctx.evaluate(
                self.module, lambda copy: self._builder_for(copy).apply(plan.segments)
            )
        return self._figures[key]

    @cached_property
    def fastest(self) -> Plan:
        """Cascades cost cycles, and pay only where the model would not fit without them.

        Working in place is free, unless it packs buffers so that the host and the NPU take turns.
        """
        machine, default = self.target.machine, self.uncascaded
        memory = machine.memories[machine.npu.working]
        if machine.npu.spill:
            room = memory.size * (1 - _STAGING_SHARE)
            unspilled = default.peak > room and self._frontier.fastest(room)
            return min(default, unspilled, key=self._cycles) if unspilled else default
        room = inf if memory.elastic else memory.size
        if default.peak > room:
            return self._frontier.fastest(room) or default
        if not self.builder.devices_can_overlap():
            return default
        out_of_place = self._frontier_of([x for x in self.singles if x.overwrites is None])
        return min(default, out_of_place.fastest(room) or default, key=self._cycles)

    @cached_property
    def samples(self) -> list[Plan]:
        """A few plans along the frontier, with both its ends.

        They do not depend on the limit, so a size that an error or a report quotes is always met.
        """
        plans, figures = self._frontier.plans(), self.figures(self.uncascaded)
        steps = 1 if figures and figures.instructions > LONGEST_TRIAL else _SAMPLES - 1
        picks = {round(number * (len(plans) - 1) / steps) for number in range(steps + 1)}
        smallest_untied = self._untied_frontier.smallest() or self.uncascaded
        return [self.uncascaded, *(plans[n] for n in sorted(picks)), smallest_untied]

    def _smallest_within_slowdown(self) -> Plan:
        """The measure is the latency build, whose later passes may prefetch further than ours."""
        real = self.ctx.may_search and not self.ctx.evaluating
        rival = self.ctx.fastest(self.module) if real else None
        most = self.options.slowdown * (rival.cycles if rival else self._cycles(self.fastest))
        plan = self._smallest(most)
        if rival and most < self._cycles(plan) < inf:
            warn(
                f"the goal memory takes {self._cycles(plan):,} cycles, above the {int(most):,} of "
                "max-slowdown, as it fetches weights late; the goal latency is within that"
            )
        return plan

    def _smallest(self, most: float) -> Plan:
        """Within `most` cycles. Where the estimate proves poor, more plans are tried."""
        plans = [self.uncascaded, first := self._smallest_of(self._frontier, most)]
        if not self._packs_well(first):
            plans += self._smallest_of(self._untied_frontier, most), *self.samples
            plans += (search._smallest(most) for search in self._quicker_searches)
        allowed = [plan for plan in plans if self._cycles(plan) <= most] or [self.fastest]
        return min(allowed, key=lambda plan: (self._bytes(plan), self._cycles(plan)))

    def _smallest_of(self, frontier: Frontier, most_cycles: float) -> Plan:
        """Each plan that turns out too slow shrinks the budget of estimated cycles."""
        start, base = self.fastest, self._cycles(self.fastest)
        allowed = budget = most_cycles - base
        for _ in range(_MAX_TRIALS if base < most_cycles else 0):
            plan = frontier.smallest(start.cycles + budget) or start
            extra = self._cycles(plan) - base
            if extra <= allowed:
                return plan
            budget = (plan.cycles - start.cycles) * max(0.5, 0.99 * allowed / extra)
        return start

    def _fastest_within(self, limit: int) -> Plan:
        """Each plan that turns out too large lowers the estimated peak by its excess."""
        plan: Plan | None = self.fastest
        if self._bytes(plan) <= limit:
            return plan
        for _ in range(_MAX_TRIALS):
            excess = self._bytes(plan) - limit if self.figures(plan) else plan.peak / 4
            plan = self._frontier.fastest(plan.peak - excess)
            if not plan or self._bytes(plan) <= limit:
                break
        if plan and self._bytes(plan) <= limit and self._packs_well(plan):
            return plan
        samples = [x for search in (self, *self._quicker_searches) for x in search.samples]
        if fitting := [x for x in (plan, *samples) if x and self._bytes(x) <= limit]:
            return min(fitting, key=self._cycles)
        smallest = min(samples, key=self._bytes)
        if self._bytes(smallest) == inf:
            return self.uncascaded  # The later passes will say why nothing compiles.
        if self.ctx.evaluating:
            return smallest
        raise OutOfWorkingMemory(
            f"no program fits in {limit:,} bytes of working memory; "
            f"the smallest needs {self._bytes(smallest):,}"
        )

    def _bytes(self, plan: Plan) -> float:
        return figures.working_bytes if (figures := self.figures(plan)) else inf

    def _cycles(self, plan: Plan) -> float:
        return figures.cycles if (figures := self.figures(plan)) else inf

    def _packs_well(self, plan: Plan) -> bool:
        figures = self.figures(plan)
        return figures is not None and figures.npu_working_bytes <= _FRAGMENTATION * plan.peak

    def _builder_for(self, module: ModuleOp) -> CascadeBuilder:
        return CascadeBuilder(container_of(module, dfg.ModelOp), self.target, self.options.host)

    def _frontier_of(self, segments: list[Segment]) -> Frontier:
        return Frontier(len(self.builder.steps), segments)

    @cached_property
    def _cascades(self) -> list[Segment]:
        return list(self.builder.cascades(self.options.longest_cascade, self.options.thorough))

    @cached_property
    def _frontier(self) -> Frontier:
        return self._frontier_of([*self.singles, *self._cascades])

    @cached_property
    def _untied_frontier(self) -> Frontier:
        """Without the cascades that overwrite their inputs, whose buffers can be hard to place."""
        untied = (segment for segment in self._cascades if segment.overwrites is None)
        return self._frontier_of([*self.singles, *untied])

    @cached_property
    def _quicker_searches(self) -> list["Search"]:
        """For a thorough search, the ordinary one, whose plans may be easier to place."""
        if not self.options.thorough:
            return []
        longest = min(self.options.longest_cascade, type(self.options).longest_cascade)
        options = replace(self.options, thorough=False, longest_cascade=longest)
        search = Search(self.ctx, self.module, options)
        search._figures = self._figures
        return [search]
