"""The pass that tries each legalising rewrite, and keeps what the target's own rules accept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.refusals import judge
from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...support.errors import NpucError, error_context
from ...support.plugins import DEFAULT_TARGET
from ..graph.canonicalize import RemoveIdentity
from ..graph.fuse import FUSIONS
from ..graph.rewriting import apply_patterns
from ..graph.unroll_loops import UnrollLoops
from ..target import Handover, Target, configured_target
from .builder import Legalization, SpeculativeBuilder
from .signed import CancelShifts, computes_in_uint8, use_signed_codes

_BUDGET = 20_000
"""The most operators that rewrites may propose for one rejected layer."""


@dataclass(frozen=True)
class Legalize(ModulePass):
    """Rewrite the layers that a target rejects into ones that it accepts, where it can.

    For a target without loops, that includes writing out their steps.
    """

    name = "graph-legalize"

    target: str = DEFAULT_TARGET
    """As for `dfg-partition`."""
    machine: tuple[str, ...] = ()
    """As for `dfg-partition`."""
    inexact: bool = False
    """Whether to use the rewrites that may move a result by one step. It then changes values."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "changes_values", self.inexact)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        legalizer = Legalizer(configured_target(self.target, self.machine)[0], self.inexact)
        model = container_of(op, graph.ModelOp)
        machine, legalizations = legalizer.target.machine, legalizer.target.legalizations
        for item in cast("Sequence[object]", legalizations):
            if not isinstance(item, Legalization):
                raise NpucError(f"{self.target} has a legalization {item!r:.60} of another class")
        if not legalizer.target.loops:
            UnrollLoops().apply(ctx, op)
        units = machine.processing_elements().values()
        fixed = any(unit.types == ("int8",) for unit in units) and computes_in_uint8(model)
        if fixed:
            use_signed_codes(model)
            apply_patterns(op, [CancelShifts(), RemoveIdentity()])
        for layer in list(ops_of(model, graph.LayerOp)):
            legalizer.budget = _BUDGET
            legalizer.rewrites = [x for x in legalizations if _has_types(layer, x.types)]
            with error_context(layer.layer):
                if legalizer.rewrites and not legalizer.accepts(layer):
                    fixed |= legalizer.fix(layer, ())
        if fixed:
            apply_patterns(op, [CancelShifts(), RemoveIdentity(), *FUSIONS])


def _has_types(op: graph.LayerOp, types: tuple[str, ...]) -> bool:
    tensors = (op.x, op.tensor) if op.operands else ()
    usable = (x.dtype in types and (x.quant or "int" not in x.dtype) for x in tensors)
    return bool(tensors) and all(usable)


class Legalizer:
    def __init__(self, target: Target, inexact: bool) -> None:
        self.target, self.inexact, self.budget = target, inexact, 0
        self.rewrites: list[Legalization] = []
        self.joins: dict[SSAValue, list[SSAValue]] = {}

    def accepts(self, op: graph.LayerOp) -> bool:
        refusal = judge(self.target, op, op.invocation())
        return refusal is None or isinstance(refusal, Handover)

    def fix(self, op: graph.LayerOp, used: tuple[Legalization, ...]) -> bool:
        """Replace `op` by the first rewrite whose operators are accepted, or can be fixed too."""
        start = op.prev_op
        for pattern in self.rewrites:
            if not isinstance(op, pattern.kind) or (pattern in used and not pattern.repeatable):
                continue
            builder = SpeculativeBuilder(op, self.target.machine, self.inexact, self.joins)
            for result in pattern.rewrite(op, builder):
                # It follows the result through the rewrites of the proposed operators.
                holder = graph.OutputOp.assemble([result], port="")
                good = self._all_legal(_between(start, op), (*used, pattern))
                result, holder.operands = holder.value, ()
                if good:
                    self._replace(op, result)
                    return True
                self._discard(start, op)
            self._discard(start, op)
        return False

    def _all_legal(self, proposed: list[Operation], used: tuple[Legalization, ...]) -> bool:
        self.budget -= len(proposed)
        layers = (op for op in proposed if isinstance(op, graph.LayerOp))
        return self.budget > 0 and all(self.accepts(op) or self.fix(op, used) for op in layers)

    def _replace(self, op: graph.LayerOp, result: SSAValue) -> None:
        old = op.result
        Rewriter.replace_op(op, [], [result])
        for parts in self.joins.values():
            parts[:] = [result if part is old else part for part in parts]

    def _discard(self, start: Operation | None, end: Operation) -> None:
        for op in reversed(_between(start, end)):
            self.joins.pop(op.results[0], None)
            Rewriter.erase_op(op)


def _between(start: Operation | None, end: Operation) -> list[Operation]:
    ops: list[Operation] = []
    while (op := (ops[-1] if ops else end).prev_op) is not start and op is not None:
        ops.append(op)
    return ops[::-1]
