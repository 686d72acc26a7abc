"""The element-wise operation, which bypasses the multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....kernels import Array, Box, Spec
from ....kernels.base import require, require_spec
from ....kernels.elementwise import broadcast_box, broadcast_shape
from ..chip import Block, Chip
from .base import (
    Operation,
    Rounding,
    Scale,
    apply_scale,
    bits_of,
    centred,
    require_feature_map,
    require_known,
    require_scale,
)

Mode = Literal["mul", "add", "sub", "min", "max", "lrelu", "abs", "clz", "shr", "shl"]
UNARY_MODES = ("lrelu", "abs", "clz")
SCALED_MODES = ("mul", "add", "sub", "lrelu", "abs")


@dataclass(frozen=True, kw_only=True)
class Elementwise(Operation):
    """A function of the operands A and B, each less its zero point.

    A is the IFM, which has the output's shape. B is IFM2, which may broadcast, or else `scalar`.
    `shl` is assumed to take 5 bits of B, and `shr` 6: Vela's softmax shifts right by up to 34.
    """

    name = "ethos_u.elementwise"
    in_place = True

    mode: Mode
    scale: Scale = (1, 0)
    """Of the result. `lrelu` applies it to negative values only. With 32-bit operands, `mul` uses
    only the shift, which is inferred from Vela's softmax."""
    ifm2_zero: int = 0
    scalar: int | None = None
    swapped: bool = False
    """Whether A and B change places."""
    rescaled: Literal["", "a", "b"] = ""
    """For `add` and `sub`. With neither, each operand is multiplied by its scale's 16 bits.
    Otherwise that operand is scaled by `a_scale`, and the other is shifted left by 19, or by 14 if
    it has 16 bits. Where that scaling rounds is inferred from TFLite's addition."""
    a_scale: Scale = (1, 0)
    b_scale: int = 1
    operand_rounding: Rounding = "double"

    @property
    def has_ifm2(self) -> bool:
        return self.mode not in UNARY_MODES and self.scalar is None

    def check_operands(self, inputs: Sequence[Spec], output: Spec) -> None:
        require(len(inputs) == 1 + self.has_ifm2, f"it takes {1 + self.has_ifm2} feature maps")
        for ifm2 in inputs[1:]:
            require_feature_map("second input", ifm2, self.ifm2_zero)
            require(ifm2.dtype == inputs[0].dtype, "its inputs differ in type")
        require_spec("input", inputs[0], broadcast_shape(*(x.shape for x in inputs)))
        require_spec("output", output, inputs[0].shape)
        require(-1 << 15 <= (self.scalar or 0) < 1 << 15, "its scalar has more than 16 bits")
        wide_input, wide_output = inputs[0].dtype == "int32", output.dtype == "int32"
        if self.mode in ("clz", "shl", "shr"):
            valid = wide_input and (wide_output or self.mode == "shr")
            require_known(valid, f"{self.mode} from {inputs[0].dtype} to {output.dtype}")
        self._check_scales(wide_input, wide_output)

    def _check_scales(self, wide_input: bool, wide_output: bool) -> None:
        require_scale(self.scale, self.a_scale, (self.b_scale, 0))
        require(self.mode in SCALED_MODES or self.scale == (1, 0), f"{self.mode} has no scale")
        narrow = max(self.a_scale[0], self.b_scale) < 1 << 16 and not self.a_scale[1]
        require(self.rescaled or narrow, "an operand's scale has a shift, or more than 16 bits")
        # Vela 4 gives OPA_SCALE to the IFM even if that is B, which contradicts its other mode.
        unequal = not self.rescaled and self.a_scale[0] != self.b_scale
        require_known(not (unequal and self.swapped), "unequal 16-bit scales of swapped operands")
        if (wide_input or wide_output) and not (wide_input and self.mode == "mul"):
            multipliers = {self.scale[0], self.a_scale[0], self.b_scale}
            plain = multipliers == {1} and not self.rescaled
            require_known(plain, f"{self.mode} with a multiplier, from or to int32")

    def scaled(self, inputs: Sequence[Array], output: Spec) -> Array:
        ifm = inputs[0]
        a = centred(ifm, self.ifm_zero)
        ifm2 = inputs[1] if self.has_ifm2 else np.array([self.scalar or 0])
        b = centred(ifm2, 0 if ifm.dtype == np.int32 else self.ifm2_zero)
        a, b = (b, a) if self.swapped and self.mode not in UNARY_MODES else (a, b)
        multiplier, shift = self.scale
        match self.mode:
            case "mul":
                values, multiplier = a * b, 1 if ifm.dtype == np.int32 else multiplier
            case "add" | "sub":
                a, b = self._to_common_scale(a, b, 20 if ifm.itemsize == 1 else 15)
                values = a + b if self.mode == "add" else a - b
            case "abs":
                values = np.abs(a)
            case "lrelu":
                return np.where(a < 0, apply_scale(a, multiplier, shift, self.rounding), a)
            case "min":
                return np.minimum(a, b)
            case "max":
                return np.maximum(a, b)
            case "clz":
                return np.where(a < 0, 0, 32 - np.frexp(a)[1]).astype(np.int64)
            case "shl":
                return a << (b & 31)
            case "shr":
                return apply_scale(np.broadcast_to(a, output.shape), 1, b & 63, self.rounding)
        return apply_scale(values, multiplier, shift, self.rounding)

    def _to_common_scale(self, a: Array, b: Array, headroom: int) -> tuple[Array, Array]:
        multiplier, shift = self.a_scale
        if not self.rescaled:
            return a * multiplier, b * self.b_scale
        a, b = (
            apply_scale(x << headroom, multiplier, min(shift + headroom, 63), self.operand_rounding)
            if name == self.rescaled
            else x << headroom - 1
            for name, x in (("a", a), ("b", b))
        )
        return a, b

    def tile_operands(
        self, box: Box, inputs: Sequence[Spec], output: Spec
    ) -> tuple[Operation, list[Box]]:
        return self, [broadcast_box(box, x.shape) for x in inputs]

    def shram_banks(
        self, chip: Chip, block: Block, inputs: Sequence[Spec], output: Spec
    ) -> tuple[int, int, int]:
        """Vela leaves room for IFM2 beside all but a scalar, even if there is none."""
        banks = chip.input_banks(block, bits_of(inputs[0]))
        return banks, banks * (self.scalar is None), 0
