"""Keeps a command from writing over a file that it reads.

Readers and writers both report here, so it does not matter which of the two comes first, nor how
the command came to the file: by a flag, a folder of samples, or a name inside a model.
"""

import os
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..errors import UsageError

_Path = str | os.PathLike[str]


def _identity(path: _Path) -> tuple[int, int] | None:
    """A regular file's device and inode. None for a pipe or a device, which has nothing to lose."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class _FileSet:
    def __init__(self) -> None:
        self._paths: dict[tuple[int, int] | None, str] = {}

    def add(self, path: _Path) -> None:
        if identity := _identity(path):
            self._paths[identity] = os.path.abspath(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths.values())

    def __contains__(self, path: _Path) -> bool:
        known = self._paths.get(identity := _identity(path))
        # A new file may have the number of one that was deleted or replaced.
        return known is not None and _identity(known) == identity


_files = ContextVar[tuple[_FileSet, _FileSet] | None]("files", default=None)
"""The inputs and the outputs of the running command."""


@contextmanager
def protecting_inputs() -> Generator[None]:
    """Guard one command, or one call that both reads and writes. Nested uses share one guard."""
    token = _files.set(_files.get() or (_FileSet(), _FileSet()))
    try:
        yield
    finally:
        _files.reset(token)


class LateOutput:
    """A file that is written when a profile or the process ends, outside any one command or call.

    Until `close`, it sees what every thread reads."""

    def __init__(self, path: _Path) -> None:
        self.path, self.reads = path, _FileSet()
        _late.append(self)

    def close(self) -> None:
        """Call this just before writing the file."""
        _late.remove(self)
        if self.path in self.reads:
            raise _conflict(self.path)


_late: list[LateOutput] = []


def note_read(path: _Path) -> None:
    for output in _late.copy():
        output.reads.add(path)
    if files := _files.get():
        inputs, outputs = files
        inputs.add(path)
        if path in outputs:
            raise _conflict(path)


def note_written(path: _Path) -> None:
    """Call this before replacing or removing the file, as soon as its name is known."""
    if files := _files.get():
        inputs, outputs = files
        if path in inputs:
            raise _conflict(path)
        outputs.add(path)


def paths_read() -> list[Path]:
    """The files read so far, for a command that learns its outputs' names late."""
    return [Path(path) for path in files[0]] if (files := _files.get()) else []


def _conflict(path: _Path) -> UsageError:
    return UsageError(f"{path} is an input, and would be overwritten; give the output another name")
