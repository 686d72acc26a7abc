"""Logs a long loop's progress to `npuc.progress`. The commands draw it as a bar."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("npuc.progress")

T = TypeVar("T")
_SECONDS_APART = 0.2 if sys.stderr and sys.stderr.isatty() else 2.0


def counted(items: Iterable[T], total: int, title: str, noun: str = "samples") -> Iterator[T]:
    """Yield the items. Log the count at intervals, and after the last."""
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == total or time.monotonic() - last > _SECONDS_APART:
            last = time.monotonic()
            log.info("%s: %d of %d %s", title, done, total, noun, extra={"share": done / total})
