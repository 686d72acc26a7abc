"""Widens ranges, so that clipping in earlier layers does not remove an output's top score."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter, Watcher
from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.concat_parts import head_tensors
from ..passes.quantize.ranges import Range
from ..passes.quantize.scale_sharing import width
from .sqnr import output_parts

_SLACK = 0.04
"""The fraction of a top score that clipping may remove. One code is always allowed."""
_OUTLIER = 8.0
"""A sample whose minimum is this many times that of all others is an outlier, and is ignored."""

Scores = Callable[[Array], Array]
"""Picks the scores out of a tensor."""


class _Run(NamedTuple):
    inputs: Sequence[Array]
    state: Mapping[SSAValue, Array]


class _Peak(NamedTuple):
    score: float
    low: float
    run: _Run

    @property
    def least_kept(self) -> float:
        return self.score - max(_SLACK * abs(self.score), width((self.low, self.score)) / 255)


def _foreground(shares: Array) -> Array:
    """Drop the background class, to which a detector's softmax gives nearly 1 everywhere."""
    rows = shares.reshape(-1, shares.shape[-1])
    return np.delete(rows, rows.sum(0).argmax(), 1)


class TopScores:
    """Holds the sample with the greatest value of each output and part.

    A rare object is a few values among millions, too few to weigh in any tensor's noise.
    """

    def __init__(self, interpreter: Interpreter[graph.ModelOp]) -> None:
        self._interpreter, head = interpreter, head_tensors(interpreter.model)
        self._scores: dict[SSAValue, list[Scores]] = {}
        for part in output_parts(interpreter.model):
            self._scores.setdefault(interpreter.outputs[part.position], []).append(part.pick)
        for op in ops_of(interpreter.model, graph.SoftmaxOp):
            if op.result in head and 1 < op.tensor.shape[-1] < op.tensor.spec.size:
                self._scores.setdefault(op.result, []).append(_foreground)
        self._best: dict[tuple[SSAValue, Scores], _Peak] = {}
        self._lows: dict[tuple[SSAValue, Scores], list[float]] = {}
        """The least values of the two samples that went lowest."""

    def watcher(self, inputs: Sequence[Array]) -> Watcher:
        """The callback that records the scores of the interpreter's next run."""
        run = _Run([np.array(x) for x in inputs], self._interpreter.state)

        def watch(value: SSAValue, array: Array) -> None:
            for pick in self._scores.get(value, ()) if array.dtype.kind == "f" else ():
                if np.isfinite(scores := pick(array)).all():
                    key, peak = (value, pick), _Peak(float(scores.max()), float(scores.min()), run)
                    self._lows[key] = sorted([*self._lows.get(key, ()), peak.low])[:2]
                    self._best[key] = max(self._best.get(key, peak), peak, key=lambda x: x.score)

        return watch

    def falls_short_of(self, other: "TopScores") -> bool:
        """Whether a best score is clearly below that of another form of the same model."""
        pairs = zip(self._best.values(), other._best.values(), strict=False)
        return any(own.score < wanted.least_kept for own, wanted in pairs)

    def widen(self, ranges: dict[SSAValue, Range]) -> None:
        """Widen ranges, from the outputs backwards, until clipping keeps the top scores."""
        outliers = {
            id(x.run) for key, x in self._best.items() if x.low < _OUTLIER * self._lows[key][-1] < 0
        }
        runs = {id(x.run): x.run for x in self._best.values() if id(x.run) not in outliers}
        for run in runs.values():
            wider, count = self._wider(run, ranges) if self._loses_score(run, ranges) else [], 1
            while wider:
                ranges |= wider[-count:]
                wider, count = wider[:-count] if self._loses_score(run, ranges) else [], 2 * count

    def _loses_score(self, run: _Run, ranges: Mapping[SSAValue, Range]) -> bool:
        lost: list[bool] = []

        def clipped(value: SSAValue, array: Array) -> Array:
            array = array.clip(*ranges[value]) if value in ranges else array
            for pick in self._scores.get(value, ()):
                if (best := self._best.get((value, pick))) and best.run is run:
                    lost.append(pick(array).max() < best.least_kept)
            return array

        self._interpreter.replay(*run, clipped)
        return any(lost)

    def _wider(self, run: _Run, ranges: Mapping[SSAValue, Range]) -> list[tuple[SSAValue, Range]]:
        """The ranges that this sample exceeds, widened to hold it, in the model's order."""
        found: list[tuple[SSAValue, Range]] = []

        def note(value: SSAValue, array: Array) -> Array:
            if span := ranges.get(value):
                wider = min(span[0], float(array.min())), max(span[1], float(array.max()))
                found.extend([(value, wider)] if wider != span else [])
            return array

        self._interpreter.replay(*run, note)
        return found
