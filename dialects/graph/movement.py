"""Operators that rearrange elements. Operands and result share one element type."""

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, var_operand_def

from ...kernels import Shape, movement
from ..ops import param, tensors_of
from .base import Invocation, LayerOp, UnaryOp, require_per_tensor, require_same_dtype


class MovementOp(LayerOp):
    def kernel(self) -> movement.Movement:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        return self.kernel().output_shape([tensor.spec for tensor in tensors_of(self.operands)])

    def invocation(self) -> Invocation:
        return Invocation(self.kernel(), self.operands)


class SizedOp(UnaryOp, MovementOp):
    """The result's shape is given, not inferred."""

    def infer_shape(self) -> Shape:
        self.kernel().check([self.x.spec], self.tensor.spec._replace(dtype=self.x.dtype))
        return self.tensor.shape


@irdl_op_definition
class ReshapeOp(SizedOp):
    """The same elements in the same order, under the result's shape."""

    name = "graph.reshape"

    def kernel(self) -> movement.Movement:
        return movement.Copy()


@irdl_op_definition
class ReinterpretOp(UnaryOp, MovementOp):
    """The same codes under another quantisation, or none."""

    name = "graph.reinterpret"

    def kernel(self) -> movement.Movement:
        return movement.Copy()

    def check_elements(self) -> None:
        require_same_dtype(self.x, self.tensor)
        require_per_tensor("result", self.tensor)


@irdl_op_definition
class SliceOp(SizedOp):
    """Along each axis, as many elements as the result has, from `start` in steps of `step`."""

    name = "graph.slice"

    start: tuple[int, ...] = param()
    step: tuple[int, ...] = param()

    def kernel(self) -> movement.Movement:
        return movement.Slice(start=self.start, step=self.step)


@irdl_op_definition
class TransposeOp(UnaryOp, MovementOp):
    """Axis `i` of the result is axis `permutation[i]` of the input."""

    name = "graph.transpose"

    permutation: tuple[int, ...] = param()

    def kernel(self) -> movement.Movement:
        return movement.Transpose(permutation=self.permutation)


@irdl_op_definition
class PadOp(UnaryOp, MovementOp):
    """Adds elements before and after each axis. `value` is as stored: a code, if quantised."""

    name = "graph.pad"

    before: tuple[int, ...] = param()
    after: tuple[int, ...] = param()
    value: float = param(0.0)

    def kernel(self) -> movement.Movement:
        return movement.Pad(before=self.before, after=self.after, value=self.value)


@irdl_op_definition
class ConcatOp(MovementOp):
    """Joins tensors along an axis."""

    name = "graph.concat"

    inputs = var_operand_def(TensorType)

    axis: int = param()

    def kernel(self) -> movement.Movement:
        return movement.Concat(axis=self.axis)
