"""Converts float16 and float64 models to float32, with casts only at the ports."""

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import DType, Element, tensor_of

Port = graph.InputOp | graph.OutputOp
_OTHER_FLOATS = ("float16", "float64")
_GREATEST = float(np.finfo(np.float32).max)


def _is_other_float(value: SSAValue) -> bool:
    return tensor_of(value).dtype in _OTHER_FLOATS


def port_value(port: Port) -> SSAValue:
    """The value at a port. If the port has a cast, it is the value on the float32 side."""
    if isinstance(port, graph.InputOp):
        outer, cast = port.result, port.result.get_user_of_unique_use()
        inner = cast.result if isinstance(cast, graph.CastOp) else outer
    else:
        outer, cast = port.value, port.value.owner
        inner = cast.input if isinstance(cast, graph.CastOp) else outer
    return inner if _is_other_float(outer) and tensor_of(inner).dtype == "float32" else outer


def _converted(value: SSAValue, dtype: DType, user: Operation, layer: str) -> SSAValue:
    builder = graph.GraphBuilder(user, f"{layer}/cast", eager=False)
    if (array := graph.constant_array(value)) is None:
        return builder.add(graph.CastOp, value, element=Element(dtype))
    held = np.where(np.isinf(array), array, array.astype(np.float64).clip(-_GREATEST, _GREATEST))
    return builder.constant(held.astype(dtype))


def _exact_in_float64(model: graph.ModelOp) -> set[Operation]:
    """Arithmetic on integers that goes by way of float64, where float32 would lose digits."""
    found = set[Operation]()
    for op in ops_of(model, graph.LayerOp):
        if "float64" in (op.x.dtype, op.tensor.dtype) and all(
            x.owner in found or isinstance(x.owner, graph.ConstantOp)
            for x in op.operands
            if tensor_of(x).dtype.startswith("float")
        ):
            found.add(op)
    return {op for op in found if tensor_of(op.results[0]).dtype not in ("float16", "float32")}


def compute_in_float32(model: graph.ModelOp) -> None:
    """Casts remain only at ports, and around operators that npuc cannot give another type."""
    exact = _exact_in_float64(model)
    declared: dict[SSAValue, DType] = {}
    for op in list(model.block.ops):
        if isinstance(op, graph.InputOp) and _is_other_float(op.result):
            cast = graph.CastOp.make(op.result, element=Element("float32"), layer=f"{op.port}/cast")
            op.result.replace_uses_with_if(cast.result, lambda use, own=cast: use.operation != own)
            Rewriter.insert_op(cast, InsertPoint.after(op))
            declared[cast.result] = op.tensor.dtype
        elif isinstance(op, graph.CustomOp) or not isinstance(op, graph.LayerOp) or op in exact:
            name = getattr(op, "port", "") or getattr(op, "layer", "")
            op.operands = [
                _converted(x, declared[x], op, name) if x in declared else x for x in op.operands
            ]
        else:
            if not isinstance(op, graph.CastOp):
                op.operands = [
                    _converted(x, "float32", op, op.layer) if _is_other_float(x) else x
                    for x in op.operands
                ]
            if _is_other_float(op.result):
                dtype, single = op.tensor.dtype, op.tensor._replace(dtype="float32")
                declared[Rewriter.replace_value_with_new_type(op.result, single.type)] = dtype
    for op in list(ops_of(model, graph.CastOp)):
        if op.x == op.tensor:
            Rewriter.replace_op(op, [], [op.input])


def drop_port_casts(model: graph.ModelOp) -> None:
    """Float16 and float64 ports become float32."""
    for port in list(ops_of(model, graph.OutputOp)):
        port.operands = [port_value(port)]
    for port in list(ops_of(model, graph.InputOp)):
        if (cast := port_value(port).owner) is not port and isinstance(cast, graph.CastOp):
            single = Rewriter.replace_value_with_new_type(port.result, cast.result.type)
            Rewriter.replace_op(cast, [], [single])
