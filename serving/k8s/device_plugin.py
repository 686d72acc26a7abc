"""The kubelet's device plugin API, v1beta1, for simulated NPUs."""

import errno
import fcntl
import importlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

from ...support.errors import NpucError
from ..messages import define
from .settings import PluginSettings, node_cards

grpc: Any = importlib.import_module("grpc")  # It has no type annotations.
log = logging.getLogger("npuc.serve")
_POLL_SECONDS = 0.25
_PAUSE_SECONDS = 1
"""After a stream ends. The kubelet's clean-up would also remove a plugin that came back at once."""
_WATCH_SECONDS = 30
"""After a registration, for the kubelet to open its stream."""
_LONGEST_SOCKET = 107

pb = define(
    "npuc.kubelet",
    {
        "Empty": "",
        "Registration": "1 string version, 2 string endpoint, 3 string resource_name, "
        "4 Empty options",
        "Device": "1 string id, 2 string health",
        "Devices": "1 repeated Device devices",
        "ContainerRequest": "1 repeated string ids",
        "AllocateRequest": "1 repeated ContainerRequest containers",
        "ContainerResponse": "1 map string envs",
        "AllocateResponse": "1 repeated ContainerResponse containers",
    },
)


class DevicePlugin:
    def __init__(self, read: Callable[[], PluginSettings]) -> None:
        """`read` is called again at each interval. Only the interval and health can change."""
        self._read, self._first = read, read()
        self._devices = {device.file_name: device for device in self._first.devices()}
        self._socket = self._first.socket()
        self._kubelet = self._socket.with_name("kubelet.sock")
        if not self._socket.parent.is_dir():
            raise NpucError(f"{self._socket.parent}: the kubelet's folder for plugins is absent")
        if max(len(bytes(path)) for path in (self._socket, self._kubelet)) > _LONGEST_SOCKET:
            raise NpucError(f"{self._socket}: a socket's path has {_LONGEST_SOCKET} bytes at most")
        self._settings, self._changed, self._last_warning = self._first, threading.Condition(), ""
        self._watchers = 0
        self._register_at = inf
        """When to register again, unless the kubelet has a ListAndWatch open by then."""

    def _health(self) -> dict[str, str]:
        disabled = self._settings.disabled_devices
        return {
            name: "Unhealthy" if any(map(device.overlaps, disabled)) else "Healthy"
            for name, device in self._devices.items()
        }

    def _watch(self, request: Any, context: Any) -> Iterator[Any]:
        sent = None
        with self._changed:
            self._watchers += 1
        try:
            while context.is_active():
                with self._changed:
                    if (health := self._health()) == sent:
                        self._changed.wait(_POLL_SECONDS)
                        continue
                sent = health
                yield pb.Devices(devices=[{"id": k, "health": x} for k, x in health.items()])
        finally:
            with self._changed:
                self._watchers -= 1
                self._register_at = time.monotonic() + _PAUSE_SECONDS

    def _is_forgotten(self) -> bool:
        """The kubelet drops a plugin whose stream has ended, and never calls it again."""
        with self._changed:
            return not self._watchers and time.monotonic() >= self._register_at

    def _allocate(self, request: Any, context: Any) -> Any:
        health, response = self._health(), pb.AllocateResponse()
        for container in request.containers:
            for name in container.ids:
                if health.get(name) != "Healthy":
                    status = "FAILED_PRECONDITION" if name in health else "INVALID_ARGUMENT"
                    context.abort(grpc.StatusCode[status], f"{name[:64]!r} is no healthy device")
            devices = [self._devices[name] for name in sorted(set(container.ids))]
            envs = {
                "FURIOSA_DEVICES": ",".join(device.name for device in devices),
                "NPU_DEVNAME": ",".join(device.file_name for device in devices),
                "NPUC_CARDS": "{}*{}".format(*node_cards()),
            }
            response.containers.add(envs=envs)
        return response

    def _listen(self) -> Any:
        def nothing(request: Any, context: Any) -> Any:
            return pb.Empty()

        def encode(message: Any) -> bytes:
            return message.SerializeToString()

        unary = grpc.unary_unary_rpc_method_handler
        methods = {
            "GetDevicePluginOptions": unary(nothing, None, encode),
            "PreStartContainer": unary(nothing, None, encode),
            "Allocate": unary(self._allocate, pb.AllocateRequest.FromString, encode),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._watch, None, encode),
        }
        service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        server = grpc.server(ThreadPoolExecutor(16), [service])
        try:
            with _locked(self._socket.parent):
                if _is_listening(self._socket):  # gRPC would replace the socket without a word.
                    raise NpucError(
                        f"{self._socket}: another plugin listens there; "
                        "stop it, or give this one another --resource-name or --socket-name"
                    )
                server.add_insecure_port(f"unix:{self._socket}")
                server.start()
        except (RuntimeError, OSError):
            raise NpucError(f"{self._socket}: cannot listen there") from None
        return server

    def _register(self) -> bool:
        """False if no kubelet answers yet."""
        names = {"endpoint": self._socket.name, "resource_name": self._first.resource_name}
        request = pb.Registration(version="v1beta1", options={}, **names)
        # Go's server refuses the authority that gRPC would make of a socket's path.
        options = ("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)
        with grpc.insecure_channel(f"unix:{self._kubelet}", options) as channel:
            try:
                call = channel.unary_unary("/v1beta1.Registration/Register")
                call(request.SerializeToString(), timeout=10)
            except grpc.RpcError as error:
                if error.code().name not in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"):
                    raise NpucError(f"the kubelet refused the plugin: {error.details()}") from None
                self._warn_once(f"waiting for a kubelet at {self._kubelet}")
                return False
        self._last_warning = ""
        log.info("registered %s: %s", self._first.resource_name, ", ".join(self._devices))
        return True

    def _warn_once(self, problem: str) -> None:
        if problem != self._last_warning:
            self._last_warning = problem
            log.warning("%s", problem)

    def _refresh(self) -> None:
        try:
            settings = self._read()
        except NpucError as error:
            self._warn_once(f"warning: {error}; the earlier settings stay")
            return
        with self._changed:
            before, self._settings = self._health(), settings
            self._changed.notify_all()
        for name, health in self._health().items() - before.items():
            log.info("%s is %s", name, health.lower())

    def run(self) -> None:
        """Serve until interrupted. A restarted kubelet removes all sockets, so register again."""
        server, registered, refreshed = self._listen(), None, time.monotonic()
        try:
            while True:
                if not self._socket.exists():
                    server.stop(0).wait()
                    server, registered = self._listen(), None
                kubelet = _identity(self._kubelet)
                if kubelet != registered or self._is_forgotten():
                    self._register_at = time.monotonic() + _WATCH_SECONDS
                    registered = kubelet if self._register() else None
                if time.monotonic() - refreshed >= self._settings.interval:
                    refreshed = time.monotonic()
                    self._refresh()
                time.sleep(_POLL_SECONDS)
        finally:
            server.stop(0).wait()
            if not _is_listening(self._socket):
                self._socket.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    """Keeps two plugins that start together from both finding a socket free."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _is_listening(path: Path) -> bool:
    """A killed plugin leaves a socket that refuses connections."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(str(path)) in (0, errno.EAGAIN)


def _identity(path: Path) -> tuple[int, ...]:
    try:
        return (status := path.stat()).st_ino, status.st_ctime_ns
    except OSError:
        return ()
