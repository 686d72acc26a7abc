"""Reads the uint8 factors of int8 products as the int8 codes that they stand for.

ONNX files store them so because onnxruntime's kernels for signed ones can saturate. NPUs want both
factors signed.
"""

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.tensors import Element, shifted, shifted_codes, tensor_of
from ...kernels.rounding import NO_CLAMP
from .rewriting import builder_for


def _signed(value: SSAValue, element: Element, builder: graph.GraphBuilder) -> SSAValue | None:
    """The same reals as `element`, if that takes no work at run time."""
    match source := value.owner:
        case graph.ConstantOp():
            return builder.constant(shifted_codes(source.array), element.quant)
        case graph.RequantizeOp() if (source.x.element, source.clamp) == (element, NO_CLAMP):
            return source.input
        case graph.ReshapeOp() | graph.TransposeOp():
            codes = _signed(source.input, element, builder)
            return codes and builder.remake(source, codes, element=None, layer=source.layer)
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
        if mixed and (codes := _signed(second, shifted(factor.element), builder_for(rewriter))):
            rewriter.replace(op, op.remake(first, codes, *rest))
