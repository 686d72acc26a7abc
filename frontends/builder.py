"""Builds a `graph.model` one verified operator at a time."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..dialects import graph
from ..dialects.ops import Op
from ..dialects.tensors import Element, Quant, Tensor, tensor_of
from ..kernels import Array
from ..support.errors import NpucError, blame


class GraphBuilder:
    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.ports: dict[str, set[str]] = {}
        self.layer = ""
        """The source layer that new operators belong to."""

    def append(self, op: Op) -> Op:
        try:
            op.get_irdl_definition().verify(op)
        except VerifyException as error:
            raise NpucError(f"{op.name}: {error}") from None
        with blame(op.name):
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
        op = kind.make(*operands, element=element, shape=shape, layer=self.layer, **params)
        return self.append(op).results[0]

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

    def output(self, name: str, value: SSAValue) -> None:
        self.append(graph.OutputOp.assemble([value], port=self.unique("output", name)))

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if tensor_of(value).shape == tuple(shape):
            return value
        return self.add(graph.ReshapeOp, value, shape=shape)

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
