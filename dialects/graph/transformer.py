"""The layers of a transformer that exporters write out in pieces. `graph-recognize` finds them."""

from math import inf
from typing import Any, Literal

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, operand_def

from ...kernels import Kernel, transformer
from ...kernels.base import require
from ..ops import param
from .base import RealOp

__all__ = ["LayerNormOp", "MaskedSoftmaxOp", "RotaryOp", "RowOp"]


class RowOp(RealOp):
    """Works along the last axis. Operands after the first broadcast, and are never quantised."""


@irdl_op_definition
class LayerNormOp(RowOp):
    """Each row at mean 0 and variance 1 (`standard`) or at unit `rms`, times gain, plus shift.

    The input is first multiplied by `prescale`, so that its channels may be stored at other sizes.
    """

    name = "graph.layer_norm"

    input = operand_def(TensorType)
    gain = operand_def(TensorType)
    shift = operand_def(TensorType)
    prescale = operand_def(TensorType)

    norm: Literal["standard", "rms"] = param()
    epsilon: float = param(0.0)

    @property
    def title(self) -> str:
        return "rms_norm" if self.norm == "rms" else "layer_norm"

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(transformer.LayerNorm, **coding)


@irdl_op_definition
class MaskedSoftmaxOp(RowOp):
    """Softmax of `beta * x + mask` along the last axis."""

    name = "graph.masked_softmax"

    input = operand_def(TensorType)
    mask = operand_def(TensorType)

    beta: float = param(1.0)
    guard: bool = param(False)
    """Whether a row that is wholly masked by -inf gives zeros, and not NaN."""

    def check_elements(self) -> None:
        require(0 < self.beta < inf, f"beta is {self.beta}; it must be positive and finite")
        super().check_elements()

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(transformer.MaskedSoftmax, **coding)


@irdl_op_definition
class RotaryOp(RowOp):
    """A rotary position embedding: each pair (a, b) becomes (a cos - b sin, b cos + a sin)."""

    name = "graph.rotary"

    input = operand_def(TensorType)
    cosines = operand_def(TensorType)
    sines = operand_def(TensorType)

    interleaved: bool = param(False)
    """Whether a pair is two neighbours, and not one element of each half of the row."""

    def real_kernel(self, **coding: Any) -> Kernel:
        return self.make_kernel(transformer.Rotary, **coding)
