"""Convolutions, dense layers and matrix products."""

from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, operand_def

from ...kernels import Shape, build_kernel, convolution, hybrid, products, spec_of
from ...kernels.base import require, require_spec
from ...kernels.rounding import Rounding, scale_table
from ...kernels.windows import Padding, Pair
from ...support.errors import NpucError
from ..ops import param
from ..tensors import tensor_of
from .base import PAIR_ROLES, ClampingOp, Invocation, activation_quant

__all__ = [
    "ConvOp", "ConvTransposeOp", "DenseOp", "DepthwiseConvOp", "MatMulOp", "SlidingOp",
    "WeightedOp",
]  # fmt: skip


class WeightedOp(ClampingOp):
    """Quantised, the bias is a plain integer in units of input scale times filter scale."""

    KERNEL: ClassVar[type[convolution.Weighted]]
    CHANNEL_AXIS: ClassVar[int] = 0
    """The filter's axis of output channels."""

    input = operand_def(TensorType)
    filter = operand_def(TensorType)
    bias = operand_def(TensorType)

    rounding: Rounding = param("double")
    """How a quantised sum is scaled to the result. docs/models.md has the rules."""
    ranging: hybrid.Ranging | None = param(None)
    """With a float input and an int8 filter: how each sample is quantised as it arrives."""

    def kernel(self, **arithmetic: Any) -> convolution.Weighted:
        return self.make_kernel(self.KERNEL, **arithmetic)

    def infer_shape(self) -> Shape:
        return self.kernel().output_shape(self.x.spec, tensor_of(self.filter).spec)

    def check_elements(self) -> None:
        weights, bias = tensor_of(self.filter), tensor_of(self.bias)
        channels = self.tensor.shape[-1:]
        if self.ranging:
            kernel, (*_, scales) = self._hybrid_invocation()
            assert isinstance(scales, np.ndarray)
            specs = [self.x.spec, weights.spec, bias.spec, spec_of(scales)]
            kernel.verify(specs, [self.tensor.spec])
            return
        if self.x.dtype == "float32":
            floats = weights.dtype == self.tensor.dtype == "float32"
            require(floats, "a float input needs a float filter and result")
            require_spec("bias", bias.spec, channels, "float32")
            return
        activation_quant("input", self.x)
        y = self.tensor.quant
        if not (self.tensor.dtype == "int32" and self.rounding == "up" and y and y.axis is None):
            activation_quant("result", self.tensor)
        else:
            require(not y.zero_point, "an int32 result has no zero point")
        if weights.quant is None or weights.dtype not in ("int8", "uint8"):
            raise NpucError(f"the filter must be quantised to 8 bits, not {weights.element}")
        axis = self.CHANNEL_AXIS
        require(weights.quant.axis in (None, axis), f"the filter's scales must lie on axis {axis}")
        require_spec("bias", bias.spec, channels, convolution.bias_type(self.x.spec, bias.spec))

    def _hybrid_invocation(self) -> Invocation:
        quant, sums = tensor_of(self.filter).quant, self.kernel(clamp=self.clamp)
        if not quant or any(quant.zero_points) or quant.axis not in (None, self.CHANNEL_AXIS):
            raise NpucError("with ranging, the filter must be quantised about zero, by output")
        params = (("operator", sums.name), ("ranging", self.ranging), *sums.parameters())
        kernel = build_kernel(hybrid.Hybrid.name, params)
        return Invocation(kernel, [*self.operands, quant.scales.astype(np.float32)])

    def invocation(self) -> Invocation:
        if self.ranging:
            return self._hybrid_invocation()
        x, weights, y = self.x.quant, tensor_of(self.filter).quant, self.tensor.quant
        if not (x and weights and y):
            return Invocation(self.kernel(clamp=self.clamp), self.operands)
        kernel = self.kernel(
            input_zero=x.zero_point,
            weight_zero=weights.zero_points,
            output_zero=y.zero_point,
            rounding=self.rounding,
            clamp=self.clamp,
        )
        scales = scale_table(x.scale, weights.scales, y.scale, self.rounding)
        return Invocation(kernel, [*self.operands, scales])


class SlidingOp(WeightedOp):
    """Input and result are batch x height x width x channels."""

    stride: Pair = param((1, 1))
    dilation: Pair = param((1, 1))
    padding: Padding = param((0, 0, 0, 0))
    """Real zeros at the top, bottom, left and right."""


@irdl_op_definition
class ConvOp(SlidingOp):
    """A 2-D convolution. The filter is outputs x height x width x inputs of a group."""

    name = "graph.conv"
    KERNEL: ClassVar[type[convolution.Weighted]] = convolution.Conv

    groups: int = param(1)


@irdl_op_definition
class DepthwiseConvOp(SlidingOp):
    """Convolves each channel by itself. The filter is 1 x height x width x outputs."""

    name = "graph.depthwise_conv"
    KERNEL: ClassVar[type[convolution.Weighted]] = convolution.DepthwiseConv
    CHANNEL_AXIS: ClassVar[int] = 3


@irdl_op_definition
class DenseOp(WeightedOp):
    """A fully connected layer on each flattened sample. The filter is outputs x inputs."""

    name = "graph.dense"
    KERNEL: ClassVar[type[convolution.Weighted]] = convolution.Dense


@irdl_op_definition
class ConvTransposeOp(WeightedOp):
    """Input `i` and tap `k` add into output `i * stride + k * dilation - offset`, on each axis.

    The filter is outputs x height x width x inputs of a group.
    """

    name = "graph.conv_transpose"
    KERNEL: ClassVar[type[convolution.Weighted]] = products.ConvTranspose

    size: Pair = param()
    """The result's height and width."""
    stride: Pair = param((1, 1))
    dilation: Pair = param((1, 1))
    offset: Pair = param((0, 0))
    groups: int = param(1)


@irdl_op_definition
class MatMulOp(ClampingOp):
    """A matrix product over the last two axes. The others broadcast."""

    name = "graph.matmul"

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    rounding: Rounding = param("double")
    """How a quantised sum is scaled to the result. docs/models.md has the rules."""

    def infer_shape(self) -> Shape:
        return products.MatMul().output_shape(self.x.spec, tensor_of(self.rhs).spec)

    def check_elements(self) -> None:
        tensors = self.x, tensor_of(self.rhs), self.tensor
        if any(tensor.quant for tensor in tensors):
            for role, tensor in zip(PAIR_ROLES, tensors, strict=True):
                activation_quant(role, tensor)
        else:
            products.MatMul().verify([tensor.spec for tensor in tensors[:2]], [self.tensor.spec])

    def invocation(self) -> Invocation:
        a, b, y = self.x.quant, tensor_of(self.rhs).quant, self.tensor.quant
        if not (a and b and y):
            return Invocation(products.MatMul(clamp=self.clamp), self.operands)
        kernel = products.MatMul(
            input_zeros=(a.zero_point, b.zero_point),
            output_zero=y.zero_point,
            rounding=self.rounding,
            clamp=self.clamp,
        )
        scales = scale_table(a.scale, b.scales, y.scale, self.rounding)
        return Invocation(kernel, [*self.operands, scales])
