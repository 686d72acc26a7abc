"""The kernels that will become views, and where their results will lie."""

from xdsl.ir import SSAValue

from .....dialects import dfg
from .....dialects.tensors import tensor_of
from .....isa.strides import Strides, offset
from .....isa.views import ITEM_BYTES, packed_strides
from .....kernels import Kernel, Shape
from .....kernels.movement import Copy, Slice, Transpose
from .....planning.layouts import reshaped_strides
from ...operations import Bitcast


def npu_kernel(op: object) -> Kernel | None:
    return op.kernel if isinstance(op, dfg.KernelOp) and op.device == "npu" else None


def is_view(op: object) -> bool:
    """Whether it is a kernel that will become a view. On the CPU only a reshape does."""
    return _is_reshape(op) or isinstance(npu_kernel(op), Slice | Transpose)


def _is_reshape(op: object) -> bool:
    return isinstance(op, dfg.KernelOp) and isinstance(op.kernel, Copy | Bitcast)


def view_over(op: dfg.KernelOp, source: Strides) -> tuple[Strides, int]:
    """The strides and the offset of such a kernel's result, over an operand with those strides."""
    kernel, x = op.kernel, tensor_of(op.operands[0])
    if isinstance(kernel, Transpose):
        return tuple(source[axis] for axis in kernel.permutation), 0
    if isinstance(kernel, Slice):
        return tuple(map(offset, source, kernel.step)), sum(map(offset, source, kernel.start))
    if isinstance(kernel, Bitcast):
        return packed_strides(*op.tensor.spec), 0
    strides = reshaped_strides(x.shape, source, op.tensor.shape, ITEM_BYTES[x.dtype])
    assert strides is not None
    return strides, 0


def planned_strides(value: SSAValue) -> Strides:
    """Where a value will lie, if every tensor with bytes of its own is packed."""
    views: list[dfg.KernelOp] = []
    while isinstance(op := dfg.definition(value).owner, dfg.KernelOp) and is_view(op):
        views.append(op)
        value = op.operands[0]
    strides: Strides = packed_strides(*tensor_of(value).spec)
    for op in reversed(views):
        strides, _ = view_over(op, strides)
    return strides


def can_reshape(value: SSAValue, shape: Shape) -> bool:
    """Whether a view can give it that shape."""
    old, dtype = tensor_of(value).spec
    return reshaped_strides(old, planned_strides(value), shape, ITEM_BYTES[dtype]) is not None


def has_adjacent_channels(value: SSAValue) -> bool:
    shape, dtype = tensor_of(value).spec
    return shape[-1] == 1 or planned_strides(value)[-1] == ITEM_BYTES[dtype]


def before_reshapes(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, dfg.KernelOp) and _is_reshape(op):
        value = op.operands[0]
    return value


def is_whole(value: SSAValue) -> bool:
    """Whether it holds all bytes of a tensor, in order."""
    return not is_view(before_reshapes(value).owner)
