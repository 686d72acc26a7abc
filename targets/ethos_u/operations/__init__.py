"""The four operations that the chip has, as kernels. Their parameters are its registers' fields.

IFM and OFM are Arm's names for the input and the output feature map. Each is 1 x H x W x C.
"""

from .base import Operation, Rounding, Scale, apply_scale, table_spec
from .bitcast import Bitcast
from .elementwise import Elementwise
from .weighted import RECORD_BYTES, Conv, Depthwise, Weighted, scale_records
from .windowed import Pool, Windowed

__all__ = [
    "RECORD_BYTES", "Bitcast", "Conv", "Depthwise", "Elementwise", "Operation", "Pool", "Rounding",
    "Scale", "Weighted", "Windowed", "apply_scale", "scale_records", "table_spec",
]  # fmt: skip
