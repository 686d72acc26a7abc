"""The chip's two ways to move data: a transfer of whole bytes, and an operation that copies."""

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.blobs import Blob
from ....isa.views import View
from ....kernels.movement import Copy
from ..machine import DMA
from ..operations import Pool, Weighted

COPY = Pool(mode="average", rounding="natural")
"""A window of one pixel, as Vela copies."""


def new_buffer(
    program: lir.ProgramOp, memory: str, size: int, data: Blob | None = None
) -> SSAValue:
    role = "resident" if data else "working"
    op = lir.BufferOp.assemble(
        (), [lir.BufferType()], memory=memory, size=size, role=role, data=data
    )
    Rewriter.insert_op(op, InsertPoint.at_start(program.block))
    return op.result


def byte_view(start: int, size: int) -> View:
    return View("", start, "uint8", (size,), (1,))


def transfer(
    reader: lir.InstructionOp,
    source: SSAValue,
    destination: SSAValue,
    size: int,
    starts: tuple[int, int] = (0, 0),
) -> lir.TransferOp:
    """It counts as work of the reader's layer. `starts` are in the source and the destination."""
    read, written = (byte_view(start, size) for start in starts)
    operands = [reader.source_layer, source, destination]
    return lir.TransferOp.assemble(
        operands, engine=DMA, kernel=Copy(), reads=[read], writes=[written]
    )


def is_load(op: lir.InstructionOp) -> bool:
    """Whether it transfers a constant."""
    return op.engine == DMA and lir.buffer_of(op.buffers[0]).role == "resident"


def weights_in_flash(op: lir.InstructionOp) -> lir.BufferOp | None:
    """Their buffer, if the operation reads its weights from another memory than the arena's."""
    if not isinstance(op.kernel, Weighted):
        return None
    weights, result = (lir.buffer_of(op.buffers[n]) for n in (1, -1))
    return weights if weights.memory != result.memory else None
