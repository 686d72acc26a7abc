"""Replaces each call of a model's local function by the function's nodes.

onnx's own inliner drops default attributes, and skips a function that imports other opsets.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ...support.limits import MAX_FOLDED_BYTES, MAX_NESTING, MAX_OPERATORS
from .loading import all_graphs, all_nodes, domain_of, onnx, subgraphs, text

_NEW_MEANINGS = {
    "DFT": 20, "GroupNormalization": 21, "Hardmax": 13, "LogSoftmax": 13, "Resize": 11,
    "RoiAlign": 16, "Softmax": 13,
}  # fmt: skip
"""The opsets from which the same node computes something else."""

_Key = tuple[str, str, str]


def inline_functions(model: Any) -> None:
    functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
    require(len(functions) == len(model.functions), "two of its functions have one name")
    _check_size(model, functions)
    if functions:
        inliner = _Inliner(model, functions)
        try:
            inliner.inline_into(model.graph, 0)
        except NpucError:
            raise
        except Exception as error:
            # Protobuf takes no name that is not UTF-8, and limits how deep graphs may nest.
            raise NpucError(f"its local functions do not inline: {error}") from None
        model.ClearField("functions")
        model.ClearField("opset_import")
        model.opset_import.extend(onnx.helper.make_opsetid(*x) for x in inliner.opsets.items())


def _callee(node: Any) -> _Key:
    return domain_of(node), node.op_type, node.overload


def _require_depth(depth: int) -> None:
    require(depth <= MAX_NESTING, f"its functions recurse, or nest deeper than {MAX_NESTING}")


def _check_size(model: Any, functions: Mapping[_Key, Any]) -> None:
    """Count the operators that inlining would make, without making them."""
    sizes: dict[_Key, int] = {}

    def size(nodes: Any, depth: int) -> int:
        _require_depth(depth)
        total = 0
        for key in map(_callee, all_nodes(nodes)):
            if key in functions and key not in sizes:
                sizes[key] = size(functions[key].node, depth + 1)
            total += max(sizes.get(key, 1), 1)
        return total

    total = size(model.graph.node, 0)
    require(total <= MAX_OPERATORS, f"it has {total:,} operators; the limit is {MAX_OPERATORS:,}")


def _copy(proto: Any) -> Any:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


class _Inliner:
    def __init__(self, model: Any, functions: Mapping[_Key, Any]) -> None:
        self.functions = functions
        self.opsets = {domain_of(entry): int(entry.version) for entry in model.opset_import}
        self.taken = {name for body in all_graphs(model.graph) for name in _defined(body)}
        self.calls = self.nodes = self.bytes = 0

    def inline_into(self, body: Any, depth: int) -> None:
        nodes = list(self._expand(body.node, depth))
        body.ClearField("node")
        body.node.extend(nodes)

    def _expand(self, nodes: Sequence[Any], depth: int) -> Iterator[Any]:
        _require_depth(depth)
        for node in nodes:
            if (function := self.functions.get(_callee(node))) is None:
                for body in subgraphs(node):
                    self.inline_into(body, depth)
                yield node
                continue
            with error_context(f"function {text(function.name)!r}"):
                inner = self._instantiate(function, node)
            yield from self._expand(inner, depth + 1)

    def _instantiate(self, function: Any, call: Any) -> list[Any]:
        fits = len(call.input) <= len(function.input) and len(call.output) <= len(function.output)
        require(fits, "it is called with more inputs or outputs than it has")
        self.calls += 1
        names = dict.fromkeys(function.input, "")
        names.update(zip(function.input, call.input, strict=False))
        # An output that is also an input, or an earlier output, needs a node of its own.
        copies: list[tuple[str, str]] = []
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and names.setdefault(formal, actual) != actual:
                copies.append((names[formal], actual))
        attributes = {x.name: x for x in (*function.attribute_proto, *call.attribute)}
        nodes = list(map(_copy, function.node))
        self._bind(nodes, names, attributes)
        self._import_opsets(function, nodes)
        # Large constants and graphs that are passed as attributes escape `_check_size`.
        self.nodes += sum(_callee(node) not in self.functions for node in all_nodes(nodes))
        self.bytes += sum(node.ByteSize() for node in nodes)
        require(self.nodes <= MAX_OPERATORS, f"it unfolds to over {MAX_OPERATORS:,} operators")
        require(self.bytes <= MAX_FOLDED_BYTES, f"it unfolds to over {MAX_FOLDED_BYTES:,} bytes")
        return nodes + [onnx.helper.make_node("Identity", [a], [b]) for a, b in copies]

    def _fresh(self, name: str) -> str:
        name = f"{text(name)}__{self.calls}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def _bind(self, nodes: Any, names: dict[str, str], attributes: Mapping[str, Any]) -> None:
        """Give the nodes their tensors' new names, and the attributes of the call."""

        def renamed(name: str) -> str:
            if name and name not in names:
                names[name] = self._fresh(name)
            return names.get(name, "")

        for node in nodes:
            node.name = node.name and f"{text(node.name)}__{self.calls}"
            node.input[:], node.output[:] = map(renamed, node.input), map(renamed, node.output)
            for body in subgraphs(node):
                inner = names | {name: self._fresh(name) for name in _defined(body)}
                self._bind(body.node, inner, attributes)
                for value in (*_stored(body), *body.input, *body.output, *body.value_info):
                    value.name = inner.get(value.name, value.name)
            for position in reversed(range(len(node.attribute))):
                attribute = node.attribute[position]
                if attribute.ref_attr_name in attributes:
                    name = attribute.name
                    attribute.CopyFrom(attributes[attribute.ref_attr_name])
                    attribute.name = name
                elif attribute.ref_attr_name:
                    del node.attribute[position]

    def _import_opsets(self, function: Any, nodes: Sequence[Any]) -> None:
        """ONNX requires a node to mean the same under the function's opset and the model's."""
        own = {domain_of(entry): int(entry.version) for entry in function.opset_import}
        self.opsets = own | self.opsets
        versions = own.get("", self.opsets.get("", 0)), self.opsets.get("", 0)
        for node in all_nodes(nodes):
            changed = min(versions) < _NEW_MEANINGS.get(node.op_type, 0) <= max(versions)
            on_last_axis = any(x.name == "axis" and x.i == -1 for x in node.attribute)
            if changed and not domain_of(node) and not on_last_axis:
                raise NpucError(
                    f"its {node.op_type} means one thing in the function's opset {versions[0]} and "
                    f"another in the model's opset {versions[1]}; give both the same opset"
                )


def _stored(body: Any) -> list[Any]:
    return [*body.initializer, *(sparse.values for sparse in body.sparse_initializer)]


def _defined(body: Any) -> list[str]:
    given = [value.name for value in (*body.input, *_stored(body))]
    return given + [name for node in body.node for name in node.output if name]
