"""What TFLite Micro's reference kernels take, and which operators of a file they cannot run."""

from collections import Counter
from collections.abc import Sequence

from ....isa.tflite.schema import TensorRecord, read_schema
from ....kernels import Shape
from ..elementwise import ELEMENTWISE

MOST_JOINED = 10
"""The most operands of one concatenation."""
_TAKEN = {
    "float32": "L2_POOL_2D",
    "float32 int8": """ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE GATHER
        GATHER_ND L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR
        SPACE_TO_BATCH_ND SPACE_TO_DEPTH SVDF""",
    "float32 int8 int16": """AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D
        FULLY_CONNECTED MAX_POOL_2D MEAN RELU RELU6 RESIZE_NEAREST_NEIGHBOR SELECT_V2 SOFTMAX SUM
        TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM""",
    "float32 int8 int16 int32": "ADD MUL PAD PADV2 SPLIT SPLIT_V SUB",
    "float32 int8 int16 int32 bool": "SLICE STRIDED_SLICE",
    "float32 int8 int16 int32 int64 bool": "CONCATENATION",
    "float32 int8 int16 int32 uint32 bool": "CAST",
    "float32 int8 uint8 int16 int32": "QUANTIZE",
    "int8 uint8 int16": "DEQUANTIZE",
    "bool": "REDUCE_ALL",
    "": """ASSIGN_VARIABLE BROADCAST_ARGS BROADCAST_TO CALL_ONCE DYNAMIC_UPDATE_SLICE
        EMBEDDING_LOOKUP EXPAND_DIMS FILL IF PACK READ_VARIABLE RESHAPE REVERSE_V2 SHAPE SQUEEZE
        UNPACK VAR_HANDLE WHILE ZEROS_LIKE CIRCULAR_BUFFER TFLite_Detection_PostProcess""",
}
_TYPES = {kind: types.split() for types, kinds in _TAKEN.items() for kind in kinds.split()}
"""The types of data that each operator takes. Empty where the type is not checked."""
_TYPES.update(
    {kind: builtin.micro.split() for kind, builtin in ELEMENTWISE.items() if builtin.micro}
)
_CONVERSIONS = {
    "CAST": dict.fromkeys(_TYPES["CAST"], " ".join(_TYPES["CAST"])),
    "QUANTIZE": {"float32": "int8 int16", "int16": "int8 int16 int32", "uint8": "int8"},
    "ARG_MAX": dict.fromkeys(_TYPES["ARG_MAX"], "int32"),
    "ARG_MIN": dict.fromkeys(_TYPES["ARG_MIN"], "int32"),
}
"""The result types for each operand type, where Micro has fewer than LiteRT."""
_DATA = {"SELECT_V2": 1, "SPLIT": 1, "TRANSPOSE_CONV": 2}
"""Which operand is the data, if not the first."""
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "BATCH_MATMUL")
_MOST_AXES = 6
_AXES = {"STRIDED_SLICE": 4, "PRELU": 4} | dict.fromkeys(
    ("BATCH_MATMUL", "BROADCAST_TO", "PAD", "PADV2", "SLICE", "TRANSPOSE"), 5
)
_BROADCAST_AXES = {"SELECT_V2": 5} | {kind: builtin.axes for kind, builtin in ELEMENTWISE.items()}


def takes(kind: str, dtype: str) -> bool:
    return kind in _TYPES and dtype in (_TYPES[kind] or [dtype])


def most_axes(kind: str, operands: Sequence[Shape]) -> int:
    limits = _AXES | _BROADCAST_AXES if len(set(operands)) > 1 else _AXES
    return limits.get(kind, _MOST_AXES)


def _fault(
    kind: str, operands: Sequence[TensorRecord], results: Sequence[TensorRecord]
) -> str | None:
    if kind not in _TYPES:
        return kind
    if not _TYPES[kind] and kind != "BROADCAST_TO":
        return None
    x, second, y = operands[_DATA.get(kind, 0)].dtype, operands[:2][-1].dtype, results[0].dtype
    rank = max(len(tensor.shape) for tensor in (*operands, *results))
    if not takes(kind, x):
        return f"{kind} of {x}"
    if y not in _CONVERSIONS.get(kind, {}).get(x, y).split():
        return f"{kind} from {x} to {y}"
    if kind in _WEIGHTED and x == "float32" != second:
        return f"{kind} of float32 with {second} weights"
    if (kind, x, operands[-1].dtype) == ("TRANSPOSE_CONV", "int16", "int32"):
        return f"{kind} of int16 with an int32 bias"  # It misreads that as int64, without an error.
    if kind in ("GATHER", "GATHER_ND") and second != "int32":
        return f"{kind} with {second} indices"
    if rank > most_axes(kind, [tensor.shape for tensor in operands]):
        return f"{kind} in {rank} dimensions"
    return None


def beyond_micro(model: bytes) -> dict[str, int]:
    """Each form of operator in the file that Micro cannot run, and how often it occurs."""
    found = Counter[str]()
    for subgraph in read_schema(model).subgraphs:
        for op in subgraph.operators:
            sides = ([subgraph.tensors[n] for n in x if n >= 0] for x in (op.inputs, op.outputs))
            if fault := _fault(op.name, *sides):
                found[fault] += 1
    return dict(found)
