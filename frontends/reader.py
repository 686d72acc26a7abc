"""What the readers of model files share."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from ..dialects import graph
from ..kernels.base import require
from ..kernels.functions import BINARY_FUNCTIONS
from ..support.errors import NpucError


class Unsupported(NpucError):
    """A valid operator in a form that npuc has no kernel for. It becomes a foreign operator."""


@dataclass(frozen=True)
class OperatorRow:
    """A row of a format's table of element-wise operators."""

    op: type[graph.ElementwiseOp] | str
    """Its class in `graph`, or the name of its function in `graph.unary` or `graph.binary`."""

    @property
    def kind(self) -> type[graph.ElementwiseOp]:
        if isinstance(self.op, str):
            return graph.BinaryOp if self.op in BINARY_FUNCTIONS else graph.UnaryOp
        return self.op

    @property
    def title(self) -> str:
        return self.op if isinstance(self.op, str) else self.op.name.partition(".")[2]

    @property
    def arity(self) -> int:
        return len(self.kind.get_irdl_definition().operands)

    def mismatch(self, op: graph.ElementwiseOp, *written: str) -> str:
        """What would be lost if `op` were written by this row, with the parameters `written`."""
        if not isinstance(op, self.kind):
            return op.name
        if isinstance(self.op, str):  # A function ignores the coefficients that it does not have.
            return ""
        lost = op.params.keys() - {"layer", "arithmetic", "clamp", *written}
        return f"the parameter {min(lost)} of {op.title}" if lost else ""

    def build(self, builder: graph.GraphBuilder, *operands: SSAValue, **params: Any) -> SSAValue:
        function = {"function": self.op} if isinstance(self.op, str) else {}
        return builder.add(self.kind, *operands, **function, **params)


def normal_axis(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    if not -rank <= axis < rank:
        raise NpucError(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def resolve_shape(size: int, shape: Sequence[int]) -> list[int]:
    """A reshape's new shape, in which one -1 stands for whatever is left of `size` elements."""
    known = prod(n for n in shape if n != -1)
    resolved = [size // max(known, 1) if n == -1 else n for n in shape]
    valid = list(shape).count(-1) <= 1 and prod(resolved) == size and min(resolved, default=0) >= 0
    require(valid, f"{size:,} elements cannot take the shape {list(shape)}")
    return resolved
