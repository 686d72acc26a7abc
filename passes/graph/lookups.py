"""Recognises lookup tables. No model format has them, so files express them as a gather."""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels.rounding import NO_CLAMP
from .rewriting import builder_for


class RecogniseLookup(RewritePattern):
    """A gather from 256 constants, at int8 codes less the least one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.GatherOp, rewriter: PatternRewriter, /) -> None:
        table, offset = graph.constant_array(op.input), op.indices.owner
        if table is None or table.shape != (256,) or not isinstance(offset, graph.SubOp):
            return
        least, cast = graph.constant_array(offset.rhs), offset.lhs.owner
        if least is None or (least != -128).any() or not isinstance(cast, graph.CastOp):
            return
        plain = cast.input.owner
        if not isinstance(plain, graph.ReinterpretOp) or plain.x.shape != op.tensor.shape:
            return
        wide = tensor_of(op.indices).dtype == "int32" and offset.clamp == NO_CLAMP
        if wide and plain.x.quant and plain.x.dtype == op.tensor.dtype == "int8":
            y = builder_for(rewriter, op.layer).lookup(plain.input, table, op.tensor.element)
            rewriter.replace(op, [], [y])
