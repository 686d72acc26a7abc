"""`--check-values`: after each pass, the IR must still compute what it did before."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import graph
from ...dialects.structure import ops_of
from ...kernels import Array
from ...passes import changes_values
from ...passes.graph.canonicalize import Canonicalize
from ...passes.graph.fuse_qdq import FuseQdq
from ...simulator.inputs import Samples, check_inputs, first_that_runs, sample_sets
from ...support.errors import NpucError, error_context
from ...support.text import short_name
from .interpreter import Trace, Uninterpretable, interpret, signature_of
from .interpreter.boundaries import boundary_change
from .interpreter.changes import first_change, outputs_change
from .interpreter.trace import WeightedCall
from .manager import Instrument, run_passes

log = logging.getLogger("npuc.progress")


class ValuesChanged(NpucError):
    """A pass changed what a model computes, and had not declared that it may."""


@dataclass
class ValueCheck(Instrument):
    inputs: Sequence[Array] = ()
    """Seeded random ones serve if there are none."""
    seed: int = 0
    count: int | None = None
    """Of the seeded inputs, which then follow any that are given."""
    _samples: Samples = field(default_factory=Samples)
    _traces: list[Trace] = field(default_factory=list[Trace])
    _weighted: list[WeightedCall] = field(default_factory=list[WeightedCall])
    _unjudged: list[ModulePass] = field(default_factory=list[ModulePass])
    """The passes since the last IR that could be interpreted."""

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if number == 1:
            self._start(module, "the source")

    def _start(self, module: ModuleOp, subject: str) -> None:
        ports = signature_of(module)
        sets = sample_sets(ports, self.seed, self.count)
        if self.inputs:
            given = [check_inputs(ports, self.inputs)]
            sets = [given + seeded for seeded in sets] if self.count else [given]
        try:
            chosen, self._traces = first_that_runs(sets, partial(interpret, module))
            self._samples = sets[chosen]
            self._weighted = self._weighted_calls(module)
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
        with error_context(f"{name} broke the program"):
            try:
                old, self._traces = self._traces, interpret(module, self._samples)
            except Uninterpretable as error:
                log.info("%s: not checked yet, as %s", step.name, error)
                self._unjudged = steps
                return
        calls, self._weighted = self._weighted, self._weighted_calls(module)
        layer, change = _sampled_change(old, self._traces)
        if not change:
            layer, change = boundary_change(calls, self._weighted)
        if not change:
            log.info("%s: same values", " and ".join(s.name for s in steps))
        elif declared:
            log.info("%s: changed values, as it declares that it may: %s", name, change)
        else:
            where = f"first in layer {short_name(layer, 100)!r}; {change}" if layer else change
            raise ValuesChanged(f"{name} changed values, {where}")

    def _weighted_calls(self, module: ModuleOp) -> list[WeightedCall]:
        """ONNX's QDQ groups count as the integer layers that they will become."""
        traces = self._traces
        if any(op.ties == "even" for op in ops_of(module, graph.QuantizeOp)):
            with suppress(NpucError):
                run_passes(fused := module.clone(), [Canonicalize(), FuseQdq()])
                traces = interpret(fused, self._samples[:1])
        return list(traces[0].weighted)


def _sampled_change(old: Sequence[Trace], new: Sequence[Trace]) -> tuple[str, str]:
    """The layer in which the first change of an output begins, if that is known, and the change."""
    for before, after in zip(old, new, strict=True):
        change, last = outputs_change(before, after)
        if change:
            layer = first_change(before, after, last) if before.layers and after.layers else ""
            return layer, change
    return "", ""
