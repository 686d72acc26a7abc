"""The one way in which the chip gives a type that it does not have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....kernels import Array, Kernel, Spec
from ....kernels.base import require_spec


@dataclass(frozen=True, kw_only=True)
class Bitcast(Kernel):
    """Pairs of int32 along the last axis, low word first, as int64. It becomes a view."""

    name = "ethos_u.bitcast"
    unit = "transfer"

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("input", inputs[0], (*output.shape, 2), "int32")
        require_spec("output", output, output.shape, "int64")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return np.ascontiguousarray(inputs[0]).view(np.int64).reshape(output.shape)
