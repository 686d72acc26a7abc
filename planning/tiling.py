"""Tiling mathematics: cutting a kernel's output so that its staged operands fit a budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ..isa.strides import Strides
from ..isa.views import align, extent
from ..kernels import Box, Kernel, Shape, Spec

Layout = Callable[[Shape, Any], Strides]


@dataclass(frozen=True)
class Tiling:
    tile: Shape
    channels_outer: bool = False
    engines: int = 1
    buffers: int = 1

    def counts(self, shape: Shape) -> Shape:
        return tuple(-(-size // step) for size, step in zip(shape, self.tile, strict=True))

    def loops(self) -> list[int]:
        """The axes, outermost first."""
        axes = list(range(len(self.tile)))
        return axes[-1:] + axes[:-1] if self.channels_outer else axes

    def box(self, index: Sequence[int], shape: Shape) -> Box:
        return tuple(
            range(i * step, min((i + 1) * step, size))
            for i, step, size in zip(index, self.tile, shape, strict=True)
        )

    def boxes(self, shape: Shape) -> Iterator[Box]:
        loops, counts = self.loops(), self.counts(shape)
        for position in product(*(range(counts[axis]) for axis in loops)):
            yield self.box([position[loops.index(axis)] for axis in range(len(shape))], shape)


def staging_bytes(spec: Spec, layout: Layout, alignment: int) -> int:
    return align(extent(spec.shape, layout(spec.shape, spec.dtype), spec.dtype), alignment)


def _demands(
    kernel: Kernel, inputs: Sequence[Spec], output: Spec, tile: Shape
) -> list[tuple[Spec, frozenset[int]]]:
    """For each input and the output: its largest part, and the axes along which that changes."""
    tiling = Tiling(tile)

    def parts(index: Sequence[int]) -> list[Box]:
        box = tiling.box(index, output.shape)
        return [*kernel.tile(box, inputs, output)[1], box]

    origin = [0] * len(tile)
    first = parts(origin)
    sizes = [list(map(len, box)) for box in first]
    axes: list[set[int]] = [set() for _ in first]
    for axis, count in enumerate(tiling.counts(output.shape)):
        # Only tiles near an edge differ in size, unless the kernel pads or joins tensors.
        samples = range(0, count, 1 + count // 256) if kernel.unit == "transfer" else ()
        for index in {1, count // 2, count - 1, *samples} - {0, count}:
            for operand, box in enumerate(parts([*origin[:axis], index, *origin[axis + 1 :]])):
                sizes[operand] = [max(n, len(r)) for n, r in zip(sizes[operand], box, strict=True)]
                if box != first[operand]:
                    axes[operand].add(axis)
    return [
        (Spec(tuple(size), spec.dtype), frozenset(changes))
        for spec, size, changes in zip((*inputs, output), sizes, axes, strict=True)
    ]


def least_staging(
    kernel: Kernel, inputs: Sequence[Spec], output: Spec, layout: Layout, alignment: int
) -> int:
    """The bytes that the smallest tile needs, with every operand staged."""
    demands = _demands(kernel, inputs, output, kernel.tile_alignment(inputs, output))
    return sum(staging_bytes(spec, layout, alignment) for spec, _ in demands)


@dataclass(frozen=True)
class Problem:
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
    hidden: frozenset[int] = frozenset()
    """The inputs whose first load for each engine happens while earlier kernels run."""
    groups: int = 1
    """Into how many parts, at least, the first axis is cut."""


def choose_tiling(problem: Problem, budget: int, overlap: bool = True) -> Tiling:
    """A fast tiling whose staging fits `budget`, or failing that the one that needs least.

    Tiles are halved one axis at a time. Of all that just fit, the fastest is halved further while
    that still saves cycles, by sharing work among engines or by overlapping transfers.
    """
    search = _Search(problem)
    shape = problem.output.shape
    if problem.groups > 1:
        shape = (align(-(-shape[0] // problem.groups), search.tile_alignment[0]), *shape[1:])
    whole = Tiling(shape, False, problem.engines, 2 if any(problem.staged) else 1)
    whole = whole if overlap else Tiling(whole.tile, engines=problem.groups)
    seen = dict.fromkeys([whole])
    if search.size(whole) > budget:
        leaner = replace(whole, buffers=1), replace(whole, engines=1), Tiling(whole.tile)
        seen |= dict.fromkeys(leaner)
    queue = list(seen)
    for tiling in queue:
        if search.size(tiling) > budget:
            fresh = dict.fromkeys(half for half in search.halves(tiling) if half not in seen)
            seen |= fresh
            queue += fresh
    fitting = [tiling for tiling in seen if search.size(tiling) <= budget]
    best = min(fitting, key=search.cycles) if fitting else min(seen, key=search.size)
    while overlap and (options := [x for x in search.halves(best) if search.size(x) <= budget]):
        if search.cycles(fastest := min(options, key=search.cycles)) > 0.98 * search.cycles(best):
            break
        best = fastest
    tiles = prod(best.counts(problem.output.shape))
    return replace(best, engines=min(best.engines, tiles), buffers=min(best.buffers, tiles))


class _Staged(NamedTuple):
    size: int
    cycles: float
    axes: frozenset[int]
    hidden: bool


class _Search:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.tile_alignment = problem.kernel.tile_alignment(problem.inputs, problem.output)
        self.staged = cache(self._staged)
        self.compute = cache(self._compute)

    def _staged(self, tile: Shape) -> list[_Staged]:
        p = self.problem
        demands = _demands(p.kernel, p.inputs, p.output, tile) if any(p.staged) else []
        operands = zip(demands, (*p.inputs, p.output), p.staged, strict=False)
        return [
            _Staged(
                staging_bytes(part, p.layout, p.alignment),
                p.transfer_cycles(part, whole),
                axes,
                n in p.hidden,
            )
            for n, ((part, axes), whole, outside) in enumerate(operands)
            if outside
        ]

    def _compute(self, tile: Shape) -> float:
        p = self.problem
        kernel, boxes = p.kernel.tile(tuple(map(range, tile)), p.inputs, p.output)
        parts = [Spec(tuple(map(len, b)), s.dtype) for b, s in zip(boxes, p.inputs, strict=True)]
        return p.compute_cycles(kernel, parts, Spec(tile, p.output.dtype))

    def size(self, tiling: Tiling) -> int:
        slots, counts = tiling.engines * tiling.buffers, tiling.counts(self.problem.output.shape)
        parts = self.staged(tiling.tile)
        return sum(part.size * min(slots, _loads(tiling, counts, part.axes)) for part in parts)

    def cycles(self, tiling: Tiling) -> float:
        counts = tiling.counts(self.problem.output.shape)
        compute = -(-prod(counts) // tiling.engines) * self.compute(tiling.tile)
        parts = self.staged(tiling.tile)
        transfer = sum(
            max(_loads(tiling, counts, x.axes) - x.hidden * tiling.engines, 0) * x.cycles
            for x in parts
        )
        exposed = min(compute, transfer) / (prod(counts) if tiling.buffers > 1 else 1)
        return max(compute, transfer) + exposed

    def halves(self, tiling: Tiling) -> Iterator[Tiling]:
        for axis, (step, least) in enumerate(zip(tiling.tile, self.tile_alignment, strict=True)):
            if step > least:
                tile = (*tiling.tile[:axis], align(-(-step // 2), least), *tiling.tile[axis + 1 :])
                for channels_outer in (False, True) if any(self.problem.staged) else (False,):
                    yield Tiling(tile, channels_outer, tiling.engines, tiling.buffers)


def _loads(tiling: Tiling, counts: Shape, axes: frozenset[int]) -> int:
    """An operand is fetched whenever a loop that it depends on, or one outside that, steps."""
    loops = tiling.loops()
    return prod(counts[axis] for axis in loops[: max(map(loops.index, axes), default=-1) + 1])
