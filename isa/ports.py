"""Finding a model's inputs and outputs by name. A TFLite signature gives each a second one."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from ..support.errors import NpucError, unknown

T = TypeVar("T")
SignatureNames = Mapping[str, str]
"""For each port's name, the signature's name for it, or nothing."""


def port_names(given: Collection[str], ports: SignatureNames) -> dict[str, str]:
    """The port that each of these names means, for those that mean one.

    A signature may give one port the name of another. That counts only where all the names are
    the signature's, and some are no port's own.
    """
    own = {port: port for port in ports}
    second = {name or port: port for port, name in ports.items()}
    known = [name for name in given if name in own or name in second]
    by_signature = all(name in second for name in known) and not all(name in own for name in known)
    meanings = own | second if by_signature else second | own
    return {name: meanings[name] for name in known}


def require_ports(
    kind: str, given: Collection[str], ports: SignatureNames, error: type[NpucError] = NpucError
) -> dict[str, str]:
    """As `port_names`, where each name must mean a port. `kind` is "input" or "output"."""
    meanings = port_names(given, ports)
    for name in given:
        if name not in meanings:
            raise error(unknown(kind, str(name), filter(None, {*ports, *ports.values()})))
    return meanings


def by_port(
    kind: str, given: Mapping[str, T], ports: SignatureNames, error: type[NpucError] = NpucError
) -> dict[str, T]:
    """The same values under their ports' own names."""
    values: dict[str, T] = {}
    for name, port in require_ports(kind, given, ports, error).items():
        if port in values:
            raise error(f"{kind} {port!r} is given twice, the second time as {name!r}")
        values[port] = given[name]
    return values
