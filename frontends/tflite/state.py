"""Operators that keep state: resource variables, and the LSTM with its variable tensors."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Quant, tensor_of
from ...kernels.base import require, require_rank
from .node import FLOAT, Converter, Node, expect

_TANH = 4
_FILTERS, _RECURRENT_FILTERS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_EXTRAS = {"peepholes": range(9, 12), "a projection": (16, 17), "layer norms": range(20, 24)}


def _handle(node: Node) -> Sequence[SSAValue]:
    parts = (node.option(key, None) for key in ("Container", "SharedName"))
    name = "/".join(part.decode(errors="replace") for part in parts if part)
    require(len(node.operator.outputs) == 1, "it must have one output")
    node.scope.handles[node.operator.outputs[0]] = name
    return []


def _variable(node: Node) -> str:
    require(node.number(0) in node.scope.handles, "input 0 is not a variable")
    return node.scope.handles[node.number(0)]


def _assign(node: Node) -> Sequence[SSAValue]:
    node.scope.variables.written[_variable(node)] = node.input(1)
    return []


def _stacked(node: Node, gates: Sequence[int]) -> SSAValue:
    arrays, quants = [node.constant(i) for i in gates], [node.tensor(i).quant for i in gates]
    alike = len({(array.shape, array.dtype) for array in arrays}) == 1
    require(alike and arrays[0].ndim, "its gates differ in shape or type")
    expect(
        all(not q or (q.axis, q.zero_point) == (None, 0) for q in quants), "a gate's scales vary"
    )
    scales = np.repeat([quant.scale for quant in quants if quant], len(arrays[0]))
    quant = Quant.of(scales, 0, 0) if len(scales) else None
    return node.builder.constant(np.concatenate(arrays), quant)


def _lstm(node: Node) -> SSAValue:
    node.accept(*FLOAT, "quantised int8")
    expect(node.has(1), "its input and forget gates are coupled")
    for extra, indices in _EXTRAS.items():
        expect(not any(map(node.has, indices)), f"it has {extra}")
    expect(node.option("FusedActivationFunction") == _TANH, "its activation is not tanh")
    expect(not node.option("DiagonalRecurrentTensors"), "its recurrent weights are diagonal")
    expect(node.tensor(1).dtype == node.tensor().dtype, "it has dynamic-range weights")
    require_rank("input", node.tensor().spec, 3)
    require(all(node.record(i).variable for i in (_HIDDEN, _CELL)), "its states must be variables")
    if quant := node.tensor(_HIDDEN).quant:
        inner = [node.scope.subgraph.tensors[n] for n in node.operator.intermediates[4:]]
        codings = [Quant.of(record.scales, record.zero_points) for record in inner]
        expect(codings == [quant], "its hidden state has two quantisations")
    order = (1, 0, 2) if node.option("TimeMajor") else (0, 1, 2)
    x = node.builder.transpose(node.input(), order)
    weights = [_stacked(node, gates) for gates in (_FILTERS, _RECURRENT_FILTERS, _BIASES)]
    batch, units = tensor_of(x).shape[0], len(node.constant(1))
    states = [node.builder.reshape(node.input(i), (batch, units)) for i in (_HIDDEN, _CELL)]
    clip = node.option("CellClip")
    op = graph.LstmOp.make(x, *weights, *states, cell_clip=clip, layer=node.builder.layer)
    sequence, *last = node.builder.insert(op).results
    for index, state in zip((_HIDDEN, _CELL), last, strict=True):
        node.scope.define(node.number(index), node.builder.reshape(state, node.record(index).shape))
    return node.builder.transpose(sequence, order)


CONVERTERS: dict[str, Converter] = {
    "ASSIGN_VARIABLE": _assign,
    "READ_VARIABLE": lambda node: node.scope.variables.read(_variable(node)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "VAR_HANDLE": _handle,
}
