"""The start and the end of a loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from xdsl.interfaces import HasCanonicalizationPatternsInterface
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...kernels.movement import Copy
from ..loops import EndLoopBase, LoopBase, LoopBoundary, sequence_of, start_of, step_of
from ..ops import tensors_of
from ..tensors import tensor_of
from .base import ComputeOp, Invocation, LayerOp
from .movement import ReinterpretOp

__all__ = ["EndLoopOp", "LoopBoundaryOp", "LoopOp"]


class LoopBoundaryOp(LoopBoundary, ComputeOp):
    def invocation(self) -> Invocation:
        """To a device and to a cost model, it only copies its operands."""
        return Invocation(Copy(), self.operands)

    def recode(
        self,
        index: int,
        operand: SSAValue,
        restore: Callable[[SSAValue], LayerOp],
        rewriter: PatternRewriter,
    ) -> None:
        """Pass an operand in another element type. `restore` gives its readers the old one."""
        self.operands[index] = operand
        readers, shape = list(self.results[index].uses), tensor_of(self.results[index]).shape
        tensor = tensor_of(operand)._replace(shape=shape)
        result = rewriter.replace_value_with_new_type(self.results[index], tensor.type)
        restored = rewriter.insert(restore(result), InsertPoint.after(self)).result
        for use in readers:
            use.operation.operands[use.index] = restored
            rewriter.notify_op_modified(use.operation)


@irdl_op_definition
class LoopOp(LoopBoundaryOp, LoopBase):
    """Starts a loop. It takes the first states, and sequences of batch x steps x anything.

    It gives the states before a step, and that step of each sequence. Every operator that depends
    on those runs once in each step, up to the loop's `graph.end_loop`.
    """

    name = "graph.loop"

    @classmethod
    def make(
        cls, states: Sequence[SSAValue], sequences: Sequence[SSAValue], steps: int, layer: str = ""
    ) -> Self:
        results = [*tensors_of(states), *map(step_of, tensors_of(sequences))]
        params = {"steps": steps, "states": len(states), "layer": layer}
        return cls.assemble([*states, *sequences], results, **params)


@irdl_op_definition
class EndLoopOp(LoopBoundaryOp, EndLoopBase, HasCanonicalizationPatternsInterface):
    """Ends a loop. It takes the states after a step, and the step's outputs.

    It gives the last states, and the sequence of each output as batch x steps x anything.
    """

    name = "graph.end_loop"

    @classmethod
    def make(
        cls, states: Sequence[SSAValue], outputs: Sequence[SSAValue], steps: int, layer: str = ""
    ) -> Self:
        results = [*tensors_of(states), *(sequence_of(x, steps) for x in tensors_of(outputs))]
        params = {"steps": steps, "states": len(states), "layer": layer}
        return cls.assemble([*states, *outputs], results, **params)

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return DropUnusedOperands(), GiveStatesTheirQuantisation()

    @property
    def start(self) -> LoopOp:
        start = start_of(self.operands)
        assert isinstance(start, LoopOp)
        return start


class DropUnusedOperands(RewritePattern):
    """The sequences that nothing reads, and the states that neither a step nor the rest reads."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, end: EndLoopOp, rewriter: PatternRewriter, /) -> None:
        start = end.start
        states = [n for n in range(end.states) if start.results[n].uses or end.results[n].uses]
        kept = {
            op: [*states, *(n for n in range(op.states, len(op.results)) if op.results[n].uses)]
            for op in (end, start)
        }
        if start_of([end.operands[n] for n in kept[end]]) is None:
            return  # The end would lose its start.
        for op, numbers in kept.items():
            if len(numbers) < len(op.results):
                new = op.assemble(
                    [op.operands[n] for n in numbers],
                    [op.result_types[n] for n in numbers],
                    **{**op.params, "states": len(states)},
                )
                results = dict(zip(numbers, new.results, strict=True))
                rewriter.replace(op, new, [results.get(n) for n in range(len(op.results))])


class GiveStatesTheirQuantisation(RewritePattern):
    """An ONNX file carries plain integers from step to step, and only the step knows the scale."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, end: EndLoopOp, rewriter: PatternRewriter, /) -> None:
        for number, value in enumerate(end.operands[: end.states]):
            last, plain = value.owner, tensor_of(value).element
            if isinstance(last, ReinterpretOp) and last.x.quant and not plain.quant:
                start = end.start
                restore = partial(ReinterpretOp.make, element=plain, layer=last.layer)
                first = ReinterpretOp.make(start.operands[number], element=last.x.element)
                rewriter.insert(first, InsertPoint.before(start))
                start.recode(number, first.result, restore, rewriter)
                end.recode(number, last.input, restore, rewriter)
