"""A TFLite file as plain records, and their flatbuffer."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....dialects.tensors import Quant
from ....isa.tflite.options import generated_class, generated_module
from ....isa.tflite.schema import Signature, member_number
from ....kernels import Shape
from ....support.errors import NpucError
from ....support.limits import MAX_FILE_BYTES

flatbuffers: Any = importlib.import_module("flatbuffers")

_WEIGHT_ALIGNMENT = 16
"""Microcontrollers read weights in place."""

Pack = Callable[[Any], int]
"""Adds a table of LiteRT's schema to a builder."""


@dataclass
class TensorEntry:
    """A tensor to write. It is a constant if it has data."""

    name: str
    shape: Shape
    dtype: str
    quant: Quant | None = None
    data: bytes = b""
    variable: bool = False
    signature: Shape = ()
    blocks: Pack | None = None
    """The blockwise quantisation, in place of `quant`."""
    sparsity: Pack | None = None


@dataclass
class OperatorEntry:
    """An operator to write. It names tensors by their numbers in its subgraph."""

    kind: str
    inputs: Sequence[int]
    outputs: Sequence[int]
    version: int = 1
    table: str = ""
    options: dict[str, Any] | Pack = field(default_factory=dict[str, Any])
    """The fields of the table, or what packs it."""
    intermediates: Sequence[int] = ()
    custom_code: str = ""
    custom_options: bytes = b""


@dataclass
class SubgraphEntry:
    """A subgraph to write."""

    name: str
    tensors: list[TensorEntry] = field(default_factory=list[TensorEntry])
    operators: list[OperatorEntry] = field(default_factory=list[OperatorEntry])
    inputs: list[int] = field(default_factory=list[int])
    outputs: list[int] = field(default_factory=list[int])

    def add(self, tensor: TensorEntry) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def handle(self, variable: str) -> int:
        """Add a tensor that stands for a resource variable."""
        handle = self.add(TensorEntry(f"{variable}/handle", (), "resource"))
        options = {"Container": "", "SharedName": variable}
        self.operators.append(
            OperatorEntry("VAR_HANDLE", [], [handle], 1, "VarHandleOptions", options)
        )
        return handle

    def call_once(self, initialiser: int) -> None:
        """Start the first run with that subgraph."""
        options = {"InitSubgraphIndex": initialiser}
        self.operators.insert(0, OperatorEntry("CALL_ONCE", [], [], 1, "CallOnceOptions", options))


def pack(
    subgraphs: Sequence[SubgraphEntry], signature: Signature, metadata: Mapping[str, bytes] = {}
) -> bytes:
    """The TFLite file that holds these subgraphs."""
    weights = {tensor.data for subgraph in subgraphs for tensor in subgraph.tensors}
    if (size := sum(map(len, weights))) > MAX_FILE_BYTES * 0.99:
        raise NpucError(f"its weights take {size:,} bytes, and a flatbuffer holds under 2 GiB")
    return _Packer(size).model(subgraphs, signature, metadata)


class _Packer:
    def __init__(self, size: int) -> None:
        self.builder = flatbuffers.Builder(size + 4096)
        self.buffers = {b"": 0}
        self.codes: dict[tuple[str, str, int], int] = {}

    def table(self, kind: str, /, **fields: Any) -> int:
        """Text and arrays are packed first, and None is left out."""
        for key, value in fields.items():
            if isinstance(value, str):
                fields[key] = self.builder.CreateString(value, errors="replace")
            elif isinstance(value, np.ndarray):
                fields[key] = self.builder.CreateNumpyVector(value)
        module = generated_module(kind)
        getattr(module, f"{kind}Start")(self.builder)
        for key, value in fields.items():
            if value is not None:
                getattr(module, f"{kind}Add{key}")(self.builder, value)
        return getattr(module, f"{kind}End")(self.builder)

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def model(
        self,
        subgraphs: Sequence[SubgraphEntry],
        signature: Signature,
        metadata: Mapping[str, bytes],
    ) -> bytes:
        graphs = self.tables(list(map(self._subgraph, subgraphs)))
        codes = self.tables([self._code(*key) for key in self.codes])
        entries = [
            self.table("Metadata", Name=name, Buffer=self.buffers.setdefault(x, len(self.buffers)))
            for name, x in metadata.items()
        ]
        buffers = self.tables(list(map(self._buffer, self.buffers)))
        root = self.table(
            "Model",
            Version=3,
            Description="npuc",
            Subgraphs=graphs,
            OperatorCodes=codes,
            Buffers=buffers,
            Metadata=self.tables(entries) if entries else None,
            SignatureDefs=self.tables([self._signature(signature)]),
        )
        self.builder.Finish(root, file_identifier=b"TFL3")
        return bytes(self.builder.Output())

    def _signature(self, signature: Signature) -> int:
        inputs, outputs = (
            self.tables([self.table("TensorMap", Name=x, TensorIndex=n) for x, n in side.items()])
            for side in (signature.inputs, signature.outputs)
        )
        return self.table(
            "SignatureDef", SignatureKey=signature.key, Inputs=inputs, Outputs=outputs
        )

    def _buffer(self, data: bytes) -> int:
        self.builder.Prep(_WEIGHT_ALIGNMENT, len(data))
        return self.table("Buffer", Data=self.builder.CreateByteVector(data) if data else None)

    def _code(self, kind: str, custom: str, version: int) -> int:
        number = member_number("BuiltinOperator", kind)
        return self.table(
            "OperatorCode",
            BuiltinCode=number,
            DeprecatedBuiltinCode=min(number, 127),
            CustomCode=custom or None,
            Version=version,
        )

    def _subgraph(self, subgraph: SubgraphEntry) -> int:
        return self.table(
            "SubGraph",
            Name=subgraph.name,
            Tensors=self.tables(list(map(self._tensor, subgraph.tensors))),
            Operators=self.tables(list(map(self._operator, subgraph.operators))),
            Inputs=np.array(subgraph.inputs, np.int32),
            Outputs=np.array(subgraph.outputs, np.int32),
        )

    def _tensor(self, tensor: TensorEntry) -> int:
        quantization = tensor.quant and self.table(
            "QuantizationParameters",
            Scale=tensor.quant.scales.astype(np.float32),
            ZeroPoint=np.resize(
                np.array(tensor.quant.zero_points, np.int64), len(tensor.quant.scales)
            ),
            QuantizedDimension=tensor.quant.axis,
        )
        return self.table(
            "Tensor",
            Name=tensor.name,
            Shape=np.array(tensor.shape, np.int32),
            ShapeSignature=np.array(tensor.signature, np.int32) if tensor.signature else None,
            Type=member_number("TensorType", tensor.dtype.upper()),
            Buffer=self.buffers.setdefault(tensor.data, len(self.buffers)),
            Quantization=tensor.blocks(self.builder) if tensor.blocks else quantization,
            Sparsity=tensor.sparsity and tensor.sparsity(self.builder),
            IsVariable=tensor.variable,
            HasRank=True,
        )

    def _operator(self, op: OperatorEntry) -> int:
        options = None
        if callable(op.options):
            options = op.options(self.builder)
        elif op.table:
            options = self.table(op.table, **op.options)
        code = op.kind, op.custom_code, op.version
        first = hasattr(generated_class("BuiltinOptions"), op.table)
        union = "BuiltinOptions" if first else "BuiltinOptions2"
        return self.table(
            "Operator",
            OpcodeIndex=self.codes.setdefault(code, len(self.codes)),
            Inputs=np.array(op.inputs, np.int32),
            Outputs=np.array(op.outputs, np.int32),
            Intermediates=np.array(op.intermediates, np.int32) if op.intermediates else None,
            **{f"{union}Type": member_number(union, op.table or "NONE"), union: options},
            CustomOptions=np.frombuffer(op.custom_options, np.uint8) if op.custom_options else None,
        )
