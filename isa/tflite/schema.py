"""A TFLite flatbuffer as plain records. What could change a result is in them, or is refused."""

import struct
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...kernels import Array, Shape
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ...support.limits import MAX_OPERATORS
from .options import NO_OPTIONS, Options, generated_class, read_options
from .tables import Table, follow

_NEWER = {
    "BuiltinOperator": {209: "STABLEHLO_CASE"},
    "BuiltinOptions2": {23: "StablehloCaseOptions"},
    "QuantizationDetails": {2: "BlockwiseQuantization", 3: "MultiAxisQuantization"},
    "TensorType": {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
}
"""The members of enumerations that the `tflite` package lacks."""

_CUSTOM = "custom operator "

Buffers = list[memoryview | None]


class Level(NamedTuple):
    size: int
    """The size of a dense level."""
    segments: Array | None
    """For a sparse level, where in `indices` the children of each parent begin."""
    indices: Array


class Sparsity(NamedTuple):
    order: tuple[int, ...]
    blocked_axes: tuple[int, ...]
    levels: list[Level]


class Blocks(NamedTuple):
    """Blockwise quantisation, whose scales and zero points are other tensors."""

    scales: int
    zero_points: int
    """The number of the tensor of zero points, or -1 if all are zero."""
    size: int
    """Along the last axis, if there is no `shape`."""
    shape: Shape


@dataclass(frozen=True)
class TensorRecord:
    """A tensor as the file has it."""

    name: str
    shape: Shape
    dtype: str
    """The schema's name in lower case, which for numbers is NumPy's too."""
    data: memoryview | None
    scales: Array
    zero_points: Array
    axis: int
    blocks: Blocks | None
    sparsity: Sparsity | None
    variable: bool
    signature: Shape
    """The shape with -1 for each open size. It may be empty if none is open."""
    has_rank: bool
    """Whether an empty shape is a scalar's. Old files never say so."""


@dataclass(frozen=True)
class OperatorRecord:
    """An operator as the file has it."""

    kind: str
    inputs: tuple[int, ...]
    """Tensor numbers, with -1 for an input that is left out."""
    outputs: tuple[int, ...]
    options: Options
    intermediates: tuple[int, ...]
    custom_options: memoryview

    @property
    def name(self) -> str:
        """A custom operator's own name, or else the kind."""
        return self.kind.removeprefix(_CUSTOM)


@dataclass(frozen=True)
class Subgraph:
    """A subgraph as the file has it. Its inputs and outputs are numbers of its tensors."""

    tensors: list[TensorRecord]
    operators: list[OperatorRecord]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Signature(NamedTuple):
    """An entry point: a subgraph, and names for its tensors."""

    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class ModelRecord(NamedTuple):
    """A TFLite file as plain records."""

    subgraphs: list[Subgraph]
    signatures: list[Signature]


@contextmanager
def _model(data: bytes) -> Generator[Table]:
    try:
        yield Table("Model", data, follow(data, 0))
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise NpucError("the TFLite file is truncated or corrupt") from None


def read_schema(data: bytes) -> ModelRecord:
    """The records of a TFLite file. A damaged one raises `NpucError`."""
    with _model(data) as model:
        version = model.number("version", "I")
        require(version == 3, f"it has TFLite schema version {version}; npuc reads 3")
        notes = [x.text("name") for x in model.tables("metadata", "Metadata")]
        require(
            "COMPRESSION_METADATA" not in notes,
            "its weights are compressed for TFLite Micro (COMPRESSION_METADATA); "
            "give the model from before compression",
        )
        kinds = list(map(_operator_kind, model.tables("operator_codes", "OperatorCode")))
        buffers = [_bytes(x, "data", "offset", "size") for x in model.tables("buffers", "Buffer")]
        subgraphs = [_subgraph(x, kinds, buffers) for x in model.tables("subgraphs", "SubGraph")]
        signatures = list(map(_signature, model.tables("signature_defs", "SignatureDef")))
    require(subgraphs, "the TFLite file holds no graph")
    return ModelRecord(subgraphs, signatures)


def read_metadata(data: bytes) -> dict[str, memoryview]:
    """The content of each entry, by its name."""
    with _model(data) as model:
        buffers = model.tables("buffers", "Buffer")
        entries = model.tables("metadata", "Metadata")
        return {
            x.text("name"): _bytes(buffers[x.number("buffer", "I")], "data", "offset", "size")
            or memoryview(b"")
            for x in entries
        }


def custom_operators(data: bytes) -> set[str]:
    """The names of those that the file's graphs use. It reads no tensor."""
    with _model(data) as model:
        kinds = list(map(_operator_kind, model.tables("operator_codes", "OperatorCode")))
        graphs = model.tables("subgraphs", "SubGraph")
        operators = (x for graph in graphs for x in graph.tables("operators", "Operator"))
        used = {kinds[x.number("opcode_index", "I")] for x in operators}
    return {kind.removeprefix(_CUSTOM) for kind in used if kind.startswith(_CUSTOM)}


@cache
def _members(enumeration: str) -> dict[int, str]:
    members: dict[str, int] = generated_class(enumeration).__dict__
    names = {value: name for name, value in members.items() if not name.startswith("_")}
    return names | _NEWER.get(enumeration, {})


def member(enumeration: str, number: int) -> str:
    """The name of an enumeration's member, or nothing if it is unknown."""
    return _members(enumeration).get(number, "")


@cache
def member_number(enumeration: str, name: str) -> int:
    numbers = {known: number for number, known in _members(enumeration).items()}
    require(name in numbers, f"npuc does not know the {enumeration} {name}")
    return numbers[name]


def _operator_kind(code: Table) -> str:
    """Writers fill the old field, the new one or both, and the other is then 0 or 127."""
    number = max(code.number("builtin_code", "i"), code.number("deprecated_builtin_code", "b"))
    name = member("BuiltinOperator", number) or f"builtin operator {number}"
    return _CUSTOM + code.text("custom_code") if name == "CUSTOM" else name


def _bytes(table: Table, inside: str, offset: str, size: str) -> memoryview | None:
    """Large models keep weights and custom options after the flatbuffer."""
    if len(vector := table.vector(inside, np.uint8)):
        return vector.data
    start, length = table.number(offset, "Q"), table.number(size, "Q")
    if start <= 1:
        return None
    if start + length > len(table.data):
        raise ValueError
    return memoryview(table.data)[start : start + length]


def _signature(table: Table) -> Signature:
    inputs, outputs = (
        {x.text("name"): x.number("tensor_index", "I") for x in table.tables(side, "TensorMap")}
        for side in ("inputs", "outputs")
    )
    key, subgraph = table.text("signature_key"), table.number("subgraph_index", "I")
    return Signature(key, subgraph, inputs, outputs)


def _subgraph(table: Table, kinds: list[str], buffers: Buffers) -> Subgraph:
    if (length := len(table.vector("operators", np.uint32))) > MAX_OPERATORS:
        raise NpucError(f"it has {length:,} operators; the limit is {MAX_OPERATORS:,}")
    tensors = [_tensor(tensor, buffers) for tensor in table.tables("tensors", "Tensor")]
    operators = [_operator(operator, kinds) for operator in table.tables("operators", "Operator")]
    subgraph = Subgraph(tensors, operators, table.integers("inputs"), table.integers("outputs"))
    needed, optional = [*subgraph.inputs, *subgraph.outputs], list[int]()
    for operator in operators:
        needed += (*operator.outputs, *operator.intermediates)
        optional += operator.inputs
    needed += [number for number in optional if number != -1]
    if not all(0 <= number < len(tensors) for number in needed):
        raise IndexError
    constants = {n for n, tensor in enumerate(tensors) if tensor.data and not tensor.blocks}
    for tensor in tensors:
        if blocks := tensor.blocks:
            parts = blocks[:1] if blocks.zero_points == -1 else blocks[:2]
            require(
                constants.issuperset(parts),
                f"tensor {tensor.name!r}: its blocks need constant scales and zero points",
            )
    return subgraph


def _operator(table: Table, kinds: list[str]) -> OperatorRecord:
    kind, options = kinds[table.number("opcode_index", "I")], NO_OPTIONS
    for field, union in (
        ("builtin_options", "BuiltinOptions"),
        ("builtin_options_2", "BuiltinOptions2"),
    ):
        number, position = table.number(f"{field}_type", "B"), table.target(field)
        if number and position:
            require(options is NO_OPTIONS, f"{kind} has both builtin_options and builtin_options_2")
            name = member(union, number) or f"{union} {number}"
            options = read_options(name, kind, table.data, position)
    if form := table.number("custom_options_format", "b"):
        raise NpucError(f"{kind} has custom_options_format {form}, which npuc does not know")
    large = "large_custom_options_offset", "large_custom_options_size"
    return OperatorRecord(
        kind,
        table.integers("inputs"),
        table.integers("outputs"),
        options,
        table.integers("intermediates"),
        _bytes(table, "custom_options", *large) or memoryview(b""),
    )


def _tensor(table: Table, buffers: Buffers) -> TensorRecord:
    name, number, code = table.text("name"), table.number("buffer", "I"), table.number("type", "b")
    data, variable = buffers[number] if number else None, bool(table.number("is_variable", "B"))
    with error_context(f"tensor {name!r}"):
        require(
            not table.number("external_buffer", "I"),
            "its data lie in another file (external_buffer); convert it with the weights inside",
        )
        require(not (variable and data), "it is a variable with a buffer, which runtimes refuse")
        coding = table.table("quantization", "QuantizationParameters")
        return TensorRecord(
            name=name,
            shape=table.integers("shape"),
            dtype=member("TensorType", code).lower() or f"type {code}",
            data=data,
            scales=coding.vector("scale", np.float32) if coding else np.zeros(0, np.float32),
            zero_points=coding.vector("zero_point", np.int64) if coding else np.zeros(0, np.int64),
            axis=coding.number("quantized_dimension", "i") if coding else 0,
            blocks=coding and _blocks(coding),
            sparsity=_sparsity(table.table("sparsity", "SparsityParameters")),
            variable=variable,
            signature=table.integers("shape_signature"),
            has_rank=bool(table.number("has_rank", "B")),
        )


def _blocks(coding: Table) -> Blocks | None:
    if not (number := coding.number("details_type", "B")):
        return None
    kind = member("QuantizationDetails", number) or f"QuantizationDetails {number}"
    require(kind == "BlockwiseQuantization", f"it has {kind}, which npuc cannot decode")
    if (table := coding.table("details", kind)) is None:
        raise ValueError
    numbers = [table.number(field, "i") for field in ("scales", "zero_points", "block_size")]
    return Blocks(numbers[0], numbers[1], numbers[2], table.integers("block_shape"))


def _sparsity(table: Table | None) -> Sparsity | None:
    if table is None:
        return None
    levels = list(map(_level, table.tables("dim_metadata", "DimensionMetadata")))
    return Sparsity(table.integers("traversal_order"), table.integers("block_map"), levels)


def _level(table: Table) -> Level:
    form = table.number("format", "b")
    require(form in (0, 1), f"it has the sparse format {form}, which npuc does not know")
    segments = _indices(table, "array_segments") if form else None
    return Level(table.number("dense_size", "i"), segments, _indices(table, "array_indices"))


def _indices(level: Table, field: str) -> Array:
    kind = member("SparseIndexVector", number := level.number(f"{field}_type", "B"))
    require(kind, f"it has the {field}_type {number}, which npuc does not know")
    if not number or (table := level.table(field, kind)) is None:
        return np.zeros(0, np.int32)
    return table.vector("values", kind.removesuffix("Vector").lower())
