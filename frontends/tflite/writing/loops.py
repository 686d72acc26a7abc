"""A loop as a WHILE that counts its steps, and gathers from and updates whole sequences."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.loops import TIME, Loop, sequence_of
from ....dialects.ops import tensors_of
from ....dialects.tensors import Tensor, tensor_of
from ...writer import Emitter
from .writer import TfliteWriter

_COUNTER = Tensor((), "int32")


def _read_from_outside(loop: Loop) -> list[SSAValue]:
    """A subgraph has its own constants, and takes all else as variables that it does not change."""
    inside = set(loop.ops)
    read = (x for op in loop.ops[1:] for x in op.operands if x.owner not in inside)
    return [x for x in dict.fromkeys(read) if not isinstance(x.owner, graph.ConstantOp)]


def _write_step(w: TfliteWriter, loop: Loop, fixed: list[SSAValue]) -> None:
    """The variables are the counter, the states, the output sequences, and `fixed`."""
    start, end, count, layer = loop.start, loop.end, loop.start.states, w.layer
    time, *variables = w.main.inputs
    unchanged = variables[len(end.results) :]
    w.numbers.update(
        zip((*start.results[:count], *fixed), variables[:count] + unchanged, strict=True)
    )
    for sequence, value in zip(start.operands[count:], start.results[count:], strict=True):
        w.numbers[value] = w.emit("GATHER", [sequence, time], tensor_of(value), "Gather", Axis=TIME)
    w.write_each(loop.body)
    w.layer, outputs = layer, w.main.outputs
    outputs.append(w.emit("ADD", [time, w.integers(1)], _COUNTER, "Add"))
    for value in end.operands[:count]:
        outputs.append(w.own_tensor(value, (*variables, *outputs)))
    for value, whole, old in zip(
        end.operands[count:], end.results[count:], variables[count:], strict=False
    ):
        step = sequence_of(tensor_of(value), 1)
        along = w.integers(np.arange(step.rank) == TIME)
        place = w.emit("MUL", [along, time], Tensor((step.rank,), "int32"), "Mul")
        operands = [old, w.reshape(value, step), place]
        outputs.append(w.emit("DYNAMIC_UPDATE_SLICE", operands, tensor_of(whole)))
    outputs += unchanged


def _while(w: TfliteWriter, loop: Loop) -> None:
    start, end, count = loop.start, loop.end, loop.start.states
    fixed = list(dict.fromkeys([*start.operands[count:], *_read_from_outside(loop)]))
    types = [_COUNTER, *tensors_of(end.results), *tensors_of(fixed)]
    blank = [
        w.constant(np.zeros(x.shape, x.dtype), x.quant) for x in tensors_of(end.results[count:])
    ]
    inputs = [w.integers(0), *start.operands[:count], *blank, *fixed]
    with w.subgraph("condition", types) as condition:
        less = [w.main.inputs[0], w.integers(start.steps)]
        w.main.outputs.append(w.emit("LESS", less, Tensor((), "bool")))
    with w.subgraph("step", types) as step:
        _write_step(w, loop, fixed)
    _, *results = w.emit_many(
        "WHILE", inputs, types, "While", CondSubgraphIndex=condition, BodySubgraphIndex=step
    )
    w.numbers.update(zip(end.results, results, strict=False))


EMITTERS: dict[type[Operation], Emitter] = {graph.LoopOp: _while}
