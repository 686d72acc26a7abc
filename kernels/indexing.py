"""Kernels that pick or repeat elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..support.errors import NpucError
from ..support.text import dimensions
from .base import (
    Array,
    Box,
    Shape,
    Spec,
    Tile,
    Work,
    require,
    require_axes,
    require_rank,
    require_spec,
)
from .elementwise import broadcast_box, broadcast_shape
from .movement import Movement
from .windows import Pair


class Broadcast(Movement):
    """Repeats the input along its axes of size 1."""

    name = "broadcast"

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        x = inputs[0]
        require_spec("output", output, broadcast_shape(x.shape, output.shape), x.dtype)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return np.broadcast_to(inputs[0], output.shape)

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        return self, [broadcast_box(box, inputs[0].shape)]


class Indexed(Movement):
    """The second input holds indices into the first. A negative one counts from the end."""

    unit = "host"
    arity = 2

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        dtype = inputs[1].dtype
        require(dtype in ("int32", "int64"), f"the indices must be int32 or int64, not {dtype}")
        super().check(inputs, output)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        return output.shape

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        touched = max(output.size, inputs[1].size)
        return Work(operations=touched, picked=touched)

    def pick(self, x: Array, indices: Array) -> Array:
        raise NotImplementedError

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        try:
            return self.pick(*inputs)
        except IndexError as error:
            raise NpucError(f"{self.name}: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Gather(Indexed):
    """The indices' axes take the place of `axis`."""

    name = "gather"

    axis: int

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        shape = inputs[0].shape
        require_axes([self.axis], len(shape))
        return *shape[: self.axis], *inputs[1].shape, *shape[self.axis + 1 :]

    def pick(self, x: Array, indices: Array) -> Array:
        return np.take(x, indices, self.axis)


@dataclass(frozen=True, kw_only=True)
class GatherNd(Indexed):
    """The indices' last axis holds coordinates. Both inputs share `batch_axes` leading axes."""

    name = "gather_nd"

    batch_axes: int = 0

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        shape, indices, shared = inputs[0].shape, inputs[1].shape, self.batch_axes
        valid = 0 <= shared < len(indices) and shared + indices[-1] <= len(shape)
        message = f"indices of shape {dimensions(indices)} do not fit {dimensions(shape)}"
        require(valid and shape[:shared] == indices[:shared], message)
        return *indices[:-1], *shape[shared + indices[-1] :]

    def pick(self, x: Array, indices: Array) -> Array:
        samples = np.indices(indices.shape[:-1], sparse=True)[: self.batch_axes]
        return x[(*samples, *np.moveaxis(indices, -1, 0))]


Direction = Literal["space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"]


@dataclass(frozen=True, kw_only=True)
class Blocks(Movement):
    """Moves each block of pixels into the channels or the batch, or back."""

    name = "blocks"

    direction: Direction
    block: Pair
    channels_major: bool = False
    """Whether a channel's whole block lies together in the depth (ONNX's CRD mode)."""

    def output_shape(self, inputs: Sequence[Spec]) -> Shape:
        require_rank("input", inputs[0], 4)
        require(min(self.block) > 0, "the block must have a positive size")
        shape, (rows, columns) = inputs[0].shape, self.block
        space, area = (1, rows, columns, 1), rows * columns
        other = (1, 1, 1, area) if "depth" in self.direction else (area, 1, 1, 1)
        divisors, factors = (space, other) if self.direction.startswith("space") else (other, space)
        whole = all(size % divisor == 0 for size, divisor in zip(shape, divisors, strict=True))
        require(whole, f"{dimensions(shape)} does not divide into blocks of {rows}x{columns}")
        return tuple(n // d * f for n, d, f in zip(shape, divisors, factors, strict=True))

    def as_transpose(self, old: Shape, new: Shape) -> tuple[list[int], list[int]]:
        """The shape and the permutation with which a transpose, between reshapes, does the same."""
        from_space, (rows, columns) = self.direction.startswith("space"), self.block
        batch, height, width, channels = old if from_space else new
        image = [batch, height // rows, rows, width // columns, columns, channels]
        order = [0, 1, 3, 5, 2, 4] if self.channels_major else [0, 1, 3, 2, 4, 5]
        order = order if "depth" in self.direction else [2, 4, 0, 1, 3, 5]
        if from_space:
            return image, order
        return [image[axis] for axis in order], np.argsort(order).tolist()

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        shape, order = self.as_transpose(inputs[0].shape, output.shape)
        return inputs[0].reshape(shape).transpose(order).reshape(output.shape)

    def tile_alignment(self, inputs: Sequence[Spec], output: Spec) -> Shape:
        batch = 1 if "depth" in self.direction else output.shape[0]
        pixels = (1, 1) if self.direction.startswith("space") else self.block
        return batch, *pixels, output.shape[3]

    def tile(self, box: Box, inputs: Sequence[Spec], output: Spec) -> Tile:
        sizes = zip(box, inputs[0].shape, output.shape, strict=True)
        return self, [tuple(range(s.start * n // m, s.stop * n // m) for s, n, m in sizes)]
