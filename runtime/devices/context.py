"""A set of devices and the models loaded on them, for the blocking and the asyncio runtimes."""

import atexit
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, SupportsBytes, cast

from ...isa.formats import detect_format, read_program
from ...simulator import Simulation
from ...support.errors import NpucError, OutOfWorkingMemory, UsageError
from ...support.files import Source, read_source
from ..errors import (
    CompilationFailed,
    IncompatibleModel,
    InvalidCompilerConfig,
    InvalidSessionOption,
    SessionClosed,
)
from ..executor import Executor
from ..loading import load_simulation
from ..profiler import recording
from ..settings import MAX_WORKERS, apply_log_level, positive, read_config
from ..signature import Signature
from .locks import DeviceLock
from .names import Device, family_of, fusions, named_devices
from .schedule import NPU, Clock, phases_of

ModelSource = Source | SupportsBytes
Config = Mapping[str, Any] | None
_open = weakref.WeakSet["DeviceContext"]()


class DeviceContext:
    def __init__(
        self,
        device: str | None,
        *,
        private: Sequence[Device] | None = None,
        share_clock_with: "DeviceContext | None" = None,
    ) -> None:
        """`private` devices need no lock. With no devices, each model gets one for its target."""
        apply_log_level()
        recording.follow_environment()
        text = named_devices(device) if private is None else None
        self._device_lock = None if text is None else DeviceLock(text)
        self.devices = self._device_lock.devices if self._device_lock else list(private or ())
        other = share_clock_with
        self.clock: Clock = other.clock if other else Clock()
        self._lock: threading.Lock = other._lock if other else threading.Lock()
        self._executors = weakref.WeakSet[Executor]()
        self._closed = False
        _open.add(self)

    def load(
        self,
        model: ModelSource,
        worker_num: int | None,
        batch_size: int | None,
        compiler_config: Config,
        owns: bool = False,
    ) -> Executor:
        """If the model `owns` this context, closing it or failing to load it closes the context."""
        try:
            self._require_open()
            positive("worker_num", worker_num, 1, MAX_WORKERS)
            options, permutations = read_config(compiler_config, batch_size)
            with recording.span("Load"):
                simulations = self._simulations(_source(model), options)
            device, first = next(iter(simulations.items()))
            signature = Signature(first.program, permutations)
            if signature.model.stateful:
                simulations, worker_num = {device: first}, 1
            workers = workers_for(simulations, worker_num)
            executor = Executor(simulations, signature, workers, self.clock, self._lock)
        except BaseException:
            if owns:
                self.close()
            raise
        return self._register(executor, owns)

    def load_again(self, other: Executor) -> Executor:
        """The same program, with a state of its own."""
        parts = other.simulations, other.signature, other.workers
        return self._register(Executor(*parts, self.clock, self._lock), owns=False)

    def _register(self, executor: Executor, owns: bool) -> Executor:
        # The callback keeps the context, and so its locks, for as long as the model lives.
        executor.on_close.append(self._release if owns else lambda: self)
        with self._lock:
            self._require_open()
            self._executors.add(executor)
        return executor

    def _simulations(self, model: Source, options: dict[str, Any]) -> dict[Device, Simulation]:
        if not self.devices:
            simulation = _simulation(model, options)
            family, pes = family_of(simulation.program.target)
            return {Device(family, 0, range(pes)): simulation}
        loaded: dict[str, Simulation] = {}
        for device in self.devices:
            if device.target not in loaded:
                _require_compatible(model, device, options.get("target_npu"))
                loaded[device.target] = _simulation(model, options | {"target_npu": device.target})
        return {device: loaded[device.target] for device in self.devices}

    def _require_open(self) -> None:
        if self._closed:
            raise SessionClosed("the runtime is closed")

    def _release(self) -> None:
        self._closed = True
        if self._device_lock:
            self._device_lock.release()

    def close(self) -> bool:
        with self._lock:
            executors, self._closed = list(self._executors), True
        in_time = [executor.close() for executor in executors]
        self._release()
        return all(in_time)


@atexit.register
def _close_all() -> None:
    """A thread that is inside a foreign runtime when Python ends may abort the process."""
    for context in list(_open):
        context.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


def workers_for(simulations: Mapping[Device, Simulation], worker_num: int | None) -> int:
    usual = default_workers(next(iter(simulations.values()))) * len(simulations)
    return positive("worker_num", worker_num, min(usual, MAX_WORKERS), MAX_WORKERS)


def default_workers(simulation: Simulation) -> int:
    """Enough workers to keep a device busy while other requests are on the host or the link."""
    machine, phases = simulation.program.machine, phases_of(simulation)
    if machine.shares_working_memory:
        return 1  # Each request would need a working memory of its own.
    on_device = sum(phase.length for phase in phases if phase.place == NPU)
    return min(-(-sum(phase.length for phase in phases) // on_device), 8) if on_device else 2


def _source(model: Any) -> Source:
    if isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        return cast("Source", model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    if isinstance(model, SupportsBytes):
        return bytes(model)
    raise InvalidSessionOption(f"the model must be a path or bytes, not {type(model).__name__}")


def _require_compatible(model: Source, device: Device, target: str | None) -> None:
    if target is None and (not isinstance(model, str | os.PathLike) or os.path.isfile(model)):
        data = read_source(model)[1]
        target = read_program(data).target if detect_format(data) else None
    if target not in (None, device.target):
        family, pes = family_of(str(target))
        fusions(family)  # It refuses a misspelt name.
        raise IncompatibleModel(
            f"the program is for {target}, and {device.name} runs {device.target}; "
            f"compile it for that, or ask for the device {family}({pes})*1"
        )


def _simulation(model: Source, options: dict[str, Any]) -> Simulation:
    try:
        return load_simulation(model, **options)
    except UsageError as error:
        raise InvalidCompilerConfig(str(error)) from None
    except NpucError as error:
        if type(error) not in (NpucError, OutOfWorkingMemory):  # Others, such as Fault, say more.
            raise
        raise CompilationFailed(str(error)) from None
