"""A request's tensors, checked against a model's before any array is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..isa.ports import port_names
from ..kernels import Array
from ..runtime import TensorDesc
from ..support.errors import unknown
from ..support.text import shorten
from .errors import RequestError

_UNSUPPORTED = ("classification", "shared_memory_region")


class InputTensor(NamedTuple):
    name: str
    datatype: str
    shape: Sequence[int]
    data: bytes | memoryview | Sequence[Any]
    """Little-endian bytes, or numbers in a list that is flat or nested."""


@dataclass(frozen=True)
class InferRequest:
    inputs: Sequence[InputTensor]
    outputs: Sequence[str]
    """The outputs to return. Empty for all of them."""
    parameters: Mapping[str, object]


def datatype(dtype: np.dtype[Any]) -> str:
    return dtype.name.upper().replace("FLOAT", "FP")


def names_of(descriptions: Sequence[TensorDesc], stem: str) -> list[str]:
    """The model's own names if they are distinct, and otherwise numbered ones."""
    names = [description.name for description in descriptions]
    distinct = all(names) and len(set(names)) == len(names)
    return names if distinct else [f"{stem}_{number}" for number in range(len(names))]


def refuse_extensions(parameters: Mapping[str, object]) -> None:
    for name in _UNSUPPORTED:
        if name in parameters:
            raise RequestError(f"this server does not take the parameter {name}")


def known_names(kind: str, asked: Sequence[str], descriptions: Sequence[TensorDesc]) -> list[str]:
    """Translate requested names, which may be a TFLite signature's, to those of `names_of`."""
    known = names_of(descriptions, kind)
    ports = {name: x.signature_name for name, x in zip(known, descriptions, strict=True)}
    meanings, seen = port_names(asked, ports), set[str]()
    for name in asked:
        if name not in meanings:
            raise RequestError(unknown(kind, shorten(name, 200), known))
        if meanings[name] in seen:
            raise RequestError(f"{kind} {name!r} is named twice")
        seen.add(meanings[name])
    return [meanings[name] for name in asked]


def decode(
    given: Sequence[InputTensor], descriptions: Sequence[TensorDesc], most: int
) -> tuple[list[Array], int]:
    """The arrays in the model's order, and how many samples they hold, up to `most`."""
    names = names_of(descriptions, "input")
    # The vendor's server reads no names, so its clients make them up. One input needs none.
    sole = len(given) == len(names) == 1
    named = names if sole else known_names("input", [x.name for x in given], descriptions)
    by_name = dict(zip(named, given, strict=True))
    if missing := [name for name in names if name not in by_name]:
        raise RequestError(f"input {missing[0]!r} is missing")
    pairs = [(by_name[name], wanted) for name, wanted in zip(names, descriptions, strict=True)]
    counts = {_samples(tensor, wanted, most) for tensor, wanted in pairs}
    if len(counts) > 1:
        raise RequestError("the inputs hold different numbers of samples")
    arrays = [
        _array(tensor, wanted.numpy_dtype).reshape((*tensor.shape[:1], *wanted.shape[1:]))
        for tensor, wanted in pairs
    ]
    return arrays, max(counts, default=1)


def _squeezed(shape: Sequence[int]) -> list[int]:
    """An axis of size 1 may lie anywhere: a grey image has the same bytes as NCHW and as NHWC."""
    return [size for size in shape if size != 1]


def _samples(tensor: InputTensor, wanted: TensorDesc, most: int) -> int:
    if tensor.datatype != (kind := datatype(wanted.numpy_dtype)):
        raise RequestError(
            f"input {tensor.name!r} must be {kind}, not {shorten(tensor.datatype, 40)}"
        )
    shape = tuple(tensor.shape)
    same_rank = len(shape) == len(wanted.shape)
    same_sample = same_rank and _squeezed(shape[1:]) == _squeezed(wanted.shape[1:])
    if same_sample and shape[:1] == wanted.shape[:1]:
        return 1
    if most > 1 and same_sample:
        samples, rest = divmod(shape[0], wanted.shape[0])
        if not rest and 1 <= samples <= most:
            return samples
    batch = f", or up to {most} of those joined along the first axis" * (most > 1)
    found = shorten(str(list(shape[:16])), 100)
    found += "; set the model's batch_size for more" * (len(shape) > 1 and same_sample)
    raise RequestError(
        f"input {tensor.name!r} must have shape {list(wanted.shape)}{batch}, not {found}"
    )


def _array(tensor: InputTensor, dtype: np.dtype[Any]) -> Array:
    name, kind, shape, data = tensor
    if isinstance(data, bytes | memoryview):
        if len(data) != (size := prod(shape) * dtype.itemsize):
            raise RequestError(
                f"input {name!r} has {len(data):,} bytes, and its shape needs {size:,}"
            )
        array = np.frombuffer(data, "u1" if dtype.kind == "b" else dtype.newbyteorder("<"))
        return array.astype(dtype).reshape(shape)
    values = _flat(tensor.name, data, shape)
    types = set(map(type, values))
    if not types <= ({bool, int} if dtype.kind == "b" else {int, float}):
        raise RequestError(f"input {name!r} holds something that is no {kind} value")
    wide = "u8" if dtype == "uint64" else "i8"
    try:
        exact = np.array(values, "f8" if float in types or dtype.kind == "f" else wide)
    except OverflowError:
        raise RequestError(f"input {name!r} holds a number that {kind} cannot") from None
    with np.errstate(all="ignore"):
        array = exact.astype(dtype)
    lost = np.isinf(array) & np.isfinite(exact) if dtype.kind == "f" else array != exact
    if lost.any():
        raise RequestError(f"input {name!r} holds {exact[lost][0]:g}, which {kind} cannot")
    return array.reshape(shape)


def _flat(name: str, data: Sequence[Any], shape: Sequence[int]) -> Sequence[Any]:
    if data and type(data[0]) is list:
        rows: list[Any] = [data]
        for size in shape:
            if any(type(row) is not list or len(row) != size for row in rows):  # pyright: ignore[reportUnknownArgumentType]
                raise RequestError(f"the lists of input {name!r} do not nest as its shape does")
            rows = list(chain.from_iterable(rows))
        return rows
    if len(data) != prod(shape):
        raise RequestError(
            f"input {name!r} has {len(data):,} values, and its shape needs {prod(shape):,}"
        )
    return data


def raw(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
