"""A decoder is calibrated once, and then quantised alike at the shapes of prefill and decode."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ...dialects.structure import container_of
from ...frontends import write_model
from ...kernels import Shape
from ...passes.quantize.quantize import quantize_module
from ...passes.quantize.ranges import REARRANGING, renamed, tensor_names
from ...quantizer.automatic import quantize_model
from ...quantizer.models import prepared
from ...quantizer.precision import LEAST_SAMPLES
from ...support.errors import InvalidInput
from ...support.files import Source
from .ports import input_shapes, token_inputs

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
        if len(starts) < (least := 1 if options.get("min_snr") is None else LEAST_SAMPLES):
            size = f"{len(tokens):,} tokens, and needs {least * context:,}"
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
        scheme = replace(self._scheme, filters=renamed(self._scheme.filters, old))
        quantize_module(module, self._ranges.renamed(old), scheme)
        return write_model(module, "onnx", signed_weights=True)
