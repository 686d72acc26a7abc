"""A pipe gives its bytes once, so a command keeps them for each later reader."""

import os
import stat
from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar

_contents = ContextVar[dict[tuple[int, int], bytes] | None]("pipes", default=None)


@contextmanager
def keeping_pipes() -> Generator[None]:
    """Keep pipes' contents for one command or call. Nested uses share one store."""
    kept = _contents.get()
    token = _contents.set({} if kept is None else kept)
    try:
        yield
    finally:
        _contents.reset(token)


def read_once(path: str | os.PathLike[str], read: Callable[[], bytes]) -> bytes:
    """What `read` gives, or for a pipe or a terminal what it gave the first time."""
    status, kept = os.stat(path), _contents.get()
    if kept is None or stat.S_ISREG(status.st_mode):
        return read()
    if (identity := (status.st_dev, status.st_ino)) not in kept:
        kept[identity] = read()
    return kept[identity]
