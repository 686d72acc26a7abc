"""What all operations share: scaling, and the output stage with its activation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....kernels import Array, Box, Kernel, Shape, Spec
from ....kernels.base import require, require_spec
from ....kernels.rounding import INTEGERS
from ..chip import LONGEST_AXIS, MOST_BLOCKDEP, Block, Chip

Rounding = Literal["double", "truncate", "natural"]
"""`natural` rounds ties up. `double` first rounds to 31 fraction bits, as TFLite does."""
Scale = tuple[int, int]
"""An unsigned multiplier of up to 32 bits, and a shift to the right of up to 63."""
FEATURE_TYPES = ("uint8", "int8", "int16", "int32")
_ACTIVATION_UNIT = 0x3000
"""What the built-in tanh and sigmoid take for 1."""


def apply_scale(
    values: Array, multiplier: Array | int, shift: Array | int, rounding: Rounding
) -> Array:
    """`values * multiplier >> shift`, rounded. The result is cut to 62 bits."""
    values, shift = np.asarray(values, np.int64), np.asarray(shift, np.int64)
    if int(np.abs(values).max(initial=0)) * int(np.abs(multiplier).max()) >> 61:
        values, shift = values.astype(object), shift.astype(object)  # Python's have no limit.
    product = values * multiplier
    if rounding == "truncate":
        product += (product < 0) * ~(-1 << shift)
    else:
        product += (1 << np.maximum(shift - 1, 0)) * (shift > 0)
    if rounding == "double":
        product += np.where(values < 0, -1 << 30, 1 << 30) * (shift > 31)
    product >>= shift
    return product.clip(-1 << 62, 1 << 62).astype(np.int64) if product.dtype == object else product


def table_spec(dtype: str) -> Spec:
    """Of the table that gives such outputs.

    A 16-bit one has a base and a slope in each row. How the chip interpolates between them is
    inferred from Vela's 16-bit softmax and exponential, which then equal TFLite's.
    """
    return Spec((512, 2), "int16") if dtype == "int16" else Spec((256,), dtype)


@dataclass(frozen=True, kw_only=True)
class Operation(Kernel):
    """A result is scaled, moved by its zero point, clamped and then put through the activation.

    With the activation `table`, the last input is the table.
    """

    arity = None

    ifm_zero: int = 0
    ofm_zero: int = 0
    rounding: Rounding = "double"
    clamp: tuple[int, int] | None = None
    """By default, the range of the clip type."""
    clip: Literal["", "uint8", "int8", "int16"] = ""
    """The type to clamp to, if not the output's. Without one, a 32-bit output ignores `ofm_zero`
    and `clamp`, which is inferred from Vela's softmax, and is assumed to saturate."""
    activation: Literal["", "table", "tanh", "sigmoid"] = ""
    block: Block | None = None
    """The part of the output that the chip computes at a time. It changes no value."""
    blockdep: int = 0
    """How many blocks of this operation and of the one before may overlap in time."""

    def check_operands(self, inputs: Sequence[Spec], output: Spec) -> None:
        """`inputs` are without the table."""
        raise NotImplementedError

    def scaled(self, inputs: Sequence[Array], output: Spec) -> Array:
        """The results before the output stage. `inputs` are without the table."""
        raise NotImplementedError

    def tile_operands(
        self, box: Box, inputs: Sequence[Spec], output: Spec
    ) -> tuple["Operation", list[Box]]:
        raise NotImplementedError

    def shram_banks(
        self, chip: Chip, block: Block, inputs: Sequence[Spec], output: Spec
    ) -> tuple[int, int, int]:
        """The banks that such blocks need for the IFM, for IFM2 and for the accumulators."""
        raise NotImplementedError

    def job_depth(self, ifm: Spec) -> int | None:
        """The input channels that one job reads, if each output needs them all. A block takes as
        many jobs as cover the input's depth. None if it reads only its own channels."""
        return None

    def operand_count(self, inputs: Sequence[object]) -> int:
        return len(inputs) - (self.activation == "table")

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require(self.operand_count(inputs) > 0, "it needs an input feature map")
        require_feature_map("input", inputs[0], self.ifm_zero)
        require_feature_map("output", output, self.ofm_zero)
        if self.activation == "table":
            require_spec("table", inputs[-1], *table_spec(output.dtype))
            bits = np.dtype(self.clip or output.dtype).itemsize * 8
            wanted = 16 if output.dtype == "int16" else 8
            require(bits == wanted, f"a table of {output.dtype} is indexed by {wanted} bits")
        low, high = self.bounds(output.dtype)
        require(low <= high, f"the clamp [{low}, {high}] is empty")
        require(min(self.block or (1,)) > 0, "its block is empty")
        require(0 <= self.blockdep <= MOST_BLOCKDEP, f"blockdep {self.blockdep} is out of range")
        self.check_operands(inputs[: self.operand_count(inputs)], output)

    def bounds(self, dtype: str) -> tuple[int, int]:
        """The range that results are clamped to."""
        low, high = INTEGERS[self.clip or dtype]
        if self.clamp is None or (self.clip or dtype) == "int32":
            return low, high
        return max(low, self.clamp[0]), min(high, self.clamp[1])

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        values, clip = self.scaled(inputs[: self.operand_count(inputs)], output), self.clip
        if self.activation in ("tanh", "sigmoid"):
            values = _approximate_activation(self.activation, values, output.dtype)
        if clip or output.dtype != "int32":
            values = values + self.ofm_zero
        values = values.clip(*self.bounds(output.dtype))
        if self.activation != "table":
            return values
        table, index = inputs[-1], values - INTEGERS[clip or output.dtype][0]
        if table.ndim == 1:
            return table[index]
        base, slope = np.moveaxis(table.astype(np.int64)[index >> 7], -1, 0)
        return (base + (slope * (index & 127) + 64 >> 7)).clip(*INTEGERS[output.dtype])

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return 1, 1, 1, 1

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> tuple["Operation", list[Box]]:
        count = self.operand_count(inputs)
        kernel, boxes = self.tile_operands(box, inputs[:count], output)
        return kernel, [*boxes, *(table.whole for table in inputs[count:])]


def _approximate_activation(function: str, values: Array, dtype: str) -> Array:
    """The true function, rounded. Arm does not publish how the chip approximates it."""
    bits, x = 8 * np.dtype(dtype).itemsize, values / _ACTIVATION_UNIT
    if function == "tanh":
        return np.rint(np.tanh(x) * 2.0 ** (bits - 1)).astype(np.int64)
    return np.rint((1 + np.tanh(x / 2)) * (128 if bits == 8 else 16384)).astype(np.int64)


def is_feature_map(shape: Shape) -> bool:
    return len(shape) == 4 and shape[0] == 1 and 0 < min(shape) <= max(shape) <= LONGEST_AXIS


def require_feature_map(role: str, spec: Spec, zero: int = 0) -> None:
    require(spec.dtype in FEATURE_TYPES, f"the {role} cannot be {spec.dtype}")
    problem = f"the {role} must be 1xHxWxC with sizes of 1 to {LONGEST_AXIS}, not {spec}"
    require(is_feature_map(spec.shape), problem)
    require(-1 << 15 <= zero < 1 << 15, f"the {role}'s zero point {zero} has more than 16 bits")


def require_known(condition: object, setting: str) -> None:
    """Refuses a setting that Vela never uses, where any result would be a guess."""
    require(condition, f"no open source says what the chip does for {setting}")


def require_scale(*scales: Scale) -> None:
    for multiplier, shift in scales:
        valid = 0 <= multiplier < 1 << 32 and 0 <= shift < 64
        require(valid, f"the scale [{multiplier}, {shift}] is out of range")


def centred(x: Array, zero: int) -> Array:
    """An input less its zero point, which a 32-bit one is assumed to ignore."""
    return x.astype(np.int64) - (0 if x.dtype == np.int32 else zero)


def bits_of(spec: Spec) -> int:
    return 8 * np.dtype(spec.dtype).itemsize
