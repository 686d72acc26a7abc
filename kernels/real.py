"""Kernels that are defined on real numbers, and take codes by converting them on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar

import numpy as np

from .base import Array, Kernel, Spec, require
from .rounding import NO_CLAMP, Clamp, require_clamp, require_codes, saturate


def to_reals(codes: Array, scale: float, zero_point: int) -> Array:
    return (codes.astype(np.float32) - zero_point) * np.float32(scale)


def to_steps(reals: Array, scale: float, most: int = 2**20) -> Array:
    """Unrounded codes less the zero point, bounded so that they convert to any integer type."""
    return np.clip(np.nan_to_num(reals / np.float32(scale)), -most, most)


@dataclass(frozen=True, kw_only=True)
class Real(Kernel):
    """With `scales`, it equals dequantising, computing in float32 and quantising, ties to even.

    That is what an ONNX QDQ group means. `check` and `run` see only the real operands.
    """

    scales: tuple[float, ...] = ()
    """One for each input and then the output's. It is 0 where the tensor is not quantised."""
    zeros: tuple[int, ...] = ()
    clamp: Clamp = NO_CLAMP

    takes_int32: ClassVar[bool] = False
    """Whether an operand may also be int32 in fixed point, with no zero point."""

    def _as_real(self, specs: Sequence[Spec]) -> list[Spec]:
        scales = self.scales or [0] * len(specs)
        return [Spec(x.shape, "float32") if s else x for x, s in zip(specs, scales, strict=True)]

    def verify(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        specs = [*inputs, *outputs]
        paired = len(self.scales) == len(self.zeros) and len(self.scales) in (0, len(specs))
        require(paired, "it needs a scale and a zero point for each operand, or none")
        for spec, scale, zero in zip(specs, self.scales, self.zeros, strict=False):
            require(0 <= scale < inf, f"the scale {scale} is negative or not finite")
            if scale and not (self.takes_int32 and spec.dtype == "int32" and not zero):
                require_codes("operand", spec, zero)
        real = self._as_real(specs)
        super().verify(real[: len(inputs)], real[len(inputs) :])
        require_clamp(self.clamp, outputs[0].dtype)
        require(self.clamp == NO_CLAMP or outputs[0].dtype != "bool", "bool cannot be clamped")

    def execute(self, inputs: Sequence[Array], outputs: Sequence[Spec]) -> Sequence[Array]:
        output = outputs[0]
        if self.scales:
            codings = zip(inputs, self.scales, self.zeros, strict=False)
            inputs = [to_reals(x, scale, zero) if scale else x for x, scale, zero in codings]
        if self.scales and self.scales[-1]:
            reals = self.run(inputs, Spec(output.shape, "float32")).astype(np.float32)
            most = 2**30 if output.dtype == "int32" else 2**20
            codes = np.rint(to_steps(reals, self.scales[-1], most)) + self.zeros[-1]
            return [saturate(codes, self.clamp, output.dtype)]
        result = self.run(inputs, output)
        return [result if self.clamp == NO_CLAMP else saturate(result, self.clamp, output.dtype)]


def is_float(dtype: str) -> bool:
    return dtype in ("float32", "float64")


def require_float(spec: Spec) -> None:
    require(is_float(spec.dtype), f"it takes real numbers, not {spec.dtype}")
