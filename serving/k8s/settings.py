"""The device plugin's settings, with the keys of the vendor's configuration file."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...runtime.devices.names import Device, cards, divide, fusions, parse_devices
from ...support.errors import NpucError
from ...support.plugins.option import Option
from ..tables import number, opened, overridden

DOMAIN = "npuc.sim"
_PE = Option(name="it", default="Fusion", values=("Single",), doc="")
_DOMAIN = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"


@dataclass(frozen=True)
class PluginSettings:
    default_pe: str = "Fusion"
    interval: float = 10.0
    disabled: tuple[Device, ...] = ()
    plugin_dir: Path = Path("/var/lib/kubelet/device-plugins")
    socket_name: str = "npuc-npu"
    resource_name: str = f"{DOMAIN}/npu"

    def devices(self) -> list[Device]:
        family, total = node_cards()
        size = fusions(family)[-1] if self.default_pe == "Fusion" else 1
        return [device for card in range(total) for device in divide(family, card, size)]


def node_cards() -> tuple[str, int]:
    """Their family and their number."""
    if len(set(families := cards())) != 1:
        raise NpucError("NPUC_CARDS must give a node cards of exactly one family")
    return families[0], len(families)


def pe_mode(text: str) -> str:
    return str(_PE.parse(text))


def named_exactly(text: str) -> tuple[Device, ...]:
    if "*" in text:
        raise NpucError(f"{text} names no certain device; write npu0, or npu0pe1")
    return tuple(choices[0] for choices in parse_devices(text))


def domain(text: str) -> str:
    if not re.fullmatch(_DOMAIN, text):
        raise NpucError(f"{text!r} is not a domain, such as {DOMAIN}")
    return text


def resource_name(text: str) -> str:
    if not re.fullmatch(rf"{_DOMAIN}/[A-Za-z0-9](?:[\w.-]{{0,61}}[A-Za-z0-9])?", text, re.ASCII):
        raise NpucError(f"{text!r} is not a resource name, such as {DOMAIN}/npu")
    return text


def socket_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII) or text.startswith("kubelet"):
        raise NpucError(f"{text!r} is not a file name of the plugin's own")
    return text


def read_plugin(file: Path, node: str | None) -> PluginSettings:
    keys = "defaultPe interval disabledDevices pluginDir socketName resourceName"
    with opened(file, keys) as top:
        disabled: list[Device] = []
        for entry in top.tables("disabledDevices", "devName nodeName"):
            if (named := entry.get("nodeName", str)) and not node:
                raise entry.fault("nodeName", "this node's name is unknown; set NODE_NAME")
            if entry.get("devName", str) is None:
                raise entry.fault("devName", "it is missing")
            if named in (None, node):
                disabled += entry.get("devName", named_exactly) or ()
        given = {
            "default_pe": top.get("defaultPe", pe_mode),
            "interval": top.get("interval", number(0.01, 86400, whole=False)),
            "disabled": tuple(disabled),
            "plugin_dir": top.get("pluginDir", Path),
            "socket_name": top.get("socketName", socket_name),
            "resource_name": top.get("resourceName", resource_name),
        }
    return overridden(PluginSettings(), given)
