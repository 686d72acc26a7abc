"""Tiling mathematics: cutting a kernel's output so that its staged operands fit a budget."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import prod
from typing import Any

from ...isa.views import align, extent
from ...kernels import Box, Kernel, Shape, Spec

Layout = Callable[[Shape, Any], Shape]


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
        # Only tiles near an edge differ in size, unless the kernel joins several tensors.
        samples = range(count) if kernel.arity is None and kernel.unit == "transfer" else ()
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
    demands = _demands(kernel, inputs, output, kernel.granule(inputs, output))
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
    transfer_cycles: Callable[[int], float]


def choose_tiling(problem: Problem, budget: int) -> Tiling:
    """A fast tiling whose staging fits `budget`, or failing that the one that needs least.

    Tiles are halved one axis at a time: first until they fit, then while that still saves cycles
    by sharing work among engines or by overlapping transfers.
    """
    kernel, inputs, output = problem.kernel, problem.inputs, problem.output
    granule = kernel.granule(inputs, output)

    @cache
    def measure(tile: Shape) -> tuple[list[tuple[int, frozenset[int]]], float]:
        demands = _demands(kernel, inputs, output, tile)
        staged = [
            (staging_bytes(spec, problem.layout, problem.alignment), axes)
            for (spec, axes), outside in zip(demands, problem.staged, strict=True)
            if outside
        ]
        part, boxes = kernel.tile(tuple(map(range, tile)), inputs, output)
        specs = [Spec(tuple(map(len, b)), s.dtype) for b, s in zip(boxes, inputs, strict=True)]
        return staged, problem.compute_cycles(part, specs, Spec(tile, output.dtype))

    def size(tiling: Tiling) -> int:
        slots = tiling.engines * tiling.buffers
        counts = tiling.counts(output.shape)
        return sum(
            part * min(slots, _loads(tiling, counts, axes))
            for part, axes in measure(tiling.tile)[0]
        )

    def cycles(tiling: Tiling) -> float:
        staged, each = measure(tiling.tile)
        counts = tiling.counts(output.shape)
        compute = -(-prod(counts) // tiling.engines) * each
        transfer = sum(
            _loads(tiling, counts, axes) * problem.transfer_cycles(part) for part, axes in staged
        )
        exposed = min(compute, transfer) / (prod(counts) if tiling.buffers > 1 else 1)
        return max(compute, transfer) + exposed

    def halves(tiling: Tiling) -> Iterator[Tiling]:
        for axis, (step, least) in enumerate(zip(tiling.tile, granule, strict=True)):
            if step > least:
                tile = (*tiling.tile[:axis], align(-(-step // 2), least), *tiling.tile[axis + 1 :])
                yield replace(tiling, tile=tile, channels_outer=False)
                if any(problem.staged):
                    yield replace(tiling, tile=tile, channels_outer=True)

    best = Tiling(output.shape, engines=problem.engines, buffers=2 if any(problem.staged) else 1)
    for leaner in (best, replace(best, buffers=1), Tiling(output.shape)):
        best = leaner
        while size(best) > budget and (options := list(halves(best))):
            best = min(options, key=lambda option: cycles(option) * size(option))
        if size(best) <= budget:
            break
    while options := [option for option in halves(best) if size(option) <= budget]:
        if cycles(fastest := min(options, key=cycles)) > 0.98 * cycles(best):
            break
        best = fastest
    tiles = prod(best.counts(output.shape))
    return replace(best, engines=min(best.engines, tiles), buffers=min(best.buffers, tiles))


def _loads(tiling: Tiling, counts: Shape, axes: frozenset[int]) -> int:
    """An operand is fetched whenever a loop that it depends on, or one outside that, steps."""
    loops = tiling.loops()
    return prod(counts[axis] for axis in loops[: max(map(loops.index, axes), default=-1) + 1])
