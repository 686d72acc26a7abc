"""A module's inputs as the source model has them, at any stage."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects import lir
from ...dialects.ops import Op
from ...dialects.structure import InputBase, ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Shape


class InputDescription(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    scale: float
    zero_point: int


def outer_shape(port: Op, own: Shape) -> Shape:
    return port.params.get("shape", own)


def signature_of(module: ModuleOp) -> list[InputDescription]:
    inputs: list[InputDescription] = []
    for op in ops_of(module, Op):
        coding = op.params.get("scale", 0.0), op.params.get("zero_point", 0)
        if isinstance(op, InputBase):
            shape, dtype, quant, _ = tensor_of(op.result)
            coding = (quant.scale, quant.zero_point) if quant else coding
            inputs.append(InputDescription(op.port, outer_shape(op, shape), dtype, *coding))
        elif isinstance(op, lir.InputOp):
            shape = outer_shape(op, op.view.shape)
            inputs.append(InputDescription(op.port, shape, op.view.dtype, *coding))
    return inputs
