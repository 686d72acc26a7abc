"""Users' files and folders of inputs. Arrays are read a piece at a time, and never unpickled."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..isa.ports import SignatureNames, port_names
from ..kernels import Array, Shape
from ..support.errors import InvalidInput, NpucError, error_context
from ..support.files import read_file
from ..support.files.overwrites import note_read
from .images import Preprocessing

_FAULTS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)


@dataclass(frozen=True)
class Column:
    """One input's data."""

    shape: Shape
    pieces: Callable[[int], Iterator[Array]]
    """Yields the elements in order, in pieces of a given size."""


def in_memory(array: Array) -> Column:
    def pieces(size: int) -> Iterator[Array]:
        return (array.flat[start : start + size] for start in range(0, array.size - size + 1, size))

    return Column(array.shape, pieces)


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


def _streamed(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Column:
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
                    yield from in_memory(flat.reshape(shape, order="F")).pieces(size)
                else:
                    yield flat

    return Column(shape, pieces)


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


def columns_of(path: Path) -> dict[str, Column]:
    with _opened(path) as stream:
        if stream.read(2) != b"PK":
            return {"": _streamed(partial(_opened, path))}
        members = [name for name in zipfile.ZipFile(stream).namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _streamed(partial(_opened, path, name)) for name in members}


def for_ports(
    columns: dict[str, Column], ports: SignatureNames, fits: Callable[[Column], bool]
) -> list[Column]:
    """By the inputs' names, or else in order. A lone input takes the one array that `fits` it."""
    named = {port: name for name, port in port_names(columns, ports).items()}
    if len(named) == len(ports):
        return [columns[named[port]] for port in ports]
    if not columns:
        raise InvalidInput("the data is empty: it holds no array")
    ordered = list(columns) == [f"arr_{n}" for n in range(len(ports))]
    if ordered or len(columns) == len(ports) == 1:
        return list(columns.values())
    fitting = [x for x in columns.values() if len(ports) == 1 and fits(x)]
    if len(fitting) == 1:
        return fitting
    wanted = [name or port for port, name in ports.items()]
    names, held = (", ".join(map(repr, side)) for side in (wanted, columns))
    if len(fitting) > 1:
        raise InvalidInput(f"of its arrays ({held}), {len(fitting)} fit input {names}; keep one")
    have = "a single array" if "" in columns else held
    raise InvalidInput(
        f"the data must be an .npz file with an array named for each input ({names}), not {have}"
    )


class Files(NamedTuple):
    paths: list[Path]
    are_images: bool
    in_folder: bool = False


def _counting(file: Path) -> tuple[Path, list[int | str], str]:
    """An order in which `9.png` comes before `10.png`."""
    parts = re.split("([0-9]+)", file.name)
    return file.parent, [int(x) if n % 2 else x for n, x in enumerate(parts)], file.name


def _listed(folder: Path, prefer_images: bool) -> Files:
    try:
        found = [
            x
            for x in folder.rglob("*")
            if not x.is_dir() and not any(part[0] == "." for part in x.relative_to(folder).parts)
        ]
    except OSError as error:
        raise NpucError(f"{folder}: cannot read it: {error.strerror}") from None
    images = [x for x in found if x.suffix.lower() in (".jpg", ".jpeg", ".png")]
    arrays = [x for x in found if x.suffix.lower() in (".npy", ".npz")]
    if images and (prefer_images or not arrays):
        return Files(sorted(images, key=_counting), are_images=True, in_folder=True)
    if not arrays:
        raise InvalidInput(f"{folder}: the folder is empty of .npy, .npz, JPEG and PNG files")
    arrays.sort(key=lambda file: (file.parent, len(file.name), file.name))
    return Files(arrays, are_images=False, in_folder=True)


def _is_image(path: Path) -> bool:
    with error_context(str(path)), _opened(path) as stream:
        return stream.read(8).startswith((b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"))


def files_at(path: Path, steps: Preprocessing) -> Files:
    """A file, or a folder's arrays or images at any depth, without those that are hidden."""
    if os.path.isdir(path):
        files = _listed(path, prefer_images=steps != Preprocessing())
    else:
        files = Files([path], _is_image(path))
    for file in files.paths:
        note_read(file)
    return files
