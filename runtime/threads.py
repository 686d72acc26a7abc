"""Threads that take work in order.

`ThreadPoolExecutor` refuses work once the main thread has ended, and finishes all that is queued
before Python may exit.
"""

import os
import threading
from collections import deque
from collections.abc import Callable

_IDLE_SECONDS = 0.5


class WorkerPool:
    """Threads start when there is work, and end after a short time without any."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._begin()

    def _begin(self) -> None:
        self._process, self._alive, self._idle = os.getpid(), 0, 0
        self._work = deque[Callable[[], None]]()
        self._changed = threading.Condition()

    def start(self, work: Callable[[], None]) -> None:
        """`work` must raise nothing."""
        if self._process != os.getpid():  # A fork leaves the threads behind.
            self._begin()
        with self._changed:
            self._work.append(work)
            self._changed.notify()
            if len(self._work) > self._idle and self._alive < self._most:
                self._alive += 1
                threading.Thread(target=self._serve, name="npuc-worker", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._idle += 1
                found = self._changed.wait_for(lambda: self._work, _IDLE_SECONDS)
                self._idle -= 1
                if not found:
                    self._alive -= 1
                    return
                work = self._work.popleft()
            work()
            del work
