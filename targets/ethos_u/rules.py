"""Which layers the NPU takes: those that instruction selection has operations for."""

import numpy as np

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels.rounding import CODES
from ...passes.legalize import Legalization
from ...passes.legalize.convolutions import fold_blocks_into_dilation
from ...simulator.limits import Refusal
from .passes.select import value_of
from .selection import select
from .selection.values import Refused, constant


def dry_run(op: graph.ComputeOp) -> Refused | None:
    kernel, operands = op.invocation()
    values = {x: value_of(x) for x in operands if not isinstance(x, np.ndarray)}
    inputs = [constant(x) if isinstance(x, np.ndarray) else values[x] for x in operands]
    try:
        select(kernel, inputs, tensor_of(op.results[0]).spec)
    except Refused as refused:
        return refused
    return None


def is_selectable(op: graph.ComputeOp) -> Refusal | None:
    refused = dry_run(op)
    return refused.refusal if refused else None


RULES = {graph.ComputeOp: [is_selectable]}
LEGALIZATIONS = [Legalization(graph.BlocksOp, fold_blocks_into_dilation, types=CODES)]
"""Selection cuts single layers up by itself. This rewrite spans three."""
