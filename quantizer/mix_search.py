"""The cheapest mix of types that reaches a given SQNR.

A raise gives a tensor 16 bits, a layer's weights 8 bits in place of 4, or a layer floats. Each is
measured alone for the noise that it removes, and costed on the target. They are put in order of
noise for cycles, and the real quantised model then shows how many of them are needed.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, islice
from math import inf, sqrt
from typing import Literal, NamedTuple

from ..analysis.interpreter import Interpreter
from ..analysis.islands import macs_of
from ..dialects import graph
from ..passes.quantize.equalize import apply_gains
from ..passes.quantize.plan import Plan, Scheme
from ..passes.quantize.ranges import Ranges
from ..passes.quantize.scales import RoundedFilters
from ..reports.quantization import Raised
from ..support.errors import NpucError
from ..support.progress import counted
from .raise_costs import RaiseCosts
from .search import Search
from .sensitivity import Change, measure_changes, rounded_constants
from .sqnr import SqnrMeter, decibels
from .wide_ranges import coded_ports, widened

_MOST_MACS, _MOST_SAMPLES = 1e12, 8
"""The raises are measured on as many samples as take this many MACs, and on at least one."""
_CLOSE_ENOUGH = 0.01
"""The search ends when it could save less than this share of the cycles."""
_SPARE_NOISE = 3e-4
"""The share of the allowed noise that a 16-bit tensor may spend on room for unseen values."""
_WIDE_NOISE = 64.0**-2
"""The share of its noise that a tensor keeps in 16 bits, with its range unclipped and doubled."""


class _Raise(NamedTuple):
    name: str
    to: Literal["int8", "int16", "float32"]
    operator: str
    noise: float
    """What it removes, as a share of the signal."""
    cycles: Mapping[str, float]
    """The cycles that it adds to each layer, beyond those of the narrowest types."""


class Mix(NamedTuple):
    ranges: Ranges
    scheme: Scheme
    measured: SqnrMeter
    raised: list[Raised]


def _added_cycles(raises: Sequence[_Raise]) -> Iterator[float]:
    """Two raises that widen the same layer pay for it once."""
    paid: dict[str, float] = {}
    for step in raises:
        yield _still_to_pay(step, paid)
        paid |= {key: max(paid.get(key, 0), cycles) for key, cycles in step.cycles.items()}


def _still_to_pay(step: _Raise, paid: Mapping[str, float]) -> float:
    return sum(max(cycles - paid.get(key, 0), 0) for key, cycles in step.cycles.items())


class MixSearch:
    def __init__(
        self,
        search: Search,
        ranges: Ranges,
        extremes: Ranges,
        scheme: Scheme,
        int8_filters: Mapping[str, RoundedFilters],
        target_npu: str,
    ) -> None:
        """`extremes` are the unclipped ranges, and `int8_filters` replace those of 4 bits."""
        self._search, self._ranges, self._extremes = search, ranges, extremes
        self._scheme, self._int8_filters, self._target = scheme, int8_filters, target_npu
        self._base_cycles = 1.0
        self._steps: dict[str, float] = {}
        """How coarse each tensor may be in 16 bits, as a share of its step in 8."""

    def cheapest(self, min_snr: float) -> Mix:
        if (plain := self.mix([])).measured.assured_db >= min_snr:
            return plain
        raises, spare = self._raises(), _SPARE_NOISE * 10 ** (-min_snr / 10)
        self._steps = {x.name: min(sqrt(spare / x.noise), 1) for x in raises if x.to == "int16"}
        order = self._in_order(raises, first := self._nearly_free(raises))
        too_few, enough, best = self._bracket(order, len(first), min_snr)
        cycles = [self._base_cycles + x for x in accumulate(_added_cycles(order), initial=0)]
        while cycles[enough] > cycles[too_few + 1] * (1 + _CLOSE_ENOUGH):
            halfway = (cycles[too_few] + cycles[enough]) / 2
            middle = bisect_left(cycles, halfway, too_few + 1, enough - 1)
            if (mix := self.mix(order[:middle])).measured.assured_db >= min_snr:
                best, enough = mix, middle
            else:
                too_few = middle
        return self._pruned(order[:enough], first, best, min_snr)

    def _nearly_free(self, raises: Sequence[_Raise]) -> list[_Raise]:
        """These are always made, as a tensor that the samples hardly woke may go far past them."""
        wide = sorted((x for x in raises if x.to == "int16"), key=lambda x: _still_to_pay(x, {}))
        totals = list(accumulate(_added_cycles(wide)))
        return wide[: bisect_right(totals, _CLOSE_ENOUGH * self._base_cycles)]

    def _bracket(self, order: Sequence[_Raise], least: int, min_snr: float) -> tuple[int, int, Mix]:
        """A number of raises that is too few, and one that is enough, with its mix.

        The noises add up only roughly, so their sum just says how many to try.
        """
        left = list(accumulate((x.noise for x in reversed(order)), initial=0.0))[::-1]
        too_few, allowed, highest = least - 1, 10 ** (-min_snr / 10) / 2, -inf
        while too_few < len(order):
            count = next(n for n in range(too_few + 1, len(left)) if left[n] <= allowed)
            if (mix := self.mix(order[:count])).measured.assured_db >= min_snr:
                return too_few, count, mix
            too_few, allowed, highest = (
                count,
                left[count] / 4,
                max(highest, mix.measured.assured_db),
            )
        ports = {*self._scheme.input_types.values(), *self._scheme.output_types.values()}
        way_out = "ask for less" + ", or use float ports" * bool(ports - {"float32"})
        raise NpucError(f"the widest types reach only {highest:.1f} dB; {way_out}")

    def _pruned(self, raises: list[_Raise], first: list[_Raise], best: Mix, min_snr: float) -> Mix:
        """The last raise may be a large one, which makes some of the earlier ones needless."""
        spare = 10 ** (-min_snr / 10) - 10 ** (-best.measured.assured_db / 10)
        kept = list(raises)
        for step, cycles in reversed(list(zip(raises, _added_cycles(raises), strict=True))):
            if cycles and step.noise < spare / 2 and step not in first:
                spare -= 2 * step.noise
                kept.remove(step)
        before, after = (self._base_cycles + sum(_added_cycles(x)) for x in (raises, kept))
        if before <= after * (1 + _CLOSE_ENOUGH):
            return best
        return mix if (mix := self.mix(kept)).measured.assured_db >= min_snr else best

    def mix(self, raises: Sequence[_Raise]) -> Mix:
        wide = (x.name for x in raises if x.to == "int16")
        ranges = widened(self._ranges, self._extremes, wide, self._steps)
        ranges.floats.update(x.name for x in raises if x.to == "float32")
        filters = {x.name: self._int8_filters[x.name] for x in raises if x.to == "int8"}
        scheme = replace(self._scheme, filters={**self._scheme.filters, **filters})
        raised = [
            Raised(x.name, x.operator, x.to, decibels(x.noise), round(cycles))
            for x, cycles in zip(raises, _added_cycles(raises), strict=True)
        ]
        (measured,) = self._search.errors([self._search.candidate(ranges, scheme)])
        return Mix(ranges, scheme, measured, sorted(raised, key=lambda x: x.sqnr_db))

    def _in_order(self, raises: list[_Raise], first: list[_Raise]) -> list[_Raise]:
        """After the `first`, greedily by the noise removed for each cycle added."""
        order, raises = list(first), [x for x in raises if x not in first]
        paid = {key: cycles for step in first for key, cycles in step.cycles.items()}
        least = self._base_cycles * 1e-5
        while raises:
            step = max(raises, key=lambda x: x.noise / (_still_to_pay(x, paid) + least))
            order.append(raises.pop(raises.index(step)))
            paid |= {key: max(paid.get(key, 0), cycles) for key, cycles in step.cycles.items()}
        return order

    def _raises(self) -> list[_Raise]:
        apply_gains(module := self._search.module.clone(), self._ranges.gains)
        interpreter = Interpreter.of_graph(module)
        plan = Plan(interpreter.model, self._ranges, self._scheme)
        tensors = {x: Change(x, None, plan.codings[x]) for x in plan.rounded_tensors()}
        constants = rounded_constants(interpreter, plan)
        changes = [*tensors.values(), *(Change(op.result, x, None) for op, x in constants.items())]
        macs = sum(macs_of(op, op.invocation()) for op in plan.layers) * len(changes) + 1
        count = min(max(int(_MOST_MACS / macs), 1), _MOST_SAMPLES)
        count = min(count, len(self._search.samples) - len(self._search.held_out))
        samples = counted(islice(self._search.part(False), count), count, "measuring each tensor")
        noises = [x.noise for x in measure_changes(interpreter, changes, samples)]
        of_tensor = dict(zip(tensors, noises, strict=False))
        of_constants = dict(zip(constants, noises[len(tensors) :], strict=True))
        wide = widened(self._ranges, self._extremes, self._extremes)
        costs = RaiseCosts(self._search.module, plan, wide, self._target)
        found: list[_Raise] = []
        self._base_cycles = costs.base
        ports = coded_ports(plan.model, self._scheme)
        for value, noise in of_tensor.items():
            if plan.codings[value].dtype == "int8" and value not in ports:
                operator = op.title if isinstance(op := value.owner, graph.LayerOp) else "input"
                found.append(
                    _Raise(plan.names[value], "int16", operator, noise, costs.in_int16(value))
                )
                of_tensor[value] *= _WIDE_NOISE
        for op in (op for op in plan.layers if op.result in plan.names):
            name, noise = plan.names[op.result], of_constants.get(op, 0)
            if name in self._int8_filters:
                found.append(_Raise(name, "int8", op.title, noise, costs.in_int8(op)))
                noise /= 256
            noise += of_tensor.get(op.result, 0)
            if op in constants or op.result in tensors:
                found.append(_Raise(name, "float32", op.title, noise, costs.in_float(op)))
        return found
