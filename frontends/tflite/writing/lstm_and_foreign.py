"""Operators that add variables or subgraphs to the file: LSTM, foreign and custom operators."""

import importlib
from itertools import count
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.tensors import Quant, Tensor, tensor_of
from ....isa.tflite.schema import TensorRecord
from ....kernels.lstm import GATES
from ... import expansions
from ...writer import Emitter, Expansion
from ..excerpt import Source, renumber_calls
from ..tensors import first_value
from .packing import OperatorEntry, SubgraphEntry, TensorEntry
from .writer import TfliteWriter

_TANH = 4


def _own_update(state: SSAValue, last: SSAValue) -> Operation | None:
    """The update, if the state is the LSTM's alone and starts as a variable tensor does."""
    op, update = state.owner, last.get_user_of_unique_use()
    if not (isinstance(op, graph.StateOp) and isinstance(update, graph.UpdateOp)):
        return None
    alone = update.state is state and state.uses.get_length() == 2
    return update if alone and (op.array == first_value(op.tensor)).all() else None


def _states(w: TfliteWriter, op: graph.LstmOp) -> list[int]:
    if w.appends:
        states = [w.variable_copy(state) for state in (op.hidden, op.cell)]
        w.numbers.update(zip((op.last_hidden, op.last_cell), states, strict=True))
        return states
    states = [w.fresh(tensor_of(state)) for state in (op.hidden, op.cell)]
    for number, state in zip(states, (op.hidden, op.cell), strict=True):
        w.main.tensors[number].variable = True
        w.main.tensors[number].name = w.names.fresh(getattr(state.owner, "port", ""))
    return states


def _lstm(w: TfliteWriter, op: graph.LstmOp) -> Expansion | None:
    updates = _own_update(op.hidden, op.last_hidden), _own_update(op.cell, op.last_cell)
    stacks = [graph.constant_array(x) for x in (op.filter, op.recurrent_filter, op.bias)]
    x = tensor_of(op.input)
    if not (w.appends or all(updates)) or any(stack is None for stack in stacks):
        if x.quant:
            raise w.lacks("a quantised lstm whose states are not its own")
        return expansions.by_steps
    gates: list[int] = []
    for value, stack in zip(op.operands[1:4], stacks, strict=True):
        assert stack is not None
        quant = tensor_of(value).quant
        scales = np.resize(quant.scales if quant else 0, len(stack))[:: len(stack) // GATES]
        gates += [
            w.constant(part, Quant.of(scale) if scale else None)
            for part, scale in zip(np.split(stack, GATES), scales, strict=True)
        ]
    states = _states(w, op)
    inputs = [op.input, *gates[:8], -1, -1, -1, *gates[8:], -1, -1, *states, -1, -1, -1, -1]
    options = {"FusedActivationFunction": _TANH, "CellClip": op.cell_clip}
    kind, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    w.numbers[op.sequence] = w.emit(kind, inputs, tensor_of(op.sequence), table, **options)
    if x.quant:
        inner = [*[Tensor((0,), "float32")] * GATES, tensor_of(op.hidden)._replace(shape=(0,))]
        w.main.operators[-1].intermediates = list(map(w.fresh, inner))
    w.written.update(filter(None, updates))
    return None


def _custom(w: TfliteWriter, op: graph.CustomOp) -> None:
    w.define(op, "CUSTOM", op.operands)
    flexbuffers: Any = importlib.import_module("flatbuffers.flexbuffers")
    entry = w.main.operators[-1]
    entry.custom_code = op.kernel.name
    entry.custom_options = bytes(flexbuffers.Dumps(dict(op.kernel.parameters())))


def _foreign(w: TfliteWriter, op: graph.ForeignOp) -> None:
    """Its model is a TFLite file already, whose first subgraph joins the main one."""
    if op.runtime != "litert":
        raise w.lacks(f"ONNX's {op.title}", "write ONNX")
    source = Source(op.model.array("uint8").tobytes())
    first, *called = source.records.subgraphs
    offset = len(w.subgraphs) - 1
    known = {
        n: w.variable_copy(x) if w.appends and first.tensors[n].variable else w.number(x)
        for n, x in zip(first.inputs, op.operands, strict=True)
    }
    outputs = _copy(source, 0, w.main, known, offset)
    for number in set(known.values()) - set(map(w.number, op.operands)) - {-1}:
        w.main.tensors[number].name = w.names.fresh(w.main.tensors[number].name)
    results = iter(op.results)
    for position, number in enumerate(outputs):
        w.numbers[result := next(results)] = number
        if position in op.open_results:
            next(results)
        elif w.appends:  # LiteRT resizes what the source left without a shape, and Micro does not.
            w.main.tensors[number].shape = tensor_of(result).shape
    for index, subgraph in enumerate(called, 1):
        w.subgraphs.append(entry := SubgraphEntry(f"subgraph_{len(w.subgraphs)}"))
        numbers: dict[int, int] = {}
        entry.outputs = _copy(source, index, entry, numbers, offset)
        entry.inputs = [numbers[n] for n in subgraph.inputs]


def _copy(
    source: Source, index: int, new: SubgraphEntry, numbers: dict[int, int], offset: int
) -> list[int]:
    """Gives the outputs' new numbers. `offset` moves the numbers of the subgraphs that it calls."""
    old, objects, numbers[-1] = source.records.subgraphs[index], source.model.subgraphs[index], -1
    added = [number for number in range(len(old.tensors)) if number not in numbers]
    numbers.update(zip(added, count(len(new.tensors))))
    for number in added:
        new.add(_tensor(old.tensors[number], objects.tensors[number], numbers))
    for record, op in zip(old.operators, objects.operators or (), strict=True):
        inputs, outputs, inner = (
            [numbers[n] for n in side]
            for side in (record.inputs, record.outputs, record.intermediates)
        )
        kind, custom = (record.kind, "") if record.name == record.kind else ("CUSTOM", record.name)
        version = source.model.operatorCodes[op.opcodeIndex].version
        entry = OperatorEntry(kind, inputs, outputs, version, intermediates=inner)
        if options := op.builtinOptions or op.builtinOptions2:
            renumber_calls(options, lambda callee: callee + offset)
            entry.table, entry.options = record.options.table, options.Pack
        entry.custom_code, entry.custom_options = custom, bytes(record.custom_options)
        new.operators.append(entry)
    return [numbers[n] for n in old.outputs]


def _tensor(record: TensorRecord, tensor: Any, numbers: dict[int, int]) -> TensorEntry:
    """`tensor` is the same in the object form of LiteRT's schema."""
    entry = TensorEntry(record.name, record.shape, record.dtype, data=bytes(record.data or b""))
    entry.variable, entry.signature = record.variable, record.signature
    entry.sparsity = tensor.sparsity and tensor.sparsity.Pack
    if record.blocks:
        details, entry.blocks = tensor.quantization.details, tensor.quantization.Pack
        details.scales, details.zeroPoints = numbers[details.scales], numbers[details.zeroPoints]
    elif len(record.scales):
        zeros = record.zero_points if len(record.zero_points) else 0
        entry.quant = Quant.of(record.scales, zeros, record.axis)
    return entry


EMITTERS: dict[type[Operation], Emitter] = {
    graph.CustomOp: _custom,
    graph.ForeignOp: _foreign,
    graph.LstmOp: _lstm,
}
