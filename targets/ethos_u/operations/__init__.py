"""The four operations that the chip has, as kernels. Their parameters are its registers' fields.

IFM and OFM are Arm's names for the input and the output feature map. Each is 1 x H x W x C.
"""

from .base import Operation, Rounding, Scale, apply_scale, table_spec
from .elementwise import Elementwise
from .windowed import Conv, Depthwise, Pool, Weighted, Windowed, scale_records

__all__ = [
    "Conv", "Depthwise", "Elementwise", "Operation", "Pool", "Rounding", "Scale", "Weighted",
    "Windowed", "apply_scale", "scale_records", "table_spec",
]  # fmt: skip
