"""Walks a TFLite graph, and gives each operator to its converter or else to LiteRT."""

from collections.abc import Mapping
from contextlib import closing

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...kernels.base import require
from ...support.errors import blame
from ..builder import GraphBuilder, Unsupported
from ..shapes import InputShapes, fix_shapes
from .custom import custom_converter
from .excerpt import Source
from .foreign import Fallback
from .node import Converter, Node
from .schema import OperatorRecord, read_schema
from .scope import Scope, Variables
from .tensors import declared_shape, describe
from .trial import Trials


class Importer:
    def __init__(self, data: bytes, converters: Mapping[str, Converter]) -> None:
        self.subgraphs = read_schema(data)
        self.source, self.trials = Source(data), Trials()
        self.converters = converters
        self.builder = GraphBuilder()
        self.variables = Variables(self.builder)

    def run(self, shapes: InputShapes) -> ModuleOp:
        with closing(self.trials):
            return self._read(shapes)

    def _read(self, shapes: InputShapes) -> ModuleOp:
        scope = Scope(self.subgraphs[0], self.variables)
        require(scope.subgraph.outputs, "the model has no outputs")
        self._add_inputs(scope, shapes)
        fallback = self._walk(scope, 0)
        for number in scope.subgraph.outputs:
            name = scope.subgraph.tensors[number].name
            if number in scope.opaque:
                with blame(f"output {name!r}"):
                    flat, sizes = fallback.open_output(number)
                self.builder.output(name, flat)
                self.builder.output(f"{name}.sizes", sizes, sizes=True)
            else:
                self.builder.output(name, scope.value(number))
        self.variables.finish()
        return self.builder.module()

    def _add_inputs(self, scope: Scope, shapes: InputShapes) -> None:
        tensors, naming = scope.subgraph.tensors, GraphBuilder()
        ports = {naming.unique("input", tensors[n].name): n for n in scope.subgraph.inputs}
        declared = {name: declared_shape(tensors[n], name in shapes) for name, n in ports.items()}
        for name, shape in fix_shapes(declared, shapes).items():
            tensor = describe(tensors[ports[name]], shape)
            scope.values[ports[name]] = self.builder.input(name, tensor)

    def _walk(self, scope: Scope, index: int) -> Fallback:
        fallback = Fallback(self.source, self.trials, index, scope)
        for position, operator in enumerate(scope.subgraph.operators):
            name = scope.subgraph.tensors[operator.outputs[0]].name if operator.outputs else ""
            self.builder.layer = name or f"{operator.kind.lower()}_{position}"
            with blame(f"{self.builder.layer} ({operator.kind})"):
                if operator.kind == "CALL_ONCE":
                    require(index == 0, "an initialiser cannot call another")
                    self._initialize(operator.options.get("InitSubgraphIndex", 0))
                elif (
                    convert := self.converters.get(operator.kind) or custom_converter(operator)
                ) is None:
                    fallback.add(position, "")
                elif why := self._convert(convert, scope, operator):
                    fallback.add(position, why)
        return fallback

    def _initialize(self, index: int) -> None:
        require(0 < index < len(self.subgraphs), f"there is no initialiser in subgraph {index}")
        variables = Variables(self.builder)
        self._walk(Scope(self.subgraphs[index], variables), index)
        variables.settle()
        self.variables.initial |= variables.initial

    def _convert(self, convert: Converter, scope: Scope, operator: OperatorRecord) -> str:
        """Why it is left to LiteRT, or nothing if it is not."""
        ops, start = self.builder.ops, len(self.builder.ops)
        try:
            results = convert(Node(scope, operator))
        except Unsupported as error:
            begun = ops[start:]
            ops[start:] = [op for op in begun if not isinstance(op, graph.ComputeOp)]
            for op in reversed(begun):
                if isinstance(op, graph.ComputeOp):
                    op.erase()
            return str(error)
        if operator.kind != "VAR_HANDLE":
            results = [results] if isinstance(results, SSAValue) else results
            declared = len(operator.outputs)
            require(len(results) == declared, f"it has {len(results)} outputs, not {declared}")
            for number, result in zip(operator.outputs, results, strict=True):
                scope.define(number, result)
        return ""
