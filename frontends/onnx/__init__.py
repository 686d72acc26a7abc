"""The ONNX reader: float, QDQ and QOperator models, from opset 7 on."""

from xdsl.dialects.builtin import ModuleOp

from ..shapes import InputShapes
from . import (
    arithmetic,
    fused,
    images,
    indexing,
    products,
    quantized,
    recurrent,
    reductions,
    resizing,
    shaping,
)
from .functions import inline_functions
from .importer import Importer
from .loading import load_model
from .node import Converter
from .sparse import densify

_FAMILIES = (
    arithmetic, fused, images, indexing, products, quantized, recurrent, reductions, resizing,
    shaping,
)  # fmt: skip
CONVERTERS: dict[str, Converter] = {
    name: convert for family in _FAMILIES for name, convert in family.CONVERTERS.items()
}


def read_onnx(data: bytes, path: str, shapes: InputShapes) -> ModuleOp:
    model = load_model(data, path)
    inline_functions(model)
    densify(model)
    return Importer(model, CONVERTERS).run(shapes)
