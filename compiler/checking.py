"""`--check-values`: after each pass, the IR must still compute what it did before."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..kernels import Array
from ..passes import changes_values
from ..support.errors import NpucError, blame
from ..support.samples import check_inputs, difference, random_inputs
from .interpreter import Trace, interpret, signature_of
from .interpreter.trace import LayerValues
from .running import Instrument

log = logging.getLogger("npuc.progress")

SAMPLES = 2


class ValuesChanged(NpucError):
    """A pass changed what a model computes, and had not declared that it may."""


@dataclass
class ValueCheck(Instrument):
    inputs: Sequence[Array] = ()
    """Seeded random ones serve if there are none."""
    seed: int = 0
    _samples: list[list[Array]] = field(default_factory=list[list[Array]])
    _traces: list[Trace] = field(default_factory=list[Trace])

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if number == 1:
            given = [check_inputs(signature_of(module), self.inputs)] if self.inputs else []
            self._start(module, given)

    def _start(self, module: ModuleOp, given: list[list[Array]]) -> None:
        ports = signature_of(module)
        self._samples = given or [random_inputs(ports, self.seed + n) for n in range(SAMPLES)]
        self._traces = interpret(module, self._samples)

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        ports = [(port.shape, port.dtype) for port in signature_of(module)]
        if ports != [(x.shape, x.dtype.name) for x in self._samples[0]]:
            if not changes_values(step):
                raise ValuesChanged(f"{step.name} changed the model's inputs")
            log.info("%s: changed the inputs, so seeded ones serve from here on", step.name)
            self._start(module, [])
            return
        with blame(f"{step.name} broke the program"):
            old, self._traces = self._traces, interpret(module, self._samples)
        pairs = list(zip(old, self._traces, strict=True))
        for before, after in pairs:
            change, last = _outputs_change(before, after)
            if not change:
                continue
            if not changes_values(step):
                layer = _first_change(before, after, last)
                where = f"first in layer {layer}; {change}" if layer else change
                raise ValuesChanged(f"{step.name} changed values, {where}")
            log.info("%s: changed values, as it declares that it may: %s", step.name, change)
            return
        log.info("%s: same values", step.name)


def _outputs_change(before: Trace, after: Trace) -> tuple[str, Iterable[int]]:
    """What changed, if anything did, and the layers that it comes from."""
    if list(before.outputs) != list(after.outputs):
        return f"the outputs are {list(after.outputs)}, not {list(before.outputs)}", ()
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


def _first_change(before: Trace, after: Trace, last: Iterable[int]) -> str:
    """Follow a change back from the layers `last`, until values appear that were there before.

    Passes fuse, rename, tile and transpose, so values match in any order and under any name.
    """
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
            return repr(after.layers[min(changed, key=lambda n: (not changed[n], n))].name)
    return ""
