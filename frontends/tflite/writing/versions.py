"""The version of each operator, by which an older runtime knows that it cannot run the file.

The facts are those of TensorFlow's op_version.cc: each version came with a feature, and an operator
has the version of the latest that it uses.
"""

from collections.abc import Sequence

import numpy as np

from ..elementwise import ELEMENTWISE
from .packing import OperatorEntry, TensorEntry

_INT8 = {"int8": 2}
_CODES = {"int8": 2, "int16": 3}
_BYTES = {"int8": 2, "uint8": 2}
_CASTS = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5}
_SAME_FOR = {
    "ARG_MAX ARG_MIN": _INT8 | {"bool": 3},
    "AVERAGE_POOL_2D BATCH_MATMUL MAX_POOL_2D MEAN MIRROR_PAD": _CODES,
    "REDUCE_MAX REDUCE_MIN RELU6 SOFTMAX TOPK_V2": _CODES,
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": _INT8 | {"int16": 4},
    "DEPTH_TO_SPACE L2_NORMALIZATION LOG_SOFTMAX SPACE_TO_DEPTH SPLIT_V SUM": _INT8,
    "REDUCE_PROD": {"int8": 2, "int16": 2},
    "PAD PADV2": _CODES | {"5-D": 4, "bool": 5},
}
_VERSIONS: dict[str, dict[str, int]] = {
    **{kind: features for kinds, features in _SAME_FOR.items() for kind in kinds.split()},
    **{kind: builtin.versions for kind, builtin in ELEMENTWISE.items()},
    "ADD": _CODES | {"int64": 4, "plain int16": 5, "float16": 6},
    "BROADCAST_TO": {"any": 2, "int8": 3, "int16": 3},
    "CAST": _CASTS | {f"to {dtype}": version for dtype, version in _CASTS.items()},
    "CONCATENATION": _CODES | {"uint32": 4, "float16": 6},
    "CONV_2D": {
        "hybrid": 2, "int8": 3, "hybrid by channel": 5, "groups": 6, "by int4": 7, "int16": 8,
    },
    "DEPTHWISE_CONV_2D": {
        "dilation": 2, "int8": 3, "hybrid": 4, "int16": 5, "hybrid by channel": 6,
    },
    "DEQUANTIZE": _CODES | {"float16": 3},
    "FULLY_CONNECTED": {
        "hybrid": 3, "int8": 4, "AsymmetricQuantizeInputs": 9, "by int4": 10, "int16": 11,
        "hybrid by channel": 12,
    },
    "GATHER": _INT8 | {"bool": 3, "int16": 4, "BatchDims": 5, "by int16": 6},
    "GATHER_ND": {"int16": 3, "by int16": 4, "bool": 5},
    "MUL": _INT8 | {
        "gain": 3, "int16": 4, "int64": 5, "plain int16": 7, "uint32": 7, "float16": 8,
    },
    "QUANTIZE": {"to int16": 2},
    "RELU": _BYTES | {"int16": 3},
    "RESIZE_BILINEAR": _INT8 | {"HalfPixelCenters": 3, "int16": 4},
    "RESIZE_NEAREST_NEIGHBOR": _INT8 | {"AlignCorners": 3, "HalfPixelCenters": 3, "int16": 4},
    "SLICE": _INT8 | {"int16": 4, "5-D": 5, "uint32": 6, "float16": 8},
    "STRIDED_SLICE": _INT8 | {"bool": 3, "5-D": 4, "uint32": 7},
    "SUB": _INT8 | {"broadcast in 5-D": 3, "int64": 4, "int16": 5},
    "TRANSPOSE": _INT8 | {"bool": 3, "5-D": 4, "int16": 5, "6-D": 6, "7-D": 8, "float16": 9},
    "TRANSPOSE_CONV": {"any": 3, "FusedActivationFunction": 4},  # It always has a bias here.
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {"hybrid": 2, "int16": 5},
}  # fmt: skip
"""A type is the first operand's, a rank the least, and a name in capitals an option that is set."""


def _features(op: OperatorEntry, operands: Sequence[TensorEntry], y: TensorEntry) -> set[str]:
    x, second = operands[0], operands[:2][-1]
    options = {} if callable(op.options) else op.options
    hybrid = (x.dtype, second.dtype) == ("float32", "int8")
    scales = [tensor.quant.scale for tensor in (x, second, y) if tensor.quant]
    present = {
        "broadcast in 5-D": x.shape != second.shape and len(y.shape) > 4,
        "dilation": any(options.get(f"Dilation{axis}Factor", 1) > 1 for axis in "HW"),
        "gain": len(scales) == 3 and np.float32(scales[0] * scales[1]) >= scales[2],
        "groups": x.shape[3:] != second.shape[3:],
        "hybrid": hybrid,
        "hybrid by channel": hybrid and second.quant and second.quant.axis is not None,
        f"plain {x.dtype}": not x.quant,
    }
    ranks = (f"{rank}-D" for rank in range(len(x.shape) + 1))
    always = "any", x.dtype, f"by {second.dtype}", f"to {y.dtype}", *ranks
    return {*always, *(name for name, value in (present | options).items() if value)}


def version_of(op: OperatorEntry, tensors: Sequence[TensorEntry]) -> int:
    if op.kind not in _VERSIONS:
        return 1
    used = _features(op, [tensors[n] for n in op.inputs if n >= 0], tensors[op.outputs[0]])
    return max((n for feature, n in _VERSIONS[op.kind].items() if feature in used), default=1)
