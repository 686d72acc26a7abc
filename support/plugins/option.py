"""The declaration of a compiler option that a configuration file sets, and the tuner may try."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..errors import NpucError
from ..parsing.quantities import parse_quantity

Value = bool | int | float | str
Objective = Literal["compile", "offload", "latency", "memory"]
Edit = Callable[[list[Any], Any], list[Any]]
"""From a stage's passes and the option's value, the passes to run in their place."""
_SWITCH = {"1": True, "true": True, "0": False, "false": False}


@dataclass(frozen=True, kw_only=True)
class Option:
    name: str
    default: Value
    doc: str
    values: tuple[Value, ...] = ()
    """Those that a search tries beside the default. A switch needs none."""
    bounds: tuple[float, float] | None = None
    """Any number within them is valid. Without them, only the default and `values` are."""
    trades_accuracy: bool = False
    changes_contract: bool = False
    """Whether callers must then pass or expect other arrays."""
    edit: Edit | None = None
    """How it acts, for an option in `fe_args`. It is not called for the default."""
    objectives: tuple[Objective, ...] = ("compile", "offload", "latency", "memory")
    """For a plugin's option, those that it may serve."""
    evidence: Callable[[Any], str] | None = None
    """For a plugin's option, why it suits the model whose scan is given. Empty if it does not."""
    page: str = "the plugin's documentation"

    @property
    def alternatives(self) -> tuple[Value, ...]:
        if isinstance(self.default, bool):
            return (not self.default,)
        return tuple(value for value in self.values if value != self.default)

    @property
    def needs_consent(self) -> bool:
        return self.trades_accuracy or self.changes_contract

    @property
    def range(self) -> str:
        if isinstance(self.default, bool):
            return "true or false"
        if self.bounds:
            whole = "a whole number" if isinstance(self.default, int) else "a number"
            return f"{whole} from {self.bounds[0]:g} to {self.bounds[1]:g}"
        *others, last = map(str, (self.default, *self.alternatives))
        return f"{', '.join(others)} or {last}" if others else last

    def parse(self, given: object) -> Value:
        """Files give numbers and switches as text too."""
        value = self._typed(given.strip() if isinstance(given, str) else given)
        if isinstance(value, str | bool) or not self.bounds:
            valid = value in (self.default, *self.alternatives)
        else:
            valid = value is not None and self.bounds[0] <= value <= self.bounds[1]
        if value is None or not valid:
            raise NpucError(f"{self.name} is {given!r}; it must be {self.range}")
        return value

    def _typed(self, given: Any) -> Value | None:
        if isinstance(self.default, bool):
            return parse_switch(given)
        if isinstance(self.default, str):
            known = (
                x for x in (self.default, *self.values) if str(x).lower() == str(given).lower()
            )
            return next(known, None)
        if isinstance(self.default, int):
            return parse_integer(given)
        number = parse_quantity(str(given))
        return None if number is None else float(number)


def parse_switch(given: object) -> bool | None:
    return _SWITCH.get(str(given).strip().lower())


def parse_integer(given: object) -> int | None:
    """Files give 2 as `2.0` and as `"2"` too."""
    number = parse_quantity(str(given).strip())
    return None if number is None or number != int(number) else int(number)


def setting(pass_name: str, field: str) -> Edit:
    """The option's value goes to a field of that pass."""
    return lambda passes, value: [
        replace(step, **{field: value}) if step.name == pass_name else step for step in passes
    ]


def dropping(pass_name: str) -> Edit:
    return lambda passes, _: [step for step in passes if step.name != pass_name]


def inserting(make: Callable[[Any], Any], *, after: str) -> Edit:
    """`make` takes the option's value, and gives the pass."""
    return lambda passes, value: [
        each for step in passes for each in ((step, make(value)) if step.name == after else (step,))
    ]
