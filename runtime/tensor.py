"""The arrays of the older `session` API."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels import Array
from ..simulator.inputs import random_inputs
from .model import Axis, DataType, TensorDesc

__all__ = [
    "Axis",
    "DataType",
    "Tensor",
    "TensorArray",
    "TensorDesc",
    "numpy_dtype",
    "rand",
    "zeros",
]


class Tensor(np.ndarray[Any, Any]):
    def view(self, *args: Any, **kwargs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return np.asarray(self).view(*args, **kwargs)

    def numpy(self) -> Array:
        return np.array(self)

    def copy_from(self, data: Array) -> None:
        np.copyto(self, data, casting="no")

    @property
    def numpy_dtype(self) -> type:
        return self.dtype.type


class TensorArray(list[Tensor]):
    def is_empty(self) -> bool:
        return not self

    def view(self) -> list[Array]:
        return [tensor.view() for tensor in self]

    def numpy(self) -> list[Array]:
        return [tensor.numpy() for tensor in self]


def numpy_dtype(value: Any) -> np.dtype[Any]:
    """Of an array, a description or a `DataType`."""
    return DataType(value.dtype if isinstance(value, TensorDesc) else value).numpy


def zeros(desc: TensorDesc) -> Array:
    return np.zeros(desc.shape, desc.numpy_dtype)


def rand(desc: TensorDesc) -> Array:
    port: Any = replace(desc, dtype=desc.dtype.value)
    return random_inputs([port], 2 * int(np.random.default_rng().integers(1 << 32)))[0]
