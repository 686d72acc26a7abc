"""The types that LiteRT's kernels lack. A file with such an operator would load nowhere."""

_LACKING = {
    "float64": """CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOG_SOFTMAX LOGISTIC
        RESIZE_BILINEAR ROUND RSQRT SIN SOFTMAX SQRT TANH""",
    "uint64": "CAST",
    "float64 uint64": "MUL",
    "float64 int64 uint64": "RESIZE_NEAREST_NEIGHBOR",
    "float64 uint16 uint64": "CONCATENATION",
    "float16 uint32 uint64": "SIGN",
    "float64 uint32 uint64": "ADD EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NEG NOT_EQUAL",
    "float64 uint16 uint32 uint64": "GATHER GATHER_ND MAXIMUM MINIMUM PAD PADV2",
    "float16 float64 uint32 uint64": "ABS FLOOR_MOD MEAN REDUCE_PROD SQUARE SUB SUM",
    "float16 float64 uint16 uint32 uint64": "REDUCE_MAX REDUCE_MIN SPLIT_V",
    "float16 float64 uint32 int64 uint64": "ARG_MAX ARG_MIN",
    "float16 float64 uint16 uint32 uint64 bool": "DEPTH_TO_SPACE SPACE_TO_DEPTH TOPK_V2",
    "float16 float64 uint16 int32 uint32 int64 uint64": "AVERAGE_POOL_2D MAX_POOL_2D",
}
_BY_KIND = {kind: types.split() for types, kinds in _LACKING.items() for kind in kinds.split()}


def takes(kind: str, dtype: str) -> bool:
    return dtype not in _BY_KIND.get(kind, ())
