"""Recurrent layers. Their states are operands and results, like any other tensor."""

from math import frexp
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from ...kernels import lstm
from ...kernels.base import require
from ...kernels.rounding import Multiplier, float32_ratio, multiplier
from ...support.errors import NpucError
from ..ops import param, tensors_of
from ..tensors import Tensor
from .base import ComputeOp, Invocation, activation_quant


@irdl_op_definition
class LstmOp(ComputeOp):
    """An LSTM over batch x time x features, with the input, forget, cell and output gates stacked.

    Quantised, it is int8 with an int16 cell, and each gate's weights share one scale.
    """

    name = "graph.lstm"

    input = operand_def(TensorType)
    filter = operand_def(TensorType)
    recurrent_filter = operand_def(TensorType)
    bias = operand_def(TensorType)
    hidden = operand_def(TensorType)
    cell = operand_def(TensorType)
    sequence = result_def(TensorType)
    last_hidden = result_def(TensorType)
    last_cell = result_def(TensorType)

    cell_clip: float = param(0.0)
    """The cell's greatest real magnitude. Zero for no limit."""

    @classmethod
    def make(cls, *operands: SSAValue, **params: Any) -> Self:
        """Create the operator. Its results have the types of its states."""
        x, *_, hidden, cell = tensors_of(operands)
        sequence = hidden._replace(shape=(*x.shape[:2], hidden.shape[1]))
        return cls.assemble(operands, [sequence, hidden, cell], **params)

    def check(self) -> None:
        operands, results = tensors_of(self.operands), tensors_of(self.results)
        for result, state in zip(results, (operands[4], *operands[4:]), strict=True):
            result.check()
            same = result.element == state.element
            require(same, f"a result is {result.element}, but its state is {state.element}")
        self.invocation().kernel.verify([x.spec for x in operands], [y.spec for y in results])

    def invocation(self) -> Invocation:
        x, weights, recurrent, _, hidden, cell = tensors_of(self.operands)
        if x.quant is None:
            return Invocation(lstm.Lstm(cell_clip=self.cell_clip), self.operands)
        fed, state = activation_quant("input", x), activation_quant("hidden state", hidden)
        cell_scale = activation_quant("cell state", cell).scale
        mantissa, exponent = frexp(cell_scale)
        require(mantissa == 0.5, f"the cell's scale, {cell_scale:g}, is no power of two")
        require(self.cell_clip >= 0, f"the cell's clip, {self.cell_clip}, is negative")
        kernel = lstm.FixedLstm(
            cell_clip=float(int(min(self.cell_clip / cell_scale, (1 << 15) - 1))),
            input_zero=fed.zero_point,
            hidden_zero=state.zero_point,
            input_multipliers=_gate_multipliers(fed.scale, weights),
            recurrent_multipliers=_gate_multipliers(state.scale, recurrent),
            hidden_multiplier=multiplier(float32_ratio(2.0**-30, state.scale)),
            cell_integer_bits=14 + exponent,
        )
        return Invocation(kernel, self.operands)


def _gate_multipliers(scale: float, weights: Tensor) -> tuple[Multiplier, ...]:
    quant = weights.quant
    if quant is None or any(quant.zero_points) or quant.axis not in (None, 0):
        raise NpucError(f"a filter must be quantised by rows about zero, not {weights.element}")
    gates = np.array_split(np.resize(quant.scales, max(len(quant.scales), lstm.GATES)), lstm.GATES)
    require(all(len(set(gate)) == 1 for gate in gates), "a gate's weights must share one scale")
    step = 2.0 ** (lstm.GATE_INTEGER_BITS - 15)
    return tuple(multiplier(float32_ratio(scale * gate[0], step)) for gate in gates)
