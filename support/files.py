"""Reading and writing users' files."""

import os
from hashlib import sha256
from pathlib import Path

from .errors import NpucError
from .limits import MAX_FILE_BYTES
from .trail import current

PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview
"""A file, by path or by content."""
SAVED_MODEL = "saved_model.pb"


def read_file(path: PathLike) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # Pipes and devices report no size, so the read has a bound of its own.
            data = b"" if size > MAX_FILE_BYTES else file.read(size or MAX_FILE_BYTES + 1)
    except OSError as error:
        raise NpucError(f"{path}: cannot read it: {error.strerror}") from None
    if max(size, len(data)) > MAX_FILE_BYTES:
        raise NpucError(f"{path}: the file is above the limit of {MAX_FILE_BYTES:,} bytes")
    if trail := current():
        trail.files[os.fspath(path)] = sha256(data).hexdigest()
    return data


def read_source(source: Source) -> tuple[str, bytes]:
    """The source's name for messages (empty if it came as bytes) and its content."""
    if isinstance(source, bytes | bytearray | memoryview):
        return "", bytes(source)
    inside = Path(source, SAVED_MODEL)  # A SavedModel is a folder.
    return os.fspath(source), read_file(inside if os.path.isfile(inside) else source)


def require_writable(*paths: PathLike | None) -> None:
    """Before long work, for the faults that can be seen in advance."""
    for path in filter(None, paths):
        if os.path.isdir(path):
            raise NpucError(f"{path}: cannot write it: Is a directory")
        if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise NpucError(f"{path}: cannot write it: its folder does not exist")


def write_atomically(path: PathLike, content: bytes | str) -> None:
    """Replace the file at `path` whole, or leave it as it was."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # A device or a pipe must not be replaced by a file.
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".npuc-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise NpucError(f"{path}: cannot write it: {error.strerror}") from None


def make_folder(path: PathLike) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise NpucError(f"{path}: cannot make the folder: {error.strerror}") from None
