"""Taking turns through Redis, so that servers which start together compile a model once."""

import os
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress

from . import settings
from .deadline import Deadline, attempt
from .redis_store import RedisStore

_LEASE_SECONDS = 5
_LONGEST_WAIT = 600


@contextmanager
def turn(name: str) -> Generator[None]:
    """It only saves work, so any failure ends the wait. A dead holder's lease soon runs out."""
    store = settings.store() if settings.is_enabled() else None
    if not isinstance(store, RedisStore) or settings.lifetime().seconds == 0:
        yield
        return
    holder, deadline, done = os.urandom(16), time.monotonic() + _LONGEST_WAIT, threading.Event()

    def hold() -> bool:
        return store.lease(name, holder, _LEASE_SECONDS)

    def keep() -> None:
        with suppress(OSError):
            while not done.wait(1) and hold():
                pass
            store.lease(name, holder, 0)

    while (
        held := attempt(store, "write", Deadline(), hold)
    ) is False and time.monotonic() < deadline:
        time.sleep(0.1)
    if held:
        threading.Thread(target=keep, name="npuc-lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()
