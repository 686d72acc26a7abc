"""Give each tensor its strides and its first choice of memory."""

from dataclasses import dataclass, field
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.liveness import users
from ...dialects import dfg
from ...dialects.structure import container_of
from ...dialects.tensors import tensor_of
from ...isa.machine import Device, Machine
from ...isa.strides import Strides
from ...isa.views import ITEM_BYTES, packed_strides
from ...kernels.movement import Copy, Transpose
from ...planning.layouts import free_reshape, reshaped_strides
from ..rewriting import apply_once
from ..target import Target, target_of


@dataclass(frozen=True)
class AssignLayouts(ModulePass):
    """Apply the target's layout, turn free copies into views, and add moves between devices."""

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
    """In one walk, as each operation's layout depends on those of its operands."""
    target = target_of(model)
    patterns = MoveOperandsToDevice, TurnCopyIntoView, AssignMemoryAndStrides
    apply_once(model, *(pattern(target) for pattern in patterns))


def lay_out(value: SSAValue, strides: Strides) -> SSAValue:
    """The value with other strides, also where it leaves its region."""
    tensor = tensor_of(value)._replace(strides=strides)
    value = Rewriter.replace_value_with_new_type(value, tensor.type)
    for use in value.uses:
        if isinstance(use.operation, dfg.YieldOp) and (region := use.operation.parent_op()):
            lay_out(region.results[use.index], strides)
    return value


def view_in_place_of(op: dfg.KernelOp, strides: Strides, offset: int = 0) -> dfg.ViewOp:
    """A view of the kernel's operand that can replace it. The result gets `strides`."""
    result = lay_out(op.results[0], strides)
    return dfg.ViewOp.assemble(op.operands, [result.type], offset=offset, layer=op.layer)


def has_layouts(model: dfg.ModelOp) -> bool:
    """Whether every tensor has strides, and every stored one a memory."""
    return all(
        all(tensor_of(result).strides is not None for result in op.results)
        and (not isinstance(op, dfg.StoredOp) or op.memory)
        for op in model.walk()
    )


def _read_by_npu(value: SSAValue) -> bool:
    return any(dfg.device_of(user) == "npu" for user in users(value))


def _strides(value: SSAValue, device: Device, target: Target) -> Strides:
    layout, tensor = target.layout if device == "npu" else packed_strides, tensor_of(value)
    return layout(tensor.shape, tensor.dtype)


def _can_read(device: Device, memory: str, machine: Machine) -> bool:
    storage = machine.storage(device)
    return memory in (storage.working, storage.constants, storage.spill) or any(
        engine.device == device and {memory, storage.working} <= set(engine.reads)
        for engine in machine.engines.values()
    )


@dataclass
class MoveOperandsToDevice(RewritePattern):
    """Copy an operand that a device cannot read into its working memory, once for all readers."""

    target: Target
    moves: dict[tuple[SSAValue, Device], SSAValue] = field(default_factory=dict[Any, Any])

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: dfg.KernelOp | dfg.LoopOp | dfg.OutputOp, rewriter: PatternRewriter, /
    ) -> None:
        device, machine, region = dfg.device_of(op), self.target.machine, op.parent_op()
        for index, value in enumerate(tuple(op.operands)):
            source = dfg.owner(value)
            if _can_read(device, source.memory, machine):
                continue
            if (value, device) not in self.moves:
                move = dfg.MoveOp.assemble(
                    [value],
                    [tensor_of(value)._replace(strides=_strides(value, device, self.target))],
                    memory=machine.storage(device).working,
                    layer=source.params.get("port", source.layer),
                )
                before = region if isinstance(region, dfg.RegionOp) else op
                self.moves[value, device] = rewriter.insert(move, InsertPoint.before(before)).result
            op.operands[index] = self.moves[value, device]


@dataclass
class TurnCopyIntoView(RewritePattern):
    """A reshape or transpose is free if strides that its readers accept can express it."""

    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.KernelOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op.kernel, Copy | Transpose):
            return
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
            rewriter.replace(op, view_in_place_of(op, strides))


@dataclass
class AssignMemoryAndStrides(RewritePattern):
    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.StoredOp, rewriter: PatternRewriter, /) -> None:
        device, machine = dfg.device_of(op), self.target.machine
        storage, constant = machine.storage(device), isinstance(op, dfg.ConstantOp)
        home = machine.state_memory if isinstance(op, dfg.StateOp) else storage.working
        op.memory = op.memory or (storage.constants if constant else home)
        for result in tuple(op.results):
            if tensor_of(result).strides is None:
                in_place = _can_read("npu", op.memory, machine) and _read_by_npu(result)
                for_npu = not constant and (device == "npu" or in_place)
                lay_out(result, _strides(result, "npu" if for_npu else "host", self.target))
