"""A stateful model's requests. Each sequence has a state of its own, as in Triton's extension."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from ..kernels import Array
from ..runtime import Runner
from .batching import Answer
from .errors import QueueFull, RequestError

MAX_SEQUENCES = 256
IDLE_SECONDS = 300


@dataclass
class _Sequence:
    runner: Runner | None = None
    broken: bool = False
    used: float = field(default_factory=time.monotonic)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Sequences:
    most = 1

    def __init__(
        self, new: Callable[[], Awaitable[Runner]], on_run: Callable[[Answer], None]
    ) -> None:
        self._new, self._on_run = new, on_run
        self._open: dict[int | str, _Sequence] = {}

    async def run(self, arrays: list[Array], parameters: Mapping[str, object]) -> Answer:
        key, starts, ends = (parameters.get(f"sequence_{x}") for x in ("id", "start", "end"))
        if (
            not isinstance(key, int | str)
            or isinstance(key, bool)
            or not key
            or len(str(key)) > 200
        ):
            raise RequestError(
                "the model has state, which clients must not share; give the parameter "
                "sequence_id, and sequence_start with the first request"
            )
        if not {starts, ends} <= {None, True, False}:
            raise RequestError("sequence_start and sequence_end must be true or false")
        sequence = self._find(key, bool(starts))
        if ends:
            del self._open[key]
        try:
            return await self._step(key, sequence, arrays)
        except BaseException:  # Nobody knows whether the state has moved on, so a retry is unsafe.
            sequence.broken = True
            if self._open.get(key) is sequence:
                del self._open[key]
            raise

    async def _step(self, key: int | str, sequence: _Sequence, arrays: list[Array]) -> Answer:
        async with sequence.lock:
            if sequence.broken:
                raise RequestError(f"an earlier request of sequence {key!r} failed")
            sequence.runner = sequence.runner or await self._new()
            self._on_run(answer := Answer(*await sequence.runner.run_timed(arrays), 1))
            sequence.used = time.monotonic()
        return answer

    def _find(self, key: int | str, starts: bool) -> _Sequence:
        cutoff = time.monotonic() - IDLE_SECONDS
        self._open = {k: x for k, x in self._open.items() if x.used > cutoff or x.lock.locked()}
        if starts and key in self._open:
            raise RequestError(f"sequence {key!r} is in use; start one with another id")
        if starts and len(self._open) >= MAX_SEQUENCES:
            raise QueueFull(
                f"the model has {MAX_SEQUENCES} open sequences; end one with sequence_end"
            )
        if not starts and key not in self._open:
            raise RequestError(
                f"sequence {key!r} is not open: it never started, it has ended, it was idle for "
                f"{IDLE_SECONDS} s, a request of it failed, or the model was loaded again"
            )
        return self._open.setdefault(key, _Sequence())
