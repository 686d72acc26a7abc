"""When the compiler lets a kernel write its output over its input.

The simulator knows nothing of these rules. It finds out by executing in the unit's order.
"""

from collections.abc import Sequence
from math import prod

from ...isa.machine import Unit
from ...isa.strides import pitch
from ...isa.views import ITEM_BYTES, View
from ...kernels import Kernel
from ...kernels.convolution import Conv, Dense, DepthwiseConv
from ...kernels.elementwise import Lookup

MOST_DENSE_INPUTS = 144
"""Of a dense layer in place. The C runtime reads as many before it writes: NPUC_PATCH_TERMS."""


def may_overwrite(
    unit: Unit, kernel: Kernel, inputs: Sequence[View], number: int, output: View
) -> bool:
    """Whether the output may lie as it does over input `number`.

    Element-wise work may replace an operand. A convolution may put each pixel where the same pixel
    of its input was, if the unit can hold the input that it has yet to use. A small dense layer
    may start where its one sample does, if the unit can hold all of that.
    """
    x = inputs[number]
    if unit.order == "unknown":
        return False
    if kernel.in_place:  # A table may have the result's shape, but any element reads all of it.
        return x == output and not (number and isinstance(kernel, Lookup))
    if number or x.ring or output.ring:
        return False
    if isinstance(kernel, Dense):
        small = prod(x.shape) <= MOST_DENSE_INPUTS and x.bytes <= unit.local_bytes
        return small and output.shape[0] == 1 and x.address == output.address
    if not isinstance(kernel, Conv | DepthwiseConv):
        return False
    if (x.address, x.shape[:3], x.dtype) != (output.address, output.shape[:3], output.dtype):
        return False
    if _row_axis(x) != _row_axis(output) or any(
        size > 1 and a != b
        for size, a, b in zip(
            map(max, x.shape, output.shape), x.strides, output.strides, strict=True
        )
    ):
        return False
    if unit.order == "planes" and not _one_plane(kernel, x, output):
        return False
    lanes = unit.cost.datapath().row_lanes
    return kernel.stride == (1, 1) and held_bytes(lanes, kernel, inputs, output) <= unit.local_bytes


def held_bytes(
    lanes: int, kernel: Conv | DepthwiseConv, inputs: Sequence[View], output: View
) -> int:
    """What a convolution in place keeps of its input, if it computes `lanes` pixels at a time."""
    x, weights = inputs[:2]
    along = _row_axis(x)
    pixel = ITEM_BYTES[x.dtype] * (1 if _one_plane(kernel, x, output) else x.shape[3])
    if weights.shape[1:3] == (1, 1):
        return pixel * min(lanes, x.shape[along])
    top, _, left, _ = kernel.padding
    rows_behind = top if along == 2 else left
    return pixel * x.shape[along] * (rows_behind + 1)


def _row_axis(view: View) -> int:
    return 1 if pitch(view.strides[1]) < pitch(view.strides[2]) else 2


def _one_plane(kernel: Kernel, x: View, output: View) -> bool:
    return isinstance(kernel, DepthwiseConv) and x.shape[3] == output.shape[3]
