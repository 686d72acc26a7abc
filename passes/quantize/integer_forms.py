"""Which operators each format can compute on codes, and which of their operands are codes."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import fixed_result, tensor_of
from ..graph.rewriting import PICKING
from .scales import CodeType, Coding

_TFLITE_INT16 = (
    *("conv", "depthwise_conv", "dense", "conv_transpose", "matmul", "add", "sub", "mul", "mean"),
    *("average_pool", "max_pool", "clamp", "softmax", "sigmoid", "tanh", "silu", "leaky_relu"),
    *("reshape", "transpose", "concat", "pad", "slice", "gather"),
)


def data_of(op: graph.LayerOp) -> list[SSAValue]:
    """The operands that become activations."""
    operands = op.operands[:1] if isinstance(op, graph.WeightedOp | graph.RowOp) else op.operands
    return [x for x in operands if tensor_of(x).dtype == "float32"]


def only_selects(op: graph.LayerOp) -> bool:
    """Whether the operator only selects among its operands' elements, and so adds no error."""
    return isinstance(op, PICKING | graph.MaxPoolOp) or op.title in ("reduce_max", "reduce_min")


def has_integer_form(op: graph.LayerOp, form: str, dtype: CodeType) -> bool:
    tflite = form == "tflite"
    if tflite and dtype == "int16" and op.title not in _TFLITE_INT16:
        return False
    match op:
        case graph.WeightedOp():
            arrays = [graph.real_constant(x) for x in (op.filter, op.bias)]
            return all(x is not None and np.isfinite(x).all() for x in arrays)
        case graph.ElementwiseOp() if not only_selects(op):
            return op.title == "silu" or op.is_quantizable("fixed" if tflite else "real")
        case graph.ReduceOp():
            return op.function != "prod" and not (tflite and op.function == "l2")
        case graph.SoftmaxOp():
            return not op.log
        case graph.NormalizeOp():
            fits = op.axes == (op.x.rank - 1,) if tflite else len(op.axes) == 1
            return fits and (op.norm == "l2" or not tflite)
        case graph.RowOp():
            return not tflite
        case graph.PadOp():
            return bool(np.isfinite(op.value))
        case _:
            others = graph.MatMulOp | graph.MeanOp | graph.PoolOp | graph.ResizeOp
            return isinstance(op, others) or only_selects(op)


def fixed_coding(title: str, dtype: CodeType) -> Coding | None:
    """The one quantisation that TFLite's operator can give, if it has such a rule."""
    element = fixed_result(title, dtype)
    quant = element and element.quant
    return Coding(quant.scale, quant.zero_point, dtype) if quant else None


def side_layers(model: graph.ModelOp) -> set[graph.LayerOp]:
    """Those that only compute a mask or the angles of a rotary embedding, which stay float."""
    found = set[graph.LayerOp]()
    for op in reversed(list(ops_of(model, graph.LayerOp))):
        uses = op.result.uses
        if all(
            x.operation in found or (isinstance(x.operation, graph.RowOp) and x.index) for x in uses
        ):
            found.add(op)
    return found
