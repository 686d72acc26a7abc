"""Arrays for a model's inputs: checking given ones, making seeded ones, and comparing results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import numpy.typing as npt

from ..support.errors import InvalidInputType, InvalidInputValue, NpucError
from ..support.limits import MAX_TENSOR_BYTES
from ..support.text import count, dimensions

Array = npt.NDArray[Any]
Samples = list[list[Array]]
"""The inputs of several runs."""
T = TypeVar("T")
FLOAT_TOLERANCE = 1e-4
"""Of the largest magnitude. Summing in another order moves the last bits of a float."""


class Port(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def scale(self) -> float: ...
    @property
    def zero_point(self) -> int: ...


_SCALAR_KINDS: dict[type, str] = {bool: "b", int: "iuf", float: "f"}


def check_inputs(ports: Sequence[Port], given: Array | Sequence[Array]) -> list[Array]:
    """Nothing is cast or reshaped: a silent conversion would hide a wrong scale or layout."""
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    if len(arrays) != len(ports):
        names = ", ".join(repr(port.name) for port in ports)
        raise InvalidInputValue(
            f"the model takes {count(len(ports), 'input')} ({names}), not {len(arrays)}"
        )
    return [_check(port, array) for port, array in zip(ports, arrays, strict=True)]


def _scalar(port: Port, number: Any) -> Array:
    """A Python number has no width, so it takes the port's if it is of that kind and fits."""
    dtype = np.dtype(port.dtype)
    if dtype.kind in _SCALAR_KINDS[type(number)]:
        with suppress(OverflowError):
            return np.asarray(number, dtype)
    raise InvalidInputType(
        f"input {port.name!r} must be {port.dtype}, which cannot hold {number!r}"
    )


def require_shape(port: Port, shape: tuple[int, ...]) -> None:
    if shape != port.shape:
        hint = ""
        if shape == port.shape[1:]:
            hint = "; add the batch axis"
        elif sorted(shape) == sorted(port.shape):
            hint = "; transpose it to the model's order of axes"
        raise InvalidInputValue(
            f"input {port.name!r} must have shape {dimensions(port.shape)}, "
            f"not {dimensions(shape)}{hint}"
        )


def _check(port: Port, given: object) -> Array:
    if not port.shape and type(given) in _SCALAR_KINDS:
        given = _scalar(port, given)
    if not isinstance(given, np.ndarray | np.generic):
        raise InvalidInputType(
            f"input {port.name!r} must be a NumPy array, not {type(given).__name__}"
        )
    array = np.asarray(cast("Array", given))
    if array.dtype != port.dtype and array.dtype.name != port.dtype:  # The name is slow to get.
        hint = ""
        if port.scale and array.dtype.kind == "f":
            hint = f"; quantise it as round(x / {port.scale:.9g}) + {port.zero_point}"
        raise InvalidInputType(
            f"input {port.name!r} must be {port.dtype}, not {array.dtype.name}{hint}"
        )
    require_shape(port, array.shape)
    return array


def random_inputs(
    ports: Sequence[Port], seed: int = 0, *, spread: float = 1, integers: int = 1
) -> list[Array]:
    """Codes over their whole range, and reals in [0, 1) or, for an odd seed, around zero.

    Wider integers are often indices, so they lie below `integers`.
    """
    generator = np.random.default_rng(seed)
    arrays: list[Array] = []
    for port in ports:
        dtype = np.dtype(port.dtype)
        if dtype.kind == "f":
            draw = generator.standard_normal if seed % 2 else generator.random
            values = spread * draw(port.shape)
        elif dtype.itemsize <= 2:
            values = generator.integers(2 if dtype.kind == "b" else 1 << 16, size=port.shape)
        else:
            values = generator.integers(integers, size=port.shape)
        arrays.append(np.asarray(values).astype(dtype))
    return arrays


def sample_sets(ports: Sequence[Port], seed: int = 0, samples: int | None = None) -> list[Samples]:
    """Inputs on which to compare two programs. Use the first set on which the model runs.

    Each set has smaller integers than the one before, in case they are indices.
    """
    dtypes = [np.dtype(port.dtype) for port in ports]
    draws = [(2 * seed, 1), (2 * seed + 1, 1)]
    if any(dtype.kind == "f" for dtype in dtypes):
        draws.append((2 * seed + 1, 16))  # Far enough out to meet a clamp such as ReLU6's.
    if samples:
        size = samples * sum(prod(x.shape) * np.dtype(x.dtype).itemsize for x in ports)
        if size > MAX_TENSOR_BYTES:
            raise NpucError(
                f"{samples} samples take {size:,} bytes; the limit is {MAX_TENSOR_BYTES:,}"
            )
        turns = (divmod(number, len(draws)) for number in range(samples))
        draws = [(draws[kind][0] + (turn << 32), draws[kind][1]) for turn, kind in turns]
    indices = any(dtype.kind in "iu" and dtype.itemsize > 2 for dtype in dtypes)
    return [
        [random_inputs(ports, number, spread=spread, integers=limit) for number, spread in draws]
        for limit in ((1000, 10, 2, 1) if indices else (1,))
    ]


def first_that_runs(sets: Sequence[Samples], run: Callable[[Samples], T]) -> tuple[int, T]:
    for number, samples in enumerate(sets[:-1]):
        with suppress(NpucError):
            return number, run(samples)
    return len(sets) - 1, run(sets[-1])


def mismatches(actual: Array, expected: Array) -> Array:
    """The size of each difference that counts."""
    wrong = actual != expected
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected)
        if expected.dtype.kind == "f":
            allowed = FLOAT_TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0)
            wrong = wrong & ~(errors <= allowed) & ~(np.isnan(actual) & np.isnan(expected))
    return np.asarray(errors)[wrong]


def difference(actual: Array, expected: Array) -> str:
    """How they differ, as the rest of a sentence. Empty if they agree."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return "is {} {}, not {} {}".format(
            *(text for x in (actual, expected) for text in (x.dtype, dimensions(x.shape)))
        )
    if not (errors := mismatches(actual, expected)).size:
        return ""
    return f"differs in {errors.size:,} of {expected.size:,} values, by up to {errors.max():g}"
