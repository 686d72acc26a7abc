"""Leave the quantising of inputs and the dequantising of outputs to the application."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph
from ...dialects.tensors import Element, tensor_of
from .rewriting import apply_patterns

_Move = graph.ReshapeOp | graph.TransposeOp


def _retype(value: SSAValue, element: Element, rewriter: PatternRewriter) -> SSAValue:
    coded = tensor_of(value)._replace(dtype=element.dtype, quant=element.quant)
    return rewriter.replace_value_with_new_type(value, coded.type)


class QuantizeInput(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.QuantizeOp, rewriter: PatternRewriter) -> None:
        chain = [op.input]
        while isinstance(move := chain[-1].owner, _Move):
            chain.append(move.input)
        if isinstance(chain[-1].owner, graph.InputOp) and all(x.has_one_use() for x in chain):
            last, *_ = [_retype(value, op.tensor.element, rewriter) for value in chain]
            rewriter.replace(op, [], [last])


class KeepOutputQuantized(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.DequantizeOp, rewriter: PatternRewriter) -> None:
        chain: list[SSAValue] = [op.result]
        while isinstance(user := chain[-1].get_user_of_unique_use(), _Move):
            chain.append(user.result)
        computed = not isinstance(op.input.owner, graph.ConstantOp)
        if computed and isinstance(user, graph.OutputOp):
            for value in chain:
                _retype(value, op.x.element, rewriter)
            rewriter.replace(op, [], [op.input])


@dataclass(frozen=True)
class QuantizedPorts(ModulePass):
    """Make the codes the ports, where a model only quantises an input or dequantises an output."""

    name = "graph-quantized-ports"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [QuantizeInput(), KeepOutputQuantized()])
