"""Calibration data: arrays, NumPy files, images and folders, read one sample at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ..dialects.tensors import Tensor
from ..isa.ports import SignatureNames
from ..kernels import Array, Shape
from ..simulator.data_files import Column, columns_of, files_at, for_ports, in_memory
from ..simulator.images import ImageInput, Images, Preprocessing
from ..support.errors import InvalidInput, NpucError, error_context
from ..support.files import PathLike
from ..support.text import count, dimensions

Data = PathLike | Array | Mapping[str, Array] | Iterable[Any] | Callable[[], Iterable[Any]]


class Ports(dict[str, Tensor]):
    """A model's inputs in order, by name. Data may name them as a TFLite signature does, too."""

    def __init__(
        self, tensors: Mapping[str, Tensor], signature: SignatureNames | None = None
    ) -> None:
        super().__init__(tensors)
        self.signature = signature or dict.fromkeys(tensors, "")


def _long(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _mismatch(name: str, port: Tensor, shape: Shape) -> InvalidInput:
    wanted, hint = _long(port.shape), ""
    for given in (_long(shape), _long(shape[1:])):
        if sorted(given) == sorted(wanted) and len(wanted) > 1 and given != wanted:
            hint = "; its axes are in another order, so transpose it to the model's layout"
        elif prod(given) == prod(wanted) and given != wanted and not hint:
            hint = "; it has as many values, so reshape it"
    sample = dimensions(port.shape[1:] if port.shape[:1] == (1,) and port.rank > 1 else port.shape)
    return InvalidInput(
        f"input {name!r} needs samples of {sample}, and the data is {dimensions(shape)}{hint}"
    )


def checked(name: str, port: Tensor, array: Array) -> Array:
    """Check one run's input, and convert it to the port's type."""
    if array.dtype.kind not in "biuf":
        raise InvalidInput(f"input {name!r} needs numbers, and the data is {array.dtype}")
    with np.errstate(all="ignore"):
        cast_to = array.astype(port.dtype)
    if not np.isfinite(array).all() or not np.isfinite(cast_to).all():
        what = "NaN" if np.isnan(array).any() else "an infinite value"
        raise InvalidInput(f"the data for input {name!r} holds {what}")
    if cast_to.dtype.kind != "f" and not np.array_equal(cast_to, array):
        raise InvalidInput(f"input {name!r} is {port.dtype}, which cannot hold the data's values")
    return cast_to


def _run_count(column: Column, name: str, port: Tensor) -> int:
    """Split the data into runs. It is one input, a stack of inputs, or a stack of rows."""
    shape, wanted = column.shape, _long(port.shape)
    if 0 in shape:
        raise InvalidInput(f"the data for input {name!r} is empty: it is {dimensions(shape)}")
    if _long(shape) == wanted:
        return 1
    if _long(shape[1:]) == wanted:
        return shape[0]
    if port.rank and _long(shape[1:]) == _long(port.shape[1:]) and shape[0] > port.shape[0]:
        return shape[0] // port.shape[0]
    raise _mismatch(name, port, shape)


def _samples(column: Column, name: str, port: Tensor) -> Iterator[Array]:
    """The input for each run. A single sample, such as a sampling rate, serves them all."""
    pieces = column.pieces(port.spec.size)
    for piece in cycle(pieces) if _run_count(column, name, port) == 1 else pieces:
        yield checked(name, port, piece.reshape(port.shape))


def _fits(column: Column, name: str, port: Tensor) -> bool:
    try:
        return bool(_run_count(column, name, port))
    except InvalidInput:
        return False


def _from_images(files: list[Path], ports: Ports, steps: Preprocessing) -> dict[str, Column]:
    (name, port), *others = ports.items()
    if others:
        names = ", ".join(map(repr, ports))
        raise InvalidInput(f"images are data for one input, and the model takes {names}")
    coding = (port.quant.scale, port.quant.zero_point) if port.quant else (0.0, 0)
    images = Images(files, ImageInput(name, port.shape, port.dtype, *coding), steps)
    return {name: Column(shape=(images.runs, *port.shape), pieces=lambda _: iter(images))}


class _Source(NamedTuple):
    name: str
    read: Callable[[], dict[str, Column]]
    are_images: bool = False


def _sources(data: Data, ports: Ports, steps: Preprocessing) -> Iterator[_Source]:
    if isinstance(data, str | os.PathLike):
        files, are_images, _ = files_at(Path(cast("PathLike", data)), steps)
        if are_images:  # Each names itself in its errors.
            yield _Source("", partial(_from_images, files, ports, steps), are_images)
        else:
            yield from (_Source(str(x), partial(columns_of, x)) for x in files)
    elif hasattr(data, "__array__"):
        yield _Source("", lambda: {"": in_memory(np.asarray(data))})
    elif isinstance(data, Mapping):
        named = cast("Mapping[str, Array]", data)
        yield _Source("", lambda: {name: in_memory(np.asarray(x)) for name, x in named.items()})
    else:
        for item in data() if callable(data) else data:
            if isinstance(item, list | tuple):
                arrays = cast("Sequence[Array]", item)
                if len(arrays) != len(ports):
                    names = ", ".join(map(repr, ports))
                    raise InvalidInput(
                        f"the model takes {count(len(ports), 'input')} ({names}), not {len(arrays)}"
                    )
                item = dict(zip(ports, arrays, strict=True))
            plain = isinstance(item, str | os.PathLike | Mapping)
            yield from _sources(cast("Data", item) if plain else np.asarray(item), ports, steps)


def _grouped(columns: dict[str, Column], ports: Ports) -> list[list[Column]]:
    """`numpy.savez(file, *samples)` makes an array of each sample."""
    unnamed = list(columns) == [f"arr_{n}" for n in range(len(columns))]
    if unnamed and len(ports) == 1 and len({x.shape for x in columns.values()}) == 1:
        return [[column] for column in columns.values()]
    return [for_ports(columns, ports.signature, lambda x: _fits(x, *next(iter(ports.items()))))]


def _runs(columns: list[Column], ports: Ports) -> int:
    runs = {_run_count(x, *port) for x, port in zip(columns, ports.items(), strict=True)}
    if len(runs - {1}) > 1:
        raise InvalidInput(f"the inputs have {min(runs - {1})} and {max(runs)} samples")
    return max(runs)


class Samples:
    """Calibration data that can be iterated many times. Values are checked as they are read."""

    def __init__(
        self,
        data: Data,
        ports: Mapping[str, Tensor],
        limit: int | None = None,
        images: Preprocessing | None = None,
    ) -> None:
        ports = ports if isinstance(ports, Ports) else Ports(ports)
        self.ports, self._parts = ports, list[tuple[str, list[Column], int]]()
        if not ports:
            raise NpucError("the model has no inputs to calibrate on")
        steps, has_images = images or Preprocessing(), False
        for name, read, are_images in _sources(data, ports, steps):
            has_images |= are_images
            with error_context(name):
                groups = _grouped(read(), ports)
                self._parts += [(name, columns, _runs(columns, ports)) for columns in groups]
        if not has_images:
            steps.require_unused()
        self._length = min(sum(runs for *_, runs in self._parts), limit or np.iinfo(np.int64).max)
        if not self._length:
            raise InvalidInput("the calibration data is empty")

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[Array]]:
        return islice(self._read(), self._length)

    def _read(self) -> Iterator[list[Array]]:
        for name, columns, runs in self._parts:
            pairs = zip(columns, self.ports.items(), strict=True)
            streams = [_samples(column, *port) for column, port in pairs]
            for number in range(runs):
                with error_context(name), error_context(f"sample {number}" * (runs > 1)):
                    sample = [next(stream) for stream in streams]
                yield sample
