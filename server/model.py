"""A named model that an asyncio application loads, runs and unloads."""

import threading
from dataclasses import dataclass, field

from ..kernels import Array
from ..runtime.asynchronous import Runner, in_thread
from ..runtime.devices.context import Config, DeviceContext, ModelSource
from ..runtime.errors import SessionClosed
from ..runtime.handles import warn_unless_closed
from ..runtime.signature import Inputs

__all__ = ["FuriosaRTModel", "FuriosaRTModelConfig"]


@dataclass(kw_only=True)
class FuriosaRTModelConfig:
    """The arguments of `create_runner`, whose `device` is `npu_device` here."""

    name: str
    model: ModelSource = field(repr=False)
    version: str | None = None
    npu_device: str | None = None
    batch_size: int | None = None
    worker_num: int | None = None
    compiler_config: Config = None


class FuriosaRTModel:
    """It belongs to no event loop, so one loop may load it and another run it."""

    def __init__(self, config: FuriosaRTModelConfig) -> None:
        self._config = config
        self._runner: Runner | None = None
        self._lock = threading.Lock()  # An asyncio lock would tie the model to one loop.

    @property
    def name(self) -> str:
        return self._config.name

    @property
    def version(self) -> str | None:
        return self._config.version

    @property
    def ready(self) -> bool:
        return self._runner is not None

    async def load(self) -> bool:
        """Compile the model and claim its device, unless that is done. A failure raises."""
        await in_thread(self._load)
        return True

    def _load(self) -> None:
        config = self._config
        with self._lock:
            if self._runner is None:
                options = config.worker_num, config.batch_size, config.compiler_config
                context = DeviceContext(config.npu_device)
                self._runner = Runner(context.load(config.model, *options, owns=True))

    async def predict(self, payload: Inputs) -> list[Array]:
        if (runner := self._runner) is None:
            raise SessionClosed(f"the model {self.name!r} is not loaded; await load() first")
        return await runner.run(payload)

    async def unload(self) -> None:
        """Free the device, after any load that is under way."""
        if runner := await in_thread(self._take_runner):
            warn_unless_closed(await runner.close())

    def _take_runner(self) -> Runner | None:
        with self._lock:
            runner, self._runner = self._runner, None
        return runner
