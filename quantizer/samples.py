"""Calibration data: arrays, `.npy` and `.npz` files and folders, read one sample at a time."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import cycle, islice
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np

from ..dialects.tensors import Tensor
from ..isa.ports import SignatureNames, port_names
from ..kernels import Array, Shape
from ..support.errors import InvalidInput, NpucError, error_context
from ..support.files import PathLike, read_file
from ..support.files.overwrites import note_read
from ..support.text import count, dimensions

Data = PathLike | Array | Mapping[str, Array] | Iterable[Any] | Callable[[], Iterable[Any]]
_FAULTS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)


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


class _Column(NamedTuple):
    """One input's data."""

    shape: Shape
    pieces: Callable[[int], Iterator[Array]]
    """Yields the elements in order, in pieces of a given size."""

    def runs(self, name: str, port: Tensor) -> int:
        """Split the data into runs. It is one input, a stack of inputs, or a stack of rows."""
        shape, wanted = self.shape, _long(port.shape)
        if 0 in shape:
            raise InvalidInput(f"the data for input {name!r} is empty: it is {dimensions(shape)}")
        if _long(shape) == wanted:
            return 1
        if _long(shape[1:]) == wanted:
            return shape[0]
        if port.rank and _long(shape[1:]) == _long(port.shape[1:]) and shape[0] > port.shape[0]:
            return shape[0] // port.shape[0]
        raise _mismatch(name, port, shape)

    def samples(self, name: str, port: Tensor) -> Iterator[Array]:
        """The input for each run. A single sample, such as a sampling rate, serves them all."""
        pieces = self.pieces(port.spec.size)
        for piece in cycle(pieces) if self.runs(name, port) == 1 else pieces:
            yield checked(name, port, piece.reshape(port.shape))


def _in_memory(array: Array) -> _Column:
    def pieces(size: int) -> Iterator[Array]:
        return (array.flat[start : start + size] for start in range(0, array.size - size + 1, size))

    return _Column(array.shape, pieces)


def _header(stream: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    magic = stream.read(8)
    if not magic.startswith(np.lib.format.MAGIC_PREFIX):
        raise NpucError("it is not a .npy or .npz file" if magic else "the file is empty")
    old = magic[6:7] == b"\x01"
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    try:
        header = read(stream)
    except Exception:  # NumPy's header parser raises many kinds.
        raise NpucError("the .npy file is truncated or corrupt") from None
    if header[2].hasobject:
        raise NpucError("it holds Python objects; stack the samples into one array of numbers")
    return header


def _streamed(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> _Column:
    with opened() as stream:
        shape, fortran, dtype = _header(stream)

    def pieces(size: int) -> Iterator[Array]:
        with opened() as stream:
            _header(stream)
            length = (prod(shape) if fortran else size) * dtype.itemsize
            for _ in range(1 if fortran else prod(shape) // size):
                if len(data := stream.read(length)) < length:
                    raise NpucError("the .npy file is truncated or corrupt")
                flat = np.frombuffer(data, dtype)
                if fortran:  # No sample's elements lie together.
                    yield from _in_memory(flat.reshape(shape, order="F")).pieces(size)
                else:
                    yield flat

    return _Column(shape, pieces)


@contextmanager
def _opened(path: Path, member: str = "") -> Generator[IO[bytes]]:
    try:
        # Samples are read many times over, which a pipe does not allow.
        with io.BytesIO(read_file(path)) if path.is_fifo() else open(path, "rb") as file:
            if not member:
                yield file
                return
            with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
                yield stream
    except _FAULTS as error:
        raise NpucError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None


def _columns_of(path: Path) -> dict[str, _Column]:
    with _opened(path) as stream:
        if stream.read(2) != b"PK":
            return {"": _streamed(partial(_opened, path))}
        members = [name for name in zipfile.ZipFile(stream).namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _streamed(partial(_opened, path, name)) for name in members}


def _for_ports(columns: dict[str, _Column], ports: Ports) -> list[_Column]:
    """By the inputs' names, or else in order. A lone input takes the one array that fits it."""
    named = {port: name for name, port in port_names(columns, ports.signature).items()}
    if len(named) == len(ports):
        return [columns[named[port]] for port in ports]
    if not columns:
        raise InvalidInput("the data is empty: it holds no array")
    ordered = list(columns) == [f"arr_{n}" for n in range(len(ports))]
    if ordered or len(columns) == len(ports) == 1:
        return list(columns.values())
    fitting = [
        x for x in columns.values() if len(ports) == 1 and _fits(x, *next(iter(ports.items())))
    ]
    if len(fitting) == 1:
        return fitting
    wanted = [name or port for port, name in ports.signature.items()]
    names, held = (", ".join(map(repr, side)) for side in (wanted, columns))
    if len(fitting) > 1:
        raise InvalidInput(f"of its arrays ({held}), {len(fitting)} fit input {names}; keep one")
    have = "a single array" if "" in columns else held
    raise InvalidInput(
        f"the data must be an .npz file with an array named for each input ({names}), not {have}"
    )


def _fits(column: _Column, name: str, port: Tensor) -> bool:
    try:
        return bool(column.runs(name, port))
    except InvalidInput:
        return False


def _files(folder: Path) -> list[Path]:
    try:
        visible = (x for x in folder.rglob("*") if x.name[0] != ".")
        found = [x for x in visible if x.suffix.lower() in (".npy", ".npz")]
    except OSError as error:
        raise NpucError(f"{folder}: cannot read it: {error.strerror}") from None
    if not found:
        raise InvalidInput(f"{folder}: the folder is empty of .npy and .npz files")
    return sorted(found, key=lambda file: (file.parent, len(file.name), file.name))


def _sources(data: Data, ports: Ports) -> Iterator[tuple[str, Callable[[], dict[str, _Column]]]]:
    if isinstance(data, str | os.PathLike):
        path = Path(cast("PathLike", data))
        files = _files(path) if path.is_dir() else [path]
        for file in files:
            note_read(file)
        yield from ((str(x), partial(_columns_of, x)) for x in files)
    elif hasattr(data, "__array__"):
        yield "", lambda: {"": _in_memory(np.asarray(data))}
    elif isinstance(data, Mapping):
        named = cast("Mapping[str, Array]", data)
        yield "", lambda: {name: _in_memory(np.asarray(x)) for name, x in named.items()}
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
            yield from _sources(cast("Data", item) if plain else np.asarray(item), ports)


def _grouped(columns: dict[str, _Column], ports: Ports) -> list[list[_Column]]:
    """`numpy.savez(file, *samples)` makes an array of each sample."""
    unnamed = list(columns) == [f"arr_{n}" for n in range(len(columns))]
    if unnamed and len(ports) == 1 and len({x.shape for x in columns.values()}) == 1:
        return [[column] for column in columns.values()]
    return [_for_ports(columns, ports)]


def _runs(columns: list[_Column], ports: Ports) -> int:
    runs = {x.runs(*port) for x, port in zip(columns, ports.items(), strict=True)}
    if len(runs - {1}) > 1:
        raise InvalidInput(f"the inputs have {min(runs - {1})} and {max(runs)} samples")
    return max(runs)


class Samples:
    """Calibration data that can be iterated many times. Values are checked as they are read."""

    def __init__(self, data: Data, ports: Mapping[str, Tensor], limit: int | None = None) -> None:
        ports = ports if isinstance(ports, Ports) else Ports(ports)
        self.ports, self._parts = ports, list[tuple[str, list[_Column], int]]()
        if not ports:
            raise NpucError("the model has no inputs to calibrate on")
        for name, read in _sources(data, ports):
            with error_context(name):
                groups = _grouped(read(), ports)
                self._parts += [(name, columns, _runs(columns, ports)) for columns in groups]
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
            streams = [column.samples(*port) for column, port in pairs]
            for number in range(runs):
                with error_context(name), error_context(f"sample {number}" * (runs > 1)):
                    sample = [next(stream) for stream in streams]
                yield sample
