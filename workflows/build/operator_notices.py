"""The numbered notices that Axon's compiler logs about single operators."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...analysis.refusals import judge
from ...dialects import graph
from ...dialects.structure import ops_of
from ...kernels.rounding import NO_CLAMP
from ...passes.target import Target
from ...support.text import short_name
from .log import Code

_AFTER_ACTIVATION = {
    "softmax": (Code.ACTIVATION_BEFORE_SOFTMAX, "set skip_softmax_op, or remove the activation"),
    "leaky_relu": (Code.ACTIVATION_BEFORE_LEAKY_RELU, "remove one of the two"),
    "sigmoid": (Code.ACTIVATION_BEFORE_CPU_OPERATOR, "remove one of the two"),
    "tanh": (Code.ACTIVATION_BEFORE_CPU_OPERATOR, "remove one of the two"),
}
_PASSTHROUGH = graph.QuantizeOp | graph.DequantizeOp | graph.RequantizeOp | graph.TransposeOp


class Notice(NamedTuple):
    level: str
    message: str
    code: Code


def operator_notices(module: ModuleOp, target: Target, skips_softmax: bool) -> Iterator[Notice]:
    """`module` must be as it was read, as passes drop an activation that changes no code."""
    for state in ops_of(module, graph.StateOp):
        yield Notice("info", f"{state.port} is a persistent variable", Code.PERSISTENT_VARIABLE)
    for op in ops_of(module, graph.LayerOp):
        subject = f"{op.title} {short_name(op.layer, 60)}".strip()
        before = op.operands[0].owner if op.operands else None
        activated = isinstance(before, graph.ClampingOp) and before.clamp != NO_CLAMP
        if op.title == "softmax" and skips_softmax and _is_last(op):
            yield Notice("info", f"{subject} is skipped", Code.SKIPPED)
        elif op.title in _AFTER_ACTIVATION and activated:
            code, remedy = _AFTER_ACTIVATION[op.title]
            fault = f"{subject} follows a fused activation, which the vendor's compiler refuses"
            yield Notice("warn", f"{fault}; {remedy}", code)
        elif op.title == "leaky_relu" and isinstance(before, graph.ComputeOp):
            yield Notice("info", f"{subject} counts as the layer's activation", Code.ACTIVATION)
        elif isinstance(op, graph.ReshapeOp) and not judge(target, op, op.invocation()):
            yield Notice("info", f"{subject} moves no data", Code.MADE_PASSTHROUGH)
        elif isinstance(op, _PASSTHROUGH):
            yield Notice("info", f"{subject} is no layer to the vendor", Code.PASSTHROUGH)


def _is_last(op: graph.LayerOp) -> bool:
    return any(
        isinstance(user, graph.OutputOp)
        or (isinstance(user, graph.RequantizeOp | graph.DequantizeOp) and _is_last(user))
        for user in (use.operation for use in op.result.uses)
    )
