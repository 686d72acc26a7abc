"""The byte encoding of ENF sections: integers, floats, text, bytes and lists of them.

Each value starts with an unsigned LEB128 number. An even one is an integer, zigzag-coded above
the low bit. An odd one has a tag in bits 1 and 2, and a length above them.
"""

import struct
from typing import Any, cast

from ..support.errors import NpucError
from ..support.limits import MAX_NESTING

_LIST, _TEXT, _BYTES, _SPECIAL = 1, 3, 5, 7
_SPECIALS = (None, False, True)
_FLOAT = len(_SPECIALS)


def pack(value: object) -> bytes:
    return b"".join(pack_in_parts(value))


def pack_in_parts(value: object) -> list[bytes | bytearray]:
    """Raw data is a part of its own, so that weights are not copied on the way to the file."""
    parts: list[Any] = [bytearray()]
    _pack(value, parts)
    return parts


def _number(number: int, out: bytearray) -> None:
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


def _pack(value: object, parts: list[Any]) -> None:
    out = parts[-1]
    if isinstance(value, tuple | list):
        items = cast("tuple[object, ...]", value)
        _number(len(items) << 3 | _LIST, out)
        for item in items:
            if type(item) is not int or item < 0:
                _pack(item, parts)
                out = parts[-1]
            elif item < 32:  # Commands are mostly small numbers.
                out.append(item << 2)
            else:
                _number(item << 2, out)
    elif value is None or isinstance(value, bool):
        _number(_SPECIALS.index(value) << 3 | _SPECIAL, out)
    elif isinstance(value, int):
        _number((value << 1 if value >= 0 else ~(value << 1)) << 1, out)
    elif isinstance(value, float):
        _number(_FLOAT << 3 | _SPECIAL, out)
        out += struct.pack("<d", value)
    else:
        data, tag = (value.encode(), _TEXT) if isinstance(value, str) else (value, _BYTES)
        _number(len(cast("bytes", data)) << 3 | tag, out)
        parts += data, bytearray()


def unpack(data: bytes | memoryview) -> Any:
    """The value that `data` holds, with lists as tuples."""
    try:
        value, end = _unpack(data, 0, 0)
    except (IndexError, UnicodeDecodeError, struct.error):
        raise NpucError("a value is malformed") from None
    if end != len(data):
        raise NpucError("a value does not end where its section does")
    return value


def _unpack(data: bytes | memoryview, at: int, depth: int) -> tuple[Any, int]:
    head = shift = 0
    while True:
        byte = data[at]
        at += 1
        head |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
        shift += 7
        if shift > 70:
            raise NpucError("a number is too long")
    if not head & 1:
        return (~(head >> 2) if head & 2 else head >> 2), at
    tag, length = head & 7, head >> 3
    if tag == _LIST:
        if depth == MAX_NESTING:
            raise NpucError(f"lists nest deeper than {MAX_NESTING}")
        items: list[Any] = []
        for _ in range(length):
            item, at = _unpack(data, at, depth + 1)
            items.append(item)
        return tuple(items), at
    if tag == _SPECIAL:
        if length == _FLOAT:
            return struct.unpack_from("<d", data, at)[0], at + 8
        return _SPECIALS[length], at
    chunk = bytes(data[at : at + length])
    return (chunk.decode() if tag == _TEXT else chunk), at + length
