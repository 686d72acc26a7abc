"""Descriptions of a loaded model's inputs and outputs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, EnumType
from math import prod
from typing import Any

import numpy as np


class Axis(Enum):
    BATCH = "N"
    CHANNEL = "C"
    HEIGHT = "H"
    WIDTH = "W"
    UNKNOWN = "?"


class _FromNumPy(EnumType):
    def __call__(cls, value: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        if not isinstance(value, str | cls):
            given: Any = value if isinstance(value, type) else getattr(value, "dtype", value)
            dtype: np.dtype[Any] = np.dtype(given)
            value = dtype.name
        return super().__call__(value)  # pyright: ignore


class DataType(Enum, metaclass=_FromNumPy):
    """`DataType(x)` takes a NumPy type, a dtype or an array."""

    BOOL = "bool"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DataType.BFLOAT16:
            raise ValueError("NumPy has no bfloat16")
        return np.dtype(self.value)

    @property
    def numpy_dtype(self) -> type:
        return self.numpy.type

    def __eq__(self, other: object) -> bool:
        """A `Tensor` has NumPy's dtype, which programs compare with its description's."""
        if isinstance(other, np.dtype):
            return self is not DataType.BFLOAT16 and self.numpy == other
        return self is other

    def __hash__(self) -> int:
        return hash(self.value if self.value == "bfloat16" else np.dtype(self.value))


@dataclass(frozen=True, repr=False)
class TensorDesc:
    name: str
    shape: tuple[int, ...]
    dtype: DataType
    scale: float = 0.0
    """Zero if the tensor is not quantised."""
    zero_point: int = 0
    signature_name: str = ""
    """A second name, from a TFLite signature."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return self.dtype.numpy

    @property
    def length(self) -> int:
        return prod(self.shape)

    @property
    def size(self) -> int:
        return self.length * self.numpy_dtype.itemsize

    @property
    def format(self) -> str:
        """Model files do not name axes, so it is a guess: images are square, or few-channelled."""
        if self.ndim == 4:
            _, first, middle, last = self.shape
            if first != last and middle in (first, last) and middle > 1:
                return "NHWC" if middle == first else "NCHW"
            if first == middle == 1 or middle == last == 1:
                return "NHWC" if first == 1 else "NCHW"
            if (first <= 4) != (last <= 4):
                return "NCHW" if first <= 4 else "NHWC"
        return "?" * self.ndim

    def dim(self, idx: int) -> int:
        return self.shape[idx]

    def axis(self, idx: int) -> Axis:
        return Axis(self.format[idx])

    def stride(self, idx: int) -> int:
        """In elements."""
        return prod(self.shape[range(self.ndim)[idx] + 1 :])

    def __repr__(self) -> str:
        name = json.dumps(self.name, ensure_ascii=False)
        return (
            f"TensorDesc(name={name}, shape={self.shape}, dtype={self.dtype.name}, "
            f"format={self.format}, size={self.size}, len={self.length})"
        )


class Model:
    def __init__(
        self, inputs: Sequence[TensorDesc], outputs: Sequence[TensorDesc], stateful: bool
    ) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self.stateful = stateful

    @property
    def input_num(self) -> int:
        return len(self.inputs())

    @property
    def output_num(self) -> int:
        return len(self.outputs())

    def inputs(self) -> list[TensorDesc]:
        return list(self._inputs)

    def outputs(self) -> list[TensorDesc]:
        return list(self._outputs)

    def input(self, idx: int) -> TensorDesc:
        return self.inputs()[idx]

    def output(self, idx: int) -> TensorDesc:
        return self.outputs()[idx]

    def summary(self) -> str:
        inputs, outputs = (dict(enumerate(side)) for side in (self.inputs(), self.outputs()))
        return f"Inputs:\n{inputs}\nOutputs:\n{outputs}"

    def print_summary(self) -> None:
        print(self.summary())
