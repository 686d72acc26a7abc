"""The operator that a plugin defines."""

from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, var_operand_def

from ...kernels import Shape, Spec
from ...kernels.custom import CustomOperator
from ..ops import param, tensors_of
from ..tensors import Element, as_dtype
from .base import Invocation, LayerOp, require_per_tensor


@irdl_op_definition
class CustomOp(LayerOp):
    """A plugin's custom operator. It sees its operands as they are stored: codes, if quantised."""

    name = "graph.custom"
    LEADING: ClassVar[tuple[str, ...]] = ("kernel",)

    inputs = var_operand_def(TensorType)

    kernel: CustomOperator = param()

    @property
    def title(self) -> str:
        return self.kernel.name

    def _specs(self) -> list[Spec]:
        return [tensor.spec for tensor in tensors_of(self.operands)]

    def infer_shape(self) -> Shape:
        return self.kernel.result(self._specs()).shape

    def infer_element(self) -> Element:
        return Element(as_dtype(self.kernel.result(self._specs()).dtype))

    def check_elements(self) -> None:
        require_per_tensor("result", self.tensor)
        self.kernel.verify(self._specs(), [self.tensor.spec])

    def invocation(self) -> Invocation:
        return Invocation(self.kernel, self.operands)
