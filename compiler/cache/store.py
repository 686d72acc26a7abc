"""Where entries are kept, and the store that is a folder."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from .records import LABEL_BYTES, label_of

CHUNK_BYTES = 1 << 20
"""Entries move in pieces, so that a large one is not taken for a stall."""
MAX_FOLDER_BYTES = 8 << 30
_TIDY_SECONDS = 3600
_ENTRY = re.compile(r"[0-9a-f]{64}\.entry")
_DRAFT = re.compile(r"[0-9a-f]{64}\.[0-9a-f]{16}\.draft")

Progress = Callable[[int], None]
"""Hears of the bytes of each piece that has moved."""


class Listed(NamedTuple):
    key: str
    size: int
    start: bytes


class Store(Protocol):
    """Each method may raise `OSError`, or block."""

    name: str
    """Without any password."""

    def prepare(self) -> None:
        """Import what it needs, which does not count as waiting."""
        ...

    def get(self, key: str, progress: Progress) -> bytes | None: ...
    def put(self, key: str, data: bytes, lifetime: int | None, progress: Progress) -> None: ...
    def delete(self, *keys: str) -> None: ...
    def clear(self, progress: Progress) -> None:
        """Remove every entry. Each step counts as a piece, so that many are no stall."""
        ...

    def entries(self) -> Iterator[Listed]: ...
    def tidy(self) -> None:
        """Remove what nobody will read again, if the store does not do so itself."""
        ...


class FolderStore:
    """The folder may hold other files, which are left alone."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, str(folder)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.entry"

    def prepare(self) -> None:
        pass

    def get(self, key: str, progress: Progress) -> bytes | None:
        pieces: list[bytes] = []
        with suppress(FileNotFoundError, IsADirectoryError), open(self._path(key), "rb") as file:
            while piece := file.read(CHUNK_BYTES):
                pieces.append(piece)
                progress(len(piece))
            with suppress(OSError):
                os.utime(self._path(key))  # The least recently used go first.
        return b"".join(pieces) or None

    def put(self, key: str, data: bytes, lifetime: int | None, progress: Progress) -> None:
        """There is no fsync: an entry that a power cut tears fails its checksum."""
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{key}.{os.urandom(8).hex()}.draft"
        try:
            with open(draft, "xb") as file:
                for start in range(0, len(data), CHUNK_BYTES):
                    progress(file.write(data[start : start + CHUNK_BYTES]))
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, *keys: str) -> None:
        for key in keys:
            self._path(key).unlink(missing_ok=True)

    def clear(self, progress: Progress) -> None:
        for path in filter(Path.is_file, self._files(_ENTRY)):
            path.unlink(missing_ok=True)
            progress(CHUNK_BYTES)

    def _files(self, pattern: re.Pattern[str]) -> list[Path]:
        names = os.listdir(self.folder) if self.folder.exists() else []
        return [self.folder / name for name in names if pattern.fullmatch(name)]

    def entries(self) -> Iterator[Listed]:
        for path in filter(Path.is_file, self._files(_ENTRY)):
            with suppress(FileNotFoundError), open(path, "rb") as file:
                yield Listed(path.stem, os.fstat(file.fileno()).st_size, file.read(LABEL_BYTES))

    def tidy(self) -> None:
        """At most once an hour. Entries that were written to live for ever stay."""
        mark, now = self.folder / ".npuc-tidied", time.time()
        if mark.exists() and abs(now - mark.stat().st_mtime) < _TIDY_SECONDS:
            return
        mark.touch()
        for path in self._files(_DRAFT):
            with suppress(FileNotFoundError):
                if now - path.stat().st_mtime > _TIDY_SECONDS:
                    path.unlink()
        mortal: list[tuple[float, int, str]] = []
        for key, size, start in self.entries():
            if (label := label_of(start)) and label.lifetime is not None:
                with suppress(FileNotFoundError):
                    expired = now - label.created > label.lifetime
                    mortal.append((0 if expired else self._path(key).stat().st_mtime, size, key))
        total = 0
        for used, size, key in sorted(mortal, reverse=True):
            total += size
            if not used or total > MAX_FOLDER_BYTES:
                self.delete(key)
