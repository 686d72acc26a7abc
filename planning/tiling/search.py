"""The quick tiler, which -O1 uses: one level of tiles whose staged operands fit some bytes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import lcm, prod
from typing import Any, NamedTuple

from ...isa.strides import Blocked, Strides
from ...isa.views import align, extent
from ...kernels import Box, Kernel, Shape, Spec
from .mapping import Level, Mapping

Layout = Callable[[Shape, Any], Strides]

_LEAST_GAIN = 0.98
"""Tiles that fit are halved again only if that takes at most this share of the cycles."""


@dataclass(frozen=True)
class Tiling(Level):
    """A level that cuts only the output, and the number of engines that share its tiles."""

    engines: int = 1

    def mapping(self, shape: Shape) -> Mapping:
        """For an output of `shape`."""
        tile = () if self.tile == shape else self.tile
        return Mapping((Level(tile, self.order, buffers=self.buffers),))

    def loads(self, counts: Shape, axes: frozenset[int]) -> int:
        """How often an operand that varies along `axes` is copied, with `counts` tiles by axis.

        That is once for each iteration of the innermost loop that it depends on.
        """
        loops = self.loops(len(counts))
        return prod(counts[axis] for axis in loops[: max(map(loops.index, axes), default=-1) + 1])


class OperandTile(NamedTuple):
    """What the tiles of the output need of one operand."""

    spec: Spec
    """Of the largest part."""
    axes: frozenset[int]
    """The axes of the output along which the part changes."""


def operand_tiles(
    kernel: Kernel, inputs: Sequence[Spec], output: Spec, tile: Shape
) -> list[OperandTile]:
    """For each input and the output, found by sampling the tiles along each axis."""

    def parts(box: Box) -> list[Box]:
        return [*kernel.tile(box, inputs, output)[1], box]

    origin = tuple(range(min(step, size)) for step, size in zip(tile, output.shape, strict=True))
    first = parts(origin)
    sizes = [list(map(len, box)) for box in first]
    axes: list[set[int]] = [set() for _ in first]
    for axis, count in enumerate(Level(tile).counts(output.shape)):
        # Only tiles near an edge differ in size, unless the kernel pads or joins tensors.
        samples = range(0, count, 1 + count // 256) if kernel.unit == "transfer" else ()
        for index in {1, count // 2, count - 1, *samples} - {0, count}:
            span = range(index * tile[axis], min((index + 1) * tile[axis], output.shape[axis]))
            for operand, box in enumerate(parts((*origin[:axis], span, *origin[axis + 1 :]))):
                sizes[operand] = [max(n, len(r)) for n, r in zip(sizes[operand], box, strict=True)]
                if box != first[operand]:
                    axes[operand].add(axis)
    return [
        OperandTile(Spec(tuple(size), spec.dtype), frozenset(changes))
        for spec, size, changes in zip((*inputs, output), sizes, axes, strict=True)
    ]


def staging_bytes(spec: Spec, layout: Layout, alignment: int) -> int:
    return align(extent(spec.shape, layout(spec.shape, spec.dtype), spec.dtype), alignment)


@dataclass(frozen=True)
class Problem:
    """One kernel to tile, and what its work and its transfers cost."""

    kernel: Kernel
    inputs: tuple[Spec, ...]
    output: Spec
    staged: tuple[bool, ...]
    """For each input and the output, whether it lies outside the engines' reach."""
    engines: int
    layout: Layout
    alignment: int
    compute_cycles: Callable[[Kernel, Sequence[Spec], Spec], float]
    transfer_cycles: Callable[[Spec, Spec], float]
    """For one part of a whole tensor."""
    prefetched: frozenset[int] = frozenset()
    """The inputs whose first load for each engine happens while earlier kernels run."""
    groups: int = 1
    """Into how many parts, at least, the first axis is cut."""
    stored: Callable[[int, Spec], Spec] = lambda operand, part: part
    """What a part of an operand is stored as. An encoded constant's is a vector of bytes."""
    uncut: frozenset[int] = frozenset()
    """Axes of the output that are cut only if no tile fits otherwise."""


class Tiler:
    """Tiles one problem. What it learns of a tile for one budget serves the next."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._model = problem, _CostModel(problem)
        self.choose = cache(self._choose)

    def _choose(self, budget: int, overlap: bool) -> tuple[Tiling, int]:
        """A fast tiling whose staging fits `budget`, or else the leanest, and that staging's bytes.

        A breadth-first search halves the tile one axis at a time until it fits. With `overlap`, the
        fastest of those is halved further while that saves cycles, by sharing work among engines or
        by overlapping transfers. It cuts a layout's blocks only if a whole one does not fit.
        """
        problem, model, shape = self.problem, self._model, self.problem.output.shape
        least = problem.kernel.tile_alignment(problem.inputs, problem.output)
        blocks = whole_blocks(problem, least)
        if blocks != least and model.size(Tiling(blocks)) <= budget:
            least = blocks
        if problem.groups > 1:
            shape = (align(-(-shape[0] // problem.groups), least[0]), *shape[1:])
        whole = Tiling(shape, buffers=2 if any(problem.staged) else 1, engines=problem.engines)
        whole = whole if overlap else Tiling(shape, engines=problem.groups)
        seen = dict.fromkeys([whole])
        if model.size(whole) > budget:
            leaner = replace(whole, buffers=1), replace(whole, engines=1), Tiling(shape)
            seen |= dict.fromkeys(leaner)
        queue, fitting = list(seen), list[Tiling]()
        for tiling in queue:
            if model.size(tiling) <= budget:
                fitting.append(tiling)
                continue
            fresh = dict.fromkeys(x for x in self._halves(tiling, least) if x not in seen)
            seen |= fresh
            queue += fresh
        best = min(fitting, key=model.cycles) if fitting else min(seen, key=model.size)
        while overlap:
            options = (x for x in self._halves(best, least) if model.size(x) <= budget)
            fastest = min(options, key=model.cycles, default=None)
            if not fastest or model.cycles(fastest) > _LEAST_GAIN * model.cycles(best):
                break
            best = fastest
        tiles = prod(model.counts(best.tile))
        engines, buffers = min(best.engines, tiles), min(best.buffers, tiles)
        return replace(best, engines=engines, buffers=buffers), model.size(best)

    def _halves(self, tiling: Tiling, alignment: Shape) -> Iterator[Tiling]:
        """With one axis halved, and the last axis, the channels, as the inner or the outer loop."""
        orders = [(), (len(tiling.tile) - 1,)] if any(self.problem.staged) else [()]
        for axis, (step, least) in enumerate(zip(tiling.tile, alignment, strict=True)):
            if step > least:
                tile = (*tiling.tile[:axis], align(-(-step // 2), least), *tiling.tile[axis + 1 :])
                for order in orders:
                    yield Tiling(tile, order, buffers=tiling.buffers, engines=tiling.engines)


def whole_blocks(problem: Problem, alignment: Shape) -> Shape:
    """The smallest tile with that alignment that cuts no block of the output, and no uncut axis."""
    shape, dtype = problem.output
    blocks = (
        min(lcm(step, stride.size), size) if isinstance(stride, Blocked) else step
        for step, size, stride in zip(alignment, shape, problem.layout(shape, dtype), strict=True)
    )
    return tuple(shape[axis] if axis in problem.uncut else x for axis, x in enumerate(blocks))


class _StagedOperand(NamedTuple):
    size: int
    """Of one staging buffer."""
    copy: tuple[Spec, Spec]
    """The part that one copy moves, and the tensor that holds it."""
    axes: frozenset[int]
    prefetched: bool


class _CostModel:
    """The bytes and the estimated cycles of a problem's tilings."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.staged, self.compute = cache(self._staged), cache(self._compute)
        self.counts, self.transfer = cache(self._counts), cache(problem.transfer_cycles)
        self.size, self.cycles = cache(self._size), cache(self._cycles)

    def _counts(self, tile: Shape) -> Shape:
        return Level(tile).counts(self.problem.output.shape)

    def _staged(self, tile: Shape) -> list[_StagedOperand]:
        p = self.problem
        parts = operand_tiles(p.kernel, p.inputs, p.output, tile) if any(p.staged) else []
        operands = zip(parts, (*p.inputs, p.output), p.staged, strict=False)
        return [
            _StagedOperand(
                staging_bytes(stored, p.layout, p.alignment),
                (stored, whole if stored == part else stored),
                axes,
                number in p.prefetched,
            )
            for number, ((part, axes), whole, staged) in enumerate(operands)
            if staged
            for stored in [p.stored(number, part)]
        ]

    def _compute(self, tile: Shape) -> float:
        p = self.problem
        kernel, boxes = p.kernel.tile(tuple(map(range, tile)), p.inputs, p.output)
        parts = [Spec(tuple(map(len, b)), s.dtype) for b, s in zip(boxes, p.inputs, strict=True)]
        return p.compute_cycles(kernel, parts, Spec(tile, p.output.dtype))

    def _size(self, tiling: Tiling) -> int:
        """The bytes of all staging buffers."""
        buffers, counts = tiling.engines * tiling.buffers, self.counts(tiling.tile)
        parts = self.staged(tiling.tile)
        return sum(part.size * min(buffers, tiling.loads(counts, part.axes)) for part in parts)

    def _cycles(self, tiling: Tiling) -> float:
        """The longer of computing and copying, and what double buffering leaves of the other."""
        counts = self.counts(tiling.tile)
        compute = -(-prod(counts) // tiling.engines) * self.compute(tiling.tile)
        transfer = sum(
            max(tiling.loads(counts, x.axes) - x.prefetched * tiling.engines, 0)
            * self.transfer(*x.copy)
            for x in self.staged(tiling.tile)
        )
        exposed = min(compute, transfer) / (prod(counts) if tiling.buffers > 1 else 1)
        return max(compute, transfer) + exposed
