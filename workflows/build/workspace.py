"""The folder of a build file: what its jobs read, and what each has written there."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import cast

from ...frontends import self_contained
from ...frontends.keras import keras_kind
from ...support.errors import NpucError
from ...support.files import make_folder, read_file, remove_file, require_writable, write_atomically
from ...support.parsing.values import convert
from .log import JobLog
from .settings import resolve_path
from .untracked_files import untracked_files

_RECORD_VERSION = 1
_OUTPUT = re.compile(r"(outputs|intermediate)/\w+\.(h|csv|enf|yml|txt|tflite|npy)", re.ASCII)


@dataclass(frozen=True)
class Record:
    """What one job has written, so that its next build can remove what it does not write again."""

    version: int
    build_file: str
    job: str
    model: str
    files: dict[str, str]
    """The SHA-256 of each, by its path in the workspace."""


class Workspace:
    def __init__(self, build_file: Path, jobs: Mapping[str, object]) -> None:
        self.build_file, self.folder = build_file, build_file.parent
        self.named = {job: list(_files_named(self.folder, table)) for job, table in jobs.items()}
        self.writers: dict[str, str] = {}
        """The job that has written each path in this build."""
        for path in {path for paths in self.named.values() for path in paths}:
            _note_external_data(path)

    def log_of(self, job: str) -> Path:
        return self.folder / "logs" / f"{_file_name(job)}.log"

    def require_unread(self, path: Path) -> None:
        if readers := self._readers(path):
            raise NpucError(
                f"{path} is an input of the job {readers[0]}, and would be overwritten; "
                "move it elsewhere"
            )

    def has_output_of(self, job: str) -> bool:
        return self._record_path(job).is_file()

    def replace(
        self, model: str, files: Mapping[str, bytes], others: set[str], log: JobLog
    ) -> None:
        """Replace a job's earlier files. `others` are the names of other jobs' variants."""
        job, records = log.job, self._records(log)
        own = {path: x for path, x in records.items() if self._is_earlier_build(x, job, model)}
        earlier = {name: digest for x in own.values() for name, digest in x.files.items()}
        for name, content in files.items():
            self._check(name, content, job, earlier.get(name))
        record_path = self._record_path(job)
        for name in files:
            make_folder((self.folder / name).parent)
        require_writable(record_path, *(self.folder / name for name in files))
        claimed = {
            item for path, x in records.items() if path not in own for item in x.files.items()
        }
        if not own:
            taken = {*files, *(name for name, _ in claimed)}
            found = untracked_files(self.build_file, job, self.log_of(job), model, others)
            self._set_aside([name for name in found if name not in taken], log)
        record = Record(_RECORD_VERSION, self.build_file.name, job, model, earlier)
        try:
            for name, content in files.items():
                write_atomically(self.folder / name, content)
                record.files[name], self.writers[name] = sha256(content).hexdigest(), job
                log.add("debug", f"wrote {name}")
            for name in sorted(record.files.keys() - files.keys()):
                if self._remove_stale(name, record.files[name], claimed, log):
                    del record.files[name]
        finally:
            write_atomically(record_path, json.dumps(asdict(record), indent=2) + "\n")
        for path in own.keys() - {record_path}:
            remove_file(path)

    def _check(self, name: str, content: bytes, job: str, earlier: str | None) -> None:
        path, order = self.folder / name, list(self.named)
        if name in self.writers:
            raise NpucError(f"the job {self.writers[name]} writes {name} too; change model_name")
        readers = self._readers(path)
        # A later job may take the model that this one quantises, and then nothing is lost.
        feeds = all(order.index(reader) > order.index(job) for reader in readers)
        if readers and not (feeds and _digest(path) in (earlier, sha256(content).hexdigest())):
            self.require_unread(path)

    def _remove_stale(
        self, name: str, digest: str, claimed: set[tuple[str, str]], log: JobLog
    ) -> bool:
        """Remove a file of the job's earlier build. False if it was edited, and so is kept."""
        path = self.folder / name
        if not path.is_file() or self._readers(path) or (name, now := _digest(path)) in claimed:
            return True
        if now != digest:
            log.add("warn", f"{name} is of an earlier build; it is kept, as it has been edited")
            return False
        remove_file(path)
        log.add("info", f"removed {name}, which is of an earlier build")
        return True

    def _set_aside(self, names: list[str], log: JobLog) -> None:
        """Move untracked files aside. They are not deleted, as they may have been edited."""
        names = [name for name in names if not self._readers(self.folder / name)]
        for path in (self.folder / name for name in names):
            write_atomically(
                self.folder / "intermediate" / f"{path.name}.old", read_file(path, own=True)
            )
            remove_file(path)
        if names:
            listed = ", ".join(Path(name).name for name in names)
            log.add("warn", f"moved an earlier build's files to intermediate/*.old: {listed}")

    def _readers(self, path: Path) -> list[str]:
        return [job for job, paths in self.named.items() if any(_same(path, x) for x in paths)]

    def _record_path(self, job: str) -> Path:
        key = sha256(json.dumps([self.build_file.name, job]).encode()).hexdigest()[:8]
        return self.folder / "intermediate" / f"{_file_name(job)}_{key}_files_.json"

    def _records(self, log: JobLog) -> dict[Path, Record]:
        found: dict[Path, Record] = {}
        for path in sorted(self.folder.glob("intermediate/*_files_.json")):
            try:
                record = convert(Record, json.loads(read_file(path, own=True)))
            except (NpucError, ValueError, RecursionError):
                record = None
            current = record and record.version == _RECORD_VERSION
            if record and current and all(map(_OUTPUT.fullmatch, record.files)):
                found[path] = record
            else:
                log.add("warn", f"{path} is ignored, as it is no record of a build's files")
        return found

    def _is_earlier_build(self, record: Record, job: str, model: str) -> bool:
        """Whether the record is this job's, even if the job, its model or its file was renamed."""
        if record.build_file != self.build_file.name:
            return record.model == model and not os.path.exists(self.folder / record.build_file)
        return record.job == job or (record.model == model and record.job not in self.named)


def _file_name(job: str) -> str:
    return re.sub(r"[^\w-]", "_", job, flags=re.ASCII).lower()[:80] or "_"


def _files_named(folder: Path, table: object) -> Iterator[Path]:
    """The paths under any key, since a handler may read the user's own keys."""
    for value in cast("dict[str, object]", table).values() if isinstance(table, dict) else ():
        if isinstance(value, str):
            with suppress(NpucError):
                yield resolve_path(value, folder)


def _note_external_data(path: Path) -> None:
    """Reading an ONNX model now protects the files that it names from the jobs before its own."""
    if os.path.isfile(path) and path.suffix.lower() not in (".npy", ".tflite", ".lite"):
        with suppress(NpucError):
            if not keras_kind(data := read_file(path, own=True), str(path)):
                self_contained(data, str(path))


def _same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False


def _digest(path: Path) -> str:
    return sha256(read_file(path, own=True)).hexdigest()
