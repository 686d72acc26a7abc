"""What the computing operators of `graph` share."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import OpResult, SSAValue, SSAValues
from xdsl.irdl import VarIRConstruct, operand_def, traits_def, verify_variadic_size
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ...kernels import Array, Kernel, Shape, Spec, evaluate
from ...kernels.base import require, require_spec
from ...kernels.rounding import CODES, NO_CLAMP, Clamp, bounds, require_clamp
from ...support.errors import NpucError, error_context
from ..ops import Op, param, tensors_of
from ..structure import ProducerOp
from ..tensors import Element, Quant, Tensor, tensor_of

__all__ = ["ClampingOp", "ComputeOp", "Invocation", "LayerOp", "OneInputOp", "RealOp"]

Arithmetic = Literal["fixed", "real"]
PAIR_ROLES = ("left operand", "right operand", "result")
KernelT = TypeVar("KernelT", bound=Kernel)


class Invocation(NamedTuple):
    """An operator as a kernel call. Arrays are constants that it derives, such as scale tables."""

    kernel: Kernel
    operands: Sequence[SSAValue | Array]


class ComputeOp(Op):
    """An operator that becomes one call of a kernel."""

    traits = traits_def(Pure())

    @property
    def title(self) -> str:
        """What users call it: `conv`, or the function's name in a family such as `graph.unary`."""
        return self.name.partition(".")[2]

    def invocation(self) -> Invocation:
        raise NpucError(f"the plugin of {self.name} must lower it, or give it an `invocation`")

    def make_kernel(self, kind: type[KernelT], **given: Any) -> KernelT:
        """A kernel with the operator's parameters of the same names, and with those `given`."""
        shared = {name: getattr(self, name) for name in _shared_parameters(type(self), kind)}
        return kind(**shared, **given)

    def evaluate(self, inputs: Sequence[Array]) -> list[Array]:
        """Compute the results from one array for each operand."""
        given = dict(zip(self.operands, inputs, strict=True))
        kernel, operands = self.invocation()
        arrays = [x if isinstance(x, np.ndarray) else given[x] for x in operands]
        return evaluate(kernel, arrays, self.result_specs(inputs))

    def result_specs(self, inputs: Sequence[Array]) -> list[Spec]:
        return [tensor.spec for tensor in tensors_of(self.results)]


@cache
def _shared_parameters(op: type[ComputeOp], kernel: type[Kernel]) -> list[str]:
    """Without `clamp` and `rounding`, as whether a kernel needs those depends on the types."""
    names = (field.name for field in fields(kernel) if field.name not in ("clamp", "rounding"))
    return [name for name in names if isinstance(getattr(op, name, None), property)]


class LayerOp(ComputeOp, ProducerOp, HasFolderInterface):
    """An operator with one result. Subclasses give the shape rule, the type rule and the kernel."""

    @classmethod
    def make(
        cls,
        *operands: SSAValue,
        element: Element | None = None,
        shape: Sequence[int] | None = None,
        **params: Any,
    ) -> Self:
        """Create the operator. By default it infers the shape, and keeps the element type."""
        op = cls.assemble(operands, (), **params)
        with error_context(cls.name):
            try:
                verify_variadic_size(op, cls.get_irdl_definition(), VarIRConstruct.OPERAND)
            except VerifyException as error:
                raise NpucError(str(error)) from None
            inferred = op.infer_shape() if shape is None else tuple(map(int, shape))
        tensor = Tensor(inferred, *(element or op.infer_element()))
        op.results = SSAValues((OpResult(tensor.type, op, 0),))
        return op

    def remake(self, *operands: SSAValue, **changes: Any) -> Self:
        """A copy with the same result type, and with other operands or parameters."""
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

    def is_identity(self) -> bool:
        """Whether it changes nothing, provided that its one operand has the result's type."""
        return False

    def fold(self) -> Sequence[SSAValue] | None:
        idle = self.is_identity() and len(self.operands) == 1 and self.x == self.tensor
        return [self.operands[0]] if idle else None

    def check_elements(self) -> None:
        """By default every operand has the result's element type."""
        self.require_result_element(*self.operands)

    def require_result_element(self, *operands: SSAValue) -> None:
        expected = self.tensor.element
        for operand in tensors_of(operands):
            if operand.element != expected:
                raise NpucError(f"an operand is {operand.element}, but the result is {expected}")
        require_per_tensor("result", self.tensor)

    def check(self) -> None:
        super().check()
        require_spec("result", self.tensor.spec, self.infer_shape())
        self.check_elements()


class OneInputOp(LayerOp):
    input = operand_def(TensorType)


class ClampingOp(LayerOp, HasCanonicalizationPatternsInterface):
    """An operator into which the activation after it can be fused."""

    clamp: Clamp = param(NO_CLAMP)
    """The least and greatest result, as stored: codes if the result is quantised."""

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (DropRedundantClamp(),)

    def check(self) -> None:
        super().check()
        require_clamp(self.clamp, self.tensor.dtype)

    @property
    def bounds(self) -> Clamp:
        return bounds(self.clamp, self.tensor.dtype)


class RealOp(ClampingOp):
    """An operator that is defined on real numbers, and may also be quantised."""

    arithmetic: Arithmetic = param("fixed")
    """How it treats codes: in TFLite's fixed point, or as dequantise, float32 and quantise."""

    @property
    def is_fixed(self) -> bool:
        quantised = any(tensor.quant for tensor in (*tensors_of(self.operands), self.tensor))
        return quantised and self.arithmetic == "fixed"

    def real_kernel(self, **coding: Any) -> Kernel:
        raise NotImplementedError

    def fixed_invocation(self) -> Invocation:
        raise NpucError(f'{self.title} has no fixed-point form; give it arithmetic = "real"')

    def check_fixed(self) -> None:
        self.fixed_invocation()

    def check_elements(self) -> None:
        if self.is_fixed:
            self.check_fixed()
            return
        operands = tensors_of(self.operands)
        for tensor in (*operands, self.tensor):
            require_per_tensor("operand", tensor)
        self.coded_kernel().verify([tensor.spec for tensor in operands], [self.tensor.spec])

    def coded_kernel(self) -> Kernel:
        quants = [tensor.quant for tensor in (*tensors_of(self.operands), self.tensor)]
        if not any(quants):
            return self.real_kernel(clamp=self.clamp)
        scales = tuple(quant.scale if quant else 0.0 for quant in quants)
        zeros = tuple(quant.zero_point if quant else 0 for quant in quants)
        return self.real_kernel(clamp=self.clamp, scales=scales, zeros=zeros)

    def invocation(self) -> Invocation:
        if self.is_fixed:
            return self.fixed_invocation()
        return Invocation(self.coded_kernel(), self.operands)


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


class DropRedundantClamp(RewritePattern):
    """A clamp to the whole range of the type is no clamp."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ClampingOp, rewriter: PatternRewriter, /) -> None:
        if op.clamp != NO_CLAMP and op.bounds == bounds(NO_CLAMP, op.tensor.dtype):
            rewriter.replace(op, op.remake(clamp=NO_CLAMP))
