"""The settings that the server takes from Triton's `config.pbtxt`."""

import importlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..support.errors import NpucError, error_context
from ..support.files import read_file
from ..support.limits import MAX_BATCH
from ..support.parsing.documents import MAX_DOCUMENT_BYTES
from ..support.text import decode_text, shorten
from .messages import define
from .settings import MAX_BATCH_DELAY_MS

text_format: Any = importlib.import_module("google.protobuf.text_format")

_pb = define(
    "npuc.triton",
    {
        "All": "",
        "Latest": "1 uint32 num_versions",
        "Specific": "1 repeated int64 versions",
        "VersionPolicy": "1 oneof Latest latest, 2 oneof All all, 3 oneof Specific specific",
        "DynamicBatching": "2 uint64 max_queue_delay_microseconds",
        "ModelConfig": "1 string name, 2 string platform, 17 string backend, "
        "3 VersionPolicy version_policy, 4 int32 max_batch_size, "
        "11 DynamicBatching dynamic_batching",
    },
)
_CLOSING = {"{": "}", "<": ">", "[": "]"}


@dataclass(frozen=True)
class TritonConfig:
    batch_size: int | None
    max_batch_delay_ms: float
    versions: Collection[str]
    """The versions to serve."""
    ignored: list[str]
    """The file's fields that have no effect."""


def read_triton_config(file: Path, versions: Collection[str]) -> TritonConfig:
    """`versions` are those that the model's folder holds."""
    data, config, ignored = read_file(file), _pb.ModelConfig(), list[str]()
    with error_context(str(file)):
        if len(data) > MAX_DOCUMENT_BYTES:
            raise NpucError(f"it is above the limit of {MAX_DOCUMENT_BYTES:,} bytes")
        try:
            tokens = text_format.Tokenizer(decode_text(data).splitlines())
            known = _known_fields(tokens, config.DESCRIPTOR, "", ignored)
        except text_format.ParseError as error:
            raise NpucError(f"line {shorten(str(error), 200)}") from None
        try:
            text_format.Parse(known, config)
        except text_format.ParseError as error:  # Its position is not one in the file.
            raise NpucError(shorten(str(error).partition(" : ")[2], 200)) from None
        if not 0 <= config.max_batch_size <= MAX_BATCH:
            raise NpucError(f"max_batch_size must be from 0 to {MAX_BATCH:,}")
        delay = config.dynamic_batching.max_queue_delay_microseconds / 1e3
        if delay > MAX_BATCH_DELAY_MS:
            most = f"{MAX_BATCH_DELAY_MS * 1e3:,.0f}"
            raise NpucError(f"max_queue_delay_microseconds must be at most {most}")
        served = _served_versions(config.version_policy, versions)
    if config.name not in ("", file.parent.name):
        ignored.insert(0, "name")
    return TritonConfig(config.max_batch_size or None, delay, served, list(dict.fromkeys(ignored)))


def _known_fields(tokens: Any, message: Any, end: str, ignored: list[str]) -> str:
    """The text up to `end`, without the fields that `message` lacks, which go to `ignored`.

    Protobuf's own parser can skip unknown fields, but does not tell which they were.
    """
    kept: list[str] = []
    while tokens.token != end:
        if (name := tokens.ConsumeIdentifier()) not in message.fields_by_name:
            ignored.append(shorten(name, 60))
        field = message.fields_by_name.get(name)
        tokens.TryConsume(":")
        if field and field.message_type and tokens.token in ("{", "<"):
            closing = _CLOSING[_next(tokens)]
            value = f"{{ {_known_fields(tokens, field.message_type, closing, ignored)} }}"
            tokens.Consume(closing)
        else:
            value = _value(tokens)
        kept += [f"{name}: {value}"] if field else []
        _ = tokens.TryConsume(",") or tokens.TryConsume(";")
    return "\n".join(kept)


def _value(tokens: Any) -> str:
    """The text of one value: a scalar, adjacent strings, or anything in brackets."""
    taken, awaited = list[str](), list[str]()
    while not taken or awaited or tokens.token.startswith(("'", '"')):
        if tokens.token in _CLOSING:
            awaited.append(_CLOSING[tokens.token])
        elif tokens.token in ("", *_CLOSING.values()):
            expected = awaited.pop() if awaited else None
            if tokens.token != expected:
                raise tokens.ParseError(f"Expected {expected or 'a value'}.")
        taken.append(_next(tokens))
    return " ".join(taken)


def _next(tokens: Any) -> str:
    token = tokens.token
    tokens.NextToken()
    return token


def _served_versions(policy: Any, versions: Collection[str]) -> Collection[str]:
    numbers = {x: int(x) for x in versions if x.isascii() and x.isdigit()}
    match policy.WhichOneof("choice"):
        case "latest":
            served = sorted(numbers, key=lambda x: -numbers[x])[: policy.latest.num_versions]
        case "specific":
            if absent := set(policy.specific.versions) - set(numbers.values()):
                raise NpucError(f"version_policy names version {min(absent)}, which has no model")
            served = [x for x in numbers if numbers[x] in policy.specific.versions]
        case _:
            return versions
    if not served:
        raise NpucError("version_policy selects no version")
    return served
