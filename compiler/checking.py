"""`--check-values`: after each pass, the IR must still compute what it did before."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..kernels import Array
from ..passes import changes_values
from ..support.errors import NpucError, blame
from ..support.samples import Samples, check_inputs, first_that_runs, sample_sets
from ..support.text import short_name
from .interpreter import Trace, Uninterpretable, interpret, signature_of
from .interpreter.changes import first_change, outputs_change
from .running import Instrument

log = logging.getLogger("npuc.progress")


class ValuesChanged(NpucError):
    """A pass changed what a model computes, and had not declared that it may."""


@dataclass
class ValueCheck(Instrument):
    inputs: Sequence[Array] = ()
    """Seeded random ones serve if there are none."""
    seed: int = 0
    _samples: Samples = field(default_factory=Samples)
    _traces: list[Trace] = field(default_factory=list[Trace])
    _unjudged: list[ModulePass] = field(default_factory=list[ModulePass])
    """The passes since the last IR that could be interpreted."""

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if number == 1:
            self._start(module, "the source")

    def _start(self, module: ModuleOp, subject: str) -> None:
        ports = signature_of(module)
        sets = (
            [[check_inputs(ports, self.inputs)]] if self.inputs else sample_sets(ports, self.seed)
        )
        try:
            chosen, self._traces = first_that_runs(sets, partial(interpret, module))
            self._samples = sets[chosen]
        except Uninterpretable as error:
            log.info("%s: not checked, as %s", subject, error)

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if not self._traces:
            self._start(module, step.name)
            if self._traces:
                log.info("%s: not checked; later passes are held to its values", step.name)
            return
        steps, self._unjudged = [*self._unjudged, step], []
        name, declared = " or ".join(s.name for s in steps), any(map(changes_values, steps))
        ports = [(port.shape, port.dtype) for port in signature_of(module)]
        if ports != [(x.shape, x.dtype.name) for x in self._samples[0]]:
            if not declared:
                raise ValuesChanged(f"{name} changed the model's inputs")
            log.info("%s: changed the inputs, so seeded ones serve from here on", name)
            self.inputs, self._traces = (), []
            self._start(module, step.name)
            return
        with blame(f"{name} broke the program"):
            try:
                old, self._traces = self._traces, interpret(module, self._samples)
            except Uninterpretable as error:
                log.info("%s: not checked yet, as %s", step.name, error)
                self._unjudged = steps
                return
        for before, after in zip(old, self._traces, strict=True):
            change, last = outputs_change(before, after)
            if change and declared:
                log.info("%s: changed values, as it declares that it may: %s", name, change)
                return
            if change:
                layer = short_name(first_change(before, after, last), 100)
                where = f"first in layer {layer!r}; {change}" if layer else change
                raise ValuesChanged(f"{name} changed values, {where}")
        log.info("%s: same values", " and ".join(s.name for s in steps))
