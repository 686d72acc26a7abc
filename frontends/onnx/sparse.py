"""Turns sparse initializers and constants into dense ones, in nested graphs too."""

from math import prod
from typing import Any

import numpy as np

from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ...support.limits import MAX_FOLDED_BYTES
from .loading import all_graphs, domain_of, layer_name, onnx, text, to_array


def densify(model: Any) -> None:
    room = MAX_FOLDED_BYTES

    def dense(sparse: Any, name: str) -> Any:
        nonlocal room
        with error_context(f"sparse tensor {name!r}"):
            tensor = _dense(sparse, room)
        room -= tensor.ByteSize()
        return tensor

    for body in all_graphs(model.graph):
        body.initializer.extend(dense(x, text(x.values.name)) for x in body.sparse_initializer)
        body.ClearField("sparse_initializer")
        for node in body.node:
            for x in node.attribute if (domain_of(node), node.op_type) == ("", "Constant") else ():
                if x.HasField("sparse_tensor"):
                    value = dense(x.sparse_tensor, layer_name(node))
                    x.CopyFrom(onnx.helper.make_attribute("value", value))


def _dense(sparse: Any, room: int) -> Any:
    shape, values = list(sparse.dims), to_array(sparse.values)
    require(min(shape, default=0) >= 0, f"its shape {shape} is negative")
    fits = prod(shape) * values.itemsize <= room
    require(fits, f"the sparse tensors unfold to more than {MAX_FOLDED_BYTES:,} bytes")
    flat = np.full(prod(shape), "" if values.dtype == object else 0, values.dtype)
    if values.size:
        indices = to_array(sparse.indices)
        forms = (values.size,), (values.size, len(shape))
        valid = indices.dtype.kind in "iu" and indices.shape in forms
        require(valid, "it needs one index, or one row of coordinates, for each value")
        sizes = shape if indices.ndim == 2 else [flat.size]
        try:
            places = np.ravel_multi_index(tuple(indices.reshape(values.size, -1).T), sizes)
        except (TypeError, ValueError):
            raise NpucError(f"an index lies outside its shape {shape}") from None
        flat[places] = values.reshape(-1)
    return onnx.numpy_helper.from_array(flat.reshape(shape), text(sparse.values.name))
