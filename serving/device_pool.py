"""The PEs that a server holds, which its models share."""

from collections import Counter

from ..runtime.devices.context import DeviceContext
from ..runtime.devices.locks import DeviceLock
from ..runtime.devices.names import Device, named_devices, parse_devices
from ..runtime.errors import DeviceBusy
from ..support.errors import NpucError


def _pes(device: Device) -> list[Device]:
    return [device._replace(pes=range(pe, pe + 1)) for pe in device.pes]


class DevicePool:
    """Each PE is locked while a model uses it. All models run on one simulated clock."""

    def __init__(self, device: str | None) -> None:
        """If the environment names devices, as it does in a pod, no model may leave those."""
        self._default, allotted = named_devices(device), named_devices(None)
        requests = parse_devices(allotted) if allotted else []
        self._allowed = {
            pe for candidates in requests for choice in candidates for pe in _pes(choice)
        }
        self._first = DeviceContext(None, private=())
        self._locks: dict[Device, DeviceLock] = {}
        self._users = Counter[Device]()

    def acquire(self, text: str | None) -> DeviceContext:
        """Take the least used of the devices that match the device string."""
        chosen: list[Device] = []
        try:
            for candidates in parse_devices(text) if (text := text or self._default) else ():
                chosen.append(self._acquire_one(str(text), candidates, chosen))
        except NpucError:
            self.release(chosen)
            raise
        return DeviceContext(None, private=chosen, share_clock_with=self._first)

    def _acquire_one(self, text: str, candidates: list[Device], chosen: list[Device]) -> Device:
        within = [x for x in candidates if not self._allowed or self._allowed.issuperset(_pes(x))]
        if not (others := [x for x in within if not any(map(x.overlaps, chosen))]):
            raise NpucError(f"{text} asks for PEs that this server was not given")
        for device in sorted(others, key=lambda x: sum(self._users[pe] for pe in _pes(x))):
            self._users.update(_pes(device))
            try:
                for pe in _pes(device):
                    self._locks[pe] = self._locks.get(pe) or DeviceLock(pe.name)
            except DeviceBusy:
                self.release([device])
            else:
                return device
        raise DeviceBusy(f"another process holds {text}; `npuc devices` shows which")

    def release(self, devices: list[Device]) -> None:
        self._users.subtract(pe for device in devices for pe in _pes(device))
        for pe in [pe for pe in self._locks if not self._users[pe]]:
            self._locks.pop(pe).release()
