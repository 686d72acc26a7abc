"""What a compilation reads and says beside its source and its result, for the cache to repeat."""

import logging
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from .errors import NpucWarning

Excerpt = tuple[dict[str, str], str]
"""An ONNX tensor's entries of external data, and the digest of the bytes that they led to."""


@dataclass
class CompilationRecord:
    warnings: list[str] = field(default_factory=list[str])
    notes: list[str] = field(default_factory=list[str])
    excerpts: list[Excerpt] = field(default_factory=list[Excerpt])
    files: dict[str, str] = field(default_factory=dict[str, str])
    """The digest of each file that a pass read, by its path."""
    suffix: str = ""
    """The suffix of the program's format. Empty if the result is IR."""
    cacheable: bool = True
    """False if the result depends on something that the cache's key leaves out."""


_current = ContextVar[CompilationRecord | None]("record", default=None)
_muted = ContextVar("muted", default=False)


@contextmanager
def recording() -> Generator[CompilationRecord]:
    token = _current.set(record := CompilationRecord())
    try:
        yield record
    finally:
        _current.reset(token)


@contextmanager
def muted() -> Generator[None]:
    """Drop the warnings and notes of a trial compilation, which the real one gives if they hold."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def current() -> CompilationRecord | None:
    return _current.get()


def warn(message: str) -> None:
    """Once for each compilation."""
    if _muted.get():
        return
    if record := current():
        if message in record.warnings:
            return
        record.warnings.append(message)
    warnings.warn(message, NpucWarning, stacklevel=4)


def note(message: str) -> None:
    """A fact about the result, which `-v` shows."""
    if _muted.get():
        return
    if record := current():
        record.notes.append(message)
    logging.getLogger("npuc").info("%s", message)
