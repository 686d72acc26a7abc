"""Walks an ONNX graph, and gives each node to its converter or else to onnxruntime."""

from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.tensors import Tensor
from ...kernels import Array, build_kernel
from ...kernels.base import require
from ...kernels.foreign import SIZES
from ...support.errors import NpucError, error_context
from ...support.plugins import plugin_names
from ..reader import Unsupported
from ..shapes import Declared, InputShapes, fix_shapes
from .empty import empty_results
from .fields import HARMLESS_OPERANDS, NEWEST_OPSET
from .foreign import Delegate, Opaque, Scope
from .loading import (
    domain_of,
    dtype_for,
    layer_name,
    live_nodes,
    onnx,
    reads,
    schema_of,
    text,
    to_array,
)
from .node import Converter, Node, Value
from .scan import read_scan

_KEEP_HALVES = {"Cast", "CastLike", "Constant", "DequantizeLinear", "Identity", "Shape"}
"""The operators that keep float16. All others compute it in float32."""
_PACKED = {
    **dict.fromkeys((onnx.TensorProto.INT2, onnx.TensorProto.INT4), np.int8),
    **dict.fromkeys((onnx.TensorProto.UINT2, onnx.TensorProto.UINT4), np.uint8),
}


class Importer:
    def __init__(self, model: Any, converters: Mapping[str, Converter]) -> None:
        self.model, self.converters = model, converters
        self.opsets = {domain_of(entry): int(entry.version) for entry in model.opset_import}
        self.builder = GraphBuilder()
        self.delegate = Delegate(self.builder, self.opsets)

    def run(self, shapes: InputShapes) -> ModuleOp:
        main = self.model.graph
        require(main.output, "the model has no outputs")
        scope: Scope = ChainMap()
        stored = {tensor.name for tensor in main.initializer}
        ports = {text(port.name): port for port in main.input if port.name not in stored}
        fixed = fix_shapes({name: _declared(port) for name, port in ports.items()}, shapes)
        for name, port in ports.items():
            with error_context(f"input {name!r}"):
                if (dtype := dtype_for(port.type.tensor_type.elem_type)) is None:
                    raise NpucError(f"npuc has no {_type_name(port.type)}")
                scope[port.name] = self.builder.input(name, Tensor(fixed[name], dtype))
        self._convert_graph(main, scope)
        opened = self.delegate.finish(main.output, scope)
        for port in main.output:
            with error_context(f"output {text(port.name)!r}"):
                values = opened.get(port.name) or self._output(_lookup(scope, port.name))
            self.builder.output(text(port.name), values[0])
            for sizes in values[1:]:
                self.builder.output(f"{text(port.name)}.sizes", sizes, sizes=True)
        return self.builder.module()

    def _output(self, value: Value | Opaque) -> list[SSAValue]:
        if isinstance(value, Opaque):
            raise NpucError("it is not a tensor of a type that npuc has")
        if isinstance(value, SSAValue):
            return [value]
        if value.size:
            return [self.builder.constant(value)]
        sizes = np.pad([value.ndim, *value.shape], (0, SIZES.size - value.ndim - 1))
        return [self.builder.constant(np.zeros(1, value.dtype)), self.builder.constant(sizes)]

    def _convert_graph(self, body: Any, scope: Scope) -> None:
        nodes = live_nodes(body)
        used = {name for node in nodes for name in reads(node)} | {x.name for x in body.output}
        scope.update({x.name: _stored(x, x.name) for x in body.initializer if x.name in used})
        for node in nodes:
            self.builder.layer = layer_name(node)
            with error_context(f"{self.builder.layer} ({text(node.op_type)})"):
                inputs = {name: _lookup(scope, name) for name in reads(node)}
                try:
                    self._convert(node, inputs, scope, used)
                except Unsupported as reason:
                    self.delegate.add(node, str(reason), scope)

    def _convert(
        self, proto: Any, inputs: dict[str, Value | Opaque], scope: Scope, used: set[str]
    ) -> None:
        domain, kind = domain_of(proto), text(proto.op_type)
        kind = f"{domain}.{kind}" if domain else kind
        require(domain in self.opsets, f"the model does not import the domain {domain!r}")
        nested = kind in ("If", "Scan")
        if kind not in self.converters and not nested and kind not in plugin_names("operator"):
            raise Unsupported("")
        opset = self.opsets.get("", 13)
        schema = schema_of(proto, opset)
        if schema and schema.since_version > NEWEST_OPSET:
            raise Unsupported(f"npuc has it as defined up to opset {NEWEST_OPSET}")
        if proto.op_type in ("DequantizeLinear", "Scan"):
            inputs = {name: _widened(x) for name, x in inputs.items()}
        values = {name: x for name, x in inputs.items() if not isinstance(x, Opaque)}
        if len(values) < len(inputs):
            raise Unsupported("an input has no fixed shape, or a type that npuc lacks")
        operands = [values.get(name) for name in proto.input]
        outputs = list(proto.output)
        node = Node(self.builder, operands, _attributes(proto), opset, len(outputs))
        if kind == "If":
            results = self._branch(node, scope)
        elif kind == "Scan":
            results = read_scan(node, partial(self._subgraph, scope))
            _require_all_read(kind, node)
        else:
            results = empty_results(proto, schema, node) or self._apply(kind, schema, node)
        given = {name: x for name, x in zip(outputs, results, strict=False) if x is not None}
        for number, name in enumerate(outputs):
            if name in used and name not in given:
                raise Unsupported(f"npuc does not give its output {number}")
        scope.update(given)

    def _apply(self, kind: str, schema: Any, node: Node) -> list[Value | None]:
        halves = [] if kind in _KEEP_HALVES else _widen_halves(node)
        try:
            with np.errstate(all="ignore"):
                result = self.converters.get(kind, partial(_custom, kind))(node)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise NpucError(f"its inputs and attributes do not fit together ({error})") from error
        _require_all_read(kind, node)
        results = list[Value | None](
            [result] if isinstance(result, SSAValue | np.ndarray) else result
        )
        for number, value in enumerate(results):
            if _is_half(schema, number, halves) and _has_type(node, value, "float32"):
                results[number] = _as_type(node, value, "float16")
        return results

    def _branch(self, node: Node, scope: Scope) -> list[Value]:
        """An `If` on a constant, as exporters make of shape checks, is just one of its branches."""
        condition = node.constant(0)
        then, otherwise = map(node.lookup, ("then_branch", "else_branch"))
        _require_all_read("If", node)
        body = then if condition.any() else otherwise
        require(isinstance(body, onnx.GraphProto), "a branch is missing")
        return self._subgraph(scope, body, {})

    def _subgraph(self, scope: Scope, body: Any, inputs: Mapping[str, Value]) -> list[Value]:
        inner = scope.new_child(dict[str, Value | Opaque](inputs))
        self._convert_graph(body, inner)
        results = [_lookup(inner, port.name) for port in body.output]
        known = [result for result in results if not isinstance(result, Opaque)]
        if len(known) < len(results):
            raise Unsupported("a result of its subgraph has no fixed shape")
        return known


def _require_all_read(kind: str, node: Node) -> None:
    """What a converter did not look at may change the result, so onnxruntime gets the node."""
    for key in node.unread():
        if key not in HARMLESS_OPERANDS.get(kind, ()):
            role = "attribute" if isinstance(key, str) else "input"
            raise Unsupported(f"npuc does not read its {role} {key!r}")


def _as_type(node: Node, value: Value | None, dtype: str) -> Value:
    if isinstance(value, np.ndarray):
        return value.astype(dtype)
    return node.cast(node.on(value).data(), dtype)


def _has_type(node: Node, value: Value | None, dtype: str) -> bool:
    return value is not None and node.on(value).dtype() == dtype


def _widen_halves(node: Node) -> list[int]:
    """Cast the node's float16 inputs to float32, and give their positions."""
    halves = [n for n, x in enumerate(node.operands) if _has_type(node, x, "float16")]
    node.operands = [
        _as_type(node, x, "float32") if n in halves else x for n, x in enumerate(node.operands)
    ]
    return halves


def _is_half(schema: Any, output: int, halves: list[int]) -> bool:
    """Whether that output has the type of one of the float16 inputs."""
    if schema is None or not halves:
        return bool(halves)
    kind = schema.outputs[min(output, len(schema.outputs) - 1)].type_str
    return any(schema.inputs[min(n, len(schema.inputs) - 1)].type_str == kind for n in halves)


def _widened(value: Value | Opaque) -> Value | Opaque:
    """Weights of 2 or 4 bits dequantise as the same codes in 8 bits do."""
    if isinstance(value, Opaque) and value.node.op_type == "Constant":
        for tensor in (attribute.t for attribute in value.node.attribute):
            if wider := _PACKED.get(tensor.data_type):
                return to_array(tensor).astype(wider)
    return value


def _custom(name: str, node: Node) -> SSAValue:
    with error_context(name):
        kernel = build_kernel(name, [(key, node.lookup(key)) for key in node.attributes])
    operands = [node.input(index) for index in range(len(node.operands)) if node.has(index)]
    return node.add(graph.CustomOp, *operands, kernel=kernel)


def _lookup(scope: Scope, name: str) -> Value | Opaque:
    if name not in scope:
        raise NpucError(f"nothing defines {text(name)!r}")
    return scope[name]


def _stored(tensor: Any, name: str) -> Array | Opaque:
    if dtype_for(tensor.data_type):
        return to_array(tensor)
    return Opaque(onnx.helper.make_node("Constant", [], [text(name)], value=tensor), "")


def _type_name(declared: Any) -> str:
    if (kind := declared.WhichOneof("value")) != "tensor_type":
        return f"input of {kind or 'no type'}"
    names = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()}
    return f"tensors of {names.get(declared.tensor_type.elem_type, 'that type')}"


def _declared(port: Any) -> Declared:
    tensor = port.type.tensor_type
    if not tensor.HasField("shape"):
        return None if port.type.HasField("tensor_type") else []
    # Some exporters write an open dimension as -1.
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param)
        for dim in tensor.shape.dim
    ]


def _attributes(node: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for attribute in node.attribute:
        try:
            value = onnx.helper.get_attribute_value(attribute)
        except ValueError:
            value = None
        valid = value is not None and attribute.name not in attributes
        require(valid, f"the attribute {text(attribute.name)!r} is malformed, or given twice")
        if isinstance(value, onnx.TensorProto):
            if not dtype_for(attribute.t.data_type):
                raise Unsupported("npuc lacks the type of its value")
            value = to_array(value)
        attributes[attribute.name] = text(value) if isinstance(value, bytes) else value
    return attributes
