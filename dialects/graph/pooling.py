"""Pooling over height and width. Padding takes no part in a result."""

from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition

from ...kernels import Shape, pooling
from ...kernels.windows import Padding, Pair
from ..ops import param
from .base import Invocation, LayerOp, OneInputOp, RealOp

__all__ = ["AveragePoolOp", "MaxPoolOp", "PoolOp"]


class PoolOp(OneInputOp, RealOp):
    """A pool. In fixed point it works on the codes, so the result keeps the input's scale."""

    KERNEL: ClassVar[type[pooling.Pool]]

    size: Pair = param()
    stride: Pair = param((1, 1))
    dilation: Pair = param((1, 1))
    padding: Padding = param((0, 0, 0, 0))
    """The padding at the top, bottom, left and right."""

    def real_kernel(self, **coding: Any) -> pooling.Pool:
        return self.make_kernel(self.KERNEL, **coding)

    def infer_shape(self) -> Shape:
        return self.real_kernel().output_shape(self.x.spec)

    def check_fixed(self) -> None:
        LayerOp.check_elements(self)

    def fixed_invocation(self) -> Invocation:
        return Invocation(self.real_kernel(clamp=self.clamp), self.operands)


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
