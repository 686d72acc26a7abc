"""Strides: where the indices of one axis lie, in bytes. A stride may be negative or blocked."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..support.limits import MAX_TENSOR_BYTES


class Blocked(NamedTuple):
    """The stride of an axis that is stored in blocks, as the channels of NHCWB16 are."""

    size: int
    """The indices in a block."""
    stride: int
    """From one index to the next within a block."""
    block_stride: int
    """From one block to the next."""
    start: int = 0
    """The place of index 0 in its block. It is 0 unless a window has cut the block."""


Stride = int | Blocked
Strides = tuple[Stride, ...]
"""For each axis, the bytes from one index to the next, or a `Blocked`."""


def offset(stride: Stride, index: Any) -> Any:
    """The bytes from index 0 to `index`, which is an integer or an array of them."""
    if not isinstance(stride, Blocked):
        return index * stride
    block, place = divmod(index + stride.start, stride.size)
    return block * stride.block_stride + (place - stride.start) * stride.stride


def pitch(stride: Stride) -> int:
    """The distance between neighbouring indices, within a block and in either direction."""
    return stride.stride if isinstance(stride, Blocked) else abs(stride)


def reverses(strides: Strides) -> bool:
    """Whether any stride is negative."""
    return any(not isinstance(stride, Blocked) and stride < 0 for stride in strides)


def cuts_block(stride: Stride, index: int) -> bool:
    """Whether `index` lies at another place in its block than index 0 does."""
    return isinstance(stride, Blocked) and index % stride.size > 0


@lru_cache(maxsize=4096)
def strides_fault(strides: Strides, rank: int) -> str | None:
    """What makes these strides malformed, if anything does."""
    if len(strides) != rank:
        return f"a view of rank {rank} has {len(strides)} strides"
    blocked = [stride for stride in strides if isinstance(stride, Blocked)]
    if len(blocked) > 1:
        return "only one axis may be blocked"
    for size, stride, block_stride, start in blocked:
        if not (0 <= start < size <= MAX_TENSOR_BYTES and 0 < size * stride <= block_stride):
            rule = "it must start inside a block, and each block must lie above the one before"
            return f"the blocked stride {format_strides(blocked)[1:-1]} is malformed; {rule}"
    return None


@lru_cache(maxsize=4096)
def nests(shape: tuple[int, ...], strides: Strides, item: int) -> bool:
    """Whether each axis steps over all that the axes inside it span, so no elements overlap."""
    steps: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if isinstance(stride, Blocked) and (blocks := -(-(stride.start + size) // stride.size)) > 1:
            steps += (stride.stride, stride.size), (stride.block_stride, blocks)
        else:
            steps.append((pitch(stride), size))
    span = item
    for step, count in sorted(steps):
        if count > 1 and step < span:
            return False
        span += step * (count - 1)
    return True


def format_strides(strides: Sequence[Stride]) -> str:
    """As IR and the disassembler write them: `[2048, 256, 16, [16, 1, 128]]`."""
    return str([list(x if x.start else x[:3]) if isinstance(x, Blocked) else x for x in strides])
