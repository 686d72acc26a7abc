"""Small pieces of text that messages and reports share."""

import re
from collections.abc import Iterable


def dimensions(shape: Iterable[int]) -> str:
    """`1x96x96x3`, as users write a shape."""
    return "x".join(map(str, shape)) or "scalar"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control characters, so that a layer name cannot break a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def short_name(name: str, width: int) -> str:
    """Fusing, by a converter or by npuc, joins layers' names with semicolons."""
    if len(name) <= width:
        return name
    first, *others = name.split(";")
    more = f" +{len(others)}" if others else ""
    return shorten(first, width - len(more)) + more


def shorten(text: str, width: int) -> str:
    """Cut the middle of a long name: converters put what tells layers apart at either end."""
    if len(text) <= width:
        return text
    head = (width - 1) // 2
    return f"{text[:head]}…{text[head + 1 - width :]}"


def as_cell(value: object) -> object:
    """For a CSV file, where a spreadsheet would take some text for a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=@\t\r]|[-+](?![\d.]*$)", value)
    return f"'{value}" if is_formula else value
