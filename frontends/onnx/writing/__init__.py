"""The ONNX writer: opset 13, with each quantised operator as a QDQ group."""

from xdsl.dialects.builtin import ModuleOp

from . import arithmetic, layers, movement
from .writer import OnnxWriter

_EMITTERS = arithmetic.EMITTERS | layers.EMITTERS | movement.EMITTERS


def write_onnx(module: ModuleOp) -> bytes:
    return OnnxWriter(module, _EMITTERS).run()
