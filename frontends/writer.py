"""What the writers of model files share: the walk, and replacing what a format lacks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ..dialects import graph
from ..dialects.graph import GraphBuilder
from ..dialects.loops import Loop, in_execution_order
from ..dialects.structure import container_of, ops_of
from ..support.errors import NpucError, error_context

Expansion = Callable[[Any, GraphBuilder], SSAValue | Sequence[SSAValue]]
"""Builds an operator's results from other operators."""
Emitter = Callable[[Any, Any], Expansion | None]
"""Takes the writer and an operator. It writes that, or else says what to write in its place.

The one for `graph.LoopOp` takes a whole `Loop`."""


class Names:
    def __init__(self) -> None:
        self.taken: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        name = wish = wish or "tensor"
        while name in self.taken:
            self.taken[wish] += 1
            name = f"{wish}_{self.taken[wish]}"
        self.taken[name] = 0
        return name


class Writer:
    FORMAT: ClassVar[str]

    def __init__(self, module: ModuleOp, emitters: Mapping[type[Operation], Emitter]) -> None:
        self.model, self.emitters = container_of(module, graph.ModelOp).clone(), emitters
        self.layer = ""
        self.names = Names()
        self.names.taken = dict.fromkeys((op.port for op in self.ports()), 0)
        self.written: set[Operation] = set()
        """An emitter may write later operators along with its own."""

    def ports(self) -> list[graph.InputOp | graph.OutputOp]:
        return [*ops_of(self.model, graph.InputOp), *ops_of(self.model, graph.OutputOp)]

    def write_layers(self) -> None:
        for item in list(in_execution_order(self.model, ops_of(self.model, graph.ComputeOp))):
            if isinstance(item, Loop):
                self.layer = item.start.layer or "loop"
                self.emitters[graph.LoopOp](self, item)
            else:
                self.write_each([item])

    def write_each(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, graph.ComputeOp):
                with error_context(op.layer):
                    self._write(op)

    def _write(self, op: graph.ComputeOp) -> None:
        if op in self.written:
            return
        emit = next((self.emitters[k] for k in type(op).__mro__ if k in self.emitters), None)
        if emit is None:
            raise self.lacks(op.title)
        self.layer = op.layer or op.title
        if (expand := emit(self, op)) is None:
            return
        builder = GraphBuilder(op, op.layer)
        results = expand(op, builder)
        Rewriter.replace_op(op, [], [results] if isinstance(results, SSAValue) else results)
        for part in builder.ops:
            if isinstance(part, graph.ComputeOp):
                self._write(part)

    def lacks(self, what: str, way_out: str = "the other format may have it") -> NpucError:
        return NpucError(f"npuc cannot write {what} as {self.FORMAT}; {way_out}")
