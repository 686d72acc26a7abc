"""When an instruction may write its output over its input. The compiler asks here too."""

from collections.abc import Sequence

from ..isa.machine import MacArray, Unit
from ..isa.views import ITEM_BYTES, View
from ..kernels import Kernel
from ..kernels.convolution import Conv, DepthwiseConv


def may_overwrite(
    unit: Unit, kernel: Kernel, inputs: Sequence[View], number: int, output: View
) -> bool:
    """Whether the output may lie as it does over input `number`.

    Element-wise work may always replace an operand. A convolution may put each pixel where the
    same pixel of its input was, if the unit can hold the input that it has yet to use.
    """
    x = inputs[number]
    if kernel.in_place:
        return x == output
    if number or not isinstance(kernel, Conv | DepthwiseConv) or x.ring or output.ring:
        return False
    if (x.address, x.shape[:3], x.dtype) != (output.address, output.shape[:3], output.dtype):
        return False
    if any(
        size > 1 and a != b
        for size, a, b in zip(
            map(max, x.shape, output.shape), x.strides, output.strides, strict=True
        )
    ):
        return False
    lanes = unit.cost.row_lanes if isinstance(unit.cost, MacArray) else 1
    return kernel.stride == (1, 1) and held_bytes(lanes, kernel, inputs, output) <= unit.local_bytes


def held_bytes(
    lanes: int, kernel: Conv | DepthwiseConv, inputs: Sequence[View], output: View
) -> int:
    """What a convolution in place keeps of its input, if it computes `lanes` pixels at a time."""
    x, weights = inputs[:2]
    across, along = (2, 1) if x.strides[1] < x.strides[2] else (1, 2)
    one_plane = isinstance(kernel, DepthwiseConv) and x.shape[3] == output.shape[3]
    pixel = ITEM_BYTES[x.dtype] * (1 if one_plane else x.shape[3])
    if weights.shape[1:3] == (1, 1):
        return pixel * min(lanes, x.shape[along])
    rows_behind = kernel.padding[2 * (across - 1)]
    return pixel * x.shape[along] * (rows_behind + 1)
