"""From an ONNX file's bytes to a model that holds all its data, and from tensors to arrays."""

import graphlib
import importlib
import re
from collections.abc import Iterator
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from ...dialects.tensors import SCALAR_TYPES, as_dtype
from ...isa.views import DType
from ...kernels import Array
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ...support.files.external_data import read_external
from ...support.limits import MAX_FILE_BYTES, MAX_TENSOR_BYTES

onnx: Any = importlib.import_module("onnx")  # Protobuf's generated classes defeat type checking.

OLDEST_OPSET = 7


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def domain_of(owner: Any) -> str:
    return "" if owner.domain == "ai.onnx" else text(owner.domain)


def load_model(data: bytes, path: str) -> Any:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except Exception:
        raise NpucError("it is not an ONNX model, or is truncated or corrupt") from None
    require(model.HasField("graph") and model.opset_import, "the ONNX file is truncated or corrupt")
    if model.ir_version > onnx.IR_VERSION:
        raise NpucError(
            f"its ir_version is {model.ir_version}, and the installed onnx reads up to "
            f"{onnx.IR_VERSION}"
        )
    newest = onnx.defs.onnx_opset_version()
    for entry in model.opset_import:
        if not domain_of(entry) and not OLDEST_OPSET <= entry.version <= newest:
            raise NpucError(
                f"it has opset {entry.version}; npuc reads {OLDEST_OPSET} to {newest}, "
                "and onnx.version_converter converts between opsets"
            )
    _load_tensors(model, path)
    return model


def schema_of(node: Any, opset: int) -> Any:
    """The definition of a standard operator, or None."""
    known = not domain_of(node) and onnx.defs.has(text(node.op_type), opset)
    return onnx.defs.get_schema(node.op_type, opset) if known else None


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Any) -> Iterator[Any]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def all_graphs(graph: Any) -> list[Any]:
    return [graph, *(inner for node in all_nodes(graph.node) for inner in subgraphs(node))]


def _tensors_in(proto: Any) -> Iterator[Any]:
    """Every tensor in a graph, a function or a part of one."""
    for field, value in proto.ListFields():
        if field.message_type is None or field.message_type.name == "ValueInfoProto":
            continue
        for part in [value] if hasattr(value, "ListFields") else value:
            yield from [part] if isinstance(part, onnx.TensorProto) else _tensors_in(part)


def _stored_bytes(tensor: Any) -> int:
    """ONNX packs the types that are narrower than a byte. Their names give their width."""
    try:
        size = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize
    except (KeyError, TypeError):
        raise NpucError(f"it has the unknown type {tensor.data_type}") from None
    narrow = re.match(
        r"(?:U?INT|FLOAT)([1-7])(?!\d)", onnx.TensorProto.DataType.Name(tensor.data_type)
    )
    return -(-prod(tensor.dims) * (int(narrow[1]) if narrow else 8 * size) // 8)


def _load_tensors(model: Any, path: str) -> None:
    """Bring in external data, and refuse a tensor of which the file holds only a part."""
    total = 0
    for tensor in chain.from_iterable(map(_tensors_in, (model.graph, *model.functions))):
        if tensor.HasField("segment"):
            whole = (tensor.segment.begin, tensor.segment.end) == (0, prod(tensor.dims))
            require(whole, f"tensor {text(tensor.name)!r} is a segment; npuc reads whole tensors")
            tensor.ClearField("segment")
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        with error_context(f"tensor {text(tensor.name)!r}"):
            entries = {entry.key: text(entry.value) for entry in tensor.external_data}
            if not entries.get("length", "").strip("0"):
                entries["length"] = str(_stored_bytes(tensor))
            tensor.raw_data = data = read_external(entries, path, MAX_FILE_BYTES - total)
        total += len(data)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def reads(node: Any) -> list[str]:
    """The names that a node takes from its graph, also from inside its own subgraphs."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads(inner)]
        names += [name for name in (*used, *(x.name for x in graph.output)) if name not in own]
    return list(dict.fromkeys(names))


def live_nodes(graph: Any) -> list[Any]:
    """The nodes that the outputs need, each after those that it reads, else in the file's order."""
    nodes = list(graph.node)
    writers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            require(writers.setdefault(name, number) == number, f"two nodes write {text(name)!r}")
    needs: dict[int, list[int]] = {}
    stack = [writers[value.name] for value in graph.output if value.name in writers]
    while stack:
        if (number := stack.pop()) not in needs:
            needs[number] = [writers[name] for name in reads(nodes[number]) if name in writers]
            stack += needs[number]
    if all(need < number for number in needs for need in needs[number]):
        return [nodes[number] for number in sorted(needs)]
    try:
        return [nodes[number] for number in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        name = layer_name(nodes[int(error.args[1][0])])
        raise NpucError(f"the graph has a cycle through {name!r}") from None


def layer_name(node: Any) -> str:
    names: list[str] = [node.name, *node.output]
    return text(next(filter(None, names), ""))[:4096]


def dtype_for(code: int) -> DType | None:
    """npuc's name for an ONNX element type, if it has the type."""
    try:
        name = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code)).name
    except (KeyError, TypeError):
        return None
    return as_dtype(name) if name in SCALAR_TYPES else None


def type_code(dtype: str) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def to_array(tensor: Any) -> Array:
    with error_context(f"tensor {text(tensor.name)!r}"):
        shape = list(tensor.dims)
        valid = min(shape, default=0) >= 0 and prod(shape) <= MAX_TENSOR_BYTES
        require(valid, f"its shape {shape} is negative or above {MAX_TENSOR_BYTES:,} elements")
        try:
            return onnx.numpy_helper.to_array(tensor)
        except Exception:
            raise NpucError(f"its data does not fill its shape {shape}") from None
