"""The ONNX writer: opset 13, with each quantised operator as a QDQ group."""

from xdsl.dialects.builtin import ModuleOp

from . import arithmetic, layers, loops, movement
from .type_promotion import promote_types
from .unsigned import use_unsigned_factors
from .writer import OnnxWriter

_EMITTERS = arithmetic.EMITTERS | layers.EMITTERS | loops.EMITTERS | movement.EMITTERS


def write_onnx(module: ModuleOp, signed_weights: bool = False, int4: bool = False) -> bytes:
    writer = OnnxWriter(module, _EMITTERS)
    writer.int4 = int4
    if not signed_weights:
        use_unsigned_factors(writer.model)
    writer.write_nodes()
    promote_types(writer)
    return writer.serialize()
