"""Make a partitioned model compute several samples in one run."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.liveness import view_of
from ...dialects import dfg
from ...dialects.ops import Op
from ...dialects.structure import container_of
from ...dialects.tensors import Tensor, tensor_of
from ...isa.machine import Machine
from ...kernels.movement import Copy, Movement
from ...planning.layouts import rearrangement
from ...simulator.limits import unit_refusal
from ...support.errors import NpucError
from ..batching import Batcher
from ..rewriting import apply_once
from ..target import target_of
from ..widening import keeps_samples_apart, widened_specs


@dataclass(frozen=True)
class Batch(ModulePass):
    """As graph-batch, with each kernel on its device. Layouts must be assigned again afterwards."""

    name = "dfg-batch"
    precedes = ("dfg-tile",)
    changes_values = True

    size: int = 1
    """The number of samples."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        if self.size != 1:
            batcher = _KernelBatcher(self.size, target_of(model).machine)
            # Undo the layouts, as a reshape that is free for one sample may not be for several.
            apply_once(model, TurnViewIntoKernel())
            apply_once(model, RemoveMove(), RemoveLayout())
            batcher.run(model)


class TurnViewIntoKernel(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, view: dfg.ViewOp, rewriter: PatternRewriter, /) -> None:
        kernel = _kernel_of(view)
        operator = "reshape" if isinstance(kernel, Copy) else ""
        rewriter.replace(view, [], [_insert(kernel, [view.source], view.tensor, view, operator)])


class RemoveMove(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, move: dfg.MoveOp, rewriter: PatternRewriter, /) -> None:
        rewriter.replace(move, [], [move.source])


class RemoveLayout(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, dfg.StoredOp):
            op.memory = ""
        for result in tuple(op.results):
            plain = tensor_of(result)._replace(strides=None)
            rewriter.replace_value_with_new_type(result, plain.type)


def _kernel_of(view: dfg.ViewOp) -> Movement:
    """The reshape or transpose that a view stands for."""
    kernel = rearrangement(view_of(view.source), view_of(view.result)._replace(address=view.offset))
    if kernel is None:
        raise NpucError("a view that is no reshape or transpose cannot be batched; give the graph")
    return kernel


def _insert(
    kernel: Movement, operands: Sequence[SSAValue], result: Tensor, user: Op, operator: str = ""
) -> SSAValue:
    """Before a user outside every region, the kernel gets a host region of its own."""
    params = {"kernel": kernel, "operator": operator, "layer": user.layer}
    op: Op = dfg.KernelOp.assemble(operands, [result], **params)
    if not isinstance(user.parent_op(), dfg.RegionOp):
        body = [op, dfg.YieldOp.assemble(op.results)]
        op = dfg.RegionOp.assemble((), [result], body, device="host")
    Rewriter.insert_op(op, InsertPoint.before(user))
    return op.results[0]


class _KernelBatcher(Batcher):
    def __init__(self, size: int, machine: Machine) -> None:
        super().__init__(size)
        self.machine = machine

    def computes(self, op: Op) -> bool:
        return isinstance(op, dfg.KernelOp)

    def can_widen(self, op: Op, batched: set[SSAValue]) -> bool:
        assert isinstance(op, dfg.KernelOp)
        (inputs, outputs), kernel, machine = op.specs, op.kernel, self.machine
        wide = [operand in batched for operand in op.operands]
        if not keeps_samples_apart(kernel, inputs, wide, outputs[0], self.size):
            return False
        specs = widened_specs(inputs, wide, self.size), widened_specs(outputs, [True], self.size)
        name = machine.unit_name(kernel)
        workers = machine.workers("npu", name, kernel.name) if op.device == "npu" else []
        units = (machine.engines[worker].units[name] for worker in workers)
        return not any(unit_refusal(machine.name, unit, kernel, *specs) for unit in units)

    def move(
        self, kernel: Movement, operands: Sequence[SSAValue], result: Tensor, user: Op
    ) -> SSAValue:
        return _insert(kernel, operands, result, user)

    def forwarded(self, op: Op) -> Sequence[tuple[SSAValue, SSAValue]]:
        region = op.parent_op()
        if isinstance(op, dfg.YieldOp) and region:
            return list(zip(op.operands, region.results, strict=True))
        return ()
