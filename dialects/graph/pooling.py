"""Pooling, means and softmax."""

from math import inf, prod
from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from ...kernels import Shape, pooling, reduction, softmax
from ...kernels.base import require
from ...kernels.rounding import INTEGERS
from ...kernels.windows import Padding, Pair
from ..ops import param
from .base import ClampingOp, Invocation, UnaryOp, activation_quant, require_same_dtype


class PoolOp(UnaryOp, ClampingOp):
    """Padding takes no part in a result."""

    KERNEL: ClassVar[type[pooling.Pool]]

    size: Pair = param()
    stride: Pair = param((1, 1))
    padding: Padding = param((0, 0, 0, 0))

    def kernel(self) -> pooling.Pool:
        geometry = {"size": self.size, "stride": self.stride}
        return self.KERNEL(**geometry, padding=self.padding, clamp=self.clamp)

    def infer_shape(self) -> Shape:
        return self.kernel().output_shape(self.x.spec)

    def check_elements(self) -> None:
        super().check_elements()
        require(self.x.dtype != "bool", "it takes numbers, not bool")

    def invocation(self) -> Invocation:
        return Invocation(self.kernel(), self.operands)


@irdl_op_definition
class MaxPoolOp(PoolOp):
    """The greatest value in each window."""

    name = "graph.max_pool"
    KERNEL: ClassVar[type[pooling.Pool]] = pooling.MaxPool


@irdl_op_definition
class AveragePoolOp(PoolOp):
    """The mean of each window."""

    name = "graph.average_pool"
    KERNEL: ClassVar[type[pooling.Pool]] = pooling.AveragePool


@irdl_op_definition
class MeanOp(UnaryOp):
    """The mean over some axes, which stay with size 1."""

    name = "graph.mean"

    axes: tuple[int, ...] = param()

    def infer_shape(self) -> Shape:
        return reduction.Reduction(axes=self.axes).output_shape(self.x.spec)

    def check_elements(self) -> None:
        activation_quant("input", self.x)
        activation_quant("result", self.tensor)
        require_same_dtype(self.x, self.tensor)

    def invocation(self) -> Invocation:
        x, y = activation_quant("input", self.x), activation_quant("result", self.tensor)
        count = prod(self.x.shape[axis] for axis in self.axes)
        kernel = reduction.Sum(
            axes=self.axes,
            input_zero=x.zero_point,
            multiplier=reduction.mean_multiplier(x.scale / y.scale, count),
            output_zero=y.zero_point,
        )
        return Invocation(kernel, self.operands)


@irdl_op_definition
class SoftmaxOp(UnaryOp):
    """Softmax of `beta * x` along the last axis."""

    name = "graph.softmax"

    beta: float = param(1.0)

    def check_elements(self) -> None:
        require(self.x.rank > 0, "it needs an axis")
        require(0 < self.beta < inf, f"beta is {self.beta}; it must be positive and finite")
        scale = self.beta * activation_quant("input", self.x).scale
        require(self.x.dtype != "int16", "the input must have 8 bits")
        require(scale > 2**-26, f"the input's scale, {scale:g} with beta, is too small")
        y = activation_quant("result", self.tensor)
        low, high = INTEGERS[self.tensor.dtype]
        spans_unit = y.zero_point == low and abs(y.scale * (high - low + 1) - 1) < 1e-2
        require(spans_unit, f"the result must have scale 1/{high - low + 1} and zero point {low}")

    def invocation(self) -> Invocation:
        scale = self.beta * activation_quant("input", self.x).scale
        kernel = softmax.Softmax(multiplier=softmax.softmax_multiplier(scale))
        return Invocation(kernel, self.operands)
