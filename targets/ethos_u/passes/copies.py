"""The copies that let every reshape, slice and transpose be a view, and every concatenation free.

The chip reads a feature map at any strides of its rows and columns, if its channels are adjacent.
The CPU, the caller and a state take only whole, packed tensors.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import cast

import numpy as np
from xdsl.ir import Operation as IrOperation
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import dfg
from ....dialects.blobs import Blob
from ....dialects.structure import ops_of
from ....dialects.tensors import Tensor, tensor_of
from ....isa.strides import Strides, offset
from ....isa.views import ITEM_BYTES, packed_strides
from ....kernels import Kernel, Shape
from ....kernels.base import require
from ....kernels.movement import Concat, Copy, Slice, Transpose
from ....planning.layouts import reshaped_strides
from ....support.errors import error_context
from ..operations import Elementwise, Operation, Pool

_LONGEST_AXIS = 1 << 16
COPY = Pool(mode="average", rounding="natural")
"""A window of one pixel, as Vela copies."""


def is_view(op: IrOperation | object) -> bool:
    """Whether it is a kernel that will become a view. On the CPU only a reshape does."""
    if not isinstance(op, dfg.KernelOp):
        return False
    return isinstance(op.kernel, Copy | Slice | Transpose if op.device == "npu" else Copy)


def view_over(op: dfg.KernelOp, source: Strides) -> tuple[Strides, int]:
    """The strides and the offset of such a kernel's result, over an operand with those strides."""
    kernel, x, shape = op.kernel, tensor_of(op.operands[0]), op.tensor.shape
    if isinstance(kernel, Transpose):
        return tuple(source[axis] for axis in kernel.permutation), 0
    if isinstance(kernel, Slice):
        return tuple(map(offset, source, kernel.step)), sum(map(offset, source, kernel.start))
    strides = reshaped_strides(x.shape, source, shape, ITEM_BYTES[x.dtype])
    assert strides is not None
    return strides, 0


def insert_copies(model: dfg.ModelOp) -> None:
    for op in list(ops_of(model, dfg.KernelOp)):
        if op.device == "npu":
            with error_context(op.layer):
                _Copier(op, op.layer).prepare(op)
    for end in ops_of(model, dfg.YieldOp):
        for number, value in enumerate(end.operands):
            if dfg.device_of(end) == "npu" and not _is_whole(value):
                end.operands[number] = _Copier(end, getattr(value.owner, "layer", "")).packed(value)


def _strides(value: SSAValue) -> Strides:
    """Where a value will lie, if every tensor with bytes of its own is packed."""
    op, (shape, dtype, _, _) = dfg.definition(value).owner, tensor_of(value)
    if not is_view(op):
        return packed_strides(shape, dtype)
    assert isinstance(op, dfg.KernelOp)
    return view_over(op, _strides(op.operands[0]))[0]


def _before_reshapes(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, dfg.KernelOp) and isinstance(op.kernel, Copy):
        value = op.operands[0]
    return value


def _is_whole(value: SSAValue) -> bool:
    """Whether it holds all bytes of a tensor, in order."""
    return not is_view(_before_reshapes(value).owner)


class _Copier:
    """Adds kernels before one operation."""

    def __init__(self, before: IrOperation, layer: str) -> None:
        self.before, self.layer = before, layer

    def prepare(self, op: dfg.KernelOp) -> None:
        """Replace the operands that the kernel cannot take as they will lie."""
        kernel = op.kernel
        if isinstance(kernel, Concat):
            Rewriter.replace_op(op, [], [self.concat(op.operands, kernel.axis, op.tensor.shape)])
        elif isinstance(kernel, Copy):
            x = tensor_of(op.operands[0])
            if (
                reshaped_strides(
                    x.shape, _strides(op.operands[0]), op.tensor.shape, ITEM_BYTES[x.dtype]
                )
                is None
            ):
                op.operands[0] = self.packed(op.operands[0])
        elif isinstance(kernel, Slice):
            require(min(kernel.step, default=1) > 0, "the chip cannot read backwards")
        elif not isinstance(kernel, Transpose):
            require(
                isinstance(kernel, Operation), f"the chip has no {kernel.name}; run ethos-u-select"
            )
            for number, value in enumerate(op.operands):
                shape, dtype, _, _ = tensor_of(value)
                if shape[-1] > 1 and _strides(value)[-1] != ITEM_BYTES[dtype]:
                    op.operands[number] = self.packed(value)

    def add(self, kernel: Kernel, operands: Sequence[SSAValue], shape: Shape) -> SSAValue:
        result = Tensor(shape, tensor_of(operands[0]).dtype)
        operator = getattr(self.before, "operator", "") or getattr(self.before, "kernel", Copy).name
        op = dfg.KernelOp.assemble(
            operands, [result], kernel=kernel, operator=operator, layer=self.layer
        )
        Rewriter.insert_op(op, InsertPoint.before(self.before))
        return op.results[0]

    def reshape(self, value: SSAValue, shape: Shape) -> SSAValue:
        value, (_, dtype, _, _) = _before_reshapes(value), tensor_of(value)
        if (old := tensor_of(value).shape) == shape:
            return value
        fits = reshaped_strides(old, _strides(value), shape, ITEM_BYTES[dtype]) is not None
        return self.add(Copy(), [value if fits else self.packed(value)], shape)

    def concat(self, operands: Sequence[SSAValue], axis: int, shape: Shape) -> SSAValue:
        """A concatenation of feature maps, each computed by an operation that can write into it."""
        outer, sizes = prod(shape[:axis]), [tensor_of(x).spec.size for x in operands]
        lengths = [size // outer for size in sizes]
        like = (tensor_of(_before_reshapes(x)).shape for x in operands)
        head, tail = _split_as_feature_map(outer, lengths, [*like, shape])
        parts: list[SSAValue] = []
        for value, length in zip(operands, lengths, strict=True):
            part = self.reshape(value, (*head, length // prod(tail), *tail))
            parts.append(part if self._can_join(part) and part not in parts else self.copy(part))
        joined = *head, sum(lengths) // prod(tail), *tail
        return self.reshape(self.add(Concat(axis=len(head)), parts, joined), shape)

    def _can_join(self, value: SSAValue) -> bool:
        """Whether an operation computes it, and its other readers take any strides."""
        op = value.owner
        computed = isinstance(op, dfg.KernelOp) and isinstance(op.kernel, Operation | Concat)
        return computed and op.parent is self.before.parent and self._takes_any_strides(value)

    def _takes_any_strides(self, value: SSAValue, through: type[Kernel] | None = None) -> bool:
        """Operations do, also through slices. A reshape may lead only to this concatenation."""
        for reader in (use.operation for use in value.uses):
            kernel = getattr(reader, "kernel", None)
            if isinstance(kernel, Copy | Slice):
                kind = Copy if through is Copy else type(kernel)
                if (kind is Copy and through is Slice) or not self._takes_any_strides(
                    reader.results[0], kind
                ):
                    return False
            elif reader is not self.before and (
                through is Copy or not isinstance(kernel, Operation)
            ):
                return False
        return True

    def packed(self, value: SSAValue) -> SSAValue:
        """A packed copy of a view of any rank."""
        shape, dtype, _, _ = tensor_of(value)
        sizes = _feature_map_axes(
            shape, cast("tuple[int, ...]", _strides(value)), ITEM_BYTES[dtype]
        )
        merged = self.add(
            Copy(), [value], (1,) * (4 - len(sizes)) + sizes if len(sizes) < 4 else sizes
        )
        if len(sizes) < 4:
            return self.add(Copy(), [self.copy(merged)], shape)
        parts: list[SSAValue] = []
        for index in np.ndindex(sizes[:-3]):
            window = Slice(start=(*index, 0, 0, 0), step=(1,) * len(sizes))
            part = self.add(window, [merged], (*[1] * len(index), *sizes[-3:]))
            parts.append(self.copy(self.add(Copy(), [part], (1, *sizes[-3:]))))
        joined = self.add(Concat(axis=1), parts, (1, len(parts) * sizes[-3], *sizes[-2:]))
        return self.add(Copy(), [joined], shape)

    def copy(self, value: SSAValue) -> SSAValue:
        """Of a feature map. Pooling takes no 32-bit input, so there it adds zero."""
        shape, dtype, _, _ = tensor_of(value)
        if shape[3] > 1 and _strides(value)[3] != ITEM_BYTES[dtype]:
            value = self.packed(value)
        if dtype != "int32":
            return self.add(COPY, [value], shape)
        zero = dfg.ConstantOp.assemble((), [Tensor((1, 1, 1, 1), "int32")], data=Blob.of(bytes(4)))
        Rewriter.insert_op(zero, InsertPoint.before(self.before))
        return self.add(Elementwise(mode="add"), [value, zero.result], shape)


def _split_as_feature_map(
    outer: int, lengths: Sequence[int], like: Iterable[Shape]
) -> tuple[Shape, Shape]:
    """The axes before and after the one along which to join `outer` rows of those lengths.

    They are those of an operand's own feature map where that is possible, as it then needs no copy.
    """
    for shape in like:
        for axis in range(3, 0, -1) if len(shape) == 4 and shape[0] == 1 else ():
            head, tail = shape[:axis], shape[axis + 1 :]
            fits = max([sum(lengths) // prod(tail), *shape]) <= _LONGEST_AXIS
            if prod(head) == outer and fits and not any(n % prod(tail) for n in lengths):
                return head, tail
    rows = axis_factors(outer)
    if sum(lengths) <= _LONGEST_AXIS:
        return (1, *(1, *rows)[-2:]), ()
    return (1, outer), (axis_factors(int(np.gcd.reduce(lengths)))[-1],)


def _feature_map_axes(shape: Shape, strides: Sequence[int], item: int) -> Shape:
    """The fewest axes that walk a view in order. The last holds adjacent elements, or is 1."""
    runs = [[1, item]]
    for size, stride in reversed(list(zip(shape, strides, strict=True))):
        if stride == prod(runs[-1]):
            runs[-1][0] *= size
        elif size > 1:
            runs.append([size, stride])
    return tuple(factor for size, _ in reversed(runs) for factor in axis_factors(size))


def axis_factors(size: int) -> Shape:
    """As axes that the chip's registers can hold."""
    if size <= _LONGEST_AXIS:
        return (size,)
    divisor = next(n for n in range(_LONGEST_AXIS, 0, -1) if size % n == 0)
    require(divisor > 1, f"the chip cannot copy an axis of {size:,} elements")
    return *axis_factors(size // divisor), divisor
