"""Readers and writers of models. A file is recognised by its content, never by its name."""

import re
from pathlib import Path
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from ..dialects.text import parse_module
from ..isa.formats import detect_format
from ..kernels.base import require
from ..support.compilation_record import recording
from ..support.errors import NpucError, UsageError, unknown
from ..support.files import PathLike
from ..support.text import decode_text
from .foreign_work import count_foreign_work
from .keras import convert_keras, keras_kind
from .shapes import InputShapes

_IR_START = re.compile(r'(?:\s++|//[^\n]*+)*+(?:"?(?:graph|dfg|lir|builtin)\.|[!#][\w.]+\s*=)')
_ONNX_FIELDS = (0x08, 0x12, 0x3A, 0x42)
"""The protobuf keys that an ONNX file can start with: version, producer, graph and opset."""


def as_ir_text(data: bytes) -> str | None:
    """The file as text, if it is IR. Editors and shells add byte-order marks and CRLF."""
    if not _IR_START.match(data[: 1 << 20].decode("utf-8-sig", errors="replace")):
        return None
    return decode_text(data).replace("\r\n", "\n")


def read_module(
    data: bytes, path: str = "", shapes: InputShapes | None = None, signature: str | None = None
) -> ModuleOp:
    """A verified module, from a model or from IR of any stage. External data lies beside `path`."""
    shapes = shapes or {}
    if not data:
        raise NpucError("the file is empty")
    if detect_format(data):  # First, as a chip's own format may also be valid TFLite.
        raise NpucError("it is a compiled program already; give the model or its IR")
    if data[4:8] == b"TFL3":
        from .tflite import read_tflite

        return count_foreign_work(read_tflite(data, shapes, signature))
    kind = keras_kind(data, path)
    if signature is not None and kind != "saved_model":
        raise NpucError("--signature needs a TFLite model or a SavedModel")
    if kind:
        return read_module(convert_keras(kind, data, path, signature), "", shapes)
    if (text := as_ir_text(data)) is not None:
        require(not shapes, "IR has fixed shapes, so --input-shape needs the model")
        return parse_module(text)
    if data.startswith(b"version https://git-lfs"):
        raise NpucError("it is a Git LFS pointer, not the model; run `git lfs pull`")
    if data[0] in _ONNX_FIELDS:
        from .onnx import read_onnx

        return count_foreign_work(read_onnx(data, path, shapes))
    raise NpucError("it is not a TFLite, ONNX or Keras model, or npuc IR text in UTF-8")


def _is_onnx(data: bytes) -> bool:
    return bool(data) and data[0] in _ONNX_FIELDS and data[4:8] != b"TFL3"


def read_as_release_1(data: bytes, path: str, shapes: InputShapes) -> ModuleOp | None:
    """For the names that its stored ranges go by. None if `read_module` gives the same."""
    if not _is_onnx(data):
        return None
    from . import onnx

    return onnx.read_as_release_1(data, path, shapes)


def self_contained(data: bytes, path: str, signature: str | None = None) -> bytes:
    """The model as bytes that need no other file, and no TensorFlow."""
    if kind := keras_kind(data, path):
        return convert_keras(kind, data, path, signature if kind == "saved_model" else None)
    if _is_onnx(data):
        from .onnx.loading import load_model

        with recording() as record:
            model = load_model(data, path)
        return model.SerializeToString() if record.excerpts else data
    return data


Format = Literal["onnx", "tflite"]
_SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".tflite": "tflite", ".lite": "tflite"}


def format_of(path: PathLike) -> Format:
    """Of a model file that is to be written."""
    if (form := _SUFFIXES.get(Path(path).suffix.lower())) is None:
        raise UsageError(f"the output {path} must end in .onnx or .tflite")
    return form


def write_model(module: ModuleOp, form: Format, signed_weights: bool = False) -> bytes:
    """ONNX stores int8 weights as uint8, unless `signed_weights`."""
    if form not in _SUFFIXES.values():
        raise UsageError(unknown("format", form, set(_SUFFIXES.values())))
    if form == "onnx":
        from .onnx.writing import write_onnx

        return write_onnx(module, signed_weights)
    from .tflite.writing import write_tflite

    return write_tflite(module)
