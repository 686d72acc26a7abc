"""Write a plan into the IR."""

from xdsl.dialects.builtin import ModuleOp

from .....dialects import dfg
from .....dialects.structure import container_of, ops_of
from ...machine import CPU, NPU
from ...operations import Operation
from .best_plan import Plan
from .tilings import ROWS


def write_plan(plan: Plan, module: ModuleOp) -> None:
    """`module` is the one that the plan was made for, or a copy."""
    model = container_of(module, dfg.ModelOp)
    for op in ops_of(model, dfg.KernelOp):
        op.engines = (NPU if op.device == "npu" else CPU,)
    operations = (op for op in ops_of(model, dfg.KernelOp) if isinstance(op.kernel, Operation))
    for number, (tiling, choices, _) in enumerate(plan.segments):
        for member, choice in enumerate(choices):
            op = next(operations)
            op.kernel, (_, rows, columns, _) = choice.kernel, op.tensor.shape
            if tiling.overwrite and member == 0:
                op.overwrites, op.margin = tiling.overwrite.operand, plan.margins[number]
            if tiling.stripes:
                stripes = tiling.stripes[member]
                op.cascade, op.backwards, op.slots = (number, ROWS), tiling.backwards, stripes.slots
                rows = min(rows, stripes.rows)
            # Even a single tile cuts off the input's rows and columns that no window reaches.
            op.mapping = dfg.Mapping((dfg.Level((1, rows, columns, choice.channels)),))
    model.tiled = True
