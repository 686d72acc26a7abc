"""The two bounded queues around a model. Nothing here blocks: callers wait on futures.

So threads and asyncio tasks wait alike, and either can give up without losing an answer.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ..kernels import Array
from . import recording
from .errors import SessionClosed, SessionTerminated
from .executor import Executor, Request
from .schedule import Booking
from .settings import MAX_QUEUE, positive
from .signature import Inputs
from .threads import Threads

DEFAULT_SIZE = 1024
Answer = tuple[Any, list[Array]]
"""A request's context, and its outputs."""


class Sizes(NamedTuple):
    inputs: int
    outputs: int

    @staticmethod
    def of(inputs: int | None, outputs: int | None) -> "Sizes":
        return Sizes(
            positive("input_queue_size", inputs, DEFAULT_SIZE, MAX_QUEUE),
            positive("output_queue_size", outputs, DEFAULT_SIZE, MAX_QUEUE),
        )


class Queues:
    def __init__(self, executor: Executor, sizes: Sizes) -> None:
        self.executor, self._sizes = executor, sizes
        self._threads = Threads(executor.threads)
        self._lock = threading.RLock()  # The garbage collector may close a half at any moment.
        self._blocked = OrderedDict[Future[None], tuple[list[Array], Any, Any]]()
        self._pending = deque[tuple[Request, Any]]()
        self._running = 0
        self._done = deque[tuple[Booking, Any, list[Array] | Exception]]()
        self._listeners: set[Future[None]] = set()
        self._submitting = self._receiving = True
        executor.on_close.append(self._abandon)

    @contextmanager
    def offer(self, inputs: Inputs, context: Any) -> Generator[Future[None]]:
        """The future ends when the request is in the queue. Blocked requests keep their order."""
        self._require_submitting()
        arrays, admitted = self.executor.check(inputs, copy=True), Future[None]()
        with self._lock:
            self._require_submitting()
            self._blocked[admitted] = arrays, context, recording.origin()
            self._advance()
        try:
            yield admitted
        finally:
            with self._lock:
                self._blocked.pop(admitted, None)

    def _require_submitting(self) -> None:
        if not self._submitting:
            raise SessionClosed(f"the {'submitter' if self._receiving else 'receiver'} is closed")

    def _advance(self) -> None:
        """A worker keeps an answer for which the output queue has no room."""
        workers = self.executor.workers
        while True:
            taken = self._running + len(self._done)
            if self._pending and self._running < workers and taken < self._sizes.outputs + workers:
                self._running += 1
                self._threads.start(partial(self._work, *self._pending.popleft()))
            elif self._blocked and len(self._pending) < self._sizes.inputs:
                admitted, (arrays, context, origin) = self._blocked.popitem(last=False)
                if admitted.set_running_or_notify_cancel():
                    self._pending.append((self.executor.accept(arrays, origin), context))
                    admitted.set_result(None)
            else:
                return

    def _work(self, request: Request, context: Any) -> None:
        try:
            outcome = self.executor.compute(request)
        except Exception as error:
            outcome = error
        with self._lock:
            self._running -= 1
            if self._receiving:
                self._done.append((request.booking, context, outcome))
            self._advance()
            self._wake()

    def _wake(self) -> None:
        listeners, self._listeners = self._listeners, set()
        for listener in listeners:
            if listener.set_running_or_notify_cancel():
                listener.set_result(None)

    @property
    def _drained(self) -> bool:
        return not (self._submitting or self._pending or self._running or self._done)

    def take(self) -> Answer | None:
        """None if no answer is ready. A request that failed raises its error, with `context`."""
        with self._lock:
            if not self._receiving:
                raise SessionClosed("the receiver is closed")
            if self._drained:
                raise SessionTerminated("the submitter is closed, and every answer was received")
            if not self._done:
                return None
            booking, context, outcome = self._done.popleft()
            self.executor.deliver(booking, [])
            self._advance()
            self._close_if_drained()
        if isinstance(outcome, Exception):
            vars(outcome)["context"] = context
            raise outcome
        return context, outcome

    @contextmanager
    def news(self) -> Generator[Future[None]]:
        """The future ends when `take` is worth another try."""
        listener = Future[None]()
        with self._lock:
            self._listeners.add(listener)
            if self._done or self._drained or not self._receiving:
                self._wake()
        try:
            yield listener
        finally:
            with self._lock:
                self._listeners.discard(listener)

    def close_submitter(self) -> bool:
        with self._lock:
            self._submitting = False
            while self._blocked:
                admitted, _ = self._blocked.popitem()
                if admitted.set_running_or_notify_cancel():
                    admitted.set_exception(SessionClosed("the queue closed while it was full"))
            self._close_if_drained()
        return True

    def _close_if_drained(self) -> None:
        """A loop over the receiver thus frees the devices, with no `with` around it."""
        if self._drained:
            self.executor.on_close[:] = [x for x in self.executor.on_close if x != self._abandon]
            self.executor.close(0)
            self._wake()

    def _abandon(self) -> None:
        with self._lock:
            self._receiving = False
            self._pending.clear()
            self._done.clear()
            self.close_submitter()
            self._wake()

    def close_receiver(self, *seconds: float) -> bool:
        self._abandon()
        return self.executor.close(*seconds)
