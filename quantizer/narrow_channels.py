"""Finds output channels that are too small for the output's scale, in outputs without parts."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter
from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Ranges, tensor_names
from ..reports.quantization import OutputError
from .search import Search, real_outputs
from .sqnr import POOR_DB

_SAMPLES = 8
_NARROW = 32
"""A channel this many times smaller than its output gets fewer than 8 codes."""
_DEAD = 1e-6
"""A channel below this share of its output holds nothing."""
_FEWEST_VALUES = 4
"""The fewest values on which to judge a channel. Fewer may all be small by chance."""
_WORTH_FLOAT = 10
"""How many times less noise the lost channels must get for layers to leave the NPU."""


class _Channel(NamedTuple):
    position: int
    axis: int
    number: int

    def pick(self, outputs: Sequence[Array]) -> Array:
        return outputs[self.position][(slice(None),) * self.axis + (self.number, ...)]


class NarrowChannels:
    """An output's narrow channels. Every axis is searched, as the layout is not known."""

    def __init__(self, search: Search) -> None:
        self._search, exact = search, Interpreter.of_graph(search.module)
        self._model = exact.model
        self._ports = list(ops_of(exact.model, graph.OutputOp))
        self._samples = list(islice(search.samples, _SAMPLES))
        self._expected = [real_outputs(exact, inputs) for inputs in self._samples]
        self._judged: list[Array] = []
        """For each output, the elements that count."""
        self._channels = [x for n in range(len(self._ports)) for x in self._narrow(n)]
        self._signal = self._powers(self._expected)

    def _narrow(self, position: int) -> Iterator[_Channel]:
        values = np.stack([outputs[position] for outputs in self._expected])
        judged = np.asarray(np.isfinite(values).all(0) & (values.dtype.kind == "f"))
        for part in (x for x in self._search.parts if x.position == position and judged.any()):
            own = values.reshape(len(values), -1)[:, part.elements]
            if own.min() >= 0 and own.max() <= 1:  # The score of an absent class is rightly 0.
                judged.flat[part.elements] = False
        self._judged.append(judged)
        if not judged.any():
            return
        peaks = np.where(judged, np.abs(values).max(0), 0)
        for axis, size in enumerate(peaks.shape):
            own = np.moveaxis(peaks, axis, 0).reshape(size, -1).max(1)
            narrow = (own > own.max() * _DEAD) & (own < own.max() / _NARROW)
            if values.size >= _FEWEST_VALUES * size:
                yield from (_Channel(position, axis, n) for n in np.flatnonzero(narrow).tolist())

    def _powers(self, runs: Sequence[Sequence[Array]]) -> Array:
        powers = np.zeros(len(self._channels))
        for outputs in runs:
            own = [x.pick(outputs)[x.pick(self._judged)] for x in self._channels]
            powers += [np.square(x, dtype=np.float64).sum() for x in own]
        return powers

    def _noise(self, ranges: Ranges, scheme: Scheme) -> Array:
        if not self._channels:
            return np.zeros(0)
        candidate, errors = self._search.candidate(ranges, scheme), list[list[Array]]()
        for inputs, expected in zip(self._samples, self._expected, strict=True):
            pairs = zip(real_outputs(candidate, inputs), expected, strict=True)
            with np.errstate(invalid="ignore"):
                errors.append([np.subtract(x, y, dtype=np.float64) for x, y in pairs])
        return self._powers(errors)

    def _is_lost(self, noise: Array) -> Array:
        return noise * 10 ** (POOR_DB / 10) > self._signal

    def lost(self, ranges: Ranges, scheme: Scheme) -> list[OutputError]:
        """The lost channels, worst first. Adjacent ones are reported as one slice."""
        noise, runs = self._noise(ranges, scheme), list[list[int]]()
        for n in np.flatnonzero(self._is_lost(noise)).tolist():
            own = self._channels[n]
            if not runs or self._channels[runs[-1][-1]] != own._replace(number=own.number - 1):
                runs.append([])
            runs[-1].append(n)
        found: list[OutputError] = []
        for run in runs:
            position, axis, first = self._channels[run[0]]
            decibels = float(10 * np.log10(self._signal[run].sum() / noise[run].sum()))
            where = f"[{':, ' * axis}{first}:{first + len(run)}]"
            found.append(OutputError(self._ports[position].port, where, decibels))
        return sorted(found, key=lambda x: x.sqnr_db)

    def rescued(self, ranges: Ranges, scheme: Scheme) -> Ranges:
        """The ranges without the last few tensors, which stay float, if that saves channels."""
        noise = self._noise(ranges, scheme)
        if not (lost := self._is_lost(noise)).any():
            return ranges
        positions = sorted({self._channels[n].position for n in np.flatnonzero(lost).tolist()})
        names = tensor_names(self._model)
        tail = [names.get(x) for x in _tail([port_value(self._ports[n]) for n in positions])]

        def without(count: int) -> Ranges:
            fewer = Ranges(ranges)
            for name in filter(None, tail[:count]):
                fewer.pop(name, None)
            return fewer

        def left(count: int) -> float:
            return float(self._noise(without(count), scheme)[lost].sum())

        if not tail or (least := left(len(tail))) * _WORTH_FLOAT > noise[lost].sum():
            return ranges
        return without(bisect_left(range(len(tail)), True, key=lambda n: left(n) <= 4 * least))


def _tail(outputs: Sequence[SSAValue]) -> list[SSAValue]:
    """From the outputs backwards, tensors that no convolution or matrix product makes or reads."""
    met, found = list(outputs), list[SSAValue]()
    for value in met:
        around = value.owner, *(use.operation for use in value.uses)
        heavy = any(isinstance(op, graph.WeightedOp | graph.MatMulOp) for op in around)
        if isinstance(value.owner, graph.LayerOp) and not heavy and value not in found:
            found.append(value)
            met += value.owner.operands
    return found
