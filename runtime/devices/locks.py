"""Exclusive use of simulated PEs, by file locks, which end with their process."""

import json
import os
import shlex
import sys
import tempfile
import time
import weakref
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...support.errors import NpucError
from ...support.parsing.values import convert
from ...support.text import printable, shorten
from ..errors import DeviceBusy, InvalidSessionOption
from .names import Device, cards, divide, parse_devices

_FOLDER_LOCK_SECONDS = 5
_descriptors: set[int] = set()


@dataclass(frozen=True)
class Holder:
    device: str
    pid: int
    command: str
    since: float


def _folder() -> Path:
    given = os.environ.get("NPUC_DEVICE_DIR")
    folder = Path(given or Path(tempfile.gettempdir(), f"npuc-devices-{os.getuid()}"))
    folder.mkdir(0o777 if given else 0o700, parents=True, exist_ok=True)
    if not given and folder.lstat().st_uid != os.getuid():
        raise NpucError(f"{folder} belongs to another user; set NPUC_DEVICE_DIR")
    return folder


def _lock(path: Path) -> int | None:
    """None if it is locked already, by this process or another."""
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    _descriptors.add(descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        _unlock([descriptor], os.getpid())
        if not isinstance(error, BlockingIOError):
            raise
        return None
    return descriptor


def _unlock(descriptors: Sequence[int], owner: int) -> None:
    import fcntl

    for descriptor in descriptors if owner == os.getpid() else ():
        _descriptors.discard(descriptor)
        with suppress(OSError):  # A child that is just being started still shares the lock.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _close_in_child() -> None:
    """Otherwise a forked child would keep its parent's locks alive."""
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)


@contextmanager
def _folder_lock() -> Generator[Path]:
    """One process at a time probes or takes locks, so that probing never makes a PE seem busy."""
    if os.name != "posix":
        raise NpucError("claiming a device needs Linux or macOS; name no device")
    try:
        folder, deadline = _folder(), time.monotonic() + _FOLDER_LOCK_SECONDS
        while (descriptor := _lock(folder / "turn")) is None:
            if time.monotonic() > deadline:
                raise DeviceBusy(f"another process has stopped while it locks {folder / 'turn'}")
            time.sleep(0.002)
        try:
            yield folder
        finally:
            _unlock([descriptor], os.getpid())
    except OSError as error:
        cause = f"{error.filename or 'their folder'}: {error.strerror}"
        raise NpucError(f"cannot claim devices: {cause}; set NPUC_DEVICE_DIR") from None


def _files(folder: Path, device: Device) -> list[Path]:
    return [folder / f"npu{device.card}pe{pe}" for pe in device.pes]


def _holder(folder: Path, device: Device) -> Holder | None:
    for path in _files(folder, device):
        if (descriptor := _lock(path)) is None:
            with suppress(ValueError, NpucError):
                return convert(Holder, json.loads(path.read_bytes()))
            return Holder(device.name, 0, "unknown", 0)
        _unlock([descriptor], os.getpid())
    return None


def holders() -> list[tuple[Device, Holder | None]]:
    """Each PE of each card, with its holder if it has one."""
    pes = [pe for card, family in enumerate(cards()) for pe in divide(family, card, 1)]
    with _folder_lock() as folder:
        return [(pe, _holder(folder, pe)) for pe in pes]


class DeviceLock:
    """Locks all the devices that a device string asks for, or none of them."""

    def __init__(self, text: str) -> None:
        requests, descriptors = parse_devices(text), list[int]()
        self.release = weakref.finalize(self, _unlock, descriptors, os.getpid())
        command = shorten(shlex.join(sys.orig_argv), 200)
        with _folder_lock() as folder:
            self.devices = _choose(text, requests, folder)
            for device in self.devices:
                record = json.dumps(asdict(Holder(device.name, os.getpid(), command, time.time())))
                for path in _files(folder, device):
                    if (descriptor := _lock(path)) is None:
                        raise DeviceBusy(f"{device.name} is busy")
                    descriptors.append(descriptor)
                    path.write_text(record)


def _choose(text: str, requests: list[list[Device]], folder: Path) -> list[Device]:
    chosen: list[Device] = []
    held = {
        device: _holder(folder, device)
        for device in {x for candidates in requests for x in candidates}
    }
    for candidates in requests:
        others = [x for x in candidates if not any(map(x.overlaps, chosen))]
        if not others:
            raise InvalidSessionOption(f"{text} asks for a PE twice, or for more than there are")
        if free := [device for device in others if not held[device]]:
            chosen.append(free[0])
        elif holder := held[others[0]]:
            who = "this process" if holder.pid == os.getpid() else f"process {holder.pid}"
            raise DeviceBusy(
                f"{text} is busy: {who} holds {holder.device} ({printable(holder.command)})"
            )
    return sorted(chosen, key=lambda device: (device.card, device.pes[0]))
