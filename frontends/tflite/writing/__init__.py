"""The TFLite writer. What the reader read, it writes back with the same arithmetic."""

from xdsl.dialects.builtin import ModuleOp

from . import arithmetic, layers, lstm_and_foreign, movement, reductions
from .substitutes import transpose_before_uint8
from .writer import TfliteWriter

_FAMILIES = arithmetic, layers, lstm_and_foreign, movement, reductions
_EMITTERS = {kind: emit for family in _FAMILIES for kind, emit in family.EMITTERS.items()}


def write_tflite(module: ModuleOp) -> bytes:
    writer = TfliteWriter(module, _EMITTERS)
    transpose_before_uint8(writer.model)
    return writer.run()
