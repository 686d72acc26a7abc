"""Checking a caller's arrays against a program's inputs."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from ..isa.program import Port
from ..kernels import Array
from ..support.text import count, dimensions
from .errors import InvalidInput


def check_inputs(ports: Sequence[Port], given: Array | Sequence[Array]) -> list[Array]:
    """Nothing is cast or reshaped: a silent conversion would hide a wrong scale or layout."""
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    if len(arrays) != len(ports):
        names = ", ".join(repr(port.name) for port in ports)
        raise InvalidInput(
            f"the model takes {count(len(ports), 'input')} ({names}), not {len(arrays)}"
        )
    return [_check(port, array) for port, array in zip(ports, arrays, strict=True)]


def _check(port: Port, given: object) -> Array:
    if not isinstance(given, np.ndarray | np.generic):
        raise InvalidInput(f"input {port.name!r} must be a NumPy array, not {type(given).__name__}")
    array = np.asarray(cast("Array", given))
    if array.shape != port.shape:
        hint = ""
        if array.shape == port.shape[1:]:
            hint = "; add the batch axis"
        elif sorted(array.shape) == sorted(port.shape):
            hint = "; transpose it to the model's order of axes"
        raise InvalidInput(
            f"input {port.name!r} must have shape {dimensions(port.shape)}, "
            f"not {dimensions(array.shape)}{hint}"
        )
    if array.dtype.name != port.dtype:
        hint = ""
        if port.scale and array.dtype.kind == "f":
            hint = f"; quantise it as round(x / {port.scale:.9g}) + {port.zero_point}"
        raise InvalidInput(
            f"input {port.name!r} must be {port.dtype}, not {array.dtype.name}{hint}"
        )
    return array
