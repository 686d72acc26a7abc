"""An entry's bytes: a header, the result, and a checksum that binds both to the key."""

import json
import struct
from dataclasses import asdict, dataclass
from hashlib import sha256

from ...support.compilation_record import CompilationRecord
from ...support.errors import NpucError
from ...support.parsing.values import convert

_MAGIC = b"NPUCACH1"
_START = struct.Struct("<8sII")  # Magic, and the lengths of the label and of the record.
_CHECKSUM_BYTES = 32
LABEL_BYTES = 4096
"""This much of an entry holds its label."""


@dataclass(frozen=True)
class Label:
    model: str
    target: str
    created: float
    lifetime: int | None


def encode(key: str, label: Label, record: CompilationRecord, result: bytes) -> bytes:
    texts = [json.dumps(asdict(part)).encode() for part in (label, record)]
    parts = [_START.pack(_MAGIC, *map(len, texts)), *texts, result]
    checksum = sha256(key.encode())
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def label_of(start: bytes) -> Label | None:
    try:
        magic, length, _ = _START.unpack_from(start)
        fields = json.loads(start[_START.size : _START.size + length])
        return convert(Label, fields) if magic == _MAGIC else None
    except (struct.error, ValueError, RecursionError, NpucError):
        return None


def decode(key: str, data: bytes) -> tuple[Label, CompilationRecord, bytes] | None:
    """None if the entry is damaged, or belongs to another key."""
    body, checksum = memoryview(data)[:-_CHECKSUM_BYTES], sha256(key.encode())
    checksum.update(body)
    if checksum.digest() != data[-_CHECKSUM_BYTES:] or not (label := label_of(data)):
        return None
    _, before, length = _START.unpack_from(data)
    rest = body[_START.size + before :]
    return label, CompilationRecord(**json.loads(bytes(rest[:length]))), bytes(rest[length:])
