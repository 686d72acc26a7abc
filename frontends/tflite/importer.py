"""Walks a TFLite graph, and gives each operator to its converter or else to LiteRT."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.structure import DEFAULT_SIGNATURE, container_of
from ...isa.ports import by_port
from ...isa.tflite.schema import OperatorRecord
from ...kernels.base import require
from ...support.errors import error_context
from ..reader import Unsupported
from ..shapes import InputShapes, fix_shapes
from .custom import custom_converter, refuse_precompiled
from .excerpt import Source
from .foreign import Fallback
from .loops import read_while
from .node import Converter, Node
from .preflight import Preflight
from .scope import Scope, Variables
from .signatures import Ports, choose_signature, ports_of
from .state import CONVERTERS as STATEFUL
from .tensors import declared_shape, describe

_WITHOUT_VALUES = ("DENSIFY", "VAR_HANDLE")
"""Their converters describe their results to the scope in other ways."""


class Importer:
    def __init__(self, data: bytes, converters: Mapping[str, Converter]) -> None:
        self.source, self.preflight = Source(data), Preflight()
        self.subgraphs = self.source.records.subgraphs
        loop = partial(read_while, self.subgraphs, partial(_add_to_step, converters))
        self.converters = {**converters, "WHILE": loop}
        self.builder = GraphBuilder()
        self.variables = Variables(self.builder)

    def run(self, shapes: InputShapes, key: str | None) -> ModuleOp:
        signature = choose_signature(self.source.records, key)
        scope = Scope(self.subgraphs[signature.subgraph], self.variables)
        refuse_precompiled(scope.subgraph)
        inputs, outputs = ports_of(scope.subgraph, signature)
        require(outputs, "the model has no outputs")
        self._add_inputs(scope, inputs, shapes)
        with closing(self.preflight):
            self._add_outputs(scope, outputs, self._walk(scope, signature.subgraph))
        self.variables.finish()
        module = self.builder.module()
        container_of(module).signature = signature.key or DEFAULT_SIGNATURE
        return module

    def _add_outputs(self, scope: Scope, outputs: Ports, fallback: Fallback) -> None:
        for number, signature_name in outputs:
            name = scope.subgraph.tensors[number].name
            if number in scope.opaque:
                with error_context(f"output {name!r}"):
                    flat, sizes = fallback.open_output(number)
                self.builder.output(name, flat)
                self._name_last_port(signature_name)
                self.builder.output(f"{name}.sizes", sizes, sizes=True)
            else:
                self.builder.output(name, scope.value(number))
                self._name_last_port(signature_name)

    def _add_inputs(self, scope: Scope, inputs: Ports, shapes: InputShapes) -> None:
        tensors, naming = scope.subgraph.tensors, GraphBuilder()
        ports = {naming.unique("input", tensors[n].name): n for n, _ in inputs}
        names = {port: name for port, (_, name) in zip(ports, inputs, strict=True)}
        with error_context("--input-shape"):
            shapes = by_port("input", shapes, names)
        declared = {name: declared_shape(tensors[n], name in shapes) for name, n in ports.items()}
        for name, shape in fix_shapes(declared, shapes).items():
            tensor = describe(tensors[ports[name]], shape)
            scope.values[ports[name]] = self.builder.input(name, tensor)
            self._name_last_port(names[name])

    def _name_last_port(self, signature_name: str) -> None:
        op = self.builder.ops[-1]
        assert isinstance(op, graph.InputOp | graph.OutputOp)
        if signature_name != op.port:
            op.signature_name = signature_name

    def _walk(self, scope: Scope, index: int) -> Fallback:
        fallback = Fallback(self.source, self.preflight, index, scope)
        for position, operator in enumerate(scope.subgraph.operators):
            name = scope.subgraph.tensors[operator.outputs[0]].name if operator.outputs else ""
            self.builder.layer = name or f"{operator.kind.lower()}_{position}"
            with error_context(f"{self.builder.layer} ({operator.kind})"):
                if operator.kind == "CALL_ONCE":
                    self._initialize(Node(scope, operator), index)
                else:
                    add_operator(self.converters, fallback, position)
        return fallback

    def _initialize(self, node: Node, caller: int) -> None:
        require(node.scope.variables is self.variables, "an initialiser cannot call another")
        index: int = node.option("InitSubgraphIndex")
        node.expect_options_read()
        exists = index != caller and 0 <= index < len(self.subgraphs)
        require(exists, f"there is no initialiser in subgraph {index}")
        variables = Variables(self.builder)
        self._walk(Scope(self.subgraphs[index], variables), index)
        variables.settle()
        self.variables.initial |= variables.initial


def add_operator(converters: Mapping[str, Converter], fallback: Fallback, position: int) -> None:
    """Add an operator of the fallback's subgraph to its scope."""
    operator = fallback.operators[position]
    if (convert := custom_converter(operator) or converters.get(operator.kind)) is None:
        fallback.add(position, "")
    elif why := _convert(convert, fallback.scope, operator):
        fallback.add(position, why)


def _add_to_step(
    converters: Mapping[str, Converter], scope: Scope, operator: OperatorRecord
) -> str:
    convert = custom_converter(operator) or converters.get(operator.kind)
    if convert is None or operator.kind in STATEFUL:
        return "npuc lacks that inside a loop"
    return _convert(convert, scope, operator)


def _convert(convert: Converter, scope: Scope, operator: OperatorRecord) -> str:
    """Convert an operator. Returns why it is left to LiteRT, or nothing if it was converted."""
    ops, start = scope.builder.ops, len(scope.builder.ops)
    node, written = Node(scope, operator), dict(scope.variables.written)
    try:
        results = convert(node)
        node.expect_options_read()
    except Unsupported as error:
        scope.variables.written = written
        begun = ops[start:]
        ops[start:] = [op for op in begun if not isinstance(op, graph.ComputeOp)]
        for op in reversed(begun):
            if isinstance(op, graph.ComputeOp):
                op.erase()
        return str(error)
    if operator.kind not in _WITHOUT_VALUES:
        results = [results] if isinstance(results, SSAValue) else results
        declared = len(operator.outputs)
        require(len(results) == declared, f"it has {len(results)} outputs, not {declared}")
        for number, result in zip(operator.outputs, results, strict=True):
            if result is not None:
                scope.define(number, result)
    return ""
