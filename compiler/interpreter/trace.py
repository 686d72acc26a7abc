"""What one interpreted run computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...kernels import Array, Kernel
from ...kernels.normalization import RealSoftmax
from ...kernels.reduction import ArgExtreme
from ...kernels.softmax import Softmax
from ...simulator.values import trim_open_output


@dataclass
class Trace:
    outputs: dict[str, Array] = field(default_factory=dict[str, Array])
    layers: list[tuple[str, Array]] = field(default_factory=list[tuple[str, Array]])
    """Each result with its layer's name, in the order of computing."""
    scores: list[Array] = field(default_factory=list[Array])
    """What went into each softmax and arg max. Their results hide most changes to it."""

    def note_call(self, kernel: Kernel, inputs: Sequence[Array]) -> None:
        if isinstance(kernel, Softmax | RealSoftmax | ArgExtreme):
            self.scores.append(inputs[0].copy())

    def note_output(self, name: str, array: Array, *, sizes: bool) -> None:
        if sizes and self.outputs:
            name, flat = self.outputs.popitem()
            array = trim_open_output(flat, array)
        self.outputs[name] = array
