"""The one reading of booleans, for options, files and environment variables alike."""

import os

from ..errors import UsageError

_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def parse_bool(given: object) -> bool | None:
    """None if `given` is not a boolean. Case and surrounding spaces do not matter."""
    word = str(given).strip().lower()
    return word in _TRUE if word in _TRUE + _FALSE else None


def environment_flag(name: str, default: bool) -> bool:
    """The value of an environment variable, or `default` if it is unset or empty."""
    text = os.environ.get(name, "").strip()
    if (value := parse_bool(text or default)) is None:
        raise UsageError(f"{name} is {text!r}; it must be true or false")
    return value
