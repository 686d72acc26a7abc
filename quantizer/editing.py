"""The steps that Warboy's users know: optimise, edit the ports' types, and quantise."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

from ..frontends import Format, write_model
from ..frontends.onnx.loading import onnx
from ..frontends.onnx.writing.writer import OPSET
from ..passes.quantize.plan import PortType, Scheme
from ..passes.quantize.quantize import quantize_module
from ..passes.quantize.ranges import Range, Ranges
from ..support.errors import UsageError, unknown
from ..support.parsing.values import convert
from .models import Model, Proto, prepared, read_model

_EDITS = "npuc.port_types"
"""The key in an ONNX model's metadata under which `ModelEditor` notes its changes."""
_Edits = dict[str, dict[str, tuple[PortType, Range | None]]]


class TensorType(Enum):
    UINT8 = "uint8"
    INT8 = "int8"


def optimize_model(
    model: Model,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    opset_version: int | None = OPSET,
) -> Any:
    """A float `onnx.ModelProto` with fixed shapes, and with constants and batch norms folded."""
    if opset_version not in (OPSET, None):
        raise UsageError(f"npuc writes opset {OPSET}, not {opset_version}")
    shapes = {name: tuple(shape) for name, shape in (input_shapes or {}).items()}
    optimised = onnx.load_from_string(write_model(prepared(model, shapes), "onnx"))
    optimised.metadata_props.extend(getattr(model, "metadata_props", ()))
    return optimised


def get_pure_input_names(model: Proto) -> list[str]:
    """Without the weights that old files list as inputs."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [port.name for port in model.graph.input if port.name not in stored]


def get_output_names(model: Proto) -> list[str]:
    return [port.name for port in model.graph.output]


def _edits_of(model: object) -> _Edits:
    texts = [x.value for x in getattr(model, "metadata_props", ()) if x.key == _EDITS]
    return convert(_Edits, json.loads(texts[0])) if texts else {"input": {}, "output": {}}


class ModelEditor:
    """Notes in an `onnx.ModelProto` which ports `quantize` is to make 8-bit. It stays float."""

    def __init__(self, model: Proto) -> None:
        if not hasattr(model, "metadata_props"):
            raise UsageError("ModelEditor takes an onnx.ModelProto, as optimize_model gives one")
        self._model = model

    def convert_input_type(self, tensor_name: str, tensor_type: TensorType) -> None:
        """Data between 0 and 1, or 0 and 255, then goes in as the pixels that it came from."""
        self._note("input", get_pure_input_names(self._model), tensor_name, tensor_type, None)

    def convert_output_type(
        self, tensor_name: str, tensor_type: TensorType, tensor_range: Range | None = None
    ) -> None:
        """The codes span `tensor_range`, or else the calibrated range."""
        span = None if tensor_range is None else Ranges({tensor_name: tensor_range})[tensor_name]
        self._note("output", get_output_names(self._model), tensor_name, tensor_type, span)

    def _note(
        self, role: str, names: list[str], name: str, kind: object, span: Range | None
    ) -> None:
        if name not in names:
            raise UsageError(unknown(role, name, names))
        if not isinstance(kind, TensorType):
            raise UsageError(f"the type must be TensorType.UINT8 or TensorType.INT8, not {kind!r}")
        edits, entries = _edits_of(self._model), self._model.metadata_props
        edits[role][name] = kind.value, span
        entry = next((x for x in entries if x.key == _EDITS), None) or entries.add(key=_EDITS)
        entry.value = json.dumps(edits)


def snap_to_pixels(ranges: Ranges, types: Mapping[str, PortType]) -> None:
    """Give a uint8 input that looks like an image the full range of pixel values."""
    for name, dtype in types.items():
        low, high = ranges.get(name, (-1, 0))
        for white in (1.0, 255.0) if dtype == "uint8" and not ranges.symmetric else ():
            if low >= 0 and white / 2 < high <= white:
                ranges[name] = 0.0, white


def quantize(
    model: Model,
    tensor_name_to_range: Mapping[str, Sequence[float]],
    *,
    format: Format = "onnx",
    per_channel: bool = True,
    bias_correction: bool = True,
    keep_float: Sequence[str] = (),
    signed_weights: bool = False,
) -> bytes:
    """The int8 model, as QDQ ONNX or as TFLite. A tensor without a range stays float."""
    name, data = read_model(model)
    noted = onnx.load_from_string(data) if _EDITS.encode() in data else None
    edits, ranges = _edits_of(noted), Ranges(tensor_name_to_range)
    if not ranges:
        raise UsageError("there are no ranges; get them from a Calibrator")
    ranges.symmetric |= all(low == -high for low, high in ranges.values())
    inputs, outputs = (
        {port: x[0] for port, x in edits[role].items()} for role in ("input", "output")
    )
    options = {"format": format, "per_channel": per_channel, "bias_correction": bias_correction}
    kept = [keep_float] if isinstance(keep_float, str) else keep_float
    scheme = convert(
        Scheme, options | {"keep_float": kept, "input_types": inputs, "output_types": outputs}
    )
    module = prepared(name or data, ranges=ranges)
    snap_to_pixels(ranges, scheme.input_types)
    spans = {port: span for port, (_, span) in edits["output"].items() if span}
    quantize_module(module, ranges, replace(scheme, output_ranges=spans))
    return write_model(module, format, signed_weights)
