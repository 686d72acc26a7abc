"""Choose cascades, blocks and weight buffers together, as they compete for the same bytes."""

from dataclasses import dataclass
from functools import cached_property, partial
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
from .search import Plan, best_plan, smallest_plan
from .segments import Segments

_TRIALS = 5
"""The most plans that one search compiles and simulates."""
_NEGLIGIBLE = 1.002
"""The goal `latency` takes a smaller plan whose score is within this factor of the best."""


@dataclass(frozen=True)
class PlanOperations(PlanMemory):
    """Give each operation its block and weight buffers, and form cascades where memory is short.

    It finds the best plan for a budget by estimated cost, then compiles and simulates a few. It
    does the work of both `dfg-plan-memory` and `dfg-tile`.
    """

    name = "ethos-u-plan"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _write(_Search(PassContext.of(ctx, op), op, self).choose(), op)

    def samples(self, ctx: PassContext, module: ModuleOp) -> list[tuple[Figures, int]]:
        search = _Search(ctx, module, self)
        factors = (1.02, 1.1, 1.25, 2, inf) if self.limit else ()
        plans = [search.smallest(factor) for factor in factors] or [search.fastest]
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
        self._figures: dict[float, Figures | None] = {}
        self.plenty = 3 * max(self.segments.need, default=0) + ALIGNMENT
        """A budget in which every step is at its fastest, wherever its input lies."""
        roomy = best_plan(self.segments, self.plenty)
        assert roomy
        self.roomy = roomy

    def choose(self) -> Plan:
        limit = self.options.limit
        if self.options.goal == "memory":
            smallest = self._smallest_within_slowdown()
            if limit is None or self._bytes(smallest) <= limit:
                return smallest
        return self.fastest if limit is None else self._fastest_within(limit)

    def smallest(self, factor: float) -> Plan:
        """Of the plans whose score is within that factor of the best."""
        return smallest_plan(self.segments, factor * self.roomy.score, self.plenty)[1]

    @cached_property
    def fastest(self) -> Plan:
        return self.smallest(_NEGLIGIBLE)

    def figures(self, plan: Plan) -> Figures | None:
        """Inside another pass's search nothing is compiled, and the estimates stand in."""
        if not self.ctx.may_search:
            return Figures(plan.peak, plan.peak, round(plan.score), round(plan.score), 0)
        if plan.score not in self._figures:
            self._figures[plan.score] = self.ctx.evaluate(self.module, partial(_write, plan))
        return self._figures[plan.score]

    def _smallest_within_slowdown(self) -> Plan:
        """Each plan that turns out too slow lowers the score that the next may have."""
        real = self.ctx.may_search and not self.ctx.evaluating
        rival = self.ctx.fastest(self.module) if real else self.figures(self.fastest)
        factor, most = (
            self.options.slowdown,
            self.options.slowdown * (rival.cycles if rival else inf),
        )
        for _ in range(_TRIALS):
            plan = self.smallest(factor)
            figures = self.figures(plan)
            if figures and figures.cycles <= most:
                return plan
            excess = figures.cycles / most if figures else 1.05
            if (factor := plan.score / self.roomy.score / excess / 1.005) < _NEGLIGIBLE:
                break
        return self.fastest

    def _fastest_within(self, limit: int) -> Plan:
        """Each plan that turns out too large lowers the budget by its excess."""
        budget = limit
        for _ in range(_TRIALS):
            if (plan := best_plan(self.segments, budget)) is None:
                break
            if (size := self._bytes(plan)) <= limit:
                return plan
            budget = min(budget, plan.peak) - int(size - limit if size < inf else budget / 16)
        smallest = self.smallest(inf)
        if not limit < self._bytes(smallest) < inf or self.ctx.evaluating:
            return smallest
        raise OutOfWorkingMemory(
            f"no program fits in {limit:,} bytes of working memory; "
            f"the smallest needs {self._bytes(smallest):,}"
        )

    def _bytes(self, plan: Plan) -> float:
        return figures.working_bytes if (figures := self.figures(plan)) else inf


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
