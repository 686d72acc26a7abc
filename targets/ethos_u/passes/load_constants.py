"""Encode the weights, and add the transfers that bring weights and tables near."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import lir
from ....dialects.blobs import Blob
from ....dialects.structure import container_of, ops_of
from ....isa.views import View, packed_strides
from ....kernels.base import require
from ....passes.context import PassContext
from ....passes.lir.unroll import Unroll
from ....support.errors import NpucError, error_context
from ..chip import ALIGNMENT, LONGEST_AXIS, TABLE_BYTES, TABLE_SLOT
from ..cost import passes
from ..machine import DMA, NPU, TABLES
from ..operations import Operation, Weighted
from .constants import constant_array, encoded_weights
from .transfers import COPY, byte_view, is_load, new_buffer, transfer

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
                    loader.supply(instruction, instruction.kernel)
            elif instruction.engine == DMA and not is_load(instruction):
                Rewriter.replace_op(instruction, list(_copy_by_pooling(instruction)))
            elif instruction.unit == "host":
                loader.slots = TableSlots()  # Another program may use the NPU now.


class TableSlots:
    """Which table each slot of the SHRAM holds."""

    def __init__(self) -> None:
        self._tables: list[Hashable] = [None] * (TABLE_BYTES // TABLE_SLOT)
        self._last_uses, self._clock = [0] * len(self._tables), count(1)

    def use(self, table: Hashable, size: int) -> tuple[int, bool]:
        """Its address, and whether it must be loaded.

        A table starts at a multiple of its size. It evicts those that were used longest ago.
        """
        length = size // TABLE_SLOT
        places = [slice(start, start + length) for start in range(0, len(self._tables), length)]
        found = next((x for x in places if self._tables[x] == [table] * length), None)
        place = found or min(places, key=lambda x: max(self._last_uses[x]))
        self._tables[place] = [table] * length
        self._last_uses[place] = [next(self._clock)] * length
        return place.start * TABLE_SLOT, found is None


class _Loader:
    def __init__(self, program: lir.ProgramOp, arena: str) -> None:
        self.program, self.arena, self.slots = program, arena, TableSlots()
        self.streams: dict[Hashable, list[_Access]] = {}
        """The weights and scales of each slice of a layer. The stripes of a cascade share them."""
        self.shared = _shared_weights(program)
        self.previous: lir.KernelOp | None = None

    @cached_property
    def tables(self) -> SSAValue:
        return new_buffer(self.program, TABLES, TABLE_BYTES)

    def supply(self, op: lir.KernelOp, kernel: Operation) -> None:
        """Give it the constants that are not yet where the chip reads them."""
        inputs, _ = op.accesses()
        if kernel.activation == "table" and lir.buffer_of(inputs[-1][0]).memory != TABLES:
            inputs[-1] = self._table(op, *inputs[-1])
        if isinstance(kernel, Weighted) and inputs[1][1].dtype != "uint8":
            require(kernel.block, "it has no block; run ethos-u-plan")
            key = op.source_layer, op.buffers[-1], *inputs[1:3], kernel.traversal(op.reads[0].spec)
            if key not in self.streams:
                self.streams[key] = self._weights_and_scales(op, kernel, inputs)
            inputs[1:3] = self.streams[key]
            if kernel.buffered:
                op.kernel = replace(kernel, buffered=False)
        _set_inputs(op, inputs)
        self.previous = op

    def _table(self, op: lir.KernelOp, source: SSAValue, view: View) -> _Access:
        address, missing = self.slots.use((source, view), view.bytes)
        if missing:
            load = transfer(op, source, self.tables, view.bytes, (view.address, address))
            Rewriter.insert_op(load, InsertPoint.before(op))
        return self.tables, view._replace(address=address)

    def _weights_and_scales(
        self, op: lir.KernelOp, kernel: Weighted, inputs: Sequence[_Access]
    ) -> list[_Access]:
        """One constant needs only one transfer. Shared weights are kept apart and so stored once,
        unless reading their scales from flash for each pass would outlast loading them."""
        (_, ifm), (weights, plain), (scales, records) = inputs[:3]
        head = constant_array(_data(scales), records).tobytes()
        head += bytes(-len(head) % ALIGNMENT)
        stream = encoded_weights(_data(weights), plain, kernel.traversal(ifm.spec))
        memory, records = lir.buffer_of(weights).memory, records._replace(address=0)
        rereading = passes(kernel, op.writes[0]) * len(head)
        if inputs[1] in self.shared and rereading < len(stream):
            apart = new_buffer(self.program, memory, len(head), Blob.of(head))
            buffer = self._constant(op, stream, memory, kernel.buffered)
            return [(buffer, byte_view(0, len(stream))), (apart, records)]
        buffer = self._constant(op, head + stream, memory, kernel.buffered)
        return [(buffer, byte_view(len(head), len(stream))), (buffer, records)]

    def _constant(self, op: lir.KernelOp, data: bytes, memory: str, buffered: bool) -> SSAValue:
        """The buffer in which the operation finds the data."""
        source = new_buffer(self.program, memory, len(data), Blob.of(data))
        if not buffered:
            return source
        buffer = new_buffer(self.program, self.arena, len(data))
        Rewriter.insert_op(transfer(op, source, buffer, len(data)), self._point_of_load(op))
        return buffer

    def _point_of_load(self, op: lir.KernelOp) -> InsertPoint:
        """The next slice of a layer is loaded while the one before is used."""
        previous = self.previous or op
        same_layer = all(previous.buffers[n] is op.buffers[n] for n in (0, -1))
        return InsertPoint.before(previous if same_layer else op)


def _shared_weights(program: lir.ProgramOp) -> set[_Access]:
    """Those that are used with several sets of scales, as in the steps of an unrolled loop."""
    operations = (x for x in ops_of(program, lir.KernelOp) if isinstance(x.kernel, Weighted))
    pairs = {tuple(op.accesses()[0][1:3]) for op in operations}
    return {weights for weights, uses in Counter(pair[0] for pair in pairs).items() if uses > 1}


def _set_inputs(op: lir.KernelOp, inputs: Sequence[_Access]) -> None:
    if inputs != op.accesses()[0]:
        op.operands = [op.source_layer, *(buffer for buffer, _ in inputs), op.buffers[-1]]
        op.reads = tuple(view for _, view in inputs)


def _copy_by_pooling(op: lir.KernelOp) -> Iterator[lir.KernelOp]:
    """In place of the transfer that updates a state. A transfer would round its length up."""
    kernel, size = replace(COPY, block=_SMALL_BLOCK), op.reads[0].bytes
    for start in range(0, size, LONGEST_AXIS):
        shape = 1, 1, 1, min(LONGEST_AXIS, size - start)
        part = View("", start, "int8", shape, packed_strides(shape, "int8"))
        read, written = (part._replace(address=x.address + start) for x in op.reads + op.writes)
        yield lir.VectorOp.assemble(
            op.operands, engine=NPU, kernel=kernel, reads=[read], writes=[written]
        )


def _data(buffer: SSAValue) -> Blob:
    if not (data := lir.buffer_of(buffer).data):
        raise NpucError("its weights and scales must be constants")
    return data
