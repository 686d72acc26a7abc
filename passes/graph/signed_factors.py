"""Reads the uint8 factors of int8 products as the int8 codes that they stand for.

ONNX files store them so because onnxruntime's kernels for signed ones can saturate. NPUs want both
factors signed.
"""

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.tensors import Element, shifted, shifted_codes, tensor_of
from ...kernels.rounding import NO_CLAMP


def _signed(value: SSAValue, element: Element, rewriter: PatternRewriter) -> SSAValue | None:
    """The same reals as `element`, if that takes no work at run time."""
    match source := value.owner:
        case graph.ConstantOp():
            codes = shifted_codes(source.array)
            return rewriter.insert(graph.ConstantOp.of(codes, element.quant)).result
        case graph.RequantizeOp() if (source.x.element, source.clamp) == (element, NO_CLAMP):
            return source.input
        case graph.ReshapeOp() | graph.TransposeOp():
            if (codes := _signed(source.input, element, rewriter)) is None:
                return None
            moved = source.make(codes, shape=source.tensor.shape, **source.params)
            return rewriter.insert(moved).result
        case _:
            return None


class RestoreSignedFactor(RewritePattern):
    """Exact: codes and zero points move together."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: graph.WeightedOp | graph.MatMulOp, rewriter: PatternRewriter, /
    ) -> None:
        first, second, *rest = op.operands
        factor = tensor_of(second)
        mixed = (op.x.dtype, factor.dtype) == ("int8", "uint8") and factor.quant is not None
        if mixed and (codes := _signed(second, shifted(factor.element), rewriter)):
            rewriter.replace(op, op.remake(first, codes, *rest))
