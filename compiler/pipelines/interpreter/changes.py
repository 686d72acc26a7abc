"""What differs between two runs, and in which layer that begins."""

from collections.abc import Collection

import numpy as np

from ....kernels import Array
from ....simulator.inputs import difference
from .trace import LayerValues, Trace


def outputs_change(before: Trace, after: Trace) -> tuple[str, Collection[int]]:
    """What changed, if anything did, and the layers that it comes from."""
    if list(before.outputs) != list(after.outputs):
        return f"the outputs are {list(after.outputs)}, not {list(before.outputs)}", ()
    for port, old in before.codings.items():
        new = after.codings.get(port, old)
        if old[0] and new != old:  # An ONNX port learns its scale only once its group is fused.
            change = "{} has scale {:.9g} and zero point {}, not {:.9g} and {}"
            return change.format(port, *new, *old), ()
    for name, expected in before.outputs.items():
        if change := difference(after.outputs[name], expected):
            return f"output {name!r} {change}", after.output_sources[name]
    if before.scores and after.scores:
        old, new = (_sorted(np.concatenate(list(map(_flat, t.scores)))) for t in (before, after))
        if (old.size, old.dtype) == (new.size, new.dtype) and difference(new, old):
            hidden = "the scores changed, although a softmax or arg max hides that on these inputs"
            return hidden, after.score_sources
    return "", ()


def _sorted(values: Array) -> Array:
    return np.sort(values, axis=None)


def _flat(values: Array) -> Array:
    return values.reshape(-1)


def first_change(before: Trace, after: Trace, last: Collection[int]) -> str:
    """Follow a change back from the layers `last`, until values appear that were there before.

    Passes fuse, rename, tile and transpose, so values match in any order and under any name.
    """
    if last and before.declared_layers and after.declared_layers and (lost := _lost(before, after)):
        return lost
    old: dict[tuple[int, str], list[LayerValues]] = {}
    for layer in before.layers:
        old.setdefault((layer.values.size, layer.values.dtype.name), []).append(layer)
    for arrange in (_sorted, _flat):
        changed: dict[int, bool] = {}  # Whether the layer has an earlier self to differ from.
        pending = list(last)
        while pending:
            name, values, sources = after.layers[number := pending.pop()]
            alike, new = old.get((values.size, values.dtype.name), []), arrange(values)
            if number not in changed and all(difference(new, arrange(x.values)) for x in alike):
                parts = set(name.split(";"))
                changed[number] = any(parts & set(x.name.split(";")) for x in alike)
                pending += sources
        if changed:
            return after.layers[min(changed, key=lambda n: (not changed[n], n))].name
    return ""


def _lost(before: Trace, after: Trace) -> str:
    """The first layer that no longer computes its values, or not all of them."""
    namesakes: dict[str, list[Array]] = {}
    for layer in after.layers:
        namesakes.setdefault(layer.name, []).append(_sorted(layer.values))
    for name, values, _ in before.layers:
        if all(difference(new, _sorted(values)) for new in namesakes.get(name, ())):
            return name
    return ""
