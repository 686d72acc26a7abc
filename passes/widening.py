"""Batching mathematics: whether one call of a kernel can serve several samples."""

from collections.abc import Sequence

from ..kernels import Box, Kernel, Shape, Spec
from ..kernels.movement import Copy
from ..support.errors import NpucError


def widened(shape: Shape, size: int) -> Shape:
    """Of `size` tensors joined along their first axis. Scalars become a vector."""
    return (shape[0] * size, *shape[1:]) if shape else (size,)


def widened_specs(specs: Sequence[Spec], batched: Sequence[bool], size: int) -> list[Spec]:
    pairs = zip(specs, batched, strict=True)
    return [x._replace(shape=widened(x.shape, size)) if wide else x for x, wide in pairs]


def _shifted(box: Box, by: int) -> Box:
    return range(box[0].start + by, box[0].stop + by), *box[1:]


def keeps_samples_apart(
    kernel: Kernel, inputs: Sequence[Spec], batched: Sequence[bool], output: Spec, size: int
) -> bool:
    """Whether the kernel, given joined samples, gives the joined results.

    Its tiling rule is the proof: the tile that holds sample k of the result must be the original
    call, on sample k of each batched input and on the same part of every other.
    """
    if isinstance(kernel, Copy):
        return True
    ranked = output.shape and all(x.shape for x, wide in zip(inputs, batched, strict=True) if wide)
    if not ranked:
        return False
    wide_inputs = widened_specs(inputs, batched, size)
    wide_output = output._replace(shape=widened(output.shape, size))
    try:
        kernel.verify(wide_inputs, [wide_output])
    except NpucError:
        return False
    rows = output.shape[0]
    if rows % kernel.tile_alignment(wide_inputs, wide_output)[0]:
        return False
    original, parts = kernel.tile(output.whole, inputs, output)
    for sample in range(size):
        tile = kernel.tile(_shifted(output.whole, sample * rows), wide_inputs, wide_output)
        expected = [
            _shifted(part, sample * x.shape[0]) if wide else part
            for part, x, wide in zip(parts, inputs, batched, strict=True)
        ]
        if tile != (original, expected):
            return False
    return True
