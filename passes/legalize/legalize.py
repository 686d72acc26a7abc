"""The pass that tries each legalising rewrite, and keeps what the target's own rules accept."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.refusals import judge
from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...support.errors import error_context
from ...support.plugins import DEFAULT_TARGET
from ..graph.canonicalize import RemoveIdentity
from ..graph.fuse import FUSIONS
from ..graph.rewriting import apply_patterns
from ..target import Handover, Target, configured_target
from . import channels, convolutions, dense, standalone
from .builder import Rewrite, SpeculativeBuilder
from .signed import use_signed_codes

_REWRITES: tuple[tuple[type[graph.LayerOp], Rewrite], ...] = (
    (graph.BlocksOp, convolutions.fold_blocks_into_dilation),
    (graph.ConvOp, convolutions.split_groups),
    (graph.DepthwiseConvOp, convolutions.remove_depth_multiplier),
    (graph.SlidingOp, convolutions.remove_dilation),
    (graph.ConvOp, channels.split_convolution),
    (graph.ConcatOp, channels.split_concatenation),
    (graph.LayerOp, channels.split_by_channel),
    (graph.DenseOp, dense.split_outputs),
    (graph.DenseOp, dense.turn_into_convolution),
    (graph.DenseOp, dense.flatten_explicitly),
    (graph.ClampOp, standalone.carry_activation),
    (graph.UnaryOp, standalone.give_a_producer),
    (graph.PadOp, standalone.carry_padding),
    (graph.AveragePoolOp, standalone.pool_edges_apart),
    (graph.ConcatOp, standalone.equalise_operands),
    (graph.ConcatOp, standalone.concatenate_in_pairs),
)
_REPEATABLE = standalone.concatenate_in_pairs, dense.turn_into_convolution
"""Each of these leaves less to do than it found."""
_BUDGET = 20_000
"""Of operators proposed for one that is rejected."""


@dataclass(frozen=True)
class Legalize(ModulePass):
    """Rewrite the layers that a target rejects into ones that it accepts, where it can."""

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
        machine = legalizer.target.machine
        units = [machine.engines[name].units["mac"] for name in machine.workers("npu", "mac")]
        fixed = any(unit.types == ("int8",) for unit in units) and use_signed_codes(model)
        if fixed:
            apply_patterns(op, [])
        for layer in list(ops_of(model, graph.LayerOp)):
            legalizer.budget = _BUDGET
            with error_context(layer.layer):
                if _is_on_bytes(layer) and not legalizer.accepts(layer):
                    fixed |= legalizer.fix(layer, ())
        if fixed:
            apply_patterns(op, [RemoveIdentity(), *FUSIONS])


def _is_on_bytes(op: graph.LayerOp) -> bool:
    tensors = (op.x, op.tensor) if op.operands else ()
    return bool(tensors) and all(x.quant and x.dtype in ("int8", "uint8") for x in tensors)


class Legalizer:
    def __init__(self, target: Target, inexact: bool) -> None:
        self.target, self.inexact, self.budget = target, inexact, 0
        self.joins: dict[SSAValue, list[SSAValue]] = {}

    def accepts(self, op: graph.LayerOp) -> bool:
        refusal = judge(self.target, op, op.invocation())
        return refusal is None or isinstance(refusal, Handover)

    def fix(self, op: graph.LayerOp, used: tuple[Rewrite, ...]) -> bool:
        """What a rewrite proposes may need others in turn."""
        start = op.prev_op
        for kind, rewrite in _REWRITES:
            repeats = rewrite in used and rewrite not in _REPEATABLE
            if repeats or not isinstance(op, kind):
                continue
            for result in rewrite(
                op, SpeculativeBuilder(op, self.target, self.inexact, self.joins)
            ):
                # It follows the result through the rewrites of the proposed operators.
                holder = graph.OutputOp.assemble([result], port="")
                good = self._settle(_between(start, op), (*used, rewrite))
                result, holder.operands = holder.value, ()
                if good:
                    self._replace(op, result)
                    return True
                self._discard(start, op)
            self._discard(start, op)
        return False

    def _settle(self, proposed: list[Operation], used: tuple[Rewrite, ...]) -> bool:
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
