"""The TFLite writer. What the reader read, it writes back with the same arithmetic."""

from xdsl.dialects.builtin import ModuleOp

from . import arithmetic, layers, movement, ranking, whole
from .writer import TfliteWriter

_EMITTERS = (
    arithmetic.EMITTERS | layers.EMITTERS | movement.EMITTERS | ranking.EMITTERS | whole.EMITTERS
)


def write_tflite(module: ModuleOp) -> bytes:
    return TfliteWriter(module, _EMITTERS).run()
