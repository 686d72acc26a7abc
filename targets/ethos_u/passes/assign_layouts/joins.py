"""Remove the copies into a concatenation whose sources can be computed there."""

from collections.abc import Iterator
from math import prod

from xdsl.ir import Operation as IrOperation
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from .....dialects import dfg
from .....dialects.structure import ops_of
from .....kernels.movement import Concat, Slice
from ...operations import Operation
from .views import before_reshapes, is_view, npu_kernel


def elide_copies(model: dfg.ModelOp) -> None:
    """A source takes the strides of its concatenation. So one that is reshaped or transposed, or
    that holds such a piece, can only become a contiguous piece."""
    must_stay_packed: set[SSAValue] = set()
    for op in list(ops_of(model, dfg.KernelOp)):
        if not isinstance(concat := npu_kernel(op), Concat):
            continue
        contiguous = prod(op.tensor.shape[: concat.axis]) == 1
        for copy in [piece.owner for piece in op.operands]:
            assert isinstance(copy, dfg.KernelOp)
            source = before_reshapes(copy.operands[0])
            if not _may_move(source, op):
                continue
            if source in must_stay_packed or not _is_only_sliced(source):
                if not contiguous:
                    continue
                must_stay_packed.add(op.results[0])
            Rewriter.replace_op(copy, [], [copy.operands[0]])


def _may_move(value: SSAValue, concat: dfg.KernelOp) -> bool:
    """Whether it is computed in the concatenation's region, and only operations read it. Then it
    lies in no other concatenation."""
    op = value.owner
    computed = isinstance(npu_kernel(op), Operation | Concat) and op.parent is concat.parent
    readers = (npu_kernel(user) for user in _users(value) if not is_view(user))
    return computed and all(isinstance(reader, Operation) for reader in readers)


def _is_only_sliced(value: SSAValue) -> bool:
    return all(isinstance(npu_kernel(user), Slice) for user in _users(value) if is_view(user))


def _users(value: SSAValue) -> Iterator[IrOperation]:
    """With those of its views."""
    for use in value.uses:
        yield use.operation
        if is_view(use.operation):
            yield from _users(use.operation.results[0])
