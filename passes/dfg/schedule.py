"""Order the kernels of each region."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects import dfg
from ...dialects.ops import tensors_of
from ...dialects.structure import container_of, ops_of
from ...planning.ordering import Task, best_order


@dataclass(frozen=True)
class Schedule(ModulePass):
    """Reorder independent kernels where that lowers the peak of live bytes."""

    name = "dfg-schedule"
    precedes = ("dfg-tile", "dfg-plan-memory")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for region in list(ops_of(container_of(op, dfg.ModelOp), dfg.RegionOp)):
            _schedule(region)


def _schedule(region: dfg.RegionOp) -> None:
    *body, end = region.block.ops
    ops = [op for op in body if not isinstance(op, dfg.ConstantOp)]
    numbers: dict[object, int] = {op: number for number, op in enumerate(ops)}

    def sources(op: Operation) -> frozenset[int]:
        return frozenset(numbers[o] for o in map(dfg.owner, op.operands) if o in numbers)

    live_out = sources(end)
    tasks = [
        Task(
            needs=frozenset(numbers[x.owner] for x in op.operands if x.owner in numbers),
            reads=sources(op),
            size=0 if isinstance(op, dfg.ViewOp) else sum(t.bytes for t in tensors_of(op.results)),
            live_out=number in live_out,
        )
        for number, op in enumerate(ops)
    ]
    order = best_order(tasks)
    if order == sorted(order):
        return
    unplaced = {op for op in body if isinstance(op, dfg.ConstantOp)}
    for op in (ops[number] for number in order):
        # Each constant goes just before its first reader.
        owners = dict.fromkeys(x.owner for x in op.operands)
        constants = [x for x in owners if isinstance(x, dfg.ConstantOp) and x in unplaced]
        unplaced.difference_update(constants)
        for moved in (*constants, op):
            region.block.insert_op_before(region.block.detach_op(moved), end)
