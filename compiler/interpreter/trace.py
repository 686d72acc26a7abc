"""What one interpreted run computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...kernels import Array, Kernel
from ...kernels.normalization import RealSoftmax
from ...kernels.reduction import ArgExtreme
from ...kernels.softmax import Softmax
from ...simulator.values import trim_open_output
from ...support.errors import NpucError


class Uninterpretable(NpucError):
    """An operation of a plugin's dialect names no kernel."""


Sources = frozenset[int]
"""The layers that a value comes from directly, as indices into `Trace.layers`."""


class LayerValues(NamedTuple):
    name: str
    values: Array
    sources: Sources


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

    def note_call(self, kernel: Kernel, inputs: Sequence[Array], sources: Sources) -> None:
        if isinstance(kernel, Softmax | RealSoftmax | ArgExtreme):
            self.scores.append(inputs[0].copy())
            self.score_sources |= sources

    def note_output(self, name: str, array: Array, sources: Sources, *, sizes: bool) -> None:
        if sizes:
            name, flat = self.outputs.popitem()
            array = trim_open_output(flat, array)
        self.outputs[name], self.output_sources[name] = array, sources
