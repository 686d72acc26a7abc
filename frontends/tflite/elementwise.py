"""TFLite's element-wise operators. One row serves the reader and the writer."""

from dataclasses import dataclass, field

from ...dialects import graph
from ..reader import OperatorRow
from .node import BYTE_CODES, FLOAT, NUMBERS


@dataclass(frozen=True)
class Builtin(OperatorRow):
    forms: tuple[str, ...]
    """What it takes in LiteRT. A function that `kernels.tables` has also takes codes."""
    micro: str = ""
    """The types that it takes in TFLite Micro. Empty if Micro lacks the operator."""
    versions: dict[str, int] = field(default_factory=dict[str, int])
    """The version that came with each feature, as in `writing/versions.py`."""
    axes: int = 6
    """The most axes over which it broadcasts."""


_BOOL, _TO_8, _TO_16 = ("bool",), "float32 int8", "float32 int8 int16"
_ORDERED, _ANY = "float32 int8 int32 int64", "float32 int8 int32 int64 bool"
_INT8, _BYTES, _CODES = {"int8": 2}, {"int8": 2, "uint8": 2}, {"int8": 2, "int16": 3}
_BOTH, _PICKED = {"int8": 2, "int16": 2}, {"int8": 2, "broadcast in 5-D": 3, "int16": 4}

ELEMENTWISE = {
    "ABS": Builtin("abs", NUMBERS, _TO_16, _BYTES | {"int16": 3, "plain int16": 4, "int32": 5}),
    "BITWISE_XOR": Builtin(
        graph.BitwiseXorOp, ("int8", "uint8", "int16", "uint16", "int32", "uint32"), axes=4
    ),
    "CEIL": Builtin("ceil", FLOAT, "float32"),
    "COS": Builtin("cos", FLOAT, "float32"),
    "DIV": Builtin("div", NUMBERS, f"{_TO_8} int32", {"broadcast in 5-D": 2}, axes=5),
    "ELU": Builtin("elu", FLOAT, _TO_8),
    "EQUAL": Builtin("equal", NUMBERS, _ANY, _INT8 | {"int16": 5}, axes=4),
    "EXP": Builtin("exp", FLOAT, "float32", _BOTH),
    "FLOOR": Builtin("floor", FLOAT, "float32"),
    "FLOOR_DIV": Builtin("floor_div", NUMBERS, "float32", {"float32": 2, "int8": 3, "int16": 3}, 4),
    "FLOOR_MOD": Builtin("mod", NUMBERS, "float32", _BOTH, axes=4),
    "GELU": Builtin("gelu", FLOAT, versions=_BYTES),
    "GREATER": Builtin("greater", NUMBERS, _ORDERED, _INT8, axes=4),
    "GREATER_EQUAL": Builtin("greater_equal", NUMBERS, _ORDERED, _CODES, axes=4),
    "HARD_SWISH": Builtin("hard_swish", FLOAT, _TO_8),
    "LEAKY_RELU": Builtin("leaky_relu", FLOAT, _TO_16, {"int16": 2}),
    "LESS": Builtin("less", NUMBERS, _ORDERED, _CODES, axes=4),
    "LESS_EQUAL": Builtin("less_equal", NUMBERS, _ORDERED, _INT8, axes=4),
    "LOG": Builtin("log", FLOAT, "float32", _BOTH),
    "LOGICAL_AND": Builtin("and", _BOOL, "bool", axes=4),
    "LOGICAL_NOT": Builtin("not", _BOOL, "bool"),
    "LOGICAL_OR": Builtin("or", _BOOL, "bool", axes=4),
    "LOGISTIC": Builtin("sigmoid", FLOAT, _TO_16, _CODES),
    "MAXIMUM": Builtin("max", NUMBERS, f"{_TO_16} int32 int64", _PICKED, axes=5),
    "MINIMUM": Builtin("min", NUMBERS, f"{_TO_16} int32 int64", _PICKED, axes=5),
    "NEG": Builtin("neg", NUMBERS, "float32"),
    "NOT_EQUAL": Builtin("not_equal", NUMBERS, _ANY, _INT8 | {"int16": 4}, axes=4),
    "POW": Builtin("pow", NUMBERS),
    "PRELU": Builtin("prelu", (*FLOAT, *BYTE_CODES), _TO_16, axes=4),
    "ROUND": Builtin("round", FLOAT, "float32"),
    "RSQRT": Builtin("rsqrt", FLOAT, _TO_16, _CODES),
    "SIGN": Builtin("sign", NUMBERS, versions={"int32": 2}),
    "SIN": Builtin("sin", FLOAT, "float32"),
    "SQRT": Builtin("sqrt", FLOAT, "float32", _BOTH),
    "SQUARE": Builtin("square", NUMBERS, "float32"),
    "SQUARED_DIFFERENCE": Builtin(
        "squared_difference", (*NUMBERS, "quantised int8"), f"{_TO_16} int32", _INT8, axes=4
    ),
    "TANH": Builtin("tanh", FLOAT, _TO_16, _CODES),
}
