"""Write repeats out, so that a pass can move or change single iterations."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...support.errors import NpucError
from ...support.limits import MAX_UNROLLED


@dataclass
class UnrollRepeat(RewritePattern):
    """A wait counts back from its own place, so each copy of it holds as it did in the repeat."""

    max_times: int | None = None

    def applies_to(self, op: lir.RepeatOp) -> bool:
        return self.max_times is None or op.times <= self.max_times

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: lir.RepeatOp, rewriter: PatternRewriter) -> None:
        if self.applies_to(op):
            copies = [
                x.at_iteration(iteration) if isinstance(x, lir.InstructionOp) else x.clone()
                for iteration in range(op.times if op.block.ops else 0)
                for x in op.block.ops
            ]
            rewriter.replace(op, copies)


@dataclass(frozen=True)
class Unroll(ModulePass):
    """Replace each repeat by its iterations, with their views and rings moved on."""

    name = "lir-unroll"
    precedes = ("lir-split",)

    max_times: int | None = None
    """Longer repeats stay as they are."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program, pattern = container_of(op, lir.ProgramOp), UnrollRepeat(self.max_times)
        repeats = filter(pattern.applies_to, ops_of(program, lir.RepeatOp))
        if (count := sum(x.times * len(x.block.ops) for x in repeats)) > MAX_UNROLLED:
            raise NpucError(
                f"the repeats unroll to {count:,} operations, above the limit of "
                f"{MAX_UNROLLED:,}; set max-times to leave the long ones"
            )
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(program.body)
