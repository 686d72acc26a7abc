"""Layout mathematics: which reshapes and transposes are only other strides over the same bytes."""

from ..isa.strides import Blocked, Stride, Strides
from ..isa.views import ITEM_BYTES, View
from ..kernels import Shape
from ..kernels.movement import Copy, Transpose


def reshaped_strides(shape: Shape, strides: Strides, new_shape: Shape, item: int) -> Strides | None:
    """Strides that show the same bytes under `new_shape`, or None if elements must move.

    A blocked axis can neither be split nor merged with another.
    """
    runs: list[tuple[int, Stride]] = []  # Evenly spaced elements, innermost first: (count, stride).
    for size, stride in reversed(list(zip(shape, strides, strict=True))):
        count, step = runs[-1] if runs else (0, None)
        if isinstance(step, int) and stride == count * step:
            runs[-1] = (count * size, step)
        elif size > 1:
            runs.append((size, stride))
    result: list[Stride] = []
    left, stride = 1, item
    for size in reversed(new_shape):
        if size > 1 and left == 1:
            left, stride = runs.pop(0)
        if left % size or (isinstance(stride, Blocked) and size != left):
            return None
        result.append(stride)
        left, stride = left // size, item if isinstance(stride, Blocked) else stride * size
    return tuple(reversed(result))


def same_layout(shape: Shape, a: Strides, b: Strides) -> bool:
    """The stride of an axis of size 1 is never used."""
    return all(size == 1 or x == y for size, x, y in zip(shape, a, b, strict=True))


def free_reshape(
    shape: Shape, strides: Strides, new_shape: Shape, wanted: Strides, item: int
) -> Strides | None:
    """The strides of a reshape that moves nothing and that an NPU with layout `wanted` can read.

    It can read a vector at any even spacing.
    """
    found = reshaped_strides(shape, strides, new_shape, item)
    if found is not None and same_layout(new_shape, found, wanted):
        return wanted
    even = not any(isinstance(stride, Blocked) for stride in found or ())
    return found if even and sum(size > 1 for size in new_shape) <= 1 else None


def rearrangement(old: View, new: View) -> Copy | Transpose | None:
    """The kernel that makes `new` of `old`, or None if it is neither of those."""
    if (old.address, old.dtype, old.bytes) != (new.address, new.dtype, new.bytes):
        return None
    strides = reshaped_strides(old.shape, old.strides, new.shape, ITEM_BYTES[new.dtype])
    if strides is not None and same_layout(new.shape, strides, new.strides):
        return Copy()
    before, after = _axes(old), _axes(new)
    if len(before) != len(after) or set(before) != set(after):
        return None
    return Transpose(permutation=tuple(map(before.index, after)))


def _axes(view: View) -> list[tuple[int, object]]:
    """Each axis's size and stride. Axes of size 1 have no stride that counts, and are numbered."""
    pairs = enumerate(zip(view.shape, view.strides, strict=True))
    return [(n, stride if n > 1 else view.shape[:axis].count(1)) for axis, (n, stride) in pairs]
