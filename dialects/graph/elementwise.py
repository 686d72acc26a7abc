"""Arithmetic on pairs of tensors, activations, and changes of quantisation."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from ...kernels import Array, Kernel, Shape, Spec, elementwise, evaluate, functions, movement
from ...kernels.base import require, require_spec
from ...kernels.rounding import CODES, NO_CLAMP, multiplier
from ..ops import param, tensors_of
from ..tensors import Element, tensor_of
from .base import (
    PAIR_ROLES,
    Arithmetic,
    Invocation,
    LayerOp,
    OneInputOp,
    RealOp,
    activation_quant,
    require_per_tensor,
    require_same_dtype,
)
from .model import ConstantOp, constant_array

__all__ = [
    "AddOp", "ArithmeticOp", "ClampOp", "DequantizeOp", "ElementwiseOp", "LookupOp", "MulOp",
    "PairOp", "PointwiseOp", "QuantizeOp", "RequantizeOp", "SubOp", "real_constant", "stored_value",
]  # fmt: skip


class ElementwiseOp(LayerOp):
    """Each element of the result depends only on the same element of each operand.

    The operands broadcast as in NumPy. Passes, the quantizer and the writers go by this class.
    """

    def infer_shape(self) -> Shape:
        return elementwise.broadcast_shape(*(tensor.shape for tensor in tensors_of(self.operands)))

    def result_specs(self, inputs: Sequence[Array]) -> list[Spec]:
        """It can be evaluated on arrays of any shape, such as a list of all codes."""
        return [Spec(np.broadcast_shapes(*(x.shape for x in inputs)), self.tensor.dtype)]

    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        """Whether the quantizer may turn it from float to int8 with this arithmetic."""
        return False


class PairOp(ElementwiseOp, RealOp):
    """A function of two elements. Each operand has its own quantisation."""

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def real_kernel(self, **coding: Any) -> Kernel:
        return functions.Binary(function=self.title, **coding)

    def kernel(self, a: float, b: float, y: float, **rest: Any) -> Kernel:
        """The fixed-point kernel for these scales."""
        raise NotImplementedError

    def rescaling_invocation(self) -> Invocation:
        tensors = [*tensors_of(self.operands), self.tensor]
        a, b, y = map(activation_quant, PAIR_ROLES, tensors)
        require_same_dtype(*tensors)
        zeros = {"input_zeros": (a.zero_point, b.zero_point), "output_zero": y.zero_point}
        kernel = self.kernel(a.scale, b.scale, y.scale, clamp=self.clamp, **zeros)
        return Invocation(kernel, self.operands)


class ArithmeticOp(PairOp):
    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        return True

    def fixed_invocation(self) -> Invocation:
        return self.rescaling_invocation()


class AdditiveOp(ArithmeticOp):
    KERNEL: ClassVar[type[elementwise.Add]]

    def kernel(self, a: float, b: float, y: float, **rest: Any) -> Kernel:
        common = 2 * max(a, b)
        headroom = 1 << self.KERNEL.headroom(self.tensor.dtype)
        return self.KERNEL(
            input_multipliers=(multiplier(a / common), multiplier(b / common)),
            multiplier=multiplier(common / (headroom * y)),
            **rest,
        )


@irdl_op_definition
class AddOp(AdditiveOp):
    """`lhs + rhs`."""

    name = "graph.add"
    KERNEL: ClassVar[type[elementwise.Add]] = elementwise.Add


@irdl_op_definition
class SubOp(AdditiveOp):
    """`lhs - rhs`."""

    name = "graph.sub"
    KERNEL: ClassVar[type[elementwise.Add]] = elementwise.Sub


@irdl_op_definition
class MulOp(ArithmeticOp):
    """`lhs * rhs`."""

    name = "graph.mul"

    def kernel(self, a: float, b: float, y: float, **rest: Any) -> Kernel:
        return elementwise.Mul(multiplier=multiplier(a * b / y), **rest)


class PointwiseOp(ElementwiseOp, OneInputOp, RealOp):
    """A function of one element. From 8-bit codes to codes, it is a table of its 256 results."""

    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        return arithmetic == "real"

    def invocation(self) -> Invocation:
        kernel, operands = super().invocation()
        small = self.x.dtype in ("int8", "uint8") and self.tensor.quant is not None
        if not small or isinstance(kernel, elementwise.Lookup):
            return Invocation(kernel, operands)
        codes = elementwise.all_codes(self.x.dtype)
        (table,) = evaluate(kernel, [codes], [Spec(codes.shape, self.tensor.dtype)])
        return Invocation(elementwise.Lookup(), [self.input, table])


class RescalingOp(PointwiseOp):
    def is_quantizable(self, arithmetic: Arithmetic) -> bool:
        return True

    def is_identity(self) -> bool:
        return self.clamp == NO_CLAMP

    def real_kernel(self, **coding: Any) -> Kernel:
        if "scales" not in coding:
            return elementwise.Clip(**coding)
        return functions.Unary(function="identity", **coding)

    def fixed_invocation(self) -> Invocation:
        x, y = activation_quant("input", self.x), activation_quant("result", self.tensor)
        kernel = elementwise.Requantize(
            input_zeros=(x.zero_point,),
            multiplier=multiplier(x.scale / y.scale),
            output_zero=y.zero_point,
            clamp=self.clamp,
        )
        return Invocation(kernel, self.operands)


@irdl_op_definition
class RequantizeOp(RescalingOp):
    """The same real values under another quantisation."""

    name = "graph.requantize"

    def check_elements(self) -> None:
        activation_quant("input", self.x)
        activation_quant("result", self.tensor)


@irdl_op_definition
class ClampOp(RescalingOp):
    """ReLU and its relatives. The result may have its own scale and zero point."""

    name = "graph.clamp"

    def check_elements(self) -> None:
        require_same_dtype(self.x, self.tensor)
        super().check_elements()


@irdl_op_definition
class LookupOp(LayerOp):
    """Replaces each code by its entry in a table, which starts at the least code."""

    name = "graph.lookup"

    input = operand_def(TensorType)
    table = operand_def(TensorType)

    def check_elements(self) -> None:
        activation_quant("input", self.x)
        require_per_tensor("result", self.tensor)
        entries = elementwise.all_codes(self.x.dtype).shape
        require_spec("table", tensor_of(self.table).spec, entries, self.tensor.dtype)

    def invocation(self) -> Invocation:
        return Invocation(elementwise.Lookup(), self.operands)


@irdl_op_definition
class QuantizeOp(ElementwiseOp, OneInputOp):
    """Converts float32 to quantised codes."""

    name = "graph.quantize"

    ties: Literal["away", "even"] = param("away")
    """How ties round: away from zero as in TFLite, or to even as in ONNX."""

    def check_elements(self) -> None:
        require(self.x.dtype == "float32", f"the input must be float32, not {self.x.element}")
        activation_quant("result", self.tensor)

    def invocation(self) -> Invocation:
        y = activation_quant("result", self.tensor)
        kernel = elementwise.Quantize(scale=y.scale, zero_point=y.zero_point, ties=self.ties)
        return Invocation(kernel, self.operands)


@irdl_op_definition
class DequantizeOp(ElementwiseOp, OneInputOp):
    """Converts codes to float32. A constant may have 32 bits, and a scale for each channel."""

    name = "graph.dequantize"

    def infer_element(self) -> Element:
        return Element("float32")

    def check_elements(self) -> None:
        if not (isinstance(self.input.owner, ConstantOp) and self.x.quant):
            activation_quant("input", self.x)
        require(self.tensor.dtype == "float32", f"the result is {self.tensor.dtype}, not float32")

    def invocation(self) -> Invocation:
        array, quant = constant_array(self.input), self.x.quant
        if array is not None and quant and (quant.axis is not None or self.x.dtype not in CODES):
            along = [-1 if axis == quant.axis else 1 for axis in range(self.x.rank)]
            steps = array.astype(np.int64) - np.reshape(quant.zero_points, along)
            reals = steps.astype(np.float32) * quant.scales.astype(np.float32).reshape(along)
            return Invocation(movement.Copy(), [np.asarray(reals)])
        x = activation_quant("input", self.x)
        kernel = elementwise.Dequantize(scale=x.scale, zero_point=x.zero_point)
        return Invocation(kernel, self.operands)


def stored_value(value: SSAValue) -> SSAValue:
    """The codes that a value is dequantised from, or else the value itself."""
    return value.owner.input if isinstance(value.owner, DequantizeOp) else value


def real_constant(value: SSAValue) -> Array | None:
    """The elements of a constant, which may be stored quantised."""
    array = constant_array(stored_value(value))
    if array is None or not isinstance(value.owner, DequantizeOp):
        return array
    return value.owner.evaluate([array])[0]
