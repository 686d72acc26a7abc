"""Small pieces of text that messages and reports share."""

import re
from collections.abc import Iterable

from .errors import NpucError


def decode_text(data: bytes) -> str:
    """The text of a UTF-8 file, with or without a byte order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NpucError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def dimensions(shape: Iterable[int]) -> str:
    """`1x96x96x3`, as users write a shape."""
    return "x".join(map(str, shape)) or "scalar"


def count(number: int, noun: str) -> str:
    """As in `1 layer` and `1,200 layers`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control characters, so that a layer name cannot break a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def short_name(name: str, width: int) -> str:
    """Shorten a layer name. A fused layer's `a;b;c` becomes `a +2`."""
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
    """Quote a CSV cell that a spreadsheet would otherwise run as a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=@\t\r]|[-+](?![\d.]*$)", value)
    return f"'{value}" if is_formula else value
