"""One ONNX node, as its converter sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.tensors import Element, Tensor, as_dtype, tensor_of
from ...kernels import Array, Shape
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ...support.parsing.values import convert
from ..reader import Unsupported, normal_axis

T = TypeVar("T")
Value = SSAValue | Array
"""A constant may stay an array, which unlike a tensor can be empty."""
Converter = Callable[["Node"], Value | Sequence[Value | None]]
"""It may leave outputs out. If one of those is used, the node becomes a foreign operator."""
EXACT_IN_FLOAT = 1 << 53
"""Operators keep limits and fill values as floats, which hold every integer up to this."""


@dataclass
class Node:
    builder: GraphBuilder
    operands: Sequence[Value | None]
    attributes: dict[str, Any] = field(default_factory=dict[str, Any])
    opset: int = 13
    outputs: int = 1
    asked: set[str | int] = field(default_factory=set[str | int])
    """The attributes and the inputs that the converter has looked at."""
    parent: "Node | None" = None
    """The node whose other attributes this one shares."""

    def __post_init__(self) -> None:
        self.add, self.cast = self.builder.add, self.builder.cast
        self.unary, self.binary = self.builder.unary, self.builder.binary

    def on(self, *operands: Value | None, **attributes: Any) -> "Node":
        """A node of the same model, so that one converter can call another."""
        return Node(self.builder, operands, attributes, self.opset, parent=self)

    def unread(self) -> list[str | int]:
        given = [*self.attributes, *filter(self.has, range(len(self.operands)))]
        return [key for key in given if key not in self.asked]

    def optional(self, index: int) -> Value | None:
        self.asked.add(index)
        return self.operands[index] if self.has(index) else None

    def lookup(self, name: str) -> Any:
        """An attribute as it is stored, or None."""
        self.asked.add(name)
        if name in self.attributes or self.parent is None:
            return self.attributes.get(name)
        return self.parent.lookup(name)

    def has(self, index: int) -> bool:
        return index < len(self.operands) and self.operands[index] is not None

    def _operand(self, index: int) -> Value:
        if (operand := self.optional(index)) is None:
            raise NpucError(f"input {index} is missing")
        return operand

    def shape(self, index: int = 0) -> Shape:
        operand = self._operand(index)
        return operand.shape if isinstance(operand, np.ndarray) else tensor_of(operand).shape

    def dtype(self, index: int = 0) -> str:
        operand = self._operand(index)
        return operand.dtype.name if isinstance(operand, np.ndarray) else tensor_of(operand).dtype

    def data(self, index: int = 0) -> SSAValue:
        """An input that is only moved about, and so may keep the quantisation that it was given."""
        operand = self._operand(index)
        if not isinstance(operand, np.ndarray):
            return operand
        if not operand.size:
            raise Unsupported("npuc has no empty tensors")
        return self.builder.constant(operand)

    def input(self, index: int = 0) -> SSAValue:
        """An input as ONNX has it, where integers are plain."""
        value = self.data(index)
        return self.builder.reinterpret(value, Element(tensor_of(value).dtype))

    def real(self, index: int = 0) -> SSAValue:
        if (dtype := self.dtype(index)) != "float32":
            raise Unsupported(f"npuc has this operator for float32, not {dtype}")
        return self.data(index)

    def known(self, index: int) -> Array | None:
        """The input's elements, if it is there and constant."""
        if not self.has(index):
            return None
        operand = self._operand(index)
        return operand if isinstance(operand, np.ndarray) else graph.constant_array(operand)

    def constant(self, index: int) -> Array:
        self._operand(index)
        if (array := self.known(index)) is None:
            raise Unsupported(f"npuc needs input {index} to be a constant")
        return array

    def attribute(self, name: str, default: T) -> T:
        value = self.lookup(name)
        with error_context(name):
            return convert(type(default), default if value is None else value)

    def choice(self, name: str, default: str, *others: str) -> str:
        value = self.attribute(name, default) or default
        if value != default and value not in others:
            raise Unsupported(f"npuc lacks the {name} {value!r}")
        return value

    def confirm(self, name: str, actual: int | list[int]) -> None:
        """Check an attribute that only repeats what the shapes say."""
        stated = self.lookup(name)
        require(stated in (None, actual), f"{name} is {stated}, but the tensors have {actual}")

    def integers(self, name: str, index: int | None = None) -> list[int] | None:
        """A list that is an attribute in older opsets and input `index` in newer ones."""
        values = self.lookup(name)
        if values is None and index is not None and self.has(index):
            values = self.constant(index).reshape(-1).tolist()
        with error_context(name):
            return None if values is None else list(convert(tuple[int, ...], values))

    def required(self, name: str, index: int | None = None) -> list[int]:
        values = self.integers(name, index)
        require(values is not None, f"{name} is missing")
        return values or []

    def axis(self, default: int) -> int:
        return normal_axis(self.attribute("axis", default), len(self.shape()))

    def times(self, x: SSAValue, factor: float) -> SSAValue:
        return x if factor == 1 else self.binary("mul", x, factor)

    def plus(self, x: SSAValue, index: int) -> SSAValue:
        """`x` plus an input that may be left out."""
        return self.binary("add", x, self.input(index)) if self.has(index) else x

    def pick(self, x: SSAValue, axis: int, indices: Array) -> SSAValue:
        positions = self.builder.constant(indices.astype(np.int64))
        return self.add(graph.GatherOp, x, positions, axis=axis)

    def reserve(self, shape: Sequence[int], dtype: str) -> None:
        """Check a constant's size against the limits, before it is made."""
        tensor = Tensor(tuple(size or 1 for size in shape), as_dtype(dtype))
        tensor.check()
        self.builder.reserve(tensor.bytes)

    def along(self, vector: SSAValue, axis: int, rank: int) -> SSAValue:
        """A vector, shaped so that it broadcasts along one axis."""
        return self.builder.reshape(vector, [tensor_of(vector).spec.size] + [1] * (rank - axis - 1))
