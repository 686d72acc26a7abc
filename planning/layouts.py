"""Layout mathematics."""

from ..kernels import Shape


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape, item: int) -> Shape | None:
    """Strides that show the same bytes under `new_shape`, or None if elements must move."""
    runs: list[tuple[int, int]] = []  # Evenly spaced stretches, innermost first: (count, stride).
    for size, stride in reversed(list(zip(shape, strides, strict=True))):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        elif size > 1:
            runs.append((size, stride))
    result: list[int] = []
    left, stride = 1, item
    for size in reversed(new_shape):
        if size > 1 and left == 1:
            left, stride = runs.pop(0)
        if left % size:
            return None
        result.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(result))


def same_layout(shape: Shape, a: Shape, b: Shape) -> bool:
    """The stride of an axis of size 1 is never used."""
    return all(size == 1 or x == y for size, x, y in zip(shape, a, b, strict=True))


def free_reshape(
    shape: Shape, strides: Shape, new_shape: Shape, wanted: Shape, item: int
) -> Shape | None:
    """The strides of a reshape that moves nothing and that an NPU with layout `wanted` can read.

    It can read a vector at any spacing.
    """
    found = reshaped_strides(shape, strides, new_shape, item)
    if found is not None and same_layout(new_shape, found, wanted):
        return wanted
    return found if sum(size > 1 for size in new_shape) <= 1 else None
