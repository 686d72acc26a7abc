"""Brick's weight compression, and the convolution kernel that reads compressed weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from npuc.kernels import Array, Kernel, Shape, Spec, Work
from npuc.kernels.convolution import Conv
from npuc.plugins import NpucError

WORD = 16
"""The DMA engine moves words of this many bytes."""


def compress(weights: Array) -> bytes:
    """One bit for each weight, set if it is not zero, and then those weights. Padded to a word."""
    flat = weights.reshape(-1)
    stream = np.packbits(flat != 0).tobytes() + flat[flat != 0].tobytes()
    return stream + bytes(-len(stream) % WORD)


def decompress(stream: Array, shape: Shape) -> Array:
    count = prod(shape)
    start = -(-count // 8)
    present = np.unpackbits(stream[:start], count=count).astype(bool)
    end = start + int(present.sum())
    if end > len(stream):
        raise NpucError(f"the weight stream has {len(stream)} bytes, and its mask needs {end}")
    weights = np.zeros(count, np.int8)
    weights[present] = stream[start:end].view(np.int8)
    return weights.reshape(shape)


@dataclass(frozen=True, kw_only=True)
class BrickConv(Conv):
    """A convolution whose second input is a weight stream."""

    name = "brick.conv"

    filter: tuple[int, int, int, int]
    """The shape of the weights in the stream: outputs, height, width, inputs."""
    block: tuple[int, int] = (4, 4)
    """The output pixels that the array works on at a time. It changes cycles, and no value."""

    tile_alignment, tile = Kernel.tile_alignment, Kernel.tile  # A stream cannot be cut.

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        if len(inputs) != 4 or inputs[1] != Spec((inputs[1].size,), "uint8"):
            raise NpucError("it takes an image, a vector of bytes, a bias and scales")
        if min(self.block) < 1:
            raise NpucError(f"the block {list(self.block)} is empty")
        super().check(self._decompressed(inputs), output)

    def decode_weights(self, stored: Array) -> Array:
        return decompress(stored, self.filter)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        # The simulator passes the bytes that are in SRAM, so a wrong transfer gives wrong values.
        x, stream, bias, scales = inputs
        return super().run([x, self.decode_weights(stream), bias, scales], output)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return super().work(self._decompressed(inputs), output)

    def measures(self, inputs: Sequence[Spec], output: Spec) -> dict[str, int]:
        return super().measures(self._decompressed(inputs), output)

    def _decompressed(self, inputs: Sequence[Spec]) -> list[Spec]:
        return [inputs[0], Spec(self.filter, "int8"), *inputs[2:]]
