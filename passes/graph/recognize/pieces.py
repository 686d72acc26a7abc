"""The operators between one tensor and a result, which can be tried on values.

Exporters spell a layer in too many ways to list. So a pattern finds the pieces by their kinds, and
then asks what they compute.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.tensors import tensor_of
from ....kernels import Array

_MOST_PIECES = 16
IsPiece = Callable[[graph.LayerOp], bool]


class Pieces(NamedTuple):
    root: SSAValue
    ops: list[graph.LayerOp]
    """In topological order. They read only the root, each other and constants."""

    def run(self, x: Array) -> Array:
        values = {self.root: x}
        for op in self.ops:
            arrays = [values[x] if x in values else graph.real_constant(x) for x in op.operands]
            (values[op.result],) = op.evaluate([np.asarray(array) for array in arrays])
        return values[self.ops[-1].result]

    @property
    def is_closed(self) -> bool:
        """Whether only the last one's result is used by other operators."""
        inside = set[Operation](self.ops)
        return all(use.operation in inside for op in self.ops[:-1] for use in op.result.uses)


def is_float(op: graph.LayerOp) -> bool:
    return all(tensor_of(x).dtype == "float32" for x in (*op.operands, op.result))


def _computed(op: Operation) -> list[SSAValue]:
    return [x for x in op.operands if not isinstance(graph.stored_value(x).owner, graph.ConstantOp)]


def pieces_between(root: SSAValue, last: SSAValue, is_piece: IsPiece) -> Pieces | None:
    ops: dict[graph.LayerOp, None] = {}

    def gather(value: SSAValue) -> bool:
        op = value.owner
        if value is root or op in ops:
            return True
        if not isinstance(op, graph.LayerOp) or not is_piece(op) or len(ops) >= _MOST_PIECES:
            return False
        ops[op] = None
        if not all(map(gather, _computed(op))):
            return False
        ops[op] = ops.pop(op)
        return True

    return Pieces(root, list(ops)) if gather(last) and ops else None


def pieces_to(last: SSAValue, is_piece: IsPiece) -> Iterator[Pieces]:
    """From each earlier tensor of the same shape that is all they read, the nearest first."""
    known = [last]
    for value in known:
        if value is not last and tensor_of(value).shape == tensor_of(last).shape:
            yield from filter(None, [pieces_between(value, last, is_piece)])
        op = value.owner
        if isinstance(op, graph.LayerOp) and is_piece(op) and len(known) < _MOST_PIECES:
            known += [x for x in dict.fromkeys(_computed(op)) if x not in known]


def commuted(op: graph.PairOp) -> list[tuple[SSAValue, SSAValue]]:
    """The operands of a sum or a product in both orders. None for any other operator."""
    return [(op.lhs, op.rhs), (op.rhs, op.lhs)] if op.title in ("add", "mul") else []


def number_in(value: SSAValue) -> float | None:
    """The value of a constant whose elements are all the same."""
    array = graph.real_constant(value) if tensor_of(value).spec.size == 1 else None
    return None if array is None else float(array.flat[0])
