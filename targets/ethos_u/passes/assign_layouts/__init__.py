"""Give each tensor its strides, so that only the chip's operations are left to run."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from .....analysis.liveness import users
from .....dialects import dfg
from .....dialects.structure import container_of, ops_of
from .....dialects.tensors import tensor_of
from .....isa.machine import Machine
from .....isa.views import blocked_strides, packed_strides
from .....kernels.movement import Concat
from .....passes.context import PassContext
from .....passes.dfg.assign_layouts import has_layouts, lay_out, view_in_place_of
from .....passes.dfg.canonicalize import Canonicalize
from .....passes.rewriting import canonicalize
from ...chip import BRICK
from ...operations import Bitcast, Operation
from .copies import cut_long_copies, insert_copies
from .joins import elide_copies
from .views import is_view, npu_kernel, view_over


@dataclass(frozen=True)
class AssignLayouts(ModulePass):
    """Turn reshapes, slices and transposes into views, and compute straight into concatenations.

    Where the chip or the CPU cannot read a view, a copy is inserted. A tensor between two of the
    chip's operations is stored as NHCWB16 if it has whole bricks, and all others are NHWC.
    """

    name = "ethos-u-assign-layouts"

    bricks: bool = True
    """Whether to use NHCWB16, which the chip moves in longer bursts."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        if has_layouts(model):
            return
        Canonicalize().apply(ctx, op)
        insert_copies(model)
        _erase_unused(model)
        elide_copies(model)
        cut_long_copies(model)
        machine = PassContext.of(ctx, op).target.machine
        for stored in reversed(list(ops_of(model, dfg.StoredOp))):  # A concatenation comes first.
            _place(stored, machine, self.bricks)
        for kernel in list(ops_of(model, dfg.KernelOp)):
            if is_view(kernel):
                _replace_by_view(kernel)
        Canonicalize().apply(ctx, op)


def _erase_unused(model: dfg.ModelOp) -> None:
    """It merges nothing, as each concatenation needs copies of its own."""
    canonicalize(model, [], lambda _: False)


def _place(op: dfg.StoredOp, machine: Machine, bricks: bool) -> None:
    storage = machine.storage(dfg.device_of(op))
    homes: dict[type, str] = {dfg.ConstantOp: storage.constants, dfg.StateOp: machine.state_memory}
    op.memory = homes.get(type(op), storage.working)
    for result in tuple(op.results):
        shape, dtype, _, strides = tensor_of(result)
        if strides is None and bricks and _suits_bricks(result):
            lay_out(result, blocked_strides(shape, dtype, BRICK))
        elif strides is None and not is_view(op):
            lay_out(result, packed_strides(shape, dtype))
    if isinstance(op, dfg.KernelOp) and isinstance(npu_kernel(op), Concat):
        for piece in tuple(op.operands):
            lay_out(piece, op.tensor.strides or ())
        op.joined = tuple(range(len(op.operands)))


def _suits_bricks(value: SSAValue) -> bool:
    """Whether it has whole bricks, and only the chip's operations touch it and its pieces.

    A sum over the depth takes 32 bits only as NHWC.
    """
    op, (shape, dtype) = value.owner, tensor_of(value).spec
    if not all(isinstance(npu_kernel(x), Operation | Concat) for x in (op, *users(value))):
        return False
    assert isinstance(op, dfg.KernelOp)
    pieces = op.operands if isinstance(op.kernel, Concat) else ()
    return shape[3] % BRICK == 0 and dtype != "int32" and all(map(_suits_bricks, pieces))


def _replace_by_view(op: dfg.KernelOp) -> None:
    """A piece of a concatenation has its strides already."""
    strides, offset = view_over(op, tensor_of(op.operands[0]).strides or ())
    view = view_in_place_of(op, op.tensor.strides or strides, offset)
    view.bitcast = isinstance(op.kernel, Bitcast)
    Rewriter.replace_op(op, view)
