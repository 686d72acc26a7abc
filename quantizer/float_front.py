"""Preprocessing inside a model, such as the logarithm of a spectrum, is often lost in 8 bits.

The host must convert a float input anyway, so it can compute the first layers without another trip.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..analysis.islands import layers_before, macs_of
from ..dialects import graph
from ..dialects.structure import ops_of
from ..passes.quantize.integer_forms import only_selects
from ..passes.quantize.ranges import tensor_names
from .search import Choice, Search
from .sqnr import SqnrMeter

_STEEP = ("log", "sqrt", "rsqrt", "div", "pow", "reciprocal")
_MOST_MAC_SHARE = 0.25
_GOOD_DB, _LEAST_GAIN_DB = 25.0, 3.0


def _with_sources(layers: set[graph.ComputeOp], op: graph.ComputeOp) -> set[graph.ComputeOp]:
    known, found = [op], layers | {op}
    for layer in known:
        known += (fresh := [x for x in dict.fromkeys(layers_before(layer)) if x not in found])
        found.update(fresh)
    return found


def _fronts(model: graph.ModelOp) -> Iterator[set[graph.ComputeOp]]:
    """The layers before any product, and then also all that lead to an early steep function."""
    macs = {op: macs_of(op, op.invocation()) for op in ops_of(model, graph.LayerOp)}
    front, budget = set[graph.ComputeOp](), _MOST_MAC_SHARE * sum(macs.values())
    for op in macs:
        if not macs[op] and front.issuperset(layers_before(op)):
            front.add(op)
    wider = front
    for op in (op for op in macs if op.title in _STEEP):
        widest = _with_sources(wider, op)
        if sum(n for x, n in macs.items() if x in widest) > budget:
            break
        wider = widest
    if budget:
        yield from [front] if wider == front else [front, wider]


def float_front(search: Search, choice: Choice, measured: SqnrMeter) -> tuple[list[str], SqnrMeter]:
    """The results of the first layers, if keeping those float clearly helps a poor model."""
    names, best = tensor_names(search.model), list[str]()
    scheme = replace(search.scheme, bias_correction=choice.bias_correction)
    for front in _fronts(search.model):
        layers = [op for op in front if isinstance(op, graph.LayerOp) and not only_selects(op)]
        kept = sorted(names[op.result] for op in layers if op.result in names)
        if kept and measured.worst.sqnr_db < _GOOD_DB:
            ranges = search.ranges(choice)
            ranges.floats.update(kept)
            (meter,) = search.errors([search.candidate(ranges, scheme)])
            if meter.worst.sqnr_db >= measured.worst.sqnr_db + _LEAST_GAIN_DB:
                best, measured = kept, meter
    return best, measured
