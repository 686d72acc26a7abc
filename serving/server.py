"""A server's life: listen, load, serve, and drain on a signal."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress

import uvicorn

from ..support.errors import NpucError, NpucWarning
from .discovery import ModelFinder
from .rest import application
from .rpc import GrpcServer
from .service import Service
from .settings import ServerSettings

log = logging.getLogger("npuc.serve")


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield  # Both protocols drain together.


def _listen(host: str, port: int, protocol: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise NpucError(f"cannot listen for {protocol} on {host}:{port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


async def serve(settings: ServerSettings, finder: ModelFinder) -> None:
    service, stop = Service(settings, finder), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    port = settings.grpc_port
    port = settings.http_port + bool(settings.http_port) if port is None else port
    with _listen(settings.http_host, settings.http_port, "HTTP") as listener:
        # gRPC would say why it cannot listen only in its own log.
        with _listen(settings.grpc_host or settings.http_host, port, "gRPC") as trial:
            address, private = _address(trial), _is_loopback(trial) and _is_loopback(listener)
        if not private and settings.token is None:
            message = "anyone who can reach this server may use it; set --token-file"
            warnings.warn(message, NpucWarning, stacklevel=1)
        rpc = GrpcServer(service)
        await rpc.start(address)
        config = uvicorn.Config(application(service), lifespan="off", ws="none", log_config=None)
        config.access_log, config.proxy_headers = False, False
        config.timeout_keep_alive = 75  # Above a load balancer's, so that it closes first.
        http = _Http(config)
        serving = asyncio.create_task(http.serve([listener]))
        log.info("listening on http://%s, and for gRPC on %s", _address(listener), address)
        try:
            await _until_stopped(service, stop)
        finally:
            service.serving, http.should_exit = False, True
            service.uploads.drain()
            seconds = max(settings.drain_seconds, 0.5)
            stopping = asyncio.create_task(rpc.stop(seconds))
            await asyncio.wait([serving], timeout=seconds)
            in_time = await stopping and serving.done()
    if not in_time:
        raise NpucError(f"requests were still open after {settings.drain_seconds:g} s")


async def _until_stopped(service: Service, stop: asyncio.Event) -> None:
    loading = asyncio.create_task(service.repository.load_all(service.settings.autoload))
    stopped = asyncio.create_task(stop.wait())
    await asyncio.wait([loading, stopped], return_when=asyncio.FIRST_COMPLETED)
    if loading.done():
        loading.result()
        service.serving, failed = True, ", ".join(sorted(service.repository.failed))
        log.info(
            "%s", f"not ready until these are loaded or unloaded: {failed}" if failed else "ready"
        )
    await stopped
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, os._exit, 130)
    log.info("draining")
    loading.cancel()
    with suppress(asyncio.CancelledError):
        await loading
