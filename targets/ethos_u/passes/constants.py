"""Constants in the form in which the chip reads them."""

from functools import lru_cache
from typing import Any

import numpy as np

from ....dialects.blobs import Blob
from ....isa.views import View
from ....kernels import Array
from ..weights import Traversal, encode_weights


def constant_array(data: Blob, view: View) -> Array:
    return np.ndarray(view.shape, view.dtype, data.data, view.address, list[Any](view.strides))


@lru_cache(maxsize=4096)
def encoded_weights(data: Blob, view: View, traversal: Traversal) -> bytes:
    """The stream for a view of plain weights. A search asks for the same ones again and again."""
    return encode_weights(constant_array(data, view), traversal)
