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
"""In a step, on average. Near this, two threads were measured to be as fast as one."""


class Request(NamedTuple):
    arrays: list[Array]
    arrival: int
    origin: recording.Origin | None


class Computed(NamedTuple):
    outputs: list[Array]
    booking: Booking


class Timed(NamedTuple):
    outputs: list[Array]
    simulated_latency_us: float
    """From the request's arrival, so with its waits for a worker and for the device."""
    device: str


def _gains_by_threads(simulation: Simulation) -> bool:
    """Between short NumPy calls, threads lose more in passing the GIL than they gain without it."""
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
        self.threads = most if most > 1 and _gains_by_threads(self.first) else 1
        """How many requests have their values computed at once, each in memories of its own."""
        self._idle: dict[Simulation, list[Memories]] = {x: [] for x in simulations.values()}
        self._idle[self.first].append(self.first.memories())
        self._busy, self.closed = 0, False
        self._changed, self._line = threading.Condition(), deque[object]()
        self.on_close: list[Callable[[], object]] = []

    def scheduler(self, clock: Clock) -> Scheduler:
        return Scheduler(clock, self._phases, self.workers)

    def check(self, inputs: Inputs, copy: bool) -> list[Array]:
        self.require_open()
        arrays = self.signature.check(inputs)
        return [array.copy() for array in arrays] if copy else arrays

    def accept(self, arrays: list[Array]) -> Request:
        return Request(arrays, self.clock.now, recording.origin())

    def compute(self, request: Request) -> Computed:
        """It is booked only now, so that a cancelled request takes no simulated time."""
        with self._clock_lock:
            self.require_open()
            booking = self._scheduler.book(request.arrival)
        simulation = self.simulations[booking.device]
        with self._memories(simulation) as memories:
            began = time.perf_counter_ns()
            outputs = memories.infer(request.arrays)
        if request.origin:
            recording.inference(request.origin, began, simulation, booking)
        return Computed(outputs, booking)

    def deliver(self, computed: Computed) -> Timed:
        """Whatever the caller asks for next cannot arrive before this answer's time."""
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
        """A stateful model has one worker, and so only ever its first memories.

        Threads stand in line, or one that calls in a loop would never let another in.
        """
        with self._changed:
            self._line.append(place := object())
            try:
                self._changed.wait_for(
                    lambda: self.closed or (self._line[0] is place and self._busy < self.threads)
                )
            finally:
                self._line.remove(place)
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
        """Whether the inferences that had begun ended in time. All others fail."""
        with self._changed:
            callbacks, self.on_close, self.closed = self.on_close, [], True
            for idle in self._idle.values():
                idle.clear()
            self._changed.notify_all()
        for callback in callbacks:
            callback()
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, seconds)
