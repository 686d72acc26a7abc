"""The tables of a TFLite flatbuffer, by the names of their fields.

The `tflite` package's classes are not used for these: they are older than LiteRT's schema, and
cannot tell that a file sets a field which they lack.
"""

import struct
from typing import Any

import numpy as np

from ...kernels import Array
from ...support.errors import NpucError
from ...support.limits import MAX_OPERATORS

_LAYOUTS = {
    "Model": """version operator_codes subgraphs description buffers metadata_buffer metadata
        signature_defs external_buffer_groups external_buffers""",
    "OperatorCode": "deprecated_builtin_code custom_code version builtin_code",
    "SubGraph": "tensors inputs outputs operators name debug_metadata_index",
    "Operator": """opcode_index inputs outputs builtin_options_type builtin_options custom_options
        custom_options_format mutating_variable_inputs intermediates large_custom_options_offset
        large_custom_options_size builtin_options_2_type builtin_options_2 debug_metadata_index""",
    "Tensor": """shape type buffer name quantization is_variable sparsity shape_signature has_rank
        variant_tensors external_buffer""",
    "Buffer": "data offset size",
    "QuantizationParameters": "min max scale zero_point details_type details quantized_dimension",
    "BlockwiseQuantization": "scales zero_points block_size block_shape",
    "SparsityParameters": "traversal_order block_map dim_metadata",
    "DimensionMetadata": """format dense_size array_segments_type array_segments array_indices_type
        array_indices""",
    "Int32Vector": "values",
    "Uint16Vector": "values",
    "Uint8Vector": "values",
    "Metadata": "name buffer",
    "SignatureDef": "inputs outputs signature_key deprecated_tag subgraph_index",
    "TensorMap": "name tensor_index",
}
FIELDS = {kind: layout.split() for kind, layout in _LAYOUTS.items()}
"""Each table's fields, in the order of their slots."""

HARMLESS = {
    "Model.description": "it is a comment",
    "Model.metadata_buffer": "it has no names, so no runtime can act on it",
    "Model.external_buffer_groups": "a tensor that uses one is refused",
    "Model.external_buffers": "a tensor that uses one is refused",
    "Metadata.buffer": "the one kind of metadata that changes results is refused by its name",
    "OperatorCode.version": "it follows from the operator's options and types, which are read",
    "SubGraph.name": "it is for debugging",
    "SubGraph.debug_metadata_index": "it is for debugging",
    "Operator.debug_metadata_index": "it is for debugging",
    "Operator.mutating_variable_inputs": "runtimes go by Tensor.is_variable",
    "Tensor.variant_tensors": "only foreign operators take variants, and they get it unchanged",
    "QuantizationParameters.min": "it is for conversion back to TensorFlow",
    "QuantizationParameters.max": "it is for conversion back to TensorFlow",
}
"""The fields that are not read, and why none can change a result."""

_MAX_SLOTS = 256


def field_places(data: bytes, position: int) -> dict[int, int]:
    """Where each field that a table has lies, by the number of its slot."""
    vtable: int = position - struct.unpack_from("<i", data, position)[0]
    slots: int = struct.unpack_from("<H", data, vtable)[0] // 2 - 2
    if vtable < 0 or not 0 <= slots <= _MAX_SLOTS:
        raise ValueError
    offsets = struct.unpack_from(f"<{slots}H", data, vtable + 4)
    return {slot: position + offset for slot, offset in enumerate(offsets) if offset}


def follow(data: bytes, place: int) -> int:
    return place + struct.unpack_from("<I", data, place)[0]


class Table:
    """A flatbuffer table. Reading a damaged one raises `struct.error` or `ValueError`."""

    def __init__(self, kind: str, data: bytes, position: int) -> None:
        names, places = FIELDS[kind], field_places(data, position)
        if (last := max(places, default=0)) >= len(names):
            raise NpucError(
                f"its {kind} table sets field {last}, which npuc does not know; "
                "the file is corrupt, or from a newer TFLite"
            )
        self.data, self.places = data, {names[slot]: place for slot, place in places.items()}

    def number(self, field: str, form: str) -> int:
        """`form` is the letter that `struct` has for its type."""
        place = self.places.get(field)
        return struct.unpack_from(f"<{form}", self.data, place)[0] if place else 0

    def target(self, field: str) -> int | None:
        """The position of the table or vector that the field points to."""
        place = self.places.get(field)
        return place and follow(self.data, place)

    def vector(self, field: str, dtype: Any) -> Array:
        if (start := self.target(field)) is None:
            return np.zeros(0, dtype)
        return np.frombuffer(
            self.data, dtype, *struct.unpack_from("<I", self.data, start), start + 4
        )

    def integers(self, field: str) -> tuple[int, ...]:
        if len(vector := self.vector(field, np.int32)) > MAX_OPERATORS:
            raise ValueError
        return tuple(vector.tolist())

    def text(self, field: str) -> str:
        return self.vector(field, np.uint8)[:4096].tobytes().decode(errors="replace")

    def table(self, field: str, kind: str) -> "Table | None":
        position = self.target(field)
        return None if position is None else Table(kind, self.data, position)

    def tables(self, field: str, kind: str) -> list["Table"]:
        offsets, first = self.vector(field, np.uint32), (self.target(field) or 0) + 4
        if len(offsets) > 5 * MAX_OPERATORS:
            raise ValueError
        return [Table(kind, self.data, first + 4 * i + n) for i, n in enumerate(offsets.tolist())]
