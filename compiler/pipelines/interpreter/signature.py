"""A module's inputs as the source model has them, at any stage."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ....dialects import lir
from ....dialects.ops import Op
from ....dialects.structure import InputBase, OutputBase, ops_of
from ....dialects.tensors import tensor_of
from ....kernels import Shape


class InputDescription(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    scale: float
    zero_point: int


def outer_shape(port: Op, own: Shape) -> Shape:
    return port.params.get("shape", own)


def _coding(port: Op) -> tuple[float, int]:
    holds_tensor = isinstance(port, InputBase | OutputBase)
    if quant := holds_tensor and tensor_of((*port.results, *port.operands)[0]).quant:
        return quant.scale, quant.zero_point
    return port.params.get("scale", 0.0), port.params.get("zero_point", 0)


def codings_of(module: ModuleOp) -> dict[str, tuple[float, int]]:
    ports = (op for op in module.walk() if isinstance(op, InputBase | OutputBase | lir.PortOp))
    return {f"{op.name.partition('.')[2]} {op.port!r}": _coding(op) for op in ports}


def signature_of(module: ModuleOp) -> list[InputDescription]:
    inputs: list[InputDescription] = []
    for op in ops_of(module, Op):
        if isinstance(op, InputBase | lir.InputOp):
            own = op.tensor if isinstance(op, InputBase) else op.view
            shape = outer_shape(op, own.shape)
            inputs.append(InputDescription(op.port, shape, own.dtype, *_coding(op)))
    return inputs
