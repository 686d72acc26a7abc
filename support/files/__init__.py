"""Reading and writing users' files."""

import io
import os
import shutil
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO, SupportsBytes

from ..compilation_record import current
from ..errors import NpucError, UsageError
from ..limits import MAX_FILE_BYTES
from .overwrites import note_read, note_written
from .pipes import read_once
from .temporaries import temporary_beside

PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview | SupportsBytes
"""A file, by path or by content. A module from `compiler.load` gives its IR text as bytes."""
SAVED_MODEL = "saved_model.pb"


def _content(path: PathLike) -> bytes:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        # Pipes and devices report no size, so the read has a bound of its own.
        data = b"" if size > MAX_FILE_BYTES else file.read(size or MAX_FILE_BYTES + 1)
    if max(size, len(data)) > MAX_FILE_BYTES:
        raise NpucError(f"{path}: the file is above the limit of {MAX_FILE_BYTES:,} bytes")
    return data


def read_file(path: PathLike, *, own: bool = False) -> bytes:
    """A file's content. The command may not overwrite it later, unless it is its `own`."""
    if not own:
        note_read(path)
    try:
        data = read_once(path, lambda: _content(path))
    except OSError as error:
        raise NpucError(f"{path}: cannot read it: {error.strerror}") from None
    if record := current():
        record.files[os.fspath(path)] = sha256(data).hexdigest()
    return data


def read_source(source: Source) -> tuple[str, bytes]:
    """The source's name for messages (empty if it came as bytes) and its content."""
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, bytearray | memoryview | SupportsBytes):  # pyright: ignore[reportUnnecessaryIsInstance]
            kinds = "a path, bytes or a module from compiler.load"
            raise UsageError(f"a model must be {kinds}, not {type(source).__name__}")
        return "", bytes(source)
    inside = Path(source, SAVED_MODEL)  # A SavedModel is a folder.
    return os.fspath(source), read_file(inside if os.path.isfile(inside) else source)


def require_writable(*paths: PathLike | None) -> None:
    """Check output paths before long work, for the errors that can be seen in advance."""
    taken: set[str] = set()
    for path in filter(None, paths):
        if os.fspath(path) == "-":
            raise UsageError("- is not a file name here; use /dev/stdout")
        if (real := os.path.realpath(path)) in taken and not Path(path).is_char_device():
            raise UsageError(f"{path} is named for two outputs, and would be overwritten")
        taken.add(real)
        note_written(path)
        if os.path.isdir(path):
            raise NpucError(f"{path}: cannot write it: Is a directory")
        if not os.path.isdir(os.path.dirname(real)):
            raise NpucError(f"{path}: cannot write it: its folder does not exist")


@contextmanager
def writing(path: PathLike) -> Generator[None]:
    """Turns the system's errors into a message about that file."""
    try:
        yield
    except OSError as error:
        raise NpucError(f"{path}: cannot write it: {error.strerror}") from None


def write_atomically(path: PathLike, content: bytes | str | IO[bytes]) -> None:
    """Replace the file at `path` whole, or leave it as it was."""
    data = content.encode() if isinstance(content, str) else content
    source = io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
    note_written(path)
    with writing(path):
        if _is_standard_output(path):  # Replacing it would lose what `>>` was to append to.
            sys.stdout.flush()
            with open(1, "wb", closefd=False) as stream:
                shutil.copyfileobj(source, stream)
            return
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # A device or a pipe must not be replaced by a file.
                shutil.copyfileobj(source, stream)
            return
        target = Path(os.path.realpath(path))
        with temporary_beside(target) as temporary:
            with open(temporary, "wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)


def _is_standard_output(path: PathLike) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(1))
    return False


def remove_file(path: PathLike) -> None:
    """Remove a file that an earlier run wrote, if it exists."""
    note_written(path)
    try:
        Path(path).unlink(missing_ok=True)
    except OSError as error:
        raise NpucError(f"{path}: cannot remove it: {error.strerror}") from None


def make_folder(path: PathLike) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise NpucError(f"{path}: cannot make the folder: {error.strerror}") from None
