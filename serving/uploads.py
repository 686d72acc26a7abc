"""Limits on the bytes that open requests hold, and on the time that a body may take."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager, contextmanager
from math import inf
from typing import TypeVar

from .errors import QueueFull, TimedOut, Unavailable
from .settings import ServerSettings

T = TypeVar("T")
_STOP_SECONDS = 2.0
_TURNS_IN_A_DEADLINE = 12


class Turns:
    """For bodies whose size is unknown until they are whole, and so may be the largest allowed."""

    def __init__(self, at_once: int, seconds: float) -> None:
        self._free, self._seconds, self._waiting = asyncio.Semaphore(at_once), seconds, 0

    async def read(self, read: Callable[[], Awaitable[T]]) -> T:
        """Waits for a turn. A slow body gives way to those that wait."""
        self._waiting += 1
        try:
            await self._free.acquire()
        finally:
            self._waiting -= 1
        reading = asyncio.ensure_future(read())
        try:
            while not (await asyncio.wait([reading], timeout=self._seconds))[0]:
                if self._waiting:
                    raise QueueFull("the body is slow, and other requests wait; try again later")
            return reading.result()
        finally:
            reading.cancel()
            self._free.release()


class Uploads:
    def __init__(self, settings: ServerSettings) -> None:
        self._limit, self._seconds = settings.max_in_flight, settings.body_seconds
        self.held = 0
        """The bytes of the bodies that are arriving, or whose requests wait or run."""
        self._deadlines, self._cutoff = set[asyncio.Timeout](), inf
        self._grace = min(_STOP_SECONDS, settings.drain_seconds / 2)
        turn = settings.body_seconds / _TURNS_IN_A_DEADLINE
        self.inference_turns = Turns(settings.max_in_flight // settings.max_body, turn)
        self.other_turns = Turns(1, turn)
        """Apart, so that stalled tensors do not delay a readiness probe."""

    def require_room(self, size: int) -> None:
        if self.held + size > self._limit:
            raise QueueFull(
                f"the open requests would hold more than the limit of {self._limit:,} bytes; "
                "try again later"
            )

    @contextmanager
    def account(self) -> Generator[Callable[[int], None]]:
        """Gives a function that sets how many bytes one request holds, until the block ends."""
        own = 0

        def hold(size: int) -> None:
            nonlocal own
            self.require_room(size - own)
            self.held, own = self.held + size - own, size

        try:
            yield hold
        finally:
            self.held -= own

    @asynccontextmanager
    async def deadline(self) -> AsyncGenerator[None]:
        """For a whole body, so that a trickle of bytes does not extend it."""
        due = asyncio.get_running_loop().time() + self._seconds
        try:
            async with asyncio.timeout_at(min(due, self._cutoff)) as timeout:
                self._deadlines.add(timeout)
                try:
                    yield
                finally:
                    self._deadlines.remove(timeout)
        except TimeoutError:
            if self._cutoff < due:
                raise Unavailable("the server is stopping, and the body has not arrived") from None
            raise TimedOut(f"the body did not arrive within {self._seconds:g} s") from None

    def drain(self) -> None:
        """A stopping server waits only briefly for the bodies that are still arriving."""
        self._cutoff = asyncio.get_running_loop().time() + self._grace
        for timeout in self._deadlines:
            if not timeout.expired():
                timeout.reschedule(min(timeout.when() or inf, self._cutoff))
