"""The PEs that a server holds, which its models share."""

from collections import Counter

from ..runtime.devices.claims import Claim
from ..runtime.devices.context import DeviceContext
from ..runtime.devices.names import Device, named_devices, parse_devices
from ..runtime.errors import DeviceBusy
from ..support.errors import NpucError


def _pes(device: Device) -> list[Device]:
    return [device._replace(pes=range(pe, pe + 1)) for pe in device.pes]


class DevicePool:
    """Each PE is claimed while a model uses it. All models run on one simulated clock."""

    def __init__(self, device: str | None) -> None:
        """If the environment names devices, as it does in a pod, no model may leave those."""
        self._usual, allotted = named_devices(device), named_devices(None)
        wishes = parse_devices(allotted) if allotted else []
        self._allowed = {pe for wish in wishes for choice in wish for pe in _pes(choice)}
        self._first = DeviceContext(None, private=())
        self._claims: dict[Device, Claim] = {}
        self._users = Counter[Device]()

    def take(self, text: str | None) -> DeviceContext:
        """Of the devices that would do, the least used."""
        chosen: list[Device] = []
        try:
            for wish in parse_devices(text) if (text := text or self._usual) else ():
                chosen.append(self._take_one(str(text), wish, chosen))
        except NpucError:
            self.give_back(chosen)
            raise
        return DeviceContext(None, private=chosen, beside=self._first)

    def _take_one(self, text: str, wish: list[Device], chosen: list[Device]) -> Device:
        within = [x for x in wish if not self._allowed or self._allowed.issuperset(_pes(x))]
        if not (others := [x for x in within if not any(map(x.overlaps, chosen))]):
            raise NpucError(f"{text} asks for PEs that this server was not given")
        for device in sorted(others, key=lambda x: sum(self._users[pe] for pe in _pes(x))):
            self._users.update(_pes(device))
            try:
                for pe in _pes(device):
                    self._claims[pe] = self._claims.get(pe) or Claim(pe.name)
            except DeviceBusy:
                self.give_back([device])
            else:
                return device
        raise DeviceBusy(f"another process holds {text}; `npuc devices` shows which")

    def give_back(self, devices: list[Device]) -> None:
        self._users.subtract(pe for device in devices for pe in _pes(device))
        for pe in [pe for pe in self._claims if not self._users[pe]]:
            self._claims.pop(pe).release()
