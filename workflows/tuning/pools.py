"""Where trials run: in this process, in local ones, or on a Dask cluster, with equal results."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from .cluster import open_cluster
from .time_limit import Supervisor
from .trial import DIED, ModelBundle, Outcome, Pending, Start, Task, run_trial


def open_pool(
    jobs: int, scheduler: str | None, isolated: bool = False, time_limit: float | None = None
) -> AbstractContextManager[Start]:
    """With `isolated`, even one job runs in its own process, so a crash fails only that trial.

    A trial that runs for longer than `time_limit` seconds is stopped, and fails.
    """
    if scheduler is not None:
        return open_cluster(scheduler, time_limit)
    if time_limit is not None:
        return _supervised(jobs, time_limit)
    return _processes(jobs) if jobs > 1 or isolated else nullcontext(_here)


@contextmanager
def _supervised(jobs: int, seconds: float) -> Generator[Start]:
    supervisor, threads = Supervisor(), ThreadPoolExecutor(jobs)
    try:
        yield lambda bundle, task: threads.submit(supervisor.run, bundle, task, seconds).result
    finally:
        supervisor.close()
        threads.shutdown(cancel_futures=True)


def _here(bundle: ModelBundle, task: Task) -> Pending:
    return partial(run_trial, bundle, task)


def _start_worker() -> None:
    """It ends with its parent."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(400_000)  # As in the commands.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _processes(jobs: int) -> Generator[Start]:
    def new(size: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start_worker)

    def start(bundle: ModelBundle, task: Task) -> Pending:
        try:
            future = pools[-1].submit(run_trial, bundle, task)
        except BrokenProcessPool:
            pools.append(new(jobs))
            return start(bundle, task)
        return partial(wait, future.result, bundle, task)

    def wait(result: Pending, bundle: ModelBundle, task: Task) -> Outcome:
        """A crash fails every trial in the pool, so each is retried in a process of its own."""
        try:
            return result()
        except BrokenProcessPool:
            with new(1) as alone:
                second = alone.submit(run_trial, bundle, task)
            return DIED if isinstance(second.exception(), BrokenProcessPool) else second.result()

    others, pools = set(multiprocessing.active_children()), [new(jobs)]
    try:
        yield start
    finally:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()  # It may be deep in a trial that nobody wants.
        for pool in pools:
            pool.shutdown(cancel_futures=True)
