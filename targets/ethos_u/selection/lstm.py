"""The quantised LSTM, unrolled, bit for bit as LiteRT computes it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....kernels import Array, Spec, convolution
from ....kernels.lstm import GATES, FixedLstm
from ....kernels.rounding import INTEGERS, Multiplier
from .builder import elementwise, scale_of
from .filters import largest_step, select_dense
from .lstm_activations import activate_gates, multiply_away, tanh
from .values import Refused, Value, array_of, concat, constant, reshape, split, take

MOST_STEPS = 128
"""The chip has no loops, and a step takes about 70 operations."""
_STEPS_AT_ONCE = 8
"""Whose inputs share one reading of the weights. Their results wait in the arena."""
_SIGMOIDS_FIRST = [0, 1, 3, 2]
"""The input, forget and output gates, and then the cell's."""


class _Projection:
    """A dense layer that gives all four gates, in the order `_SIGMOIDS_FIRST`."""

    def __init__(
        self, weights: Array, bias: Array, multipliers: Sequence[Multiplier], zero: int
    ) -> None:
        scales = np.repeat(np.array(multipliers, np.int32), len(bias) // GATES, 0)
        rows = np.arange(len(bias)).reshape(GATES, -1)[_SIGMOIDS_FIRST].ravel()
        self.weights, self.bias, self.scales = weights[rows], bias[rows], scales[rows]
        self.zero = zero

    def reach(self) -> int:
        """No result has a greater magnitude."""
        sums = np.abs(self.weights.astype(np.int64)).sum(1) * largest_step("int8", self.zero)
        fractions, exponents = self.scales.T
        return math.ceil((np.ldexp(fractions, exponents - 31) * (sums + np.abs(self.bias))).max())

    def apply(self, x: Value, dtype: str) -> Value:
        kernel = convolution.Dense(input_zero=self.zero, rounding="double")
        operands = map(constant, (self.weights, self.bias, self.scales))
        return select_dense(kernel, [x, *operands], Spec((*x.shape[:-1], len(self.bias)), dtype))


def select_lstm(kernel: FixedLstm, inputs: Sequence[Value], output: Spec) -> list[Value]:
    x, weights, recurrent, bias, hidden, cell = inputs
    batch, steps, units = output.shape
    if steps > MOST_STEPS:
        raise Refused(
            f"it has {steps:,} time steps, above the limit of {MOST_STEPS} for unrolling",
            "give it the sequence in shorter pieces; it keeps its state between runs",
        )
    forward = _Projection(
        array_of("filter", weights),
        array_of("bias", bias),
        kernel.input_multipliers,
        kernel.input_zero,
    )
    recurrence = _Projection(
        array_of("recurrent filter", recurrent),
        np.zeros(GATES * units, np.int32),
        kernel.recurrent_multipliers,
        kernel.hidden_zero,
    )
    # TFLite saturates the input's share of the gates, but the state's only after adding the two.
    dtype = "int16" if recurrence.reach() <= INTEGERS["int16"][1] else "int32"
    sequence = list[Value]()
    for share in _input_shares(x, forward):
        share = share if dtype == "int16" else elementwise("add", share, 0, dtype)
        gates = elementwise("add", share, recurrence.apply(hidden, dtype), "int16")
        hidden, cell = _step(kernel, gates, cell)
        sequence.append(reshape(hidden, (batch, 1, units)))
    return [concat(sequence, 1), hidden, cell]


def _input_shares(x: Value, projection: _Projection) -> Iterator[Value]:
    """The input's part of the gates, for each step."""
    batch, steps, _ = x.shape
    for start in range(0, steps, _STEPS_AT_ONCE):
        times = range(steps)[start : start + _STEPS_AT_ONCE]
        for share in split(projection.apply(take(x, 1, times), "int16"), 1, len(times)):
            yield reshape(share, (batch, share.shape[2]))


def _step(kernel: FixedLstm, gates: Value, cell: Value) -> tuple[Value, Value]:
    """The new hidden and cell states."""
    sigmoids, candidate = activate_gates(gates, 3 * cell.shape[1])
    admit, forget, emit = split(sigmoids, 1, 3)
    kept = multiply_away(forget, cell)
    added = multiply_away(admit, candidate, 15 + kernel.cell_integer_bits)
    limit = int(kernel.cell_clip)
    cell = elementwise("add", kept, added, clamp=(-limit, limit) if limit else None)
    squashed, scale = tanh(cell, kernel.cell_integer_bits), scale_of(kernel.hidden_multiplier)
    hidden = elementwise("mul", emit, squashed, "int8", scale=scale, ofm_zero=kernel.hidden_zero)
    return hidden, cell
