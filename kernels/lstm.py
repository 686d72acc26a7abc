"""An LSTM over a whole sequence, in float32 or in TFLite's 8-bit form with a 16-bit cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from .base import Array, Kernel, Spec, Work, require, require_rank, require_spec
from .fixed_point import sigmoid16, tanh16
from .functions import sigmoid
from .rounding import (
    INTEGERS,
    Multiplier,
    divide_by_power_of_two,
    require_codes,
    require_multipliers,
    rescale,
)

GATES = 4
"""Input, forget, cell and output, in that order along the first axis of the weights."""
GATE_INTEGER_BITS = 3


@cache
def _table(function: Callable[[Array, int], Array], integer_bits: int) -> Array:
    """A table that is indexed by an int16 code. Negative codes count from the end."""
    return function(np.arange(1 << 16).astype(np.int16).astype(np.int64), integer_bits)


def _narrow(values: Array) -> Array:
    return values.clip(*INTEGERS["int16"])


@dataclass(frozen=True, kw_only=True)
class Lstm(Kernel):
    """Takes batch x time x features, weights, recurrent weights, a bias, and the hidden and cell
    states. Gives the hidden state of every step, and then the last hidden and cell states."""

    name = "lstm"
    unit = "host"

    cell_clip: float = 0.0
    """The cell's greatest magnitude, as stored. Zero for no limit."""

    def dtypes(self) -> tuple[str, str, str]:
        """The types of the activations and weights, of the bias, and of the cell."""
        return "float32", "float32", "float32"

    def verify(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        require((len(inputs), len(outputs)) == (6, 3), "it takes 6 inputs and has 3 outputs")
        require(self.cell_clip >= 0, f"the cell's clip, {self.cell_clip}, is negative")
        require_rank("input", inputs[0], 3)
        require_rank("recurrent filter", inputs[2], 2)
        (batch, steps, features), units = inputs[0].shape, inputs[2].shape[1]
        narrow, wide, cell = self.dtypes()
        expected = {
            "input": Spec((batch, steps, features), narrow),
            "filter": Spec((GATES * units, features), narrow),
            "recurrent filter": Spec((GATES * units, units), narrow),
            "bias": Spec((GATES * units,), wide),
            "hidden state": Spec((batch, units), narrow),
            "cell state": Spec((batch, units), cell),
            "output": Spec((batch, steps, units), narrow),
            "last hidden state": Spec((batch, units), narrow),
            "last cell state": Spec((batch, units), cell),
        }
        for (role, wanted), spec in zip(expected.items(), (*inputs, *outputs), strict=True):
            require_spec(role, spec, *wanted)

    def project(self, x: Array, weights: Array, bias: Array) -> Array:
        """The input's share of the gates, for all steps at once."""
        return x @ weights.T + bias

    def step(self, fed: Array, recurrent: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        admit, forget, candidate, emit = np.split(fed + hidden @ recurrent.T, GATES, -1)
        cell = self.clipped(sigmoid(forget) * cell + sigmoid(admit) * np.tanh(candidate))
        return sigmoid(emit) * np.tanh(cell), cell

    def clipped(self, cell: Array) -> Array:
        limit = cell.dtype.type(self.cell_clip)
        return cell.clip(-limit, limit) if limit else cell

    def execute(self, inputs: Sequence[Array], outputs: Sequence[Spec]) -> Sequence[Array]:
        wide = (x if x.dtype.kind == "f" else x.astype(np.int64) for x in inputs)
        x, weights, recurrent, bias, hidden, cell = wide
        fed, sequence = self.project(x, weights, bias), np.empty(*outputs[0])
        for time in range(x.shape[1]):
            hidden, cell = self.step(fed[:, time], recurrent, hidden, cell)
            sequence[:, time] = hidden
        return sequence, hidden, cell

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        return Work(depth=GATES * (inputs[1].shape[1] + inputs[2].shape[1]))


@dataclass(frozen=True, kw_only=True)
class FixedLstm(Lstm):
    """The LSTM in TFLite's integer arithmetic, with an int16 cell."""

    name = "fixed_lstm"

    input_zero: int = 0
    hidden_zero: int = 0
    input_multipliers: tuple[Multiplier, ...]
    """For each gate, from its sums to 16 bits, of which `GATE_INTEGER_BITS` are integer."""
    recurrent_multipliers: tuple[Multiplier, ...]
    hidden_multiplier: Multiplier
    cell_integer_bits: int

    def dtypes(self) -> tuple[str, str, str]:
        return "int8", "int32", "int16"

    def verify(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        super().verify(inputs, outputs)
        require_codes("input", inputs[0], self.input_zero, self.hidden_zero)
        counts = {len(self.input_multipliers), len(self.recurrent_multipliers)}
        require(counts == {GATES}, "it needs two multipliers for each gate")
        multipliers = *self.input_multipliers, *self.recurrent_multipliers
        require_multipliers(*multipliers, self.hidden_multiplier)
        require(0 <= self.cell_integer_bits <= 6, "the cell's scale must be from 2^-15 to 2^-9")
        require(self.cell_clip < 1 << 15, f"the cell's clip, {self.cell_clip:g}, is outside int16")

    @staticmethod
    def _to_gates(sums: Array, multipliers: Sequence[Multiplier]) -> Array:
        return rescale(sums, *np.repeat(np.array(multipliers), sums.shape[-1] // GATES, 0).T)

    def project(self, x: Array, weights: Array, bias: Array) -> Array:
        sums = (x - self.input_zero) @ weights.T + bias
        return _narrow(self._to_gates(sums, self.input_multipliers))

    def step(self, fed: Array, recurrent: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        sums = (hidden - self.hidden_zero) @ recurrent.T
        gates = _narrow(fed + self._to_gates(sums, self.recurrent_multipliers))
        admit, forget, candidate, emit = np.split(gates, GATES, -1)
        gate, tanh = _table(sigmoid16, GATE_INTEGER_BITS), _table(tanh16, GATE_INTEGER_BITS)
        kept = divide_by_power_of_two(gate[forget] * cell, 15)
        added = divide_by_power_of_two(gate[admit] * tanh[candidate], 15 + self.cell_integer_bits)
        cell = self.clipped(_narrow(kept + added))
        product = gate[emit] * _table(tanh16, self.cell_integer_bits)[cell]
        hidden = rescale(product, *self.hidden_multiplier) + self.hidden_zero
        return hidden.clip(*INTEGERS["int8"]), cell
