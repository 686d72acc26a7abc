"""Dynamic batching: waiting requests are joined into one run of a batched program."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..kernels import Array
from ..runtime import NpucError, Runner


class Answer(NamedTuple):
    outputs: list[Array]
    simulated_latency_us: float
    device: str
    batch_size: int
    """How many samples shared the run."""


class _Waiting(NamedTuple):
    arrays: list[Array]
    samples: int
    since: float
    answer: asyncio.Future[Answer]


class Batcher:
    """A request waits only while `max_runs` runs are under way, or for up to `delay` seconds.

    Each run takes the smallest program that holds its samples, and repeats the last to fill it.
    """

    def __init__(
        self,
        runners: Mapping[int, Runner],
        max_runs: int,
        delay: float,
        on_run: Callable[[Answer], None],
    ) -> None:
        self._runners, self._max_runs, self._delay, self._on_run = runners, max_runs, delay, on_run
        self.most = max(runners)
        self._waiting, self._samples = deque[_Waiting](), 0
        self._runs: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, arrays: list[Array], samples: int) -> Answer:
        loop = asyncio.get_running_loop()
        self._waiting.append(
            request := _Waiting(arrays, samples, loop.time(), loop.create_future())
        )
        self._samples += samples
        self._dispatch()
        try:
            return await request.answer
        except asyncio.CancelledError:
            self._waiting = deque(x for x in self._waiting if x is not request)
            self._samples = sum(x.samples for x in self._waiting)
            raise

    def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        while self._waiting and len(self._runs) < self._max_runs:
            due = self._waiting[0].since + self._delay
            if self._samples < self.most and loop.time() < due:
                self._timer = loop.call_at(due, self._dispatch)
                return
            batch, room = list[_Waiting](), self.most
            while self._waiting and self._waiting[0].samples <= room:
                batch.append(self._waiting.popleft())
                room -= batch[-1].samples
            self._samples -= self.most - room
            self._runs.add(run := loop.create_task(self._answer(batch)))
            run.add_done_callback(self._ended)

    def _ended(self, run: asyncio.Task[None]) -> None:
        self._runs.discard(run)
        self._dispatch()

    async def _answer(self, batch: list[_Waiting]) -> None:
        try:
            answers = await self._compute(batch)
        except Exception as error:
            if len(batch) > 1 and isinstance(error, NpucError):
                for request in batch:  # One request's values must not fail the others.
                    await self._answer([request])
                return
            answers = [error] * len(batch)
        for request, answer in zip(batch, answers, strict=True):
            if request.answer.done():
                continue
            if isinstance(answer, Exception):
                request.answer.set_exception(answer)
            else:
                request.answer.set_result(answer)

    async def _compute(self, batch: list[_Waiting]) -> list[Answer]:
        samples = sum(request.samples for request in batch)
        size = min(size for size in self._runners if size >= samples)
        last, arrays = batch[-1], batch[0].arrays
        if size > 1:
            filler = [array[: len(array) // last.samples] for array in last.arrays]
            parts = [*(request.arrays for request in batch), *[filler] * (size - samples)]
            arrays = [np.concatenate(column) for column in zip(*parts, strict=True)]
        self._on_run(whole := Answer(*await self._runners[size].run_timed(arrays), samples))
        answers, start = list[Answer](), 0
        for request in batch:
            end = start + request.samples
            own = (x[len(x) // size * start : len(x) // size * end] for x in whole.outputs)
            answers.append(whole._replace(outputs=list(own)) if size > 1 else whole)
            start = end
        return answers
