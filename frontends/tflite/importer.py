"""Walks a TFLite graph, and gives each operator's converter what it needs."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import Element, Quant, Tensor, as_dtype, tensor_of
from ...kernels import Array
from ...kernels.base import require
from ...kernels.rounding import CODES, NO_CLAMP, Clamp, bounds, round_away
from ...support.errors import NpucError, blame
from ..builder import GraphBuilder
from .schema import OperatorRecord, Subgraph, TensorRecord

Converter = Callable[["Node"], SSAValue | Sequence[SSAValue]]

_ACTIVATIONS: dict[int, Clamp] = {0: NO_CLAMP, 1: (0, inf), 2: (-1, 1), 3: (0, 6)}


def describe(record: TensorRecord) -> Tensor:
    with blame(f"tensor {record.name!r}"):
        dtype = as_dtype(record.dtype)
        quant = None
        if dtype in CODES and len(record.scales):
            zeros = record.zero_points if len(record.zero_points) else 0
            quant = Quant.of(record.scales, zeros, record.axis)
        tensor = Tensor(record.shape, dtype, quant)
        tensor.check()
        return tensor


def stored_clamp(real: Clamp, element: Element) -> Clamp:
    """A range of real values as codes, rounded as TFLite rounds it."""
    if element.quant is None or real == NO_CLAMP:
        return real
    with np.errstate(over="ignore"):
        steps = np.array(real, np.float32) / np.float32(element.quant.scale)
    low, high = round_away(steps.clip(-(2**20), 2**20)) + element.quant.zero_point
    return bounds((float(low), float(high)), element.dtype)


class Importer:
    def __init__(self, subgraphs: list[Subgraph], converters: Mapping[str, Converter]) -> None:
        self.subgraph = subgraphs[0]
        self.converters = converters
        self.builder = GraphBuilder()
        self.values: dict[int, SSAValue] = {}

    def run(self) -> ModuleOp:
        tensors = self.subgraph.tensors
        require(self.subgraph.outputs, "the model has no outputs")
        for number in self.subgraph.inputs:
            record = tensors[number]
            self.values[number] = self.builder.input(record.name, describe(record))
        for position, operator in enumerate(self.subgraph.operators):
            name = tensors[operator.outputs[0]].name if operator.outputs else ""
            self.builder.layer = name or f"{operator.kind.lower()}_{position}"
            with blame(f"{self.builder.layer} ({operator.kind})"):
                self._convert(operator)
        for number in self.subgraph.outputs:
            self.builder.output(tensors[number].name, self.value(number))
        return self.builder.module()

    def _convert(self, operator: OperatorRecord) -> None:
        if operator.kind not in self.converters:
            raise NpucError("npuc does not support this operator")
        results = self.converters[operator.kind](Node(self, operator))
        results = [results] if isinstance(results, SSAValue) else results
        declared = len(operator.outputs)
        require(len(results) == declared, f"it has {len(results)} outputs, not {declared}")
        for number, result in zip(operator.outputs, results, strict=True):
            # Operators that only move codes take whatever quantisation their output declares.
            element = describe(self.subgraph.tensors[number]).element
            self.values[number] = self.builder.reinterpret(result, element)

    def value(self, number: int) -> SSAValue:
        if number not in self.values:
            record = self.subgraph.tensors[number]
            self.values[number] = self.builder.constant(self._array(record), describe(record).quant)
        return self.values[number]

    def _array(self, record: TensorRecord) -> Array:
        tensor = describe(record)
        with blame(f"tensor {record.name!r}"):
            if record.data is None:
                raise NpucError("it is read before any operator writes it")
            require(not record.sparse, "npuc does not read sparse tensors")
            size = record.data.nbytes
            require(size == tensor.bytes, f"it is {tensor.spec}, but has {size:,} bytes of data")
            return np.frombuffer(record.data, tensor.dtype).reshape(tensor.shape)


class Node:
    """One operator, as its converter sees it."""

    def __init__(self, importer: Importer, operator: OperatorRecord) -> None:
        self.importer, self.operator = importer, operator
        self.builder = importer.builder
        self.add = importer.builder.add

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] >= 0

    def input(self, index: int = 0) -> SSAValue:
        require(self.has(index), f"input {index} is missing")
        return self.importer.value(self.operator.inputs[index])

    def inputs(self) -> list[SSAValue]:
        return [self.input(index) for index in range(max(1, len(self.operator.inputs)))]

    def tensor(self, index: int = 0) -> Tensor:
        return tensor_of(self.input(index))

    def constant(self, index: int) -> Array:
        if (array := graph.constant_array(self.input(index))) is None:
            raise NpucError(f"input {index} must be a constant")
        return array

    def integers(self, index: int) -> list[int]:
        array = self.constant(index)
        require(array.dtype.kind == "i", f"input {index} must hold integers, not {array.dtype}")
        return array.reshape(-1).tolist()

    @property
    def result(self) -> Tensor:
        require(self.operator.outputs, "it has no output")
        return describe(self.importer.subgraph.tensors[self.operator.outputs[0]])

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def activation(self) -> Clamp:
        """The fused activation, as the range of the stored result."""
        code = self.option("FusedActivationFunction")
        require(code in _ACTIVATIONS, f"fused activation {code} is not a ReLU")
        return stored_clamp(_ACTIVATIONS[code], self.result.element)
