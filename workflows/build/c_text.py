"""Small pieces of C."""

from collections.abc import Iterable

_PER_LINE = 24


def string(text: str) -> str:
    """A literal of the text's UTF-8. Octal escapes take three digits, so none swallows the next."""
    plain = frozenset(range(32, 127)) - set(b'"\\?*/')
    data = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data) + '"'


def braces(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items)) or 0}}}"


def byte_array(declaration: str, data: bytes, signed: bool = False) -> str:
    """C has no empty arrays, so one gets a zero."""
    numbers = list(map(str, memoryview(data).cast("b" if signed else "B"))) or ["0"]
    lines = (",".join(numbers[at : at + _PER_LINE]) for at in range(0, len(numbers), _PER_LINE))
    return (
        f"{declaration}[{len(numbers)}] = {{\n" + "".join(f"    {line},\n" for line in lines) + "};"
    )
