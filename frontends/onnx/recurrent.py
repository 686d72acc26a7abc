"""LSTM and GRU, with their default activations and sequences of full length."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph.cells import Weights, gru_loop
from ...dialects.tensors import tensor_of
from ...kernels.base import require
from ..reader import Unsupported
from .node import Converter, Node

Direction = Callable[[Node, SSAValue, list[SSAValue], list[SSAValue]], Sequence[SSAValue]]
"""From batch x time x features, the weights and the first states: the sequence and last states."""


def _require_plain(node: Node, activations: list[bytes], directions: int, steps: int) -> None:
    lengths = node.constant(4) if node.has(4) else steps
    plain = (
        node.lookup("activations") in (None, activations * directions)
        and node.lookup("clip") is None
        and not node.attribute("input_forget", 0)
        and not node.has(7)
        and np.all(lengths == steps)
    )
    if not plain:
        raise Unsupported("npuc has it with default activations and full sequences, and no extras")


def _recur(node: Node, run: Direction, activations: list[bytes], states: int) -> list[SSAValue]:
    builder, batch_first = node.builder, bool(node.attribute("layout", 0))
    order = (0, 1, 2) if batch_first else (1, 0, 2)
    x = builder.transpose(node.real(0), order)
    (batch, steps, _), (directions, rows, units) = tensor_of(x).shape, node.shape(2)
    _require_plain(node, activations, directions, steps)
    node.confirm("hidden_size", units)
    way = node.choice("direction", "forward", "reverse", "bidirectional")
    fits = directions == 1 + (way == "bidirectional")
    require(fits, f"its direction is {way}, but it has weights for {directions}")

    def part(index: int, direction: int, shape: tuple[int, ...], axis: int = 0) -> SSAValue:
        if not node.has(index):
            return builder.constant(np.zeros(shape, np.float32))
        parts = builder.split(node.real(index), axis, [1] * directions)
        return builder.reshape(parts[direction], shape)

    def in_time(value: SSAValue, backward: bool) -> SSAValue:
        return builder.take(value, 1, range(steps)[::-1]) if backward else value

    columns: list[list[SSAValue]] = []
    for direction in range(directions):
        backward = direction == 1 or way == "reverse"
        weights = [part(index, direction, node.shape(index)[1:]) for index in (1, 2)]
        weights += builder.split(part(3, direction, (2 * rows,)), 0, [rows, rows])
        first = [part(5 + n, direction, (batch, units), batch_first) for n in range(states)]
        sequence, *last = run(node, in_time(x, backward), weights, first)
        columns.append([in_time(sequence, backward), *last])
    # Directions are joined as channels, the axis along which every NPU can concatenate.
    joined = [
        builder.reshape(builder.concat(parts, len(shape) - 1), (*shape[:-1], directions, units))
        for parts in zip(*columns, strict=True)
        for shape in [tensor_of(parts[0]).shape]
    ]
    sequence = builder.transpose(joined[0], (0, 1, 2, 3) if batch_first else (1, 2, 0, 3))
    return [sequence, *(builder.transpose(state, order) for state in joined[1:])]


def _lstm(
    node: Node, x: SSAValue, weights: list[SSAValue], states: list[SSAValue]
) -> Sequence[SSAValue]:
    units = tensor_of(states[0]).shape[1]

    def reordered(value: SSAValue) -> SSAValue:
        admit, emit, forget, cell = node.builder.split(value, 0, [units] * 4)
        return node.add(graph.ConcatOp, admit, forget, cell, emit, axis=0)

    stacked = map(reordered, (*weights[:2], node.binary("add", *weights[2:])))
    op = graph.LstmOp.make(x, *stacked, *states, layer=node.builder.layer)
    return node.builder.insert(op).results


def _gru(
    node: Node, x: SSAValue, weights: list[SSAValue], states: list[SSAValue]
) -> Sequence[SSAValue]:
    reset_after = bool(node.attribute("linear_before_reset", 0))
    return gru_loop(
        node.builder, x, Weights(*weights[::2]), Weights(*weights[1::2]), states[0], reset_after
    )


CONVERTERS: dict[str, Converter] = {
    "GRU": lambda node: _recur(node, _gru, [b"Sigmoid", b"Tanh"], 1),
    "LSTM": lambda node: _recur(node, _lstm, [b"Sigmoid", b"Tanh", b"Tanh"], 2),
}
