"""Element-wise functions of real numbers, plain integers and booleans."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.errors import NpucError, unknown
from .base import Array, Spec, require, require_spec
from .elementwise import Elementwise
from .real import Real, require_float
from .rounding import INTEGERS


def _erf(x: Array) -> Array:
    """In float64. Python's own is slow, but importing SciPy takes longer than a small tensor."""
    if x.size > 1 << 16:
        from scipy.special import erf

        return erf(x.astype(np.float64)).astype(x.dtype)
    values = np.fromiter(map(math.erf, x.reshape(-1).tolist()), np.float64, x.size)
    return values.reshape(x.shape).astype(x.dtype)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def _gelu_tanh(x: Array) -> Array:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


_OF_REALS: dict[str, Callable[[Array], Array]] = {
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": _erf,
    "exp": np.exp,
    "floor": np.floor,
    "gelu": lambda x: x / 2 * (1 + _erf(x * math.sqrt(0.5))),
    "gelu_tanh": _gelu_tanh,
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "log": np.log,
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "reciprocal": lambda x: 1 / x,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "sin": np.sin,
    "sinh": np.sinh,
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
_WITH_COEFFICIENTS: dict[str, Callable[[Array, float, float], Array]] = {
    "elu": lambda x, alpha, _: np.where(x < 0, alpha * np.expm1(x), x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "leaky_relu": lambda x, alpha, _: np.where(x < 0, alpha * x, x),
    "selu": lambda x, alpha, beta: beta * np.where(x < 0, alpha * np.expm1(x), x),
}
_OF_NUMBERS: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "identity": lambda x: x,
    "neg": np.negative,
    "sign": np.sign,
    "square": np.square,
}
_OF_ONE = _OF_REALS | _OF_NUMBERS | {"not": np.logical_not}


@dataclass(frozen=True, kw_only=True)
class Unary(Real, Elementwise):
    """A named function of each element."""

    name = "unary"

    function: str
    alpha: float = 0.0
    beta: float = 0.0

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_function(function := self.function, 1)
        require_spec("output", output, *inputs[0])
        takes_bool = function == "not"
        require(takes_bool == (output.dtype == "bool"), f"{function} cannot take {output.dtype}")
        if not takes_bool and function not in _OF_NUMBERS:
            require_float(output)

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        if self.function in _WITH_COEFFICIENTS:
            return _WITH_COEFFICIENTS[self.function](inputs[0], self.alpha, self.beta)
        return _OF_ONE[self.function](inputs[0])


def _divide(a: Array, b: Array) -> Array:
    """Integers divide towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.power(a, b)
    return np.where(b < 0, np.power(a, b & 1) * (np.abs(a) == 1), np.power(a, np.maximum(b, 0)))


Function = Callable[[Array, Array], Any]
_ARITHMETIC: dict[str, Function] = {
    "add": np.add,
    "div": _divide,
    "floor_div": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
    "fmod": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "mod": np.mod,
    "mul": np.multiply,
    "pow": _power,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "squared_difference": lambda a, b: np.square(a - b),
    "sub": np.subtract,
}
COMPARISONS: dict[str, Function] = {
    "equal": np.equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "not_equal": np.not_equal,
}
_LOGIC: dict[str, Function] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
BINARY_FUNCTIONS = _ARITHMETIC | COMPARISONS | _LOGIC


def require_function(function: str, operands: int) -> None:
    known = BINARY_FUNCTIONS.keys() if operands == 2 else _OF_ONE.keys() | _WITH_COEFFICIENTS
    if function not in known:
        raise NpucError(unknown("function", function, known))


@dataclass(frozen=True, kw_only=True)
class Binary(Real, Elementwise):
    """Plain integers wrap around, and give zero when they are divided by zero."""

    name = "binary"
    arity = 2

    function: str

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        function, dtype = self.function, inputs[0].dtype
        require_function(function, 2)
        super().check(inputs, output)
        require(inputs[1].dtype == dtype, f"it cannot mix {dtype} and {inputs[1].dtype}")
        require_spec("output", output, output.shape, "bool" if function in COMPARISONS else dtype)
        fits = function in COMPARISONS or (function in _LOGIC) == (dtype == "bool")
        require(fits, f"{function} cannot take {dtype}")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return BINARY_FUNCTIONS[self.function](inputs[0], inputs[1])


@dataclass(frozen=True, kw_only=True)
class BitwiseXor(Real, Elementwise):
    """The exclusive or of each pair of bits of two plain integers."""

    name = "bitwise_xor"
    arity = 2

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        dtypes = sorted({spec.dtype for spec in (*inputs, output)})
        alike = len(dtypes) == 1 and output.dtype in INTEGERS
        require(alike, f"it takes plain integers of one type, not {' and '.join(dtypes)}")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return inputs[0] ^ inputs[1]


class Select(Elementwise):
    """The first input where the third is true, and otherwise the second."""

    name = "select"
    arity = 3

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        super().check(inputs, output)
        for role, spec in zip(("first choice", "second choice"), inputs, strict=False):
            require_spec(role, spec, spec.shape, output.dtype)
        require_spec("condition", inputs[2], inputs[2].shape, "bool")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return np.where(inputs[2], inputs[0], inputs[1])


class Cast(Elementwise):
    """As in C: reals lose their fraction, and integers wrap around."""

    name = "cast"
    unit = "host"

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        return inputs[0].astype(output.dtype)
