"""A lock in Redis, so that servers which start together compile a model once."""

import time
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from uuid import uuid4

from . import settings
from .deadline import Deadline, attempt
from .redis_store import RedisStore

_SECONDS = 60
"""After this long the lock opens by itself, whether its holder is dead or only slow."""


@contextmanager
def compilation_lock(name: str) -> Generator[None]:
    """It only saves work, so a store that fails ends the wait."""
    store = settings.store() if settings.is_enabled() else None
    if not isinstance(store, RedisStore) or settings.lifetime().seconds == 0:
        yield
        return
    acquire = partial(store.acquire, name, token := uuid4().hex, _SECONDS)
    while (held := attempt(store, "write", Deadline(), acquire)) is False:
        time.sleep(0.1)
    try:
        yield
    finally:
        if held:
            attempt(store, "write", Deadline(), partial(store.release, name, token))
