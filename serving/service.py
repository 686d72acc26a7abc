"""Predict Protocol v2, independent of REST and gRPC."""

import asyncio
import hmac
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from ..support.errors import NpucError
from .discovery import ModelFinder
from .errors import RequestError, Unauthenticated, as_request_error
from .loaded_model import LoadedModel
from .metrics import Metrics
from .repository import Repository
from .settings import ServerSettings
from .uploads import Uploads


class Service:
    def __init__(self, settings: ServerSettings, finder: ModelFinder) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.repository = Repository(finder, settings, self.metrics)
        self.uploads = Uploads(settings)
        self.metrics.in_flight.set_function(lambda: self.uploads.held)
        self.serving = False
        """True from the end of the initial loading until the server drains."""
        self.metadata = {
            "name": settings.name,
            "version": settings.version or version("npuc"),
            "extensions": ["binary_tensor_data", "model_repository", "sequence"],
        }

    @property
    def is_ready(self) -> bool:
        return self.serving and not self.repository.failed

    def authorise(self, header: str | None) -> None:
        if (token := self.settings.token) is None:
            return
        scheme, _, given = (header or "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            given.strip().encode(), token.encode()
        ):
            raise Unauthenticated("give the server's token, as `Authorization: Bearer TOKEN`")

    def model_metadata(self, name: str, version: str) -> dict[str, Any]:
        loaded = self.repository.find(name, version)
        about = {"name": name, "versions": self.repository.versions(name)}
        return about | {"platform": loaded.settings.platform} | loaded.tensors()

    async def load(self, name: str, parameters: Mapping[str, object]) -> None:
        if parameters:
            raise RequestError(
                "this server loads only from its repository, so it takes no parameters"
            )
        await self.repository.load(name)

    @contextmanager
    def inference(self, name: str, version: str, protocol: str) -> Generator[LoadedModel]:
        """The model for one request, which is counted in the metrics.

        Await nothing before handing it the request, or it might be unloaded in between.
        """
        labels, status, began = ("", ""), "INTERNAL", time.perf_counter()
        try:
            loaded = self.repository.find(name, version)
            labels = name, loaded.settings.version  # Clients cannot make up labels.
            yield loaded
            status = "OK"
        except NpucError as error:
            status = as_request_error(error).grpc
            raise
        except asyncio.CancelledError:
            status = "CANCELLED"
            raise
        finally:
            self.metrics.requests.labels(*labels, protocol, status).inc()
        self.metrics.wall.labels(*labels).observe(time.perf_counter() - began)
