"""One loaded version of a model."""

import asyncio
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from ..compiler.cache.lock import compilation_lock
from ..isa.formats import detect_format
from ..kernels import Array
from ..runtime import NpucError, Runner, TensorDesc
from ..runtime.asynchronous import in_thread
from ..runtime.devices.context import DeviceContext
from ..runtime.executor import Executor
from ..runtime.settings import batch_sizes
from ..support.errors import NpucWarning
from ..support.files import read_file
from .batching import Answer, Batcher
from .errors import QueueFull
from .sequences import Sequences
from .settings import ModelSettings
from .tensors import InferRequest, datatype, decode, known_names, names_of

DEFAULT_BATCH = 4


class InferResponse(NamedTuple):
    version: str
    outputs: dict[str, Array]
    parameters: dict[str, float | int | str]


def load_programs(context: DeviceContext, settings: ModelSettings) -> dict[int, Executor]:
    """By batch size: 1, 2, 4 and so on, up to the model's own."""
    with compilation_lock(f"{settings.name}:{settings.version}"):
        return _programs(context, settings)


def _programs(context: DeviceContext, settings: ModelSettings) -> dict[int, Executor]:
    config = dict(settings.compiler_config)
    most = config.pop("batch_size", None)
    most = settings.batch_size or most
    load = partial(context.load, settings.path, settings.worker_num, compiler_config=config)
    stamp = _file_identity(settings)
    programs = {1: (single := load(None))}
    reason = _why_not_batched(settings, single)
    if reason and (most or 1) > 1:
        message = f"{settings.name}: its requests are not batched, as {reason}"
        warnings.warn(message, NpucWarning, stacklevel=1)
    limit = 1 if reason else most or (DEFAULT_BATCH if _batches_by_default(single) else 1)
    for size in batch_sizes(limit)[1:]:
        try:
            programs[size] = load(size)
        except NpucError:
            if most:
                raise
            break
    if _file_identity(settings) != stamp:
        raise NpucError(f"{settings.path} changed while it was loaded; load it again")
    return programs


def _file_identity(settings: ModelSettings) -> object:
    status = settings.path.stat() if settings.path.exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _why_not_batched(settings: ModelSettings, single: Executor) -> str:
    program = single.first.program
    if single.signature.model.stateful:
        return "it has state"
    ports = *program.inputs, *program.outputs
    if not program.inputs or any(
        port.sizes or not port.shape or not port.shape[0] for port in ports
    ):
        return "a tensor has no first axis of a fixed size"
    if any(order[0] for order in settings.compiler_config.get("permute_input", ())):
        return "permute_input moves the first axis"
    if settings.path.is_file() and detect_format(read_file(settings.path)):
        return "it is compiled already"
    return ""


def _batches_by_default(single: Executor) -> bool:
    """Only models wholly on the NPU. Float sums on the host would round differently by batch."""
    figures, machine = single.first.estimate(), single.first.program.machine
    all_on_npu = figures.macs > 0 and figures.npu_mac_share == 1 and not figures.foreign_ops
    return all_on_npu and not machine.shares_working_memory


class LoadedModel:
    def __init__(
        self,
        settings: ModelSettings,
        context: DeviceContext,
        programs: dict[int, Executor],
        max_queue: int,
        on_run: Callable[[Answer], None],
    ) -> None:
        self.settings, self.context, self._max_queue = settings, context, max_queue
        self._runners = {size: Runner(executor) for size, executor in programs.items()}
        self.model, self.devices = self._runners[1].model, self._runners[1].devices
        self.pending, self._idle = 0, asyncio.Event()

        async def another() -> Runner:
            return Runner(await in_thread(partial(context.load_again, programs[1])))

        max_runs = settings.worker_num or max(len(self.devices), 2)
        delay = settings.max_batch_delay_ms / 1e3
        self._queue = (
            Sequences(another, on_run)
            if self.model.stateful
            else Batcher(self._runners, max_runs, delay, on_run)
        )
        self.most_samples = self._queue.most
        self.most_values = self.most_samples * sum(x.length for x in self.model.inputs())
        ports = programs[1].first.program.outputs
        self._open_outputs = {port.name for port, after in pairwise(ports) if after.sizes}

    def __str__(self) -> str:
        what = f"{self.settings.name}, version {self.settings.version}"
        return f"{what}, on {', '.join(self.devices)}, in batches of up to {self.most_samples}"

    def tensors(self) -> dict[str, list[dict[str, Any]]]:
        """The ports' metadata. The first axis is -1 if batch_size is set or values decide it."""
        asked = self.settings.batch_size or self.settings.compiler_config.get("batch_size")
        open_first = bool(asked) and self.most_samples > 1

        def is_open(tensor: TensorDesc) -> bool:
            return tensor.name in self._open_outputs

        def described(side: list[TensorDesc], stem: str) -> list[dict[str, Any]]:
            return [
                {"name": name, "datatype": datatype(x.numpy_dtype)}
                | {"shape": [-1, *x.shape[1:]] if open_first or is_open(x) else list(x.shape)}
                for name, x in zip(names_of(side, stem), side, strict=True)
            ]

        inputs, outputs = self.model.inputs(), self.model.outputs()
        return {"inputs": described(inputs, "input"), "outputs": described(outputs, "output")}

    async def infer(self, query: InferRequest) -> InferResponse:
        if self.pending >= self._max_queue:
            raise QueueFull(
                f"the queue of {self.settings.name} is full, at {self._max_queue:,} requests"
            )
        names = names_of(self.model.outputs(), "output")
        wanted = known_names("output", query.outputs, self.model.outputs())
        arrays, samples = decode(query.inputs, self.model.inputs(), self.most_samples)
        self.pending += 1
        try:
            if isinstance(self._queue, Sequences):
                answer = await self._queue.run(arrays, query.parameters)
            else:
                answer = await self._queue.run(arrays, samples)
        finally:
            self.pending -= 1
            self._idle.set()
        outputs, parameters = dict(zip(names, answer.outputs, strict=True)), answer._asdict()
        del parameters["outputs"]
        asked = {name: outputs[port] for name, port in zip(query.outputs, wanted, strict=True)}
        return InferResponse(self.settings.version, asked or outputs, parameters)

    async def close(self) -> None:
        """Close once the accepted requests have been answered."""
        while self.pending:
            self._idle.clear()
            await self._idle.wait()
        for runner in self._runners.values():
            await runner.close()
