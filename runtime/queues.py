"""The two bounded queues around a model. Nothing here blocks: callers wait on futures.

So threads and asyncio tasks wait alike, and either can give up without losing an answer.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from ..kernels import Array
from .errors import SessionClosed, SessionTerminated
from .executor import Computed, Executor, Request
from .settings import MAX_QUEUE, positive
from .signature import Inputs
from .threads import WorkerPool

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


def _complete(future: Future[None]) -> None:
    with suppress(InvalidStateError):  # It has ended already, or been cancelled.
        future.set_result(None)


class Queues:
    def __init__(self, executor: Executor, sizes: Sizes) -> None:
        self.executor, self._sizes = executor, sizes
        self._threads = WorkerPool(executor.threads)
        self._lock = threading.RLock()  # The garbage collector may close a half at any moment.
        self._blocked = OrderedDict[object, Future[None]]()
        self._pending = deque[tuple[Request, Any]]()
        self._running = 0
        self._done = deque[tuple[Any, Computed | Exception]]()
        self._listeners: set[Future[None]] = set()
        self._submitting = self._receiving = True
        self.receiver_closed = False
        """Whether the receiver itself was closed, and not only its runtime."""
        executor.on_close.append(self._abandon)

    def offer(self, inputs: Inputs, context: Any) -> Generator[Future[None]]:
        """Yield futures to wait for, until the request is in the queue.

        The request is queued in the caller's own thread, so a caller that gives up has submitted
        nothing. Blocked requests keep their order.
        """
        self._require_submitting()
        arrays, ticket = self.executor.check(inputs, copy=True), object()
        try:
            while True:
                with self._lock:
                    self._require_submitting()
                    first = next(iter(self._blocked), ticket)
                    if first is ticket and len(self._pending) < self._sizes.inputs:
                        self._pending.append((self.executor.accept(arrays), context))
                        return
                    wait = self._blocked[ticket] = Future[None]()
                yield wait
        finally:
            with self._lock:
                self._blocked.pop(ticket, None)
                self._advance()

    def _require_submitting(self) -> None:
        if not self._submitting:
            raise SessionClosed(f"the {'submitter' if self._receiving else 'receiver'} is closed")

    def _advance(self) -> None:
        """Start pending requests, as far as the workers and the output queue have room."""
        workers = self.executor.workers
        room = min(workers, self._sizes.outputs + workers - len(self._done))
        while self._pending and self._running < room:
            self._running += 1
            self._threads.start(partial(self._work, *self._pending.popleft()))
        if self._blocked and len(self._pending) < self._sizes.inputs:
            _complete(next(iter(self._blocked.values())))

    def _work(self, request: Request, context: Any) -> None:
        try:
            outcome = self.executor.compute(request)
        except Exception as error:
            outcome = error
        with self._lock:
            self._running -= 1
            if self._receiving:
                self._done.append((context, outcome))
            self._advance()
            self._wake()

    def _wake(self) -> None:
        listeners, self._listeners = self._listeners, set()
        for listener in listeners:
            _complete(listener)

    @property
    def _drained(self) -> bool:
        return not (self._submitting or self._pending or self._running or self._done)

    def take(self) -> Answer | None:
        """None if no answer is ready. A request that failed raises its error, with `context`."""
        with self._lock:
            if not self._receiving:
                raise SessionClosed(
                    f"the {'receiver' if self.receiver_closed else 'runtime'} is closed"
                )
            if self._drained:
                raise SessionTerminated("the submitter is closed, and every answer was received")
            if not self._done:
                return None
            context, outcome = self._done.popleft()
            self._advance()
            self._close_if_drained()
        if isinstance(outcome, Exception):
            vars(outcome)["context"] = context
            raise outcome
        return context, self.executor.deliver(outcome).outputs

    @contextmanager
    def answer_ready(self) -> Generator[Future[None]]:
        """A future that completes when `take` should be tried again."""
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
            for wait in list(self._blocked.values()):
                _complete(wait)
            self._close_if_drained()
        return True

    def _close_if_drained(self) -> None:
        """Close after the last answer, so that a plain loop over the receiver frees the devices."""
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
        self.receiver_closed = True
        self._abandon()
        return self.executor.close(*seconds)
