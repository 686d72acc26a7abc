"""Loops over the steps of sequences, as `graph` and `dfg` both have them.

A loop has no region. Its body is the operations that depend on its start, up to its end. They lie
among the model's other operations, so every pass that fuses, quantises or tiles serves them too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import var_operand_def, var_result_def
from xdsl.traits import IsTerminator

from ..kernels.base import require
from .ops import InvalidIR, Op, param, tensors_of
from .structure import OutputBase, UpdateBase, ops_of
from .tensors import Tensor

TIME = 1
"""The axis of a sequence's steps. The first stays free for the batch."""

OperationT = TypeVar("OperationT", bound=Operation)


def step_of(sequence: Tensor) -> Tensor:
    """The type of one step of a sequence."""
    return Tensor(sequence.shape[:TIME] + sequence.shape[TIME + 1 :], *sequence.element)


def sequence_of(step: Tensor, steps: int) -> Tensor:
    require(step.rank >= TIME, f"a step of a sequence needs a batch, unlike {step.spec}")
    return Tensor((*step.shape[:TIME], steps, *step.shape[TIME:]), *step.element)


def _described(tensor: Tensor) -> str:
    return f"{tensor.spec} of {tensor.element}" if tensor.quant else str(tensor.spec)


def _require_same(role: str, actual: Tensor, expected: Tensor) -> None:
    same = (actual.shape, actual.element) == (expected.shape, expected.element)
    require(same, f"{role} must be {_described(expected)}, not {_described(actual)}")


class LoopBoundary(Op):
    """Each operand has a result. The states come first, and the sequences after them."""

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    steps: int = param()
    states: int = param(0)
    """How many of the operands are carried from each step to the next."""

    def check(self) -> None:
        require(self.steps > 0, f"it cannot take {self.steps} steps")
        paired = 0 <= self.states <= len(self.operands) == len(self.results)
        require(paired, "it needs an operand for each state, and a result for each operand")
        pairs = zip(tensors_of(self.operands), tensors_of(self.results), strict=True)
        for number, (operand, result) in enumerate(pairs):
            result.check()
            single = not result.quant or result.quant.axis is None
            require(single, f"result {number} must have a single scale")
            if number < self.states:
                _require_same(f"result {number}", result, operand)
            elif isinstance(self, LoopBase):
                _require_same(f"operand {number}", operand, sequence_of(result, self.steps))
            else:
                _require_same(f"result {number}", result, sequence_of(operand, self.steps))


class LoopBase(LoopBoundary):
    """From the first states and whole sequences, to the states and inputs of one step."""


class EndLoopBase(LoopBoundary):
    """From the next states and outputs of one step, to the last states and whole sequences."""


@dataclass(eq=False)
class Loop:
    start: LoopBase
    end: EndLoopBase
    body: list[Operation] = field(default_factory=list[Operation])
    """In order."""

    @property
    def ops(self) -> list[Operation]:
        return [self.start, *self.body, self.end]


def loops_of(model: Operation) -> list[Loop]:
    """The model's loops, in the order of their ends. Raises `InvalidIR` if one is malformed."""
    bodies: dict[LoopBase, list[Operation]] = {}
    starts: dict[SSAValue, LoopBase] = {}
    found: list[Loop] = []
    for op in ops_of(model, Operation):
        if not starts and not isinstance(op, LoopBoundary):
            continue
        if op.has_trait(IsTerminator) and (region := op.parent_op()):
            passed = zip(op.operands, region.results, strict=False)
            starts.update({result: starts[x] for x, result in passed if x in starts})
            continue
        start, *others = {starts[x] for x in op.operands if x in starts} or [None]
        if others:
            raise InvalidIR(op, "it reads the steps of two loops")
        if start and (start not in bodies or isinstance(op, OutputBase | UpdateBase)):
            raise InvalidIR(op, "it reads a value of a step outside that step's loop")
        if isinstance(op, EndLoopBase):
            if start is None:
                raise InvalidIR(op, "none of its operands depends on the start of a loop")
            _check_ends(start, op)
            found.append(Loop(start, op, bodies.pop(start)))
        elif isinstance(op, LoopBase):
            if start:
                raise InvalidIR(op, "loops do not nest")
            bodies[op] = []
            starts.update(dict.fromkeys(op.results, op))
        elif start:
            bodies[start].append(op)
            starts.update(dict.fromkeys(op.results, start))
    for start in bodies:
        raise InvalidIR(start, "the loop has no end")
    return found


def _check_ends(start: LoopBase, end: EndLoopBase) -> None:
    def summary(op: LoopBoundary) -> object:
        return op.steps, [(x.shape, x.element) for x in tensors_of(op.operands[: op.states])]

    if summary(start) != summary(end):
        raise InvalidIR(end, "its steps or the types of its states differ from its loop's")


def start_of(values: Sequence[SSAValue]) -> LoopBase | None:
    """The loop in whose steps any of the values is computed."""
    pending, seen = list(values), set(values)
    while pending:
        op = pending.pop().owner
        if isinstance(op, LoopBase):
            return op
        if isinstance(op, Operation) and not isinstance(op, EndLoopBase):
            pending += [x for x in op.operands if x not in seen]
            seen.update(op.operands)
    return None


def enclosing_loops(model: Operation) -> dict[Operation, Loop]:
    """The loop of each operation that belongs to one."""
    return {op: loop for loop in loops_of(model) for op in loop.ops}


def repetitions(model: Operation) -> dict[Operation, int]:
    """How often each operation of a loop runs."""
    return {op: loop.start.steps for op, loop in enclosing_loops(model).items()}


def in_execution_order(model: Operation, ops: Iterable[OperationT]) -> Iterator[OperationT | Loop]:
    """The operations, with each loop as one item at the place of its end.

    What lies among a loop's operations without depending on its steps thus runs once, before it.
    """
    inside = enclosing_loops(model)
    for op in ops:
        if op not in inside:
            yield op
        elif op is inside[op].end:
            yield inside[op]
