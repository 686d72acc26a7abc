"""The model, its signature and its constants."""

from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import Pure

from ...kernels import Array
from ..blobs import Blob
from ..loops import loops_of
from ..ops import InvalidIR
from ..structure import (
    ContainerOp,
    DataOp,
    InputBase,
    OutputBase,
    ProducerOp,
    StateBase,
    UpdateBase,
    ops_of,
)
from ..tensors import Quant, Tensor, as_dtype
from .base import require_per_tensor

__all__ = ["ConstantOp", "InputOp", "ModelOp", "OutputOp", "StateOp", "UpdateOp", "constant_array"]


@irdl_op_definition
class ModelOp(ContainerOp):
    """A whole model. Its inputs and outputs count in the order in which they appear."""

    name = "graph.model"

    def check(self) -> None:
        super().check()
        for op in ops_of(self, ProducerOp):
            if op.tensor.strides is not None:
                raise InvalidIR(op, "graph tensors have no layout")
        loops_of(self)


@irdl_op_definition
class InputOp(InputBase):
    """An input of the model."""

    name = "graph.input"

    def check(self) -> None:
        super().check()
        require_per_tensor("input", self.tensor)


@irdl_op_definition
class OutputOp(OutputBase):
    """Makes a value an output of the model."""

    name = "graph.output"


@irdl_op_definition
class StateOp(StateBase):
    """What the last run's `graph.update` left, or the given data after a reset."""

    name = "graph.state"


@irdl_op_definition
class UpdateOp(UpdateBase):
    """Gives a state its value for the next run. The present run goes on seeing the old one."""

    name = "graph.update"


@irdl_op_definition
class ConstantOp(DataOp):
    """Weights or any other fixed tensor."""

    name = "graph.constant"
    traits = traits_def(Pure())

    @classmethod
    def of(cls, array: Array, quant: Quant | None = None) -> Self:
        tensor = Tensor(array.shape, as_dtype(array.dtype.name), quant)
        return cls.assemble((), [tensor], data=Blob.of(array))


def constant_array(value: SSAValue) -> Array | None:
    """The elements of a value that is a constant."""
    return value.owner.array if isinstance(value.owner, ConstantOp) else None
