"""Families of element-wise functions, and choices and casts."""

from typing import Any

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, operand_def

from ...kernels import Kernel, elementwise, functions, tables
from ...kernels.base import require
from ...kernels.rounding import multiplier, saturate
from ..ops import param, tensors_of
from ..tensors import Element, tensor_of
from .base import Arithmetic, Invocation, OneInputOp, activation_quant
from .elementwise import ElementwiseOp, PairOp, PointwiseOp

__all__ = ["BinaryOp", "BitwiseXorOp", "CastOp", "SelectOp", "UnaryOp"]


@irdl_op_definition
class UnaryOp(PointwiseOp):
    """A function of each element, such as `sigmoid`, `leaky_relu` (slope `alpha`) or `not`."""

    name = "graph.unary"

    function: str = param()
    alpha: float = param(0.0)
    beta: float = param(0.0)

    @property
    def title(self) -> str:
        return self.function

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(functions.Unary, **coding)

    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        usual = self.function != "elu" or self.alpha == 1
        return arithmetic == "real" or (usual and tables.has_table(self.function, "int8"))

    def check_fixed(self) -> None:
        functions.require_function(self.function, 1)
        super().check_fixed()

    def fixed_invocation(self) -> Invocation:
        x, y = activation_quant("input", self.x), activation_quant("result", self.tensor)
        source = tables.Coding(self.x.dtype, x.scale, x.zero_point)
        result = tables.Coding(self.tensor.dtype, y.scale, y.zero_point)
        table = tables.function_table(self.function, self.alpha, source, result)
        clamped = saturate(table, self.clamp, self.tensor.dtype).astype(self.tensor.dtype)
        return Invocation(elementwise.Lookup(), [self.input, clamped])


@irdl_op_definition
class BinaryOp(PairOp):
    """A named function of two elements, such as `div`, `pow`, `max`, `prelu`, `less` or `and`."""

    name = "graph.binary"

    function: str = param()

    @property
    def title(self) -> str:
        return self.function

    def infer_element(self) -> Element:
        return Element("bool") if self.function in functions.COMPARISONS else self.x.element

    def check_elements(self) -> None:
        own = self.function in ("add", "sub", "mul")
        require(not own, f"write it as graph.{self.function}")
        functions.require_function(self.function, 2)
        super().check_elements()

    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        own = "pow" if arithmetic == "real" else "squared_difference"
        return self.function in ("prelu", "max", "min", own)

    def kernel(self, a: float, b: float, y: float, **rest: Any) -> Kernel:
        if self.function == "prelu":
            below, above = multiplier(a * b / y), multiplier(a / y)
            return elementwise.Prelu(multiplier=below, positive_multiplier=above, **rest)
        common = 2 * max(a, b)
        headroom = 1 << elementwise.SquaredDifference.headroom(self.tensor.dtype)
        return elementwise.SquaredDifference(
            input_multipliers=(multiplier(a / common), multiplier(b / common)),
            multiplier=multiplier((common / headroom) ** 2 / y),
            **rest,
        )

    def fixed_invocation(self) -> Invocation:
        if self.function in ("prelu", "squared_difference"):
            return self.rescaling_invocation()
        elements = {tensor.element for tensor in (*tensors_of(self.operands), self.tensor)}
        if self.function in ("max", "min") and len(elements) == 1:
            return Invocation(self.real_kernel(clamp=self.clamp), self.operands)
        return super().fixed_invocation()


@irdl_op_definition
class BitwiseXorOp(PairOp):
    """`lhs ^ rhs`, on plain integers."""

    name = "graph.bitwise_xor"

    def real_kernel(self, **coding: Any) -> Kernel:
        return functions.BitwiseXor(**coding)


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """`chosen` where `condition` holds, and otherwise `other`. All three broadcast."""

    name = "graph.select"

    chosen = operand_def(TensorType)
    other = operand_def(TensorType)
    condition = operand_def(TensorType)

    def check_elements(self) -> None:
        self.require_result_element(self.chosen, self.other)
        dtype = tensor_of(self.condition).dtype
        require(dtype == "bool", f"the condition must be bool, not {dtype}")

    def invocation(self) -> Invocation:
        return Invocation(functions.Select(), self.operands)


@irdl_op_definition
class CastOp(ElementwiseOp, OneInputOp):
    """Converts to another unquantised type, as a cast in C does."""

    name = "graph.cast"

    def check_elements(self) -> None:
        require(not self.x.quant and not self.tensor.quant, "it takes no quantised tensors")

    def invocation(self) -> Invocation:
        return Invocation(functions.Cast(), self.operands)
