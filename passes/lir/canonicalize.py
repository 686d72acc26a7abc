"""Remove what is dead or repeated in a `lir` program."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.machine import Machine
from ..rewriting import canonicalize
from ..target import target_of
from .unroll import UnrollRepeat


def _is_dead(buffer: SSAValue) -> bool:
    """Whether it is no port or state, and is read only to compute more of itself."""
    return lir.buffer_of(buffer).role != "state" and all(
        isinstance(op := use.operation, lir.InstructionOp)
        and (use.index > len(op.reads) or {x for x, _ in op.accesses()[1]} == {buffer})
        for use in buffer.uses
    )


class EraseDeadStores(RewritePattern):
    """Erase the instructions that write only dead buffers, and a layer with its last one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: lir.BufferOp, rewriter: PatternRewriter, /) -> None:
        if not _is_dead(op.result):
            return
        for store in dict.fromkeys([use.operation for use in op.result.uses]):
            assert isinstance(store, lir.InstructionOp)
            if all(x is op.result or _is_dead(x) for x, _ in store.accesses()[1]):
                layer = store.source_layer
                rewriter.erase(store)
                if not layer.uses and isinstance(layer.owner, lir.LayerOp):
                    rewriter.erase(layer.owner)


@dataclass
class EraseRedundantWait(RewritePattern):
    """The last wait between the same engines may have waited for as much already."""

    machine: Machine

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: lir.WaitOp, rewriter: PatternRewriter, /) -> None:
        engine = self.machine.engines.get(op.on)
        limit = engine.ordering.max_lag if engine else None
        earlier, issued, lag = op.prev_op, 0, op.lag if limit is None else min(op.lag, limit)
        while isinstance(earlier, lir.WaitOp | lir.InstructionOp):
            if isinstance(earlier, lir.InstructionOp):
                issued += earlier.engine == op.on
            elif (earlier.engine, earlier.on) == (op.engine, op.on):
                if earlier.lag + issued <= lag:
                    rewriter.erase(op)
                return
            earlier = earlier.prev_op


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Drop unused buffers, dead instructions, redundant waits, and empty or single repeats.

    Equal constants are merged too. Once there are addresses or waits, every instruction stays:
    buffers may then share bytes, and waits count instructions.
    """

    name = "lir-canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        buffers = (x for x in program.block.ops if isinstance(x, lir.BufferOp))
        fixed = any(x.address is not None for x in buffers) or any(ops_of(program, lir.WaitOp))
        erase = EraseRedundantWait(target_of(program).machine) if fixed else EraseDeadStores()
        canonicalize(program, [UnrollRepeat(1), erase], lambda x: "data" in x.params)
