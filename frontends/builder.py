"""Builds a `graph.model` one verified operator at a time."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..dialects import graph
from ..dialects.ops import Op
from ..dialects.tensors import Element, Quant, Tensor, tensor_of
from ..kernels import Array
from ..kernels.base import require
from ..support.errors import NpucError, error_context
from ..support.limits import MAX_FOLDED_BYTES


class Unsupported(NpucError):
    """A valid operator in a form that npuc has no kernel for. It becomes a foreign operator."""


class GraphBuilder:
    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.ports: dict[str, set[str]] = {}
        self.grown = 0
        self.layer = ""
        """The source layer that new operators belong to."""

    def append(self, op: Op) -> Op:
        try:
            op.get_irdl_definition().verify(op)
        except VerifyException as error:
            raise NpucError(f"{op.name}: {error}") from None
        with error_context(op.name):
            op.check()
        self.ops.append(op)
        return op

    def add(
        self,
        kind: type[graph.LayerOp],
        *operands: SSAValue,
        element: Element | None = None,
        shape: Sequence[int] | None = None,
        **params: Any,
    ) -> SSAValue:
        """An operator on constants is computed at once, as shape arithmetic needs its result."""
        op = kind.make(*operands, element=element, shape=shape, layer=self.layer, **params)
        self.append(op)
        arrays = [array for array in map(graph.constant_array, operands) if array is not None]
        if len(arrays) < len(operands) or kind is graph.DequantizeOp:
            return op.result
        self.reserve(op.tensor.bytes - sum(array.nbytes for array in arrays))
        (value,) = op.evaluate(arrays)
        self.ops.pop().erase()
        return self.constant(value, op.tensor.quant)

    def reserve(self, size: int) -> None:
        """A small file must not unfold into constants that exhaust the memory."""
        self.grown += max(size, 0)
        if self.grown > MAX_FOLDED_BYTES:
            raise NpucError(f"its constants unfold to more than {MAX_FOLDED_BYTES:,} bytes")

    def constant(self, array: Array, quant: Quant | None = None) -> SSAValue:
        return self.append(graph.ConstantOp.of(array, quant)).results[0]

    def unique(self, kind: str, name: str) -> str:
        """A port's name. A source may leave one unnamed, or give the same tensor out twice."""
        taken = self.ports.setdefault(kind, set())
        unique = name or f"{kind}_{len(taken)}"
        while unique in taken:
            unique += f"_{len(taken)}"
        taken.add(unique)
        return unique

    def input(self, name: str, tensor: Tensor) -> SSAValue:
        port = self.unique("input", name)
        return self.append(graph.InputOp.assemble((), [tensor], port=port)).results[0]

    def output(self, name: str, value: SSAValue, *, sizes: bool = False) -> None:
        self.append(graph.OutputOp.assemble([value], port=self.unique("output", name), sizes=sizes))

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if tensor_of(value).shape == tuple(shape):
            return value
        return self.add(graph.ReshapeOp, value, shape=shape)

    def transpose(self, value: SSAValue, permutation: Sequence[int]) -> SSAValue:
        if list(permutation) == list(range(tensor_of(value).rank)):
            return value
        return self.add(graph.TransposeOp, value, permutation=list(permutation))

    def slice(self, value: SSAValue, taken: Sequence[range]) -> SSAValue:
        """One range of indices for each axis."""
        if tuple(taken) == tensor_of(value).spec.whole:
            return value
        start, step = [r.start for r in taken], [r.step if len(r) > 1 else 1 for r in taken]
        return self.add(graph.SliceOp, value, shape=list(map(len, taken)), start=start, step=step)

    def split(self, value: SSAValue, axis: int, sizes: Sequence[int]) -> list[SSAValue]:
        whole = tensor_of(value).spec.whole
        require(sum(sizes) == len(whole[axis]), f"the parts {list(sizes)} do not fill axis {axis}")
        spans = map(range, accumulate(sizes, initial=0), accumulate(sizes))
        return [self.slice(value, (*whole[:axis], span, *whole[axis + 1 :])) for span in spans]

    def squeeze(self, value: SSAValue, axes: Sequence[int]) -> SSAValue:
        return self.reshape(
            value, [n for i, n in enumerate(tensor_of(value).shape) if i not in axes]
        )

    def reinterpret(self, value: SSAValue, element: Element) -> SSAValue:
        if tensor_of(value).element == element:
            return value
        return self.add(graph.ReinterpretOp, value, element=element)

    def module(self) -> ModuleOp:
        return ModuleOp([graph.ModelOp.assemble((), (), self.ops)])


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
