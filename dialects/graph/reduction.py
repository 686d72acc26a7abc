"""Operators over whole axes: reductions, whose axes stay with size 1, and normalisations."""

from math import inf, prod
from typing import Any, Literal

from xdsl.irdl import irdl_op_definition

from ...kernels import Kernel, Shape, normalization, reduction, softmax
from ...kernels.base import require
from ...kernels.rounding import INTEGERS, NO_CLAMP
from ..ops import param
from ..tensors import Element
from .base import Invocation, OneInputOp, RealOp, activation_quant, require_same_dtype

__all__ = [
    "ArgExtremeOp", "AxesOp", "LocalResponseOp", "MeanOp", "NormalizeOp", "ReduceOp", "SoftmaxOp",
    "TopKOp",
]  # fmt: skip


class AxesOp(OneInputOp):
    axes: tuple[int, ...] = param()


class ReductionOp(AxesOp):
    def infer_shape(self) -> Shape:
        return self.make_kernel(reduction.Reduction).output_shape(self.x.spec)


@irdl_op_definition
class MeanOp(ReductionOp, RealOp):
    """The mean over some axes."""

    name = "graph.mean"

    round_once: bool = param(False)
    """In fixed point: whether it rounds once, with ties up, which is nearer to the real mean."""

    def real_kernel(self, **coding: Any) -> Kernel:
        return reduction.Reduce(function="mean", axes=self.axes, **coding)

    def fixed_invocation(self) -> Invocation:
        return _fixed_sum(self, prod(self.x.shape[axis] for axis in self.axes), self.round_once)


def _fixed_sum(op: "MeanOp | ReduceOp", divisor: int, round_once: bool = False) -> Invocation:
    x, y = activation_quant("input", op.x), activation_quant("result", op.tensor)
    require_same_dtype(op.x, op.tensor)
    kernel = reduction.Sum(
        axes=op.axes,
        input_zero=x.zero_point,
        multiplier=reduction.mean_multiplier(x.scale / y.scale, divisor),
        output_zero=y.zero_point,
        clamp=op.clamp,
        round_once=round_once,
    )
    return Invocation(kernel, op.operands)


@irdl_op_definition
class ReduceOp(ReductionOp, RealOp):
    """A sum, maximum, minimum, product or Euclidean norm over some axes."""

    name = "graph.reduce"

    function: Literal["sum", "max", "min", "prod", "l2"] = param()

    @property
    def title(self) -> str:
        return f"reduce_{self.function}"

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(reduction.Reduce, **coding)

    def fixed_invocation(self) -> Invocation:
        if self.function == "sum":
            return _fixed_sum(self, 1)
        if self.function in ("max", "min") and self.x.element == self.tensor.element:
            return Invocation(self.real_kernel(clamp=self.clamp), self.operands)
        return super().fixed_invocation()


@irdl_op_definition
class ArgExtremeOp(ReductionOp):
    """The index of the first greatest or least value along one axis, or with `last` the last."""

    name = "graph.arg_extreme"

    function: Literal["max", "min"] = param()
    last: bool = param(False)

    @property
    def title(self) -> str:
        return f"arg_{self.function}"

    def infer_element(self) -> Element:
        return Element("int64")

    def check_elements(self) -> None:
        self.invocation().kernel.verify([self.x.spec], [self.tensor.spec])

    def invocation(self) -> Invocation:
        return Invocation(self.make_kernel(reduction.ArgExtreme), self.operands)


@irdl_op_definition
class TopKOp(OneInputOp):
    """The indices of the `count` greatest or least values along the last axis, the best first."""

    name = "graph.top_k"

    count: int = param()
    largest: bool = param(True)

    def kernel(self) -> reduction.TopK:
        return self.make_kernel(reduction.TopK)

    def infer_shape(self) -> Shape:
        return self.kernel().output_shape(self.x.spec)

    def infer_element(self) -> Element:
        return Element("int64")

    def check_elements(self) -> None:
        self.kernel().verify([self.x.spec], [self.tensor.spec])

    def invocation(self) -> Invocation:
        return Invocation(self.kernel(), self.operands)


@irdl_op_definition
class NormalizeOp(AxesOp, RealOp):
    """Over some axes: to mean 0 and variance 1 (`standard`), or to a unit `rms`, `l1` or `l2`."""

    name = "graph.normalize"

    norm: normalization.Norm = param()
    epsilon: float = param(0.0)

    @property
    def title(self) -> str:
        return f"{self.norm}_normalize"

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(normalization.Normalize, **coding)

    def fixed_invocation(self) -> Invocation:
        if (self.norm, self.axes, self.clamp) != ("l2", (self.x.rank - 1,), NO_CLAMP):
            return super().fixed_invocation()
        x, y = activation_quant("input", self.x), activation_quant("result", self.tensor)
        require(y.scale == 1 / 128, "the result must have scale 1/128")
        kernel = normalization.UnitLength(input_zero=x.zero_point, output_zero=y.zero_point)
        kernel.check([self.x.spec], self.tensor.spec)
        return Invocation(kernel, self.operands)


@irdl_op_definition
class LocalResponseOp(OneInputOp, RealOp):
    """`x / (bias + alpha * sum of squares) ** beta`, over neighbours along the last axis."""

    name = "graph.local_response"

    before: int = param()
    after: int = param()
    bias: float = param()
    alpha: float = param()
    beta: float = param()

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(normalization.LocalResponse, **coding)


@irdl_op_definition
class SoftmaxOp(OneInputOp, RealOp):
    """Softmax of `beta * x` along the last axis, or with `log` its logarithm."""

    name = "graph.softmax"

    beta: float = param(1.0)
    log: bool = param(False)
    float32_tables: bool = param(False)
    """Whether the tables for int16 are TFLite Micro's, and not LiteRT's."""

    @property
    def title(self) -> str:
        return "log_softmax" if self.log else "softmax"

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(normalization.RealSoftmax, **coding)

    def check_elements(self) -> None:
        require(self.x.rank > 0, "it needs an axis")
        require(0 < self.beta < inf, f"beta is {self.beta}; it must be positive and finite")
        super().check_elements()

    def fixed_invocation(self) -> Invocation:
        if self.log:
            return super().fixed_invocation()
        scale = self.beta * activation_quant("input", self.x).scale
        require(self.clamp == NO_CLAMP, "in fixed point it has no clamp")
        if self.x.dtype == "int16":
            y = activation_quant("result", self.tensor)
            unit = self.tensor.dtype == "int16" and abs(y.scale * 32768 - 1) < 1e-2
            require(unit and not y.zero_point, "the result must be int16 with scale 1/32768")
            wide = softmax.Softmax16(
                multiplier=softmax.softmax16_multiplier(scale), float32_tables=self.float32_tables
            )
            return Invocation(wide, self.operands)
        require(scale > 2**-26, f"the input's scale, {scale:g} with beta, is too small")
        y = activation_quant("result", self.tensor)
        low, high = INTEGERS[self.tensor.dtype]
        spans_unit = y.zero_point == low and abs(y.scale * (high - low + 1) - 1) < 1e-2
        require(spans_unit, f"the result must have scale 1/{high - low + 1} and zero point {low}")
        kernel = softmax.Softmax(multiplier=softmax.softmax_multiplier(scale))
        return Invocation(kernel, self.operands)
