"""Cuts some operators out of a TFLite file, as a model of their own. It needs LiteRT's schema."""

import importlib
import struct
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from ...isa.tflite.options import Options, slot_count
from ...isa.tflite.schema import OperatorRecord, read_schema
from ...kernels import Array, Shape
from ...kernels.base import require
from ...kernels.foreign import import_runtime
from ...support.errors import NpucError
from ...support.limits import MAX_NESTING

_VARIABLE_OPERATORS = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


def renumber_calls(options: Any, renumber: Callable[[int], int]) -> None:
    """Change the numbers of the subgraphs that an options table of LiteRT's schema names."""
    for key, value in getattr(options, "__dict__", dict[str, Any]()).items():
        if key.endswith("SubgraphIndex") or key == "subgraph":
            setattr(options, key, renumber(value))
        elif (key.endswith("SubgraphIndices") or key == "calledComputations") and value is not None:
            setattr(options, key, [renumber(int(index)) for index in value])


class Source:
    """The whole file, which is read into the object form of LiteRT's schema if it is needed."""

    def __init__(self, data: bytes) -> None:
        self.data, self.records = data, read_schema(data)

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
        self.callers = [index]
        part, numbers = self._subgraph(index, positions, list(inputs), outputs)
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

    def _buffer(self, data: bytes | memoryview | None) -> int:
        if not data:
            return 0
        self.model.buffers.append(self.schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def _subgraph(
        self, index: int, positions: Sequence[int], inputs: Sequence[int], outputs: Sequence[int]
    ) -> tuple[Any, dict[int, int]]:
        whole, records = self.source.model.subgraphs[index], self.source.records.subgraphs[index]
        part: Any = self.schema.SubGraphT()
        part.tensors = []
        numbers = {-1: -1}

        def renumber(olds: Any) -> list[int]:
            listed = [] if olds is None else list(map(int, olds))
            for old in listed:
                if old not in numbers:
                    numbers[old] = len(part.tensors)
                    tensor, record = copy(whole.tensors[old]), records.tensors[old]
                    tensor.name, tensor.buffer = record.name, self._buffer(record.data)
                    tensor.shape = list(record.shape)
                    part.tensors.append(tensor)
                    if record.blocks:
                        tensor.quantization = deepcopy(tensor.quantization)
                        details = tensor.quantization.details
                        known = hasattr(details, "blockShape")
                        require(known, "blockwise quantisation needs a newer ai-edge-litert")
                        details.scales, details.zeroPoints = renumber(record.blocks[:2])
            return [numbers[old] for old in listed]

        part.inputs, part.outputs = renumber(inputs), renumber(outputs)
        part.operators = [
            self._operator(whole.operators[p], records.operators[p]) for p in positions
        ]
        for operator in part.operators:
            for field in ("inputs", "outputs", "intermediates"):
                setattr(operator, field, renumber(getattr(operator, field)))
        return part, numbers

    def _operator(self, original: Any, record: OperatorRecord) -> Any:
        operator, code = copy(original), self.source.model.operatorCodes[original.opcodeIndex]
        stateful = record.kind in _VARIABLE_OPERATORS
        require(not stateful, "npuc cannot keep a resource variable inside a foreign operator")
        self._require_known(record.options)
        operator.customOptions = (
            np.frombuffer(record.custom_options, np.uint8) if record.custom_options else None
        )
        operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        for field in ("builtinOptions", "builtinOptions2"):
            options = copy(getattr(operator, field))
            setattr(operator, field, options)
            renumber_calls(options, self._callee)
        return operator

    def _require_known(self, options: Options) -> None:
        """The object form silently drops what its schema lacks."""
        kind = getattr(self.schema, options.table, None)
        if options.slots > (slot_count(kind) if kind else 0):
            raise NpucError(
                f"its {options.table} table sets field {options.slots - 1}, which neither npuc "
                "nor the installed ai-edge-litert knows"
            )

    def _callee(self, index: int) -> int:
        require(0 <= index < len(self.source.model.subgraphs), f"there is no subgraph {index}")
        require(index not in self.callers, f"subgraph {index} calls itself")
        require(len(self.callers) <= MAX_NESTING, f"calls nest more than {MAX_NESTING} deep")
        if index not in self.called:
            self.callers.append(index)
            whole = self.source.records.subgraphs[index]
            part, _ = self._subgraph(
                index, range(len(whole.operators)), whole.inputs, whole.outputs
            )
            stateful = any(tensor.isVariable for tensor in part.tensors)
            require(not stateful, "npuc cannot keep a variable tensor inside control flow")
            self.called[self.callers.pop()] = len(self.model.subgraphs)
            self.model.subgraphs.append(part)
        return self.called[index]
