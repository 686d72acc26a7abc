"""A decoder is calibrated once, and then quantised alike at the shapes of prefill and decode."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ...dialects.structure import container_of
from ...frontends import write_model
from ...kernels import Shape
from ...passes.quantize.quantize import quantize_module
from ...passes.quantize.ranges import REARRANGING, Ranges, tensor_names
from ...quantizer.automatic import quantize_model
from ...quantizer.models import prepared
from ...support.errors import InvalidInput
from ...support.files import Source
from .ports import input_shapes, token_inputs

T = TypeVar("T")
_MOST_WINDOWS = 64


def _names_by_origin(module: ModuleOp) -> dict[tuple[str, str, int], str]:
    """A name depends on the reshapes that a shape needs. A tensor's last source layer does not."""
    found, counts = dict[tuple[str, str, int], str](), Counter[tuple[str, str]]()
    for value, name in tensor_names(container_of(module, graph.ModelOp)).items():
        if not isinstance(op := value.owner, graph.ComputeOp):
            found[name, "", 0] = name
        elif not isinstance(op, REARRANGING):
            counts[origin := (op.layer.rpartition(";")[2], op.title)] += 1
            found[*origin, counts[origin]] = name
    return found


class CalibratedDecoder:
    def __init__(
        self,
        model: Source,
        data: bytes,
        tokens: Sequence[int],
        context: int,
        options: Mapping[str, Any],
    ) -> None:
        """Each sample fills the whole context in one run, so it needs no cache."""
        starts = range(0, len(tokens) - context + 1, context)[:_MOST_WINDOWS]
        if not starts:
            size = f"{len(tokens):,} tokens, and needs {context:,}"
            raise InvalidInput(f"the calibration text has {size}")
        shapes = input_shapes(data, context, 1)
        empty = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        samples = [empty | token_inputs(tokens[n : n + context], 0, 1) for n in starts]
        settings: dict[str, Any] = {"activations": "int16", **options, "input_shape": shapes}
        result = quantize_model(model, samples, **settings)
        self._model, self._ranges, self._scheme = model, result.ranges, result.scheme
        self._names, self.report = _names_by_origin(prepared(model, shapes)), result.report

    def quantized(self, shapes: Mapping[str, Shape]) -> bytes:
        module = prepared(self._model, shapes)
        pairs = _names_by_origin(module).items()
        old = {name: self._names[origin] for origin, name in pairs if origin in self._names}

        def renamed(table: Mapping[str, T]) -> dict[str, T]:
            return {name: table[was] for name, was in old.items() if was in table}

        ranges, known = Ranges(renamed(self._ranges)), self._ranges
        ranges.types, ranges.gains = renamed(known.types), renamed(known.gains)
        ranges.channels = renamed(known.channels)
        quantize_module(
            module, ranges, replace(self._scheme, filters=renamed(self._scheme.filters))
        )
        return write_model(module, "onnx", signed_weights=True)
