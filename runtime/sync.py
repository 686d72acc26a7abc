"""The blocking API. Threads may share each of its objects."""

import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing
from math import inf
from typing import Any, NamedTuple, Self

from ..kernels import Array
from .devices.context import Config, DeviceContext, ModelSource
from .errors import (
    FuriosaRuntimeError,
    InvalidSessionOption,
    QueueWaitTimeout,
    SessionClosed,
    SessionTerminated,
)
from .executor import Timed
from .handles import Handle, ReceiverBase, SubmitterBase, warn_unless_closed
from .queues import Answer, Queues, Sizes
from .signature import Inputs

__all__ = [
    "FuriosaRuntimeError",
    "Receiver",
    "Runner",
    "Runtime",
    "Submitter",
    "create_queue",
    "create_runner",
]


class _Closing:
    def close(self) -> bool:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        warn_unless_closed(self.close())


class Runner(Handle, _Closing):
    def run(self, inputs: Inputs) -> list[Array]:
        """One inference. Arrays have the source model's order, shape, layout and dtype."""
        return self.run_timed(inputs).outputs

    def run_with(self, outputs: Iterable[str], inputs: Mapping[str, Array]) -> list[Array]:
        """The named outputs in that order, from all inputs by name."""
        self._executor.require_open()
        signature = self._executor.signature
        indices = signature.output_indices(outputs)
        results = self.run(signature.order_inputs(inputs))
        return [results[index] for index in indices]

    def run_timed(self, inputs: Inputs) -> Timed:
        executor = self._executor
        request = executor.accept(executor.check(inputs, copy=False))
        return executor.deliver(executor.compute(request))

    def reset(self) -> None:
        """Return a stateful model to its initial state."""
        self._executor.reset()

    def get_state(self) -> bytes:
        """A stateful model's state, as the program stores it."""
        return self._executor.get_state()

    def set_state(self, state: bytes) -> None:
        """Go on from what `get_state` gave, for this program or one with the same states."""
        self._executor.set_state(state)

    def close(self) -> bool:
        """Returns whether the inferences that had begun ended in time."""
        return self._executor.close()


class _Deadline:
    def __init__(self, timeout: float | None, message: str) -> None:
        if timeout is not None and not timeout >= 0:
            raise InvalidSessionOption("a timeout must be 0 or more")
        self._end = time.monotonic() + (inf if timeout is None else timeout)
        self._message = f"{message} {timeout} s"

    def wait(self, future: Future[None]) -> None:
        if (left := self._end - time.monotonic()) <= 0:
            raise QueueWaitTimeout(self._message)
        wait([future], min(left, 3600))


class Submitter(SubmitterBase, _Closing):
    def submit(self, inputs: Inputs, context: Any = None, *, timeout: float | None = None) -> None:
        """Blocks while the input queue is full. After a timeout, the request is not in it."""
        deadline = _Deadline(timeout, "the input queue stayed full for")
        with closing(self._queues.offer(inputs, context)) as waits:
            for room in waits:
                deadline.wait(room)

    def close(self) -> bool:
        """What has been submitted is still answered."""
        return self._queues.close_submitter()


class Receiver(ReceiverBase, _Closing):
    def recv(self, timeout: float | None = None) -> Answer:
        deadline = _Deadline(timeout, "no answer came in")
        while (answer := self._queues.take()) is None:
            with self._queues.answer_ready() as ready:
                deadline.wait(ready)
        return answer

    def __iter__(self) -> Iterator[Answer]:
        return self

    def __next__(self) -> Answer:
        try:
            return self.recv()
        except (SessionClosed, SessionTerminated) as error:
            self._raise_unless_the_end(error)
            raise StopIteration from None

    def close(self) -> bool:
        """Requests that have no answer yet are dropped."""
        return self._queues.close_receiver()


class QueuePair(NamedTuple):
    submitter: Submitter
    receiver: Receiver

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        warn_unless_closed(self.receiver.close())

    @staticmethod
    def of(queues: Queues) -> "QueuePair":
        return QueuePair(Submitter(queues), Receiver(queues))


class Runtime(_Closing):
    """Devices that several models share. It claims them, if any are named."""

    def __init__(self, device: str | None = None) -> None:
        self._context = DeviceContext(device)

    def create_runner(
        self,
        model: ModelSource,
        *,
        worker_num: int | None = None,
        batch_size: int | None = None,
        compiler_config: Config = None,
    ) -> Runner:
        return Runner(self._context.load(model, worker_num, batch_size, compiler_config))

    def create_queue(
        self,
        model: ModelSource,
        *,
        worker_num: int | None = None,
        batch_size: int | None = None,
        compiler_config: Config = None,
        input_queue_size: int | None = None,
        output_queue_size: int | None = None,
    ) -> QueuePair:
        sizes = Sizes.of(input_queue_size, output_queue_size)
        executor = self._context.load(model, worker_num, batch_size, compiler_config)
        return QueuePair.of(Queues(executor, sizes))

    def close(self) -> bool:
        """Close its runners and queues, and free its devices."""
        return self._context.close()


def create_runner(
    model: ModelSource,
    *,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    compiler_config: Config = None,
) -> Runner:
    """Load an ENF, or compile a model with the options in `compiler_config` and load that.

    `model` is a path or bytes. The program is checked for hazards here, once for all runs.
    """
    return Runner(
        DeviceContext(device).load(model, worker_num, batch_size, compiler_config, owns=True)
    )


def create_queue(
    model: ModelSource,
    *,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    compiler_config: Config = None,
    input_queue_size: int | None = None,
    output_queue_size: int | None = None,
) -> QueuePair:
    """A submitter and a receiver. The pair is a context manager too."""
    sizes = Sizes.of(input_queue_size, output_queue_size)
    executor = DeviceContext(device).load(model, worker_num, batch_size, compiler_config, owns=True)
    return QueuePair.of(Queues(executor, sizes))


def private_runner(
    model: ModelSource, options: Config = None, worker_num: int | None = None
) -> Runner:
    """A runner that ignores the devices named in the environment, for npuc's own commands."""
    return Runner(DeviceContext(None, private=()).load(model, worker_num, None, options, owns=True))
