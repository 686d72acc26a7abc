"""The results of a node that reads an empty tensor and gives only empty ones.

npuc has no empty tensors, so they stay arrays until a Concat drops them or the model gives them
out. Only their shapes and types matter, and ONNX's own inference knows those for every operator.
"""

from typing import Any

import numpy as np

from ...support.limits import MAX_RANK
from .loading import dtype_for, onnx, text, type_code
from .node import Node, Value


def empty_results(proto: Any, schema: Any, node: Node) -> list[Value] | None:
    inputs = {
        text(name): node.on(x) for name, x in zip(proto.input, node.operands, strict=True) if name
    }
    if schema is None or not any(0 in x.shape() for x in inputs.values()):
        return None
    helper = onnx.helper
    types = {
        name: helper.make_tensor_type_proto(type_code(x.dtype()), x.shape())
        for name, x in inputs.items()
    }
    # Shapes, axes and pads are the only values that the inference reads.
    lists = {
        name: onnx.numpy_helper.from_array(array)
        for name, x in inputs.items()
        if (array := x.known(0)) is not None and array.size <= 2 * MAX_RANK
    }
    opsets = [helper.make_opsetid("", node.opset)]
    try:
        inferred = onnx.shape_inference.infer_node_outputs(
            schema, proto, types, lists, None, opsets
        )
        tensors = [inferred[name].tensor_type for name in proto.output]
    except Exception:
        return None
    results: list[Value] = []
    for tensor in tensors:
        shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
        if min(shape, default=1) != 0 or not (dtype := dtype_for(tensor.elem_type)):
            return None
        results.append(np.zeros(shape, dtype))
    return results
