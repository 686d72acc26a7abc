"""The context that the pass manager gives to each pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..dialects import lir
from ..dialects.structure import TargetedOp, container_of
from ..support.errors import NpucError
from .lir.emit import emit, extra_working_bytes
from .target import Target, target_of

if TYPE_CHECKING:
    from ..simulator import Simulation

T = TypeVar("T")
Snapshot = dict[Operation, tuple[object, ...]]
Edit = Callable[[ModuleOp], object]


class PipelineError(NpucError):
    """A fault of the pass that it names, and not of the IR. `evaluate` lets it through."""


def simulation_of(module: ModuleOp) -> "Simulation":
    """Of a module at the `lir` stage, for timing alone."""
    from ..simulator import Simulation  # Most compilations time nothing.

    return Simulation(emit(container_of(module, lir.ProgramOp), constants=False), hazards=False)


class Figures(NamedTuple):
    """The size and speed of a compiled program."""

    working_bytes: int
    """Of all memories together, as `peak_activation_bytes` counts them."""
    npu_working_bytes: int
    """Of the NPU's working memory alone."""
    cycles: int
    cold_cycles: int
    instructions: int

    @staticmethod
    def of(module: ModuleOp) -> "Figures":
        timed = simulation_of(module)
        program = timed.program
        areas = {footprint.memory: footprint.working for footprint in program.footprints}
        extra = extra_working_bytes(module)
        sizes = program.working_bytes + extra, areas.get(program.machine.npu.working, 0)
        return Figures(*sizes, timed.cycles, timed.cycles + timed.load.cycles, len(timed.run.spans))


class RemainingPipeline(NamedTuple):
    """The passes after the running one, as the pass manager offers them."""

    target: Callable[[], Target]
    evaluate: Callable[[ModuleOp, Edit | None], Figures | None]
    simulate: Callable[[ModuleOp, Edit | None], "Simulation | None"]
    fastest: Callable[[ModuleOp], Figures | None]
    has_plugins: bool


@dataclass
class PassContext(Context):
    """xDSL's context, with the target, cached analyses, and the rest of the pipeline."""

    module: ModuleOp | None = None
    remaining: RemainingPipeline | None = None
    evaluating: bool = False
    """Whether the pass runs on a copy, inside `evaluate`. It should then print and log nothing."""
    may_search: bool = False
    """If not, a search takes its default, so that the costs of searches do not multiply."""
    _analyses: dict[object, tuple[object, Any]] = field(default_factory=dict[object, Any])

    @staticmethod
    def of(ctx: Context, module: ModuleOp) -> "PassContext":
        """A pass that is applied by hand may get a plain context. No passes follow it then."""
        return ctx if isinstance(ctx, PassContext) else PassContext(**vars(ctx), module=module)

    def clone(self) -> "PassContext":
        return replace(self, **vars(super().clone()))

    @property
    def target(self) -> Target:
        """The module's target. For a graph, the one that the pipeline will partition it for."""
        if self.module and isinstance(model := container_of(self.module), TargetedOp):
            return target_of(model)
        return self._remaining("the target of a graph").target()

    def analysis(self, function: Callable[[ModuleOp], T], module: ModuleOp) -> T:
        """`function(module)`, computed again only if the IR has changed. Do not modify it."""
        state = list(snapshot(module).items())
        if (cached := self._analyses.get(function)) is None or cached[0] != state:
            cached = self._analyses[function] = state, function(module)
        return cached[1]

    def take(self, function: Callable[[ModuleOp], T], module: ModuleOp) -> T:
        """As `analysis`, but the result leaves the cache, so the caller may change it."""
        result = self.analysis(function, module)
        del self._analyses[function]
        return result

    def evaluate(self, module: ModuleOp, edit: Edit | None = None) -> Figures | None:
        """The figures that the rest of the pipeline gives a copy of `module`, after `edit(copy)`.

        None if the copy does not compile, or if the edit makes an order, a tiling or a placement
        wrong. A memory limit is not enforced, so that a search can see by how much it misses.
        Where the passes end early, the target's default ones continue.
        """
        return self._remaining("evaluate").evaluate(module, edit)

    def simulate(self, module: ModuleOp, edit: Edit | None = None) -> "Simulation | None":
        """As `evaluate`, but its `estimate()` has every figure, such as each layer's energy."""
        return self._remaining("simulate").simulate(module, edit)

    def fastest(self, module: ModuleOp) -> Figures | None:
        """The figures that this pass and the rest give `module` if their goal is latency."""
        return self._remaining("fastest").fastest(module)

    def fits(self, module: ModuleOp, limit: int | None = None) -> bool:
        """Whether the rest of the pipeline can place a module that fits by a first-fit estimate.

        npuc's own passes never do worse than that estimate, so only a plugin's need to be run.
        `limit` is the most working bytes, of all memories together.
        """
        if not (self.remaining and self.remaining.has_plugins):
            return True
        figures = self.evaluate(module)
        return figures is not None and (limit is None or figures.working_bytes <= limit)

    def _remaining(self, subject: str) -> RemainingPipeline:
        if self.remaining is None:
            raise NpucError(f"{subject} needs a pipeline; run the pass with compiler.run_passes")
        return self.remaining


def snapshot(module: ModuleOp) -> Snapshot:
    """All that a rewrite can change, by operation and in order."""
    return {
        op: (op.parent, *op.operands, *op.results, dict(op.properties), dict(op.attributes))
        for op in module.walk()
    }
