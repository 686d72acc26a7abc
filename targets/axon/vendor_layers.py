"""A program of -O1 as the layers and tensors that the vendor's compiler would see."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ...isa.instructions import Instruction, unroll
from ...isa.program import Program
from ...isa.strides import pitch
from ...isa.views import View, align
from .layout import ROW_ALIGNMENT

_CPU_OPERATORS = {
    "softmax", "sigmoid", "tanh", "resize_nearest", "space_to_batch", "batch_to_space", "pad",
    "lstm", "reshape", "transpose", "quantize", "dequantize", "requantize", "lookup",
}  # fmt: skip
"""Any other layer on the host makes the vendor's compiler reject the model."""


@dataclass(eq=False)
class Tensor:
    """An activation in the interlayer buffer."""

    rows: int
    width: int
    item_bytes: int = 1

    @staticmethod
    def of(view: View) -> "Tensor":
        axes = zip(map(pitch, view.strides), view.shape, strict=True)
        width = min(axes, key=lambda axis: (axis[0], -axis[1]), default=(1, 1))[1]
        return Tensor(prod(view.shape) // max(width, 1), width, 4 if view.dtype == "int32" else 1)

    @property
    def size(self) -> int:
        return self.rows * align(self.width * self.item_bytes, ROW_ALIGNMENT)


class Layer(NamedTuple):
    instruction: Instruction
    inputs: list[Tensor]
    """Without constants and variables, which lie elsewhere."""
    output: Tensor


class Network(NamedTuple):
    inputs: list[Tensor]
    layers: list[Layer]
    outputs: list[Tensor]


def vendor_network(program: Program) -> Network | None:
    """None for a batch, and for a model with a layer that the vendor's compiler rejects."""
    on_host = {layer.operator for layer in program.layers if layer.reason}
    if program.batch != 1 or on_host - _CPU_OPERATORS:
        return None
    working = program.machine.npu.working
    inputs = [Tensor(1, prod(port.shape)) for port in program.inputs]  # An input is packed.
    written = [(port.view, [x]) for port, x in zip(program.inputs, inputs, strict=True)]

    def tensors_in(view: View) -> list[Tensor]:
        """At -O1 each tensor is written whole, so a view shows the last one that was put there."""
        for old, found in reversed(written) if view.memory == working else ():
            if old.start <= view.start < old.end:
                return found
        return []

    layers: list[Layer] = []
    for instruction in unroll(command for piece in program.run for command in piece):
        if not isinstance(instruction, Instruction):
            continue
        result = instruction.outputs[0]
        if result.memory != working:
            continue  # A variable is assigned at once, so its new value does not stay live.
        operands = [tensor for view in instruction.inputs for tensor in tensors_in(view)]
        on_cpu = instruction.unit == "host"
        for tensor in operands:
            tensor.item_bytes = max(tensor.item_bytes, _operand_bytes(instruction, on_cpu))
        if _is_layer(instruction, on_cpu):
            layers.append(Layer(instruction, operands, Tensor.of(result)))
            operands = [layers[-1].output]
        written.append((result, operands))
    return Network(inputs, layers, [x for port in program.outputs for x in tensors_in(port.view)])


def _is_layer(instruction: Instruction, on_cpu: bool) -> bool:
    """The vendor merges changes of type, activations and spatial padding into their neighbours."""
    x, result = instruction.inputs[0], instruction.outputs[0]
    match instruction.call.kernel:
        case "quantize" | "dequantize" | "requantize" | "transpose":
            return False
        case "lookup" | "copy":
            return on_cpu and x.dtype == result.dtype == "int8"
        case "pad":
            return x.shape[-1] != result.shape[-1]
        case _:
            return True


def _operand_bytes(instruction: Instruction, on_cpu: bool) -> int:
    """The element size that the layer before must give: for the CPU, or as an int32 output."""
    kernel = instruction.call.kernel
    widens = kernel == "lookup" and instruction.outputs[0].dtype == "int32"
    if widens or kernel in ("softmax", "real_softmax"):
        return 4
    return 2 if kernel == "lookup" and _is_layer(instruction, on_cpu) else 1
