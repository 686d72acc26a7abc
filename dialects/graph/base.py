"""What the computing operators of `graph` share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import OpResult, SSAValue, SSAValues
from xdsl.irdl import operand_def, traits_def
from xdsl.traits import Pure

from ...kernels import Array, Kernel, Shape, evaluate
from ...kernels.base import require, require_spec
from ...kernels.rounding import CODES, NO_CLAMP, Clamp, bounds, require_clamp
from ...support.errors import NpucError, blame
from ..ops import param, tensors_of
from ..structure import ProducerOp
from ..tensors import Element, Quant, Tensor, tensor_of


class Invocation(NamedTuple):
    """An operator as a kernel call. Arrays are constants that it derives, such as scale tables."""

    kernel: Kernel
    operands: Sequence[SSAValue | Array]


class LayerOp(ProducerOp):
    """An operator with one result. Subclasses give the shape rule, the type rule and the kernel."""

    traits = traits_def(Pure())

    @classmethod
    def make(
        cls,
        *operands: SSAValue,
        element: Element | None = None,
        shape: Sequence[int] | None = None,
        **params: Any,
    ) -> Self:
        """The result has the first operand's element type and the inferred shape, unless told."""
        op = cls.assemble(operands, (), **params)
        with blame(cls.name):
            inferred = op.infer_shape() if shape is None else tuple(map(int, shape))
        tensor = Tensor(inferred, *(element or op.infer_element()))
        op.results = SSAValues((OpResult(tensor.type, op, 0),))
        return op

    def remake(self, *operands: SSAValue, **changes: Any) -> Self:
        """A like operator with the same result type, on other operands or with other parameters."""
        return self.assemble(
            operands or self.operands, self.result_types, **{**self.params, **changes}
        )

    @property
    def x(self) -> Tensor:
        """The first operand."""
        return tensor_of(self.operands[0])

    def infer_shape(self) -> Shape:
        return self.x.shape

    def infer_element(self) -> Element:
        return self.x.element

    def check_elements(self) -> None:
        """By default every operand has the result's element type."""
        expected = self.tensor.element
        for operand in tensors_of(self.operands):
            if operand.element != expected:
                raise NpucError(f"an operand is {operand.element}, but the result is {expected}")
        require_per_tensor("result", self.tensor)

    def invocation(self) -> Invocation:
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        require_spec("result", self.tensor.spec, self.infer_shape())
        self.check_elements()

    def evaluate(self, inputs: Sequence[Array]) -> Array:
        """The result, from one array for each operand."""
        given = dict(zip(self.operands, inputs, strict=True))
        kernel, operands = self.invocation()
        arrays = [x if isinstance(x, np.ndarray) else given[x] for x in operands]
        return evaluate(kernel, arrays, [self.tensor.spec])[0]


class UnaryOp(LayerOp):
    input = operand_def(TensorType)


class ClampingOp(LayerOp):
    """An operator that can take in the activation after it."""

    clamp: Clamp = param(NO_CLAMP)
    """The least and greatest result, as stored: codes if the result is quantised."""

    def check(self) -> None:
        super().check()
        require_clamp(self.clamp, self.tensor.dtype)

    @property
    def bounds(self) -> Clamp:
        return bounds(self.clamp, self.tensor.dtype)


def require_per_tensor(role: str, tensor: Tensor) -> None:
    require(not tensor.quant or tensor.quant.axis is None, f"the {role} must have a single scale")


def activation_quant(role: str, tensor: Tensor) -> Quant:
    """The quantisation of a tensor that must have one."""
    if tensor.quant is None or tensor.dtype not in CODES:
        raise NpucError(f"the {role} must be quantised to 8 or 16 bits, not {tensor.element}")
    require_per_tensor(role, tensor)
    return tensor.quant


def require_same_dtype(*tensors: Tensor) -> None:
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    require(len(dtypes) == 1, f"it cannot mix {' and '.join(dtypes)}")
