"""The arrays of the older `session` API."""

from dataclasses import replace
from typing import Any, SupportsIndex, overload

import numpy as np

from ..kernels import Array
from ..simulator.inputs import random_inputs
from ..support.text import dimensions
from .errors import InvalidInputType, InvalidInputValue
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
    _whole = False
    """False in what NumPy derives from a tensor, such as a slice or a maximum."""

    @staticmethod
    def of(array: Array) -> "Tensor":
        tensor = array.view(Tensor)
        tensor._whole = True
        return tensor

    def view(self, *args: Any, **kwargs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return np.asarray(self).view(*args, **kwargs)

    def numpy(self) -> Array:
        return np.array(self)

    def copy_from(self, data: Array) -> None:
        """Nothing is cast or broadcast."""
        array = np.asarray(data)
        if array.dtype != self.dtype:
            raise InvalidInputType(f"the data must be {self.dtype}, not {array.dtype}")
        if array.shape != self.shape:
            wanted, given = dimensions(self.shape), dimensions(array.shape)
            raise InvalidInputValue(f"the data must have shape {wanted}, not {given}")
        np.copyto(self, array)

    def __eq__(self, other: object) -> Any:
        """One answer for two tensors. With anything else, it compares by element."""
        if self._whole and isinstance(other, Tensor) and other._whole:
            return self.dtype == other.dtype and np.array_equal(self.view(), other.view())
        return self.view() == (other.view() if isinstance(other, Tensor) else other)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return not equal if isinstance(equal, bool) else ~equal

    @property
    def numpy_dtype(self) -> type:
        return self.dtype.type


class TensorArray(list[Tensor]):
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice, /) -> "TensorArray": ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> "Tensor | TensorArray":
        if isinstance(index, slice):
            return TensorArray(super().__getitem__(index))
        return super().__getitem__(index)

    def __setitem__(self, index: SupportsIndex | slice, data: Any, /) -> None:
        """Copies into the tensors that are there."""
        if not isinstance(index, slice):
            self[index].copy_from(data)
            return
        tensors, arrays = self[index], list(data)
        if len(arrays) != len(tensors):
            raise InvalidInputValue(f"the slice has length {len(tensors)}, not {len(arrays)}")
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.copy_from(array)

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
