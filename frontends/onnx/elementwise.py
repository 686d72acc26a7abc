"""ONNX's element-wise operators. One row serves the reader and the writer."""

from dataclasses import dataclass

from ...dialects import graph
from ..reader import OperatorRow


@dataclass(frozen=True)
class Operator(OperatorRow):
    coefficients: tuple[tuple[str, float], ...] = ()
    """The attributes that are the function's `alpha` and `beta`, with their defaults."""
    lacking: str = ""
    """The types that ONNX allows for it, but that onnxruntime has no kernel for."""


ELEMENTWISE = {
    "Abs": Operator("abs"),
    "Acos": Operator("acos", lacking="float64"),
    "Add": Operator(graph.AddOp),
    "And": Operator("and"),
    "Asin": Operator("asin", lacking="float64"),
    "Atan": Operator("atan", lacking="float64"),
    "BitwiseXor": Operator(graph.BitwiseXorOp),
    "Ceil": Operator("ceil"),
    "Cos": Operator("cos"),
    "Cosh": Operator("cosh", lacking="float64"),
    "Div": Operator("div"),
    "Elu": Operator("elu", (("alpha", 1.0),), "float64"),
    "Equal": Operator("equal"),
    "Erf": Operator("erf", lacking="float64"),
    "Exp": Operator("exp"),
    "Floor": Operator("floor"),
    "Greater": Operator("greater"),
    "GreaterOrEqual": Operator("greater_equal"),
    "HardSigmoid": Operator("hard_sigmoid", (("alpha", 0.2), ("beta", 0.5)), "float64"),
    "HardSwish": Operator("hard_swish"),
    "LeakyRelu": Operator("leaky_relu", (("alpha", 0.01),), "float64"),
    "Less": Operator("less"),
    "LessOrEqual": Operator("less_equal"),
    "Log": Operator("log"),
    "Max": Operator("max", lacking="bool int16 uint16"),
    "Min": Operator("min", lacking="bool int16 uint16"),
    "Mish": Operator("mish"),
    "Mul": Operator(graph.MulOp),
    "Neg": Operator("neg"),
    "Not": Operator("not"),
    "Or": Operator("or"),
    "PRelu": Operator("prelu", lacking="int32 uint32 int64 uint64 float64"),
    "Pow": Operator("pow", lacking="int8 uint8 int16 uint16 uint32 uint64"),
    "Reciprocal": Operator("reciprocal"),
    "Round": Operator("round"),
    "Selu": Operator(
        "selu", (("alpha", 1.6732632423543772), ("gamma", 1.0507009873554805)), "float64"
    ),
    "Sigmoid": Operator("sigmoid"),
    "Sign": Operator("sign"),
    "Sin": Operator("sin"),
    "Sinh": Operator("sinh", lacking="float64"),
    "Softplus": Operator("softplus", lacking="float64"),
    "Softsign": Operator("softsign", lacking="float64"),
    "Sqrt": Operator("sqrt"),
    "Sub": Operator(graph.SubOp),
    "Tan": Operator("tan", lacking="float64"),
    "Tanh": Operator("tanh"),
    "Xor": Operator("xor"),
}
