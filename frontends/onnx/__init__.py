"""The ONNX reader: float, QDQ and QOperator models, from opset 7 on."""

from contextlib import suppress
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...support.errors import NpucError
from ..shapes import InputShapes
from . import (
    arithmetic,
    blockwise,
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
from .importer import Importer
from .inlining import inline_functions
from .loading import all_nodes, load_model
from .node import Converter
from .sparse import densify

_FAMILIES = (
    arithmetic, blockwise, fused, images, indexing, products, quantized, recurrent, reductions,
    resizing, shaping,
)  # fmt: skip
CONVERTERS: dict[str, Converter] = {
    name: convert for family in _FAMILIES for name, convert in family.CONVERTERS.items()
}


_FOREIGN_IN_RELEASE_1 = {
    "BiasGelu", "CumSum", "DynamicQuantizeMatMul", "FastGelu", "FusedConv", "FusedGemm",
    "FusedMatMul", "GatherElements", "MatMulIntegerToFloat", "MatMulNBits", "QuickGelu",
    "Scatter", "ScatterElements", "ScatterND", "SimplifiedLayerNormalization",
    "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "ThresholdedRelu", "TopK",
    "TransposeMatMul",
}  # fmt: skip


def _flat_model(data: bytes, path: str) -> Any:
    model = load_model(data, path)
    inline_functions(model)
    densify(model)
    return model


def read_onnx(data: bytes, path: str, shapes: InputShapes) -> ModuleOp:
    return Importer(_flat_model(data, path), CONVERTERS).run(shapes)


def read_as_release_1(data: bytes, path: str, shapes: InputShapes) -> ModuleOp | None:
    """Read with the foreign operators of release 1. None if they are the same as today's."""
    model = _flat_model(data, path)
    if any(node.op_type in _FOREIGN_IN_RELEASE_1 for node in all_nodes(model.graph.node)):
        native = (x for x in CONVERTERS if x.rpartition(".")[2] not in _FOREIGN_IN_RELEASE_1)
        with suppress(NpucError):  # Then release 1 could not read it either.
            return Importer(model, {kind: CONVERTERS[kind] for kind in native}).run(shapes)
    return None
