"""A WHILE that counts the steps of sequences, as a loop.

That is what TensorFlow's converter makes of a recurrent layer, and what npuc writes. Each variable
of such a WHILE is a counter, a tensor that never changes, a sequence that the steps fill in, or a
state. Any other WHILE is left to LiteRT.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.loops import TIME
from ...dialects.tensors import tensor_of
from ...isa.tflite.schema import OperatorRecord, Subgraph
from ...kernels import Array
from ...support.errors import NpucError
from ...support.limits import MAX_INSTRUCTIONS, MAX_RANK
from ..reader import Unsupported
from ..sequences import as_sequence, end_loop, with_time_at
from .node import Node, expect
from .scope import Scope
from .tensors import stored_array

AddOperator = Callable[[Scope, OperatorRecord], str]
"""Converts an operator, and gives nothing. Or it says why it cannot."""

_UNCOUNTED = "it does not count a fixed number of steps"
_ON_INDICES: dict[str, Callable[..., Array]] = {"ADD": np.add, "MUL": np.multiply}


class _Called:
    """A subgraph that a WHILE calls, with what is known of its integers before it runs."""

    def __init__(self, subgraph: Subgraph, variables: int) -> None:
        expect(len(set(subgraph.inputs)) == len(subgraph.inputs) == variables, _UNCOUNTED)
        self.subgraph = subgraph
        self.makers = {number: op for op in subgraph.operators for number in op.outputs}
        self.known: dict[int, Array] = {}
        """Vectors of int32, with a row for each step, or one row for all."""

    def made_by(self, number: int, kind: str, operands: int) -> OperatorRecord | None:
        op = self.makers.get(number)
        plain = op and op.kind == kind and not op.options.values.get("FusedActivationFunction")
        return op if op and plain and len(op.inputs) == operands else None

    def indices(self, number: int) -> Array | None:
        record = self.subgraph.tensors[number]
        small = record.dtype == "int32" and len(record.shape) <= 1 and not len(record.scales)
        stored = small and record.data is not None
        found = stored_array(record).reshape(1, -1) if stored else self.known.get(number)
        return found if small and found is not None and found.shape[1] <= MAX_RANK else None

    def propagate(self) -> None:
        """Work out the indices that follow from those that are known."""
        for op in self.subgraph.operators:
            parts = [x for n in op.inputs if n >= 0 and (x := self.indices(n)) is not None]
            if not op.outputs or not self.made_by(op.outputs[0], op.kind, len(parts)) or not parts:
                continue
            if op.kind == "RESHAPE":
                self.known[op.outputs[0]] = parts[0]
            elif op.kind == "CONCATENATION" and len(parts) <= MAX_RANK:
                rows = max(map(len, parts))
                self.known[op.outputs[0]] = np.hstack(
                    [np.resize(x, (rows, x.shape[1])) for x in parts]
                )
            elif op.kind in _ON_INDICES and len(parts) == 2 and 1 in (x.shape[1] for x in parts):
                self.known[op.outputs[0]] = _ON_INDICES[op.kind](*parts)

    def holds(self, number: int, expected: Array | Sequence[int]) -> bool:
        found, wanted = self.indices(number), np.atleast_2d(expected)
        return found is not None and found.shape[1] == wanted.shape[1] and (found == wanted).all()

    def needed_for(self, numbers: Iterable[int], given: Iterable[int]) -> list[OperatorRecord]:
        wanted, known, found = set(numbers), set(given), list[OperatorRecord]()
        for op in reversed(self.subgraph.operators):
            if (wanted - known).intersection(op.outputs):
                wanted.update(op.inputs)
                found.append(op)
        counted = (wanted - known).intersection(self.subgraph.inputs)
        expect(not counted, "a step computes with its counter, or with what earlier steps gave")
        return found[::-1]


class _Write(NamedTuple):
    """How a step fills in its place in a sequence."""

    value: int
    axis: int


def _called(node: Node, subgraphs: Sequence[Subgraph], option: str) -> _Called:
    index: int = node.option(option)
    expect(0 <= index < len(subgraphs), f"there is no subgraph {index}")
    stateless = not any(tensor.variable for tensor in subgraphs[index].tensors)
    expect(stateless, "it has variable tensors")
    return _Called(subgraphs[index], len(node.operator.inputs))


def _counts(body: _Called, variable: int, first: Array | None) -> bool:
    own = body.subgraph.inputs[variable]
    add = body.made_by(body.subgraph.outputs[variable], "ADD", 2)
    if add is None or own not in add.inputs or first is None or first.tolist() != [[0]]:
        return False
    return any(body.holds(number, [1]) for number in add.inputs)


def _steps(condition: _Called, counters: Sequence[int]) -> int:
    """The condition must be that each of some counters is less than a constant."""
    expect(len(condition.subgraph.outputs) == 1, _UNCOUNTED)
    terms, limits = list(condition.subgraph.outputs), list[int]()
    for number in terms:
        expect(len(terms) <= 2 * len(condition.makers), _UNCOUNTED)
        if both := condition.made_by(number, "LOGICAL_AND", 2):
            terms += both.inputs
            continue
        less = condition.made_by(number, "LESS", 2)
        counted = less and less.inputs[0] in (condition.subgraph.inputs[n] for n in counters)
        limit = condition.indices(less.inputs[1]) if less and counted else None
        if limit is None or limit.size != 1:
            raise Unsupported(_UNCOUNTED)
        limits.append(limit.item())
    expect(0 < min(limits) <= MAX_INSTRUCTIONS, f"it takes {min(limits):,} steps")
    return min(limits)


def _write(body: _Called, variable: int, shape: Sequence[int], steps: int) -> _Write | None:
    """An update of a slice, or the step's output joined to the slices before and after it."""
    own, result = body.subgraph.inputs[variable], body.subgraph.outputs[variable]
    update = body.made_by(result, "DYNAMIC_UPDATE_SLICE", 3)
    join = body.made_by(result, "CONCATENATION", 3)
    for axis in (n for n, size in enumerate(shape) if size == steps):
        along, time = np.arange(len(shape)) == axis, np.arange(steps)[:, None]
        if update and update.inputs[0] == own and body.holds(update.inputs[2], time * along):
            return _Write(update.inputs[1], axis)
        if not join or join.options.values.get("Axis", 0) != axis:
            continue
        rest = np.full(len(shape), -1)
        ends = (0 * along, np.where(along, time, rest)), ((time + 1) * along, rest)
        slices = (body.made_by(number, "SLICE", 3) for number in join.inputs[::2])
        if all(
            cut and cut.inputs[0] == own and all(map(body.holds, cut.inputs[1:], bounds))
            for cut, bounds in zip(slices, ends, strict=True)
        ):
            return _Write(join.inputs[1], axis)
    return None


def _reads(
    node: Node, body: _Called, fixed: dict[int, SSAValue], steps: int
) -> dict[int, SSAValue]:
    """The sequence behind each tensor that a step gathers at its counter."""
    found: dict[int, SSAValue] = {}
    for number in body.makers:
        gather = body.made_by(number, "GATHER", 2)
        if not gather or gather.inputs[0] not in fixed or gather.options.values.get("BatchDims"):
            continue
        source, index = gather.inputs
        axis: int = gather.options.values.get("Axis", 0)
        shape = tensor_of(fixed[source]).shape
        whole = 0 <= axis < len(shape) and shape[axis] >= steps
        scalar = not body.subgraph.tensors[index].shape
        if whole and scalar and body.holds(index, np.arange(steps)[:, None]):
            sequence = as_sequence(node.builder, fixed[source], axis)
            found[number] = node.builder.take(sequence, TIME, range(steps))
    return found


def read_while(subgraphs: Sequence[Subgraph], add: AddOperator, node: Node) -> list[SSAValue]:
    builder, layer, given = node.builder, node.builder.layer, node.inputs()
    condition, body = (_called(node, subgraphs, f"{x}SubgraphIndex") for x in ("Cond", "Body"))
    inputs, outputs = body.subgraph.inputs, body.subgraph.outputs
    expect(len(outputs) == len(given), _UNCOUNTED)
    arrays = map(graph.constant_array, given)
    firsts = [x.reshape(1, -1) if x is not None and x.dtype == np.int32 else None for x in arrays]
    fixed = {inputs[n]: x for n, x in enumerate(given) if outputs[n] == inputs[n]}
    for n, first in enumerate(firsts):
        if inputs[n] in fixed and first is not None:
            condition.known[condition.subgraph.inputs[n]] = body.known[inputs[n]] = first
    counters = [n for n, first in enumerate(firsts) if _counts(body, n, first)]
    steps = _steps(condition, counters)
    body.known |= {inputs[n]: np.arange(steps)[:, None] for n in counters}
    body.propagate()
    changing = [n for n in range(len(given)) if n not in counters and inputs[n] not in fixed]
    writes = {n: x for n in changing if (x := _write(body, n, tensor_of(given[n]).shape, steps))}
    states = [n for n in changing if n not in writes]

    reads = _reads(node, body, fixed, steps)
    start = graph.LoopOp.make([given[n] for n in states], list(reads.values()), steps, layer)
    scope, results = Scope(body.subgraph, node.scope.variables), list(given)
    stepping = zip(
        [*(inputs[n] for n in states), *reads], builder.insert(start).results, strict=True
    )
    for number, value in (*fixed.items(), *stepping):
        scope.define(number, value)
    ends = [*(outputs[n] for n in states), *(write.value for write in writes.values())]
    try:
        _add_step(scope, body.needed_for(ends, scope.values), add)
    finally:
        builder.layer = layer
    made = [_step_of(scope, write, given[n]) for n, write in writes.items()]
    last = end_loop(builder, start, [scope.value(outputs[n]) for n in states], made)
    for n, value in zip([*states, *writes], last, strict=True):
        results[n] = with_time_at(builder, value, writes[n].axis) if n in writes else value
    for n in counters:
        results[n] = builder.constant(np.full(tensor_of(given[n]).shape, steps, np.int32))
    return results


def _add_step(scope: Scope, operators: Sequence[OperatorRecord], add: AddOperator) -> None:
    for op in operators:
        scope.builder.layer = scope.subgraph.tensors[op.outputs[0]].name or scope.builder.layer
        try:
            why = add(scope, op)
        except NpucError as error:  # LiteRT resizes a step's tensors, and may run it all the same.
            why = str(error)
        expect(not why, f"its step has {op.name}, and {why}")


def _step_of(scope: Scope, write: _Write, sequence: SSAValue) -> SSAValue:
    value, shape = scope.value(write.value), list(tensor_of(sequence).shape)
    shape[write.axis] = 1
    fits = tensor_of(value).spec == (tuple(shape), tensor_of(sequence).dtype)
    expect(fits, "a step's output does not fill one place of its sequence")
    return scope.builder.squeeze(value, [write.axis])
