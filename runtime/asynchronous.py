"""The asyncio API, which `npuc.runtime` exports. No call blocks the event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import closing
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from ..kernels import Array
from .devices.context import Config, DeviceContext, ModelSource
from .errors import SessionClosed, SessionTerminated
from .executor import Executor, Timed
from .handles import Handle, ReceiverBase, SubmitterBase, warn_unless_closed
from .queues import Answer, Queues, Sizes
from .signature import Inputs
from .threads import WorkerPool

T = TypeVar("T")


def _start(work: Callable[[], T], threads: WorkerPool | None = None) -> Future[T]:
    future, context = Future[T](), copy_context()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(work))
            except BaseException as error:
                future.set_exception(error)

    (threads or WorkerPool(1)).start(run)
    return future


async def in_thread(work: Callable[[], T]) -> T:
    """The work goes on if the caller is cancelled, and does not keep Python from ending."""
    return await asyncio.shield(asyncio.wrap_future(_start(work)))


class _Closing:
    async def close(self) -> bool:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        warn_unless_closed(await self.close())


class Runner(Handle, _Closing):
    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._threads = WorkerPool(executor.threads)

    async def run(self, inputs: Inputs) -> list[Array]:
        """One inference. A stateful model runs its requests in the order of the calls."""
        return (await self.run_timed(inputs)).outputs

    async def run_with(self, outputs: Iterable[str], inputs: Mapping[str, Array]) -> list[Array]:
        """The named outputs in that order, from all inputs by name."""
        self._executor.require_open()
        signature = self._executor.signature
        indices = signature.output_indices(outputs)
        results = await self.run(signature.order_inputs(inputs))
        return [results[index] for index in indices]

    async def run_timed(self, inputs: Inputs) -> Timed:
        executor = self._executor
        request = executor.accept(executor.check(inputs, copy=True))
        computing = _start(partial(executor.compute, request), self._threads)
        return executor.deliver(await asyncio.wrap_future(computing))

    async def reset(self) -> None:
        """Return a stateful model to its initial state, after the runs before this call."""
        await asyncio.wrap_future(_start(self._executor.reset, self._threads))

    async def close(self) -> bool:
        """Returns whether the inferences that had begun ended in time."""
        return await in_thread(self._executor.close)


class Submitter(SubmitterBase, _Closing):
    async def submit(self, inputs: Inputs, context: Any = None) -> None:
        """Waits while the input queue is full. If it is cancelled, nothing was submitted."""
        with closing(self._queues.offer(inputs, context)) as waits:
            for room in waits:
                await asyncio.wrap_future(room)

    async def close(self) -> bool:
        """What has been submitted is still answered."""
        return self._queues.close_submitter()


class Receiver(ReceiverBase, _Closing):
    async def recv(self) -> Answer:
        """Cancelling it, as `asyncio.timeout` does, loses no answer."""
        while (answer := self._queues.take()) is None:
            with self._queues.answer_ready() as ready:
                await asyncio.wrap_future(ready)
        return answer

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Answer:
        try:
            return await self.recv()
        except (SessionClosed, SessionTerminated) as error:
            self._raise_unless_the_end(error)
            raise StopAsyncIteration from None

    async def close(self) -> bool:
        """Requests that have no answer yet are dropped."""
        return await in_thread(self._queues.close_receiver)


class QueuePair(NamedTuple):
    submitter: Submitter
    receiver: Receiver

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        warn_unless_closed(await self.receiver.close())


_Opened = TypeVar("_Opened", Runner, QueuePair)


class Opening(Coroutine[Any, Any, _Opened], Generic[_Opened]):
    """A runner or a queue that is being loaded. Await it, or enter it with `async with`."""

    def __init__(self, load: Callable[[], Executor], wrap: Callable[[Executor], _Opened]) -> None:
        async def opened() -> _Opened:
            loading = _start(load)
            try:
                return wrap(await asyncio.wrap_future(loading))
            except asyncio.CancelledError:
                loading.add_done_callback(_close_after_cancel)
                raise

        self._coroutine = opened()

    def __await__(self) -> Generator[Any, Any, _Opened]:
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> _Opened:
        self._entered = await self
        return self._entered

    async def __aexit__(self, *exception: object) -> None:
        await self._entered.__aexit__(*exception)


def _close_after_cancel(loading: Future[Executor]) -> None:
    if not loading.cancelled() and not loading.exception():
        loading.result().close(0)


def _queue_pair(sizes: Sizes, executor: Executor) -> QueuePair:
    queues = Queues(executor, sizes)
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
    ) -> Opening[Runner]:
        load = partial(self._context.load, model, worker_num, batch_size, compiler_config)
        return Opening(load, Runner)

    def create_queue(
        self,
        model: ModelSource,
        *,
        worker_num: int | None = None,
        batch_size: int | None = None,
        compiler_config: Config = None,
        input_queue_size: int | None = None,
        output_queue_size: int | None = None,
    ) -> Opening[QueuePair]:
        load = partial(self._context.load, model, worker_num, batch_size, compiler_config)
        return Opening(load, partial(_queue_pair, Sizes.of(input_queue_size, output_queue_size)))

    async def close(self) -> bool:
        """Close its runners and queues, and free its devices."""
        return await in_thread(self._context.close)


def _private_loader(device: str | None, *arguments: Any) -> Callable[[], Executor]:
    return lambda: DeviceContext(device).load(*arguments, owns=True)


def create_runner(
    model: ModelSource,
    *,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    compiler_config: Config = None,
) -> Opening[Runner]:
    """Load an ENF, or compile a model with the options in `compiler_config` and load that."""
    return Opening(_private_loader(device, model, worker_num, batch_size, compiler_config), Runner)


def create_queue(
    model: ModelSource,
    *,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    compiler_config: Config = None,
    input_queue_size: int | None = None,
    output_queue_size: int | None = None,
) -> Opening[QueuePair]:
    load = _private_loader(device, model, worker_num, batch_size, compiler_config)
    return Opening(load, partial(_queue_pair, Sizes.of(input_queue_size, output_queue_size)))
