"""Single operators of a TFLite file as models, for a program format that leaves some to the CPU."""

from contextlib import closing
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.graph import GraphBuilder
from ...kernels.base import require
from ..foreign_work import count_foreign_work
from . import CONVERTERS
from .excerpt import Source
from .foreign import Fallback
from .importer import add_operator
from .preflight import Preflight
from .scope import Scope, Variables
from .tensors import describe


class OperatorModel(NamedTuple):
    """One operator of a TFLite file, as a model of its own."""

    module: ModuleOp
    """A `graph.model`, with the operator's constants."""
    inputs: tuple[int, ...]
    """The file's tensor for each input of the model."""
    outputs: tuple[int, ...]
    """The same for its outputs: the operator's, and then the variable tensors that it changes."""


class OperatorReader:
    """It reads no operator that calls an initialiser or takes a resource variable."""

    def __init__(self, data: bytes) -> None:
        self._source = Source(data)

    def read(self, subgraph: int, position: int) -> OperatorModel:
        """The operator's inputs have the shapes that the file declares."""
        records, builder = self._source.records.subgraphs[subgraph], GraphBuilder()
        operator, scope = records.operators[position], Scope(records, Variables(builder))
        given = [n for n in operator.inputs if n >= 0 and records.tensors[n].data is None]
        inputs = tuple(n for n in dict.fromkeys(given) if scope.holds(n))
        scope.values |= {n: builder.input("", describe(records.tensors[n])) for n in inputs}
        with closing(Preflight()) as preflight:
            add_operator(CONVERTERS, Fallback(self._source, preflight, subgraph, scope), position)
        require(not scope.opaque, "npuc cannot hold its result, whose type or shape is open")
        results = {
            n: scope.variables.written.get(n) or scope.values.get(n)
            for n in (*operator.outputs, *(n for n in inputs if n in scope.variables.written))
        }
        for value in filter(None, results.values()):
            builder.output("", value)
        outputs = tuple(n for n, value in results.items() if value)
        return OperatorModel(count_foreign_work(builder.module()), inputs, outputs)
