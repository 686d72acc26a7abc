"""Choosing the method, equalisation and bias correction by their error on held-out samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..analysis.interpreter import Interpreter
from ..dialects import graph
from ..dialects.structure import container_of
from ..dialects.tensors import Tensor, tensor_of
from ..kernels import Array
from ..kernels.real import to_reals, to_steps
from ..kernels.rounding import NO_CLAMP, saturate
from ..passes.quantize.equalize import apply_gains, find_gains
from ..passes.quantize.plan import Scheme
from ..passes.quantize.quantize import quantize_module
from ..passes.quantize.ranges import Gains, Ranges
from ..reports.quantization import Trial
from ..support.progress import counted
from .calibrator import Calibration
from .methods import FORECAST, CalibrationMethod, Method
from .samples import Samples
from .sqnr import SqnrMeter, output_parts

_HELD_OUT_EVERY, _MOST_HELD_OUT = 4, 64
_MARGIN_DB = 8.0
"""A choice must lead by this many dB, divided by the number of held-out samples."""


class Choice(NamedTuple):
    equalization: float
    method: Method
    bias_correction: bool

    def as_trial(self, measured: SqnrMeter | None) -> Trial:
        worst: dict[str, Any] = asdict(measured.worst) if measured else {"sqnr_db": None}
        method = getattr(self.method, "value", FORECAST)
        return Trial(method, self.equalization, self.bias_correction, **worst)


def _as_port_takes(array: Array, port: Tensor) -> Array:
    if port.quant and array.dtype.kind == "f":
        codes = np.rint(to_steps(array, port.quant.scale)) + port.quant.zero_point
        return saturate(codes, NO_CLAMP, port.dtype).astype(port.dtype)
    return np.asarray(array, port.dtype)


def real_outputs(interpreter: Interpreter[graph.ModelOp], inputs: Sequence[Array]) -> list[Array]:
    inputs = list(map(_as_port_takes, inputs, map(tensor_of, interpreter.inputs)))
    quants = (tensor_of(value).quant for value in interpreter.outputs)
    return [
        to_reals(array, quant.scale, quant.zero_point) if quant else array
        for array, quant in zip(interpreter.run(inputs), quants, strict=True)
    ]


class Search:
    """Calibrates on most samples, and measures choices on the rest."""

    def __init__(
        self,
        module: ModuleOp,
        samples: Samples,
        scheme: Scheme,
        percentage: float,
        wide: bool = False,
    ) -> None:
        """With `wide`, the activations will have 16 bits."""
        self._wide = wide
        self.module, self.samples = module, samples
        self.scheme, self.percentage = scheme, percentage
        every = max(_HELD_OUT_EVERY, -(-len(samples) // _MOST_HELD_OUT))
        self.held_out = range(min(every, max(len(samples), 2)) - 1, len(samples), every)
        self.calibrations: dict[float, Calibration] = {}
        self.trials: dict[Choice, SqnrMeter] = {}
        self.model = container_of(module, graph.ModelOp)
        self.parts = output_parts(self.model)
        self.gains: dict[float, Gains] = {0: {}}

    def part(self, held_out: bool) -> Iterator[list[Array]]:
        return (x for n, x in enumerate(self.samples) if (n in self.held_out) == held_out)

    def calibration(self, strength: float) -> Calibration:
        """Calibrate on all but the held-out samples, after equalising by `strength`."""
        if strength not in self.calibrations:
            module = self.module
            if strength:
                peaks = self.calibration(0).ranges(CalibrationMethod.MIN_MAX_ASYM)
                model = container_of(module := module.clone(), graph.ModelOp)
                self.gains[strength] = find_gains(model, peaks, strength, self._wide)
                apply_gains(module, self.gains[strength])
            calibration = self.calibrations[strength] = Calibration(module)
            title = f"calibrating, equalised by {strength:g}" if strength else "calibrating"
            for inputs in counted(self.part(False), len(self.samples) - len(self.held_out), title):
                calibration.add(inputs)
        return self.calibrations[strength]

    def ranges(self, choice: Choice) -> Ranges:
        ranges = self.calibration(choice.equalization).ranges(choice.method, self.percentage)
        ranges.gains = self.gains[choice.equalization]
        return ranges

    def finish(self, choice: Choice) -> Ranges:
        """The final ranges, for which the held-out samples join the calibration."""
        strength = choice.equalization
        plain, chosen = self.calibration(0), self.calibration(strength)
        for inputs in self.part(True):
            for calibration in {plain, chosen}:
                calibration.add(inputs)
        if chosen.top_scores.falls_short_of(plain.top_scores):
            # An equalised ReLU6 clips what only they reach, so they must shape the gains too.
            del self.calibrations[strength]
            for inputs in self.part(True):
                self.calibration(strength).add(inputs)
        return self.ranges(choice)

    def candidate(self, ranges: Ranges, scheme: Scheme) -> Interpreter[graph.ModelOp]:
        quantize_module(module := self.module.clone(), ranges, scheme)
        return Interpreter.of_graph(module)

    def measure(self, choices: Sequence[Choice]) -> list[SqnrMeter]:
        """The SQNR of each choice on the held-out samples."""
        candidates = [
            self.candidate(self.ranges(x), replace(self.scheme, bias_correction=x.bias_correction))
            for x in choices
        ]
        return self.errors(candidates) if choices else []

    def errors(self, candidates: Sequence[Interpreter[graph.ModelOp]]) -> list[SqnrMeter]:
        """The SQNR of each quantised model on the held-out samples."""
        found = [SqnrMeter(self.parts) for _ in candidates]
        exact = Interpreter.of_graph(self.module)
        for inputs in counted(self.part(True), len(self.held_out), "measuring"):
            expected = real_outputs(exact, inputs)
            for candidate, meter in zip(candidates, found, strict=True):
                meter.add(expected, real_outputs(candidate, inputs))
        return found

    def best(self, choices: Sequence[Choice]) -> Choice:
        """The first choice, unless another clearly beats it on the worst output or part."""
        fresh = [choice for choice in dict.fromkeys(choices) if choice not in self.trials]
        self.trials |= zip(fresh, self.measure(fresh), strict=True)
        worst = {x: self.trials[x].worst.sqnr_db for x in choices}
        # A part that no choice helps must not keep the others from gaining.
        means = {x: self.trials[x].mean for x in choices if worst[x] >= worst[choices[0]]}
        for figures in (worst, means):
            leader = max(figures, key=figures.__getitem__)
            if figures[leader] - figures[choices[0]] > _MARGIN_DB / len(self.held_out):
                return leader
        return choices[0]

    def choose(self, first: Choice, options: Mapping[str, Sequence[Any]]) -> Choice:
        """A greedy search: choose each option in turn, keeping the earlier choices."""
        for option, values in options.items() if self.held_out else ():
            first = self.best([first, *(first._replace(**{option: value}) for value in values)])
        return first
