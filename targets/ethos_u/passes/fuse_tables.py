"""Move a function of one code into the output stage of the operation before it."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ....dialects import dfg
from ....dialects.blobs import Blob
from ....dialects.ops import joined_layers
from ....dialects.structure import container_of
from ....dialects.tensors import Tensor, as_dtype, tensor_of
from ....kernels import Array, Spec, evaluate
from ....kernels.elementwise import all_codes
from ....kernels.movement import Copy, Transpose
from ....kernels.rounding import INTEGERS
from ....passes.rewriting import apply_once
from ..operations import Elementwise, Operation, Pool, Weighted
from ..selection.builder import clamp_of
from ..selection.tables import BYTES, offset_of

_WORTH_A_TABLE = 1024
"""From this many codes, an operation without a table takes longer than loading a table does."""
_ONLY_A_TABLE = Pool(mode="average", activation="table")


def _table_of(op: dfg.KernelOp) -> Array | None:
    source = op.operands[-1].owner
    has_table = isinstance(op.kernel, Operation) and op.kernel.activation == "table"
    return source.array if has_table and isinstance(source, dfg.ConstantOp) else None


def _function_of(op: dfg.KernelOp) -> Array | None:
    """Its result for each code, if it takes one 8-bit tensor to another element by element."""
    kernel, x, table = op.kernel, tensor_of(op.operands[0]), _table_of(op)
    if isinstance(kernel, Pool):
        by_element = kernel.window == _ONLY_A_TABLE.window and not kernel.upscale
    else:
        by_element = isinstance(kernel, Elementwise) and not kernel.has_ifm2
    narrow = x.shape == op.tensor.shape and x.dtype in BYTES and op.tensor.dtype in BYTES
    if not (by_element and narrow and len(op.operands) == 1 + (table is not None)):
        return None
    codes = all_codes(x.dtype).reshape(1, 1, -1, 1)
    operands = [codes] if table is None else [codes, table]
    return evaluate(kernel, operands, [Spec(codes.shape, op.tensor.dtype)])[0].reshape(-1)


def _producers(op: dfg.KernelOp) -> list[dfg.KernelOp]:
    """The operation whose result only `op` reads, then the reshapes and transposes between."""
    chain: list[dfg.KernelOp] = []
    while op.operands[0].has_one_use() and isinstance(source := op.operands[0].owner, dfg.KernelOp):
        chain.insert(0, op := source)
        if not isinstance(op.kernel, Copy | Transpose):
            return chain if isinstance(op.kernel, Operation) else []
    return []


def _moved(kernel: Operation, offset: int, old: str, new: str) -> Operation | None:
    """The operation whose results are `offset` greater and have the type `new`, if there is one."""
    if not offset and old == new:
        return kernel
    (low, high), zero = kernel.bounds(old), kernel.ofm_zero + offset
    keeps_codes = getattr(kernel, "mode", "") in ("max", "min") or getattr(kernel, "divides", False)
    if keeps_codes or not INTEGERS[new][0] <= zero <= INTEGERS[new][1]:
        return None
    return replace(kernel, ofm_zero=zero, clamp=clamp_of((low + offset, high + offset), new))


def _followed_by(
    producer: dfg.KernelOp, function: Array, may_add_table: bool
) -> tuple[Operation, Array | None] | None:
    """The kernel and the table that give the function of the producer's result."""
    kernel, own = producer.kernel, _table_of(producer)
    assert isinstance(kernel, Operation)
    old, new = producer.tensor.dtype, function.dtype.name
    least = INTEGERS[old][0]
    if kernel.clip or (kernel.activation and own is None):
        return None
    offset = offset_of(function, old)
    if own is None and offset is not None and (moved := _moved(kernel, offset, old, new)):
        ends = function[np.array(kernel.bounds(old)) - least]
        return replace(moved, clamp=clamp_of((ends[0], ends[1]), new)), None
    # The index into a table has the output's type.
    moved = _moved(kernel, INTEGERS[new][0] - least, old, new)
    if not moved or (own is None and not may_add_table):
        return None
    # The table also clamps, as Vela never combines the two.
    table = function if own is None else function[own.astype(np.int64) - least]
    indices = np.arange(len(table)).clip(*np.array(kernel.bounds(old)) - least)
    return replace(moved, activation="table", clamp=None), table[indices]


def _erase_unused_tables(operands: list[SSAValue], rewriter: PatternRewriter) -> None:
    for value in dict.fromkeys(operands):
        if isinstance(value.owner, dfg.ConstantOp) and not value.uses:
            rewriter.erase(value.owner)


class FuseIntoProducer(RewritePattern):
    """An offset and a clamp change its zero point and its clamp. Anything else is a table."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.KernelOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op.kernel, Operation) or not (chain := _producers(op)):
            return
        producer, table, fused = chain[0], _table_of(op), None
        assert isinstance(producer.kernel, Operation)
        if (function := _function_of(op)) is not None:
            may_add_table = table is not None or op.tensor.spec.size >= _WORTH_A_TABLE
            fused = _followed_by(producer, function, may_add_table)
        elif op.kernel == _ONLY_A_TABLE and table is not None and not producer.kernel.activation:
            same = producer.tensor.spec.size == op.tensor.spec.size and not producer.kernel.clip
            if same and producer.tensor.dtype == op.tensor.dtype and not producer.kernel.clamp:
                fused = replace(producer.kernel, activation="table"), table
        if fused:
            self._fuse(op, chain, *fused, rewriter)

    def _fuse(
        self,
        op: dfg.KernelOp,
        chain: list[dfg.KernelOp],
        kernel: Operation,
        table: Array | None,
        rewriter: PatternRewriter,
    ) -> None:
        producer, tables = chain[0], [chain[0].operands[-1], op.operands[-1]]
        operands = list(producer.operands[: None if _table_of(producer) is None else -1])
        if table is not None:
            tensor = Tensor(table.shape, as_dtype(table.dtype.name))
            constant = dfg.ConstantOp.assemble((), [tensor], data=Blob.of(table))
            rewriter.insert(constant, InsertPoint.before(producer))
            operands.append(constant.result)
        operators = dict.fromkeys(x.operator for x in (producer, op) if x.operator)
        producer.operands, producer.kernel = operands, kernel
        producer.operator, producer.layer = "+".join(operators), joined_layers(producer, op)
        for member in chain:
            retyped = member.tensor._replace(dtype=op.tensor.dtype)
            rewriter.replace_value_with_new_type(member.results[0], retyped.type)
        rewriter.replace(op, [], [chain[-1].results[0]])
        _erase_unused_tables(tables, rewriter)


class FoldOffsetIntoConsumers(RewritePattern):
    """A convolution reads int8 as well as uint8, if its zero point moves with the codes."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.KernelOp, rewriter: PatternRewriter, /) -> None:
        uses = [(use.operation, use.index) for use in op.results[0].uses]
        readers = [
            (user, user.kernel)
            for user, index in uses
            if isinstance(user, dfg.KernelOp) and isinstance(user.kernel, Weighted) and not index
        ]
        if len(readers) < len(uses) or len(op.operands) != 1:
            return
        function = _function_of(op)
        if function is None or (function != all_codes(op.tensor.dtype)).any():
            return
        offset = INTEGERS[op.tensor.dtype][0] - INTEGERS[tensor_of(op.operands[0]).dtype][0]
        for user, kernel in readers:
            user.kernel = replace(kernel, ifm_zero=kernel.ifm_zero - offset)
            user.layer = joined_layers(op, user)
        rewriter.replace(op, [], [op.operands[0]])


@dataclass(frozen=True)
class FuseTables(ModulePass):
    """Fuse tables, clamps and requantisations into the Ethos-U operations beside them.

    A new table holds what the operations give for each code, so it is exact.
    """

    name = "ethos-u-fuse-tables"
    precedes = ("ethos-u-assign-layouts",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_once(container_of(op, dfg.ModelOp), FoldOffsetIntoConsumers(), FuseIntoProducer())
