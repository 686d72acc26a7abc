"""Migrates ranges that release 1 saved for a float16 model, whose casts had names of their own."""

from collections import Counter
from collections.abc import Collection
from typing import TypeVar

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from .ranges import REARRANGING, Ranges, tensor_names

T = TypeVar("T")
_Passing = REARRANGING | graph.CastOp


def _places(model: graph.ModelOp) -> dict[tuple[str, int], SSAValue]:
    """Each computed tensor by its last source layer, and by how far from that layer's end it is."""
    places, later = dict[tuple[str, int], SSAValue](), Counter[str]()
    for op in reversed(list(ops_of(model, graph.LayerOp))):
        if not isinstance(op, _Passing):
            layer = op.layer.rpartition(";")[2]
            places[layer, later[layer]] = op.result
            later[layer] += 1
    return places


def _copies(value: SSAValue) -> list[SSAValue]:
    """It, and all that is only cast or rearranged from it."""
    found = [value]
    for known in found:
        found += [x.operation.result for x in known.uses if isinstance(x.operation, _Passing)]
    return found


def rename_ranges(ranges: Ranges, cast: graph.ModelOp, model: graph.ModelOp) -> None:
    """If they are those of `cast`, give them the names of `model`, its form without the casts."""
    old = tensor_names(cast, lambda port: (*port.results, *port.operands)[0])
    new = tensor_names(model)
    if ranges.keys() <= set(new.values()) or not ranges.keys() <= set(old.values()):
        return
    places, inputs = _places(cast), (ops_of(x, graph.InputOp) for x in (model, cast))
    twins = [(a.result, b.result) for a, b in zip(*inputs, strict=True)]
    twins += [(x, places[place]) for place, x in _places(model).items() if place in places]
    names = {
        new[copy]: next((old[x] for x in _copies(twin) if x in old), "")
        for value, twin in twins
        for copy in _copies(value)
        if copy in new
    }
    own = {new[value] for value, _ in twins if value in new}

    def renamed(table: dict[str, T], wanted: Collection[str]) -> dict[str, T]:
        return {name: table[was] for name, was in names.items() if was in table and name in wanted}

    # A transposed copy has the same range, but other channels.
    ranges.gains, ranges.channels = renamed(ranges.gains, own), renamed(ranges.channels, own)
    spans = renamed(ranges, names)
    ranges.clear()
    ranges.update(spans)
