"""Readers of models and of IR text. A file is recognised by its content, never by its name."""

import codecs
import re

from xdsl.dialects.builtin import ModuleOp

from ..dialects.text import parse_module
from ..isa.enf import is_enf
from ..kernels.base import require
from ..support.errors import NpucError
from .shapes import InputShapes

_IR_START = re.compile(r'(?:\s++|//[^\n]*+)*+(?:"?(?:graph|dfg|lir|builtin)\.|[!#][\w.]+\s*=)')
_ONNX_FIELDS = (0x08, 0x12, 0x3A, 0x42)
"""The protobuf keys that an ONNX file can start with: version, producer, graph and opset."""


def as_ir_text(data: bytes) -> str | None:
    """The file as text, if it is IR. Editors and shells add byte-order marks and CRLF."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if wide else "utf-8-sig"
    if not _IR_START.match(data[: 1 << 20].decode(encoding, errors="replace")):
        return None
    try:
        return data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise NpucError(f"the IR text is not UTF-8: byte {error.start} is invalid") from None


def read_module(data: bytes, path: str = "", shapes: InputShapes | None = None) -> ModuleOp:
    """A verified module, from a model or from IR of any stage. External data lies beside `path`."""
    shapes = shapes or {}
    if not data:
        raise NpucError("the file is empty")
    if data[4:8] == b"TFL3":
        from .tflite import read_tflite

        return read_tflite(data, shapes)
    if (text := as_ir_text(data)) is not None:
        require(not shapes, "IR has fixed shapes, so --input-shape needs the model")
        return parse_module(text)
    if is_enf(data):
        raise NpucError("it is a compiled program already; give the model or its IR")
    if data.startswith(b"version https://git-lfs"):
        raise NpucError("it is a Git LFS pointer, not the model; run `git lfs pull`")
    if data[0] in _ONNX_FIELDS:
        from .onnx import read_onnx

        return read_onnx(data, path, shapes)
    raise NpucError("it is not a TFLite model, an ONNX model or npuc IR text")
