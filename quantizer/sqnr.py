"""The signal to quantisation noise ratio (SQNR) of a quantised model's outputs."""

from collections.abc import Sequence
from math import log10
from typing import NamedTuple

import numpy as np

from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.concat_parts import Parts
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.ranges import tensor_names
from ..reports.quantization import OutputError

BEST_DB = 100.0
"""The SQNR that is reported when there is no error."""
POOR_DB = 10.0
"""An SQNR below this gets a warning."""
_STANDARD_ERRORS = {2: 12.7, 3: 4.3, 4: 3.2}
"""The margin by which a measured noise is raised, to hold for other samples too. It is 3, or for
these few samples the 97.5th percentile of Student's t."""
_MARGIN_DB = 2.0
"""Held-out samples often resemble the calibration's more than new data does, as crops do."""


def decibels(noise: float) -> float:
    """The SQNR for a noise that is this share of the signal."""
    return min(max(-10 * log10(max(noise, 1e-200)), -BEST_DB), BEST_DB) + 0.0  # Never -0.0.


class OutputPart(NamedTuple):
    """A whole output, or one part of a concatenated one."""

    position: int
    output: str
    part: str | None
    elements: Array | slice
    """The positions of its elements in the flattened output."""

    def pick(self, output: Array) -> Array:
        return output.reshape(-1)[self.elements]


def output_parts(model: graph.ModelOp) -> list[OutputPart]:
    parts, names, found = Parts(model), tensor_names(model), list[OutputPart]()
    for position, op in enumerate(ops_of(model, graph.OutputOp)):
        value = port_value(op)
        numbers = parts.within(value) if value in parts.labels else []
        if len(numbers) < 2:
            found.append(OutputPart(position, op.port, None, slice(None)))
            continue
        for number in numbers:
            elements = np.flatnonzero(parts.labels[value] == number)
            name = parts.by_number[number].name(names)
            found.append(OutputPart(position, op.port, name, elements))
    return found


class SqnrMeter:
    """The signal to quantisation noise ratio of each part, over all samples so far."""

    def __init__(self, parts: Sequence[OutputPart]) -> None:
        self._parts = parts
        self._powers: list[list[tuple[float, float]]] = []
        """Those of signal and noise, by sample and by part."""

    def add(self, expected: Sequence[Array], actual: Sequence[Array]) -> None:
        self._powers.append(
            [_powers(x.pick(expected[x.position]), x.pick(actual[x.position])) for x in self._parts]
        )

    def _noises(self, standard_errors: float = 0) -> list[float]:
        signals, noises = np.array(self._powers).reshape(-1, len(self._parts), 2).T
        total, count = signals.sum(1).clip(1e-30), len(self._powers)
        shares = noises.sum(1) / total
        misses = (noises - shares[:, None] * signals) / total[:, None]
        errors = np.sqrt((misses**2).sum(1) * count / max(count - 1, 1))
        return (shares + standard_errors * errors).tolist()

    @property
    def by_part(self) -> list[OutputError]:
        pairs = zip(self._parts, self._noises(), strict=True)
        return [OutputError(x.output, x.part, decibels(noise)) for x, noise in pairs]

    @property
    def noise(self) -> float:
        """The worst part's, as a share of its signal."""
        return 10 ** (-self.worst.sqnr_db / 10)

    @property
    def assured_db(self) -> float:
        """What other samples of the same kind will reach, given how much these differ."""
        noise = max(self._noises(_STANDARD_ERRORS.get(len(self._powers), 3)))
        return decibels(noise * 10 ** (_MARGIN_DB / 10))

    @property
    def worst(self) -> OutputError:
        return min(self.by_part, key=lambda x: x.sqnr_db)

    @property
    def mean(self) -> float:
        """The mean SQNR of the parts that have any error. Each part has the same weight."""
        return float(np.mean([x.sqnr_db for x in self.by_part if x.sqnr_db < BEST_DB] or [BEST_DB]))


def _powers(expected: Array, actual: Array) -> tuple[float, float]:
    """The power of signal and noise. For integers, such as indices, each mismatch counts 1."""
    if expected.dtype.kind != "f":
        return expected.size, int(np.count_nonzero(expected != actual))
    known = np.isfinite(expected)
    signal, got = expected[known].astype(np.float64), actual[known].astype(np.float64)
    noise = np.nan_to_num(got, nan=1e30, posinf=1e30, neginf=-1e30) - signal
    return float(signal @ signal), float(noise @ noise)
