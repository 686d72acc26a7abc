"""The TFLite reader. Its operators follow LiteRT's reference kernels, BUILTIN_REF."""

from xdsl.dialects.builtin import ModuleOp

from ..shapes import InputShapes
from . import arithmetic, layers, shaping
from .importer import Importer
from .schema import read_schema

CONVERTERS = arithmetic.CONVERTERS | layers.CONVERTERS | shaping.CONVERTERS


def read_tflite(data: bytes, shapes: InputShapes) -> ModuleOp:
    return Importer(read_schema(data), CONVERTERS).run()
