"""Weights of 4 bits, which are stored two to a byte."""

from collections.abc import Sequence

import numpy as np

from .base import Array, Kernel, Spec, Work, require, require_spec

INT4 = (-8, 7)


def fits_int4(codes: Array) -> bool:
    return codes.dtype == np.int8 and bool(INT4[0] <= codes.min() and codes.max() <= INT4[1])


def pack_int4(codes: Array) -> Array:
    """Flat bytes, each with the earlier code in its low half, as ONNX and TFLite store them."""
    halves = np.pad(codes.reshape(-1).view(np.uint8) & 15, (0, codes.size % 2))
    return halves[::2] | halves[1::2] << 4


class UnpackInt4(Kernel):
    """A transfer that widens each byte into two int8 codes, along the last axis."""

    name = "unpack_int4"
    unit = "transfer"

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        shape = inputs[0].shape
        require(inputs[0].dtype == "uint8" and bool(shape), "it takes rows of uint8")
        require_spec("output", output, (*shape[:-1], 2 * shape[-1]), "int8")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        pairs = inputs[0].view(np.int8)
        return np.stack([pairs << 4 >> 4, pairs >> 4], -1).reshape(output.shape)

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work()
