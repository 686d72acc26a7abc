"""What the readers of model files share."""

from collections.abc import Sequence
from math import prod

from ..kernels.base import require
from ..support.errors import NpucError


class Unsupported(NpucError):
    """A valid operator in a form that npuc has no kernel for. It becomes a foreign operator."""


def normal_axis(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    if not -rank <= axis < rank:
        raise NpucError(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def resolve_shape(size: int, shape: Sequence[int]) -> list[int]:
    """A reshape's new shape, in which one -1 stands for whatever is left of `size` elements."""
    known = prod(n for n in shape if n != -1)
    resolved = [size // max(known, 1) if n == -1 else n for n in shape]
    valid = list(shape).count(-1) <= 1 and prod(resolved) == size and min(resolved, default=0) >= 0
    require(valid, f"{size:,} elements cannot take the shape {list(shape)}")
    return resolved
