"""Fit a model into the NPU's working memory, and share each kernel among the engines."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects import dfg
from ....dialects.structure import container_of, ops_of
from ....simulator.energy import require_energy
from ....support.compilation_record import warn
from ....support.errors import NpucError, OutOfWorkingMemory
from ....support.text import short_name
from ...context import PassContext
from .planner import Planner, Searches
from .trials import Trials

if TYPE_CHECKING:
    from ....simulator import Estimate

_RESIDENCIES = (0.1, 1.0, 0.5, 0.02, 0.25, 0.75)
"""The values of `residency` that trials take, in order."""
_WHOLE_TENSORS = (1.0, 0.5, 0.25, 0.0)
"""The values of `whole_tensors` that trials take if the activations crowd out the tiles."""
_STEP_COST = 150
"""What those trials together take of `mapping_search`, for each step of the model."""
LONGEST_TRIAL = 2000
"""In instructions. Longer programs come from memories so small that weights hardly matter."""
_FEWER_TILES = 0.7
"""Without trials, whole tensors give up their room only if that leaves this share of the tiles."""
_CLOSE = 1.1
_COLD_WEIGHT = 0.1
"""How much a trial's cold run counts beside its warm run."""


@dataclass(frozen=True)
class Tile(ModulePass):
    """Choose the memory of each tensor, and the tiles, loop order and engines of each kernel."""

    name = "dfg-tile"
    needs = ("dfg-assign-layouts",)

    resident_weights: bool = True
    """Whether weights may stay in working memory from one run to the next."""
    overlap: bool = True
    """Whether kernels are cut up to share engines and hide transfers, and not only to fit."""

    residency: float = 1.0
    """The share of the room beside the activations that resident weights may take."""
    prefetched: bool = False
    """Whether to count on `lir-prefetch` to hide the loading of weights that fit as a whole."""
    trials: int = 0
    """If the weights do not all fit, how many other settings of those two to compile and time."""
    limit: int | None = None
    """The most working bytes that one of those may need."""
    whole_tensors: float = 1.0
    """The largest share of a memory that whole tensors may take. Tiles have the rest."""
    mapping_search: int = 0
    """How many instructions it may compile and time in all, to try other mappings of layers."""
    every_layer: bool = False
    """Whether those trials also take the layers that need no tiles to fit."""
    loop_order: Literal["auto", "output", "weights", "input"] = "auto"
    """Which operand the mapper's loops keep in place while the others change."""
    goal: Literal["latency", "energy"] = "latency"
    """What the mappings minimise."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self._apply(PassContext.of(ctx, op), Searches(), op)

    def _apply(self, ctx: PassContext, searches: Searches, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        if self.goal == "energy":
            require_energy(ctx.target.machine)
        if not model.tiled:
            _warn_of_replaced_mapping(model)
        planner = Planner(ctx, op, self, searches)
        self._tile(ctx, op, planner)
        if self.mapping_search and ctx.may_search:
            Trials(planner).run()

    def _tile(self, ctx: PassContext, op: ModuleOp, planner: Planner) -> None:
        model, size, memory = planner.model, planner.capacity, planner.working
        no_fit = OutOfWorkingMemory(f"the model does not fit {size:,} bytes of {memory}")
        if planner.machine.npu.spill is None:
            if planner.tile_kernels() is None:
                raise no_fit
            model.tiled = True
            return
        if self.trials and ctx.may_search and (rivals := self._rivals(planner)):
            best = self._best_of(rivals, planner)
            planner.options = replace(best, mapping_search=self.mapping_search)
        model.tiled = True
        for whole, worst_case in planner.tilings():
            if worst_case <= planner.capacity or ctx.fits(op):
                return
            if not whole:
                break  # Smaller tiles would take very long to try.
        # The allocator placed none. Leave the first in the IR, so that it reports the error.
        if next(planner.tilings(), None) is None:
            raise no_fit

    @staticmethod
    def has_run(module: ModuleOp) -> bool:
        return container_of(module, dfg.ModelOp).tiled

    def _without_trials(self) -> "Tile":
        return replace(self, trials=0, mapping_search=0)

    def _rivals(self, planner: Planner) -> list["Tile"]:
        """Other ways to share the memory. A resident weight whose load a prefetch would have hidden
        gains nothing, and a whole tensor may cost the tiles more than its spill would."""
        default, rivals = self._without_trials(), list[Tile]()
        if planner.weights and planner.peak > planner.capacity and not planner.has_buffers:
            residencies = (x for x in _RESIDENCIES[: self.trials] if x <= self.residency)
            rivals += [replace(default, residency=x, prefetched=True) for x in residencies]
        affordable = len(planner.steps) * _STEP_COST <= self.mapping_search
        if affordable and min(planner.peak, 2 * planner.activation_peak) > planner.capacity:
            shares = (x for x in _WHOLE_TENSORS if x <= self.whole_tensors)
            rivals += [replace(default, residency=0.0, whole_tensors=x) for x in shares]
        return rivals

    def _tile_count(self, planner: Planner) -> int:
        copy = planner.module.clone()
        return Planner(planner.ctx, copy, self, planner.searches).first_tile_count()

    def _or_all_for_tiles(self, planner: Planner, tiles: int) -> "Tile":
        """For a program that is too long to try. Its time mostly follows the number of its tiles.

        In a small memory, a few whole tensors can leave the tiles so little that they multiply.
        """
        if self.limit is not None:  # Spills count towards it.
            return self
        lean = replace(self, residency=0.0, whole_tensors=0.0)
        with suppress(NpucError):  # It may need too many.
            return lean if 0 < lean._tile_count(planner) <= _FEWER_TILES * tiles else self
        return self

    def _best_of(self, rivals: list["Tile"], planner: Planner) -> "Tile":
        """If one that spills less comes close, a short search of both their mappings decides."""
        ctx, module, searches = planner.ctx, planner.module, planner.searches

        def trial(options: Tile) -> "Estimate | None":
            simulation = ctx.simulate(module, partial(options._apply, ctx, searches))
            return simulation.estimate() if simulation else None

        def score(figures: "Estimate | None") -> float:
            if figures and self.goal == "energy":
                return figures.energy_uj or 0
            return figures.cycles + _COLD_WEIGHT * figures.cold_cycles if figures else inf

        default = self._without_trials()
        if (tiles := default._tile_count(planner)) > LONGEST_TRIAL:
            return default._or_all_for_tiles(planner, tiles)
        if not (first := trial(default)) or first.instructions > LONGEST_TRIAL:
            return default
        scores = {default: score(first)}
        for rival in rivals:
            figures = trial(rival)
            if figures and figures.peak_activation_bytes <= (self.limit or inf):
                slower = figures.cycles > first.cycles and self.goal == "latency"
                scores[rival] = inf if slower and rival.prefetched else score(figures)
        best = min(scores, key=scores.__getitem__)
        close = [x for x in scores if scores[best] < scores[x] < _CLOSE * scores[best]]
        if not close or all(x.prefetched for x in rivals):
            return best
        finalists = (replace(x, mapping_search=self.mapping_search // 3) for x in (best, close[0]))
        return min(finalists, key=lambda x: score(trial(x)))


def _warn_of_replaced_mapping(model: dfg.ModelOp) -> None:
    for op in ops_of(model, dfg.KernelOp):
        if "mapping" in op.params and op.device == "npu" and not op.cascade:
            layer = short_name(op.layer or op.kernel.name, 60)
            warn(f"dfg-tile replaces the mapping of {layer}; set mappings after dfg-tile")
            return
