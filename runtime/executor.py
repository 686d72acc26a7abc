"""One loaded model: it books each request in simulated time, and computes its values."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ..kernels import Array
from ..kernels.custom import CustomOperator
from ..kernels.foreign import Foreign
from ..simulator import Memories, Simulation
from .devices.names import Device
from .devices.schedule import PS_PER_US, Booking, Clock, Scheduler, phases_of
from .errors import SessionClosed
from .profiler import recording
from .signature import Inputs, Signature

CLOSE_SECONDS = 10.0
_MACS_FOR_THREADS = 1_000_000
"""Mean MACs in a step. Near this, two threads were measured to be as fast as one."""


class Request(NamedTuple):
    arrays: list[Array]
    arrival: int
    trace: recording.TraceContext | None


class Computed(NamedTuple):
    outputs: list[Array]
    booking: Booking


class Timed(NamedTuple):
    outputs: list[Array]
    simulated_latency_us: float
    """Counted from the request's arrival, so it includes waits for a worker and the device."""
    device: str


def _benefits_from_threads(simulation: Simulation) -> bool:
    """With short NumPy calls, contention for the GIL costs more than parallelism gains."""
    steps = [span.step for span in simulation.run.spans]
    if any(isinstance(step.kernel, CustomOperator | Foreign) for step in steps):
        return True
    return sum(step.cost.macs for step in steps) > _MACS_FOR_THREADS * len(steps)


class Executor:
    def __init__(
        self,
        simulations: Mapping[Device, Simulation],
        signature: Signature,
        workers: int,
        clock: Clock,
        clock_lock: threading.Lock,
    ) -> None:
        self.simulations, self.signature, self.workers = simulations, signature, workers
        self.first = next(iter(simulations.values()))
        self.clock, self._clock_lock = clock, clock_lock
        self._phases = {device: phases_of(simulation) for device, simulation in simulations.items()}
        self._scheduler = self.scheduler(clock)
        most = min(workers, os.cpu_count() or 1)
        self.threads = most if most > 1 and _benefits_from_threads(self.first) else 1
        """How many requests have their values computed at once, each in memories of its own."""
        self._idle: dict[Simulation, list[Memories]] = {x: [] for x in simulations.values()}
        self._idle[self.first].append(self.first.memories())
        self._busy, self.closed = 0, False
        self._changed, self._waiting = threading.Condition(), deque[object]()
        self.on_close: list[Callable[[], object]] = []

    def scheduler(self, clock: Clock) -> Scheduler:
        return Scheduler(clock, self._phases, self.workers)

    def check(self, inputs: Inputs, copy: bool) -> list[Array]:
        self.require_open()
        arrays = self.signature.check(inputs)
        return [array.copy() for array in arrays] if copy else arrays

    def accept(self, arrays: list[Array]) -> Request:
        return Request(arrays, self.clock.now, recording.current_context())

    def compute(self, request: Request) -> Computed:
        """Book and compute a request. Booking this late keeps cancelled requests off the clock."""
        with self._clock_lock:
            self.require_open()
            booking = self._scheduler.book(request.arrival)
        simulation = self.simulations[booking.device]
        with self._memories(simulation) as memories:
            began = time.perf_counter_ns()
            outputs = memories.infer(request.arrays)
        if request.trace:
            recording.inference(request.trace, began, simulation, booking)
        return Computed(outputs, booking)

    def deliver(self, computed: Computed) -> Timed:
        """Hand out an answer, and advance the clock to its end."""
        outputs, booking = computed
        with self._clock_lock:
            self.clock.now = max(self.clock.now, booking.end)
        return Timed(outputs, (booking.end - booking.arrival) / PS_PER_US, booking.device.name)

    def reset(self) -> None:
        with self._memories(self.first) as memories:
            memories.reset()

    def require_open(self) -> None:
        if self.closed:
            raise SessionClosed("the runner is closed")

    @contextmanager
    def _memories(self, simulation: Simulation) -> Generator[Memories]:
        """Borrow a set of memories. A stateful model has one worker, and so one set.

        Threads are served in order, or one that calls in a loop would starve the others.
        """
        with self._changed:
            self._waiting.append(ticket := object())
            try:
                self._changed.wait_for(
                    lambda: (
                        self.closed or (self._waiting[0] is ticket and self._busy < self.threads)
                    )
                )
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
            self.require_open()
            idle = self._idle[simulation]
            memories = idle.pop() if idle else simulation.memories()
            self._busy += 1
        try:
            yield memories
        finally:
            with self._changed:
                idle.extend([] if self.closed else [memories])
                self._busy -= 1
                self._changed.notify_all()

    def close(self, seconds: float = CLOSE_SECONDS) -> bool:
        """Returns whether the inferences that had begun ended in time. All others fail."""
        with self._changed:
            callbacks, self.on_close, self.closed = self.on_close, [], True
            for idle in self._idle.values():
                idle.clear()
            self._changed.notify_all()
        for callback in callbacks:
            callback()
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, seconds)
