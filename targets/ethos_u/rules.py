"""Which layers the NPU takes: those that instruction selection has operations for."""

from ...dialects import graph
from ...dialects.structure import ops_of
from ...kernels.rounding import CODES
from ...passes.legalize import Legalization
from ...passes.legalize.convolutions import fold_blocks_into_dilation
from ...passes.target import Rule
from .passes.choose_arithmetic import differs_in_micro, inexact_layers, refusal_of

RULES: dict[type[graph.ComputeOp], list[Rule]] = {
    graph.LayerOp: [refusal_of],
    graph.LstmOp: [refusal_of],
}
LEGALIZATIONS = [Legalization(graph.BlocksOp, fold_blocks_into_dilation, types=CODES)]
"""Selection cuts single layers up by itself. This rewrite spans three."""


def arithmetic_warnings(model: graph.ModelOp) -> list[str]:
    but = ", but for its LSTM," if any(ops_of(model, graph.LstmOp)) else ""
    in_micro = f"the whole model{but} is computed as in TFLite Micro"
    return [
        f"{f'{op.layer} ({op.title})' if op.layer else op.title}: no mode of the chip rounds it as "
        f"the source does, so {in_micro if differs_in_micro(op) else 'it takes the nearest'}"
        for op in inexact_layers(model)
    ]
