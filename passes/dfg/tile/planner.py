"""Gives each tensor its memory, and each kernel its mapping and engines."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ....analysis.constants import EncodedOperands
from ....analysis.costs import has_buffers, sample_groups, workers_for
from ....analysis.first_fit import first_fit
from ....analysis.liveness import Liveness, stored_bytes
from ....analysis.mapping_problems import for_energy, mapping_problem
from ....analysis.tiling_problems import tiling_problem
from ....dialects import dfg
from ....dialects.loops import repetitions
from ....dialects.structure import container_of, ops_of
from ....isa.views import align
from ....planning.mapper.problem import Problem
from ....planning.mapper.search import Choice, best_mappings
from ....planning.placement.offsets import LiveRange, height, place
from ....planning.placement.spilling import choose_resident, choose_spills, live_bytes
from ....planning.tiling import search as quick
from ....support.errors import NpucError
from ....support.limits import MAX_INSTRUCTIONS
from ...context import PassContext
from ..lower import lowered

if TYPE_CHECKING:
    from . import Tile

Room = dict[str, int]
"""For each memory, the bytes that a kernel's tiles may take."""

_SHARES = ((0.75, 1.0), (0.65, 0.8), (0.5, 0.7), (0.25, 0.6), (0.0, 1.0), (0.0, 0.5), (0.0, 0.0))
"""To try in order: the share of the memory for whole tensors, and of the rest for staged tiles.

Fragmentation can defeat a plan whose sizes add up, so each pair leaves more room than the last.
"""
_FULLEST = 0.9
"""On a machine with buffers, whole tensors leave the rest of a memory for tiles to pass through."""
_VALUE_FIELDS = {"input_zero", "weight_zero", "output_zero", "clamp"}
"""Parameters of kernels that affect no mapping."""


@dataclass(frozen=True)
class Searches:
    """The searches so far. Equal layers share them, as do the plans for copies of one model."""

    tilers: dict[Hashable, quick.Tiler] = field(default_factory=dict[Hashable, quick.Tiler])
    mappings: dict[Hashable, list[Choice]] = field(default_factory=dict[Hashable, list[Choice]])


class Planner:
    def __init__(
        self, ctx: PassContext, module: ModuleOp, options: "Tile", searches: Searches
    ) -> None:
        model, target = container_of(module, dfg.ModelOp), ctx.target
        self.ctx, self.module, self.searches = ctx, module, searches
        self.model, self.target, self.machine, self.options = model, target, target.machine, options
        self.working = self.machine.npu.working
        self.capacity = self.machine.memories[self.working].size
        liveness = Liveness(model, self.machine)
        self.steps, self.repetitions = liveness.steps, repetitions(model)
        for op in ops_of(model, dfg.KernelOp):
            lone = op.overwrites is not None and not op.cascade and op.kernel.in_place
            if lone and (block := liveness.block_of(op.operands[op.overwrites or 0])):
                block.last -= 1  # The result takes over its bytes.
        self.activations: dict[tuple[dfg.StoredOp, ...], LiveRange] = {}
        for block in liveness.blocks.values():
            makers = tuple(block.makers)  # The results of one kernel share their memory.
            if makers[0].memory == self.working:
                size, _, last, _ = self.activations.get(makers, LiveRange(0, 0, 0))
                self.activations[makers] = LiveRange(
                    size + block.size, block.first, max(last, block.last)
                )
        self.weights = {
            op: stored_bytes(op.result, self.machine, self.working)
            for op in ops_of(model, dfg.ConstantOp)
            if dfg.device_of(op) == "npu" and options.resident_weights
        }
        kernels = ops_of(model, dfg.KernelOp)
        self.encoded = {op: EncodedOperands(op, target.encoding) for op in kernels}
        for encoded in self.encoded.values():  # As one tile, until the tiles are known.
            self.weights |= {op: size for op, size in encoded.whole_sizes() if op in self.weights}
        live = live_bytes(list(self.activations.values()), len(self.steps))
        self.activation_peak = max(live, default=0)
        self.peak = self.activation_peak + sum(self.weights.values())
        self.levels = self._levels()
        self.has_buffers = any(engine.buffers for engine in self.machine.engines.values())
        self.rooms = self._rooms({}, 1)
        """By step, for the latest tiling."""

    def _levels(self) -> list[str]:
        """The memories that may hold whole tensors: the working one, and those out to the spill."""
        if (spill := self.machine.npu.spill) is None:
            return [self.working]
        out, back = self.machine.route(self.working, spill), self.machine.route(spill, self.working)
        both = (x for _, x in out if x in {memory for _, memory in back})
        return [self.working, *(x for x in both if not self.machine.memories[x].private)]

    def tilings(self) -> Iterator[tuple[float, int]]:
        """Tile the model in each way that fits by a first-fit estimate, the roomiest first.

        Each gives its share for whole tensors, and the bytes that it would need with no reuse.
        """
        total = sum(live_range.size for live_range in self.activations.values())
        for whole, resident, stages in self._plans():
            # Only the lowering knows the bytes of staging buffers and of encoded tiles.
            exact = not stages and not any(self.encoded.values()) and len(self.levels) == 1
            if exact and resident + self._placed_height(total, resident) <= self.capacity:
                yield whole, resident + total
                continue
            areas = first_fit(self.ctx.analysis(lowered, self.module))
            if all(areas[x].total <= self.machine.memories[x].size for x in self.levels):
                yield whole, areas[self.working].worst_case

    def first_tile_count(self) -> int:
        """The tiles of the first plan that `tilings` would check, which takes far longer."""
        if next(self._plans(), None) is None:
            return 0
        return sum(map(self._tiles_in_run, ops_of(self.model, dfg.KernelOp)))

    def _tiles_in_run(self, op: dfg.KernelOp) -> int:
        return op.mapping.count(op.iteration_space.shape) * self.repetitions.get(op, 1)

    def _plans(self) -> Iterator[tuple[float, int, bool]]:
        """Make each attempt in which every kernel finds room.

        Each gives its share for whole tensors, its resident bytes, and whether any kernel stages.
        """
        for whole, staging, spills in self._attempts():
            used, resident = self._choose_memories(whole, spills)
            self.rooms = self._rooms(used, staging)
            free = [self.capacity - size for size in used[self.working]]
            if (stages := self.tile_kernels(free)) is not None:
                yield whole, resident, stages

    def _attempts(self) -> Iterator[tuple[float, float, bool]]:
        """Pairs of `_SHARES`, each with whether activations spill to stay within the first."""
        most = self.options.whole_tensors
        most = min(most, _FULLEST) if self.has_buffers else most
        if self.peak <= most * self.capacity:
            yield most, 1.0, False
        if _SHARES[0][0] * self.capacity < self.activation_peak <= most * self.capacity:
            yield *_SHARES[0], False
        if most < _SHARES[0][0]:
            yield most, 1.0, True
        yield from ((*shares, True) for shares in _SHARES if shares[0] <= most)

    def _placed_height(self, total: int, resident: int) -> int:
        """A generous estimate of the bytes that the activations take once they are placed.

        With three times the height of a first fit, no order of the instructions is likely to
        overflow, and `lir-allocate` can still search.
        """
        if resident + total <= self.capacity:
            return total
        ranges = list(self.activations.values())
        return min(total, 3 * height(ranges, place(ranges)))

    def _choose_memories(self, share: float, spills: bool) -> tuple[dict[str, list[int]], int]:
        """Fill a share of each level, from the working memory outwards.

        Activations come first, as spilling one costs a write and a read in every run. Returns each
        level's bytes of whole tensors at each step, and the working memory's resident bytes.
        """
        npu, activations, weights = self.machine.npu, dict(self.activations), dict(self.weights)
        used, resident = dict[str, list[int]](), list[int]()
        for memory in self.levels:
            budget = int(share * self.machine.memories[memory].size)
            spilled = choose_spills(list(activations.values()), budget) if spills else set[int]()
            staying = [makers for n, makers in enumerate(activations) if n not in spilled]
            live = live_bytes([activations.pop(makers) for makers in staying], len(self.steps))
            room = (budget - max(live, default=0)) * self.options.residency
            constants = list(weights)
            kept = [constants[n] for n in choose_resident(list(weights.values()), room)]
            resident.append(sum(map(weights.pop, kept)))
            used[memory] = [size + resident[-1] for size in live]
            for op in (*(op for makers in staying for op in makers), *kept):
                op.memory = memory
        for op in (op for makers in activations for op in makers):
            op.memory = npu.spill or self.working
        for op in weights:
            op.memory = npu.constants
        return used, resident[0]

    def _rooms(self, used: dict[str, list[int]], share: float) -> list[Room]:
        sizes = {name: memory.size for name, memory in self.machine.memories.items()}
        return [
            sizes | {x: max(int((sizes[x] - own[step]) * share), 0) for x, own in used.items()}
            for step in range(len(self.steps))
        ]

    def tile_kernels(self, free: Sequence[int] = ()) -> bool | None:
        """Map each kernel within its step's room. Returns whether any stages, or None if one finds
        no room.

        The quick tiler's leanest tiles may exceed the room, but not a step's `free` bytes if given.
        """
        staging, tiles = False, 0
        for step, (op, room) in enumerate(zip(self.steps, self.rooms, strict=True)):
            if not isinstance(op, dfg.KernelOp):
                continue
            workers = workers_for(op, self.machine)
            if op.device == "host":
                op.engines = tuple(workers)
                continue
            if not workers:
                raise NpucError(f"{op.layer}: {self.machine.name} cannot run {op.kernel.name}")
            prefetched = self.weights if self.options.prefetched else ()
            problem = tiling_problem(op, self.target, workers, self.encoded[op], prefetched)
            staging |= any(problem.staged)
            if op.cascade or op.joined:  # A cascade's tiles are set, and a join only copies.
                level = replace(op.mapping.levels[0], buffers=1 + any(problem.staged))
                op.engines, op.mapping = tuple(workers), dfg.Mapping((level,))
                continue
            if not (choice := self._first_choice(op, problem, room, free[step] if free else inf)):
                return None
            assign(op, choice, workers)
            tiles += choice.mapping.count(op.iteration_space.shape)
        if tiles > MAX_INSTRUCTIONS // 8:
            raise NpucError(
                f"the model needs {tiles:,} tiles to fit {self.capacity:,} bytes of "
                f"{self.working}; the limit is {MAX_INSTRUCTIONS // 8:,}"
            )
        return staging

    def copies(self, op: dfg.KernelOp) -> int:
        """How many of a mapped kernel's operands lie out of its engines' reach."""
        homes = [dfg.owner(value).memory for value in (*op.operands, *op.results)]
        places = self.machine.operand_memories(op.engines, homes, len(op.operands))
        return sum(home != place for home, place in zip(homes, places, strict=True))

    def length(self) -> int:
        """About how many instructions the latest tiling gives."""
        copies = {op: self.copies(op) for op in ops_of(self.model, dfg.KernelOp)}
        return sum(
            self._tiles_in_run(op) * (1 + min(count, 3)) + count * self.repetitions.get(op, 1)
            for op, count in copies.items()
        )

    def _first_choice(
        self, op: dfg.KernelOp, problem: quick.Problem, room: Room, free: float
    ) -> Choice | None:
        """The quick tiler's, unless the kernel needs several levels or a cut in its reduction."""
        deep = has_buffers(op, self.machine) or (any(problem.staged) and len(self.levels) > 1)
        steered = self.options.goal == "energy" or self.options.loop_order != "auto"
        for_mapper = deep or (any(problem.staged) and steered)
        if for_mapper and not self.encoded[op]:
            return next(iter(self.choices(op, room, 1)), None)
        tiling, size = self._tiler(op, problem).choose(room[self.working], self.options.overlap)
        own = Choice(tiling.mapping(problem.output.shape), tiling.engines)
        if size <= room[self.working] or self.encoded[op]:
            return own
        return next(iter(self.choices(op, room, 1)), own if size <= free else None)

    def _tiler(self, op: dfg.KernelOp, problem: quick.Problem) -> quick.Tiler:
        if self.encoded[op]:  # Its sizes depend on the values of its constants.
            return quick.Tiler(problem)
        places = problem.staged, problem.prefetched, op.tensor.strides
        key = _work(op), places, tuple(workers_for(op, self.machine)), problem.groups
        if key not in self.searches.tilers:
            self.searches.tilers[key] = quick.Tiler(problem)
        return self.searches.tilers[key]

    def choices(self, op: dfg.KernelOp, room: Room, count: int) -> list[Choice]:
        """The mapper's best, for an NPU kernel whose operands have their memories."""
        problem, known = self._problem(op, room), self.searches.mappings
        key = _work(op), problem.paths, problem.most, count, *problem.room.values()
        if key not in known:
            fine = problem.least
            coarse = (*self._whole_blocks(op, fine), *fine[op.tensor.rank :])
            found = best_mappings(replace(problem, least=coarse), count) if coarse != fine else []
            known[key] = found or best_mappings(problem, count)
        return known[key]

    def _whole_blocks(self, op: dfg.KernelOp, least: Sequence[int]) -> tuple[int, ...]:
        problem = tiling_problem(
            op, self.target, workers_for(op, self.machine), self.encoded[op], ()
        )
        return quick.whole_blocks(problem, tuple(least[: op.tensor.rank]))

    def _problem(self, op: dfg.KernelOp, room: Room) -> Problem:
        space, workers = op.iteration_space, workers_for(op, self.machine)
        groups = min(sample_groups(op), len(workers))
        homes = [dfg.owner(value).memory for value in (*op.operands, *op.results)]
        # Equal layers share a search if more room than they could use makes no difference.
        ample = 16 * sum(spec.size + 256 for spec in (*space.inputs, *space.outputs)) * len(workers)
        room = {name: min(size, ample) for name, size in room.items()}
        engines = workers if self.options.overlap else workers[:groups]
        problem = mapping_problem(self.target, engines, space, homes, room)
        if self.options.loop_order != "auto":
            problem = replace(problem, stationary=self.options.loop_order)
        if groups > 1:
            samples = align(-(-space.shape[0] // groups), problem.least[0])
            problem = replace(problem, most=(samples, *space.shape[1:]))
        return for_energy(problem) if self.options.goal == "energy" else problem


def _work(op: dfg.KernelOp) -> Hashable:
    """Equal for kernels that do the same work on different values."""
    settings = tuple(x for x in op.kernel.parameters() if x[0] not in _VALUE_FIELDS)
    return op.kernel.name, repr(settings), *map(tuple, op.specs)


def assign(op: dfg.KernelOp, choice: Choice, workers: Sequence[str]) -> None:
    op.mapping, op.engines = choice.mapping, tuple(workers[: choice.engines])
    if choice.mapping.count(op.iteration_space.shape) > 1 and not op.kernel.in_place:
        op.overwrites = None
