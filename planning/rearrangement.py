"""Recognising a reshape or a transpose from two views of the same bytes."""

from ..isa.views import ITEM_BYTES, View
from ..kernels.movement import Copy, Transpose
from .layouts import reshaped_strides, same_layout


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
