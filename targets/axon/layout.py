"""Axon's tensor layout."""

from ...isa.views import DType, packed_strides
from ...kernels import Shape

ROW_ALIGNMENT = 4  # published


def axon_strides(shape: Shape, dtype: DType) -> Shape:
    """Channel, height, width, with each row on a 4-byte boundary. A vector is one row.

    A sequence is an image of height 1, so a 1-D convolution's reshapes move nothing.
    """
    sequence = len(shape) == 3 and shape[1] > 1
    order = (0, 3, 1, 2) if len(shape) == 4 else (0, 2, 1) if sequence else None
    return packed_strides(shape, dtype, order, ROW_ALIGNMENT)
