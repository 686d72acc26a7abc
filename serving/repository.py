"""Loading, replacing and unloading models while they serve."""

import asyncio
import logging
import re
from collections.abc import Iterable
from functools import partial

from ..runtime.asynchronous import in_thread
from ..runtime.station import Station
from ..support.errors import NpucError, blame
from ..support.text import shorten
from .catalogue import Catalogue, Key
from .errors import NotFound, NotLoaded, Unavailable
from .metrics import Metrics
from .served import Served, load_programs
from .settings import ModelSettings

log = logging.getLogger("npuc.serve")


def _newest(version: str) -> list[tuple[int, str]]:
    parts = re.findall(r"[0-9]+|[^0-9]+", version)
    return [(int(part), "") if part.isascii() and part.isdigit() else (-1, part) for part in parts]


class Repository:
    def __init__(self, catalogue: Catalogue, max_queue: int, metrics: Metrics) -> None:
        self.catalogue, self._max_queue, self._metrics = catalogue, max_queue, metrics
        self._known = catalogue.read()
        self._served: dict[Key, Served] = {}
        self._reasons: dict[str, str] = {}
        self._stations: dict[tuple[str | None, str], Station] = {}
        self._turn = asyncio.Lock()
        metrics.watch(self._served)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._known))

    def versions(self, name: str) -> list[str]:
        return sorted((version for own, version in self._served if own == name), key=_newest)

    def find(self, name: str, version: str = "") -> Served:
        """Without a version, the newest that is loaded."""
        if served := self._served.get((name, version or "".join(self.versions(name)[-1:]))):
            return served
        what = f"version {shorten(version, 100)!r} of " * bool(version) + repr(shorten(name, 100))
        if not any(key[0] == name and version in ("", key[1]) for key in self._known):
            raise NotFound(f"the repository has no model {what}")
        reason = self._reasons.get(name, "it has not been loaded")
        raise (Unavailable if reason == "loading" else NotLoaded)(f"{what} is not ready: {reason}")

    async def index(self, only_ready: bool) -> list[dict[str, str]]:
        self._known = await in_thread(self.catalogue.read)
        return [
            {"name": key[0], "version": key[1], "state": "READY" if ready else "UNAVAILABLE"}
            | {"reason": "" if ready else self._reasons.get(key[0], "it has not been loaded")}
            for key in sorted({*self._known, *self._served})
            if (ready := key in self._served) or not only_ready
        ]

    async def load(self, name: str) -> None:
        """Every version. The old ones serve until all the new are ready, and if one fails."""
        await asyncio.shield(self._change(name, load=True))

    async def unload(self, name: str) -> None:
        await asyncio.shield(self._change(name, load=False))

    async def _change(self, name: str, load: bool) -> None:
        async with self._turn:
            self._known = await in_thread(self.catalogue.read)
            wanted = {key: model for key, model in self._known.items() if key[0] == name}
            if not wanted and (load or not self.versions(name)):
                raise NotFound(f"the repository has no model {shorten(name, 100)!r}")
            fresh: dict[Key, Served] = {}
            try:
                self._reasons[name] = "loading"
                for key, model in wanted.items() if load else ():
                    self.catalogue.require_inside(key)
                    with blame(f"cannot load {name}"):
                        fresh[key] = await self._open(model)
            except Exception as error:
                self._reasons[name] = str(error)
                await self._retire(fresh.values())
                raise
            old = [self._served.pop((name, version)) for version in self.versions(name)]
            self._served.update(fresh)
            self._reasons[name] = "it has not been loaded" if load else "it was unloaded"
            await self._retire(old)
        for (_, version), served in fresh.items():
            where, most = ", ".join(served.devices), served.most_samples
            log.info(
                "loaded %s, version %s, on %s, in batches of up to %d", name, version, where, most
            )
        if not load:
            log.info("unloaded %s", name)

    async def _open(self, model: ModelSettings) -> Served:
        """Models that name the same PEs share them. Each that asks for any gets its own."""
        device = model.npu_device
        key = device, model.name if device and "*" in device else ""
        if key not in self._stations:
            self._stations[key] = await in_thread(partial(Station, device))
        station = self._stations[key]
        programs = await in_thread(partial(load_programs, station, model))
        ran = partial(self._metrics.ran, model.name, model.version)
        return Served(model, station, programs, self._max_queue, ran)

    async def _retire(self, models: Iterable[Served]) -> None:
        for served in models:
            await served.close()
        used = {served.station for served in self._served.values()}
        for key in [key for key, station in self._stations.items() if station not in used]:
            await in_thread(self._stations.pop(key).close)

    async def load_all(self, autoload: bool) -> None:
        """A model that the command line names must load. One that was only found need not."""
        needed = {model.name for model in self.catalogue.given}
        names = self.names() if autoload else []
        self._reasons |= dict.fromkeys(names, "loading")
        for name in names:
            try:
                await self._change(name, load=True)
            except NpucError as error:
                if name in needed:
                    raise
                log.warning("warning: %s", error)
