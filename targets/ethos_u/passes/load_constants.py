"""Encode the weights, and add the transfers that bring weights and tables near."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.blobs import Blob
from ....dialects.structure import container_of
from ....isa.views import View, packed_strides
from ....kernels.base import require
from ....passes.context import PassContext
from ....passes.lir.unroll import Unroll
from ....support.errors import error_context
from ..chip import ALIGNMENT, TABLE_BYTES, TABLE_SLOT
from ..machine import DMA, NPU, TABLES
from ..operations import Operation, Weighted
from .constants import constant_array, encoded_weights
from .copies import COPY, axis_factors
from .transfers import new_buffer, transfer, with_inputs

_SMALL_BLOCK = (2, 2, 128)
"""It fits the SHRAM of both chips."""
_Access = tuple[SSAValue, View]


@dataclass(frozen=True)
class LoadConstants(ModulePass):
    """Store each instruction's scales and compressed weights as one constant, and load that into
    the arena if the operation is `buffered`. Load tables into the slots of the SHRAM."""

    name = "ethos-u-load-constants"
    needs = ("dfg-lower",)
    precedes = ("lir-allocate",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Unroll().apply(ctx, op)  # The chip has no loops.
        program = container_of(op, lir.ProgramOp)
        loader = _Loader(program, PassContext.of(ctx, op).target.machine.npu.working)
        for instruction in (x for x in program.commands("run") if isinstance(x, lir.KernelOp)):
            if isinstance(instruction.kernel, Operation):
                with error_context(getattr(instruction.source_layer.owner, "layer", "")):
                    loader.supply(instruction)
            elif (
                instruction.engine == DMA
                and lir.buffer_of(instruction.buffers[0]).role != "resident"
            ):
                Rewriter.replace_op(instruction, _pooling_copy(instruction))
            elif instruction.unit == "host":
                loader.slots = [None] * len(loader.slots)  # Another program may use the NPU now.


class _Loader:
    def __init__(self, program: lir.ProgramOp, arena: str) -> None:
        self.program, self.arena = program, arena
        self.streams: dict[Hashable, tuple[SSAValue, int]] = {}
        """For each slice of a layer: its buffer, and where in that the weights start."""
        self.previous: lir.KernelOp | None = None
        self.slots: list[tuple[Hashable, SSAValue] | None] = [None] * (TABLE_BYTES // TABLE_SLOT)
        """The table in each slot, and its buffer."""
        self.last_use = [-1] * len(self.slots)
        self.time = 0

    def supply(self, op: lir.KernelOp) -> None:
        kernel, inputs = op.kernel, op.accesses()[0]
        assert isinstance(kernel, Operation)
        if kernel.activation == "table" and lir.buffer_of(inputs[-1][0]).memory != TABLES:
            inputs[-1] = self._table(op, *inputs[-1]), inputs[-1][1]._replace(address=0)
        if isinstance(kernel, Weighted) and inputs[1][1].dtype != "uint8":
            inputs[1:3] = self._weights_and_scales(op, kernel, inputs)
            kernel = replace(kernel, buffered=False)
        self.previous = with_inputs(op, inputs, kernel)

    def _weights_and_scales(
        self, op: lir.KernelOp, kernel: Weighted, inputs: Sequence[_Access]
    ) -> list[_Access]:
        (_, ifm), (weights, plain), (scales, records) = inputs[:3]
        require(kernel.block, "it has no block; run ethos-u-plan")
        traversal = kernel.traversal(ifm.spec)
        if (key := (op.source_layer, *inputs[1:3], traversal, op.buffers[-1])) not in self.streams:
            head = constant_array(_data(scales), records).tobytes()
            head += bytes(-len(head) % ALIGNMENT)
            data = Blob.of(head + encoded_weights(_data(weights), plain, traversal))
            buffer = new_buffer(self.program, lir.buffer_of(weights).memory, len(data.data), data)
            if kernel.buffered:
                # The next slice of a layer is loaded while this one is used.
                follows = (
                    self.previous
                    and self.previous.accesses()[0][0][0] is inputs[0][0]
                    and self.previous.buffers[-1] is op.buffers[-1]
                )
                near = new_buffer(self.program, self.arena, len(data.data))
                Rewriter.insert_op(
                    transfer(op, buffer, near),
                    InsertPoint.before(self.previous if self.previous and follows else op),
                )
                buffer = near
            self.streams[key] = buffer, len(head)
        buffer, start = self.streams[key]
        stream = View("", start, "uint8", (lir.buffer_of(buffer).size - start,), (1,))
        return [(buffer, stream), (buffer, records._replace(address=0))]

    def _table(self, op: lir.KernelOp, source: SSAValue, view: View) -> SSAValue:
        """A table starts at a multiple of its size, in the slots that were used longest ago."""
        key, length = (source, view), view.bytes // TABLE_SLOT
        places = [range(start, start + length) for start in range(0, len(self.slots), length)]
        loaded = (x for x in places if all((self.slots[n] or (None,))[0] == key for n in x))
        if (place := next(loaded, None)) is None:
            place = min(places, key=lambda x: max(self.last_use[n] for n in x))
            buffer = new_buffer(self.program, TABLES, view.bytes, tie=(0, place.start * TABLE_SLOT))
            Rewriter.insert_op(transfer(op, source, buffer, view.address), InsertPoint.before(op))
            self.slots[place.start : place.stop] = [(key, buffer)] * length
        self.time += 1
        self.last_use[place.start : place.stop] = [self.time] * length
        entry = self.slots[place.start]
        assert entry
        return entry[1]


def _pooling_copy(op: lir.KernelOp) -> lir.KernelOp:
    """In place of the transfer that updates a state. A transfer would round its length up."""
    shape = (1, 1, 1, *axis_factors(op.reads[0].bytes))[-4:]
    reads, writes = (
        [View("", x.address, "int8", shape, packed_strides(shape, "int8"))]
        for x in op.reads + op.writes
    )
    return lir.VectorOp.assemble(
        op.operands,
        engine=NPU,
        kernel=replace(COPY, block=_SMALL_BLOCK),
        reads=reads,
        writes=writes,
    )


def _data(buffer: SSAValue) -> Blob:
    data = lir.buffer_of(buffer).data
    require(data, "its weights and scales must be constants")
    assert data
    return data
