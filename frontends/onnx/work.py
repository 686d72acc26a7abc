"""The work of ONNX nodes that run as a foreign operator, from their shapes."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

from ...kernels import Shape
from ...support.limits import MAX_RANK
from ..foreign_work import Count, UnknownWork
from .loading import domain_of, onnx, text

_NEWEST_KNOWN = 24
"""An operator that a later opset brings may multiply in a way that is not listed here."""
_BY_ALGORITHM = {"DFT", "STFT", "Det", "SequenceMap"}
_PICKING = ("Gather", "Slice", "Shape", "Size", "GridSample", "RoiAlign", "Resize", "CenterCropPad")
"""The name prefixes of the operators that read no more than they write."""
_MICROSOFT_WITHOUT_MACS = {
    *("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "SkipLayerNormalization", "RotaryEmbedding"),
    *("QuantizeLinear", "DequantizeLinear", "GatherBlockQuantized", "EmbedLayerNormalization"),
}


class _Scope:
    """What is known of the values in a graph, and in those around it."""

    def __init__(self, graph: Any, outer: "_Scope | None" = None) -> None:
        self.shapes: ChainMap[str, Shape] = outer.shapes.new_child() if outer else ChainMap()
        self.constants: ChainMap[str, Any] = outer.constants.new_child() if outer else ChainMap()
        for value in (*graph.input, *graph.value_info, *graph.output):
            tensor = value.type.tensor_type
            if tensor.HasField("shape") and all(x.HasField("dim_value") for x in tensor.shape.dim):
                self.shapes[value.name] = tuple(x.dim_value for x in tensor.shape.dim)
        for tensor in graph.initializer:
            self.shapes[tensor.name], self.constants[tensor.name] = tuple(tensor.dims), tensor
        for node in graph.node:
            if node.op_type == "Constant" and (value := _attribute(node, "value")) is not None:
                self.constants[node.output[0]] = value

    def shape(self, name: str) -> Shape:
        if name not in self.shapes:
            raise UnknownWork
        return self.shapes[name]

    def size(self, name: str) -> int:
        return prod(self.shape(name))

    def number(self, name: str) -> int:
        if name not in self.constants or prod(self.constants[name].dims) != 1:
            raise UnknownWork
        return int(onnx.numpy_helper.to_array(self.constants[name]).item())


def _attribute(node: Any, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(x) for x in node.attribute if x.name == name)
    return next(found, default)


def count_onnx(model: bytes, results: Sequence[Shape]) -> Count:
    """`results` are the shapes of the model's outputs, if they are fixed."""
    try:
        _copy_constants_inward((parsed := onnx.load_from_string(model)).graph)
        inferred = onnx.shape_inference.infer_shapes(parsed, data_prop=True)
        if _shape_loop_bodies(inferred.graph):
            inferred = onnx.shape_inference.infer_shapes(inferred, data_prop=True)
        scope = _Scope(inferred.graph)
        scope.shapes.update(zip((x.name for x in inferred.graph.output), results, strict=False))
        return _count(inferred.graph, scope)
    except (onnx.shape_inference.InferenceError, LookupError, ValueError):
        raise UnknownWork from None  # onnxruntime says what is wrong with such a node.


def _copy_constants_inward(graph: Any) -> None:
    """ONNX infers a body's shapes without the values of outer constants, such as a Pad's widths."""
    small = [x for x in graph.initializer if prod(x.dims) <= 2 * MAX_RANK]
    for body in (x.g for node in graph.node for x in node.attribute if x.HasField("g")):
        own = {x.name for x in (*body.initializer, *body.input)}
        body.initializer.extend(x for x in small if x.name not in own)
        _copy_constants_inward(body)


def _shape_loop_bodies(graph: Any) -> bool:
    """ONNX assumes that what a loop carries may change its shape. `_loop` checks that instead."""
    scope, loops = _Scope(graph), [node for node in graph.node if node.op_type == "Loop"]
    for node in loops:
        for name, value in zip(node.input[2:], _attribute(node, "body").input[2:], strict=True):
            if name in scope.shapes and (kind := value.type.tensor_type.elem_type):
                value.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, scope.shapes[name]))
    return bool(loops)


def _count(graph: Any, scope: _Scope) -> Count:
    total = Count()
    for node in graph.node:
        total = total.plus(_count_node(node, scope))
    return total


def _count_node(node: Any, scope: _Scope) -> Count:
    kind, domain = text(node.op_type), domain_of(node)
    name = f"{domain}.{kind}" if domain else kind
    if name in _MACS:
        return Count(_MACS[name](node, scope))
    if name in _CONTROL_FLOW:
        return _CONTROL_FLOW[name](node, scope)
    standard = not domain and kind not in _BY_ALGORITHM and onnx.defs.has(kind, _NEWEST_KNOWN)
    if not standard and not (domain == "com.microsoft" and kind in _MICROSOFT_WITHOUT_MACS):
        raise UnknownWork
    touched: list[str] = [*node.output, *node.input[: 0 if kind.startswith(_PICKING) else 1]]
    sizes = (scope.size(name) for name in touched if name in scope.shapes)
    return Count(operations=0 if kind == "Constant" else max(sizes, default=0))


def _convolution(weights: int) -> Callable[[Any, _Scope], int]:
    return lambda node, s: s.size(node.output[0]) * prod(s.shape(node.input[weights])[1:])


def _transposed_convolution(node: Any, scope: _Scope) -> int:
    return scope.size(node.input[0]) * prod(scope.shape(node.input[1])[1:])


def _matrix_product(node: Any, scope: _Scope) -> int:
    depth = scope.shape(node.input[0])[0 if _attribute(node, "transA") else -1]
    return scope.size(node.output[0]) * depth


def _recurrence(node: Any, scope: _Scope) -> int:
    """Each step of each sample uses every weight once."""
    x, input_weights, recurrent_weights = node.input[:3]
    return prod(scope.shape(x)[:2]) * (scope.size(input_weights) + scope.size(recurrent_weights))


def _attention(node: Any, scope: _Scope) -> int:
    """Each element of the queries, and of the result, meets every key, past or new."""
    keys = sum(scope.shape(name)[-2] for name in (node.input[1], *node.input[4:5]) if name)
    return (scope.size(node.input[0]) + scope.size(node.output[0])) * keys


def _einsum(node: Any, scope: _Scope) -> int:
    """Two operands at a time from the left, each axis being summed once no later one has it."""
    left, arrow, right = "".join(text(_attribute(node, "equation")).split()).partition("->")
    sizes: dict[str, int] = {}
    operands: list[set[str]] = []
    for term, name in zip(left.split(","), node.input, strict=True):
        shape, (before, _, after) = scope.shape(name), term.partition("...")
        unnamed = [f".{n}" for n in range(len(shape) - len(before) - len(after), 0, -1)]
        for label, size in zip((*before, *unnamed, *after), shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
        operands.append({*before, *unnamed, *after})
    kept = {x for x in sizes if x[0] == "." or (x in right if arrow else left.count(x) == 1)}
    macs, held = 0, operands[0]
    for number, operand in enumerate(operands[1:], 2):
        macs += prod(sizes[label] for label in held | operand)
        held = (held | operand) & kept.union(*operands[number:])
    return macs


_MACS: dict[str, Callable[[Any, _Scope], int]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv"), _convolution(1)),
    "QLinearConv": _convolution(3),
    "ConvTranspose": _transposed_convolution,
    **dict.fromkeys(("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"), _matrix_product),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrence),
    "Attention": _attention,
    "Einsum": _einsum,
    "com.microsoft.FusedConv": _convolution(1),
    "com.microsoft.MatMulNBits": _matrix_product,
    "com.microsoft.DynamicQuantizeMatMul": _matrix_product,
    "com.microsoft.MatMulIntegerToFloat": _matrix_product,
}


def _branches(node: Any, scope: _Scope) -> Count:
    """The work of the costlier branch."""
    bodies = (_attribute(node, name) for name in ("then_branch", "else_branch"))
    return max(_count(body, _Scope(body, scope)) for body in bodies)


def _scan(node: Any, scope: _Scope) -> Count:
    body, first = _attribute(node, "body"), node.input[-_attribute(node, "num_scan_inputs")]
    if len(body.input) != len(node.input):  # Opset 8 has a batch, and a length for each sample.
        raise UnknownWork
    steps = scope.shape(first)[int(_attribute(node, "scan_input_axes", [0])[0])]
    return Count().plus(_count(body, _Scope(body, scope)), steps)


def _loop(node: Any, scope: _Scope) -> Count:
    body = _attribute(node, "body")
    inner = _Scope(body, scope)
    for old, new in zip(body.input[2:], body.output[1:], strict=False):
        if inner.shape(old.name) != inner.shape(new.name):
            raise UnknownWork
    if not _runs_to_its_end(body, inner) or (node.input[1] and not scope.number(node.input[1])):
        raise UnknownWork
    return Count().plus(_count(body, inner), max(scope.number(node.input[0]), 0))


def _runs_to_its_end(body: Any, scope: _Scope) -> bool:
    """Whether the body hands its condition on as it came, or sets it true."""
    copies = {x.output[0]: x.input[0] for x in body.node if x.op_type in ("Identity", "Cast")}
    condition = body.output[0].name
    while condition in copies:
        condition = copies.pop(condition)
    with suppress(UnknownWork):
        return condition == body.input[1].name or bool(scope.number(condition))
    return False


_CONTROL_FLOW = {"If": _branches, "Scan": _scan, "Loop": _loop}
