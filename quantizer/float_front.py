"""Preprocessing inside a model, such as the logarithm of a spectrum, is often lost in 8 bits.

The host must convert a float input anyway, so it can compute the first layers without another trip.
"""

from collections.abc import Iterator
from math import inf

from xdsl.ir import Operation

from ..analysis.islands import layers_before, macs_of
from ..dialects import graph
from ..dialects.structure import ops_of
from ..passes.quantize.integer_forms import only_selects
from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Ranges, tensor_names
from .search import Search

_STEEP = ("log", "sqrt", "rsqrt", "div", "pow", "reciprocal")
_MOST_MAC_SHARE = 0.25
_GOOD_DB, _LEAST_GAIN_DB = 25.0, 3.0


def _fronts(model: graph.ModelOp) -> Iterator[set[graph.ComputeOp]]:
    """The layers before any product, and then also all that lead to an early steep function."""
    macs = {op: macs_of(op, op.invocation()) for op in ops_of(model, graph.LayerOp)}
    front = set[graph.ComputeOp]()
    for op in macs:
        if not macs[op] and front.issuperset(layers_before(op)):
            front.add(op)
    if any(macs.values()):
        yield set(front)
    budget, wider = _MOST_MAC_SHARE * sum(macs.values()), front
    for steep in (op for op in macs if op.title in _STEEP and op not in front):
        known: list[graph.ComputeOp] = [steep]
        seen: set[Operation] = {steep, *wider}
        for op in known:
            known += (fresh := [x for x in dict.fromkeys(layers_before(op)) if x not in seen])
            seen.update(fresh)
        if sum(macs.get(op, inf) for op in {*wider, *known}) > budget:  # pyright: ignore
            break
        wider = {*wider, *known}
    if wider != front:
        yield wider | {op for op in macs if not macs[op] and _leads_on(op, wider)}


def _leads_on(op: graph.LayerOp, front: set[graph.ComputeOp]) -> bool:
    return front.issuperset(layers_before(op))


def float_front(search: Search, ranges: Ranges, scheme: Scheme, sqnr_db: float) -> list[str]:
    """The results of the first layers, if keeping those float clearly helps a poor model."""
    names, best = tensor_names(search.model), list[str]()
    for front in _fronts(search.model):
        layers = [op for op in front if isinstance(op, graph.LayerOp) and not only_selects(op)]
        kept = sorted(names[op.result] for op in layers if op.result in names)
        if kept and sqnr_db < _GOOD_DB:
            (tried := Ranges(ranges)).types |= dict.fromkeys(kept, "float32")
            (meter,) = search.errors([search.candidate(tried, scheme)])
            if meter.worst.sqnr_db >= sqnr_db + _LEAST_GAIN_DB:
                best, sqnr_db = kept, meter.worst.sqnr_db
    return best
