"""Remove what is dead or repeated in a `dfg` model."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import dfg
from ...dialects.ops import Op, joined_layers
from ...dialects.structure import container_of, ops_of
from ...kernels.foreign import Foreign
from ..rewriting import canonicalize


class MergeViews(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.ViewOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(first := op.source.owner, dfg.ViewOp):
            params = {"offset": first.offset + op.offset, "layer": joined_layers(first, op)}
            params["bitcast"] = first.bitcast or op.bitcast
            rewriter.replace(op, dfg.ViewOp.assemble([first.source], op.result_types, **params))


class RemoveIdentityView(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.ViewOp, rewriter: PatternRewriter, /) -> None:
        if not op.offset and op.source.type == op.result.type:
            rewriter.replace(op, [], [op.source])


class DropUnusedResults(RewritePattern):
    """A region yields each value once, and only if it is used. That frees dead kernels for DCE."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.RegionOp, rewriter: PatternRewriter, /) -> None:
        end = op.block.last_op
        assert end
        pairs = list(zip(end.operands, op.results, strict=True))
        used = list(dict.fromkeys(value for value, result in pairs if result.uses))
        if len(used) < len(pairs):
            rewriter.replace(end, dfg.YieldOp.assemble(used))
            body = [op.block.detach_op(inner) for inner in list(op.block.ops)]
            region = dfg.RegionOp.assemble((), [x.type for x in used], body, **op.params)
            results = dict(zip(used, region.results, strict=True))
            rewriter.replace(op, region, [results.get(value) for value, _ in pairs])


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Merge duplicates and chains of views, and drop unused kernels, constants and regions.

    Once memory is planned, only constants and views are merged. Merging kernels would keep a
    result alive for longer than the plan allows.
    """

    name = "dfg-canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        planned = model.tiled or any(x.shares_bytes for x in ops_of(model, dfg.KernelOp))

        def mergeable(op: Op) -> bool:
            if isinstance(op, dfg.KernelOp):  # Another runtime's operator may be random.
                return not planned and not isinstance(op.kernel, Foreign)
            moves = isinstance(op, dfg.MoveOp) and not planned
            return moves or isinstance(op, dfg.ConstantOp | dfg.ViewOp)

        canonicalize(model, [MergeViews(), RemoveIdentityView(), DropUnusedResults()], mergeable)
