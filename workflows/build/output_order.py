"""The order in which a header lists a model's outputs.

Axon's compiler takes no notice of the model's own list. Its outputs come in the order of the layers
that compute them, and applications pick them by number.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import graph
from ...dialects.structure import container_of, ops_of

_PASSTHROUGH = (
    graph.DequantizeOp,
    graph.ReinterpretOp,
    graph.RequantizeOp,
    graph.ReshapeOp,
    graph.TransposeOp,
)


def output_order(module: ModuleOp, skip_softmax: bool) -> list[int]:
    """The outputs' numbers in the model. `module` must be as it was read, before any pass."""
    places: dict[Operation | Block, int] = {
        op: place for place, op in enumerate(container_of(module).block.ops)
    }
    ranks: list[int] = []
    for port in ops_of(module, graph.OutputOp):
        last = port.value.owner
        while isinstance(last, Operation) and _is_no_layer(last, skip_softmax):
            last = last.operands[0].owner
        ranks.append(places[last])
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def _is_no_layer(op: Operation, skip_softmax: bool) -> bool:
    """At the end of a model, Axon's compiler drops it or merges it into the layer before."""
    if isinstance(op, graph.UnaryOp):
        return op.function == "leaky_relu"
    return isinstance(op, _PASSTHROUGH) or (skip_softmax and isinstance(op, graph.SoftmaxOp))


def with_outputs_in(order: Sequence[int], module: ModuleOp) -> ModuleOp:
    module = module.clone()
    ports = list(ops_of(module, graph.OutputOp))
    for port in ports:
        port.detach()
    end = InsertPoint.at_end(container_of(module).block)
    Rewriter.insert_op([ports[number] for number in order], end)
    return module
