"""Expands a sparse constant. Each level of its tree is dense, or lists the indices that it has."""

from math import prod

import numpy as np

from ...isa.tflite.schema import Sparsity
from ...kernels import Array, Shape
from ...kernels.base import require

_CORRUPT = "its sparse indices are corrupt"


def densify(values: Array, shape: Shape, sparsity: Sparsity) -> Array:
    """The levels are the tensor's axes, counted in blocks, and then the axes within a block."""
    order, blocked, levels = sparsity
    rank = len(shape)
    complete = sorted(order) == list(range(rank + len(blocked))) and len(levels) == len(order)
    require(complete and len(set(blocked) & set(range(rank))) == len(blocked), _CORRUPT)
    block = {axis: levels[order.index(rank + i)].size for i, axis in enumerate(blocked)}
    require(all(size > 0 and shape[axis] % size == 0 for axis, size in block.items()), _CORRUPT)
    strides = [prod(shape[axis + 1 :]) for axis in range(rank)]
    axes = [(n // block.get(i, 1), strides[i] * block.get(i, 1)) for i, n in enumerate(shape)]
    axes += [(size, strides[axis]) for axis, size in block.items()]
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        size, stride = axes[axis]
        if level.segments is None:
            require(len(places) * size <= len(values) + prod(shape), _CORRUPT)
            places = (places[:, None] + np.arange(size) * stride).reshape(-1)
            continue
        counts, indices = np.diff(level.segments.astype(np.int64)), level.indices.astype(np.int64)
        fits = len(counts) == len(places) and counts.sum() == len(indices)
        require(
            fits and (counts >= 0).all() and ((indices >= 0) & (indices < size)).all(), _CORRUPT
        )
        places = np.repeat(places, counts) + indices * stride
    require(len(places) == len(values), f"it has {len(values):,} values for {len(places):,} places")
    dense = np.zeros(prod(shape), values.dtype)
    dense[places] = values
    return dense.reshape(shape)
