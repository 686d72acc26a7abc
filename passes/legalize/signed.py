"""From uint8 to int8, which onnxruntime's quantiser and a target of int8 alone disagree on."""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import Tensor, shifted, shifted_codes, tensor_of

_SHIFT = 128


def _is_unsigned(value: SSAValue) -> bool:
    return tensor_of(value).dtype == "uint8" and tensor_of(value).quant is not None


def _sees_only_reals(op: Operation) -> bool:
    """Whether its results stay the same if codes and zero points move together."""
    if isinstance(op, graph.WeightedOp | graph.MatMulOp):
        return op.rounding == "even"
    if isinstance(op, graph.RealOp) and not isinstance(op, graph.MaxPoolOp | graph.ClampOp):
        return op.arithmetic == "real" and not op.params.get("truncate")
    movers = graph.MovementOp | graph.SelectOp | graph.ResizeNearestOp | graph.ArgExtremeOp
    ends = graph.QuantizeOp | graph.DequantizeOp | graph.LookupOp
    fits = isinstance(op, movers | ends | graph.MaxPoolOp | graph.ClampOp)
    return fits and not isinstance(op, graph.ReinterpretOp)


def use_signed_codes(model: graph.ModelOp) -> bool:
    """In a model with ONNX's arithmetic, where that is exact. Other operators keep their types."""
    layers = [op for op in ops_of(model, graph.LayerOp) if _sees_only_reals(op)]
    products = (op for op in layers if isinstance(op, graph.WeightedOp | graph.MatMulOp))
    if not any(any(map(_is_unsigned, op.operands)) for op in products):
        return False
    twins: dict[SSAValue, SSAValue] = {}

    def operand(value: SSAValue, op: Operation) -> SSAValue:
        if not _is_unsigned(value):
            return value
        if value not in twins:
            element = shifted(tensor_of(value).element)
            if (array := graph.constant_array(value)) is not None:
                made = graph.ConstantOp.of(shifted_codes(array), element.quant)
            else:
                layer = getattr(value.owner, "layer", "") or getattr(value.owner, "port", "")
                made = graph.RequantizeOp.make(value, element=element, layer=layer)
            Rewriter.insert_op(made, InsertPoint.before(op))
            twins[value] = made.result
        return twins[value]

    for op in layers:
        operands = [operand(value, op) for value in op.operands]
        if isinstance(op, graph.LookupOp) and _is_unsigned(op.result):
            if (table := graph.constant_array(op.table)) is None:
                continue
            moved = graph.ConstantOp.of(shifted_codes(table))
            Rewriter.insert_op(moved, InsertPoint.before(op))
            operands[1] = moved.result
        op.operands = operands
        if _is_unsigned(op.result):
            _give_signed(op, twins)
    return True


def _give_signed(op: graph.LayerOp, twins: dict[SSAValue, SSAValue]) -> None:
    params = dict(op.params)
    if isinstance(op, graph.ClampingOp):
        params["clamp"] = [bound - _SHIFT for bound in op.clamp]
    if isinstance(op, graph.PadOp):
        params["value"] = op.value - _SHIFT
    tensor = Tensor(op.tensor.shape, *shifted(op.tensor.element))
    signed = op.assemble(op.operands, [tensor], **params)
    back = graph.RequantizeOp.make(signed.result, element=op.tensor.element, layer=op.layer)
    Rewriter.replace_op(op, [signed, back])
    twins[back.result] = signed.result
