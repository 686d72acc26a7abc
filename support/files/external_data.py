"""The files beside an ONNX model that hold its tensors."""

import os
from hashlib import sha256
from pathlib import Path

from ..compilation_record import current
from ..errors import NpucError
from ..limits import MAX_FILE_BYTES
from .overwrites import note_read


def read_external(entries: dict[str, str], path: str, room: int = MAX_FILE_BYTES) -> bytes:
    """One tensor's bytes, for the model at `path`."""
    location = entries.get("location", "")
    if not path:
        raise NpucError(
            f"its data is in the file {location!r}, so the model must be given by its path"
        )
    try:
        with open(file := _locate(location, Path(path)), "rb") as stream:
            size, offset = os.fstat(stream.fileno()).st_size, int(entries.get("offset", 0))
            length = int(entries.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise NpucError(f"{location!r} is too short for it")
            if length > room:
                raise NpucError(f"the external data is above {MAX_FILE_BYTES:,} bytes")
            stream.seek(offset)
            data = stream.read(length)
    except (OSError, ValueError, RuntimeError) as error:
        raise NpucError(f"its external data {location!r} is unreadable: {error}") from None
    note_read(file)
    if record := current():
        record.excerpts.append((entries, sha256(data).hexdigest()))
    return data


def _locate(location: str, model: Path) -> Path:
    file = (model.parent / location.replace("\\", "/")).resolve()
    # A download cache keeps the model and its data as links into one other folder.
    if not any(map(file.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise NpucError(f"its external data {location!r} lies outside the model's folder")
    if not file.is_file():
        raise NpucError(f"its external data {location!r} is missing")
    return file
