"""Choose which of height and width lies along the NPU's rows."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.costs import kernel_cycles, unit_for
from ...analysis.liveness import stored_bytes
from ...dialects import dfg
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...isa.machine import Machine
from ...kernels.convolution import Sliding
from ...simulator.limits import unit_refusal
from ..target import swapped, target_of
from .assign_layouts import assign_layouts

_MIN_GAIN = 0.005
"""Below this, the estimate cannot tell which way is faster."""


@dataclass(frozen=True)
class Orient(ModulePass):
    """Swap height and width in the images' layout, if the target can and that saves cycles.

    Only strides change, so neither the kernels nor the caller see it.
    """

    name = "dfg-orient"
    precedes = ("dfg-assign-layouts",)

    always: bool = False
    """Whether to turn them even if that saves nothing."""
    longer: bool = False
    """Whether to turn them, on any target, exactly if their height is the longer side."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        target = target_of(model)
        if not (target.turns or self.longer) or model.turned:
            return
        kernels = list(ops_of(model, dfg.KernelOp))
        shapes = {tensor_of(x).shape for op in kernels for x in (*op.operands[:1], *op.results)}
        if not self.always and all(len(shape) != 4 or shape[1] == shape[2] for shape in shapes):
            return
        if all(_can_turn(kernel, target.machine) for kernel in kernels):
            model.turned = self.always or (
                _are_tall(kernels) if self.longer else _turning_pays_off(model)
            )


def _are_tall(kernels: list[dfg.KernelOp]) -> bool:
    """Whether tall images take more of the NPU's bytes than wide ones."""
    images = (op.tensor for op in kernels if op.device == "npu" and op.tensor.rank == 4)
    return (
        sum(x.bytes * ((x.shape[1] > x.shape[2]) - (x.shape[1] < x.shape[2])) for x in images) > 0
    )


def _turning_pays_off(model: dfg.ModelOp) -> bool:
    (cycles, size), (turned_cycles, turned_size) = (_costs(model, x) for x in (False, True))
    faster = turned_cycles < (1 - _MIN_GAIN) * cycles
    return faster or (turned_cycles <= cycles and turned_size < size)


def _can_turn(op: dfg.KernelOp, machine: Machine) -> bool:
    """The unit's limits must hold for the kernel as the NPU would see it."""
    unit = unit_for(op, machine)
    if op.device == "host" or unit is None:
        return True
    inputs, outputs = op.specs
    if isinstance(op.kernel, Sliding) and op.kernel.dilation != (1, 1):
        return False  # Targets' own rules tell the two axes apart for these.
    turned = ([x._replace(shape=swapped(x.shape)) for x in side] for side in (inputs, outputs))
    return unit_refusal(machine.name, unit, op.kernel, *turned) is None


def _costs(model: dfg.ModelOp, turned: bool) -> tuple[float, int]:
    """The cycles, and the largest tensor's bytes."""
    model = model.clone()
    model.turned = turned
    assign_layouts(model)
    machine, kernels = target_of(model).machine, list(ops_of(model, dfg.KernelOp))
    sizes = (stored_bytes(x, machine, op.memory) for op in kernels for x in op.results)
    return sum(kernel_cycles(op, machine) for op in kernels), max(sizes, default=0)
