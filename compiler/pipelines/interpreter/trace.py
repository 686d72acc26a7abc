"""What one interpreted run computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from ....kernels import Array, Kernel, Shape
from ....kernels.accumulating import Accumulating
from ....kernels.convolution import Dense, DepthwiseConv, Weighted
from ....kernels.normalization import RealSoftmax
from ....kernels.reduction import ArgExtreme
from ....kernels.softmax import Softmax
from ....simulator.values import trim_open_output

Sources = frozenset[int]
"""The layers that a value comes from directly, as indices into `Trace.layers`."""


class LayerValues(NamedTuple):
    name: str
    values: Array
    sources: Sources


class WeightedCall(NamedTuple):
    """A quantised convolution or dense layer, as the dense layer that each of its outputs is."""

    layer: str
    kernel: Dense
    input_type: str
    output_type: str
    stored: tuple[tuple[Shape, str, bytes], ...]

    @staticmethod
    def of(layer: str, kernel: Weighted, inputs: Sequence[Array], output: Array) -> "WeightedCall":
        x, weights, bias, scales = inputs[0], kernel.decode_weights(inputs[1]), *inputs[2:]
        filters = np.moveaxis(weights, 3, 0) if isinstance(kernel, DepthwiseConv) else weights
        arrays = filters.reshape(len(bias), -1), bias, scales
        dense = Dense(**{item.name: getattr(kernel, item.name) for item in fields(Weighted)})
        stored = tuple((array.shape, array.dtype.name, array.tobytes()) for array in arrays)
        return WeightedCall(layer, dense, x.dtype.name, output.dtype.name, stored)

    def constants(self) -> list[Array]:
        """The weights with a row for each channel, the bias and the scale table."""
        return [np.frombuffer(data, dtype).reshape(shape) for shape, dtype, data in self.stored]


@dataclass
class Trace:
    outputs: dict[str, Array] = field(default_factory=dict[str, Array])
    codings: dict[str, tuple[float, int]] = field(default_factory=dict[str, tuple[float, int]])
    """The scale and zero point of each port, by its description: `output 'y'`."""
    output_sources: dict[str, Sources] = field(default_factory=dict[str, Sources])
    layers: list[LayerValues] = field(default_factory=list[LayerValues])
    """Each result, in the order of computing."""
    declared_layers: bool = False
    """Whether the layers are those of a `lir.program`, which its passes leave as they are."""
    scores: list[Array] = field(default_factory=list[Array])
    """What went into each softmax and arg max. Their results hide most changes to it."""
    score_sources: set[int] = field(default_factory=set[int])
    weighted: dict[WeightedCall, None] = field(default_factory=dict[WeightedCall, None])
    """In the order of computing."""

    def note_call(
        self, layer: str, kernel: Kernel, inputs: Sequence[Array], output: Array, sources: Sources
    ) -> None:
        whole = not isinstance(kernel, Accumulating)  # A part of a sum has no rounding to judge.
        if isinstance(kernel, Weighted) and whole and output.dtype.kind != "f" and inputs[1].size:
            self.weighted[WeightedCall.of(layer, kernel, inputs, output)] = None
        self.note_scores(kernel, inputs, sources)

    def note_scores(self, kernel: Kernel, inputs: Sequence[Array], sources: Sources) -> None:
        if isinstance(kernel, Softmax | RealSoftmax | ArgExtreme):
            self.scores.append(inputs[0].copy())
            self.score_sources |= sources

    def note_output(self, name: str, array: Array, sources: Sources, *, sizes: bool) -> None:
        if sizes:
            name, flat = self.outputs.popitem()
            array = trim_open_output(flat, array)
        self.outputs[name], self.output_sources[name] = array, sources
