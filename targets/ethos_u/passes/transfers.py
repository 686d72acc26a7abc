"""Building the buffers and transfers of constants in `lir`."""

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.blobs import Blob
from ....isa.views import View
from ....kernels import Kernel
from ....kernels.movement import Copy
from ..machine import DMA


def new_buffer(
    program: lir.ProgramOp, memory: str, size: int, data: Blob | None = None, **params: object
) -> SSAValue:
    role = "resident" if data else "working"
    op = lir.BufferOp.assemble(
        (), [lir.BufferType()], memory=memory, size=size, role=role, data=data, **params
    )
    Rewriter.insert_op(op, InsertPoint.at_start(program.block))
    return op.result


def transfer(
    reader: lir.InstructionOp, source: SSAValue, destination: SSAValue, start: int = 0
) -> lir.TransferOp:
    """Fills `destination` with the bytes of `source` from `start` on."""
    whole = View("", 0, "uint8", (lir.buffer_of(destination).size,), (1,))
    operands = [reader.source_layer, source, destination]
    return lir.TransferOp.assemble(
        operands, engine=DMA, kernel=Copy(), reads=[whole._replace(address=start)], writes=[whole]
    )


def with_inputs(
    op: lir.KernelOp, inputs: Sequence[tuple[SSAValue, View]], kernel: Kernel
) -> lir.KernelOp:
    """The same instruction, changed in place."""
    for number, (buffer, _) in enumerate(inputs, 1):
        op.operands[number] = buffer
    if (views := tuple(view for _, view in inputs)) != op.reads:
        op.reads = views
    if kernel != op.kernel:
        op.kernel = kernel
    return op
