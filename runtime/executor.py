"""One loaded model: it books each request in simulated time, and computes its values."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..kernels import Array
from ..kernels.custom import CustomOperator
from ..kernels.foreign import Foreign
from ..simulator import Memories, Simulation
from ..support.errors import InvalidInput
from .devices.names import Device
from .devices.schedule import PS_PER_US, Booking, Clock, Scheduler, phases_of
from .errors import SessionClosed
from .profiler import recording
from .signature import Inputs, Signature

CLOSE_SECONDS = 10.0
_MACS_FOR_A_THREAD = 4_000_000
_MACS_FOR_A_NUMPY_STEP = 1_000_000
"""The work that pays for a request's time with the GIL, and for each step's that takes it again.
Near these, two threads were measured to be as fast as one."""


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


def _benefits_from_threads(simulation: Simulation, memories: Memories) -> bool:
    """With short calls, contention for the GIL costs more than parallelism gains."""
    in_python = memories.numpy_steps
    if any(isinstance(step.kernel, CustomOperator | Foreign) for step in in_python):
        return True
    macs = sum(span.step.cost.macs for span in simulation.run.spans)
    return macs > _MACS_FOR_A_THREAD + _MACS_FOR_A_NUMPY_STEP * len(in_python)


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
        most, memories = min(workers, os.cpu_count() or 1), self.first.memories()
        self.threads = most if most > 1 and _benefits_from_threads(self.first, memories) else 1
        """How many requests have their values computed at once, each in memories of its own."""
        self._idle: dict[Simulation, list[Memories]] = {x: [] for x in simulations.values()}
        self._idle[self.first].append(memories)
        self._busy, self.closed = 0, False
        self._lock, self._waiting = threading.RLock(), deque[object]()
        self._changed = threading.Condition(self._lock)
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
        memories = self._borrow(simulation)
        try:
            began = time.perf_counter_ns()
            outputs = memories.infer(request.arrays)
        finally:
            self._give_back(simulation, memories)
        if request.trace:
            recording.inference(request.trace, began, simulation, booking)
        return Computed(outputs, booking)

    def deliver(self, computed: Computed) -> Timed:
        """Hand out an answer, and advance the clock to its end."""
        outputs, booking = computed
        with self._clock_lock:
            self.clock.now = max(self.clock.now, booking.end)
        return Timed(outputs, (booking.end - booking.arrival) / PS_PER_US, booking.device.name)

    @contextmanager
    def _between_runs(self) -> Generator[Memories]:
        memories = self._borrow(self.first)
        try:
            yield memories
        finally:
            self._give_back(self.first, memories)

    def reset(self) -> None:
        with self._between_runs() as memories:
            memories.reset()

    def get_state(self) -> bytes:
        with self._between_runs() as memories:
            return b"".join(area.tobytes() for area in memories.state())

    def set_state(self, state: bytes) -> None:
        with self._between_runs() as memories:
            if len(state) != (size := sum(map(len, memories.state()))):
                raise InvalidInput(f"the model's state has {size:,} bytes, not {len(state):,}")
            rest = np.frombuffer(state, np.uint8)
            for area in memories.state():
                area[:], rest = rest[: len(area)], rest[len(area) :]

    def require_open(self) -> None:
        if self.closed:
            raise SessionClosed("the runner is closed")

    def _borrow(self, simulation: Simulation) -> Memories:
        """A set of memories. A stateful model has one worker, and so one set."""
        with self._lock:
            if self._waiting or self._busy >= self.threads:
                self._wait_for_turn()
            self.require_open()
            idle = self._idle[simulation]
            memories = idle.pop() if idle else simulation.memories()
            self._busy += 1
        return memories

    def _wait_for_turn(self) -> None:
        """Threads are served in order, or one that calls in a loop would starve the others."""
        self._waiting.append(ticket := object())
        try:
            self._changed.wait_for(
                lambda: self.closed or (self._waiting[0] is ticket and self._busy < self.threads)
            )
        finally:
            self._waiting.remove(ticket)
            self._changed.notify_all()

    def _give_back(self, simulation: Simulation, memories: Memories) -> None:
        with self._lock:
            if not self.closed:
                self._idle[simulation].append(memories)
            self._busy -= 1
            if self._waiting or self.closed:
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
