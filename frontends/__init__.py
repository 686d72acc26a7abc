"""Readers and writers of models. A file is recognised by its content, never by its name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from ..support.compilation_record import recording
from ..support.errors import UsageError, unknown
from ..support.files import PathLike
from .keras import convert_keras, keras_kind
from .readers import as_ir_text, is_onnx, read_module
from .shapes import InputShapes

__all__ = ["as_ir_text", "format_of", "read_module", "self_contained", "write_model"]


def read_as_release_1(data: bytes, path: str, shapes: InputShapes) -> ModuleOp | None:
    """For the names that its stored ranges go by. None if `read_module` gives the same."""
    if not is_onnx(data):
        return None
    from . import onnx

    return onnx.read_as_release_1(data, path, shapes)


def self_contained(data: bytes, path: str, signature: str | None = None) -> bytes:
    """The model as bytes that need no other file, and no TensorFlow."""
    if kind := keras_kind(data, path):
        return convert_keras(kind, data, path, signature if kind == "saved_model" else None)
    if is_onnx(data):
        from .onnx.loading import load_model

        with recording() as record:
            model = load_model(data, path)
        return model.SerializeToString() if record.excerpts else data
    return data


Format = Literal["onnx", "tflite", "tosa"]
_SUFFIXES: dict[str, Format] = {
    ".onnx": "onnx",
    ".tflite": "tflite",
    ".lite": "tflite",
    ".mlir": "tosa",
}


def format_of(path: PathLike, suffixes: Sequence[str] = (".onnx", ".tflite", ".mlir")) -> Format:
    """Of a model file that is to be written, in the format of one of the `suffixes`."""
    form = _SUFFIXES.get(Path(path).suffix.lower())
    if form is None or form not in (_SUFFIXES[suffix] for suffix in suffixes):
        raise UsageError(
            f"the output {path} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}"
        )
    return form


def write_model(
    module: ModuleOp, form: Format, signed_weights: bool = False, int4: bool = False
) -> bytes:
    """ONNX stores int8 weights as uint8, unless `signed_weights`. `int4` packs those that fit."""
    if form not in _SUFFIXES.values():
        raise UsageError(unknown("format", form, set(_SUFFIXES.values())))
    if form == "onnx":
        from .onnx.writing import write_onnx

        return write_onnx(module, signed_weights, int4)
    if form == "tosa":
        from .tosa.writing import write_tosa

        return write_tosa(module)[0]
    from .tflite.writing import write_tflite

    return write_tflite(module, int4)
