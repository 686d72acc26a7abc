"""Give each tensor its strides and its first choice of memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.liveness import users
from ...dialects import dfg
from ...dialects.structure import container_of
from ...dialects.tensors import Tensor, tensor_of
from ...isa.machine import Device
from ...isa.strides import Strides
from ...isa.views import ITEM_BYTES, packed_strides
from ...kernels.movement import Copy, Transpose
from ...planning.layouts import free_reshape, reshaped_strides
from ..target import Target, target_of


@dataclass(frozen=True)
class AssignLayouts(ModulePass):
    """Lay tensors out as the target wants, make what is free a view, and move between devices."""

    name = "dfg-assign-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        if not has_layouts(model):
            assign_layouts(model)

    @staticmethod
    def has_run(module: ModuleOp) -> bool | None:
        model = container_of(module, dfg.ModelOp)
        return has_layouts(model) if model.block.first_op else None


def assign_layouts(model: dfg.ModelOp) -> None:
    _Assigner(target_of(model)).assign(model)


def lay_out(value: SSAValue, strides: Strides) -> SSAValue:
    """The value with other strides, also where it leaves its region."""
    value = Rewriter.replace_value_with_new_type(
        value, tensor_of(value)._replace(strides=strides).type
    )
    for use in value.uses:
        if isinstance(use.operation, dfg.YieldOp) and (region := use.operation.parent_op()):
            Rewriter.replace_value_with_new_type(region.results[use.index], value.type)
    return value


def has_layouts(model: dfg.ModelOp) -> bool:
    return all(
        all(tensor_of(result).strides is not None for result in op.results)
        and (not isinstance(op, dfg.StoredOp) or op.memory)
        for op in model.walk()
    )


def _read_by_npu(value: SSAValue) -> bool:
    return any(dfg.device_of(user) == "npu" for user in users(value))


class _Assigner:
    def __init__(self, target: Target) -> None:
        self.target, self.machine = target, target.machine
        self.moved: dict[tuple[SSAValue, Device], SSAValue] = {}

    def assign(self, model: dfg.ModelOp) -> None:
        for op in list(model.block.ops):
            if not isinstance(op, dfg.RegionOp):
                self._visit(op, op)
                continue
            for inner in list(op.block.ops):
                self._visit(inner, op)
            for result in tuple(op.results):
                Rewriter.replace_value_with_new_type(result, dfg.definition(result).type)

    def _visit(self, op: Operation, top: Operation) -> None:
        device = dfg.device_of(op)
        if isinstance(op, dfg.KernelOp | dfg.OutputOp):
            op.operands = [self._within_reach(value, device, top) for value in op.operands]
        if isinstance(op, dfg.KernelOp) and self._as_view(op):
            return
        if not isinstance(op, dfg.StoredOp):
            return
        storage = self.machine.storage(device)
        constant = isinstance(op, dfg.ConstantOp)
        home = self.machine.state_memory if isinstance(op, dfg.StateOp) else storage.working
        op.memory = op.memory or (storage.constants if constant else home)
        for result in tuple(op.results):
            if tensor_of(result).strides is None:
                in_place = self._reaches("npu", op.memory) and _read_by_npu(result)
                for_npu = not constant and (device == "npu" or in_place)
                laid_out = self._laid_out(tensor_of(result), "npu" if for_npu else "host")
                Rewriter.replace_value_with_new_type(result, laid_out.type)

    def _laid_out(self, tensor: Tensor, device: Device) -> Tensor:
        layout = self.target.layout if device == "npu" else packed_strides
        return tensor._replace(strides=layout(tensor.shape, tensor.dtype))

    def _reaches(self, device: Device, memory: str) -> bool:
        storage = self.machine.storage(device)
        return memory in (storage.working, storage.constants, storage.spill) or any(
            engine.device == device and {memory, storage.working} <= set(engine.reads)
            for engine in self.machine.engines.values()
        )

    def _within_reach(self, value: SSAValue, device: Device, top: Operation) -> SSAValue:
        source = dfg.owner(value)
        if self._reaches(device, source.memory):
            return value
        if (value, device) not in self.moved:
            move = dfg.MoveOp.assemble(
                [value],
                [self._laid_out(tensor_of(value), device)],
                memory=self.machine.storage(device).working,
                layer=source.port
                if isinstance(source, dfg.InputOp | dfg.StateOp)
                else source.layer,
            )
            Rewriter.insert_op(move, InsertPoint.before(top))
            self.moved[value, device] = move.result
        return self.moved[value, device]

    def _as_view(self, op: dfg.KernelOp) -> bool:
        if not isinstance(op.kernel, Copy | Transpose):
            return False
        source, result = tensor_of(op.operands[0]), tensor_of(op.results[0])
        order = op.kernel.permutation if isinstance(op.kernel, Transpose) else range(source.rank)
        shape = tuple(source.shape[axis] for axis in order)
        old = shape, tuple((source.strides or ())[axis] for axis in order), result.shape
        item = ITEM_BYTES[result.dtype]
        if _read_by_npu(op.results[0]):
            strides = free_reshape(*old, self.target.layout(result.shape, result.dtype), item)
        else:
            strides = reshaped_strides(*old, item)
        if strides is not None:
            viewed = result._replace(strides=strides)
            Rewriter.replace_op(op, dfg.ViewOp.assemble(op.operands, [viewed], layer=op.layer))
        return strides is not None
