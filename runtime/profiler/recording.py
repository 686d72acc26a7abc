"""The events that the runtime records while a profile is open. Spans are derived on demand."""

import atexit
import os
import threading
import time
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import NamedTuple

from ...simulator import Simulation
from ...support.errors import NpucError, NpucWarning
from ...support.files import require_writable, write_atomically
from ...support.files.overwrites import LateOutput
from ...support.files.suffixes import require_suffix
from ..devices.schedule import Booking

MAX_SPANS = 1_000_000
_numbers = count(1)
_parent = ContextVar[tuple[int, int] | None]("span", default=None)
"""The numbers of the trace and of the span that the caller is in."""
muted = ContextVar("muted", default=False)


class Event(NamedTuple):
    """An interval of wall time, in nanoseconds."""

    name: str
    trace: int
    parent: int | None
    number: int
    thread: int
    start: int
    end: int
    inference: tuple[Simulation, Booking] | None = None


class Recorder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.began, self.paused, self._spans = time.perf_counter_ns(), False, 0

    def add(self, event: Event) -> None:
        before = self._spans
        self._spans += 1 + (len(event.inference[0].run.spans) if event.inference else 0)
        if self._spans <= MAX_SPANS:
            self.events.append(event)
        elif before <= MAX_SPANS:
            message = f"the profile is full at {MAX_SPANS:,} spans; later ones are left out"
            warnings.warn(message, NpucWarning, stacklevel=2)


recorders: list[Recorder] = []


class TraceContext(NamedTuple):
    """The recorders that were active when a request was made, and its enclosing span."""

    recorders: list[Recorder]
    parent: tuple[int, int] | None


def current_context() -> TraceContext | None:
    if not recorders or muted.get():
        return None
    return TraceContext([x for x in recorders if not x.paused], _parent.get())


def _record(
    context: TraceContext,
    name: str,
    number: int,
    began: int,
    run: tuple[Simulation, Booking] | None = None,
) -> None:
    trace, parent = context.parent or (number, None)
    times = began, time.perf_counter_ns()
    event = Event(name, trace, parent, number, threading.get_native_id(), *times, run)
    for recorder in context.recorders:
        recorder.add(event)


def inference(context: TraceContext, began: int, simulation: Simulation, booking: Booking) -> None:
    _record(context, "Simulate", next(_numbers), began, (simulation, booking))


@contextmanager
def span(name: str) -> Generator[None]:
    if (context := current_context()) is None:
        yield
        return
    number, began = next(_numbers), time.perf_counter_ns()
    token = _parent.set((context.parent[0] if context.parent else number, number))
    try:
        yield
    finally:
        _parent.reset(token)
        _record(context, name, number, began)


def follow_environment() -> None:
    if path := os.environ.get("FURIOSA_PROFILER_OUTPUT_PATH"):
        _record_until_exit(os.path.abspath(path))


@cache
def _record_until_exit(path: str) -> None:
    from .spans import chrome_trace, spans_of

    def write(owner: int) -> None:
        try:
            if owner == os.getpid():
                output.close()
                write_atomically(path, chrome_trace(spans_of(recorder)))
        except NpucError as error:
            warnings.warn(str(error), NpucWarning, stacklevel=1)

    require_suffix(path, ".json", ".txt")
    require_writable(path)
    output = LateOutput(path)
    recorders.append(recorder := Recorder())
    atexit.register(write, os.getpid())
