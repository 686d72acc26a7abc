"""The buffers that hold an operand's tiles at one level of a mapping, and partial sums."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ....isa.instructions import Instruction
from ....isa.views import DType, View
from ....kernels import Box, Shape
from ....planning.tiling.mapping import IterationSpace
from ....support.errors import NpucError
from .buffers import Buffers


class Tile(NamedTuple):
    """A box of a tensor, and the view that holds it."""

    box: Box
    view: View

    def window(self, part: Box) -> View:
        """The view of a part of the box."""
        view = self.view if part == self.box else self.view.window(self._relative(part))
        # Stripes of channels never overlap, so each starts at the first slot and needs no ring.
        if view.ring and view.ring.axis == 3 and not view.ring.start:
            return view._replace(ring=None)
        return view

    def _relative(self, part: Box) -> Box:
        spans: list[range] = []
        for inner, outer in zip(part, self.box, strict=True):
            if (inner.start < outer.start or inner.stop > outer.stop) and all(part):
                problem = "reads more for a tile than for a larger one around it"
                raise NpucError(f"its tiling rule {problem}")
            start = outer.start
            spans.append(range(inner.start - start, inner.stop - start) if start else inner)
        return tuple(spans)


class Stage:
    """The staging buffers of one operand at one level. Its tiles use them in rotation."""

    def __init__(self, buffers: Buffers, memory: str, count: int) -> None:
        self.buffers, self.memory, self.count = buffers, memory, count
        self.rotation: deque[str] = deque()
        self.tile: Tile | None = None
        """The latest."""
        self._fit = cache(buffers.fit)

    def next_tile(self, box: Box, dtype: DType, shape: Shape | None = None) -> Tile:
        """`shape` is for an encoded tile, which is not stored in the shape of its box."""
        full = len(self.rotation) >= self.count
        buffer = self.rotation.popleft() if full else self.buffers.new(self.memory, 0, "working")
        self.rotation.append(buffer)
        self.tile = Tile(box, self._fit(buffer, shape or tuple(map(len, box)), dtype))
        return self.tile


class PartialSums:
    """Keeps a kernel's partial sums from one tile of the reduction to the next.

    They have a stage at each level at which the output has one. A tile of sums stays there until
    another replaces it. If it is unfinished then, it is copied to the level above, and later back.
    Above all stages, in the output's memory, each unfinished tile has a buffer of its own.
    """

    def __init__(
        self,
        space: IterationSpace,
        dtype: DType,
        home: Stage,
        stages: Mapping[str, Sequence[Stage | None]],
    ) -> None:
        """`stages` has each engine's, by level."""
        self.space, self.home, self.stages = space, home, stages
        self.dtype: DType = dtype
        levels = next(iter(stages.values()))
        self.top = next((depth for depth, x in enumerate(levels) if x), len(levels) - 1)
        """The level whose tiles `home` holds."""
        self.unfinished: dict[Box, Tile] = {}
        self.spills: dict[Stage, tuple[View, View]] = {}
        """For each stage with an unfinished tile: its view, and its place in the level above."""

    def enter(self, depth: int, box: Box, engine: str, layer: int) -> list[Instruction]:
        """The copies that must come before an engine's work on a tile of level `depth`."""
        part, copy = box[: self.space.output_rank], self.home.buffers.copy
        last, code = self.space.ends_sums(box), list[Instruction]()
        if depth == self.top:
            self._enter_home(part, last)
        if stage := self.stages[engine][depth]:
            above = self.view(part, engine, depth)
            if not (tile := stage.tile) or tile.box != part:
                for inner in self._within(stage, depth):
                    code += copy(*self.spills.pop(inner), layer) if inner in self.spills else []
                    inner.tile = None
                tile = stage.next_tile(part, self.dtype)
                code += [] if self.space.starts_sums(box) else copy(above, tile.view, layer)
            self.spills[stage] = tile.view, above
            if last:
                del self.spills[stage]
        return code

    def _within(self, stage: Stage, depth: int) -> list[Stage]:
        """The stage and all that it feeds, innermost first."""
        fed = [levels[depth:] for levels in self.stages.values() if levels[depth] is stage]
        return [x for level in reversed(list(zip(*fed, strict=True))) for x in level if x]

    def _enter_home(self, part: Box, last: bool) -> None:
        """A buffer leaves the rotation while its tile is unfinished."""
        home = self.home
        if part not in self.unfinished:
            self.unfinished[part] = home.next_tile(part, self.dtype)
            home.rotation.pop()
        home.tile = self.unfinished[part]
        if last:
            home.rotation.append(self.unfinished.pop(part).view.memory)

    def view(self, part: Box, engine: str, depth: int | None = None) -> View:
        """Where some sums lie now: in the innermost stage, or the innermost above `depth`."""
        holder = [self.home, *filter(None, self.stages[engine][:depth])][-1]
        assert holder.tile
        return holder.tile.window(part)
