"""L2 normalisation of codes, in the fixed point of TFLite's reference kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Array, Spec, require, require_spec
from .fixed_point import inverse_root
from .rounding import NO_CLAMP, require_32_bits, require_codes, rescale, saturate
from .softmax import RowWise


@dataclass(frozen=True, kw_only=True)
class UnitLength(RowWise):
    """Scales each row of 8-bit codes to a length of 128 steps."""

    name = "unit_length"

    input_zero: int = 0
    output_zero: int = 0

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        require_spec("output", output, *inputs[0])
        require(output.dtype in ("int8", "uint8"), f"it takes 8 bits, not {output.dtype}")
        require_codes("input", output, self.input_zero, self.output_zero)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        rows = inputs[0].astype(np.int64).reshape(-1, output.shape[-1]) - self.input_zero
        require_32_bits("a row's sum of squares", totals := (rows * rows).sum(-1))
        roots = np.array([inverse_root(int(total)) for total in totals])
        fraction, exponent = roots[:, :1], roots[:, 1:]
        if output.dtype == "uint8":  # TFLite brings in the 128 at another point for each type.
            steps = rescale(rows << 7, fraction, exponent)
        else:
            steps = rescale(rows, fraction, exponent + 7)
        return saturate(steps + self.output_zero, NO_CLAMP, output.dtype).reshape(output.shape)
