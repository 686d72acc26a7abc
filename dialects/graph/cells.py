"""GRU and LSTM as loops of plain operators.

The input's share of the gates is computed before the loop, for all steps at once. The sigmoid gates
and the candidate have their own products, so that each gets its own scale when quantised.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ..tensors import tensor_of
from .builder import GraphBuilder
from .elementwise import ClampOp
from .loop import EndLoopOp, LoopOp
from .recurrent import LstmOp
from .weighted import DenseOp


class Weights(NamedTuple):
    """With the gates stacked along the first axis."""

    filter: SSAValue
    bias: SSAValue

    def gates(self, builder: GraphBuilder, units: int, *numbers: int) -> "Weights":
        def picked(stack: SSAValue) -> SSAValue:
            spans = (range(n * units, (n + 1) * units) for n in numbers)
            return builder.concat([builder.take(stack, 0, span) for span in spans], 0)

        return Weights(*map(picked, self))


class _Cell:
    """Names each operator after its layer and its role, as in `gru/gates`."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder, self.layer, self.steps = builder, builder.layer, 0

    def role(self, name: str) -> GraphBuilder:
        self.builder.layer = f"{self.layer}/{name}" if self.layer else name
        return self.builder

    def start(
        self, x: SSAValue, parts: Sequence[Weights], states: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        """The states before a step, and the input's share of each part of the gates."""
        builder, (batch, steps, features) = self.role("input"), tensor_of(x).shape
        rows = builder.reshape(x, (batch * steps, features))
        fed = [builder.add(DenseOp, rows, *part) for part in parts]
        fed = [builder.reshape(y, (batch, steps, tensor_of(y).shape[1])) for y in fed]
        self.steps = steps
        return builder.insert(LoopOp.make(states, fed, steps, self.role("loop").layer)).results

    def end(self, states: Sequence[SSAValue]) -> list[SSAValue]:
        """The sequence of the first state, and then the last states."""
        op = EndLoopOp.make(states, states[:1], self.steps, self.role("loop").layer)
        *last, sequence = self.builder.insert(op).results
        self.builder.layer = self.layer
        return [sequence, *last]


def gru_loop(
    builder: GraphBuilder,
    x: SSAValue,
    weights: Weights,
    recurrent: Weights,
    hidden: SSAValue,
    reset_after: bool,
) -> list[SSAValue]:
    """From batch x time x features and ONNX's order of gates: the sequence and the last state."""
    cell, units = _Cell(builder), tensor_of(hidden).shape[1]
    own, past = (
        [w.gates(builder, units, *n) for n in ((0, 1), (2,))] for w in (weights, recurrent)
    )
    hidden, to_gates, to_candidate = cell.start(x, own, [hidden])
    cell.role("gates")
    gates = builder.binary("add", to_gates, builder.add(DenseOp, hidden, *past[0]))
    keep, reset = builder.split(builder.unary("sigmoid", gates), 1, [units, units])
    cell.role("candidate")
    if reset_after:
        recalled = builder.binary("mul", reset, builder.add(DenseOp, hidden, *past[1]))
    else:
        recalled = builder.add(DenseOp, builder.binary("mul", reset, hidden), *past[1])
    candidate = builder.unary("tanh", builder.binary("add", to_candidate, recalled))
    cell.role("hidden")
    kept = builder.binary("mul", keep, builder.binary("sub", hidden, candidate))
    return cell.end([builder.binary("add", candidate, kept)])


def lstm_loop(op: LstmOp, builder: GraphBuilder) -> list[SSAValue]:
    """The results of a float LSTM."""
    cell, units = _Cell(builder), tensor_of(op.hidden).shape[1]
    no_bias = builder.constant(np.zeros(tensor_of(op.bias).shape, np.float32))
    own, past = (
        [w.gates(builder, units, *n) for n in ((0, 1, 3), (2,))]
        for w in (Weights(op.filter, op.bias), Weights(op.recurrent_filter, no_bias))
    )
    hidden, memory, to_gates, to_candidate = cell.start(op.input, own, [op.hidden, op.cell])
    cell.role("gates")
    gates = builder.binary("add", to_gates, builder.add(DenseOp, hidden, *past[0]))
    admit, forget, emit = builder.split(builder.unary("sigmoid", gates), 1, [units] * 3)
    cell.role("candidate")
    candidate = builder.binary("add", to_candidate, builder.add(DenseOp, hidden, *past[1]))
    candidate = builder.unary("tanh", candidate)
    cell.role("cell")
    parts = builder.binary("mul", forget, memory), builder.binary("mul", admit, candidate)
    memory = builder.binary("add", *parts)
    if op.cell_clip:
        memory = builder.add(ClampOp, memory, clamp=(-op.cell_clip, op.cell_clip))
    cell.role("hidden")
    return cell.end([builder.binary("mul", emit, builder.unary("tanh", memory)), memory])
