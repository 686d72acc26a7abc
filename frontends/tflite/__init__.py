"""The TFLite reader. Its operators follow LiteRT's reference kernels, BUILTIN_REF."""

from xdsl.dialects.builtin import ModuleOp

from ..shapes import InputShapes
from . import arithmetic, indexing, layers, reductions, shaping, state
from .importer import Importer

CONVERTERS = {
    kind: converter
    for family in (arithmetic, indexing, layers, reductions, shaping, state)
    for kind, converter in family.CONVERTERS.items()
}


def read_tflite(data: bytes, shapes: InputShapes, signature: str | None = None) -> ModuleOp:
    return Importer(data, CONVERTERS).run(shapes, signature)
