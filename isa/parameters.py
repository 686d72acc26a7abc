"""The free parameters of a machine: the values that calibration fits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, cast, get_type_hints

from ..support.errors import NpucError
from ..support.parsing.values import Keys, convert, undotted
from .machine import Calibration, Machine

_field_types = cache(get_type_hints)


@dataclass(frozen=True)
class Parameter:
    """One quantity, which may stand in several places of the description."""

    name: str
    meaning: str
    prior: float
    """Its value before any measurement."""
    paths: Sequence[str]
    """Dotted paths that take the value. In each key, `*` matches any text."""
    divides: Mapping[str, float] = field(default_factory=dict[str, float])
    """Paths that take a number divided by the value, as a bandwidth does for a time."""
    spread: float = 1.0
    """How far off the prior may be, as a natural logarithm: 1 for a guess, 0.1 for a figure that is
    published to within about 10%."""
    choices: Sequence[float] = ()
    """If given, the value is one of these, and cross-validation chooses it. Each combination of
    such parameters is one form of the model."""

    def values_in(self, machine: Machine) -> list[float]:
        """The numbers that its first path matches."""
        return [x for x in _values(machine, undotted(self.paths[0])) if type(x) in (int, float)]

    def value_in(self, machine: Machine) -> float:
        if values := self.values_in(machine):
            return values[0]
        raise NpucError(f"{machine.name} has no number at {self.paths[0]}")


def with_parameters(
    machine: Machine, parameters: Sequence[Parameter], values: Sequence[float]
) -> Machine:
    settings: list[tuple[Keys, float]] = []
    for parameter, value in zip(parameters, values, strict=True):
        settings += ((undotted(path), value) for path in parameter.paths)
        settings += ((undotted(path), number / value) for path, number in parameter.divides.items())
    return _with_values(machine, settings)


def with_stored_fit(machine: Machine, parameters: Sequence[Parameter], path: Path) -> Machine:
    """`path` holds JSON: the `parameters` by name, and each fitted machine's `calibrations`."""
    stored = json.loads(path.read_text())
    values = [stored["parameters"].get(free.name, free.prior) for free in parameters]
    fitted = with_parameters(machine, parameters, values)
    digest = fitted.digest()
    found = (convert(Calibration, x) for x in stored["calibrations"] if x["digest"] == digest)
    return replace(fitted, calibration=next(found, None))


def _entries(table: Any) -> Mapping[str, Any]:
    if is_dataclass(table):
        return {item.name: getattr(table, item.name) for item in fields(table)}
    return cast("Mapping[str, Any]", table if isinstance(table, Mapping) else {})


def _values(table: Any, keys: Keys) -> Iterator[Any]:
    for key, value in _entries(table).items():
        if fnmatchcase(key, keys[0]):
            yield from _values(value, keys[1:]) if keys[1:] else [value]


def _with_values(table: Any, settings: Sequence[tuple[Keys, float]]) -> Any:
    """All at once, as each record checks itself when it is made. Of two, the later one counts."""
    changes: dict[str, Any] = {}
    record: bool = is_dataclass(table)
    for key, old in _entries(table).items():
        own = [(keys[1:], value) for keys, value in settings if fnmatchcase(key, keys[0])]
        if type(old) not in (int, float):
            if deeper := [(keys, value) for keys, value in own if keys]:
                changes[key] = _with_values(old, deeper)
            continue
        for value in (value for keys, value in own if not keys):
            real = record and _field_types(type(table))[key] is float
            changes[key] = float(f"{value:.4g}") if real else max(1, round(value))
    if not changes:
        return table
    if isinstance(table, Mapping):
        return {**cast("Mapping[str, Any]", table), **changes}
    return replace(table, **changes)
