"""Which operators stay float, so that parts with different ranges never share one scale."""

from collections.abc import Callable, Collection, Mapping
from itertools import product
from math import inf

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...support.errors import NpucError
from .concat_parts import Parts, Pooling
from .ranges import Range

_AT_OUTPUT = 4.0
"""How many times coarser a shared scale may be than a part's own, on the way to a float output."""
_INSIDE = 8.0
"""That limit on the way to another int8 layer, where float costs a round trip to the host."""
_FEWEST_CODES = 8
"""The fewest codes that a part of an 8-bit output may be left with."""


def width(span: Range) -> float:
    """The width of a range once it is extended to include zero, as quantisation does."""
    return max(span[1], 0.0) - min(span[0], 0.0)


class PartRanges:
    """Each part's range in each tensor, worked out from the ranges of whole tensors."""

    def __init__(self, parts: Parts, range_of: Callable[[SSAValue], Range]) -> None:
        self.parts, self._range_of = parts, range_of
        self._tables: dict[SSAValue, Array] = {}
        for op in parts.carried:
            table = np.zeros((2, len(parts.by_number) + 1))
            present = parts.within(op.result)
            table[:, present] = self._carry(op)[:, present].clip(*range_of(op.result))
            self._tables[op.result] = table

    def table(self, value: SSAValue) -> Array:
        """The minimum and maximum of each part, by its number. Both are 0 for an absent part."""
        if value in self._tables:
            return self._tables[value]
        table = np.zeros((2, len(self.parts.by_number) + 1))
        table[:, self.parts.within(value)] = np.array(self._range_of(value))[:, None]
        return table

    def widths(self, value: SSAValue) -> Array:
        low, high = self.table(value)
        return high.clip(min=0) - low.clip(max=0)

    def least_by_part(self, value: SSAValue, elements: Array) -> Array:
        least, labels = np.full(len(self.parts.by_number) + 1, inf), self.parts.labels[value]
        np.fmin.at(least, labels.reshape(-1), np.broadcast_to(elements, labels.shape).reshape(-1))
        return least

    def _carry(self, op: graph.LayerOp) -> Array:
        operands = self.parts.carried[op]
        if not operands:
            shares = [0.0, *(part.share for part in self.parts.by_number.values())]
            return np.outer(self._range_of(op.result), shares)
        if isinstance(op, Pooling):
            before, after = (width(self._range_of(x)) for x in (op.input, op.result))
            return self.table(op.input) * (after / before if before else 0)
        if self.parts.moves(op):
            joined = np.zeros((2, len(self.parts.by_number) + 1))
            for x in operands:
                old, fresh = self.parts.within(x), self.parts.renumbered[op, x]
                joined[:, [fresh.get(n, n) for n in old]] = self.table(x)[:, old]
            return joined
        corners = [op.evaluate(arrays)[0] for arrays in product(*map(self._ends, op.operands))]
        low, high = np.fmin.reduce(corners), np.fmax.reduce(corners)
        return np.stack([self.least_by_part(op.result, low), -self.least_by_part(op.result, -high)])

    def _ends(self, value: SSAValue) -> list[Array]:
        """Lower and upper bounds for an operand of an element-wise operator."""
        if (array := graph.constant_array(value)) is not None:
            return [array]
        shape, dtype = tensor_of(value).spec
        if value in self._tables:
            return [x.astype(dtype)[self.parts.labels[value]] for x in self._tables[value]]
        ends = self._range_of(value) if dtype == "float32" else (0, 1)
        return [np.full(shape, end, dtype) for end in ends]


def layers_to_keep_float(
    ranges: PartRanges, coded_range: Callable[[SSAValue], Range], consumers: Collection[Operation]
) -> list[graph.LayerOp]:
    """Those that make or pass on a tensor in whose int8 codes a part would be lost.

    `consumers` are the operators that read reals. All others read one scale for all parts, so they
    gain only where the parts have been split again before them.
    """
    parts, limits, mixed = ranges.parts, dict[SSAValue, Array](), set[SSAValue]()

    def limit(value: SSAValue, losses: Array, user: Operation) -> Array:
        """How many times coarser each part's scale may be, as far as this user is concerned."""
        if not (isinstance(user, graph.LayerOp) and value in parts.carried.get(user, ())):
            return np.full_like(losses, _AT_OUTPUT) if user in consumers else _INSIDE * losses
        later = limits[user.result]
        if parts.moves(user) or not isinstance(user, graph.ElementwiseOp):
            earlier, fresh = later.copy(), parts.renumbered.get((user, value), {})
            earlier[list(fresh)] = later[list(fresh.values())]
            return earlier
        if not isinstance(user, graph.AddOp | graph.SubOp):
            return ranges.least_by_part(value, later[parts.labels[user.result]])
        # A narrow part needs no finer steps than the sum that it goes into.
        steps = (later * ranges.widths(user.result))[parts.labels[user.result]]
        return ranges.least_by_part(value, steps) / ranges.widths(value)

    with np.errstate(all="ignore"):
        for op in reversed(parts.carried):
            widths = ranges.widths(value := op.result)
            losses = width(coded_range(value)) / widths
            asked = [limit(value, losses, use.operation) for use in value.uses]
            least = np.fmin.reduce([np.full_like(losses, inf), *asked]).clip(min=_AT_OUTPUT)
            if op.title == "sigmoid":  # Its parts are all scores, which one scale serves.
                least = np.fmax(least, _INSIDE * losses)
            limits[value] = np.where(widths > 0, least, inf)
            if (losses > limits[value]).any():
                mixed.add(value)
    return [op for op, operands in parts.carried.items() if mixed & {op.result, *operands}]


def _is_score(value: SSAValue) -> bool:
    """Whether it is a probability, which needs codes from 0 to 1 whatever calibration saw."""
    op = value.owner
    if isinstance(op, graph.MovementOp | graph.MulOp):
        return all(map(_is_score, Parts.moves(op) or op.operands))
    return isinstance(op, graph.LayerOp) and op.title in ("sigmoid", "softmax")


def require_one_scale(
    ranges: PartRanges, value: SSAValue, span: Range, names: Mapping[SSAValue, str]
) -> None:
    """Refuse an 8-bit output if its one scale would lose a part."""
    sigmoids = (op.result for op in ranges.parts.carried if op.title == "sigmoid")
    scores = {number for result in sigmoids for number in ranges.parts.within(result)}
    for number in ranges.parts.within(value) if value in ranges.parts.labels else ():
        part, own = ranges.parts.by_number[number], float(ranges.widths(value)[number])
        if part.channels and isinstance(part.source.owner, graph.WeightedOp):
            continue  # Its range is only a guess from the weights. The report measures it.
        if own <= 1 and (number in scores or _is_score(part.source)):
            own = 1.0
        if 0 < 255 * own < _FEWEST_CODES * width(span):
            low, high = ranges.table(value)[:, number]
            raise NpucError(
                f"one scale for {span[0]:.3g} to {span[1]:.3g} would lose its part "
                f"{part.name(names)!r}, which lies between {low:.3g} and {high:.3g}; "
                "leave the output float32, or give the model an output for each part"
            )
