"""The TFLite writer. What the reader read, it writes back with the same arithmetic."""

from xdsl.dialects.builtin import ModuleOp

from . import arithmetic, layers, lstm_and_foreign, movement, top_k
from .substitutes import transpose_before_uint8
from .writer import TfliteWriter

_EMITTERS = (
    arithmetic.EMITTERS
    | layers.EMITTERS
    | movement.EMITTERS
    | top_k.EMITTERS
    | lstm_and_foreign.EMITTERS
)


def write_tflite(module: ModuleOp) -> bytes:
    writer = TfliteWriter(module, _EMITTERS)
    transpose_before_uint8(writer.model)
    return writer.run()
