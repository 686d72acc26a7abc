"""The order in which the multipliers take a filter's weights."""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ....isa.views import align
from ....kernels import Array, Shape
from ..chip import SUBKERNEL

_GROUP = 8
"""The output channels of a micro-block, and the input channels that it takes together."""


class Traversal(NamedTuple):
    outputs: int
    """The depth of the block."""
    inputs: int
    """The input channels of a job. 1 for a depthwise convolution."""
    positions: int
    """The window positions of one step. With 1, the order is depth first."""
    dilation: tuple[int, int]


def stream_order(shape: Shape, traversal: Traversal) -> Array:
    """For each place in the stream, the index of its weight in the flat filter, or -1 for a zero
    that pads."""
    indices = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    rows, columns = (SUBKERNEL // dilation for dilation in traversal.dilation)
    outputs, inputs = traversal.outputs, traversal.inputs
    starts = product(
        *map(range, (0,) * 4, (shape[0], shape[3], *shape[1:3]), (outputs, inputs, rows, columns))
    )
    return np.concatenate(
        [
            _job_order(
                indices[o : o + outputs, y : y + rows, x : x + columns, i : i + inputs], traversal
            )
            for o, i, y, x in starts
        ]
    )


def _job_order(job: Array, traversal: Traversal) -> Array:
    """Of one block's outputs, one job's inputs and one sub-kernel."""
    outputs, rows, columns, inputs = job.shape
    depth_first, group = traversal.positions == 1, min(_GROUP, traversal.inputs)
    depth = traversal.inputs if depth_first else align(inputs, group)
    positions = align(rows * columns, traversal.positions)
    padded = np.full((align(outputs, _GROUP), positions, depth), -1, np.int32)
    padded[:outputs, : rows * columns, :inputs] = job.reshape(outputs, -1, inputs)
    # The axes: group of outputs, output, position, group of inputs, input.
    grouped = padded.reshape(-1, _GROUP, positions, depth // group, group)
    return grouped.transpose((0, 2, 3, 1, 4) if depth_first else (3, 0, 2, 1, 4)).reshape(-1)
