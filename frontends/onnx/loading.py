"""From an ONNX file's bytes to a model with its functions inlined, and from tensors to arrays."""

import graphlib
import importlib
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ...dialects.tensors import SCALAR_TYPES, as_dtype
from ...isa.views import DType
from ...kernels import Array
from ...kernels.base import require
from ...support.errors import NpucError, blame
from ...support.external import read_external
from ...support.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_OPERATORS, MAX_TENSOR_BYTES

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
    newest = onnx.defs.onnx_opset_version()
    for entry in model.opset_import:
        if not domain_of(entry) and not OLDEST_OPSET <= entry.version <= newest:
            raise NpucError(
                f"it has opset {entry.version}; npuc reads {OLDEST_OPSET} to {newest}, "
                "and onnx.version_converter converts between opsets"
            )
    _load_external_data(model, path)
    _check_size(model)
    if not model.functions:
        return model
    try:
        return importlib.import_module("onnx.inliner").inline_local_functions(model)
    except Exception as error:
        raise NpucError(f"its local functions do not inline: {error}") from None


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


def _check_size(model: Any) -> None:
    """Count the operators that inlining would make, without making them."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[object, int] = {}

    def size(nodes: Any, depth: int) -> int:
        require(depth <= MAX_NESTING, f"its functions recurse, or nest deeper than {MAX_NESTING}")
        total = 0
        for node in all_nodes(nodes):
            key = node.domain, node.op_type, node.overload
            if key in functions and key not in sizes:
                sizes[key] = size(functions[key].node, depth + 1)
            total += max(sizes.get(key, 1), 1)
        return total

    total = size(model.graph.node, 0)
    require(total <= MAX_OPERATORS, f"it has {total:,} operators; the limit is {MAX_OPERATORS:,}")


def _stored_tensors(model: Any) -> Iterator[Any]:
    yield from model.graph.initializer
    for owner in (model.graph, *model.functions):
        for node in all_nodes(owner.node):
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
            for graph in subgraphs(node):
                yield from graph.initializer


def _load_external_data(model: Any, path: str) -> None:
    total = 0
    for tensor in _stored_tensors(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        with blame(f"tensor {text(tensor.name)!r}"):
            entries = {entry.key: text(entry.value) for entry in tensor.external_data}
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


def to_array(tensor: Any) -> Array:
    with blame(f"tensor {text(tensor.name)!r}"):
        shape = list(tensor.dims)
        valid = min(shape, default=0) >= 0 and prod(shape) <= MAX_TENSOR_BYTES
        require(valid, f"its shape {shape} is negative or above {MAX_TENSOR_BYTES:,} elements")
        try:
            return onnx.numpy_helper.to_array(tensor)
        except Exception:
            raise NpucError(f"its data does not fill its shape {shape}") from None
