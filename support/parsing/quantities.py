"""Numbers as people write them: `4096`, `1_000`, `0x100`, `1e6` and `32MiB`."""

import re
from typing import Any

from ..errors import NpucError, UsageError
from ..text import shorten

_UNITS = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "B": 1}
_DIGITS = r"\d{1,24}(?:_\d{1,24}){0,8}"
_NUMBER = re.compile(
    rf"([-+]?(?:{_DIGITS}(?:\.\d{{0,40}})?|\.\d{{1,40}}))(e[-+]?\d{{1,2}})? ?([kmg]i?b?|b)?",
    re.ASCII | re.IGNORECASE,
)
_HEXADECIMAL = re.compile(r"0x[\da-f]{1,16}", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d+(?:[,' ]\d+)+(?:\.\d+)?", re.ASCII)


def parse_quantity(text: str) -> int | float | None:
    """None if the text is no number. One that could be read in two ways is an error."""
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if _GROUPED.fullmatch(text):
        raise NpucError(f"{text!r} is ambiguous; write no separators, and a point for decimals")
    if not (match := _NUMBER.fullmatch(text)):
        return None
    from fractions import Fraction  # Slow to import, and most commands parse no number.

    digits, exponent, unit = match.groups("")
    value = Fraction(digits + exponent)
    if unit and unit != "B":
        binary = f"{unit[0].upper()}iB"
        if binary not in _UNITS:
            raise NpucError(f"{text!r} is ambiguous; write {digits}B for bytes")
        if unit[1:2].lower() != "i":
            way_out = f"write {digits}{exponent}{binary}, or the number in full"
            raise NpucError(f"{text!r} could count in 1000s or in 1024s; {way_out}")
        value *= _UNITS[binary]
    # `1.000` stays a float, so that it is not taken for a count of one.
    whole = value.denominator == 1 and (unit or exponent or "." not in digits)
    return int(value) if whole else float(value)


def parse_number(text: str, least: float, most: float) -> Any:
    """A number within the bounds, which must be whole if they are integers."""
    number, whole = parse_quantity(text), isinstance(least, int)
    if number is None or not least <= number <= most or (whole and number != int(number)):
        kind = "a whole number" if whole else "a number"
        upper = f"from {least:g} to {most:g}" if most < 1 << 62 else f"of {least:g} or more"
        limits = f" {upper}" if least > -(1 << 62) else ""
        raise NpucError(f"it must be {kind}{limits}, not {shorten(text, 40)!r}")
    return int(number) if whole else float(number)


def parse_size(what: str, text: str) -> int:
    """A number of bytes. It may have commas between thousands, as npuc's messages do."""
    plain = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
    try:
        size = parse_quantity(plain.strip())
    except NpucError as error:
        raise UsageError(f"{what}: {error}") from None
    if size is None or not abs(size) < 1 << 62 or size != int(size):
        raise UsageError(f"{what} {text!r} is not a size; write it as 40000 or 64KiB")
    return int(size)


def format_size(size: int) -> str:
    """In the largest unit that divides it, so that it reads back equal."""
    unit = next(unit for unit, scale in _UNITS.items() if size % scale == 0)
    return str(size) if unit == "B" or not size else f"{size // _UNITS[unit]}{unit}"
