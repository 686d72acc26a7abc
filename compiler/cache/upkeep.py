"""Listing and pruning the cache."""

import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass

from ...support.errors import NpucError
from . import settings
from .records import label_of
from .store import Store


@dataclass(frozen=True)
class Entry:
    key: str
    bytes: int
    status: str
    """`live`, `expired`, or `damaged` if not even its label is readable."""
    model: str = ""
    target: str = ""
    age_s: float | None = None
    lifetime_s: int | None = None


@dataclass(frozen=True)
class Listing:
    store: str
    entries: list[Entry]
    """The newest first."""


@contextmanager
def _opened() -> Generator[Store]:
    store = settings.store()
    try:
        store.prepare()
        yield store
    except OSError as error:
        raise NpucError(f"cannot use the cache {store.name}: {error.strerror or error}") from None


def list_entries() -> Listing:
    """Each is judged by the lifetime that it was written with, as others may share the store."""
    lifetime, now, entries = settings.Lifetime(None), time.time(), list[Entry]()
    with _opened() as store:
        for key, size, start in store.entries():
            if (label := label_of(start)) is None:
                entries.append(Entry(key, size, "damaged"))
                continue
            age = now - label.created
            status = "live" if lifetime.admits(age, label.lifetime) else "expired"
            entries.append(Entry(key, size, status, label.model, label.target, age, label.lifetime))
    return Listing(store.name, sorted(entries, key=lambda entry: (entry.age_s or 0, entry.key)))


def prune(older_than: float | None = None, keep_bytes: int | None = None) -> Listing:
    """Remove what is expired, damaged or too old, then the oldest until the rest fit."""
    doomed: list[Entry] = []
    kept = 0
    for entry in list_entries().entries:
        stays = entry.status == "live" and (older_than is None or (entry.age_s or 0) < older_than)
        kept += entry.bytes * stays
        if not stays or (keep_bytes is not None and kept > keep_bytes):
            doomed.append(entry)
    with _opened() as store:
        store.delete(*(entry.key for entry in doomed))
    return Listing(store.name, doomed)
