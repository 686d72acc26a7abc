"""One compilation's place in the cache."""

import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from ...support.compilation_record import CompilationRecord, note, warn
from ...support.errors import NpucError
from ...support.files import SAVED_MODEL, PathLike, read_file
from ...support.files.external_data import read_external
from ...support.parsing.values import plain
from ...support.plugins import DEFAULT_TARGET
from ..options import Options
from . import settings
from .code import Uncacheable, code_digest
from .deadline import Deadline, attempt, resting
from .records import Label, decode, encode

log = logging.getLogger("npuc")
T = TypeVar("T")


def _key(name: str, data: bytes, options: Options) -> str:
    files: dict[str, str] = {}
    if machine := options.machine_file:
        if not os.path.isfile(machine):
            raise Uncacheable(f"{machine} cannot be read twice")
        files["machine"] = sha256(read_file(machine)).hexdigest()
    if name and (os.path.isdir(name) or Path(name).name == SAVED_MODEL):
        folder = Path(name) if os.path.isdir(name) else Path(name).parent
        for path in sorted(filter(Path.is_file, folder.glob("variables/*"))):
            files[f"variables/{path.name}"] = sha256(read_file(path)).hexdigest()
    is_model = data[4:8] == b"TFL3" or data[:1] == b"\x08"  # IR may have a target of its own.
    if is_model and not (options.target_npu or machine or options.machine):
        options = replace(options, target_npu=DEFAULT_TARGET)
    try:
        chosen = json.dumps(plain(replace(options, machine_file=None)))
    except (TypeError, ValueError):
        raise Uncacheable("an option is not plain data") from None
    parts = code_digest(), chosen, files, sha256(data).hexdigest()
    return sha256(json.dumps(parts).encode()).hexdigest()


def _suits(output: PathLike | None, record: CompilationRecord, result: bytes) -> bool:
    if output is None or record.suffix in ("", Path(output).suffix.lower()):
        return True
    from ...isa.formats import suits_output  # It imports NumPy, which doubles the time of a hit.

    return suits_output(result, output)


class CacheEntry:
    """A store that fails costs one warning, and never the compilation."""

    def __init__(self, name: str, data: bytes, options: Options) -> None:
        self._store, self._lifetime = settings.store(), settings.lifetime()
        self._name, self._data, self._options = name, data, options
        self._key = _key(name, data, options)
        self._deadline = Deadline()

    @staticmethod
    def of(name: str, data: bytes, options: Options) -> "CacheEntry | None":
        """None if this compilation is not cached. A lifetime of 0 also empties the store."""
        if options.no_cache or options.check_values or not settings.is_enabled():
            return None
        if settings.lifetime().seconds == 0:
            store, deadline = settings.store(), Deadline()
            attempt(store, "write", deadline, lambda: store.clear(deadline.progress))
            return None
        try:
            return CacheEntry(name, data, options)
        except Uncacheable as reason:
            log.info("the cache is not used, as %s", reason)
            return None

    def get(self, output: PathLike | None = None) -> tuple[bytes, str] | None:
        """The result and its format's suffix, if it may be written to `output`.

        Its warnings and notes are given again.
        """
        key, progress = self._key, self._deadline.progress
        data = self._attempt("read", lambda: self._store.get(key, progress))
        if not data or not (entry := decode(key, data)):
            return None
        label, record, result = entry
        alive = self._lifetime.admits(time.time() - label.created, label.lifetime)
        if not (alive and self._reads_the_same(record) and _suits(output, record, result)):
            return None
        log.info("found in the cache %s; --no-cache runs the passes", self._store.name)
        for message in record.notes:
            note(message)
        for message in record.warnings:
            warn(message)
        return result, record.suffix

    def _reads_the_same(self, record: CompilationRecord) -> bool:
        """Whether the external data and the files that the passes read are unchanged."""
        try:
            return all(
                sha256(read_external(entries, self._name)).hexdigest() == digest
                for entries, digest in record.excerpts
            ) and all(
                os.path.isfile(path) and sha256(read_file(path)).hexdigest() == digest
                for path, digest in record.files.items()
            )
        except NpucError:
            return False

    def put(self, result: bytes, record: CompilationRecord) -> None:
        key, store, seconds = self._key, self._store, self._lifetime.when_written
        try:
            if _key(self._name, self._data, self._options) != key:
                return  # The result may be of an earlier version of some file.
        except (Uncacheable, NpucError) as reason:
            log.info("the result is not cached, as %s", reason)
            return
        model, target = os.path.basename(self._name)[:100], (self._options.target_npu or "")[:100]
        data = encode(key, Label(model, target, time.time(), seconds), record, result)
        self._attempt("write", lambda: store.put(key, data, seconds, self._deadline.progress))
        if (store.name, "write") not in resting:
            with suppress(OSError):
                self._deadline.call(store.tidy)

    def _attempt(self, action: str, work: Callable[[], T]) -> T | None:
        return attempt(self._store, action, self._deadline, work)
