"""Choose cascades, blocks and weight buffers together, as they compete for the same bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from math import inf

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from .....dialects import dfg
from .....dialects.structure import container_of, ops_of
from .....passes.context import Figures, PassContext
from .....passes.dfg.plan_memory import PlanMemory
from .....support.errors import OutOfWorkingMemory
from ...chip import ALIGNMENT
from ...machine import CPU, NPU
from ...operations import Operation
from .search import Plan, best_plan
from .segments import Segments

_TRIALS = 5
"""The most plans that one search compiles and simulates."""
_SAMPLES = (1.02, 1.1, 1.25, 2, inf)
"""Plans along the frontier, by their scores over the best. They do not depend on the limit, so a
size that an error or a report quotes is always met."""
_STEP = 0.04
"""Between the budgets that the goal `memory` compares."""
_CLOSE = 0.98
"""A search stops at a plan that uses this share of its cycles or bytes."""


@dataclass(frozen=True)
class PlanOperations(PlanMemory):
    """Give each operation its block and weight buffers, and form cascades where memory is short.

    It finds the best plan for a budget by estimated cost, then compiles and simulates a few. It
    does the work of both `dfg-plan-memory` and `dfg-tile`.
    """

    name = "ethos-u-plan"

    slowdown: float = 0
    """The most cycles that the goal `memory` may take, as a multiple of the fewest. With 0, it
    takes the plan with the least product of bytes and cycles."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _write(_Search(PassContext.of(ctx, op), op, self).choose(), op)

    def samples(self, ctx: PassContext, module: ModuleOp) -> list[tuple[Figures, int]]:
        search = _Search(ctx, module, self)
        factors = _SAMPLES if self.limit else ()
        plans = [search.smallest(x * search.fastest.score) for x in factors] or [search.fastest]
        return [
            (figures, sum(bool(segment.shape.stripes) for segment in plan.segments))
            for plan in plans
            if (figures := search.figures(plan))
        ]


class _Search:
    def __init__(self, ctx: PassContext, module: ModuleOp, options: PlanOperations) -> None:
        self.ctx, self.module, self.options = ctx, module, options
        model, machine = container_of(module, dfg.ModelOp), ctx.target.machine
        self.segments = Segments(
            model, machine, options.in_place, options.longest_cascade, options.thorough
        )
        self.trials = _TRIALS * (2 if options.thorough else 1)
        self._figures: dict[tuple[float, int], Figures | None] = {}
        self.plenty = 3 * max(self.segments.need, default=0) + ALIGNMENT
        """A budget in which every step is at its fastest, wherever its input lies."""
        self.plan = cache(partial(best_plan, self.segments))
        """The best within a budget."""
        fastest = self.plan(self.plenty)
        assert fastest
        self.fastest = fastest

    def choose(self) -> Plan:
        limit = self.options.limit
        if self.options.goal == "memory":
            bounded = self.options.slowdown > 0
            smallest = self._smallest_within_slowdown() if bounded else self._least_product()
            if limit is None or self._bytes(smallest) <= limit:
                return smallest
        return self.fastest if limit is None else self._fastest_within(limit)

    def least_budget(self, score: float) -> int:
        """To half a percent, the least whose plan has at most that score."""
        low, high = 0, self.plenty
        while high - low > max(high // 200, ALIGNMENT):
            plan = self.plan(middle := (low + high) // 2)
            low, high = (low, middle) if plan and plan.score <= score else (middle, high)
        return high

    def smallest(self, score: float = inf) -> Plan:
        return self.plan(self.least_budget(score)) or self.fastest

    def figures(self, plan: Plan) -> Figures | None:
        """Inside another pass's search nothing is compiled, and the estimates stand in."""
        if not self.ctx.may_search:
            return Figures(plan.peak, plan.peak, round(plan.score), round(plan.score), 0)
        if (key := (plan.score, sum(plan.margins))) not in self._figures:
            self._figures[key] = self.ctx.evaluate(self.module, partial(_write, plan))
        return self._figures[key]

    def _least_product(self) -> Plan:
        """So a percent more time is spent only where it saves more than a percent of the bytes."""
        budget, products = self.least_budget(inf), list[tuple[float, Plan]]()
        while not products or budget * self.fastest.score < min(x for x, _ in products):
            if plan := self.plan(budget):
                products.append((budget * plan.score, plan))
            budget += max(round(budget * _STEP * _TRIALS / self.trials), ALIGNMENT)
        products.sort(key=lambda item: item[0])
        best, least = self.fastest, inf
        for estimate, plan in products[: self.trials]:  # A plan may be hard to place.
            if estimate < _CLOSE * least and (real := self._bytes(plan) * plan.score) < least:
                best, least = plan, real
        return best

    def _smallest_within_slowdown(self) -> Plan:
        """Each trial corrects the score that the next may have by what its own cycles miss."""
        real = self.ctx.may_search and not self.ctx.evaluating
        if not (rival := self.ctx.fastest(self.module) if real else self.figures(self.fastest)):
            return self.fastest
        most = self.options.slowdown * rival.cycles
        score, too_slow = self.fastest.score + most - rival.cycles, inf
        tried, allowed = list[Plan](), list[Plan]()
        while len(tried) < self.trials and (plan := self.smallest(score)) not in tried:
            tried.append(plan)
            cycles = figures.cycles if (figures := self.figures(plan)) else 1.05 * most
            if cycles > most:
                too_slow = plan.score
            else:
                allowed.append(plan)
                if cycles > _CLOSE * most:
                    break
            safe = max((x.score for x in allowed), default=self.fastest.score)
            score = min(
                max(plan.score + 0.99 * most - cycles, (safe + plan.score) / 2), too_slow - 1
            )
        best = min(allowed, key=self._bytes, default=self.fastest)
        return min(
            best,
            *(x for x in self._neighbours(best) if self._cycles(x) <= most),
            best,
            key=self._bytes,
        )

    def _neighbours(self, plan: Plan) -> Iterator[Plan]:
        """If a plan is hard to place, those of budgets between its estimate and its real size."""
        size = self._bytes(plan)
        if _CLOSE * size > plan.peak and size < inf:
            parts = self.trials // 2 + 1
            budgets = (plan.peak + int(size - plan.peak) * n // parts for n in range(1, parts))
            yield from filter(None, map(self.plan, budgets))

    def _fastest_within(self, limit: int) -> Plan:
        """Each plan that turns out too large lowers the budget by its excess."""
        budget = min(limit, self.plenty)
        for _ in range(self.trials):
            if (plan := self.plan(budget)) is None:
                break
            if (size := self._bytes(plan)) <= limit:
                return plan
            budget = min(budget, plan.peak) - int(min(size - limit, budget / 16))
        smallest = self.smallest()
        samples = (self.smallest(factor * self.fastest.score) for factor in _SAMPLES)
        smallest = min(
            *samples,
            *self._neighbours(smallest),
            key=lambda x: (max(self._bytes(x), limit), self._cycles(x)),
        )
        if not limit < self._bytes(smallest) < inf or self.ctx.evaluating:
            return smallest
        raise OutOfWorkingMemory(
            f"no program fits in {limit:,} bytes of working memory; "
            f"the smallest needs {self._bytes(smallest):,}"
        )

    def _bytes(self, plan: Plan) -> float:
        return figures.working_bytes if (figures := self.figures(plan)) else inf

    def _cycles(self, plan: Plan) -> float:
        return figures.cycles if (figures := self.figures(plan)) else inf


def _write(plan: Plan, module: ModuleOp) -> None:
    model = container_of(module, dfg.ModelOp)
    for op in ops_of(model, dfg.KernelOp):
        op.engines = (NPU if op.device == "npu" else CPU,)
    kernels = (op for op in ops_of(model, dfg.KernelOp) if isinstance(op.kernel, Operation))
    for number, (shape, choices, _) in enumerate(plan.segments):
        for member, choice in enumerate(choices):
            op = next(kernels)
            op.kernel, (_, rows, columns, _) = choice.kernel, op.tensor.shape
            if shape.overwrite and not member:
                op.overwrites, op.margin = shape.overwrite.operand, plan.margins[number]
            if shape.stripes:
                op.cascade, op.backwards, op.slots = (
                    (number, 1),
                    shape.backwards,
                    shape.stripes[member].slots,
                )
                rows = min(rows, shape.stripes[member].rows)
            if (tile := (1, rows, columns, choice.channels)) != op.tensor.shape or shape.stripes:
                op.mapping = dfg.Mapping((dfg.Level(tile),))
    model.tiled = True
