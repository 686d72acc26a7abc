"""Progress of a long loop, for whoever listens to the logger `npuc.progress`."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("npuc.progress")

T = TypeVar("T")
_SECONDS_APART = 2.0


def counted(items: Iterable[T], total: int, title: str, noun: str = "samples") -> Iterator[T]:
    """A line at the end, and one every few seconds before it."""
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == total or time.monotonic() - last > _SECONDS_APART:
            last = time.monotonic()
            log.info(
                "%s: %d of %d %s", title, done, total, noun, extra={"unfinished": done < total}
            )
