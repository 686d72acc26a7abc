"""Weights as the chip reads them: put in the order of its multipliers, then compressed."""

from functools import lru_cache
from math import prod

import numpy as np

from ....kernels import Array, Shape
from ....kernels.base import require
from .codec import compress, decompress
from .order import Traversal, stream_order

__all__ = ["Traversal", "decode_weights", "encode_weights"]

_LARGEST = 255


def encode_weights(weights: Array, traversal: Traversal) -> bytes:
    """`weights` are outputs x height x width x inputs. The stream is padded to 16 bytes."""
    require(np.abs(weights.astype(np.int64)).max() <= _LARGEST, f"a weight lies beyond ±{_LARGEST}")
    with_padding = np.append(weights.reshape(-1).astype(np.int16), np.int16(0))
    return compress(with_padding[stream_order(weights.shape, traversal)])


@lru_cache(maxsize=2048)
def decode_weights(stream: bytes, shape: Shape, traversal: Traversal) -> Array:
    """As int8 if they fit, which the convolutions sum faster."""
    values, size = decompress(stream), prod(shape)
    problem = f"the weight stream holds {len(values):,} weights, and the operation reads"
    # First, as the order of a hostile shape would not fit in memory.
    require(len(values) >= size, f"{problem} at least {size:,}")
    order = stream_order(shape, traversal)
    require(len(values) == len(order), f"{problem} {len(order):,}")
    require(not values[order < 0].any(), "the weight stream is not zero where it pads the filter")
    weights = np.zeros(size + 1, np.int16)
    weights[order] = values
    narrow = weights.astype(np.int8)
    return (narrow if np.array_equal(narrow, weights) else weights)[:-1].reshape(shape)
