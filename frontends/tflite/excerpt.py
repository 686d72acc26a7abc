"""Cuts some operators out of a TFLite file, as a model of their own. It needs LiteRT's schema."""

import importlib
import struct
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels import Array, Shape
from ...kernels.base import require
from ...kernels.foreign import import_runtime
from ...support.errors import NpucError
from ...support.limits import MAX_NESTING

_VARIABLE_OPERATORS = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


class Source:
    """The whole file, which is read into the object form of LiteRT's schema if it is needed."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @cached_property
    def schema(self) -> Any:
        import_runtime("litert")
        return importlib.import_module("ai_edge_litert.schema_py_generated")

    @cached_property
    def model(self) -> Any:
        try:
            return self.schema.ModelT.InitFromPackedBuf(self.data, 0)
        except (struct.error, IndexError, TypeError, ValueError, OverflowError):
            raise NpucError("the TFLite file is truncated or corrupt") from None


class Excerpt:
    def __init__(self, source: Source) -> None:
        self.source, self.schema = source, source.schema
        self.model: Any = self.schema.ModelT()
        self.model.version = 3
        self.model.buffers = [self.schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs = [], [None]
        self.called: dict[int, int] = {}
        self.callers: list[int] = []

    def build(
        self,
        index: int,
        positions: Sequence[int],
        inputs: Mapping[int, Shape],
        constants: Mapping[int, Array],
        outputs: Sequence[int],
    ) -> bytes:
        """`constants` are those that npuc has computed. Keys are the file's tensor numbers."""
        whole = self.source.model.subgraphs[index]
        self.callers = [index]
        operators = [whole.operators[position] for position in positions]
        part, numbers = self._subgraph(whole, operators, list(inputs), outputs)
        for number, shape in [*inputs.items(), *((n, x.shape) for n, x in constants.items())]:
            tensor = part.tensors[numbers[number]]
            tensor.shape, tensor.shapeSignature = list(shape), None
            tensor.buffer = self._buffer(
                constants[number].tobytes() if number in constants else b""
            )
        self.model.subgraphs[0] = part
        flatbuffers: Any = importlib.import_module("flatbuffers")
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _buffer(self, data: bytes) -> int:
        if not data:
            return 0
        self.model.buffers.append(self.schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def _tensor(self, original: Any) -> Any:
        tensor = copy(original)
        tensor.name = (tensor.name or b"").decode(errors="replace")
        if tensor.buffer:
            buffer = self.source.model.buffers[tensor.buffer]
            inside = b"" if buffer.data is None else bytes(buffer.data)
            outside = self.source.data[buffer.offset : buffer.offset + buffer.size]
            tensor.buffer = self._buffer(outside if buffer.offset > 1 else inside)
        return tensor

    def _subgraph(
        self, whole: Any, operators: Sequence[Any], inputs: Any, outputs: Any
    ) -> tuple[Any, dict[int, int]]:
        part: Any = self.schema.SubGraphT()
        part.tensors = []
        numbers = {-1: -1}

        def renumber(olds: Any) -> list[int]:
            listed = [] if olds is None else list(map(int, olds))
            for old in listed:
                if old not in numbers:
                    require(0 <= old < len(whole.tensors), f"there is no tensor {old}")
                    numbers[old] = len(part.tensors)
                    part.tensors.append(self._tensor(whole.tensors[old]))
            return [numbers[old] for old in listed]

        part.inputs, part.outputs = renumber(inputs), renumber(outputs)
        part.operators = [self._operator(operator) for operator in operators]
        for operator in part.operators:
            for field in ("inputs", "outputs", "intermediates"):
                setattr(operator, field, renumber(getattr(operator, field)))
        return part, numbers

    def _operator(self, original: Any) -> Any:
        operator, code = copy(original), self.source.model.operatorCodes[original.opcodeIndex]
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        stateful = any(kind == getattr(self.schema.BuiltinOperator, k) for k in _VARIABLE_OPERATORS)
        require(not stateful, "npuc cannot keep a resource variable inside a foreign operator")
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        for field in ("builtinOptions", "builtinOptions2"):
            options = copy(getattr(operator, field))
            setattr(operator, field, options)
            for key, value in getattr(options, "__dict__", dict[str, Any]()).items():
                if key.endswith("SubgraphIndex"):
                    setattr(options, key, self._callee(value))
                elif key.endswith("SubgraphIndices") and value is not None:
                    setattr(options, key, [self._callee(int(index)) for index in value])
        return operator

    def _callee(self, index: int) -> int:
        require(0 <= index < len(self.source.model.subgraphs), f"there is no subgraph {index}")
        require(index not in self.callers, f"subgraph {index} calls itself")
        require(len(self.callers) <= MAX_NESTING, f"calls nest more than {MAX_NESTING} deep")
        if index not in self.called:
            self.callers.append(index)
            whole = self.source.model.subgraphs[index]
            part, _ = self._subgraph(whole, whole.operators or [], whole.inputs, whole.outputs)
            stateful = any(tensor.isVariable for tensor in part.tensors)
            require(not stateful, "npuc cannot keep a variable tensor inside control flow")
            self.called[self.callers.pop()] = len(self.model.subgraphs)
            self.model.subgraphs.append(part)
        return self.called[index]
