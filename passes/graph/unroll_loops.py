"""Write out the steps of loops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import graph
from ...dialects.graph.unrolling import unroll_loops
from ...dialects.structure import container_of
from .rewriting import apply_patterns


@dataclass(frozen=True)
class UnrollLoops(ModulePass):
    """Replace each loop by a copy of its operators for every step. The copies share the weights."""

    name = "graph-unroll-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if unroll_loops(container_of(op, graph.ModelOp)):
            apply_patterns(op, [])
