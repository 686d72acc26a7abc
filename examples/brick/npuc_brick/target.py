"""What the compiler needs beside the machine: rules, layout, encoding, pipeline and emitters."""

from collections.abc import Collection, Sequence

from xdsl.passes import ModulePass

from npuc.dialects import graph
from npuc.isa.strides import Strides
from npuc.isa.views import blocked_strides, packed_strides
from npuc.kernels import Array, Kernel, Shape, Spec
from npuc.passes.target import ConstantEncoding, Refusal, Target

from .blocks import DIALECT, ChooseBlocks
from .convolution import BrickConv, compress
from .machine import DEPTH, MACHINE


def compressible_weights(op: graph.ConvOp) -> Refusal | None:
    weights = op.filter.owner
    if not isinstance(weights, graph.ConstantOp):
        return Refusal("Brick takes only constant weights")
    if weights.tensor.dtype != "int8" or any(weights.tensor.quant.zero_points):
        return Refusal("Brick takes only int8 weights whose zero point is 0")
    return None


def pools_codes(op: graph.MaxPoolOp) -> Refusal | None:
    rescales = op.invocation().kernel.scales
    return Refusal("Brick's pooling unit cannot rescale") if rescales else None


def brick_layout(shape: Shape, dtype: str) -> Strides:
    """Each row of an image holds its first 8 channels for every pixel, then the next 8."""
    return blocked_strides(shape, dtype, DEPTH) if len(shape) == 4 else packed_strides(shape, dtype)


class CompressedWeights(ConstantEncoding):
    def operands(self, kernel: Kernel) -> Collection[int]:
        return [1] if kernel.name == "conv" else []

    def encode(self, kernel: Kernel, operand: int, tile: Array) -> bytes:
        return compress(tile)

    def decoding_kernel(self, kernel: Kernel, inputs: Sequence[Spec]) -> Kernel:
        return BrickConv(**dict(kernel.parameters()), filter=inputs[1].shape)


def pipeline(stage: str, default: list[ModulePass]) -> list[ModulePass]:
    return [*default, ChooseBlocks()] if stage == "gir" else default


BRICK = Target(
    MACHINE,
    rules={graph.ConvOp: [compressible_weights], graph.MaxPoolOp: [pools_codes]},
    layout=brick_layout,
    encoding=CompressedWeights(),
    pipeline=pipeline,
    dialect=DIALECT,
    emitters=("brick", "enf"),
)
