"""How much work a foreign operator does, as far as its piece of the source model tells."""

from contextlib import suppress
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.ops import tensors_of
from ..dialects.structure import ops_of

_MOST = 1 << 56
"""A larger count, as of a loop that is meant to exit early, is treated as unknown."""


class Count(NamedTuple):
    macs: int = 0
    operations: int = 0
    """The element operations other than multiply-accumulates."""

    def plus(self, other: "Count", times: int = 1) -> "Count":
        return Count(self.macs + other.macs * times, self.operations + other.operations * times)


class UnknownWork(Exception):
    """An operator that is not known, or a size or a number of iterations that depends on values."""


def count_foreign_work(module: ModuleOp) -> ModuleOp:
    """Give each foreign operator its `macs` and `operations`, where they can be known."""
    for op in ops_of(module, graph.ForeignOp):
        model = op.model.array("uint8").tobytes()
        with suppress(UnknownWork):
            if op.runtime == "litert":
                from .tflite.work import count_tflite

                count = count_tflite(model)
            else:
                from .onnx.work import count_onnx

                results = [] if op.open_results else [x.shape for x in tensors_of(op.results)]
                count = count_onnx(model, results)
            if max(count) < _MOST:
                op.macs, op.operations = count
    return module
