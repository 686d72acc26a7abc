"""Loading, replacing and unloading models while they serve."""

import asyncio
import gc
import logging
import re
from collections import defaultdict
from functools import partial

from ..runtime.asynchronous import in_thread
from ..runtime.devices.context import DeviceContext
from ..support.errors import NpucError, error_context
from ..support.plugins import describe
from ..support.text import shorten
from .device_pool import DevicePool
from .discovery import Key, ModelFinder
from .errors import NotFound, NotLoaded, Unavailable
from .loaded_model import LoadedModel, load_programs
from .metrics import Metrics
from .settings import ModelSettings, ServerSettings

log = logging.getLogger("npuc.serve")
_UNTRIED = "it has not been loaded"


def _version_key(version: str) -> list[tuple[int, str]]:
    parts = re.findall(r"[0-9]+|[^0-9]+", version)
    return [(int(part), "") if part.isascii() and part.isdigit() else (-1, part) for part in parts]


class Repository:
    def __init__(self, finder: ModelFinder, settings: ServerSettings, metrics: Metrics) -> None:
        self.finder, self._max_queue, self._metrics = finder, settings.max_queue, metrics
        self._known = finder.read()
        self._loaded: dict[Key, LoadedModel] = {}
        self._reasons: dict[str, str] = {}
        self.failed: set[str] = set()
        """The models that did not load at the start, and have not been loaded or unloaded since."""
        self._device_pool = DevicePool(settings.device)
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        metrics.watch(self._loaded)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._known))

    def versions(self, name: str) -> list[str]:
        return sorted((version for own, version in self._loaded if own == name), key=_version_key)

    def find(self, name: str, version: str = "") -> LoadedModel:
        """Without a version, the newest that is loaded."""
        if loaded := self._loaded.get((name, version or "".join(self.versions(name)[-1:]))):
            return loaded
        what = f"version {shorten(version, 100)!r} of " * bool(version) + repr(shorten(name, 100))
        if not any(key[0] == name and version in ("", key[1]) for key in self._known):
            raise NotFound(f"the repository has no model {what}")
        reason = self._reasons.get(name, _UNTRIED)
        raise (Unavailable if reason == "loading" else NotLoaded)(f"{what} is not ready: {reason}")

    async def index(self, only_ready: bool) -> list[dict[str, str]]:
        await self._refresh()
        return [
            {"name": key[0], "version": key[1], "state": "READY" if ready else "UNAVAILABLE"}
            | {"reason": "" if ready else self._reasons.get(key[0], _UNTRIED)}
            for key in sorted({*self._known, *self._loaded})
            if (ready := key in self._loaded) or not only_ready
        ]

    async def load(self, name: str) -> None:
        """Load every version. The old ones serve until all the new are ready, or if one fails."""
        await self._refresh()
        await asyncio.shield(self._change(name, load=True))

    async def unload(self, name: str) -> None:
        await self._refresh()
        await asyncio.shield(self._change(name, load=False))

    async def _refresh(self) -> None:
        """Rescan. Once a broken list of models is fixed, readiness waits for its models instead."""
        known = await in_thread(self.finder.read)
        fixed = {key[0] for key, x in self._known.items() if x.error and key not in known}
        if fixed & self.failed:
            self.failed = self.failed - fixed | {key[0] for key in known if key not in self._known}
        self._known = known

    async def _change(self, name: str, load: bool) -> None:
        wanted = {key: model for key, model in self._known.items() if key[0] == name}
        if not wanted and (load or not (self.versions(name) or name in self.failed)):
            unreadable = [f", and cannot read {x.error}" for x in self._known.values() if x.error]
            raise NotFound(
                f"the repository has no model {shorten(name, 100)!r}{''.join(unreadable[:1])}"
            )
        async with self._locks[name]:
            fresh: dict[Key, LoadedModel] = {}
            errors: list[NpucError] = []
            self._reasons[name] = "loading"
            for key, model in wanted.items() if load else ():
                try:
                    fresh[key] = await self._open(model)
                except NpucError as error:
                    errors.append(error)
            old = [(name, version) for version in self.versions(name)]
            if errors and old:
                leaving = list(fresh.values())
            else:
                leaving = [self._loaded.pop(key) for key in old]
                self._loaded.update(fresh)
                for loaded in fresh.values():
                    log.info("loaded %s", loaded)
            self._reasons[name] = (
                str(errors[0]) if errors else _UNTRIED if load else "it was unloaded"
            )
            for loaded in leaving:
                await loaded.close()
                await self._free(loaded.context)
            gc.collect()  # Compiling leaves cycles, which a steady server might never sweep.
        if errors:
            raise errors[0]
        self.failed.discard(name)
        if not load:
            log.info("unloaded %s", name)

    async def _open(self, model: ModelSettings) -> LoadedModel:
        with error_context(f"cannot load {model.name}"):
            model = self.finder.loadable(model)
            log.info("loading %s, version %s", model.name, model.version)
            context = self._device_pool.acquire(model.npu_device)
            try:
                programs = await in_thread(partial(load_programs, context, model))
            except Exception as error:
                await self._free(context)
                raise (
                    error if isinstance(error, NpucError) else NpucError(describe(error))
                ) from None
        ran = partial(self._metrics.ran, model.name, model.version)
        return LoadedModel(model, context, programs, self._max_queue, ran)

    async def _free(self, context: DeviceContext) -> None:
        await in_thread(context.close)
        self._device_pool.release(context.devices)

    async def load_all(self, autoload: bool) -> None:
        """A model that the command line names must load. One that was only found need not."""
        needed = {model.name for model in self.finder.given}
        names = self.names() if autoload else []
        self._reasons |= dict.fromkeys(names, "loading")
        for name in names:
            try:
                await self._change(name, load=True)
            except NpucError as error:
                if name in needed:
                    raise
                self.failed.add(name)
                log.warning("warning: %s", error)
