"""Reading one setting. Scalars arrive as text, so that the label `010` or `none` stays so."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import cast

from ...support.errors import NpucError, unknown
from ...support.parsing.quantities import parse_quantity
from ...support.text import shorten

QUOTING = "write a Windows path in single quotes, or with forward slashes"
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("", "~", "null", "none"))


def text(value: object) -> str:
    if not isinstance(value, str):
        raise NpucError("it must be one value, not a list or a table")
    return value


def function(value: object) -> str:
    if not all(part.isidentifier() for part in text(value).split(".")):
        raise NpucError(f"it must be module.function, not {shorten(text(value), 40)!r}")
    return text(value)


def truth(value: object) -> bool:
    if text(value).lower() not in (*_YES, *_NO):
        raise NpucError(f"it must be true or false, not {shorten(text(value), 40)!r}")
    return text(value).lower() in _YES


def integer(value: object) -> int:
    number = parse_quantity(text(value))
    if number is None or not abs(number) < 1 << 62 or number != int(number):
        raise NpucError(f"it must be a whole number, not {shorten(text(value), 40)!r}")
    return int(number)


def count(value: object) -> int:
    if (number := integer(value)) < 0:
        raise NpucError(f"it is {number}; it must be zero or more")
    return number


def share(value: object) -> float:
    number = parse_quantity(text(value))
    if number is None or not 0 <= number <= 1:
        raise NpucError(f"it must be from 0 to 1, not {shorten(text(value), 40)!r}")
    return number


def margin(value: object) -> float:
    """A whole number is a percentage, and a decimal a fraction."""
    match = re.fullmatch(r"\+?(\d{1,3})|(\d{1,3}(?:\.\d*)?) ?%", text(value))
    if match and (percent := float(match[1] or match[2])) <= 100:
        return percent / 100
    try:
        return share(value)
    except NpucError:
        way = "a whole percentage up to 100, or a decimal fraction up to 1.0"
        raise NpucError(f"it must be {way}, not {shorten(text(value), 40)!r}") from None


def choice(*words: str, **aliases: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = text(value).lower()
        if (word := aliases.get(word, word)) not in words:
            raise NpucError(unknown("value", shorten(word, 40), words))
        return word

    return read


def listed(value: object) -> list[object]:
    """From one value, a list, or a set as in `{a, b}`."""
    if isinstance(value, dict):
        table = cast("dict[object, object]", value)
        return list(table) if all(map(is_empty, table.values())) else [table]
    return cast("list[object]", value) if isinstance(value, list) else [value]


def texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise NpucError("it must be a list, such as [a, b]")
    return tuple(map(text, listed(cast("object", value))))


def ranges(value: object) -> tuple[range, ...] | None:
    """None for all. A range includes its end."""
    found: list[range] = []
    for item in (part.strip() for entry in listed(value) for part in text(entry).split(",")):
        if item.lower() == "all":
            return None
        match = re.fullmatch(r"(\d{1,12})(?:\s*[-\N{EN DASH}]\s*(\d{1,12}))?", item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise NpucError(f"{shorten(item, 40)!r} is not all, an index, or a range such as 2-6")
        found.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(found)


def located(workspace: Path, written: str) -> Path:
    """A path from the workspace. One with backslashes is read as Windows would, if need be."""
    if "\0" in written or len(written) > 1024:
        raise NpucError("it is not a path")
    path = workspace / written
    if not written.isprintable() and not os.path.exists(path):
        raise NpucError(f"{shorten(written, 80)!r} has a control character; {QUOTING}")
    if "\\" not in written or os.path.exists(path):
        return path
    windows = PureWindowsPath(written)
    # A drive means nothing here, but the end of such a path often lies in the workspace.
    tails = range(1, len(windows.parts)) if windows.anchor else (0,)
    paths = [workspace.joinpath(*windows.parts[start:]) for start in tails]
    return next(filter(os.path.exists, paths), path if windows.anchor else paths[0])
