"""From uint8 to int8: codes and zero points move by 128 together, where that changes no result."""

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.structure import ops_of
from ...dialects.tensors import Tensor, shifted, shifted_codes, tensor_of
from ...kernels import tables
from ...kernels.rounding import NO_CLAMP
from ..graph.rewriting import CONVERTING, PICKING

_SHIFT = 128
_Product = graph.WeightedOp | graph.MatMulOp


def _is_unsigned(value: SSAValue) -> bool:
    return tensor_of(value).dtype == "uint8" and tensor_of(value).quant is not None


def _is_shift(op: graph.RequantizeOp) -> bool:
    eight_bits = {op.x.dtype, op.tensor.dtype} == {"int8", "uint8"}
    return eight_bits and op.clamp == NO_CLAMP and shifted(op.x.element) == op.tensor.element


class CancelShifts(RewritePattern):
    """A conversion to the other 8-bit type and back."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.RequantizeOp, rewriter: PatternRewriter, /) -> None:
        first = op.input.owner
        if isinstance(first, graph.RequantizeOp) and _is_shift(first) and _is_shift(op):
            rewriter.replace(op, [], [first.input])


def _has_same_table(op: graph.UnaryOp) -> bool:
    if not (op.x.quant and op.tensor.quant and tables.has_table(op.function, "int8")):
        return False
    unsigned, signed = (
        tables.function_table(
            op.function,
            op.alpha,
            *(
                tables.Coding(dtype, quant.scale, quant.zero_point - shift)
                for quant in (op.x.quant, op.tensor.quant)
            ),
        ).astype(np.int64)
        + shift
        for dtype, shift in (("uint8", 0), ("int8", _SHIFT))
    )
    return bool((unsigned == signed).all())


def signed_difference(op: graph.LayerOp) -> str | None:
    """Why a uint8 operator would give other results in int8. None if it gives the same."""
    match op:
        case graph.ReinterpretOp() if not (op.x.quant and op.tensor.quant):
            return "it takes codes for plain integers"
        case graph.LookupOp() if graph.constant_array(op.table) is None:
            return "its table is not constant"
        case graph.ResizeLinearOp() if op.is_fixed or op.truncate:
            return "its int8 form rounds in another way"
        case graph.AveragePoolOp() if op.is_fixed:
            odd = op.size[0] * op.size[1] % 2 and not any(op.padding)
            return None if odd else "it rounds ties up, and its int8 form away from zero"
        case graph.UnaryOp() if op.is_fixed and not _has_same_table(op):
            return "its int8 form gives other results for some codes"
        case _:
            known = PICKING | CONVERTING | _Product | graph.RealOp | graph.LookupOp
            return None if isinstance(op, known) else "it has no int8 form"


def to_signed(value: SSAValue, builder: GraphBuilder) -> SSAValue:
    """The same reals in int8. It looks through a conversion from int8."""
    source, element = value.owner, shifted(tensor_of(value).element)
    if (array := graph.constant_array(value)) is not None:
        return builder.constant(shifted_codes(array), element.quant)
    if isinstance(source, graph.RequantizeOp) and _is_shift(source):
        return source.input
    layer = getattr(source, "layer", "") or getattr(source, "port", "")
    return builder.add(graph.RequantizeOp, value, element=element, layer=layer)


def signed_clamp(op: graph.ClampingOp) -> list[float]:
    return [bound - _SHIFT for bound in op.clamp]


def has_unsigned_onnx_product(model: graph.ModelOp) -> bool:
    """TFLite has no uint8 form of most such layers, as they have a scale for each channel."""
    products = (op for op in ops_of(model, graph.LayerOp) if isinstance(op, _Product))
    return any(op.rounding == "even" and any(map(_is_unsigned, op.operands)) for op in products)


def computes_in_uint8(model: graph.ModelOp) -> bool:
    """Whether it does more with uint8 codes than to rearrange and convert them at its ports."""
    idle = CONVERTING | graph.ReshapeOp | graph.TransposeOp | graph.ReinterpretOp
    layers = (op for op in ops_of(model, graph.LayerOp) if not isinstance(op, idle))
    return any(any(map(_is_unsigned, op.operands)) for op in layers)


def use_signed_codes(model: graph.ModelOp) -> None:
    """Ports, and the operators that would give other results, keep uint8 between conversions."""
    twins: dict[SSAValue, SSAValue] = {}

    def operand(value: SSAValue, op: Operation) -> SSAValue:
        if _is_unsigned(value) and value not in twins:
            twins[value] = to_signed(value, GraphBuilder(op, eager=False))
        return twins.get(value, value)

    for op in list(ops_of(model, graph.LayerOp)):
        if not any(map(_is_unsigned, (*op.operands, op.result))) or signed_difference(op):
            continue
        operands = [operand(value, op) for value in op.operands]
        if isinstance(op, graph.LookupOp) and _is_unsigned(op.result):
            moved = graph.ConstantOp.of(shifted_codes(np.asarray(graph.constant_array(op.table))))
            Rewriter.insert_op(moved, InsertPoint.before(op))
            operands[1] = moved.result
        op.operands = operands
        if _is_unsigned(op.result):
            _give_signed(op, twins)


def _give_signed(op: graph.LayerOp, twins: dict[SSAValue, SSAValue]) -> None:
    params = dict(op.params)
    if isinstance(op, graph.ClampingOp):
        params["clamp"] = signed_clamp(op)
    if isinstance(op, graph.PadOp):
        params["value"] = op.value - _SHIFT
    tensor = Tensor(op.tensor.shape, *shifted(op.tensor.element))
    signed = op.assemble(op.operands, [tensor], **params)
    back = graph.RequantizeOp.make(signed.result, element=op.tensor.element, layer=op.layer)
    Rewriter.replace_op(op, [signed, back])
    twins[back.result] = signed.result
