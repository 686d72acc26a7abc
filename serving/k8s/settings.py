"""The device plugin's settings, with the keys of the vendor's configuration file."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, PlainValidator, TypeAdapter, ValidationInfo
from pydantic.alias_generators import to_camel

from ...runtime.devices.names import Device, cards, divide, fusions, parse_devices
from ...support.errors import NpucError
from ...support.parsing.schema import (
    FileVersion,
    Schema,
    SchemaError,
    Text,
    between,
    parsed,
    read_yaml,
)

DOMAIN = "npuc.sim"
_RESOURCE = f"{DOMAIN}/npu"
_DOMAIN = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"


def node_cards() -> tuple[str, int]:
    """The family of this node's cards, and their number."""
    if len(set(families := cards())) != 1:
        raise NpucError("NPUC_CARDS must give a node cards of exactly one family")
    return families[0], len(families)


def parse_pe_mode(text: str) -> str:
    if (mode := text.strip().title()) not in ("Fusion", "Single"):
        raise NpucError(f"it is {text!r}; it must be Fusion or Single")
    return mode


def exact_devices(text: str) -> tuple[Device, ...]:
    if "*" in text:
        raise NpucError(f"{text} names no certain device; write npu0, or npu0pe1")
    return tuple(choices[0] for choices in parse_devices(text))


def parse_domain(text: str) -> str:
    if not re.fullmatch(_DOMAIN, text):
        raise NpucError(f"{text!r} is not a domain, such as {DOMAIN}")
    return text


def parse_resource_name(text: str) -> str:
    if not re.fullmatch(rf"{_DOMAIN}/[A-Za-z0-9](?:[\w.-]{{0,61}}[A-Za-z0-9])?", text, re.ASCII):
        raise NpucError(f"{text!r} is not a resource name, such as {DOMAIN}/npu")
    return text


def parse_socket_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII) or text.startswith("kubelet"):
        raise NpucError(f"{text!r} is not a file name of the plugin's own")
    return text


class _DisabledDevice(Schema):
    model_config = ConfigDict(alias_generator=to_camel)

    dev_name: Text
    node_name: Text | None = None


_DISABLED = TypeAdapter(list[_DisabledDevice])


def _disabled_on_this_node(entries: object, info: ValidationInfo) -> tuple[Device, ...]:
    """The context is this node's name. Other nodes' devices need not exist here."""
    found: list[Device] = []
    for number, entry in enumerate(_DISABLED.validate_python(entries)):
        if entry.node_name and not info.context:
            raise SchemaError("this node's name is unknown; set NODE_NAME", str(number), "nodeName")
        try:
            if entry.node_name in (None, info.context):
                found += exact_devices(entry.dev_name)
        except NpucError as error:
            raise SchemaError(str(error), str(number), "devName") from None
    return tuple(found)


class PluginSettings(Schema):
    model_config = ConfigDict(alias_generator=to_camel)

    version: FileVersion = 1
    default_pe: Annotated[str, parsed(parse_pe_mode)] = "Fusion"
    interval: Annotated[float, between(0.01, 86400.0)] = 10.0
    disabled_devices: Annotated[tuple[Any, ...], PlainValidator(_disabled_on_this_node)] = ()
    plugin_dir: Annotated[Path, parsed(Path)] = Path("/var/lib/kubelet/device-plugins")
    socket_name: Annotated[str | None, parsed(parse_socket_name)] = None
    resource_name: Annotated[str, parsed(parse_resource_name)] = _RESOURCE

    def socket(self) -> Path:
        """By default each resource has a socket of its own, whose name must be short."""
        digest = sha256(self.resource_name.encode()).hexdigest()[:8]
        default = "npuc-npu" if self.resource_name == _RESOURCE else f"npuc-npu-{digest}"
        return self.plugin_dir.absolute() / (self.socket_name or default)

    def devices(self) -> list[Device]:
        family, total = node_cards()
        size = fusions(family)[-1] if self.default_pe == "Fusion" else 1
        return [device for card in range(total) for device in divide(family, card, size)]


def read_plugin(file: Path, node: str | None) -> PluginSettings:
    return read_yaml(PluginSettings, file, node)
