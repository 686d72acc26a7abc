"""A TFLite flatbuffer as plain records. All reading of the file's bytes happens here."""

import importlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...kernels import Array, Shape
from ...support.errors import NpucError
from ...support.limits import MAX_OPERATORS

tflite: Any = importlib.import_module("tflite")  # Generated code, without type annotations.


class Level(NamedTuple):
    size: int
    """If it is dense."""
    segments: Array | None
    """If it is not: where in `indices` the children of each node above begin."""
    indices: Array


class Sparsity(NamedTuple):
    order: tuple[int, ...]
    blocked_axes: tuple[int, ...]
    levels: list[Level]


@dataclass(frozen=True)
class TensorRecord:
    name: str
    shape: Shape
    dtype: str
    """The schema's name in lower case, which for numbers is NumPy's too."""
    data: memoryview | None
    scales: Array
    zero_points: Array
    axis: int
    sparsity: Sparsity | None
    variable: bool
    signature: Shape
    """The shape with -1 for each open size. It may be empty if none is open."""


@dataclass(frozen=True)
class OperatorRecord:
    kind: str
    inputs: tuple[int, ...]
    """Tensor numbers, with -1 for an input that is left out."""
    outputs: tuple[int, ...]
    options: dict[str, Any]
    intermediates: tuple[int, ...]
    custom_options: bytes


@dataclass(frozen=True)
class Subgraph:
    tensors: list[TensorRecord]
    operators: list[OperatorRecord]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def read_schema(data: bytes) -> list[Subgraph]:
    try:
        model = tflite.Model.GetRootAs(data, 0)
        if model.Version() != 3:
            raise NpucError(f"it has TFLite schema version {model.Version()}; npuc reads 3")
        kinds = [_operator_kind(code) for code in _tables(model, "OperatorCodes")]
        buffers = [_buffer(buffer, data) for buffer in _tables(model, "Buffers")]
        subgraphs = [_subgraph(table, kinds, buffers) for table in _tables(model, "Subgraphs")]
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise NpucError("the TFLite file is truncated or corrupt") from None
    if not subgraphs:
        raise NpucError("the TFLite file holds no graph")
    return subgraphs


@cache
def _names(enumeration: str) -> dict[int, str]:
    members: dict[str, int] = getattr(tflite, enumeration).__dict__
    return {number: name for name, number in members.items() if not name.startswith("_")}


def _tables(owner: Any, field: str) -> list[Any]:
    length = getattr(owner, f"{field}Length")()
    if length > 5 * MAX_OPERATORS:
        raise ValueError
    return [getattr(owner, field)(index) for index in range(length)]


def _vector(owner: Any, field: str) -> Array:
    present = owner is not None and getattr(owner, f"{field}Length")()
    return getattr(owner, f"{field}AsNumpy")() if present else np.zeros(0, np.int32)


def _numbers(owner: Any, field: str) -> tuple[int, ...]:
    vector = _vector(owner, field)
    if len(vector) > MAX_OPERATORS:
        raise ValueError
    return tuple(vector.tolist())


def _text(raw: bytes | None) -> str:
    return (raw or b"")[:4096].decode(errors="replace")


def _operator_kind(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    name = _names("BuiltinOperator").get(number, f"builtin operator {number}")
    return f"custom operator {_text(code.CustomCode())}" if name == "CUSTOM" else name


def _buffer(buffer: Any, data: bytes) -> memoryview | None:
    offset, size = buffer.Offset(), buffer.Size()
    if offset <= 1:
        return _vector(buffer, "Data").data if buffer.DataLength() else None
    if offset + size > len(data):  # Large models keep their weights after the flatbuffer.
        raise ValueError
    return memoryview(data)[offset : offset + size]


def _subgraph(table: Any, kinds: list[str], buffers: list[memoryview | None]) -> Subgraph:
    if (length := table.OperatorsLength()) > MAX_OPERATORS:
        raise NpucError(f"it has {length:,} operators; the limit is {MAX_OPERATORS:,}")
    tensors = [_tensor(tensor, buffers) for tensor in _tables(table, "Tensors")]
    operators = [
        OperatorRecord(
            kinds[int(operator.OpcodeIndex())],
            _numbers(operator, "Inputs"),
            _numbers(operator, "Outputs"),
            _options(operator),
            _numbers(operator, "Intermediates"),
            _vector(operator, "CustomOptions").tobytes(),
        )
        for operator in _tables(table, "Operators")
    ]
    subgraph = Subgraph(tensors, operators, _numbers(table, "Inputs"), _numbers(table, "Outputs"))
    for owner in (subgraph, *operators):
        least_input = 0 if owner is subgraph else -1
        for numbers, least in ((owner.inputs, least_input), (owner.outputs, 0)):
            if not all(least <= number < len(tensors) for number in numbers):
                raise IndexError
    if not all(0 <= n < len(tensors) for operator in operators for n in operator.intermediates):
        raise IndexError
    return subgraph


def _tensor(tensor: Any, buffers: list[memoryview | None]) -> TensorRecord:
    quantization = tensor.Quantization()
    return TensorRecord(
        name=_text(tensor.Name()),
        shape=_numbers(tensor, "Shape"),
        dtype=_names("TensorType").get(tensor.Type(), f"type {tensor.Type()}").lower(),
        data=buffers[int(tensor.Buffer())] if tensor.Buffer() else None,
        scales=_vector(quantization, "Scale"),
        zero_points=_vector(quantization, "ZeroPoint"),
        axis=quantization.QuantizedDimension() if quantization else 0,
        sparsity=_sparsity(tensor.Sparsity()),
        variable=tensor.IsVariable(),
        signature=_numbers(tensor, "ShapeSignature"),
    )


def _sparsity(table: Any) -> Sparsity | None:
    if table is None:
        return None
    levels = [
        Level(
            level.DenseSize(),
            _indices(level, "ArraySegments") if level.Format() else None,
            _indices(level, "ArrayIndices"),
        )
        for level in _tables(table, "DimMetadata")
    ]
    return Sparsity(_numbers(table, "TraversalOrder"), _numbers(table, "BlockMap"), levels)


def _indices(level: Any, field: str) -> Array:
    name = _names("SparseIndexVector").get(getattr(level, f"{field}Type")(), "NONE")
    table, vector = getattr(level, field)(), None
    if name != "NONE" and table is not None:
        vector = getattr(tflite, name)()
        vector.Init(table.Bytes, table.Pos)
    return _vector(vector, "Values")


@cache
def _getters(kind: type) -> dict[str, Callable[[Any], Any]]:
    """The fields of an options table, which the generated class offers as methods."""
    return {
        name.removesuffix("AsNumpy"): method
        for name, method in vars(kind).items()
        if hasattr(method, "__code__") and method.__code__.co_argcount == 1
    }


def _options(operator: Any) -> dict[str, Any]:
    name = _names("BuiltinOptions").get(operator.BuiltinOptionsType(), "NONE")
    table = operator.BuiltinOptions()
    if name == "NONE" or table is None:
        return {}
    kind = getattr(tflite, name)
    options = kind()
    options.Init(table.Bytes, table.Pos)
    return {field: getter(options) for field, getter in _getters(kind).items()}
