"""A bound on the time that one compilation waits for its store.

Socket timeouts would not cover a name server, a server that trickles, or a hung network disk.
"""

import threading
import time
import warnings
from collections.abc import Callable
from typing import TypeVar

from ...support.errors import NpucWarning
from .store import Store

T = TypeVar("T")
_SECONDS = 1.5
_BYTES_A_SECOND = 2 << 20
"""A store that is at least this fast is never given up on."""
_REST_SECONDS = 60
resting: dict[tuple[str, str], float] = {}
"""By store and by `read` or `write`, until when it is left alone after a failure."""


class Deadline:
    def __init__(self) -> None:
        self._deadline = self._left = _SECONDS

    def progress(self, size: int) -> None:
        earned = self._deadline + size / _BYTES_A_SECOND
        self._deadline = min(earned, time.monotonic() + _SECONDS)

    def call(self, work: Callable[[], T]) -> T:
        """Its result, or `TimeoutError`. The work is then left to end in the background."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        self._deadline = time.monotonic() + self._left
        thread = threading.Thread(target=attempt, name="npuc-cache", daemon=True)
        thread.start()
        while thread.is_alive() and (left := self._deadline - time.monotonic()) > 0:
            thread.join(left)
        self._left = self._deadline - time.monotonic()
        if not results:
            raise errors[0] if errors else TimeoutError(f"it did not answer in {_SECONDS} s")
        return results[0]


def attempt(store: Store, action: str, deadline: Deadline, work: Callable[[], T]) -> T | None:
    """None if the store fails, which costs one warning in a process's life."""
    name = store.name
    if time.monotonic() < max(resting.get((name, x), 0) for x in ("read", action)):
        return None
    try:
        store.prepare()
        result = deadline.call(work)
    except OSError as error:
        warned = any(other == name for other, _ in resting)
        for spared in ("read", "write") if isinstance(error, TimeoutError) else (action,):
            resting[name, spared] = time.monotonic() + _REST_SECONDS
        if not warned:
            cause = (error.strerror or str(error)).rstrip(". ,")
            message = f"cannot {action} the cache {name}: {cause}; going on without it"
            warnings.warn(message, NpucWarning, stacklevel=5)
        return None
    resting.pop((name, action), None)
    return result
