"""Which files this process writes. That tells a plugin's log from data that someone else edits."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

_counts = Counter[str]()


class Writes:
    """Those to `paths` from now on."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._before = {path: _counts.setdefault(path, 0) for path in paths}
        if self._before:
            _listen()

    def include(self, path: str) -> bool:
        return _counts[path] > self._before[path]


@cache
def _listen() -> None:
    """Only when it is needed, as a hook cannot be removed and slows every `id()`."""
    sys.addaudithook(_count)


def _count(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = arguments[0]
    elif event == "os.rename":
        path = arguments[1]
    else:
        return
    try:
        path = os.path.realpath(os.fsdecode(path))
    except (TypeError, ValueError, OSError):  # A descriptor, or what the call itself will refuse.
        return
    if path in _counts:
        _counts[path] += 1
