"""The copies that let every reshape, slice and transpose be a view, and every concatenation free.

The chip reads a feature map at any strides of its rows and columns, if its channels are adjacent.
The CPU, the caller and a state take only whole, packed tensors.
"""

from collections.abc import Iterable, Sequence
from math import gcd, prod

import numpy as np
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from .....dialects import dfg
from .....dialects.blobs import Blob
from .....dialects.structure import ops_of
from .....dialects.tensors import Tensor, tensor_of
from .....isa.strides import pitch
from .....isa.views import ITEM_BYTES
from .....kernels import Kernel, Shape
from .....kernels.base import require
from .....kernels.movement import Concat, Copy, Slice, Transpose
from .....support.errors import NpucError, error_context
from ...chip import LONGEST_AXIS
from ...operations import Bitcast, Elementwise, Operation
from ..transfers import COPY
from .views import before_reshapes, can_reshape, has_adjacent_channels, is_whole, planned_strides


def insert_copies(model: dfg.ModelOp) -> None:
    """Afterwards each operand of a concatenation on the NPU is a copy that nothing else reads."""
    for op in list(model.walk()):  # In order, as a later region reads the copies of an earlier one.
        if isinstance(op, dfg.KernelOp) and op.device == "npu":
            with error_context(op.layer):
                _copy_operands(op)
        elif isinstance(op, dfg.YieldOp):
            _pack_results(op)


def _pack_results(end: dfg.YieldOp) -> None:
    for number, value in enumerate(end.operands):
        if isinstance(view := value.owner, dfg.KernelOp) and not is_whole(value):
            with error_context(view.layer):
                end.operands[number] = _Copier(view, InsertPoint.before(end)).packed(value)


def cut_long_copies(model: dfg.ModelOp) -> None:
    """Selection keeps all other operations within the sizes that the registers hold."""
    for op in list(ops_of(model, dfg.KernelOp)):
        if isinstance(op.kernel, Operation) and max(op.tensor.shape) > LONGEST_AXIS:
            copy = _Copier(op, InsertPoint.before(op)).copy_in_parts(op.operands[0])
            Rewriter.replace_op(op, [], [copy])


def _copy_operands(op: dfg.KernelOp) -> None:
    """Replace those that the kernel cannot take as they will lie."""
    copier = _Copier(op, InsertPoint.before(op))
    match op.kernel:
        case Operation():
            op.operands = [copier.feature_map(value) for value in op.operands]
        case Concat(axis=axis):
            Rewriter.replace_op(op, [], [copier.concat(op.operands, axis, op.tensor.shape)])
        case Copy():
            if not can_reshape(op.operands[0], op.tensor.shape):
                op.operands[0] = copier.packed(op.operands[0])
        case Bitcast():
            if not is_whole(op.operands[0]):
                op.operands[0] = copier.packed(op.operands[0])
        case Slice(step=step):
            require(min(step, default=1) > 0, "the chip cannot read backwards")
        case Transpose():
            pass
        case kernel:
            raise NpucError(f"the chip has no {kernel.name}; run ethos-u-select")


class _Copier:
    """Adds kernels to the layer of `origin`."""

    def __init__(self, origin: dfg.KernelOp, point: InsertPoint) -> None:
        self.point = point
        self.names = {"layer": origin.layer, "operator": origin.operator or origin.kernel.name}

    def feature_map(self, value: SSAValue) -> SSAValue:
        """The value where an operation can read it."""
        return value if has_adjacent_channels(value) else self.packed(value)

    def concat(self, operands: Sequence[SSAValue], axis: int, shape: Shape) -> SSAValue:
        """A concatenation of any rank, as one of feature maps."""
        outer = prod(shape[:axis])
        lengths = [tensor_of(x).spec.size // outer for x in operands]
        sources = [tensor_of(before_reshapes(x)).shape for x in operands]
        head, tail = _axes_around_join(outer, lengths, [*sources, shape])
        pieces = [
            self._copy(self._reshape(value, (*head, length // prod(tail), *tail)))
            for value, length in zip(operands, lengths, strict=True)
        ]
        return self._reshape(self._join(pieces, len(head)), shape)

    def packed(self, value: SSAValue) -> SSAValue:
        """A packed copy of a view of any rank. An operation copies its three innermost axes."""
        sizes = 1, 1, 1, *_fewest_axes(value)
        outer, inner = sizes[2:-3], (1, *sizes[-3:])
        if prod(outer) == 1:
            copy = self._copy(self._add(Copy(), [value], inner))
            return self._reshape(copy, tensor_of(value).shape)
        merged, pieces = self._add(Copy(), [value], (*outer, *inner[1:])), list[SSAValue]()
        for index in np.ndindex(outer):
            window = Slice(start=(*index, 0, 0, 0), step=(1,) * (len(index) + 3))
            part = self._add(window, [merged], (1,) * len(index) + inner[1:])
            pieces.append(self._copy(self._add(Copy(), [part], inner)))
        return self._reshape(self._join(pieces, 1), tensor_of(value).shape)

    def copy_in_parts(self, value: SSAValue) -> SSAValue:
        shape = tensor_of(value).shape
        if (length := max(shape)) <= LONGEST_AXIS:
            return self._copy(value)
        axis, pieces = shape.index(length), list[SSAValue]()
        for first in range(0, length, LONGEST_AXIS):
            start, part = [0] * len(shape), list(shape)
            start[axis], part[axis] = first, min(LONGEST_AXIS, length - first)
            window = Slice(start=tuple(start), step=(1,) * len(shape))
            pieces.append(self.copy_in_parts(self._add(window, [value], tuple(part))))
        return self._join(pieces, axis)

    def _reshape(self, value: SSAValue, shape: Shape) -> SSAValue:
        value = before_reshapes(value)
        if tensor_of(value).shape == shape:
            return value
        source = value if can_reshape(value, shape) else self.packed(value)
        return self._add(Copy(), [source], shape)

    def _copy(self, value: SSAValue) -> SSAValue:
        """Of a feature map. Pooling takes no 32-bit input, so there it adds zero."""
        value, (shape, dtype) = self.feature_map(value), tensor_of(value).spec
        if dtype != "int32":
            return self._add(COPY, [value], shape)
        zero = dfg.ConstantOp.assemble((), [Tensor((1, 1, 1, 1), "int32")], data=Blob.of(bytes(4)))
        Rewriter.insert_op(zero, self.point)
        return self._add(Elementwise(mode="add"), [value, zero.result], shape)

    def _join(self, pieces: Sequence[SSAValue], axis: int) -> SSAValue:
        shape = list(tensor_of(pieces[0]).shape)
        shape[axis] = sum(tensor_of(x).shape[axis] for x in pieces)
        return self._add(Concat(axis=axis), pieces, tuple(shape))

    def _add(self, kernel: Kernel, operands: Sequence[SSAValue], shape: Shape) -> SSAValue:
        result = Tensor(shape, tensor_of(operands[0]).dtype)
        op = dfg.KernelOp.assemble(operands, [result], kernel=kernel, **self.names)
        Rewriter.insert_op(op, self.point)
        return op.results[0]


def _axes_around_join(
    outer: int, lengths: Sequence[int], preferred: Iterable[Shape]
) -> tuple[Shape, Shape]:
    """The axes before and after the one along which to join `outer` rows of those lengths.

    They are those of a `preferred` feature map if possible, as that then needs no copy.
    """
    common = gcd(*lengths)
    for shape in preferred:
        for axis in (3, 2, 1) if len(shape) == 4 and shape[0] == 1 else ():
            head, tail = shape[:axis], shape[axis + 1 :]
            if prod(head) == outer and common % prod(tail) == 0:
                return head, tail
    return (1, 1, outer), ()


def _fewest_axes(value: SSAValue) -> Shape:
    """Those that walk a view in order. The last holds adjacent elements, or is 1."""
    shape, dtype = tensor_of(value).spec
    sizes, step = [1], ITEM_BYTES[dtype]
    for size, stride in reversed(list(zip(shape, map(pitch, planned_strides(value)), strict=True))):
        if stride == sizes[0] * step:
            sizes[0] *= size
        elif size > 1:
            sizes, step = [size, *sizes], stride
    return tuple(sizes)
