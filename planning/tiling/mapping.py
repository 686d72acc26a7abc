"""Mappings: how a kernel's loops are tiled and ordered, and where its operands' tiles lie.

A kernel's iteration space has the axes of its output, followed by its reduction axes. A mapping
cuts that space into tiles once for each level of the memory hierarchy, outermost first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from operator import attrgetter

from ...isa.engines import first_core
from ...isa.machine import Machine, Unit
from ...isa.views import ITEM_BYTES
from ...kernels import Box, Kernel, Shape, Spec
from ...kernels.accumulating import accumulating, sum_type
from ...kernels.base import ReductionAxis, Tile, require
from ...support.errors import NpucError, error_context, unknown
from ...support.limits import MAX_INSTRUCTIONS
from ...support.parsing.values import convert

MAX_LEVELS = 8
_START, _STOP = attrgetter("start"), attrgetter("stop")


@dataclass(frozen=True)
class IterationSpace:
    """The loops of one call of a kernel. A box of it has one range of indices for each axis."""

    kernel: Kernel
    inputs: Sequence[Spec]
    outputs: Sequence[Spec]

    @cached_property
    def _reductions(self) -> Sequence[ReductionAxis]:
        return self.kernel.reductions(self.inputs)

    @cached_property
    def _tile(self) -> Callable[[Box], Tile]:
        """The loops over a reduction ask for the same few tiles of the output again and again."""
        kernel, inputs, output = self.kernel, self.inputs, self.outputs[0]

        def tile(box: Box) -> Tile:
            return kernel.tile(box, inputs, output)

        return lru_cache(64)(tile)

    @cached_property
    def _accumulating(self) -> Callable[[Kernel, bool, bool], Kernel]:
        return lru_cache(64)(accumulating)

    @cached_property
    def output_rank(self) -> int:
        return len(self.outputs[0].shape)

    @cached_property
    def shape(self) -> Shape:
        return *self.outputs[0].shape, *(axis.length for axis in self._reductions)

    @property
    def whole(self) -> Box:
        return tuple(map(range, self.shape))

    @property
    def alignment(self) -> Shape:
        """The smallest tile. A tile's size on each axis is a multiple of it."""
        if len(self.outputs) > 1:
            return self.shape
        parallel = self.kernel.tile_alignment(self.inputs, self.outputs[0])
        return *parallel, *(axis.alignment for axis in self._reductions)

    def starts_sums(self, box: Box) -> bool:
        return not any(map(_START, box[self.output_rank :]))

    def ends_sums(self, box: Box) -> bool:
        rank = self.output_rank
        return tuple(map(_STOP, box[rank:])) == self.shape[rank:]

    def call(self, box: Box) -> tuple[Kernel, list[Box | None]]:
        """The kernel that computes `box`, and the part of each input and the output that it uses.

        A box with only some terms of each sum gets an accumulating kernel. Unless it has the last
        terms, it uses no bias, scales or output, and their parts are None.
        """
        rank, first, last = self.output_rank, self.starts_sums(box), self.ends_sums(box)
        kernel, parts = self._tile(box[:rank])
        if first and last:
            return kernel, [*parts, box[:rank]]
        factors = [list(part) for part in parts[:2]]
        for span, (length, _, axes) in zip(box[rank:], self._reductions, strict=True):
            for factor, spec, axis in zip(factors, self.inputs, axes, strict=False):
                size = spec.shape[axis]
                factor[axis] = range(span.start * size // length, span.stop * size // length)
        rest = [part if last else None for part in (*parts[2:], box[:rank])]
        return self._accumulating(kernel, first, last), [*map(tuple, factors), *rest]


@dataclass(frozen=True)
class Level:
    """The loops over the tiles at one level of the memory hierarchy."""

    tile: Shape = ()
    """Its size on each axis. The reduction axes, or all, may be left out, and are then not cut."""
    order: tuple[int, ...] = ()
    """The axes of the outermost loops. The others follow in their own order."""
    memories: tuple[str | None, ...] = ()
    """For each input and output, the memory of its tile, which is copied if it lies elsewhere
    in the level above. None leaves it there, but at the last level a tile goes to the engines'
    buffers or, if they cannot reach it, to their working memory. Partial sums lie where the output
    does."""
    buffers: int = 1
    """For each copied operand, and at the last level for each engine. With two, transfers overlap
    computing."""

    def sizes(self, outer: Shape) -> Shape:
        """The tile's size on every axis, within a tile or space of size `outer`."""
        return *self.tile, *outer[len(self.tile) :]

    def counts(self, outer: Shape) -> Shape:
        """The number of tiles along each axis."""
        return tuple(-(-size // step) for size, step in zip(outer, self.sizes(outer), strict=True))

    def loops(self, rank: int) -> list[int]:
        """Every axis, outermost first."""
        return [*self.order, *(axis for axis in range(rank) if axis not in self.order)]

    def tiles(self, outer: Box) -> Iterator[Box]:
        """The tiles of a box, in loop order. Those at its far edges may be smaller."""
        sizes, loops = self.sizes(tuple(map(len, outer))), self.loops(len(outer))
        spans = [
            [span[start : start + size] for start in range(0, len(span), size)]
            for span, size in zip(outer, sizes, strict=True)
        ]
        depths = list(map(loops.index, range(len(outer))))
        for position in product(*(spans[axis] for axis in loops)):
            yield tuple([position[depth] for depth in depths])

    def check(self, space: IterationSpace, outer: Shape) -> None:
        rank, operands = len(outer), len(space.inputs) + len(space.outputs)
        require(self.buffers > 0, "it needs at least one staging buffer")
        require(
            len(set(self.order)) == len(self.order) and set(self.order) <= set(range(rank)),
            f"the order {list(self.order)} does not list distinct axes of the loops {list(outer)}",
        )
        require(
            len(self.memories) in (0, operands),
            f"it has {len(self.memories)} memories for {operands} inputs and outputs",
        )
        if self.tile:
            given = rank if len(self.tile) > space.output_rank else space.output_rank
            alignment, within = space.alignment[:given], outer[:given]
            valid = len(self.tile) == given and all(
                0 < size <= whole and size % least == 0
                for size, whole, least in zip(self.tile, within, alignment, strict=True)
            )
            message = f"the tile {list(self.tile)} is not a multiple of {list(alignment)}"
            require(valid, f"{message} within {list(within)}")


@dataclass(frozen=True)
class Mapping:
    """A kernel's levels, outermost first. The tiles of the last are its instructions."""

    levels: tuple[Level, ...] = (Level(),)

    def __post_init__(self) -> None:
        """A pass may give lists and NumPy's integers."""
        levels = [
            vars(x) if type(x) is Level else x for x in convert(tuple[object, ...], self.levels)
        ]
        object.__setattr__(self, "levels", convert(tuple[Level, ...], levels))

    def tile(self, shape: Shape) -> Shape:
        """The size of the innermost tiles, in an iteration space of `shape`."""
        for level in self.levels:
            shape = level.sizes(shape)
        return shape

    def count(self, shape: Shape) -> int:
        """The number of innermost tiles."""

        def along(axis: int, length: int, levels: Sequence[Level]) -> int:
            if not levels or not length:
                return min(length, 1)
            full, edge = divmod(length, step := (*levels[0].tile[axis:], length)[0])
            return full * along(axis, step, levels[1:]) + along(axis, edge, levels[1:])

        return prod(along(axis, length, self.levels) for axis, length in enumerate(shape))

    def accumulates(self, space: IterationSpace) -> bool:
        """Whether it cuts a reduction axis, so that instructions pass partial sums on."""
        return self.tile(space.shape)[space.output_rank :] != space.shape[space.output_rank :]

    def check(self, space: IterationSpace) -> None:
        """Raise `NpucError` unless the mapping suits the kernel."""
        require(0 < len(self.levels) <= MAX_LEVELS, f"a mapping has 1 to {MAX_LEVELS} levels")
        outer = space.shape
        for number, level in enumerate(self.levels):
            with error_context(f"level {number}" if len(self.levels) > 1 else ""):
                level.check(space, outer)
            outer = level.sizes(outer)
        count = self.count(space.shape)
        require(
            count <= MAX_INSTRUCTIONS, f"it has {count:,} tiles; the limit is {MAX_INSTRUCTIONS:,}"
        )

    def staging(
        self, space: IterationSpace, homes: Sequence[str], machine: Machine, engines: Sequence[str]
    ) -> list[list[str | None]]:
        """For each level and operand, the memory that the tile is copied to, if it is.

        `homes` are the memories of the whole operands. Raises `NpucError` if the machine cannot
        move a tile, or if the engines cannot reach it.
        """
        reads, writes = machine.reach(engines)
        buffers = machine.engines[engines[0]].buffers
        working = machine.storage(machine.engines[engines[0]].device).working
        places = buffers.of(len(space.inputs), len(space.outputs)) if buffers else ()
        accumulates, last = self.accumulates(space), len(self.levels) - 1
        staged: list[list[str | None]] = [[None] * len(homes) for _ in self.levels]
        for number, spec in enumerate((*space.inputs, *space.outputs)):
            is_input, outer = number < len(space.inputs), homes[number]
            reach = reads if is_input else reads & writes if accumulates else writes
            for depth, level in enumerate(self.levels):
                default = working if depth == last and outer not in reach else outer
                default = first_core(places[number]) if places and depth == last else default
                inner = (level.memories[number] if level.memories else None) or default
                if inner == outer:
                    continue
                if inner not in machine.memories:
                    raise NpucError(unknown("memory", inner, machine.memories))
                check_route(machine, *((outer, inner) if is_input else (inner, outer)), spec.dtype)
                if not is_input and self._resumes_sums(space, depth):
                    for ends in ((outer, inner), (inner, outer)):
                        check_route(machine, *ends, sum_type(space.kernel, space.inputs))
                staged[depth][number] = outer = inner
            if outer not in reach:
                role = f"input {number}" if is_input else "the output"
                raise NpucError(f"{' and '.join(engines)} cannot reach {role} in {outer}")
        return staged

    def check_accumulator(self, space: IterationSpace, machine: Machine, name: str) -> None:
        """An engine with buffers keeps a tile's sums beside its results, even if none is cut."""
        engine, rank = machine.engines[name], space.output_rank
        unit = engine.units.get(machine.unit_name(space.kernel, engine.device))
        memory = engine.buffers.output if engine.buffers else ""
        if unit and memory in engine.reads and can_accumulate(unit, space):
            sums, output = prod(self.tile(space.shape)[:rank]), space.outputs[0]
            results = min(self.levels[-1].buffers * sums, prod(output.shape))
            need = sums * ITEM_BYTES[sum_type(space.kernel, space.inputs)]
            need += results * ITEM_BYTES[output.dtype]
            size = machine.memories[memory].size
            problem = f"a tile's sums and results need {need:,} bytes of {memory}"
            require(need <= size, f"{problem}, which has {size:,}")

    def _resumes_sums(self, space: IterationSpace, depth: int) -> bool:
        """Whether a tile of partial sums leaves that level unfinished, to come back later.

        It does if a loop over the output runs inside a loop over a reduction.
        """
        outer, reducing = space.shape, False
        for level in self.levels[: depth + 1]:
            counts, outer = level.counts(outer), level.sizes(outer)
            for axis in (axis for axis in level.loops(len(outer)) if counts[axis] > 1):
                if reducing and axis < space.output_rank:
                    return True
                reducing |= axis >= space.output_rank
        return False


def can_accumulate(unit: Unit, space: IterationSpace) -> bool:
    """Whether the unit can cut the kernel's reduction."""
    rank = space.output_rank
    if space.alignment[rank:] == space.shape[rank:] or unit.order == "unknown":
        return False
    return unit.kernels is None or accumulating(space.kernel, True, False).name in unit.kernels


def check_route(machine: Machine, source: str, destination: str, dtype: str) -> None:
    for name, _ in machine.route(source, destination):
        unit = machine.engines[name].units.get("transfer")
        if unit and not (machine.engines[name].copies and dtype in (unit.types or [dtype])):
            raise NpucError(f"{name} cannot copy {dtype} from {source} to {destination}")
