"""Find the budget whose best plan meets the goal, and check it by compiling it."""

from collections.abc import Iterator
from functools import cache, partial
from math import inf

from xdsl.dialects.builtin import ModuleOp

from .....passes.context import Figures, PassContext
from .....support.errors import OutOfWorkingMemory
from ...chip import ALIGNMENT
from .best_plan import Plan, best_plan
from .decisions import write_plan
from .segments import Segments

_TRIALS = 5
"""The most plans that one search compiles and simulates. A thorough one has twice as many."""
_SAMPLES = (1.02, 1.1, 1.25, 2, inf)
"""Plans along the frontier, by their scores over the best. They do not depend on the limit, so a
size that an error or a report quotes is always met."""
_STEP = 0.04
"""Between the budgets that the goal `memory` compares."""
_CLOSE = 0.98
"""A search stops at a plan that uses this share of its cycles or bytes."""


class Search:
    def __init__(self, ctx: PassContext, module: ModuleOp, segments: Segments) -> None:
        self.ctx, self.module = ctx, module
        self.effort = 2 if segments.tilings.thorough else 1
        self.trials = self.effort * _TRIALS
        self.plan = cache(partial(best_plan, segments))
        """The best within a budget."""
        self.figures = cache(self._figures)
        self.plenty = 3 * max(segments.need, default=0) + ALIGNMENT
        """A budget in which every step is at its fastest, wherever its input lies."""
        fastest = self.plan(self.plenty)
        assert fastest
        self.fastest = fastest

    def _figures(self, plan: Plan) -> Figures | None:
        """Inside another pass's search nothing is compiled, and the estimates stand in."""
        if self.ctx.may_search:
            return self.ctx.evaluate(self.module, partial(write_plan, plan))
        return Figures(plan.peak, plan.peak, round(plan.score), round(plan.score), 0)

    def bytes(self, plan: Plan) -> float:
        return figures.working_bytes if (figures := self.figures(plan)) else inf

    def cycles(self, plan: Plan) -> float:
        return figures.cycles if (figures := self.figures(plan)) else inf

    def least_budget(self, score: float = inf) -> int:
        """To half a percent, the least whose plan has at most that score."""
        low, high = 0, self.plenty
        while high - low > max(high // 200, ALIGNMENT):
            plan = self.plan(middle := (low + high) // 2)
            low, high = (low, middle) if plan and plan.score <= score else (middle, high)
        return high

    def smallest(self, score: float = inf) -> Plan:
        return self.plan(self.least_budget(score)) or self.fastest

    def samples(self) -> list[Plan]:
        return [self.smallest(factor * self.fastest.score) for factor in _SAMPLES]

    def least_product(self) -> Plan:
        """So a percent more time is spent only where it saves more than a percent of the bytes."""
        budget, products = self.least_budget(), list[tuple[float, Plan]]()
        while budget * self.fastest.score < min((x for x, _ in products), default=inf):
            if plan := self.plan(budget):
                products.append((budget * plan.score, plan))
            budget += max(round(budget * _STEP / self.effort), ALIGNMENT)
        products.sort(key=lambda item: item[0])
        best, least = self.fastest, inf
        for estimate, plan in products[: self.trials]:  # A plan may be hard to place.
            if estimate < _CLOSE * least and (real := self.bytes(plan) * plan.score) < least:
                best, least = plan, real
        return best

    def smallest_within(self, slowdown: float) -> Plan:
        """Each trial corrects the score that the next may have by what its own cycles miss."""
        real = self.ctx.may_search and not self.ctx.evaluating
        if not (rival := self.ctx.fastest(self.module) if real else self.figures(self.fastest)):
            return self.fastest
        most = slowdown * rival.cycles
        score, too_slow, safe = self.fastest.score + most - rival.cycles, inf, self.fastest.score
        tried: list[Plan] = []
        while len(tried) < self.trials and (plan := self.smallest(score)) not in tried:
            tried.append(plan)
            cycles = self.cycles(plan) if self.figures(plan) else 1.05 * most
            if cycles > most:
                too_slow = plan.score
            elif cycles > _CLOSE * most:
                break
            else:
                safe = max(safe, plan.score)
            corrected = plan.score + 0.99 * most - cycles
            score = min(max(corrected, (safe + plan.score) / 2), too_slow - 1)
        allowed = (x for x in tried if self.cycles(x) <= most)
        best = min(allowed, key=self.bytes, default=self.fastest)
        return min([best, *(x for x in self._near(best) if self.cycles(x) <= most)], key=self.bytes)

    def fastest_within(self, limit: int, *others: Plan) -> Plan:
        """Each plan that turns out too large lowers the budget by its excess. If none fits, it
        falls back on `others` and the samples."""
        budget = min(limit, self.plenty)
        for _ in range(self.trials):
            if (plan := self.plan(budget)) is None:
                break
            if (size := self.bytes(plan)) <= limit:
                return plan
            budget = min(budget, plan.peak) - int(min(size - limit, budget / 16))
        plans = self.fastest, *others, *self.samples(), *self._near(self.smallest())
        best = min(plans, key=lambda x: (max(self.bytes(x), limit), self.cycles(x)))
        if limit < self.bytes(best) < inf and not self.ctx.evaluating:
            raise OutOfWorkingMemory(
                f"no program fits in {limit:,} bytes of working memory; "
                f"the smallest needs {self.bytes(best):,}"
            )
        return best

    def _near(self, plan: Plan) -> Iterator[Plan]:
        """If a plan is hard to place, those of budgets between its estimate and its real size."""
        size, parts = self.bytes(plan), self.trials // 2 + 1
        if plan.peak < _CLOSE * size < inf:
            budgets = (plan.peak + int(size - plan.peak) * n // parts for n in range(1, parts))
            yield from filter(None, map(self.plan, budgets))
