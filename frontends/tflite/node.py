"""One operator, as its converter sees it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, Tensor, tensor_of
from ...isa.tflite.schema import OperatorRecord, TensorRecord, member
from ...kernels import Array
from ...kernels.base import require
from ...kernels.rounding import NO_CLAMP, Clamp
from ..reader import Unsupported, normal_axis
from .scope import Scope
from .tensors import describe, has_type, stored_clamp

Converter = Callable[["Node"], SSAValue | Sequence[SSAValue | None]]
"""None stands for an output that nothing reads."""

FLOAT = ("float32",)
NUMBERS = (*FLOAT, "int32", "int64")
BYTE_CODES = ("quantised int8", "quantised uint8")
ALL_CODES = (*BYTE_CODES, "quantised int16")

ACTIVATIONS: dict[int, Clamp] = {0: NO_CLAMP, 1: (0, inf), 2: (-1, 1), 3: (0, 6)}
SAME, VALID = 0, 1


def form_of(element: Element) -> str:
    return f"quantised {element.dtype}" if element.quant else element.dtype


def expect(condition: object, otherwise: str) -> None:
    """Raise `Unsupported` unless the condition holds, which leaves the operator to LiteRT."""
    if not condition:
        raise Unsupported(otherwise)


class Node:
    def __init__(self, scope: Scope, operator: OperatorRecord) -> None:
        self.scope, self.operator = scope, operator
        self.builder = scope.builder
        self.add = scope.builder.add
        self.substitutes: dict[int, SSAValue] = {}
        """Inputs that the converter has put in another form."""
        self._options_read: set[str] = set()

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] >= 0

    def number(self, index: int) -> int:
        require(self.has(index), f"input {index} is missing")
        return self.operator.inputs[index]

    def record(self, index: int) -> TensorRecord:
        return self.scope.subgraph.tensors[self.number(index)]

    def input(self, index: int = 0) -> SSAValue:
        if index in self.substitutes:
            return self.substitutes[index]
        return self.scope.value(self.number(index))

    def take_as_weights(self, index: int) -> None:
        """Say that only the real values of that input matter, and not its codes."""
        self.substitutes[index] = self.scope.weights(self.number(index))

    def inputs(self) -> list[SSAValue]:
        return [self.input(index) for index in range(max(1, len(self.operator.inputs)))]

    def tensor(self, index: int = 0) -> Tensor:
        return tensor_of(self.input(index))

    def constant(self, index: int) -> Array:
        if (array := graph.constant_array(self.input(index))) is None:
            raise Unsupported(f"input {index} is not a constant")
        return array

    def integers(self, index: int) -> list[int]:
        if self.record(index).shape == (0,) and self.number(index) not in self.scope.opaque:
            return []
        array = self.constant(index)
        require(array.dtype.kind == "i", f"input {index} must hold integers, not {array.dtype}")
        return array.reshape(-1).tolist()

    def integer(self, index: int) -> int:
        values = self.integers(index)
        require(len(values) == 1, f"input {index} must hold one integer, not {len(values)}")
        return values[0]

    def axes(self, index: int) -> list[int]:
        """That input's values, as axes of the first input."""
        return [normal_axis(axis, self.tensor().rank) for axis in self.integers(index)]

    @property
    def result(self) -> TensorRecord:
        require(self.operator.outputs, "it has no output")
        return self.scope.subgraph.tensors[self.operator.outputs[0]]

    @cached_property
    def element(self) -> Element:
        """The result's element type. Its declared shape is not reliable."""
        expect(has_type(self.result), f"it gives {self.result.dtype}")
        return describe(self.result, ()).element

    def accept(self, *forms: str, index: int = 0) -> None:
        """Leave it to LiteRT unless that input has one of these forms, and the result the same."""
        form, result = form_of(self.tensor(index).element), form_of(self.element)
        expect(form in forms, f"it takes {form}")
        expect(form == result, f"it makes {result} of {form}")

    def option(self, name: str, default: Any = 0) -> Any:
        if name in self.operator.options.values:
            self._options_read.add(name)
        return self.operator.options.values.get(name, default)

    def expect_options_read(self) -> None:
        options = self.operator.options
        if unread := options.unread(self._options_read):
            raise Unsupported(f"npuc does not honour {unread[0]} of its {options.table}")

    def require_result_type(self, option: str) -> None:
        """LiteRT gives the type that this option names, whatever the tensor declares."""
        dtype = member("TensorType", code).lower() if (code := self.option(option)) else None
        declared = self.result.dtype
        require(
            dtype in (None, declared), f"its option {option} is {dtype}, and its result {declared}"
        )

    def activation(self) -> Clamp:
        """The fused activation, as the range of the stored result."""
        code = self.option("FusedActivationFunction")
        expect(code in ACTIVATIONS, f"fused activation {code} is not a ReLU")
        return stored_clamp(ACTIVATIONS[code], self.element)
