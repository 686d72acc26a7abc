"""Sums of products that are computed a part of the reduction at a time, through partial sums."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from .base import Array, Box, Kernel, ReductionAxis, Shape, Spec, Tile, require, require_spec
from .convolution import Conv, Dense, Weighted
from .products import MatMul
from .rounding import require_codes


@dataclass(frozen=True, kw_only=True)
class Accumulating(Kernel):
    """Adds the products of its first two inputs to the partial sums that are its last input.

    The result is the new partial sums, which wrap in their type, and may replace the old ones.
    """

    first: bool = False
    """Whether the sums start from zero, so that it takes none."""
    last: bool = False
    """Whether it also takes the plain kernel's other inputs, and gives that kernel's result."""

    def check_factors(self, a: Spec, b: Spec) -> Shape:
        """Gives the shape of the sums."""
        raise NotImplementedError

    def products(self, inputs: Sequence[Array], shape: Shape) -> Array:
        raise NotImplementedError

    def codes(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        raise NotImplementedError

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        plain = inputs if self.first else inputs[:-1]
        valid = len(plain) > 2 if self.last else len(plain) == 2
        require(valid, f"it cannot take {len(inputs)} inputs")
        shape = self.check_factors(*plain[:2])
        if self.last:
            super().check(plain, output)
        for sums in [inputs[-1]] * (not self.first) + [output] * (not self.last):
            require_spec("partial sums", sums, shape, "int64" if sums.dtype == "int64" else "int32")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        sums = self.products(inputs[:2], output.shape).astype(np.int64)
        if not self.first:
            sums, inputs = sums + inputs[-1], inputs[:-1]
        if not self.last:
            return sums.astype(output.dtype)
        rows = sums.reshape(-1, output.shape[-1])
        return self.codes(rows, inputs, output.dtype).reshape(output.shape)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        kernel, parts = super().tile(box, inputs if self.first else inputs[:-1], output)
        return kernel, parts if self.first else [*parts, box]

    def reductions(self, inputs: Sequence[Spec]) -> tuple[ReductionAxis, ...]:
        return ()


@dataclass(frozen=True, kw_only=True)
class _AccumulatingWeighted(Accumulating, Weighted):
    def check_factors(self, a: Spec, b: Spec) -> Shape:
        shape = self.output_shape(a, b)
        self.check_codes(a, b, shape[-1])
        return shape

    def finish(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        """The plain kernel's `run` ends here, and so gives its raw sums."""
        return sums

    def products(self, inputs: Sequence[Array], shape: Shape) -> Array:
        return super(Accumulating, self).run(inputs, Spec(shape, "int64"))

    def codes(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        return super().finish(sums, inputs, dtype)


@dataclass(frozen=True, kw_only=True)
class AccumulatingConv(_AccumulatingWeighted, Conv):
    """A convolution over some of the input channels."""

    name = "conv_accumulate"


@dataclass(frozen=True, kw_only=True)
class AccumulatingDense(_AccumulatingWeighted, Dense):
    """A dense layer over some of the inputs."""

    name = "dense_accumulate"


@dataclass(frozen=True, kw_only=True)
class AccumulatingMatMul(Accumulating, MatMul):
    """A matrix product over some columns of the left operand, and those rows of the right."""

    name = "matmul_accumulate"

    def check_factors(self, a: Spec, b: Spec) -> Shape:
        for spec, zero in zip((a, b), self.input_zeros, strict=True):
            require_codes("operand", spec, zero)
        return self.output_shape(a, b)

    def products(self, inputs: Sequence[Array], shape: Shape) -> Array:
        return self.sums(*inputs)

    def codes(self, sums: Array, inputs: Sequence[Array], dtype: str) -> Array:
        return self.finish(sums, inputs, dtype)


_FORMS: dict[type[Kernel], type[Accumulating]] = {
    Conv: AccumulatingConv,
    Dense: AccumulatingDense,
    MatMul: AccumulatingMatMul,
}
_REQUANTISATION = ("output_zero", "rounding", "clamp")


def accumulating(kernel: Kernel, first: bool, last: bool) -> Accumulating:
    """The form of a kernel with reduction axes that computes some terms of each sum."""
    names = (x.name for x in fields(kernel) if last or x.name not in _REQUANTISATION)
    parameters = {name: getattr(kernel, name) for name in names}
    return _FORMS[type(kernel)](first=first, last=last, **parameters)


def sum_type(kernel: Kernel, inputs: Sequence[Spec]) -> str:
    """int32, unless the whole kernel keeps wider sums and they could outgrow 32 bits."""
    assert isinstance(kernel, Weighted | MatMul)
    wraps = kernel.rounding == "double" or (
        kernel.rounding == "away" and inputs[2].dtype != "int64"
    )
    depth = kernel.work(inputs, inputs[0]).depth
    bits = sum(np.iinfo(factor.dtype).bits for factor in inputs[:2])
    return "int32" if wraps or depth << bits < 1 << 31 else "int64"
