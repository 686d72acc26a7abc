"""Trials on a Dask cluster. No wait outlasts a scheduler that has died or stopped answering."""

import importlib
import logging
import threading
import time
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ...support.errors import NpucError
from .time_limit import run_on_worker
from .trial import DIED, ModelBundle, Outcome, Pending, Start, Task, run_trial

T = TypeVar("T")
_CONNECT_SECONDS, _IDLE_SECONDS, _CLOSE_SECONDS = 10, 60, 2
_TIMEOUT_SETTING = "distributed.comm.timeouts.connect"


def _in_background(call: Callable[[], T]) -> Future[T]:
    """Dask's calls may block for ever, so they run in threads that do not delay the exit."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _itself(bundle: ModelBundle) -> ModelBundle:
    return bundle


class _Cluster:
    def __init__(self, address: str, time_limit: float | None) -> None:
        try:
            self.distributed: Any = importlib.import_module("distributed")
            dask: Any = importlib.import_module("dask")
        except ImportError:
            raise NpucError("--scheduler needs npuc's `cluster` extra, which is Dask") from None
        for name in list(logging.root.manager.loggerDict):  # They log a lost link with tracebacks.
            if name.partition(".")[0] == "distributed":
                logging.getLogger(name).setLevel(logging.CRITICAL)
        self.address, self.sent = address, dict[ModelBundle, Any]()
        self.priorities = count(0, -1)
        self.run = run_trial if time_limit is None else partial(run_on_worker, seconds=time_limit)
        try:
            self.timeout: float = dask.utils.parse_timedelta(dask.config.get(_TIMEOUT_SETTING))
            seconds = min(self.timeout, _CONNECT_SECONDS)
            connect = partial(self.distributed.Client, timeout=seconds, set_as_default=False)
            self.client: Any = _in_background(partial(connect, address)).result(2 * seconds)
        except Exception as error:
            cause = str(error) or "it does not answer"
            raise NpucError(f"cannot reach the Dask scheduler at {address}: {cause}") from None

    def start(self, bundle: ModelBundle, task: Task) -> Pending:
        with self._errors():
            if bundle not in self.sent:  # Scattered data would be lost with its worker.
                with warnings.catch_warnings(action="ignore"):  # Of the model's size.
                    self.sent[bundle] = self.client.submit(_itself, bundle, pure=False)
            # In order, since results are recorded in order, and a failure loses those that wait.
            order = {"pure": False, "priority": next(self.priorities)}
            future = self.client.submit(self.run, self.sent[bundle], task, **order)
        return partial(self._wait, future)

    def _wait(self, future: Any) -> Outcome:
        outcome, last_worker_seen = _in_background(future.result), time.monotonic()
        with self._errors():
            while not wait([outcome], timeout=1).done:
                if self._workers():
                    last_worker_seen = time.monotonic()
                elif time.monotonic() - last_worker_seen > _IDLE_SECONDS:
                    raise NpucError(f"the cluster has had no worker for {_IDLE_SECONDS} s")
            if isinstance(outcome.exception(), self.distributed.KilledWorker):
                return DIED
            return outcome.result()

    def _workers(self) -> int:
        """Asks the scheduler, and so finds out whether it still answers."""
        subject = f"the Dask scheduler at {self.address}"
        threads, deadline = _in_background(self.client.nthreads), time.monotonic() + self.timeout
        while not wait([threads], timeout=0.1).done and self.client.status == "running":
            if time.monotonic() > deadline:
                raise NpucError(f"{subject} has not answered for {self.timeout:g} s")
        if not threads.done() or threads.exception():
            raise NpucError(f"the connection to {subject} was lost")
        return len(threads.result())

    @contextmanager
    def _errors(self) -> Generator[None]:
        try:
            yield
        except NpucError:
            raise
        except Exception as error:
            self._workers()  # Dask has many errors for a lost scheduler.
            cause = " ".join(str(error).split())[:300]
            raise NpucError(f"the cluster failed: {type(error).__name__}: {cause}") from None

    def close(self) -> None:
        with suppress(Exception):
            closing = _in_background(partial(self.client.close, timeout=_CLOSE_SECONDS))
            closing.result(_CLOSE_SECONDS)


@contextmanager
def open_cluster(address: str, time_limit: float | None) -> Generator[Start]:
    cluster = _Cluster(address, time_limit)
    try:
        yield cluster.start
    finally:
        cluster.close()
