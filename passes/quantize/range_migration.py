"""Migrates ranges that release 1 saved for a model whose tensors had other names then.

A float16 model had a cast around each layer. An operator that was foreign had one name, for its
result, which is now the name of the first of its steps.
"""

from collections import Counter
from collections.abc import Collection
from typing import TypeVar

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from .ranges import REARRANGING, Ranges, tensor_names

T = TypeVar("T")
_Passing = REARRANGING | graph.CastOp


def _places(model: graph.ModelOp) -> dict[tuple[str, int], SSAValue]:
    """Each computed tensor by its last source layer, and by how far from that layer's end it is."""
    places, later = dict[tuple[str, int], SSAValue](), Counter[str]()
    for op in reversed(list(ops_of(model, graph.ComputeOp))):
        if op.results and not isinstance(op, _Passing):
            layers = op.layer.split(";")
            places[layers[-1], later[layers[-1]]] = op.results[0]
            later.update(set(layers))
    return places


def _copies(value: SSAValue) -> list[SSAValue]:
    """The value, and all values that are only casts or rearrangements of it."""
    found = [value]
    for known in found:
        found += [x.operation.result for x in known.uses if isinstance(x.operation, _Passing)]
    return found


def _fit_better(ranges: Ranges, old: set[str], new: set[str]) -> bool:
    """Whether the ranges fit the old names better. Reshapes and transposes may be unknown."""
    known = all("/reshape" in name or "/transpose" in name for name in ranges.keys() - old)
    return known and len(ranges.keys() ^ old) < len(ranges.keys() ^ new)


def rename_ranges(ranges: Ranges, earlier: graph.ModelOp, model: graph.ModelOp) -> None:
    """If the ranges use the tensor names of `earlier`, rename them to those of `model`."""
    old = tensor_names(earlier, lambda port: (*port.results, *port.operands)[0])
    new = tensor_names(model)
    if not _fit_better(ranges, set(old.values()), set(new.values())):
        return
    places, inputs = _places(earlier), (ops_of(x, graph.InputOp) for x in (model, earlier))
    twins = [(a.result, b.result) for a, b in zip(*inputs, strict=True)]
    twins += [(x, places[place]) for place, x in _places(model).items() if place in places]
    names = {
        new[copy]: next((old[x] for x in _copies(twin) if x in old), "")
        for value, twin in twins
        for copy in _copies(value)
        if copy in new
    }
    own = {new[a] for a, b in twins if a in new and tensor_of(a).shape == tensor_of(b).shape}

    def renamed(table: dict[str, T], wanted: Collection[str]) -> dict[str, T]:
        return {name: table[was] for name, was in names.items() if was in table and name in wanted}

    # A transposed copy has the same range, but other channels.
    ranges.gains, ranges.channels = renamed(ranges.gains, own), renamed(ranges.channels, own)
    spans = renamed(ranges, names)
    ranges.clear()
    ranges.update(spans)
