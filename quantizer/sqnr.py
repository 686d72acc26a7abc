"""The signal to quantisation noise ratio (SQNR) of a quantised model's outputs."""

from collections.abc import Sequence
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
        self._powers = np.zeros((len(parts), 2))

    def add(self, expected: Sequence[Array], actual: Sequence[Array]) -> None:
        for powers, part in zip(self._powers, self._parts, strict=True):
            powers += _powers(part.pick(expected[part.position]), part.pick(actual[part.position]))

    @property
    def by_part(self) -> list[OutputError]:
        signal, noise = self._powers.T
        ratios = np.maximum(signal, 1e-30) / np.maximum(noise, 1e-200)
        decibels = 10 * np.log10(ratios.clip(1e-10, 10 ** (BEST_DB / 10)))
        pairs = zip(self._parts, decibels.tolist(), strict=True)
        return [OutputError(x.output, x.part, figure) for x, figure in pairs]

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
