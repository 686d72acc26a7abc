"""The ONNX reader: float, QDQ and QOperator models, from opset 7 on."""

from xdsl.dialects.builtin import ModuleOp

from ..shapes import InputShapes
from . import arithmetic, images, products, quantized, recurrent, reductions, shaping
from .importer import Importer
from .loading import load_model

CONVERTERS = {
    name: convert
    for family in (arithmetic, images, products, quantized, recurrent, reductions, shaping)
    for name, convert in family.CONVERTERS.items()
}


def read_onnx(data: bytes, path: str, shapes: InputShapes) -> ModuleOp:
    return Importer(load_model(data, path), CONVERTERS).run(shapes)
