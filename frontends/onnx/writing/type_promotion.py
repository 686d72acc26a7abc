"""Casts around each node whose operator does not take its integers, such as an Add of int8.

A later opset would admit a few of these, but Warboy's tools read none. Integers wrap around alike
whether they are narrowed after each step or at the end.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....dialects.tensors import tensor_of
from ..elementwise import ELEMENTWISE
from ..loading import domain_of, dtype_for, onnx, type_code
from .writer import OPSET, OnnxWriter

_WIDER = ("int32", "int64", "float32", "float64")
_LACKING = {
    "float64": "AveragePool Conv ConvTranspose GlobalAveragePool LRN",
    "bool int16 uint16": "Clip Pad",
    "bool int16 uint16 uint64": "Where",
    "bool int16 uint16 uint32 uint64": "ArgMax ArgMin",
    "bool int16 uint16 uint32 int64 uint64 float64": "Resize",
    "bool int16 uint16 int32 uint32 int64 uint64": "DepthToSpace SpaceToDepth",
    "uint16 uint32 uint64": "TopK",
    "uint32 uint64": "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
}
_WITHOUT_KERNELS = {x: types.split() for types, kinds in _LACKING.items() for x in kinds.split()}
"""The types that ONNX lets an operator take, but for which onnxruntime has no kernel."""
_WITHOUT_KERNELS.update({kind: operator.lacking.split() for kind, operator in ELEMENTWISE.items()})


def _takes(kind: str, constraint: Any, dtype: str) -> bool:
    allowed = constraint.allowed_type_strs
    is_data = constraint.type_param_str in ("T", "T1")
    if is_data and dtype in _WITHOUT_KERNELS.get(kind, ()):
        return False
    return f"tensor({onnx.TensorProto.DataType.Name(type_code(dtype)).lower()})" in allowed


def _types(w: OnnxWriter) -> dict[str, str]:
    helper = onnx.helper
    known = {x.name: x.data_type for x in w.initializers}
    known |= {x.name: type_code(tensor_of(value).dtype) for value, x in w.stored.items()}
    declared = [helper.make_tensor_value_info(name, code, None) for name, code in known.items()]
    body = helper.make_graph(w.nodes, "types", [], [], value_info=declared)
    opsets = [helper.make_opsetid(*entry) for entry in w.opsets.items()]
    body = onnx.shape_inference.infer_shapes(helper.make_model(body, opset_imports=opsets)).graph
    codes = {x.name: x.type.tensor_type.elem_type for x in body.value_info}
    return {name: dtype for name, code in codes.items() if (dtype := dtype_for(code))}


def _places(names: Any, formals: Any, variable: str) -> Iterator[int]:
    """The positions of the operands or results of this type variable. The last may be variadic."""
    last = len(formals) - 1
    return (n for n, x in enumerate(names) if x and formals[min(n, last)].type_str == variable)


def _append_widened(w: OnnxWriter, node: Any, types: dict[str, str]) -> None:
    schema, narrowings = onnx.defs.get_schema(node.op_type, OPSET), list[tuple[str, str, str]]()
    for constraint in schema.type_constraints:
        variable = constraint.type_param_str
        places = list(_places(node.input, schema.inputs, variable))
        dtype = types.get(node.input[places[0]]) if places else None
        if dtype is None or _takes(node.op_type, constraint, dtype):
            continue
        exact = (x for x in _WIDER if np.can_cast(dtype, x) and np.dtype(dtype).itemsize < 8)
        if (wide := next((x for x in exact if _takes(node.op_type, constraint, x)), None)) is None:
            raise w.lacks(f"{node.op_type} of {dtype}")
        for n in places:
            node.input[n] = w.node("Cast", node.input[n], role="widen", to=type_code(wide))
        for n in _places(node.output, schema.outputs, variable):
            narrowings.append((inner := w.names.fresh(f"{w.layer}/wide"), node.output[n], dtype))
            node.output[n] = inner
    w.nodes.append(node)
    for inner, name, dtype in narrowings:
        w.node("Cast", inner, role="narrow", to=type_code(dtype))
        w.nodes[-1].output[0] = name


def promote_types(w: OnnxWriter) -> None:
    types, nodes, w.nodes = _types(w), w.nodes, []
    for node in nodes:
        w.layer = node.name
        if domain_of(node) or not onnx.defs.has(node.op_type, OPSET):
            w.nodes.append(node)
        else:
            _append_widened(w, node, types)
