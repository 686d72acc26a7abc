"""Constants whose quantisation no `graph` type has: blocks, and scales of zero."""

from dataclasses import replace
from math import prod

import numpy as np

from ...dialects.tensors import Quant
from ...isa.tflite.schema import Blocks, TensorRecord
from ...kernels import Array
from ...kernels.base import require
from ...support.errors import error_context
from .tensors import describe, stored_array

_ANY_SCALE = 1 / 128


def dequantize_blocks(record: TensorRecord, blocks: Blocks, tensors: list[TensorRecord]) -> Array:
    """As float32. The scales may be one for each block, or shared along any axis of blocks."""
    codes, shape = stored_array(record), record.shape
    block = blocks.shape or (*[1] * (len(shape) - 1), blocks.size)
    with error_context(f"tensor {record.name!r}"):
        require(codes.dtype.kind in "iu", f"{record.dtype} cannot be quantised by blocks")
        fits = len(block) == len(shape) and min(block) > 0 and not any(np.mod(shape, block))
        require(fits, f"blocks of {list(block)} do not fill the shape {list(shape)}")
        grid = [size // step for size, step in zip(shape, block, strict=True)]

        def of_each_block(number: int) -> Array:
            values = stored_array(tensors[number]).astype(np.float32)
            if values.size == prod(grid) and not (blocks.shape and values.ndim == len(grid)):
                values = values.reshape(grid)
            shared = values.size == 1 or (
                values.ndim == len(grid)
                and all(n in (1, count) for n, count in zip(values.shape, grid, strict=True))
            )
            name = tensors[number].name
            require(shared, f"{name!r} is {list(values.shape)}, and its blocks are {grid}")
            return values.reshape(
                [size for n in values.shape for size in (n, 1)] * (values.size > 1)
            )

        reals = codes.astype(np.float32)
        by_block = reals.reshape([size for pair in zip(grid, block, strict=True) for size in pair])
        with np.errstate(all="ignore"):
            if blocks.zero_points >= 0:
                by_block -= of_each_block(blocks.zero_points)
            by_block *= of_each_block(blocks.scales)
    return reals


def without_zero_scales(record: TensorRecord) -> tuple[Array, Quant | None]:
    """The same real values: where the scale is 0, the codes become the zero point."""
    pruned = record.scales == 0
    scale = record.scales.max() or _ANY_SCALE
    tensor = describe(replace(record, scales=np.where(pruned, scale, record.scales)))
    assert tensor.quant is not None
    along = [-1 if axis == tensor.quant.axis else 1 for axis in range(tensor.rank)]
    zeros = np.array(tensor.quant.zero_points, tensor.dtype).reshape(along)
    return np.where(pruned.reshape(along), zeros, stored_array(record)), tensor.quant
