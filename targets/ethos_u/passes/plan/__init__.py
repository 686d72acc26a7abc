"""Choose cascades, blocks and weight buffers together, as they compete for the same bytes.

`tilings` lists how operations can share their feature maps' bytes, and `kernel_choices` how each
can run. `segments` combines the two, `best_plan` chains segments within a budget, and `search`
chooses the budget.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from .....dialects import dfg
from .....dialects.structure import container_of
from .....passes.context import Figures, PassContext
from .....passes.dfg.plan_memory import PlanMemory
from .best_plan import Plan
from .decisions import write_plan
from .search import Search
from .segments import Segments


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
        write_plan(self._choose(self._search(PassContext.of(ctx, op), op)), op)

    def samples(self, ctx: PassContext, module: ModuleOp) -> list[tuple[Figures, int]]:
        search = self._search(ctx, module)
        return [
            (figures, sum(bool(segment.tiling.stripes) for segment in plan.segments))
            for plan in (search.samples() if self.limit else [search.fastest])
            if (figures := search.figures(plan))
        ]

    def _search(self, ctx: PassContext, module: ModuleOp) -> Search:
        model, machine = container_of(module, dfg.ModelOp), ctx.target.machine
        segments = Segments(model, machine, self.in_place, self.longest_cascade, self.thorough)
        return Search(ctx, module, segments)

    def _choose(self, search: Search) -> Plan:
        if self.goal == "latency":
            return search.fastest if self.limit is None else search.fastest_within(self.limit)
        plan = search.smallest_within(self.slowdown) if self.slowdown else search.least_product()
        if self.limit is None or search.bytes(plan) <= self.limit:
            return plan
        return search.fastest_within(self.limit, plan)
