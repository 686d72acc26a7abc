"""How operations can share the bytes of their feature maps: in place, and in cascades."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from xdsl.ir import SSAValue

from .....analysis.cascades import CascadeAnalysis, stripe_heights
from .....analysis.liveness import Block, view_of
from .....dialects import dfg
from .....isa.machine import Machine
from .....isa.strides import pitch
from .....isa.views import align
from .....planning.tiling.cascades import Demand, StripeSchedule, head_start, tie_distance
from ...chip import ALIGNMENT, TABLE_BYTES
from ...operations import Elementwise

ROWS = 1
"""The axis of every cascade. The chip's rolling buffers wrap along it."""


class Overwrite(NamedTuple):
    """A result that lies over an input."""

    operand: int
    source: Block
    result: Block
    distance: int = 0
    """By which the result starts before the input. It may be negative."""

    @property
    def saved(self) -> int:
        """The bytes that the two share."""
        return min(self.source.size, self.result.size - self.distance) - max(0, -self.distance)


class Stripes(NamedTuple):
    """Of one kernel of a cascade."""

    rows: int
    number: int
    slots: int


class Tiling(NamedTuple):
    """Of the steps from `first` to `last`."""

    first: int
    last: int
    peak: int
    """The live bytes, without buffers for weights."""
    stripes: tuple[Stripes, ...] = ()
    """Empty for a step alone."""
    backwards: bool = False
    overwrite: Overwrite | None = None

    def overwriting(self, overwrite: Overwrite) -> "Tiling":
        return self._replace(peak=self.peak - overwrite.saved, overwrite=overwrite)


class _Rows(NamedTuple):
    """Of a feature map."""

    number: int
    pitch: int

    @staticmethod
    def of(value: SSAValue) -> "_Rows":
        view = view_of(value)
        return _Rows(view.shape[ROWS], pitch(view.strides[ROWS]))

    @property
    def bytes(self) -> int:
        return self.number * self.pitch


class Tilings(CascadeAnalysis):
    def __init__(
        self, model: dfg.ModelOp, machine: Machine, in_place: bool, longest: int, thorough: bool
    ) -> None:
        super().__init__(model, machine)
        self.in_place, self.longest, self.thorough = in_place, longest, thorough
        self.results = [self.sole_block(op) for op in self.steps]
        """At each step, the block that its result has to itself."""
        self.alone, self.cascades = cache(self._list_alone), cache(self._list_cascades)
        self._rows, self._table_bytes = cache(_Rows.of), cache(self._count_table_bytes)

    def _list_alone(self, step: int) -> list[Tiling]:
        """An element-wise operation may also replace an operand that lies as its result does."""
        apart, result = Tiling(step, step, self.live[step]), self.results[step]
        if self.in_place and result and isinstance(self.kernel(step).kernel, Elementwise):
            for number, block in enumerate(self.operand_blocks(step)):
                if block and self.dies_within(block, step, step) and self._lies_alike(step, block):
                    return [apart, apart.overwriting(Overwrite(number, block, result))]
        return [apart]

    def _lies_alike(self, step: int, block: Block) -> bool:
        """Whether the result would cover the block, with each element over its own operands."""
        op = self.kernel(step)
        result = view_of(op.results[0])
        pairs = zip(op.operands, self.operand_blocks(step), strict=True)
        operands = (view_of(value) for value, home in pairs if home is block)
        return view_of(block.value).bytes == result.bytes and all(x == result for x in operands)

    def _list_cascades(self, last: int) -> list[Tiling]:
        heights = stripe_heights(self.kernel(last).tensor.shape[ROWS], self.thorough)
        directions = (False, True) if self.in_place else (False,)
        return [x for rows in heights for way in directions for x in self._grow(last, rows, way)]

    def _grow(self, last: int, rows: int, backwards: bool) -> Iterator[Tiling]:
        """Ever longer cascades that end in such stripes, while all their tables fit the SHRAM.

        Backwards pays only for one that overwrites its input.
        """
        stripes, saved, allocated, tables = tuple[Stripes, ...](), 0, 0, 0
        for step, schedule, slots, demands in self.members(last, ROWS, rows, backwards):
            tables += self._table_bytes(step)
            if last - step >= self.longest or tables > TABLE_BYTES:
                return
            height, row_bytes = self._rows(result := self.steps[step].results[0])
            stripes = Stripes(schedule.rows, len(schedule.rounds(height)), slots), *stripes
            if slots:
                saved += self.liveness.blocks[result].size - align(slots * row_bytes, ALIGNMENT)
            tiling = Tiling(step, last, self.live[step] + allocated - saved, stripes, backwards)
            allocated += self.allocated[step]
            if saved and not backwards:
                yield tiling
            if self.in_place and (overwrite := self._overwrite(tiling, demands)):
                yield tiling.overwriting(overwrite)

    def _overwrite(
        self, tiling: Tiling, demands: dict[SSAValue, Demand | None]
    ) -> Overwrite | None:
        """The result over the rows of the first input that the cascade has finished with."""
        source, result = self.operand_blocks(tiling.first)[0], self.results[tiling.last]
        if not (source and result and (read := demands.get(source.value))):
            return None
        if not self.dies_within(source, tiling.first, tiling.last):
            return None
        old, new = self._rows(source.value), self._rows(result.value)
        start = head_start(read, old.pitch, StripeSchedule(tiling.stripes[-1].rows), *new)
        distance = tie_distance(start, old.bytes, new.bytes, ALIGNMENT, tiling.backwards)
        overwrite = Overwrite(0, source, result, distance)
        return overwrite if overwrite.saved > 0 else None

    def _count_table_bytes(self, step: int) -> int:
        op = self.kernel(step)
        has_table = getattr(op.kernel, "activation", "") == "table"
        return view_of(op.operands[-1]).bytes if has_table else 0
