"""Store weights that fit 4 bits two to a byte, where the engines that load them can unpack."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import lir
from ...dialects.blobs import Blob
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ...isa.views import View
from ...kernels.movement import Copy
from ...kernels.packing import UnpackInt4, fits_int4, pack_int4
from ..target import target_of


def _halved(view: View) -> View | None:
    """The view of the same codes once they are packed, if it takes whole bytes."""
    outer = [x for x in view.strides[:-1] if isinstance(x, int)]
    if view.dtype != "int8" or view.ring or view.strides != (*outer, 1):
        return None
    stepped = (x for x, size in zip(outer, view.shape, strict=False) if size > 1)
    if any(x % 2 for x in (view.address, view.step, view.shape[-1], *stepped)):
        return None
    shape, strides = (*view.shape[:-1], view.shape[-1] // 2), (*(x // 2 for x in outer), 1)
    return View(view.memory, view.address // 2, "uint8", shape, strides, view.step // 2)


def _packed_source(op: Operation, machine: Machine) -> View | None:
    if not isinstance(op, lir.TransferOp) or not isinstance(op.kernel, Copy):
        return None
    unpacks = UnpackInt4.name in (machine.engines[op.engine].units[op.unit].kernels or ())
    return _halved(op.reads[0]) if unpacks and op.reads[0].shape == op.writes[0].shape else None


@dataclass(frozen=True)
class PackWeights(ModulePass):
    """Halve each constant of int8 codes from -8 to 7, and let the copies that load it unpack it.

    A transfer unit must list the kernel `unpack_int4`.
    """

    name = "lir-pack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        machine = target_of(program).machine
        for buffer in list(ops_of(program, lir.BufferOp)):
            if buffer.address is not None or not buffer.data or not buffer.data.payload:
                continue
            loads = {x.operation: _packed_source(x.operation, machine) for x in buffer.result.uses}
            codes = buffer.data.array("int8")
            if not all(loads.values()) or not codes.any() or not fits_int4(codes):
                continue
            for load, view in loads.items():
                assert isinstance(load, lir.TransferOp)
                params: dict[str, Any] = {**load.params, "kernel": UnpackInt4(), "reads": [view]}
                Rewriter.replace_op(load, load.assemble(load.operands, **params))
            data = Blob.of(pack_int4(codes))
            params = {**buffer.params, "data": data, "size": len(data.data)}
            Rewriter.replace_op(buffer, buffer.assemble((), buffer.result_types, **params))
