"""The hidden file that an atomic write fills, and the removal of those that killed runs left.

A writer holds a lock on its file. The system releases it however the process ends.
"""

import os
import re
import sys
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\.npuc-[0-9a-f]{16}\.tmp")
_UNLOCKED_SECONDS = 24 * 3600
"""The age at which a file is stale, on a file system without locks."""
_MANY_FILES = 1000
_large_folders: set[Path] = set()
"""They are listed only once, or writing many files to one would take quadratic time."""


@contextmanager
def temporary_beside(target: Path) -> Generator[Path]:
    """A new, empty file in the folder of `target`. It is removed unless it has been renamed."""
    _remove_stale(target.parent)
    while True:
        path = target.with_name(f".npuc-{os.urandom(8).hex()}.tmp")
        path.touch(exist_ok=False)
        try:
            with _lock(path) as held:
                # Another process may have taken it for stale before it was locked.
                if held is not False and path.exists():
                    yield path
                    return
        finally:
            path.unlink(missing_ok=True)


def _remove_stale(folder: Path) -> None:
    if folder in _large_folders:
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    if len(names) > _MANY_FILES:
        _large_folders.add(folder)
    for path in (folder / name for name in names if _NAME.fullmatch(name)):
        with suppress(OSError), _lock(path) as held:
            if held or (held is None and time.time() - path.lstat().st_mtime > _UNLOCKED_SECONDS):
                path.unlink()


@contextmanager
def _lock(path: Path) -> Generator[bool | None]:
    """Whether this process got the file's lock, or None if it cannot be locked at all."""
    descriptor, held = None, None
    if sys.platform != "win32":
        import fcntl

        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except OSError as error:
            held = False if isinstance(error, BlockingIOError) else None
    try:
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)
