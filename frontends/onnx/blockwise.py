"""Weights of a few bits with a scale for each block, read as the floats that they stand for."""

import numpy as np
from xdsl.ir import SSAValue

from ...kernels import Array
from ...kernels.base import require
from ..reader import Unsupported
from . import products
from .node import Converter, Node


def _unpacked(packed: Array, bits: int, length: int) -> Array:
    """The first `length` codes of each row. Earlier codes lie in a byte's lower bits."""
    codes = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return codes.reshape(len(packed), -1)[:, :length]


def _matmul(node: Node) -> SSAValue:
    depth, outputs, size = (node.attribute(name, 0) for name in ("K", "N", "block_size"))
    bits, arrays = node.attribute("bits", 4), [node.known(n) for n in (1, 2, 3) if node.has(n)]
    node.attribute("accuracy_level", 0)  # It only allows onnxruntime to be less exact.
    if bits not in (2, 4, 8) or node.has(4) or node.attribute("weight_prepacked", 0):
        raise Unsupported("npuc reads only 2, 4 and 8 bits, in order and not prepacked")
    if any(array is None or not array.size for array in arrays):
        raise Unsupported("npuc reads it only with constant weights")
    require(min(depth, outputs, size) > 0 and node.shape()[-1:] == (depth,), "K does not fit")
    packed, scales, blocks = node.constant(1), node.constant(2), -(-depth // size)
    fits = 8 * packed.size == outputs * blocks * size * bits and scales.size == outputs * blocks
    require(fits and packed.dtype == np.uint8, "the weights or scales do not fit K and N")
    zeros = node.constant(3) if node.has(3) else np.full(scales.size, 1 << bits - 1)
    is_packed = zeros.dtype == np.uint8
    needed = outputs * (-(-blocks * bits // 8) if is_packed else blocks)
    require(zeros.size == needed, "the zero points do not fit K and N")
    zeros = _unpacked(zeros.reshape(outputs, -1), bits, blocks) if is_packed else zeros
    node.reserve((outputs, depth), "float32")
    codes = _unpacked(packed.reshape(outputs, -1), bits, blocks * size).reshape(-1, size)
    reals = (codes - zeros.reshape(-1, 1).astype(np.float32)) * scales.reshape(-1, 1)
    weights = reals.reshape(outputs, -1)[:, :depth].T.astype(node.dtype())
    return node.plus(products.matmul(node.on(node.input(), weights)), 5)


CONVERTERS: dict[str, Converter] = {"com.microsoft.MatMulNBits": _matmul}
