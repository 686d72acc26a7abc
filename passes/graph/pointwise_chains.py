"""Float operators that together are a function of each element of one tensor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Array

_LONGEST = 16


class Chain(NamedTuple):
    root: SSAValue
    ops: list[graph.LayerOp]
    """The operators, in topological order."""

    def values(self, points: Array) -> dict[SSAValue, Array]:
        """Evaluate every operator of the chain, with `points` as the root."""
        values = {self.root: points.astype(np.float32)}
        for op in self.ops:
            arrays = [
                values[x] if x in values else np.asarray(graph.real_constant(x)).reshape(())
                for x in op.operands
            ]
            (values[op.result],) = op.evaluate(arrays)
        return values


def _is_number(value: SSAValue) -> bool:
    return tensor_of(value).spec.size == 1 and graph.real_constant(value) is not None


def _is_link(op: object) -> bool:
    if not isinstance(op, graph.PointwiseOp | graph.PairOp):
        return False
    return all(tensor_of(x).dtype == "float32" for x in (*op.operands, op.result))


def chain_to(last: SSAValue, is_root: Callable[[SSAValue], bool]) -> Chain | None:
    """The chain that computes `last` from one root and scalar constants, if there is one."""
    ops, roots = dict[graph.LayerOp, None](), set[SSAValue]()

    def gather(value: SSAValue) -> bool:
        op = value.owner
        if _is_number(value):
            return True
        if is_root(value):
            roots.add(value)
            return len(roots) == 1 and tensor_of(value).shape == tensor_of(last).shape
        if not (isinstance(op, graph.LayerOp) and _is_link(op)) or len(ops) >= _LONGEST:
            return False
        if op not in ops:
            ops[op] = None
            if not all(map(gather, op.operands)):
                return False
            ops[op] = ops.pop(op)
        return True

    return Chain(roots.pop(), list(ops)) if gather(last) and roots else None


def chain_from(root: SSAValue) -> Chain:
    """The chain of all that is computed from `root` and scalar constants alone."""
    known, ops = [root], list[graph.LayerOp]()
    for value in known:
        for op in (use.operation for use in value.uses):
            fresh = isinstance(op, graph.LayerOp) and op not in ops and len(ops) < _LONGEST
            if fresh and _is_link(op) and all(x in known or _is_number(x) for x in op.operands):
                assert isinstance(op, graph.LayerOp)
                ops.append(op)
                known.append(op.result)
    return Chain(root, ops)


def exits(chain: Chain) -> list[SSAValue]:
    """The chain's values that an operator outside it reads."""
    inside = set[Operation](chain.ops)
    values = (chain.root, *(op.result for op in chain.ops))
    return [x for x in values if any(use.operation not in inside for use in x.uses)]
