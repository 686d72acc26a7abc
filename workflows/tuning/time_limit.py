"""Trials with a time limit. Each runs in a child process, which is killed at the limit.

The children are plain subprocesses, as a Dask worker may not start any with `multiprocessing`.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, cast

from ...support.errors import NpucError
from .trial import DIED, ModelBundle, Outcome, Result, Task, run_trial

TIMED_OUT = "it exceeded the time limit"
_Child = subprocess.Popen[bytes]


class Supervisor:
    """Any number of threads may call `run`. A child that answers in time is used again."""

    def __init__(self) -> None:
        self._children: set[_Child] = set()
        self._idle: list[_Child] = []
        self._lock = threading.Lock()
        self._closed = False

    def run(self, bundle: ModelBundle, task: Task, seconds: float) -> Outcome:
        return self._attempt(bundle, task, seconds) or self._attempt(bundle, task, seconds) or DIED

    def _attempt(self, bundle: ModelBundle, task: Task, seconds: float) -> Outcome | None:
        """None if the child died before the limit."""
        child, expired, answer = self._take(), threading.Event(), None
        assert child.stdin and child.stdout

        def expire() -> None:
            expired.set()
            child.kill()

        timer = threading.Timer(seconds, expire)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(child.stdin, (bundle, task))
            pickle.load(child.stdout)  # Starting Python and npuc does not count.
            timer.start()
            try:
                answer = cast("Outcome | NpucError", pickle.load(child.stdout))
            finally:
                timer.cancel()
                timer.join()
        if answer is None or expired.is_set():
            self._end(child)
        else:
            self._idle.append(child)
        if isinstance(answer, NpucError):
            raise answer
        if answer is None and expired.is_set():
            return Outcome(Result("failed", f"{TIMED_OUT} of {seconds:g} s"))
        return answer

    def _take(self) -> _Child:
        with self._lock:
            if self._closed:
                raise NpucError("the run has ended")
            if self._idle:
                return self._idle.pop()
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            self._children.add(child)
            return child

    def _end(self, child: _Child) -> None:
        with self._lock:
            self._children.discard(child)
        with suppress(OSError), child:
            child.kill()

    def close(self) -> None:
        """Kills every child. The calls of `run` that are under way then fail."""
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
            for child in self._children:
                child.kill()
        for child in idle:
            self._end(child)


_OF_WORKER = Supervisor()


def run_on_worker(bundle: ModelBundle, task: Task, seconds: float) -> Outcome:
    """For a Dask worker, whose children end when it does."""
    return _OF_WORKER.run(bundle, task, seconds)


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    """The child's loop. It ends when its input closes, even in the middle of a trial."""
    requests = SimpleQueue[tuple[ModelBundle, Task]]()

    def read() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    gc.set_threshold(400_000)  # As in the commands.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # A plugin may print.
        threading.Thread(target=read, daemon=True).start()
        while True:
            bundle, task = requests.get()
            _send(answers, "started")
            try:
                _send(answers, run_trial(bundle, task))
            except NpucError as error:
                _send(answers, NpucError(str(error)))
